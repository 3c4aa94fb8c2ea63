"""Faults in an output file that a score would hide."""

import re
from typing import NamedTuple

from natlab.data.sets import TextSet

# Special tokens, subword marks and Moses's escapes.
LEAK = re.compile(
    r"(?i:<(?:unk|pad|/?s|mask|blank)>)|@@|(?<!\S)@(?!\S)|▁|&(?:quot|apos|amp|lt|gt);"
)
ODD_RATIO, SLACK = 2.0, 20  # a line against its reference; characters added to both
ODD_TOTAL = 1.2  # the same for the whole file
SHORTEST_COPY = 3  # words; a name or a number may rightly stay as it is

WORDING = {
    "identical": "identical file",
    "empty": "empty lines",
    "special_tokens": "special tokens",
    "copied_source": "copies of the source",
    "length_ratio": "odd length overall",
    "line_count": "unusual line count",
    "odd_length": "lines of odd length",
}


class Finding(NamedTuple):
    check: str
    count: int  # type: ignore[assignment]
    detail: str


def _at(check: str, lines: list[int], note: str = "") -> Finding:
    shown = ", ".join(str(line + 1) for line in lines[:5]) + (", ..." if len(lines) > 5 else "")
    return Finding(check, len(lines), f"{note}at {shown}" if lines else "")


def _odd(ours: float, theirs: float, ratio: float) -> bool:
    return max(ours, theirs) > ratio * min(ours, theirs)


def check_output(lines: list[str], test: TextSet) -> list[Finding]:
    """What the source or the reference has too is no fault."""
    blank = [""] * len(lines)
    sources, references = test.sources or blank, next(iter(test.references), blank)
    empty, leaking, copied, odd, leaks = [], [], [], [], set[str]()
    for index, (line, source, reference) in enumerate(zip(lines, sources, references, strict=True)):
        if not line.strip():
            if (source + reference).strip() or not len(test):
                empty.append(index)
            continue
        if found := {mark for mark in LEAK.findall(line) if mark not in source + reference}:
            leaking.append(index)
            leaks |= found
        words = line.split()
        if words == source.split() != reference.split() and len(words) >= SHORTEST_COPY:
            copied.append(index)
        if reference and _odd(len(line) + SLACK, len(reference) + SLACK, ODD_RATIO):
            odd.append(index)
    ours, theirs = sum(map(len, lines)), sum(map(len, references))
    off = theirs > 0 and _odd(ours, theirs, ODD_TOTAL)
    ratio = f"{ours / theirs:.2f} of the reference's characters" if off else ""
    return [
        _at("empty", empty),
        _at("special_tokens", leaking, f"such as {' '.join(sorted(leaks)[:4])} "),
        _at("copied_source", copied),
        _at("odd_length", odd),
        Finding("length_ratio", len(lines) * off, ratio),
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
            Finding("line_count", len(lines) * unusual, f"most have {usual}" * unusual),
            Finding(
                "identical", len(lines) * bool(twins), f"same as {', '.join(twins)}" * bool(twins)
            ),
        ]
    return findings
