"""The text that a run ends with."""

from itertools import chain, groupby

from natlab.publish.faults import faults, finding
from natlab.publish.results import Results
from natlab.publish.table import key_to_marks, score_table


def closing_text(results: Results) -> str:
    tables = [score_table(results, test) for test in results.main_tests]
    paragraphs = [table.text() for table in tables]
    if key := key_to_marks(chain(*(row for table in tables for row in table.rows))):
        paragraphs.append("\n".join(key))
    if found := faults(results):
        lines = [f"Output health (all in {results.layout.table('health')})"]
        for _, rows in groupby(found, key=lambda row: row["check"]):
            worst, *others = rows
            more = f" (and {len(others)} more file{'s' * (len(others) > 1)})" if others else ""
            lines.append(f"  {worst['system']} on {worst['test']}: {finding(worst).text}{more}")
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)
