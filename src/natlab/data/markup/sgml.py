"""NIST's layout, which WMT used as SGML until 2020 and IWSLT uses as XML.

Real files hold a bare & or < and leave tags open, so no XML parser reads them.
"""

import html
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from natlab.data.markup.document import Document, Role, Version
from natlab.data.read import read_lines
from natlab.errors import UserError

ROLES: dict[str, Role] = {"srcset": "src", "refset": "ref", "tstset": "hyp"}
TAG = re.compile(r"<(/?)(seg|doc|srcset|refset|tstset)((?:\s[^<>]*?)?)(/?)>", re.IGNORECASE)
ATTRIBUTE = re.compile(r"""\b(\w++)\s*+=\s*("[^"]*"|'[^']*'|\S+)""")
ESCAPE = re.compile(r"<!\[CDATA\[|<!--|&(?:amp|lt|gt|quot|apos|#\d{1,20}|#x\w+);")
ENDS = {"<![CDATA[": "]]>", "<!--": "-->"}


def _attributes(text: str) -> dict[str, str]:
    return {name.lower(): value.strip("\"'") for name, value in ATTRIBUTE.findall(text)}


def _unescaped(text: str) -> str:
    """An opening that nothing closes is text. One pattern would search for each one's end anew."""
    last, pieces, place = {start: text.rfind(end) for start, end in ENDS.items()}, [], 0
    while found := ESCAPE.search(text, place):
        pieces.append(text[place : found.start()])
        start, place = found[0], found.end()
        if last.get(start, -1) < place:
            pieces.append(html.unescape(start))
        else:
            end = text.index(ENDS[start], place)
            pieces.append("" if start == "<!--" else text[place:end])
            place = end + len(ENDS[start])
    return "".join([*pieces, text[place:]])


def read_sgml(path: Path) -> Iterator[Document]:
    """A sentence at a time. Escapes are undone in XML; SGML keeps them, as sacreBLEU does."""
    is_xml = bool(re.search(r"(?i)<\?xml|<mteval", "".join(islice(read_lines(path), 20))))
    of_set = version = Version("src")
    document, start = "", 0
    pieces: list[str] | None = None  # of the open segment
    for number, line in enumerate(read_lines(path), 1):
        place = 0
        for tag in TAG.finditer(line):
            closing, name, attributes, empty = tag[1], tag[2].lower(), tag[3], tag[4]
            if pieces is not None and name == "doc" and not closing:
                continue  # a sentence may mention <doc>
            if pieces is not None and not (closing and name == "seg"):
                raise UserError(f"{path}, line {start}: this <seg> has no </seg>. Close it.")
            if name == "seg":
                if closing and pieces is None:
                    raise UserError(f"{path}, line {number}: this </seg> has no <seg>. Open it.")
                if closing or empty:
                    text = " ".join([*(pieces or []), line[place : tag.start()]]) if closing else ""
                    text = " ".join((_unescaped(text) if is_xml else text).split())
                    yield Document(document, start if closing else number, {version: [text]})
                pieces = None if closing or empty else []
                place, start = tag.end(), number
            elif not closing:
                given = _attributes(attributes)
                owner = given.get("refid") or given.get("sysid", "")
                if name == "doc":
                    document = given.get("docid", "")
                else:
                    of_set = Version(ROLES[name], owner)
                version = Version(of_set.role, of_set.name or owner)
        if pieces is not None:
            pieces.append(line[place:])
    if pieces is not None:
        raise UserError(f"{path}, line {start}: this <seg> has no </seg>. Is the file whole?")
