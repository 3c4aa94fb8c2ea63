"""How much a translation repeats itself, as Li et al. (2024) count it."""

from collections import Counter
from itertools import pairwise

from natlab.data.codec import Languages
from natlab.data.language_codes import is_unspaced
from natlab.evaluation.measure import Measured
from natlab.evaluation.surface import moses_tokens

ORDERS = range(2, 11)


def repeated_ngrams(tokens: list[str]) -> list[int]:
    """For each order, how many distinct n-grams occur twice or more. They may overlap."""
    counts = []
    for order in ORDERS:
        grams = Counter(zip(*(tokens[start:] for start in range(order)), strict=False))
        counts.append(sum(count > 1 for count in grams.values()))
        if not counts[-1]:  # then no longer one does
            break
    return counts + [0] * (len(ORDERS) - len(counts))


def repetition(lines: list[str], languages: Languages) -> dict[str, Measured]:
    if is_unspaced(languages.target) and not languages.text.tokenised:
        unit, rows = "char", [list("".join(line.split())) for line in lines]
    else:
        unit = "space" if languages.text.tokenised else "moses"
        rows = [moses_tokens(line, languages) for line in lines]
    adjacent = [100.0 * any(a == b for a, b in pairwise(row)) for row in rows]
    found = {"repeat_adjacent": Measured.of("mean", adjacent, f"tok:{unit}|percent of lines")}
    for order, counts in zip(ORDERS, zip(*map(repeated_ngrams, rows), strict=True), strict=True):
        found[f"repeat_{order}"] = Measured.of("sum", counts, f"tok:{unit}|count")
    return found
