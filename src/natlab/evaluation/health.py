"""Faults in an output file that a score would hide."""

import re
from collections.abc import Callable
from typing import NamedTuple
from unicodedata import normalize

from natlab.data.codec import Languages
from natlab.data.sets import TextSet
from natlab.data.words import count_words
from natlab.evaluation.order import Matcher, is_shuffled, slips

LEAK = re.compile(
    r"(?i:<(?:unk|pad|/?s|mask|blank)>)|\u2047"  # special tokens, and SentencePiece's unknown word
    r"|@@|(?<!\S)@(?!\S)|[▁\uffed]|<0x[0-9A-F]{2}>"  # subword marks, joiners and bytes
    r"|&(?:quot|apos|amp|lt|gt);"  # Moses's escapes
)
STRAY = 0.01  # a sound system writes an escape or a line of odd length in this share of its lines
ODD_RATIO, SLACK = 2.0, 20  # a line against its reference; characters added to both
ODD_TOTAL = 1.2  # the same for the whole file
SHORTEST_COPY = 3  # words; a name or a number may rightly stay as it is
APART = re.compile(r"\S [.,](?!\S)").search  # a mark that a tokeniser has set apart
TOKENISED = "the reference is not; for Moses tokens, give the output `tokenised: true`"
LOWERCASED = "the reference is not; to score without case, set `text: {lowercase: true}`"

WORDING = {
    "out_of_order": "lines out of order",
    "identical": "identical file",
    "empty": "empty lines",
    "special_tokens": "special tokens",
    "copied_source": "copies of the source",
    "tokenised": "tokenised",
    "lowercased": "lowercased",
    "length_ratio": "odd length overall",
    "line_count": "unusual line count",
    "odd_length": "lines of odd length",
}
OF_WHOLE_FILE = {"identical", "lowercased", "length_ratio", "line_count"}  # no line is to blame


class Finding(NamedTuple):
    check: str
    count: int  # type: ignore[assignment]
    detail: str


def _at(check: str, lines: list[int], note: str = "") -> Finding:
    shown = ", ".join(str(line + 1) for line in lines[:5]) + (", ..." if len(lines) > 5 else "")
    return Finding(check, len(lines), f"{note}at {shown}" if lines else "")


def _odd(ours: float, theirs: float, ratio: float) -> bool:
    return max(ours, theirs) > ratio * min(ours, theirs)


def _bare(line: str) -> str:
    return "".join(normalize("NFC", line).casefold().split())


def _share(test: Callable[[str], object], lines: list[str]) -> float:
    return sum(map(bool, map(test, lines))) / max(sum(map(bool, lines)), 1)


def _first_references(test: TextSet) -> list[str]:
    """For each line, the first reference that it has."""
    return [next(filter(str.strip, row), "") for row in zip(*test.references, strict=True)]


def length_ratio(lines: list[str], test: TextSet) -> float:
    """In characters, to the reference. It is 1 if there is none."""
    theirs = sum(map(len, _first_references(test)))
    return sum(map(len, lines)) / theirs if theirs else 1.0


class OutputCheck:
    """For the outputs of one test set. What the source or the reference has too is no fault."""

    def __init__(self, test: TextSet, languages: Languages) -> None:
        self.test, self.languages = test, languages
        self.references = _first_references(test)
        self.matcher = Matcher(self.references)

    def __call__(self, lines: list[str]) -> list[Finding]:
        return [*self._order(lines), *self._lines(lines), *self._whole(lines)]

    def _order(self, lines: list[str]) -> list[Finding]:
        matches = list(self.matcher.matches(lines)) if self.references else []
        count, detail = 0, ""
        slipped = slips(matches)
        if len(slipped) not in range(1, 6) and is_shuffled(matches, len(lines)):
            count = sum(line != reference for line, reference in matches)
            detail = "they match other lines' references; is it sorted, or of another test set?"
        elif slipped:
            count, (first, last, by) = sum(s.last - s.first + 1 for s in slipped), slipped[0]
            detail = (
                f"from about line {first + 1:,} to {last + 1:,}, each matches the reference "
                f"{abs(by):,} line{'s' * (abs(by) > 1)} {'below' if by > 0 else 'above'} it; "
                f"look for {'a lost' if by > 0 else 'an extra'} line"
            )
        return [Finding("out_of_order", count, detail)]

    def _lines(self, lines: list[str]) -> list[Finding]:
        blank, one_language = [""] * len(lines), self.languages.are_one
        rows = zip(lines, self.test.sources or blank, self.references or blank, strict=True)
        empty, leaking, copied, odd, leaks = [], [], [], [], set[str]()
        to_change = 0
        for index, (line, source, reference) in enumerate(rows):
            if not line.strip():
                if (source + reference).strip() or not len(self.test):
                    empty.append(index)
                continue
            if found := {mark for mark in LEAK.findall(line) if mark not in source + reference}:
                leaking.append(index)
                leaks |= found
            if _bare(source) != _bare(reference) and count_words(source) >= SHORTEST_COPY:
                to_change += 1
                copied += [index] * (_bare(line) == _bare(source))
            if reference and _odd(len(line) + SLACK, len(reference) + SLACK, ODD_RATIO):
                odd.append(index)
        if len(odd) <= STRAY * len(lines):
            odd = []
        if len(leaking) <= STRAY * len(lines) and all(mark[0] == "&" for mark in leaks):
            leaking = []
        # Within one language, a system may leave a line as it is, and summaries vary in length.
        if one_language:
            copied, odd = copied if len(copied) == to_change else [], []
        return [
            _at("empty", empty),
            _at("special_tokens", leaking, f"such as {' '.join(sorted(leaks)[:4])} "),
            _at("copied_source", copied),
            _at("odd_length", odd),
        ]

    def _whole(self, lines: list[str]) -> list[Finding]:
        references, text = self.references, self.languages.text
        ours, theirs = sum(map(len, lines)), sum(map(len, references))
        off = theirs > 0 and _odd(ours, theirs, ODD_TOTAL)
        ratio = f"{length_ratio(lines, self.test):.2f} of the reference's characters" if off else ""
        apart = _share(APART, lines) > 0.5 and theirs > 0 and _share(APART, references) < 0.1
        cased = _share(lambda line: line != line.lower(), references) > 0.5 and not text.lowercase
        lower = cased and any(map(str.islower, lines)) and all(x == x.lower() for x in lines)
        return [
            Finding("length_ratio", len(lines) * off, ratio),
            Finding("tokenised", sum(map(bool, map(APART, lines))) * apart, TOKENISED * apart),
            Finding("lowercased", len(lines) * lower, LOWERCASED * lower),
        ]


def check_together(outputs: dict[str, list[str]]) -> dict[str, list[Finding]]:
    """Faults that show only beside the other systems on one test set."""
    counts = [len(lines) for lines in outputs.values()]
    usual = max(counts, key=counts.count, default=0)
    findings = {}
    for system, lines in outputs.items():
        twins = [other for other, theirs in outputs.items() if other != system and theirs == lines]
        unusual = len(lines) != usual
        findings[system] = [
            Finding(
                "line_count",
                len(lines) * unusual,
                f"{len(lines):,} lines, where most have {usual:,}" * unusual,
            ),
            Finding(
                "identical", len(lines) * bool(twins), f"same as {', '.join(twins)}" * bool(twins)
            ),
        ]
    return findings
