"""The text that a run ends with."""

from itertools import groupby

from natlab.publish.faults import faults, finding
from natlab.publish.results import Results
from natlab.publish.table import score_table


def closing_text(results: Results) -> str:
    paragraphs = [score_table(results, test).text() for test in results.main_tests]
    if found := faults(results):
        lines = [f"Output health (all in {results.layout.table('health')})"]
        for _, rows in groupby(found, key=lambda row: row["check"]):
            worst, *others = rows
            more = f" (and {len(others)} more file{'s' * (len(others) > 1)})" if others else ""
            lines.append(f"  {worst['system']} on {worst['test']}: {finding(worst).text}{more}")
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)
