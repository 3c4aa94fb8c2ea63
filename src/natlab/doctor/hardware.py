"""The first check: what the device is, and whether it multiplies rightly."""

import platform
from collections.abc import Iterator

import torch

from natlab.doctor.check import Finding, Status, Visit, verdict
from natlab.doctor.toy import distance
from natlab.engine.device import OTHER_BUILD
from natlab.stages.gpus import visible_cards


def check(asked: str, visit: Visit) -> Iterator[Finding]:
    device = visit.runtime.device
    facts = [visit.runtime.describe()]
    if visit.on_gpu:
        free, total = (size / 2**30 for size in torch.cuda.mem_get_info(device))
        facts += [f"{free:.1f} of {total:.1f} GiB free"]
    facts += [f"torch {torch.__version__}", f"Python {platform.python_version()}"]
    yield Finding(Status.OK, ", ".join(facts))
    if asked == "auto" and not visit.on_gpu and visible_cards():
        unused = "This PyTorch cannot use the machine's GPU, so only the CPU is checked."
        yield Finding(Status.FAILED, f"{unused} {OTHER_BUILD}")

    left, right = torch.randn(2, 256, 256, generator=torch.Generator().manual_seed(0))
    error = distance(left.to(device) @ right.to(device), left.double() @ right.double())
    usual = f"trains in {visit.usual(training=True)} and decodes in {visit.usual(training=False)}"
    yield verdict(error < 1e-3, f"{usual}; a product in fp32 is off by {error:.0e}")
