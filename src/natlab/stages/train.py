"""Training a system, unless these settings have been trained on this data before."""

import logging
import os
from pathlib import Path
from typing import Any

from filelock import FileLock

from natlab.data.codec import Codec
from natlab.data.sets import TextSet
from natlab.errors import UserError
from natlab.files import copy, digest, fingerprint, read_json, replacing
from natlab.provenance import provenance
from natlab.stages import Settings
from natlab.stages.machine import running_on


def train(
    settings: Settings,
    summary: Path,
    ids: list[Path],
    codes: Path,
    valid: Path,
    parents: list[Path],  # in the order of settings["parents"]
    store: Path,
    journal: Path,
    model: Path,
    machine: Settings,
    checkpoint_seconds: float,
) -> None:
    codec = Codec(codes.parent)
    by_role = dict(zip(settings["parents"], parents, strict=True))
    hashes = {"train": read_json(summary)["sha256"], "valid": digest(valid), "bpe": codec.digest()}
    hashes |= {role: digest(folder / "weights.safetensors") for role, folder in by_role.items()}
    # A user's method counts by its code, wherever the file lies.
    name = fingerprint(settings | {"method": settings["code"] or settings["method"]}, hashes)
    folder = store / "training" / name
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(journal) as link:
        link.symlink_to(os.path.relpath(folder / "journal.jsonl", journal.parent))

    with FileLock(folder / "lock"):
        if (folder / "model").exists():
            logging.info(f"Trained before: {folder}")
        else:
            facts = {"fingerprint": name, "settings": settings, "hashes": hashes, **provenance()}
            options = settings["training"] | {"checkpoint_seconds": checkpoint_seconds}
            with running_on(machine) as runtime:
                _train(facts, options, ids, codec, TextSet.load(valid), by_role, folder, runtime)
    copy(folder / "model", model)


def _train(
    facts: Settings,
    options: Settings,
    ids: list[Path],
    codec: Codec,
    valid: TextSet,
    parent_folders: dict[str, Path],
    folder: Path,
    runtime: Any,
) -> None:
    # Imported here, so that a job whose weights are in the store starts no torch.
    from natlab.data.shards import Corpus
    from natlab.engine.options import TrainingOptions
    from natlab.engine.saved import load_model, read_settings, save_model
    from natlab.engine.train import Trainer, Training
    from natlab.engine.translate import Translator
    from natlab.evaluation.surface import Scorer
    from natlab.methods import find_method
    from natlab.methods.base import Blueprint
    from natlab.parts.shape import ModelOptions

    for role, parent in parent_folders.items():
        if read_settings(parent)["codec"] != codec.digest():
            raise UserError(
                f"The {role} parent, {parent}, has other BPE codes or another vocabulary than this "
                "study. Train the parent in this study, or on the same corpus and `bpe`."
            )
    parents = {role: load_model(parent) for role, parent in parent_folders.items()}
    settings = facts["settings"]
    method = find_method(settings["method"])
    blueprint = Blueprint(
        method=method,
        shape=ModelOptions(**settings["model"]),
        options=method.Options(**settings["options"]),
        vocabulary_size=len(codec.vocabulary),
        parents={role: parent.blueprint for role, parent in parents.items()},
    )
    sources = [codec.encode(line) for line in valid.sources or []]
    bleu = Scorer("bleu", valid.references, codec.languages)

    def validate(searcher: Any) -> float:
        return (
            bleu([line.text for line in Translator(searcher, codec).from_ids(sources)]).over()
            or 0.0
        )

    training = Training(
        blueprint=blueprint,
        options=TrainingOptions(**options),
        corpus=Corpus(ids),
        seed=settings["seed"],
        folder=folder,
        validate=validate,
        parents=parents,
        facts=facts,
    )
    trainer = Trainer(training, runtime)
    save_model(folder / "model", trainer.run(), codec, facts)
    trainer.checkpoints.clear()
