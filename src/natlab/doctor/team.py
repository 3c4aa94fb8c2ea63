"""Two processes that share an update must find the gradient of one. torchrun starts this module."""

import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import torch

from natlab.doctor import toy
from natlab.doctor.check import Finding, Status, Visit, verdict
from natlab.doctor.training import CLOSE, Probe
from natlab.engine.team import Team
from natlab.engine.tensors import load_tensors, save_tensors
from natlab.stages.lifetime import end_with_parent


def _gradient(visit: Visit, team: Team | None = None) -> torch.Tensor:
    model = toy.model(visit, "glat")  # it glances, so the processes must also share their counts
    return Probe(visit, model, toy.lengths(visit), visit.runtime, team=team).gradient()


def check(visit: Visit) -> Iterator[Finding]:
    if visit.on_gpu and torch.cuda.device_count() < 2:
        yield Finding(Status.SKIPPED, "it needs two cards")
        return
    from torch.distributed import run as torchrun

    device, count = visit.runtime.device, max(torch.cuda.device_count(), 1)
    names = [f"cuda:{(device.index + n) % count}" if visit.on_gpu else "cpu" for n in range(2)]
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # or torchrun says at length that it does so
    options = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    words = map(str, (os.getpid(), visit.folder, visit.tiny, *names))
    torchrun.main([*options, "-m", __name__, *words])
    first, second = (load_tensors(visit.folder / f"rank-{n}")[0]["gradient"] for n in range(2))
    error = toy.distance(first, _gradient(visit))
    text = f"{' and '.join(names)}: their gradient is {error:.2%} from one process's"
    yield verdict(error <= CLOSE, f"{text} (limit {CLOSE:.0%})")
    if not torch.equal(first, second):
        yield verdict(False, "the two processes hold different sums, so their weights would drift")


def _take_part(parent: str, folder: str, tiny: str, *devices: str) -> None:
    end_with_parent(signal.SIGKILL, int(parent))
    visit = Visit.open(devices[int(os.environ["LOCAL_RANK"])], Path(folder), tiny == "True")
    team = Team.join(visit.runtime.device)
    gradient = _gradient(visit, team)
    save_tensors(Path(folder, f"rank-{team.rank}"), {"gradient": gradient})
    team.leave()


if __name__ == "__main__":
    _take_part(*sys.argv[1:])
