"""Stopping a run's jobs when the run is asked to stop. Snakemake would wait for them."""

import signal
import time
from contextlib import suppress
from threading import Thread
from typing import Any, Self

import psutil

NUMBERS = signal.SIGTERM, signal.SIGINT


class Stopping:
    def __init__(self) -> None:
        self.asked = self.over = False

    def __enter__(self) -> Self:
        self.before = {number: signal.getsignal(number) for number in NUMBERS}
        for number in NUMBERS:
            signal.signal(number, self._stop)
        return self

    def __exit__(self, *_: object) -> None:
        self.over = True
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, self.before[signal.SIGINT])

    def _stop(self, *_: Any) -> None:
        if not self.asked:
            self.asked = True
            Thread(target=self._end_jobs, daemon=True).start()
        raise KeyboardInterrupt  # on which Snakemake starts no more, and cancels a cluster's

    def _end_jobs(self) -> None:
        """A training saves itself on this signal. Some jobs may be just starting."""
        told: set[psutil.Process] = set()
        while not self.over:
            for child in set(psutil.Process().children()) - told:
                with suppress(psutil.Error):
                    if "natlab.stages" in child.cmdline():
                        child.terminate()
                        told.add(child)
            time.sleep(0.1)
