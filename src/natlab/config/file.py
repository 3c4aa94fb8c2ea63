"""Reading a study's YAML, and pointing at a line of it.

Values are built from the parser's events. The library's own loader would expand aliases without
a limit, forget how a number was written, and take the keys 1 and 1.0 for the same.
"""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError, events

from natlab.data.read import read_lines
from natlab.errors import UserError
from natlab.settings import Key
from natlab.spelling import scalar

# These hold for the file, and again for what its aliases expand to.
MAX_CHARACTERS, MAX_VALUES, MAX_DEPTH = 1_000_000, 50_000, 30
OWN_TAGS = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|seq|map)")
NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # an escape can name these; no file or path holds them
# YAML allows a tab before a comment and at the end of a line, and ruamel's parser does not.
LAST_TAB = re.compile(r"(?<![ \t])( *+)\t[ \t]*+(?=#|$)")
OPEN = object()  # an anchor's value, while that is being read


def _text(path: Path) -> str:
    lines, size = [], 0
    for line in read_lines(path):
        lines.append(LAST_TAB.sub(r"\1 ", line) + "\n")
        if (size := size + len(line) + 1) > MAX_CHARACTERS:
            raise UserError(
                f"{path} has more than {MAX_CHARACTERS:,} characters, the limit for a study. "
                "Is it the right file?"
            )
    return "".join(lines)


class _Builder:
    def __init__(self, path: Path) -> None:
        self.path, self.events = path, YAML(typ="safe", pure=True).parse(_text(path))
        self.anchors: dict[str, Any] = {}
        self.line = self.values = self.characters = 0

    def fault(self, problem: str) -> UserError:
        return UserError(f"{self.path}, line {self.line}: {problem}")

    def until(self, end: type) -> Iterator[Any]:
        for event in self.events:
            if isinstance(event, end):
                return
            self.line = event.start_mark.line + 1
            yield event

    def document(self) -> Any:
        nodes = (e for e in self.until(events.StreamEndEvent) if isinstance(e, events.NodeEvent))
        value = self.value(first, 0) if (first := next(nodes, None)) else None
        if any(getattr(event, "value", True) for event in nodes):
            raise self.fault("a second document. A study is one; remove the --- above this line.")
        return value

    def count(self, value: Any, depth: int) -> Any:
        """The value itself, once it and all that it holds are within the limits."""
        self.values += 1
        self.characters += len(value) if isinstance(value, str) else 0
        if depth > MAX_DEPTH:
            raise self.fault(f"nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            raise self.fault(
                f"with its aliases written out, the study passes the limit of {MAX_VALUES:,} keys "
                f"and values, or {MAX_CHARACTERS:,} characters. Split it, or nest fewer aliases."
            )
        if isinstance(value, dict | list):
            for item in [*value, *value.values()] if isinstance(value, dict) else value:
                self.count(item, depth + 1)
        return value

    def value(self, event: Any, depth: int, is_key: bool = False) -> Any:
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.fault(
                    f"no anchor &{event.anchor} stands above. Text that starts with * needs quotes."
                )
            if self.anchors[event.anchor] is OPEN:
                raise self.fault(f"*{event.anchor} stands inside itself. Point it elsewhere.")
            return self.count(self.anchors[event.anchor], depth)
        if event.tag and not OWN_TAGS.fullmatch(event.tag):
            raise self.fault("a study takes no tags. Text that starts with ! needs quotes.")
        self.anchors[event.anchor] = OPEN
        if isinstance(event, events.ScalarEvent):
            if NOT_TEXT.search(text := self.count(_joined(event.value), depth)):
                raise self.fault("an escape here names no printable character. Remove it.")
            is_text = event.tag.endswith("str") if event.tag else event.style
            value = text if is_text or is_key else scalar(text)
        elif isinstance(event, events.SequenceStartEvent):
            value = self.count([], depth)
            value += (self.value(item, depth + 1) for item in self.until(events.SequenceEndEvent))
        else:
            value = self.mapping(self.count({}, depth), depth + 1)
        self.anchors[event.anchor] = value
        return value

    def mapping(self, own: dict[str, Any], depth: int) -> dict[str, Any]:
        for event in self.until(events.MappingEndEvent):
            key = self.value(event, depth, is_key=True)
            if isinstance(key, dict | list):
                raise self.fault("a key is a list or a mapping here. Put a name in quotes.")
            if (key := getattr(key, "spelling", str(key))) in own:
                raise self.fault(
                    f'not valid YAML: found duplicate key "{key[:100]}". Give each key once; '
                    "quotes do not make it another."
                )
            own[key] = self.value(next(self.events), depth)
        bases = own.pop("<<", [])
        merged: dict[str, Any] = {}
        for base in reversed(bases) if isinstance(bases, list) else [bases]:  # the first one wins
            if not isinstance(base, dict):
                raise self.fault("<< takes the alias of a mapping, or a list of them.")
            merged |= base
        return merged | own


def _joined(text: str) -> str:
    """JSON writes a character above U+FFFF as two escapes."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def read_yaml(path: Path) -> Any:
    """Keys are always text: a test set may well be called 2016."""
    builder = _Builder(path)
    try:
        return builder.document()
    # The parser meets a bad escape or %YAML line with Python's own errors.
    except (YAMLError, ValueError, OverflowError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        problem = str(getattr(error, "problem", None) or error).partition("\n")[0]
        raise UserError(
            f"{where}: not valid YAML: {problem}. Indent with spaces, and close every bracket."
        ) from None


def locate(path: Path, key: Key) -> str:
    """The file and the line of a key, or of the nearest key above it that is there."""
    with warnings.catch_warnings(action="ignore"):  # of an anchor's name that is used again
        node, where = next(YAML(pure=True).compose_all(_text(path)), None), str(path)
    for part in key:
        children = getattr(node, "value", None)
        for index, child in enumerate(children if isinstance(children, list) else []):
            first, last = child if isinstance(child, tuple) else (child, child)
            if part == (first.value if isinstance(child, tuple) else index):
                node, where = last, f"{path}, line {first.start_mark.line + 1}"
                break
        else:
            break
    return where
