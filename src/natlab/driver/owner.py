"""Which study file a folder of results belongs to, so that another cannot replace them unasked."""

import os
from contextlib import suppress
from pathlib import Path

from natlab.config import Study
from natlab.config.file import read_yaml
from natlab.errors import UserError
from natlab.files import write_lines
from natlab.last_run import LastRun
from natlab.layout import Layout
from natlab.spelling import as_written


def check_owner(file: Path, study: Study) -> bool:
    """Whether the folder is this file's. An unchanged copy of the owner may use it too."""
    layout = study.layout
    if not layout.study_file.exists():
        return True
    first, theirs = Path(layout.study_file.read_text("utf-8").removesuffix("\n")), None
    if not os.path.isfile(first) or first.samefile(file):  # noqa: PTH113 (whatever the note holds)
        return True
    with suppress(UserError):
        theirs = read_yaml(first)
    named = (theirs if isinstance(theirs, dict) else {}) | LastRun.load(layout).overrides
    if str(as_written(named.get("name"))) != study.entry.name:
        return True
    if theirs != read_yaml(file):
        raise UserError(
            f"{layout.root} holds the results of {first}, which has the same `name`. Give "
            f"{file} another name. To let it take over those results and their weights, delete "
            f"{layout.study_file}."
        )
    return False


def note_owner(file: Path, layout: Layout) -> None:
    """Relative if it lies in the project, so that the two can be moved together."""
    inside = file.resolve().is_relative_to(Path.cwd())
    write_lines(layout.study_file, [os.path.relpath(file) if inside else str(file.resolve())])
