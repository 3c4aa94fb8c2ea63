"""The translations in a log of fairseq-generate or fairseq-interactive."""

import re

from natlab.errors import UserError

_SCORE = r"-?(?:\d+\.\d+(?:e[-+]?\d+)?|inf|nan)"
# Users cut the score out, and a terminal turns the tabs into spaces.
HYPOTHESIS = re.compile(rf"([HD])-(\d{{1,9}})(?:[\t ]+{_SCORE}(?:[\t ]+|$)|\t)(.*)", re.DOTALL)
ANY_LINE = re.compile(rf"[ST]-\d+\t|{HYPOTHESIS.pattern}")


def is_log(lines: list[str]) -> bool:
    """Among fairseq's other lines. In a text, one such as "D-3 0.25 mg" may stand by chance."""
    tagged = list(filter(ANY_LINE.match, lines))
    return 10 * len(tagged) > len(lines) or any(line.count("\t") > 1 for line in tagged)


def translations(lines: list[str], name: object, count: int) -> list[str]:
    """The best hypothesis of each sentence, in the order of their ids. `count` is the size of the
    test set, or 0 if that is unknown."""
    found: dict[str, dict[int, str]] = {"H": {}, "D": {}}
    last = None
    for number, line in enumerate(lines, 1):
        if match := HYPOTHESIS.match(line):
            tag, sentence = match[1], int(match[2])
            if sentence in found[tag] and sentence != last:  # an n-best list stands together
                raise UserError(
                    f"{name}, line {number}: sentence {sentence} comes a second time, so this "
                    "fairseq log holds more than one run. Keep one."
                )
            found[tag].setdefault(sentence, match[3])
            last = sentence
    # A `D-` line is its `H-` line, detokenised as far as fairseq was told how.
    best = found["D"] or found["H"]
    if not best:
        raise UserError(f"{name} is a fairseq log without translations. Keep its H- or D- lines.")
    size = max(best) + 1
    if len(best) < max(size, count):
        lacking = next(sentence for sentence in range(size + 1) if sentence not in best)
        raise UserError(
            f"{name} is a fairseq log with {len(best):,} of {max(size, count):,} translations; the "
            f"first that it lacks has the id {lacking}. It may be cut short, be of one shard or of "
            "another test set, or have skipped long sentences."
        )
    return _joined([best[sentence] for sentence in range(size)])


def _joined(lines: list[str]) -> list[str]:
    """Without --post-process, the subwords are still apart."""
    written = [line for line in lines if line]
    if 2 * sum(line.startswith("▁") for line in written) > len(written):
        return [line.replace(" ", "").replace("▁", " ").strip() for line in lines]
    return [re.sub(r"(?<=\S)@@(?: |$)", "", line) for line in lines]
