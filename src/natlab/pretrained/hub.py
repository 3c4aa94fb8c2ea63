"""Downloading from Hugging Face. A study keeps to the commit that it first found."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from natlab.errors import UserError
from natlab.files import fingerprint, is_disk_full, optional_json, write_json
from natlab.pretrained.folder import check_installed, needed


@dataclass(frozen=True, kw_only=True)
class HubModel:
    name: str
    commit: str | None = None  # or a branch or a tag

    def pinned(self, store: Path) -> tuple[str, list[str]]:
        """A commit's hash, and its files. New weights on the hub must not change a study."""
        note = store / "pretrained" / f"{fingerprint(self.name, self.commit)}.json"
        if not (found := optional_json(note)):
            with self._asking():
                from huggingface_hub import model_info

                info = model_info(self.name, revision=self.commit, timeout=60)
            files = [file.rfilename for file in info.siblings or []]
            write_json(note, found := {"name": self.name, "commit": info.sha, "files": files})
        return found["commit"], found["files"]

    def download(self, store: Path, weights: bool) -> dict[str, Path]:
        """Into Hugging Face's own cache, where they share a folder."""
        commit, names = self.pinned(store)
        small, large = needed(names)
        if not (small and large):
            raise UserError(f"{self.name} is not a PyTorch model for transformers.")
        with self._asking():
            from huggingface_hub import hf_hub_download

            wanted = small + large * weights
            return {n: Path(hf_hub_download(self.name, n, revision=commit)) for n in wanted}

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """The client's errors and logs may quote a token or a signed address, so none is shown."""
        check_installed()
        from huggingface_hub import errors

        with ExitStack() as stack:
            stack.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
            try:
                yield
                return
            except errors.RevisionNotFoundError:
                problem = f"it has no revision '{self.commit}'."
            except errors.RepositoryNotFoundError:
                problem = (
                    "there is no such folder, and Hugging Face shows you no such model. Check "
                    "the name. A private or gated model needs `hf auth login`, or HF_TOKEN."
                )
            except Exception as error:
                if is_disk_full(error):
                    raise
                status = getattr(getattr(error, "response", None), "status_code", None)
                problem = (
                    f"Hugging Face gave {f'status {status}' if status else type(error).__name__}. "
                    "Check the name, the network and HF_TOKEN, or name a folder with the model."
                )
        raise UserError(f"Cannot download {self.name}: {problem}")
