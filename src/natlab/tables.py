"""The TSV files that a study's evaluations end in."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from natlab.data.read import read_own_tsv
from natlab.files import write_lines

# Each table's columns: text, then after the bar numbers, then after another bar notes.
_TABLES = {
    "scores": "system test metric | value | signature",
    "significance": "system baseline test metric | delta low high p |",
    "speed": (
        "system test | latency_ms latency_sd speedup sentences_per_second throughput_sd"
        " throughput_speedup speedup_low speedup_high throughput_speedup_low"
        " throughput_speedup_high fair_speedup fair_speedup_low fair_speedup_high"
        " throughput_fair_speedup throughput_fair_speedup_low throughput_fair_speedup_high"
        " | batch_size sentences runs device precision route rival throughput_rival noisy"
    ),
    "repetition": "system test metric | value reference |",
    "lengths": "system test metric by words | sentences value |",
    "length_distribution": "corpus side pieces | sentences share_shorter |",
    "domains": "system domain metric | value |",
    "noise": "system test noise metric | clean noisy drop relative_drop |",
    "sweeps": "system sweep test setting metric | value latency_ms speedup |",
    "seeds": "system test metric | seeds mean sd low high |",
    "seed_gaps": "system baseline test metric | delta p |",
    "health": "system test check | count lines | detail",
    "mqm": "system category severity | count weighted |",
}
COLUMNS = {name: [part.split() for part in text.split("|")] for name, text in _TABLES.items()}
type Row = dict[str, Any]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    text = "" if value is None else re.sub(r"[\t\r\n]", " ", str(value))
    # A spreadsheet would run such text as a formula, or read on to a closing quote.
    return f"'{text}" if text.startswith(tuple('=+-@"')) else text


def write_rows(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    write_lines(path, ("\t".join(map(_cell, row)) for row in rows))


def write_table(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """The file's name says which table it is."""
    header = [column for part in COLUMNS[path.stem] for column in part]
    write_rows(path, [header, *rows])


def read_table(path: Path) -> list[Row]:
    header, *rows = read_own_tsv(path)
    numbers = COLUMNS[path.stem][1]
    return [
        {
            k: (float(v) if v else None) if k in numbers else v
            for k, v in zip(header, row, strict=True)
        }
        for row in rows
    ]
