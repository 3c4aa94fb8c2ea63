"""The one error that users see: a message, never a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Something the user can mend. The message says what, where and how."""


class Interrupted(UserError):
    """A signal stopped a training, and its state is saved."""


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch has no class of error for it on a CPU."""
    words = ("can't allocate memory", "CUDA out of memory")
    refused = isinstance(error, RuntimeError) and any(word in str(error) for word in words)
    return refused or isinstance(error, MemoryError)


def at_most(options: object, **limits: int) -> None:
    """For a dataclass's `__post_init__`: stop at a size that no machine could hold or finish."""
    for name, limit in limits.items():
        if (getattr(options, name) or 0) > limit:
            raise ValueError(f"{name} must be at most {limit:,}")


def between(options: object, **limits: tuple[float, float]) -> None:
    """Likewise: each of these settings must lie in its range, both ends included."""
    for name, (least, most) in limits.items():
        if not least <= getattr(options, name) <= most:
            raise ValueError(f"{name} must be between {least} and {most}")


def below_one(options: object, *names: str) -> None:
    for name in names:
        if not 0 <= getattr(options, name) < 1:
            raise ValueError(f"{name} must be at least 0 and below 1")


def not_negative(options: object, *names: str) -> None:
    for name in names:
        if getattr(options, name) < 0:
            raise ValueError(f"{name} cannot be negative")


def suggest(word: object, known: Iterable[str]) -> str:
    """The known name nearest to a wrong one, or all of them."""
    names = {name.lower(): name for name in known}
    if close := get_close_matches(str(word).lower(), names, n=1):
        return f"Did you mean '{names[close[0]]}'?"
    return f"Choose from: {', '.join(names.values())}." if names else "There are none to choose."
