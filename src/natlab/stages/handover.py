"""Giving a short job to the run's nursery, if it has one. This file must be quick to import."""

import marshal
import os
import socket
import sys

ADDRESS = "NATLAB_NURSERY"  # the variable that names the nursery's socket
# The stages that come by the hundred, each mostly spent on imports.
WITH_MODEL = ("translate.Translate", "translate.Tune", "speed.Speed")
SHORT = ("evaluate.Score", "evaluate.Repetition", *WITH_MODEL)


def hand_over(words: list[str]) -> int | None:
    """The job's exit status, or None if it must run here."""
    # A process that has been forked cannot choose its card.
    on_gpu = any('"device":"cuda"' in word for word in words)
    if ADDRESS not in os.environ or words[0] not in SHORT or on_gpu:
        return None
    with socket.socket(socket.AF_UNIX) as nursery:
        if nursery.connect_ex(f"\0{os.environ[ADDRESS]}"):
            return None
        socket.send_fds(nursery, [b"."], [sys.stdout.fileno(), sys.stderr.fileno()])
        nursery.sendall(marshal.dumps((words, dict(os.environ))))
        if status := nursery.recv(1):
            return status[0]
    print(f"natlab: {words[0]} was killed, perhaps for want of memory.", file=sys.stderr)
    return 137
