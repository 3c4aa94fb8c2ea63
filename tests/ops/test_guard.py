"""The guard around kernels, with faults planted in stand-ins for them."""

import sys
from subprocess import CalledProcessError
from types import SimpleNamespace

import pytest
import torch

from natlab.ops import kernels
from natlab.ops.ctc import ctc_alignment


def plain(values, total, squared=False):
    total += values.detach().sum()
    return values * (values if squared else 2), values.argmax()


class SteepBackward(torch.autograd.Function):
    forward = staticmethod(lambda ctx, values: values.clone())
    backward = staticmethod(lambda ctx, grad: 1.01 * grad)


def fails(*_):
    raise RuntimeError("no C compiler\nand much more")


FAULTS = {
    "value": lambda v, t: (plain(v, t)[0] + 0.1 * (v == v[7]), v.argmax()),
    "nan": lambda v, t: (plain(v, t)[0] / (v != v[7]) * (v != v[7]), v.argmax()),
    "index": lambda v, t: (plain(v, t)[0], v.argmin()),
    "gradient": lambda v, t: plain(SteepBackward.apply(v), t),
    "in place": lambda v, t: plain(v, t.clone()),
    "type": lambda v, t: plain(v.double(), t),
    "compiler": fails,
}


@pytest.fixture
def guarded(monkeypatch):
    monkeypatch.setattr(kernels, "usable", lambda _: True)
    monkeypatch.setattr(kernels, "verdicts", kernels.Verdicts())

    def guard(kernel):
        monkeypatch.setitem(sys.modules, "natlab.ops.toy", SimpleNamespace(kernel=kernel))
        return kernels.replaced_by("toy.kernel")(plain)

    return guard


def everything(function, *flags, scale=1.0):
    values, total = (scale * torch.linspace(1, 2, 5000)).requires_grad_(), torch.zeros(())
    doubled, index = function(values, total, *flags)
    return doubled, index, total, *torch.autograd.grad(doubled.sum(), values)


def assert_plain(function, *flags):
    assert all(map(torch.equal, everything(function, *flags), everything(plain, *flags)))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_kernel_leaves_no_trace_but_one_message(guarded, caplog, fault):
    function = guarded(FAULTS[fault])
    assert_plain(function)
    assert_plain(function)
    assert len(caplog.messages) == 1 and "\n" not in caplog.messages[0]
    assert kernels.routes()["toy.kernel"].startswith("PyTorch (")


def test_a_sound_kernel_is_used_and_checked_ever_more_rarely(guarded, caplog):
    calls = []
    function = guarded(lambda *given: calls.append(1) or plain(*given))
    for _ in range(7):
        assert_plain(function)
    with kernels.switched_off():
        assert_plain(function)
    assert (len(calls), kernels.routes(), caplog.messages) == (10, {"toy.kernel": "Triton"}, [])


def test_a_fault_that_shows_late_is_found_and_owned_up_to(guarded, caplog):
    function = guarded(lambda values, total: plain(values.clamp_max(9), total))
    for scale in (1.0, 2.0, 3.0):
        everything(function, scale=scale)
    assert all(map(torch.equal, everything(function, scale=9.0), everything(plain, scale=9.0)))
    assert "It has run before" in caplog.text


def test_each_variant_is_checked(guarded):
    function = guarded(lambda values, total, squared: plain(values, total))
    assert_plain(function, False)
    assert kernels.routes() == {"toy.kernel": "Triton"}
    assert_plain(function, True)


def test_neither_an_overflow_nor_a_full_card_is_held_against_a_kernel(guarded):
    def full(*_):
        raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError):
        everything(guarded(full))
    everything(guarded(lambda v, t: plain(v.nan_to_num(), t)), scale=torch.nan)
    assert kernels.routes() == {}


def test_pytorch_takes_over_where_triton_is_missing(guarded, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, "natlab.ops.ctc_kernels", raising=False)
    emissions = torch.tensor([[[-9.0, 0.0], [0.0, -9.0]]])
    states = ctc_alignment(emissions, torch.tensor([[5]]), torch.tensor([2]), torch.tensor([1]))
    assert states.tolist() == [[1, 2]]
    assert len(kernels.routes()) == 2 and len(caplog.messages) == 1


def test_a_later_comparison_that_does_not_fit_is_left_out(guarded, monkeypatch):
    function = guarded(plain)
    assert_plain(function)

    def full(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(kernels, "_agree", full)
    assert_plain(function)
    assert list(kernels.verdicts.calls.values()) == [2] and not kernels.verdicts.failed


def test_a_failed_build_is_told_once_with_its_remedy_and_never_on_stdout(guarded, caplog, capsys):
    def unbuilt(values, total):
        print("the kernel's source")
        raise CalledProcessError(1, ["gcc", f"tmp{len(kernels.verdicts.failed)}/cuda_utils.c"])

    assert_plain(guarded(unbuilt))
    sys.modules["natlab.ops.toy"].other = unbuilt
    assert_plain(kernels.replaced_by("toy.other")(plain))
    assert len(kernels.verdicts.failed) == 2 and not capsys.readouterr().out
    assert len(caplog.messages) == 1 and "Python's header files" in caplog.text
