"""What `natlab.results` returns: a study's tables, as pandas DataFrames."""

from pathlib import Path
from typing import TYPE_CHECKING

from pandas import DataFrame

from natlab.errors import UserError, suggest
from natlab.layout import Layout
from natlab.tables import COLUMNS, read_table

WHOLE = {"sentences", "lines", "seeds", "pieces", "batch_size", "runs"}  # columns


def _frame(path: Path) -> DataFrame:
    labels, numbers, notes = COLUMNS[path.stem]
    kinds = dict.fromkeys(labels + notes, "str") | dict.fromkeys(numbers, "float64")
    whole = WHOLE | ({"count"} if path.stem == "health" else set())  # MQM's counts are means
    try:
        rows = read_table(path)
        frame = DataFrame(rows, columns=None if rows else labels + numbers + notes)
        return frame.astype({name: "int64" if name in whole else kinds[name] for name in frame})
    except (ValueError, KeyError) as error:
        raise UserError(f"{path} is damaged: {error}. Run the study again.") from None


class Tables:
    """Each TSV file of a study, under its name. All are read at once, and names stay text."""

    scores: DataFrame
    significance: DataFrame
    speed: DataFrame
    repetition: DataFrame
    lengths: DataFrame
    length_distribution: DataFrame
    domains: DataFrame
    noise: DataFrame
    sweeps: DataFrame
    seeds: DataFrame
    seed_gaps: DataFrame
    health: DataFrame
    mqm: DataFrame

    def __init__(self, folder: Path) -> None:
        layout = Layout(folder.name, folder.parent)
        self.names = [name for name in COLUMNS if layout.table(name).is_file()]
        if not self.names:
            if layout.settings.exists():
                raise UserError(f"{folder} has no tables yet. `natlab status` says what is left.")
            raise UserError(f"{folder} is not a study's folder of results, such as results/news.")
        for name in self.names:
            setattr(self, name, _frame(layout.table(name)))

    def __repr__(self) -> str:
        return f"<natlab tables: {', '.join(self.names)}>"

    if not TYPE_CHECKING:  # so that a type checker still finds a misspelt table

        def __getattr__(self, name: str) -> DataFrame:
            hint = suggest(name, vars(self).get("names", []))
            raise AttributeError(f"This study has no table '{name}'. {hint}")
