"""Compare non-autoregressive with autoregressive translation."""

import os

TYPE_CHECKING = False  # every job starts here, and `typing` is slow to import
if TYPE_CHECKING:
    from natlab.api import Model
    from natlab.authoring import Workbench
    from natlab.dataframes import Tables


def load(
    folder: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str | None = None,
    shortlist: str | os.PathLike[str] | None = None,
    eager: bool = False,
    trust_code: bool = False,
) -> "Model":
    """Open a system's or a model's folder, to translate with.

    A system of a study keeps that study's search options, precision and shortlist. The arguments
    are those of `natlab translate`.
    """
    from natlab.api import open_model

    return open_model(folder, device, precision, shortlist, eager, trust_code)


def results(folder: str | os.PathLike[str]) -> "Tables":
    """Read the tables in a study's folder, such as results/news, as pandas DataFrames."""
    from pathlib import Path

    from natlab.dataframes import Tables

    return Tables(Path(folder).expanduser().resolve())


def workbench(study: str | os.PathLike[str], system: str) -> "Workbench":
    """One system of a study's file, for trying its method out: the untrained model, real batches,
    and a check of the fast path. Call it in the folder where you run the study."""
    from natlab.authoring import Workbench
    from natlab.commands import study_file

    return Workbench(study_file(os.fspath(study)), system)
