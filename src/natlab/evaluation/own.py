"""A user's own metric: a file with a function `score`, which is called for each sentence."""

import inspect
import math
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np

from natlab.data.sets import TextSet
from natlab.errors import UserError, suggest
from natlab.evaluation.measure import LOWER, Measured
from natlab.user_code import UserCode

ARGUMENTS = ("translation", "references", "source")  # `score` names those that it wants
MISSING = math.nan, math.nan


def _fraction(value: Any) -> tuple[float, float]:
    """A line's share of the two sums whose ratio is the test set's score."""
    if value is None:
        return MISSING
    pair = value if isinstance(value, tuple) else (value, 1)
    numbers = all(isinstance(n, SupportsFloat) and not isinstance(n, str) for n in pair)
    if not (len(pair) == 2 and numbers and all(map(math.isfinite, pair)) and pair[1] > 0):
        raise ValueError(
            f"score returned {value!r:.80}. It must return a finite number, a pair (count, total) "
            "whose total is above 0, or None for a sentence that has no score"
        )
    return float(pair[0]), float(pair[1])


class OwnMetric:
    def __init__(self, file: Path) -> None:
        self.file, module = file, UserCode(file).load()
        self.code: UserCode = module.__user_code__
        self.lower_is_better = getattr(module, "LOWER_IS_BETTER", False)
        if not isinstance(self.lower_is_better, bool):
            raise UserError(f"{file}: LOWER_IS_BETTER must be True or False.")
        if not callable(getattr(module, "score", None)):
            raise UserError(f"{file} must define a function score(translation, references).")
        self.score = module.score
        parameters = inspect.signature(self.score).parameters
        self.wants = [name for name in ARGUMENTS if name in parameters]
        for name, parameter in parameters.items():
            if name not in ARGUMENTS and parameter.default is parameter.empty:
                raise UserError(f"{file}: score cannot take '{name}'. {suggest(name, ARGUMENTS)}")
        if "translation" not in self.wants:
            raise UserError(f"{file}: score needs an argument named 'translation'.")

    def __call__(self, translations: list[str], test: TextSet) -> Measured:
        statistics = np.array([self._line(n, line, test) for n, line in enumerate(translations)])
        notes = [f"file:{self.file.name}", f"code:{self.code.identity[:8]}"]
        notes += [LOWER] * self.lower_is_better
        notes += [f"missing:{n}"] if (n := np.isnan(statistics[:, 0]).sum()) else []
        return Measured("mean", statistics, "|".join(notes))

    def _line(self, number: int, translation: str, test: TextSet) -> tuple[float, float]:
        references = [lines[number] for lines in test.references if lines[number].strip()]
        if "references" in self.wants and not references:
            return MISSING
        source = test.sources and test.sources[number]
        given = {"translation": translation, "references": references, "source": source}
        try:
            return _fraction(self.score(**{name: given[name] for name in self.wants}))
        except Exception as error:
            raise UserError(f"{self.code.blame(error)} (on sentence {number + 1:,})") from None
