"""A process that imports torch and the rest once, and forks a copy of itself for each short job.

`python -m natlab.stages.nursery SOCKET_FD PARENT_ID`. The job's own command stays as a stand-in: it
waits for the copy, and ends as that does. If the stand-in is killed, the copy dies too.
"""

import gc
import importlib
import marshal
import os
import signal
import socket
import struct
import sys
import traceback
from contextlib import suppress
from functools import cache
from threading import RLock, Thread
from typing import NoReturn

from tqdm import tqdm

from natlab.stages.handover import SHORT, WITH_MODEL
from natlab.stages.job import adapter, kind_of, run_job
from natlab.stages.lifetime import end_with_parent

TEXT = (
    "natlab.evaluation.surface",
    "natlab.evaluation.repetition",
    "sacrebleu",
    "sacremoses",
)
MODEL = ("natlab.engine.translate", "natlab.engine.compiled.cache")


@cache
def _prepare(with_model: bool) -> None:
    # The exporter uses tqdm, which would start a thread and leave a semaphore behind.
    tqdm.monitor_interval = 0
    tqdm.set_lock(RLock())
    with suppress(Exception):  # a job that needs what fails here will say so
        for name in TEXT + MODEL * with_model:
            importlib.import_module(name)
        for name in SHORT:
            adapter(kind_of(name))
        if with_model:
            importlib.import_module("natlab.engine.compiled.export").warm_up()
    gc.freeze()  # or a copy's first collection would touch, and so copy, every page


def serve(listener: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the stand-ins
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for the copies
    while True:
        with listener.accept()[0] as caller, suppress(OSError, EOFError, ValueError):
            _, user, _ = struct.unpack(
                "3i", caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            )
            if user != os.getuid():
                continue
            streams = socket.recv_fds(caller, 1, 2)[1]
            try:
                with caller.makefile("rb") as request:
                    words, environment = marshal.load(request)
                _prepare(words[0] in WITH_MODEL)
                if not os.fork():
                    listener.close()
                    _become(caller, streams, words, environment)
            finally:
                for stream in streams:
                    os.close(stream)


def _become(
    caller: socket.socket, streams: list[int], words: list[str], environment: dict[str, str]
) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        Thread(target=_die_with, args=(caller,), daemon=True).start()
        for stream, number in zip(streams, (1, 2), strict=True):
            os.dup2(stream, number)
        os.environ.clear()
        os.environ.update(environment)
        if words[0] in WITH_MODEL:
            importlib.import_module("torch").set_num_threads(
                int(environment.get("OMP_NUM_THREADS", 1))
            )
        status = run_job(*words)
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
            caller.sendall(bytes([status]))
        os._exit(status)


def _die_with(caller: socket.socket) -> None:
    with suppress(OSError):
        caller.recv(1)
    os._exit(1)


if __name__ == "__main__":
    end_with_parent(signal.SIGKILL, int(sys.argv[2]))
    serve(socket.socket(fileno=int(sys.argv[1])))
