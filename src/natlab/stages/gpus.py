"""Spreading local jobs over the cards. It runs before torch starts."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


@contextmanager
def claim_card(cards: list[str], jobs_per_gpu: int) -> Iterator[None]:
    """Hold a place on the emptiest card, and hide the others. A killed job's place comes free.

    With no cards to choose from, as under a scheduler, it does nothing.
    """
    folder = Path(tempfile.gettempdir()) / f"natlab-gpus-{os.getuid()}"
    places = [
        (card, FileLock(folder / f"{card}-{n}")) for n in range(jobs_per_gpu) for card in cards
    ]
    if not places:
        yield
        return
    while True:
        for card, lock in places:
            with suppress(Timeout):
                lock.acquire(blocking=False)
            if lock.is_locked:
                os.environ["CUDA_VISIBLE_DEVICES"] = card
                try:
                    yield
                finally:
                    lock.release()
                return
        time.sleep(1)  # another study has them all
