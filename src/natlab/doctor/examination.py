"""Which checks there are, and what is printed of them."""

import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from natlab.doctor import decoding, hardware, memory, speed, team, toy, training
from natlab.doctor.check import Check, Finding, Status, Visit
from natlab.doctor.isolation import isolated
from natlab.doctor.routes import watched
from natlab.errors import UserError, suggest

SECONDS = 450  # for all checks: with the start and the last kill, it stays under eight minutes
CPU_PATIENCE = 8  # times that. A slow CPU is no fault, and is not borrowed by the minute.
EXIT = {Status.FAILED: 1, Status.FALLBACK: 3}


def _groups() -> Iterator[list[Check]]:
    """Each group has a process, and so the device's memory, to itself."""
    for name in toy.parents_first():
        trains = [watched(f"train-{name}", partial(training.check, name))] * toy.trains(name)
        yield [*trains, watched(f"decode-{name}", partial(decoding.check, name))]
    yield [Check("memory-train", memory.in_training)]
    yield [Check("memory-decode", memory.in_decoding)]
    yield [Check("all-reduce", team.check)]
    for name in speed.METHODS:
        yield [watched(f"speed-train-{name}", partial(speed.check, name, True))]
        yield [watched(f"speed-decode-{name}", partial(speed.check, name, False))]


def _chosen(only: list[str] | None) -> list[list[Check]]:
    groups, patterns = list(_groups()), only or ["*"]
    names = ["device", *(check.name for group in groups for check in group)]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise UserError(f"No check is named {pattern}. {suggest(pattern, names)}")
    return [[c for c in group if any(fnmatchcase(c.name, p) for p in patterns)] for group in groups]


def _findings(device: str, only: list[str] | None, tiny: bool) -> Iterator[tuple[str, Finding]]:
    on_cpu = device == "cpu" or not torch.cuda.device_count()  # which does not start CUDA
    groups, deadline = _chosen(only), time.monotonic() + SECONDS * (CPU_PATIENCE if on_cpu else 1)
    with TemporaryDirectory(prefix="natlab-doctor-") as folder:

        def visit() -> Visit:
            return Visit.open(device, Path(folder), tiny)

        first = list(isolated([Check("device", partial(hardware.check, device))], visit, deadline))
        yield from first
        if first[0][1].status is Status.FAILED:  # it could not even be opened
            return
        for group in groups:
            yield from isolated(group, visit, deadline)


def _show(name: str, finding: Finding) -> None:
    print(f"{finding.status:<9}{name:<18} {finding.text}", flush=True)


def run_checks(device: str, only: list[str] | None, tiny: bool) -> int:
    """Print each finding as it comes, and the bad ones again last. Returns the exit status."""
    began, found = time.monotonic(), []
    for name, finding in _findings(device, only, tiny):
        _show(name, finding)
        found.append((name, finding))
    print()
    bad = [(name, finding) for name, finding in found if finding.status in EXIT]
    for name, finding in bad:
        _show(name, finding)
    failed, slower = (dict.fromkeys(n for n, f in bad if f.status is status) for status in EXIT)
    ran = {name for name, finding in found if finding.status is not Status.SKIPPED}
    words = [f"{len(ran - {*failed, *slower})} of {len(ran)} checks passed"]
    words[0] += f" in {time.monotonic() - began:.0f} s."
    words += [f"Fell back to a slower route: {', '.join(slower)}."] * bool(slower)
    words += [f"Failed: {', '.join(failed)}."] * bool(failed)
    print(*words, sep="\n", flush=True)
    return min((EXIT[finding.status] for _, finding in bad), default=0)
