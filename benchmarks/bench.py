"""Running the two sides of a row, in turn."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from benchmarks import sentences, with_natlab
from benchmarks.job import Job, Machine, Timing, Turns, in_turn
from benchmarks.process import PEERS, answers, one_core
from benchmarks.rows import TINY, Row, Work


@dataclass
class Bench:
    machine: Machine
    smoke: bool
    alone: bool

    def job(self, work: Work, lengths: range | None = None) -> Job:
        """`lengths` keeps only sources of that many tokens."""
        training = work.decode is None
        if self.smoke:
            size = min(work.size, 128 if training else 4)
            work = replace(work, size=size, batches=min(work.batches, 2), model=TINY, repeats=2)
            work = replace(work, eager=work.eager or work.precision != "int8")  # exports are slow
        shape, vocabulary = work.model
        corpus = [p for p in sentences.pairs(vocabulary) if not lengths or len(p[0]) in lengths]
        packed = partial(sentences.for_training, gpu=self.machine.device == "cuda")
        choose = packed if training else sentences.for_decoding
        return Job(
            method=work.method,
            shape=shape,
            vocabulary=vocabulary,
            precision=work.precision,
            decode=work.decode,
            batches=choose(corpus, work.size, work.batches),
            repeats=work.repeats,
            eager=work.eager,
            machine=replace(self.machine, threads=work.threads or self.machine.threads),
        )

    def __call__(self, row: Row) -> list[Timing]:
        """natlab's timing, then one for each of the peer's settings."""
        if row.ours is None:
            return self._text(row.name)
        theirs = () if self.alone else row.theirs
        sides = [("natlab", row.ours), *((row.peer, work) for work in theirs)]
        return in_turn([self._turns(*side) for side in sides])

    def _turns(self, tool: str, work: Work) -> Turns:
        job, ours = self.job(work), tool.startswith("natlab")
        if self.smoke and ours:  # starting processes would be most of a smoke run
            return with_natlab.measure(job)
        python, module = (sys.executable, "natlab") if ours else (PEERS, tool.lower())
        threads = job.machine.threads
        with (
            one_core() if threads == 1 else nullcontext()
        ):  # a process keeps the cores it starts on
            turns = answers(python, f"with_{module}.measure", job, threads=threads)
            return chain([next(turns)], turns)

    def _text(self, name: str) -> list[Timing]:
        # Imported late: all other rows need only torch and numpy.
        news = sentences.news()
        if name == "prepare":
            from benchmarks import prepare

            size = (news[:100], 100, 2) if self.smoke else (news, 8000, 3)
            return prepare.measure(*size, self.alone)
        from benchmarks import bootstrap

        references = [target for _, target in news[: 10 if self.smoke else 1000]]
        return bootstrap.measure(references, 2, self.alone)
