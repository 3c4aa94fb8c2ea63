"""Stopping a run whose filters drop too much, with the likely cause."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from natlab.data.codec import Languages
from natlab.data.filter import FilterOptions
from natlab.data.language import identifier
from natlab.data.language_codes import english_name, family
from natlab.errors import UserError

NOTABLE = 0.2  # a filter that drops this share gets a warning
CAUSES = {
    "empty": "One side is often blank. Check the files, and a TSV file's `columns`.",
    "too_long": "Its lines may be paragraphs or documents. Split them into sentences, or raise "
    "`filter.max_words` and `model.max_length`.",
    "length_ratio": "The two sides may not line up: look for a lost line, or for a file in another "
    "order. If the lengths are right, raise `filter.max_ratio`.",
    "copied": "The source and the target may be the same file. If the task stays in one language, "
    "give `source` and `target` the same code, with `filter: {adaptive: true}`.",
    "held_out": "A validation or test set may be the training corpus itself. To train on it "
    "anyway, set `filter: {held_out: false}`.",
    "duplicate": "A file may be listed twice. To keep repeats, set `filter: {duplicate: false}`.",
}


def _language_cause(pairs: Sequence[tuple[str, str]], languages: Languages) -> str:
    check, codes = identifier(), {"source": languages.source, "target": languages.target}
    seen = {
        side: Counter(check.leaders(lines)).most_common(1)[0][0]
        for side, lines in zip(codes, zip(*pairs, strict=True), strict=True)
    }
    wrong = [side for side, code in codes.items() if check.labels(code)]
    wrong = [side for side in wrong if family(seen[side]) != family(codes[side])]
    looks = "".join(
        f"The {side} looks like {english_name(seen[side])}, not {english_name(codes[side])}. "
        for side in wrong
    )
    other = {"source": languages.target, "target": languages.source}
    if wrong and all(family(seen[side]) == family(other[side]) for side in wrong):
        return f"{looks}Source and target may be swapped."
    return (
        f"{looks}Check the files and the language codes. For a language in an unusual script, "
        "name the script, as in `tt-Latn`, or set `filter: {language: false}`."
    )


def check_losses(
    name: str,
    counts: Mapping[str, int],  # of the pairs dropped for each reason, and of those "kept"
    samples: Mapping[str, Sequence[tuple[str, str]]],  # of those dropped for each reason
    options: FilterOptions,
    languages: Languages,
) -> None:
    def cause(reason: str) -> str:
        return CAUSES.get(reason) or _language_cause(samples[reason], languages)

    read, kept = sum(counts.values()), counts.get("kept", 0)
    dropped = Counter({reason: n for reason, n in counts.items() if n and reason != "kept"})
    if not read:
        raise UserError(f"{name} holds no training pairs. Give one sentence a line.")
    # A repeat takes no text with it, so any number of them may go.
    lost = Counter({reason: n for reason, n in dropped.items() if reason != "duplicate"})
    if not kept or lost.total() > options.max_dropped * (lost.total() + kept):
        found = ", ".join(f"{count:,} {reason}" for reason, count in dropped.most_common())
        go_on = " To train on what is left, raise `filter.max_dropped` to 1." * bool(kept)
        raise UserError(
            f"The filters keep {kept:,} of the {read:,} pairs in {name} (dropped: {found}). "
            f"{cause((lost or dropped).most_common(1)[0][0])}{go_on}"
        )
    for reason, count in dropped.items():
        if count > NOTABLE * read:
            share = f"{count / read:.0%} of {name}"
            logging.warning(f"The filter `{reason}` drops {share}. {cause(reason)}")
