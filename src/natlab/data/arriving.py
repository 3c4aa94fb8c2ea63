"""Batches of a stream's lines, as they come."""

from collections.abc import Iterable, Iterator
from queue import Empty, Queue
from threading import Thread
from time import monotonic

PIPE_SECONDS = 0.02  # that a line waits for more to share its batch


def as_they_arrive(lines: Iterable[str], most: int, wait: float | None) -> Iterator[list[str]]:
    """A batch takes what is there within `wait` seconds of its first line; with None, it is full.
    An error in reading is raised after every line before it has been given."""
    queue: Queue[str | Exception] = Queue(most)

    def read() -> None:
        try:
            for line in lines:
                queue.put(line)
            queue.put(EOFError())
        except Exception as error:
            queue.put(error)

    Thread(target=read, daemon=True).start()
    while True:
        batch, item, began = [], queue.get(), monotonic()
        while isinstance(item, str):
            batch.append(item)
            if len(batch) == most:
                break
            try:
                item = queue.get(timeout=wait and max(began + wait - monotonic(), 0))
            except Empty:
                break
        if batch:
            yield batch
        if isinstance(item, EOFError):
            return
        if isinstance(item, Exception):
            raise item
