"""Whether the fast routes were really taken. A job that gives one up is right, but slow."""

from collections.abc import Callable, Iterator

from natlab.doctor.check import Check, Finding, Status, Visit
from natlab.ops import kernels


def gave_up(route: str) -> bool:
    """A route's name gives a reason, in brackets, where it is not the one that was meant."""
    return "(" in route


def watched(name: str, run: Callable[[Visit], Iterator[Finding]]) -> Check:
    def watching(visit: Visit) -> Iterator[Finding]:
        graphs = visit.runtime.graphs
        before = graphs.replayed if graphs else 0
        yield from run(visit)
        if gave_up(route := visit.runtime.route()):
            yield Finding(Status.FALLBACK, route)
        elif graphs:
            replays, used = graphs.replayed - before, len(kernels.routes())
            text = f"{route}: {replays:,} replays, {used} Triton kernels"
            yield Finding(Status.OK if replays else Status.FALLBACK, text)

    return Check(name, watching)
