"""Reading MQM annotations: our own sheets, however they were saved, and WMT's tables."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from natlab.errors import UserError, suggest
from natlab.evaluation.mqm import CATEGORIES, NO_ERROR, NON_TRANSLATION, SEVERITIES, Annotation
from natlab.evaluation.mqm_sheet import ROW_ID, row_id
from natlab.evaluation.mqm_tables import AnnotationTable, plain, read_tables

# "Omission" is as good as "Accuracy/Omission".
KNOWN = {plain(n): full for full in (NO_ERROR, *CATEGORIES) for n in (full, full.split("/")[-1])}
# WMT's raters give these a severity too, but its scores do not count them.
BLAMELESS = {"sourceissue", "accuracycreativereinterpretation"}
LAST_LINE = 1_000_000  # that a seg_id alone may name; a score is kept for each line up to it


def read_annotations(
    paths: Sequence[Path], sources: list[str] | None, outputs: Mapping[str, list[str]]
) -> list[Annotation]:
    """What the files say about this test set, with each annotator's work counted once."""
    tables = [table for path in paths for table in read_tables(path)]
    lines = wmt_lines([table for table in tables if table.is_wmt], sources)
    segments: dict[tuple[str, int, str], tuple[str, list[Annotation]]] = {}
    contents: dict[tuple[object, ...], str] = {}
    for table in tables:
        found = sorted(
            from_wmt(table, lines, outputs) if table.is_wmt else from_sheet(table, sources, outputs)
        )
        # A renamed copy would pass for a second annotator, but two people may also agree.
        content = tuple(a._replace(annotator="") for a in found)
        if found and content in contents:
            logging.warning(
                f"{table.name} has the same annotations as {contents[content]}. Remove it if it "
                "is a copy: under another annotator or file name, it counts as another person's."
            )
        contents[content] = table.name
        groups = defaultdict(list)
        for annotation in found:
            groups[annotation[:3]].append(annotation)
        for (system, line, annotator), group in groups.items():
            name, first = segments.setdefault((system, line, annotator), (table.name, group))
            if first != group:
                raise UserError(
                    f"{name} and {table.name} are both by '{annotator}', but differ on line "
                    f"{line + 1} of the test set. Keep the newer one, or give two people "
                    "different names in the annotator column."
                )
    if not segments:
        raise UserError(
            f"No annotation in {', '.join(map(str, paths))} matches this test set and its "
            "translations. Check that the files are filled in and were made for these outputs."
        )
    return [annotation for _, group in segments.values() for annotation in group]


def from_sheet(
    table: AnnotationTable, sources: list[str] | None, outputs: Mapping[str, list[str]]
) -> Iterator[Annotation]:
    if sources is None:
        raise UserError(f"{table.name} can only be matched to a test set with source sentences.")
    named = {row.get("annotator", "").casefold() for row in table.rows.values()} - {""}
    # Without the suffix, so that anna.xlsx and anna.csv are one person's work.
    default = min(named, default=str(table.path.resolve().with_suffix("")))
    filled = {at: row for at, row in table.rows.items() if row["category"] or row["severity"]}
    if not filled:
        logging.warning(f"{table.name} has no annotations: no category or severity is filled in.")
    stale, parts = 0, dict[tuple[str, str], int]()
    for place, row in filled.items():
        category, severity = sheet_verdict(place, row["category"], row["severity"])
        annotator = row.get("annotator", "").casefold()
        if not annotator and len(named) > 1:
            raise UserError(f"{place}: no annotator, and the file has several. Fill in the name.")
        if not ROW_ID.fullmatch(row["id"]):
            raise UserError(
                f"{place}: '{row['id']}' is not an id. Copy it from the exported sheet; to note "
                "another error, copy the whole row."
            )
        annotator, part = annotator or default, table.parts[place]
        if parts.setdefault((row["id"].lower(), annotator), part) != part:
            raise UserError(
                f"{place}: {row['id']} is also judged above the header in row {part}, so two "
                "people's errors would be added up. List each one's file, or name the annotator "
                "in every row."
            )
        line = int(row["id"][1:].partition("-")[0]) - 1
        systems = [
            system
            for system, output in outputs.items()
            if 0 <= line < len(sources)
            and row_id(line, sources[line], output[line]).lower() == row["id"].lower()
        ]
        stale += not systems
        for system in systems:
            yield Annotation(system, line, annotator, category, severity)
    if stale:
        logging.warning(
            f"{table.name}: left out {stale:,} of {len(filled):,} annotations, as no system gives "
            "their translation any more."
        )


