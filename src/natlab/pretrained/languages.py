"""Telling a model its languages: T5 by a prefix, Marian by a tag before the source, and NLLB,
M2M-100 and mBART by one code in the source and another at the start of the target."""

import re
from collections.abc import Collection
from typing import Any

from natlab.data.codec import Languages
from natlab.data.language_codes import base_language, english_name, family, is_real, script
from natlab.pretrained.options import Codes, Prompt

CODE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}")  # NLLB's, and mBART's
TASK = re.compile(r"translation_(\w+)_to_(\w+)")  # in a T5's settings


def code_ids(tokeniser: Any) -> dict[str, int]:
    """Empty for a model that takes no codes."""
    if not hasattr(tokeniser, "src_lang"):
        return {}
    own = getattr(tokeniser, "lang_code_to_id", None)
    return own or {k: v for k, v in tokeniser.get_vocab().items() if CODE.fullmatch(k)}


def _script(code: str) -> str | None:
    """A country may imply it, as in zh-TW."""
    from langcodes import Language, tag_is_valid

    found = Language.get(code).maximize().script if tag_is_valid(code) else script(code)
    return "Hang" if found == "Kore" else found


def _rank(code: str) -> tuple[bool, bool]:
    """Of a language's codes, `pt` comes before `pt_BR`, and `cmn_Hans` before `cmn`."""
    from langcodes import Language, tag_is_valid

    return tag_is_valid(code) and bool(Language.get(code).territory), "_" not in code


def closest(wanted: str, codes: Collection[str], side: str) -> str:
    """The one code that means this language, in this script."""
    written = [code for code in codes if _script(code) == _script(wanted)]
    same = [code for code in written if base_language(code) == base_language(wanted)]
    # `ku` covers `kmr`, but `kmr` does not stand for `ckb`.
    wider = [code for code in written if base_language(code) == family(wanted)]
    narrower = [code for code in written if family(code) == base_language(wanted)]
    spelt = [code for code in codes if code.lower() == wanted.lower().replace("-", "_")]
    best = min(map(_rank, same), default=None)
    found = spelt or [code for code in same if _rank(code) == best] or wider or narrower
    if len(found) != 1:
        near = found or [code for code in codes if family(code) == family(wanted)]
        raise ValueError(
            f"has {'several codes' if found else 'no code'} for {english_name(wanted)} ({wanted}). "
            f"Give the system `codes: {{{side}: CODE}}`, with one of "
            f"{', '.join(sorted(near or codes))}."
        )
    return found[0]


def _check_direction(tokeniser: Any, languages: Languages, codes: Codes) -> None:
    """Marian's names for groups of languages, such as `gem` and `ROMANCE`, are longer."""
    for side in ("source", "target"):
        theirs, ours = getattr(tokeniser, f"{side}_lang", None) or "", getattr(languages, side)
        known = len(theirs) == 2 and is_real(theirs) and is_real(ours)
        if known and family(theirs) != family(getattr(codes, side) or ours):
            raise ValueError(
                f"has {english_name(theirs)} as its {side}, and the study has {english_name(ours)}."
                f" Name another model, or give the system `codes: {{{side}: {theirs}}}` to use it."
            )


def _task_prefix(config: Any, languages: Languages) -> str:
    tasks = getattr(config, "task_specific_params", None) or {}
    prefixes = {m.groups(): tasks[m[0]].get("prefix", "") for m in map(TASK.match, tasks) if m}
    pair = base_language(languages.source), base_language(languages.target)
    if any(prefixes.values()) and pair not in prefixes:
        raise ValueError(
            f"knows the directions {', '.join(map('-'.join, prefixes))}, and not {'-'.join(pair)}. "
            "Name another model, or give the system a `prefix` that says what to do."
        )
    return str(prefixes.get(pair, ""))


def complete(given: Prompt, languages: Languages, tokeniser: Any, config: Any) -> Prompt:
    """With the whole prefix, and the codes if the model takes them. Or a ValueError."""
    source, target = given.codes.source or languages.source, given.codes.target or languages.target
    prefix = _task_prefix(config, languages) if given.prefix is None else given.prefix
    if known := code_ids(tokeniser):
        source, target = closest(source, known, "source"), closest(target, known, "target")
        return Prompt(prefix=prefix, codes=Codes(source=source, target=target))
    if given.codes != Codes() and not hasattr(tokeniser, "source_lang"):
        raise ValueError("takes no language codes. Remove `codes`, and give it a `prefix`.")
    _check_direction(tokeniser, languages, given.codes)
    tags = [tag.strip("><") for tag in getattr(tokeniser, "supported_language_codes", [])]
    if tags and not prefix.startswith(">>"):
        prefix = f">>{closest(target, tags, 'target')}<< {prefix}"
    return Prompt(prefix=prefix)
