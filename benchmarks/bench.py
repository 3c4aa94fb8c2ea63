"""Running the two sides of a row, one after the other."""

import sys
from dataclasses import dataclass, field, replace

from benchmarks import sentences, with_natlab
from benchmarks.job import Job, Machine, Timing
from benchmarks.process import PEERS, call
from benchmarks.rows import TINY, Row, Work


@dataclass
class Bench:
    machine: Machine
    smoke: bool
    alone: bool
    known: dict[str, Timing] = field(default_factory=dict)  # rows that share a side time it once

    def job(self, work: Work, lengths: range | None = None) -> Job:
        """`lengths` keeps only sources of that many tokens."""
        training = work.decode is None
        if self.smoke:
            size = min(work.size, 128 if training else 4)
            work = replace(work, size=size, batches=min(work.batches, 2), model=TINY, repeats=2)
        shape, vocabulary = work.model
        corpus = [p for p in sentences.pairs(vocabulary) if not lengths or len(p[0]) in lengths]
        choose = sentences.for_training if training else sentences.for_decoding
        return Job(
            method=work.method,
            shape=shape,
            vocabulary=vocabulary,
            precision=work.precision,
            decode=work.decode,
            batches=choose(corpus, work.size, work.batches),
            repeats=work.repeats,
            machine=self.machine,
        )

    def __call__(self, row: Row) -> list[Timing]:
        """natlab's timing, then one for each of the peer's settings."""
        if row.ours is None:
            return self._text(row.name)
        theirs = () if self.alone else row.theirs
        return [self._time("natlab", row.ours), *(self._time(row.peer, work) for work in theirs)]

    def _time(self, tool: str, work: Work) -> Timing:
        key = repr((tool, work))
        if key not in self.known:
            job, python = self.job(work), sys.executable if tool == "natlab" else PEERS
            self.known[key] = (
                with_natlab.measure(job)  # starting processes would be most of a smoke run
                if self.smoke and tool == "natlab"
                else call(python, f"with_{tool.lower()}.measure", job, threads=job.machine.threads)
            )
        return self.known[key]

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
