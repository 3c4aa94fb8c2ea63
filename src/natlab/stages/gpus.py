"""Spreading local jobs over the cards. It runs before torch starts."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from natlab.stages.base import Place


def _ask(field: str, *options: str) -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits", *options]
    reply = subprocess.run(query, capture_output=True, text=True, check=False)
    return reply.stdout.split() if reply.returncode == 0 else []


def installed_cards() -> list[str]:
    return _ask("uuid")


def places_on(cards: list[str], most: int, gigabytes: int) -> int:
    """How many jobs share each card: what the smallest has memory for, if that can be told."""
    sizes = _ask("memory.total", f"--id={','.join(cards)}") if cards and most > 1 else []
    fitting = [int(mib) * 2**20 // (gigabytes * 10**9) for mib in sizes if mib.isdecimal()]
    return max(min([most, *fitting]), 1)


def visible_cards() -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return installed_cards()
    return [card for card in listed.replace(" ", "").split(",") if card not in ("", "-1")]


def _take(stack: ExitStack, locks: list[FileLock]) -> bool:
    """All of the locks, or none."""
    with suppress(Timeout), ExitStack() as taken:
        for lock in locks:
            taken.enter_context(lock.acquire(blocking=False))
        stack.enter_context(taken.pop_all())
        return True
    return False


@contextmanager
def claim_cards(place: Place, whole: int = 0) -> Iterator[None]:
    """Hold a place on the emptiest card, or all the places of `whole` cards, and hide the others.

    A killed job's places come free. With no cards to choose from, as under a scheduler, it does
    nothing.
    """
    folder, cards = Path(tempfile.gettempdir()) / f"natlab-gpus-{os.getuid()}", place.cards
    places = range(place.jobs_per_gpu)
    # Every card's first place comes before any card's second.
    offers = (
        [(card, places) for card in cards] if whole else [(c, [n]) for n in places for c in cards]
    )
    while cards:
        with ExitStack() as stack:
            free = (
                c for c, ns in offers if _take(stack, [FileLock(folder / f"{c}-{n}") for n in ns])
            )
            if len(mine := list(islice(free, whole or 1))) == (whole or 1):
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(mine)
                yield
                return
        time.sleep(1)  # another study has them
    yield
