"""Ending a job with the process that started it."""

import ctypes
import os
import signal
import sys

SET_PARENT_DEATH_SIGNAL = 1


def end_with_parent(number: signal.Signals, parent: int | None = None) -> None:
    """An orphan would later write its old settings' results over those of the next run. Given the
    id of its `parent`, it also ends if that one died while this was starting."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(SET_PARENT_DEATH_SIGNAL, int(number))
    if parent is not None and os.getppid() != parent:
        signal.raise_signal(number)
