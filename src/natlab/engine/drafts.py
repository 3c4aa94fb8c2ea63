"""Editing given translations, with a method whose search can start from one."""

from collections.abc import Sequence

from natlab.data.vocabulary import FIRST_WORD
from natlab.engine.translate import ModelTranslator
from natlab.engine.translator import Translator
from natlab.errors import UserError


def edit(translator: Translator, lines: Sequence[str], drafts: Sequence[str]) -> list[str]:
    """A line of text for each source line and its draft. A blank source gives a blank line."""
    if not isinstance(translator, ModelTranslator) or not translator.searcher.model.edits_drafts:
        raise UserError("This model cannot edit a draft. One of levenshtein or insertion can.")
    if len(lines) != len(drafts):
        raise UserError(
            f"The source has {len(lines):,} lines and the draft has {len(drafts):,}. "
            "Give one draft for each line; a blank one will do."
        )
    codec, pairs = translator.codec, {}
    for number, (line, draft) in enumerate(zip(lines, drafts, strict=True), 1):
        # No search can write UNK, so it is left as a gap to fill.
        known = [index for index in codec.ids(codec.target.split(draft)) if index >= FIRST_WORD]
        source = codec.encode(line)
        for side, ids in [("source", source), ("draft", known)]:
            if len(ids) > translator.limit:
                raise UserError(
                    f"Line {number} of the {side} has {len(ids):,} pieces, over the model's "
                    f"{translator.limit}. Split that line and its counterpart into sentences."
                )
        if source:
            pairs[number] = source, known
    sources, starts = ([pair[side] for pair in pairs.values()] for side in (0, 1))
    outputs = translator.searcher(sources, drafts=starts)
    texts = {number: codec.decode([out.ids]) for number, out in zip(pairs, outputs, strict=True)}
    return [texts.get(number, "") for number in range(1, len(lines) + 1)]
