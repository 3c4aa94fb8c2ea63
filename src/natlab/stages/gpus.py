"""Spreading local jobs over the cards. It runs before torch starts."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


def visible_cards() -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [card for card in listed.replace(" ", "").split(",") if card not in ("", "-1")]
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    reply = subprocess.run(query, capture_output=True, text=True, check=False)
    return reply.stdout.split() if reply.returncode == 0 else []


def _take_place(stack: ExitStack, cards: list[str], places: list[list[FileLock]]) -> str:
    while True:
        for locks in zip(*places, strict=True):  # every card's first place, then the second
            for card, lock in zip(cards, locks, strict=True):
                with suppress(Timeout):
                    stack.enter_context(lock.acquire(blocking=False))
                    return card
        time.sleep(1)  # another study has them all


@contextmanager
def claim_card(cards: list[str], jobs_per_gpu: int, alone: bool = False) -> Iterator[None]:
    """Hold a place on the emptiest card, or with `alone` all of one card's, and hide the others.

    A killed job's places come free. With no cards to choose from, as under a scheduler, it does
    nothing.
    """
    folder = Path(tempfile.gettempdir()) / f"natlab-gpus-{os.getuid()}"
    places = [[FileLock(folder / f"{card}-{n}") for n in range(jobs_per_gpu)] for card in cards]
    with ExitStack() as stack:
        if cards and alone:
            for lock in places[0]:
                stack.enter_context(lock)
        if cards:
            os.environ["CUDA_VISIBLE_DEVICES"] = (
                cards[0] if alone else _take_place(stack, cards, places)
            )
        yield
