"""Calling a function under the system's own limits on memory and CPU time."""

import multiprocessing
import re
import resource
import traceback
from pathlib import Path

from natlab.errors import UserError


def capped(function, megabytes=300, seconds=20):
    """Its result, or the message of its UserError. Anything else fails the test. The memory is
    on top of what this process holds, so import first what the function needs."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)

    def child():
        held = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (held + (megabytes << 20),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        try:
            theirs.send((function(), None))
        except UserError as error:
            theirs.send((str(error), None))
        except BaseException:
            theirs.send((None, traceback.format_exc()))

    process = context.Process(target=child)
    process.start()
    theirs.close()
    try:
        result, crash = ours.recv()
    except EOFError:
        result, crash = None, f"killed, as after {seconds} s of CPU time"
    process.join()
    assert not crash, crash
    return result
