"""One process of a training job. torchrun starts several of this module, given the job's file."""

import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from natlab.data.codec import Codec
from natlab.data.sets import TextSet
from natlab.data.shards import Corpus
from natlab.engine.decode import Searcher
from natlab.engine.device import open_runtime
from natlab.engine.options import TrainingOptions
from natlab.engine.saved import load_parents, save_model
from natlab.engine.team import Team
from natlab.engine.train import Trainer, Training
from natlab.engine.translate import ModelTranslator
from natlab.errors import Interrupted, UserError
from natlab.evaluation.surface import Scorer
from natlab.files import read_json, write_json
from natlab.methods.base import Blueprint
from natlab.parts.options import ModelOptions
from natlab.stages.base import Place
from natlab.stages.choice import MethodChoice
from natlab.stages.encode import CodecFiles
from natlab.stages.job import adapter
from natlab.stages.lifetime import end_with_parent


@dataclass(frozen=True, kw_only=True)
class Work:
    method: MethodChoice
    shape: ModelOptions
    options: TrainingOptions
    seed: int
    ids: list[Path]
    codec: CodecFiles
    valid: Path
    parents: dict[str, Path]
    place: Place
    folder: Path
    facts: dict[str, Any]  # for the journal and the model
    shorter: list[Path]  # the trainings that differ from this one in `updates` alone

    def launch(self, processes: int) -> None:
        if processes == 1:
            return self.run()
        from torch.distributed import run as torchrun
        from torch.distributed.elastic.multiprocessing import SignalException
        from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

        file = self.folder / "job.json"
        write_json(file, adapter(Work).dump_python(self, mode="json"))
        options = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
        try:
            torchrun.main([*options, "-m", __name__, str(file), str(os.getpid())])
        except SignalException:
            raise Interrupted("Stopped by a signal. The same command carries on.") from None
        except ChildFailedError as error:
            said = error.get_first_failure()[1].message
            raise _original(said) if isinstance(said, dict) else UserError(said) from None

    def run(self, rank: str | None = None) -> None:
        """`rank` is torchrun's number for this process."""
        device, codec = self.place.device, self.codec.open()
        device = f"cuda:{rank}" if rank and device == "cuda" else device
        runtime = open_runtime(device, self.place.capture)
        team = Team.join(runtime.device) if rank else Team()
        torch.set_num_threads(max(torch.get_num_threads() // team.size, 1))
        trainer = Trainer(self._training(codec), runtime, team)
        if team.rank:
            trainer.follow()
        else:
            save_model(self.folder / "model", trainer.run(), codec, self.facts)
            trainer.tidy()
        team.leave()

    def _training(self, codec: Codec) -> Training:
        valid, parents = TextSet.load(self.valid), load_parents(self.parents, codec)
        method, options = self.method.find()
        sources = [codec.encode(line) for line in valid.sources or []]
        bleu = Scorer("bleu", valid.references, codec.languages)

        def validate(searcher: Searcher) -> float:
            lines = ModelTranslator(searcher, codec).from_ids(sources)
            return bleu([line.text for line in lines]).over() or 0.0

        return Training(
            blueprint=Blueprint(
                method=method,
                shape=self.shape,
                options=options,
                vocabulary_size=len(codec.vocabulary),
                parents={role: parent.blueprint for role, parent in parents.items()},
            ),
            options=self.options,
            corpus=Corpus(self.ids),
            seed=self.seed,
            folder=self.folder,
            validate=validate,
            keep_best=lambda model: save_model(self.folder / "best", model, codec, self.facts),
            parents=parents,
            facts=self.facts,
            shorter=self.shorter,
        )


def _original(noted: dict[str, Any]) -> Exception:
    """What a worker raised, from torchrun's note of it."""
    kind, _, message = noted["message"].partition(": ")
    if kind == "Interrupted":
        return Interrupted(message)
    if kind in ("UserError", "OSError"):
        return UserError(message)
    return RuntimeError(noted["extraInfo"]["py_callstack"])


if __name__ == "__main__":
    from torch.distributed.elastic.multiprocessing.errors import record

    end_with_parent(signal.SIGKILL, int(sys.argv[2]))  # which holds the training folder's lock
    sys.excepthook = lambda *_: None  # the parent reports what `record` notes
    work = adapter(Work).validate_python(read_json(Path(sys.argv[1])))
    record(work.run)(os.environ["LOCAL_RANK"])
