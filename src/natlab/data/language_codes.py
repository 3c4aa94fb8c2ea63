"""What a language's code says about its text, by langcodes.

It is imported only when asked, as reading a file or running a stored model seldom needs it.
"""

import re
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langcodes import Language

# ISO 15924's names for the scripts that put no spaces between words.
UNSPACED_SCRIPTS = frozenset(
    {"Hani", "Hans", "Hant", "Jpan", "Hira", "Kana", "Yiii"}
    | {"Khmr", "Lana", "Laoo", "Mymr", "Tale", "Talu", "Tavt", "Thai", "Tibt"}
)
SIDES = ("src", "tgt", "trg")  # codes of small languages, but in translation they name the sides


@cache
def _language(code: str) -> "Language | None":
    """People also write a language's name, and a country's code such as `cn` or `jp`."""
    from langcodes import Language, tag_is_valid

    first, *rest = re.split("[-_]", code.lower())
    found = None
    if len(first) > 3:
        with suppress(LookupError):
            found = Language.find(first)
    elif tag_is_valid(first) and first not in SIDES:
        found = Language.get(first)
    elif len(first) == 2 and first != "zz" and tag_is_valid(f"und-{first}"):
        likely = Language.make(territory=first.upper()).maximize()
        found = Language.make(likely.language) if likely.language != "en" else None
    if not found or not found.language:
        return None
    named = (part.title() for part in rest if len(part) == 4 and part.isalpha())
    scripts = [name for name in named if tag_is_valid(f"und-{name}")]
    script = scripts[0] if scripts else found.script
    return Language.make(found.prefer_macrolanguage().language, script=script)


def base_language(code: str) -> str:
    """`pt` for `pt-BR`, `PT_br`, `por` or `portuguese`. A code that names no language stays."""
    found = _language(code)
    return str(found.language) if found else re.split("[-_]", code.lower())[0]


def is_real(code: str) -> bool:
    """False for what names no language, and for `qaa` to `qtz`, which are kept for private use."""
    return bool(_language(code)) and not re.fullmatch("q[a-t][a-z]", base_language(code))


def family(code: str) -> str:
    """One name for the varieties of a language: Kurmanji and Sorani, or Bokmål and Nynorsk."""
    from langcodes.data_dicts import MACROLANGUAGES

    base = base_language(code)
    return MACROLANGUAGES.get(base, base)


def script(code: str) -> str | None:
    """The script that a code states, or else its language's usual one."""
    found = _language(code)
    return found.maximize().script if found else None


def has_usual_script(code: str) -> bool:
    """Simplified and traditional Chinese count as one."""
    scripts = {script(code), script(base_language(code))}
    return len(scripts) == 1 or scripts <= {"Hani", "Hans", "Hant"}


def is_unspaced(code: str) -> bool:
    return script(code) in UNSPACED_SCRIPTS


def english_name(code: str) -> str:
    """In English. A code that names no language stands for itself."""
    found = _language(code)
    return found.language_name() if found and is_real(code) else f"'{code}'"
