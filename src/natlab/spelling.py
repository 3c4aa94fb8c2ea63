"""Numbers that remember how they were written, since a system may be called 1.10 or 1e-3."""

import re
from collections.abc import Callable
from typing import Any

# YAML 1.2, in which 1e-3 is a number and `no` is Norwegian.
WORDS: dict[str, Any] = {"": None, "~": None} | {
    spelling: value
    for word, value in [("null", None), ("true", True), ("false", False)]
    for spelling in (word, word.title(), word.upper())
}
DECIMAL = re.compile(r"[-+]?[0-9][0-9_]*")
PREFIXED = re.compile(r"[-+]?0[box][0-9a-fA-F_]+")
FRACTION = re.compile(
    r"[-+]?(([0-9][0-9_]*+(\.[0-9_]*+)?|\.[0-9][0-9_]*+)([eE][-+]?[0-9]+)?|\.(?i:inf|nan))"
)
LONGEST_NUMBER = 100  # characters
MARK = "!!number "  # before a spelling, in JSON


class _Whole(int):
    spelling: str


class _Fraction(float):
    spelling: str


def scalar(text: str) -> Any:
    """What text without quotes means."""
    digits = text.replace("_", "")
    number: _Whole | _Fraction
    try:
        if len(text) > LONGEST_NUMBER:
            return text
        if DECIMAL.fullmatch(text) or PREFIXED.fullmatch(text):
            number = _Whole(digits, 10 if DECIMAL.fullmatch(text) else 0)
        elif FRACTION.fullmatch(text):
            number = _Fraction(digits.replace(".", "") if text[-1].isalpha() else digits)
        else:
            return WORDS.get(text, text)
    except ValueError:  # such as 0b2
        return text
    number.spelling = text
    return number.real if str(number) == text else number


def each_scalar(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: each_scalar(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [each_scalar(change, item) for item in value]
    return change(value)


def as_written(value: Any, mark: str = "") -> Any:
    """With text in place of each number that would be printed in another way."""
    return each_scalar(lambda v: mark + v.spelling if hasattr(v, "spelling") else v, value)


def frozen(value: Any) -> Any:
    """In a form that JSON keeps whole."""
    return as_written(value, MARK)


def thawed(value: Any) -> Any:
    def number(item: Any) -> Any:
        marked = isinstance(item, str) and item.startswith(MARK)
        return scalar(item.removeprefix(MARK)) if marked else item

    return each_scalar(number, value)
