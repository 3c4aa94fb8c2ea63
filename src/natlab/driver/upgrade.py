"""Taking over a folder of results from before there were receipts. It happens once."""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

from natlab.config import Study
from natlab.config.plan import FORMAT
from natlab.engine.options import InferenceOptions
from natlab.errors import UserError
from natlab.files import (
    check_format,
    digest,
    fingerprint,
    optional_json,
    read_json,
    replacing,
    write_json,
)
from natlab.layout import TRAIN, Layout
from natlab.stages.base import defaults
from natlab.stages.trainings import CODE, stored_trainings
from natlab.stages.translate import Decoding, Distil
from natlab.user_code import UserCode

KEPT = "before-receipts"  # in the store
SHA256 = 64  # characters


def is_old(layout: Layout) -> bool:
    found = (optional_json(layout.settings) or {}).get("format", FORMAT)
    if found != 1:
        check_format(found, FORMAT, layout.settings)
    return bool(found == 1)


def refuse_old(layout: Layout) -> None:
    """For a command that reads results and runs no job."""
    if is_old(layout):
        raise UserError(
            f"An earlier release made {layout.root}, and did not record what from. Run the study "
            "to check it; it will find its weights in the store."
        )


def upgrade(study: Study, whole: bool) -> None:
    """Unless `whole`, as in a dry run, it only adds to the store."""
    layout = study.layout
    old, trained = is_old(layout), any(layout.root.glob("systems/*/model"))
    interrupted = (layout.store / KEPT).exists() and not trained
    if (old or interrupted) and study.trainings and "preset" not in study.values:
        print(
            f"natlab: {layout.root} was made with the defaults that are now `preset: classic`. "
            "Add that line to the study to keep its weights, or every system trains again.",
            file=sys.stderr,
        )
    if not old:
        return
    _rehash_methods(study)
    if whole:
        _rename_distilled(layout)
        _keep_tables(layout)


def _rehash_methods(study: Study) -> None:
    """A user's method was known by its file's bytes."""
    listed = {Path(setup.method): setup.code for setup in study.trainings.values()}
    for stored in stored_trainings(study.layout.store):
        if len(code := stored.settings.get("code") or "") == SHA256:
            files = [Path(stored.settings["method"]), *stored.folder.glob("*/method-*.py")]
            if file := next((f for f in files if f.is_file() and digest(f) == code), None):
                write_json(stored.folder / CODE, listed.get(file) or UserCode(file).hash)


def _rename_distilled(layout: Layout) -> None:
    """A distilled shard was named by all of its search's options, the usual ones too."""
    old = read_json(layout.settings)
    if not old["teachers"]:
        return
    from natlab.engine.saved import read_blueprint

    precision, shards = old["inference"]["precision"], layout.corpus(TRAIN).root.glob("text/*.tsv")
    hashes = {shard: digest(shard) for shard in shards}
    for model in [*layout.root.glob("systems/*/model"), *layout.store.glob("training/*/model")]:
        weights = digest(model)
        for decode, shard in ((d, shard) for d in old["teachers"].values() for shard in hashes):
            settings = {"revision": 1, "decode": decode, "precision": precision}
            file = layout.store / f"distilled/{fingerprint(settings, weights, hashes[shard])}.tsv"
            with suppress(UserError):
                if file.exists():
                    usual = defaults(read_blueprint(model).method.Decode).items()
                    chosen = {k: v for k, v in decode.items() if (k, v) not in usual}
                    inference = InferenceOptions(precision=precision)
                    search = Decoding(model=model, decode=chosen, inference=inference)
                    job = Distil(search=search, shard=shard, store=layout.store, pairs=file)
                    file.replace(job.kept())


def _keep_tables(layout: Layout) -> None:
    """Nothing shows what made them, so they are made again. Papers may quote their timings."""
    if not (folder := layout.store / KEPT).exists():
        with replacing(folder) as partial:
            partial.mkdir()
            for path in [layout.settings, layout.report, layout.export, *layout.root.glob("*.tsv")]:
                if path.exists():
                    (shutil.copytree if path.is_dir() else shutil.copyfile)(
                        path, partial / path.name
                    )
