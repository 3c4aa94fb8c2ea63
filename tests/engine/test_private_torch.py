"""PyTorch's private names that natlab uses. Run these before raising the bound on its version."""

import re
import tomllib
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from natlab.ops.linear import Prepared

ROOT = Path(__file__).parents[2]
TESTED = {
    "torch._check",
    "torch._fused_adamw_",
    "torch.cpu._is_avx512_bf16_supported",
    "torch.cpu._is_vnni_supported",
    "torch.ops.mkldnn._linear_pointwise",
    "torch.ops.mkldnn._reorder_linear_weight",
}


def test_each_private_name_in_the_source_is_tested_here():
    source = "".join(path.read_text() for path in (ROOT / "src/natlab").rglob("*.py"))
    source = re.sub(r"from (torch[\w.]*) import ", r"\1.", source)
    # One in quotes is a name in fairseq's files, and is never called.
    assert set(re.findall(r'(?<![\w".])torch(?:\.\w+)*\._[a-zA-Z]\w*', source)) == TESTED


def test_the_bound_admits_no_release_after_the_locked_one():
    locked = re.search(r"^torch==(\d+)\.(\d+)", (ROOT / "requirements.lock").read_text(), re.M)
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (bound,) = (need for need in needs if need.startswith("torch>="))
    assert bound.endswith(f",<{locked[1]}.{int(locked[2]) + 1}")


@pytest.mark.parametrize("overflow", [0.0, 1.0])
def test_fused_adamw_unscales_and_skips_and_leaves_the_counting_to_us(overflow):
    weights, mean, square, steps = torch.ones(9), torch.zeros(9), torch.zeros(9), torch.ones(())
    torch._fused_adamw_(
        [weights], [torch.full((9,), 8.0)], [mean], [square], [], [steps],
        lr=0.1, beta1=0.5, beta2=0.75, eps=1e-8, weight_decay=0.1, amsgrad=False, maximize=False,
        grad_scale=torch.tensor(2.0), found_inf=torch.tensor(overflow),
    )  # fmt: skip
    expected = [1.0, 0, 0, 1] if overflow else [0.89, 2, 4, 1]
    assert_close(torch.stack([weights[0], mean[0], square[0], steps]), torch.tensor(expected))


@pytest.mark.parametrize("int8, error", [(False, 1e-5), (True, 0.05)])
def test_a_prepared_weight_gives_the_product(int8, error):
    inputs, weight, bias = torch.randn(3, 5, 32), torch.randn(16, 32), torch.randn(16)
    expected = F.linear(inputs, weight, bias)
    assert (
        Prepared(weight, bias, int8).product(inputs) - expected
    ).norm() < error * expected.norm()


def test_the_processor_is_asked_what_it_has():
    if not (listed := Path("/proc/cpuinfo")).exists():
        pytest.skip("it needs Linux")
    flags = listed.read_text().split()
    assert torch.cpu._is_avx512_bf16_supported() == ("avx512_bf16" in flags)
    assert torch.cpu._is_vnni_supported() == ("avx512_vnni" in flags)


def test_the_export_can_state_a_size_and_see_a_write():
    torch._check(True)
    with pytest.raises(RuntimeError):
        torch._check(False)
    tensor = torch.zeros(2)
    before = tensor._version
    tensor[0].add_(1)
    assert tensor._version != before
