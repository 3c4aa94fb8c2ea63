"""What the health check found, in words and with links to the lines."""

import re

from natlab.evaluation.health import OF_WHOLE_FILE, WORDING
from natlab.publish.page import Cell, Prose, linked, to_line
from natlab.publish.results import Results
from natlab.tables import Row

NUMBER = re.compile(r"\d+(?:,\d{3})*")


def _severity(results: Results, row: Row) -> float:
    """Up to 1, among findings of one kind."""
    if row["check"] == "length_ratio":  # it counts every line, however far off the file is
        ratio = results.odd_lengths[row["system"], row["test"]]
        return 1 - min(ratio, 1) / max(ratio, 1)
    return float(row["count"] / row["lines"])


def faults(results: Results) -> list[Row]:
    """The rows of health.tsv that found something, by kind and the worst first."""
    rows = [row for row in results.table("health") if row["count"]]
    kinds = list(WORDING)
    return sorted(rows, key=lambda row: (kinds.index(row["check"]), -_severity(results, row)))


def alarming(results: Results) -> list[Row]:
    """Two searches of one model may well agree, but someone's file should not equal another."""
    return [
        row
        for row in faults(results)
        if row["check"] != "identical" or results.systems[row["system"]]["outputs"]
    ]


def spoilers(results: Results, system: str, test: str) -> str:
    """The findings that cast doubt on a score, in a few words."""
    rows = (row for row in alarming(results) if (row["system"], row["test"]) == (system, test))
    return ", ".join(
        WORDING[row["check"]] + f" ({row['count']:,.0f})" * (row["count"] < row["lines"])
        for row in rows
    )


def named_lines(row: Row) -> list[re.Match[str]]:
    """The numbers of the lines that a finding points to."""
    listed = re.search(r"(?:^| )at ([\d, .]+)$|from about line ([\d,]+ to [\d,]+),", row["detail"])
    if not listed or row["check"] in OF_WHOLE_FILE:
        return []
    return list(NUMBER.finditer(row["detail"], *listed.span(listed.lastindex or 0)))


def line_of(number: re.Match[str]) -> int:
    return int(number[0].replace(",", ""))


def finding(row: Row) -> Cell:
    share = f" ({row['count']:,.0f} of {row['lines']:,.0f} lines)"
    start = f"{WORDING[row['check']]}{share * (row['check'] not in OF_WHOLE_FILE)}, "
    prose: Prose = []
    end = 0
    for number in named_lines(row):
        link = to_line(number[0], row["test"], line_of(number))
        prose, end = [*prose, row["detail"][end : number.start()], link], number.end()
    return linked(start, *prose, row["detail"][end:])
