"""Running checks in processes that may crash, hang or spoil their GPU context.

The parent never touches a device, so each fork of it starts afresh without importing torch again.
"""

import logging
import multiprocessing
import signal
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection

from natlab.doctor.check import Check, Finding, Status, Visit
from natlab.errors import UserError
from natlab.stages.lifetime import end_with_parent

LONGEST, USUAL, SHORTEST = 150.0, 30.0, 5.0  # seconds for one check


def _failure(error: Exception) -> Finding:
    if isinstance(error, UserError):
        return Finding(Status.FAILED, str(error))
    traceback.print_exc()
    first_line = str(error).strip().partition("\n")[0]
    return Finding(Status.FAILED, f"{type(error).__name__}: {first_line}")


def _serve(checks: Sequence[Check], open_visit: Callable[[], Visit], pipe: Connection) -> None:
    """Send each check's findings, and then None. It ends at an error, which may have poisoned the
    GPU's context."""
    end_with_parent(signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    logging.disable(logging.WARNING)  # the findings say the same
    try:
        visit = open_visit()
        for check in checks:
            for finding in check.run(visit):
                pipe.send(finding)
            pipe.send(None)
    except Exception as error:
        pipe.send(_failure(error))


def isolated(
    checks: Sequence[Check], open_visit: Callable[[], Visit], deadline: float
) -> Iterator[tuple[str, Finding]]:
    """The checks share a process until one fails or falls back. `deadline` is monotonic time."""
    waiting, forking = deque(checks), multiprocessing.get_context("fork")
    while waiting:
        if deadline - time.monotonic() < SHORTEST:
            late = Finding(Status.FAILED, "no time was left for it; --only runs it alone")
            yield waiting.popleft().name, late
            continue
        ours, theirs = forking.Pipe(duplex=False)
        child = forking.Process(target=_serve, args=(list(waiting), open_visit, theirs))
        sys.stdout.flush()
        child.start()
        theirs.close()
        try:
            sound = True
            while waiting and sound:
                name = waiting.popleft().name
                # Half of what is left, so that after several hangs the others still get a turn.
                left = deadline - time.monotonic()
                seconds = min(LONGEST, max(left / 2, min(left, USUAL)))
                for finding in _heard(ours, child, seconds):
                    sound &= finding.status in (Status.OK, Status.SKIPPED)
                    yield name, finding
        finally:
            child.kill()
            child.join(SHORTEST)  # a stuck driver can outlast a kill
            ours.close()


def _heard(
    pipe: Connection, child: multiprocessing.process.BaseProcess, seconds: float
) -> Iterator[Finding]:
    until, explained = time.monotonic() + seconds, False
    try:
        while pipe.poll(max(until - time.monotonic(), 0)):
            if (finding := pipe.recv()) is None:
                return
            explained = finding.status is Status.FAILED
            yield finding
        yield Finding(Status.FAILED, f"it had not ended after {seconds:.0f} s, and was stopped")
    except EOFError:
        child.join(SHORTEST)
        if (code := child.exitcode or 0) or not explained:
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            yield Finding(Status.FAILED, f"its process died: {cause}")
