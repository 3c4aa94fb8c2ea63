"""Getting a pretrained model in."""

from dataclasses import dataclass
from pathlib import Path

from natlab.data.codec import Languages
from natlab.pretrained.folder import prompt_for, write_folder
from natlab.pretrained.hub import HubModel
from natlab.pretrained.options import Prompt
from natlab.stages.base import Incidental, Job, Output


@dataclass(frozen=True, kw_only=True)
class ImportPretrained(Job):
    """Take in a model from Hugging Face, or from a folder. On a cluster, the login node does it."""

    name: Incidental[str]
    hub: HubModel | None
    files: dict[str, Path]  # of a folder, by name
    prompt: Prompt
    languages: Languages
    store: Incidental[Path]
    model: Output

    def _files(self, weights: bool) -> dict[str, Path]:
        return self.hub.download(self.store, weights) if self.hub else self.files

    def whole_prompt(self) -> Prompt:
        """It downloads no weights, so it also serves to check the model before any job."""
        folder = next(iter(self._files(weights=False).values())).parent
        return prompt_for(folder, self.name, self.prompt, self.languages)

    def run(self) -> None:
        prompt, hub = self.whole_prompt(), self.hub
        origin = {"pretrained": hub.name, "commit": hub.pinned(self.store)[0]} if hub else {}
        write_folder(self.model, self._files(weights=True), origin, prompt, self.languages)