def sheet_verdict(place: str, category: str, severity: str) -> tuple[str, str]:
    known, level = KNOWN.get(plain(category or severity)), plain(severity)
    if known == NO_ERROR:
        if level in SEVERITIES:
            raise UserError(f"{place}: '{NO_ERROR}' cannot be {level}. Clear one of the two.")
        return NO_ERROR, ""
    if not known or not category:
        problem = f"unknown category '{category}'" if category else "no category"
        # A single word is compared with the short names, which it is nearer to.
        names = [n if "/" in category else n.split("/")[-1] for n in (NO_ERROR, *CATEGORIES)]
        raise UserError(f"{place}: {problem}. {suggest(category, names)}")
    if known == NON_TRANSLATION and level in ("", *SEVERITIES):
        return known, "major"
    if level not in SEVERITIES:
        problem = f"unknown severity '{severity}'" if severity else "no severity"
        raise UserError(f"{place}: {problem}. {suggest(severity, SEVERITIES)}")
    return known, level


def unmarked(source: str) -> str:
    return " ".join(re.sub("</?v>", "", source).split())


def wmt_segment(place: str, row: dict[str, str]) -> tuple[str, int]:
    number = row["segid"]
    if not re.fullmatch(r"\d{1,18}", number) or int(number) < 1:
        raise UserError(f"{place}: seg_id must be a whole number from 1, got '{number[:40]}'.")
    return unmarked(row["source"]), int(number)


def wmt_lines(
    tables: list[AnnotationTable], sources: list[str] | None
) -> dict[tuple[str, int], int]:
    """The line of each segment that the test set has."""
    segments = {wmt_segment(*item): item[0] for table in tables for item in table.rows.items()}
    if sources is None:
        for (_, number), place in segments.items():
            if number > LAST_LINE:
                raise UserError(
                    f"{place}: seg_id is above {LAST_LINE:,}, so it is no line's number. "
                    "Give the test set its source, to match sentences by their text."
                )
        return {(source, number): number - 1 for source, number in segments}
    places, numbers = defaultdict(list), defaultdict(list)
    for line, source in enumerate(sources):
        places[unmarked(source)].append(line)
    for source, number in sorted(segments):
        numbers[source].append(number)
    lines: dict[tuple[str, int], int] = {}
    for source, own in numbers.items():
        # A sentence such as "(Applause)" recurs: go by seg_id if that fits, or else by order.
        direct = [number - 1 for number in own]
        chosen = direct if set(direct) <= set(places[source]) else places[source]
        lines |= {(source, number): line for number, line in zip(own, chosen, strict=False)}
    return lines


def from_wmt(
    table: AnnotationTable, lines: dict[tuple[str, int], int], outputs: Mapping[str, list[str]]
) -> Iterator[Annotation]:
    systems = {system.casefold(): system for system in outputs}
    levels, unknown = (*SEVERITIES, "neutral", "no-error"), 0
    changed: dict[str, str] = {}  # for each system, the first row about another translation
    for place, row in table.rows.items():
        severity = plain(row["severity"])
        if severity == "hotwtest":  # a check of the rater's attention, and no verdict
            continue
        if severity in ("neutral", "noerror") or plain(row["category"]) in BLAMELESS:
            category, severity = NO_ERROR, ""
        elif severity in SEVERITIES and row["category"]:
            # WMT's campaigns have more categories than ours.
            category = KNOWN.get(plain(row["category"]), row["category"])
        elif severity in SEVERITIES:
            raise UserError(f"{place}: a {severity} error without a category. Fill it in.")
        elif severity or row["category"]:
            raise UserError(
                f"{place}: unknown severity '{row['severity']}'. {suggest(severity, levels)}"
            )
        else:
            continue
        if (line := lines.get(wmt_segment(place, row))) is None:
            unknown += 1
            continue
        system = systems.get(row["system"].casefold(), row["system"])
        judged, ours = row.get("target"), outputs.get(system, [])
        if judged and line < len(ours) and plain(unmarked(judged)) != plain(ours[line]):
            changed.setdefault(system, place)
        yield Annotation(system, line, row["rater"].casefold(), category, severity)
    for system, place in changed.items():
        logging.warning(
            f"{place}: the target is not what the study's '{system}' wrote, yet the errors count "
            "for that system. If they are another's, rename it in the file."
        )
    if unknown:
        logging.warning(
            f"{table.name}: left out {unknown:,} of {len(table.rows):,} annotations, as the test "
            "set lacks their source sentence."
        )
