"""A study's `metrics`: natlab's by name, and users' own by their files."""

import re
from pathlib import Path

from natlab.config.texts import existing
from natlab.errors import UserError, suggest
from natlab.evaluation.own import OwnMetric
from natlab.settings import Key, SettingError
from natlab.tables import COLUMNS

SURFACE = ("bleu", "chrf", "bleu_moses", "bleu_moses_lc", "rouge", "rouge1", "rouge2")
JUDGES = ("comet", "bleurt", "gemba")  # each takes all systems in one job
BUILT_IN = (*SURFACE, *JUDGES)
# The names of natlab's other measurements, of their files, tables and sections in MLflow.
TAKEN = re.compile(
    "|".join(["(repeat|cter)_.*|.*mqm.*|cter|details|speedup|train|valid|system", *COLUMNS])
)


def _own(name: str, others: list[str], key: Key) -> OwnMetric:
    file = Path(existing(name, key))
    if not re.fullmatch(r"[A-Za-z][\w-]{0,39}", file.stem, re.ASCII):
        rule = "a letter, then at most 39 letters, digits, _ or -"
        raise SettingError(key, f"{file} gives the metric its name, which is {rule}. Rename it.")
    if TAKEN.fullmatch(stem := file.stem.lower()) or stem in map(str.lower, [*BUILT_IN, *others]):
        raise SettingError(key, f"the name '{file.stem}' is taken. Rename {file}.")
    try:
        return OwnMetric(file)
    except UserError as error:
        raise SettingError(key, str(error)) from None


def listed_metrics(entries: list[str]) -> tuple[list[str], dict[str, OwnMetric]]:
    """Every metric's name, in order, and those that are the user's own."""
    names, own = dict[str, str](), dict[str, OwnMetric]()
    for index, entry in enumerate(entries):
        if entry.endswith(".py") and entry not in names:
            own[Path(entry).stem] = _own(entry, list(own), ("metrics", index))
        elif entry not in (*BUILT_IN, *names):
            problem = f"'{entry}' is neither a metric nor a .py file. {suggest(entry, BUILT_IN)}"
            raise SettingError(("metrics",), problem)
        names[entry] = Path(entry).stem
    return list(names.values()), own
