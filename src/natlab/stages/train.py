"""Training a system, unless these settings have been trained on this data before."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from natlab.engine import journal
from natlab.engine.options import TrainingOptions
from natlab.errors import UserError
from natlab.files import (
    copy,
    digest,
    fingerprint,
    optional_json,
    read_json,
    remove_partials,
    replacing,
    write_json,
)
from natlab.layout import SystemLayout
from natlab.parts.options import ModelOptions
from natlab.provenance import provenance
from natlab.stages.base import Incidental, Job, Output, defaults
from natlab.stages.choice import MethodChoice
from natlab.stages.encode import CodecFiles
from natlab.stages.gpus import claim_cards
from natlab.stages.trainings import DIVERGED, LOCK, Stored, flat, show_training, stored_trainings


def weights_of(parents: dict[str, Path]) -> dict[str, str]:
    return {role: digest(folder / "weights.safetensors") for role, folder in parents.items()}


@dataclass(frozen=True, kw_only=True)
class Variant:
    """The settings that `tune` can change."""

    method: MethodChoice
    shape: ModelOptions
    training: TrainingOptions


@dataclass(frozen=True, kw_only=True)
class Train(Job):
    """Train one system, resume it, or find it in the store."""

    restores = False  # the store does that
    method: MethodChoice
    shape: ModelOptions
    training: TrainingOptions  # with the usual `checkpoint_seconds`
    seed: int
    summary: Path
    ids: list[Path]
    codec: CodecFiles
    valid: Path
    parents: dict[str, Path]  # by role
    trial: bool = False  # if so, diverging is a result and no error
    # Another seed of a tuned system takes the variant of the trial that won, as this file says.
    follows: Path | None = None
    variants: dict[str, Variant] = field(default_factory=dict)
    checkpoint_seconds: Incidental[float]
    gpus: Incidental[int] = 1
    store: Incidental[Path]
    aside: Incidental[Path]  # where its earlier model waits
    model: Output

    def _as(self, variant: Variant) -> "Train":
        return replace(self, **vars(variant), follows=None, variants={})

    def chosen(self) -> "Train":
        """The plain training that it stands for, once its inputs are there."""
        return self._as(self.variants[read_json(self.follows)["winner"]]) if self.follows else self

    def settings(self) -> dict[str, Any]:
        """All of them, as the journal and the model keep them."""
        training = {k: v for k, v in asdict(self.training).items() if k != "checkpoint_seconds"}
        sections = {"model": asdict(self.shape), "training": training}
        rest = {"parents": sorted(self.parents), "seed": self.seed, "revision": self.revision}
        return self.method.facts() | sections | rest

    def hashes(self) -> dict[str, str]:
        data = {"train": read_json(self.summary)["sha256"], "valid": digest(self.valid)}
        return data | {"bpe": self.codec.open().digest()} | weights_of(self.parents)

    def changes(self, settings: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
        """From another training's settings to these. An option that it lacks had its default.
        Before a winner is known, they are to the nearest variant."""
        if self.variants:
            return min((self._as(v).changes(settings) for v in self.variants.values()), key=len)
        usual = {"model": defaults(ModelOptions), "training": defaults(TrainingOptions)}
        before = flat(usual | {"options": self.method.usual}) | flat(settings)
        now = flat(self.settings())
        del before["training.checkpoint_seconds"]
        pairs = {key: (before.get(key), now.get(key)) for key in now | before}
        return {key: (old, new) for key, (old, new) in pairs.items() if old != new}

    def folder(self, hashes: dict[str, str], stored: Iterable[Stored]) -> Path:
        job = self.chosen()
        same = (s.folder for s in stored if s.hashes == hashes and not job.changes(s.settings))
        name = fingerprint(replace(job, ids=[], trial=False).step("").settings, hashes)
        return next(same, self.store / "training" / name)

    def own_models(self) -> Iterator[tuple[Path, Stored]]:
        """The system's earlier weights, which serve if the store has lost them."""
        for model in (self.model, self.aside):
            facts = (optional_json(model / "model.json") or {}).get("facts", {})
            if "fingerprint" in facts:
                folder = self.store / "training" / facts["fingerprint"]
                yield model, Stored(folder, facts["settings"], facts["hashes"])

    def finished(self, folder: Path, hashes: dict[str, str]) -> Path | None:
        job = self.chosen()
        own = (m for m, s in job.own_models() if s.hashes == hashes and not job.changes(s.settings))
        return next(filter(Path.exists, [folder / "model", *own]), None)

    def diverged(self, folder: Path) -> str | None:
        """How a trial diverged. It would only do so again, so that stands."""
        for last in journal.read_journal(folder / journal.NAME)[-1:] if self.trial else []:
            if last["event"] == "diverged":
                return f"{last['sign']} by update {last['update']}"
        return None

    def needs_no_training(self, folder: Path, hashes: dict[str, str]) -> bool:
        return bool(self.finished(folder, hashes) or self.diverged(folder))

    def show(self, folder: Path) -> None:
        show_training(SystemLayout(self.model.parent), folder)

    def run(self) -> None:
        if self.follows:
            return self.chosen().run()
        hashes, stored = self.hashes(), list(stored_trainings(self.store))
        folder = self.folder(hashes, stored)
        folder.mkdir(parents=True, exist_ok=True)
        self.show(folder)
        with FileLock(folder / LOCK):
            remove_partials(folder)
            if found := self.finished(folder, hashes):
                logging.info(f"Trained before: {found}")
                if found.parent != folder:
                    copy(found, folder / "model")
            elif not self.diverged(folder):
                try:
                    self._train(folder, hashes, stored)
                except UserError:
                    if not self.diverged(folder):
                        raise
            if not found and (sign := self.diverged(folder)):
                logging.warning(f"The trial {self.model.parent.name} diverged: {sign}.")
                with replacing(self.model) as partial:
                    return write_json(partial / DIVERGED, sign)
            self.show(folder)
            shutil.rmtree(folder / "best", ignore_errors=True)
        copy(folder / "model", self.model)

    def _train(self, folder: Path, hashes: dict[str, str], stored: list[Stored]) -> None:
        facts = {"fingerprint": folder.name, "settings": self.settings(), "hashes": hashes}
        alike = (other for other in stored if other.hashes == hashes)
        shorter = [s.folder for s in alike if set(self.changes(s.settings)) == {"training.updates"}]
        processes = self.place.processes(self.gpus)
        with claim_cards(self.place, whole=processes if processes > 1 else 0):
            from natlab.stages.worker import Work  # only now, as it starts torch

            Work(
                method=self.method,
                shape=self.shape,
                options=replace(self.training, checkpoint_seconds=self.checkpoint_seconds),
                seed=self.seed,
                ids=self.ids,
                codec=self.codec,
                valid=self.valid,
                parents=self.parents,
                place=self.place,
                folder=folder,
                facts=facts | provenance(),
                shorter=shorter,
            ).launch(processes)
