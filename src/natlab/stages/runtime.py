"""Starting torch for a job, on the device that the workflow chose."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from natlab.stages.base import Place
from natlab.stages.gpus import claim_cards

if TYPE_CHECKING:
    from natlab.engine.device import Runtime


@contextmanager
def running_on(place: Place, alone: bool = False) -> "Iterator[Runtime]":
    with claim_cards(place, whole=int(alone)):
        from natlab.engine.device import open_runtime

        yield open_runtime(place.device, place.capture)
