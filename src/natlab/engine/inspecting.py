"""N-best lists, forced scores and traces of lines of text, for any translator."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from math import fsum, inf
from typing import NamedTuple

from natlab.data.bpe import LONGEST_SPLIT
from natlab.engine.translate import ENDLESS
from natlab.engine.translator import Translator
from natlab.errors import UserError
from natlab.methods.base import Candidate

log = logging.getLogger(__name__)
MOST = 1000  # entries in a list


class Hypothesis(NamedTuple):
    text: str
    log_probability: float


def _checked(line: str, number: int, side: str = "source") -> str:
    if len(line) > LONGEST_SPLIT and ENDLESS.search(line):
        raise UserError(
            f"Line {number} of the {side} has a word of over {LONGEST_SPLIT:,} characters, which "
            "no model can read. Remove it."
        )
    return line


def _whole(translator: Translator, line: str, number: int) -> list[int] | None:
    """The ids of a source that the model reads in one piece; None for a blank one."""
    parts = translator.sources(_checked(line, number))
    if len(parts) > 1:
        raise UserError(
            f"Line {number} of the source is over the model's {translator.limit} pieces. "
            "Split it into sentences."
        )
    return parts[0] if parts else None


def _joined(translator: Translator, parts: list[list[Candidate]], n: int) -> list[Hypothesis]:
    """A line's list. That of a line in parts has the best of each, and then one part changed."""
    best = [part[0] for part in parts]
    changes = [(place, other) for place, part in enumerate(parts) for other in part[1:]]
    if len(parts) > 1:
        changes.sort(key=lambda c: best[c[0]].log_probability - c[1].log_probability)
    found: dict[str, float] = {}
    for line in chain([best], ([*best[:at], other, *best[at + 1 :]] for at, other in changes)):
        text = translator.text([part.ids for part in line])  # other pieces may spell the same
        found.setdefault(text, fsum(part.log_probability for part in line))
        if len(found) == n:
            break
    return list(map(Hypothesis._make, found.items()))


def nbest(
    translator: Translator, batches: Iterable[Sequence[str]], n: int
) -> Iterator[list[list[Hypothesis]]]:
    """For each batch, a list for each of its lines."""
    if not isinstance(n, int) or not 1 <= n <= MOST:
        raise UserError(f"The length of an n-best list must be from 1 to {MOST:,}, not {n!r}.")
    numbers, longest = count(1), 0
    for batch in batches:
        lines = []
        for line, number in zip(batch, numbers, strict=False):
            lines.append(parts := translator.sources(_checked(line, number)))
            if len(parts) > 1:
                log.warning(
                    f"Line {number} is over the model's {translator.limit} pieces: "
                    "it is translated in parts."
                )
        found = iter(translator.candidates([part for parts in lines for part in parts], 2 * n))
        lists = [_joined(translator, list(islice(found, len(parts))), n) for parts in lines]
        longest = max([longest, *(len(one) for one in lists if one[0].text)])
        yield lists
    if 0 < longest < n:
        log.warning(
            f"You asked for {n} translations a line, and the search found at most {longest}. "
            "Widen it to get more, as with `beam` or `length_beam`."
        )


def score(translator: Translator, sources: Sequence[str], targets: Sequence[str]) -> list[float]:
    """A blank source always gives a blank line, so that is its only possible target."""
    if len(sources) != len(targets):
        raise UserError(
            f"There are {len(sources):,} sources and {len(targets):,} targets. "
            "Give one target for each source."
        )
    pairs = {}
    for number, (source, target) in enumerate(zip(sources, targets, strict=True), 1):
        if ids := _whole(translator, source, number):
            pairs[number] = ids, translator.target(_checked(target, number, "target"), number)
    sides = ([pair[side] for pair in pairs.values()] for side in (0, 1))
    scores = dict(zip(pairs, translator.scores(*sides), strict=True))
    return [scores.get(n, -inf if line.strip() else 0.0) for n, line in enumerate(targets, 1)]


def trace(translator: Translator, lines: Sequence[str]) -> list[list[str]]:
    sources = [_whole(translator, line, number) for number, line in enumerate(lines, 1)]
    return [translator.drafts(source) if source else [""] for source in sources]
