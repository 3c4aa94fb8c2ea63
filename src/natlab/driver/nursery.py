"""Starting and stopping the process that short local jobs are forked from."""

import os
import socket
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from natlab.stages.handover import ADDRESS


@contextmanager
def nursery() -> Iterator[None]:
    """Only on Linux, where forking is safe and a socket needs no file that a kill would leave."""
    if sys.platform != "linux":
        yield
        return
    os.environ[ADDRESS] = f"natlab-{uuid.uuid4().hex}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{os.environ[ADDRESS]}")
        listener.listen(socket.SOMAXCONN)
        command = [sys.executable, "-m", "natlab.stages.nursery"]
        command += [str(listener.fileno()), str(os.getpid())]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}  # no pool of threads before a fork
        process = subprocess.Popen(command, pass_fds=[listener.fileno()], env=environment)
    try:
        yield
    finally:
        del os.environ[ADDRESS]
        process.kill()
        process.wait()
