"""Where Triton's kernels can run, and compiling them for a card that is not there."""

import os
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if INTERPRETED else "cuda"
needs_triton = pytest.mark.skipif(
    not find_spec("triton") and not os.environ.get("CI"), reason="needs Triton"
)
needs_gpu = pytest.mark.skipif(
    INTERPRETED or not torch.cuda.is_available() or not find_spec("triton"),
    reason="needs a GPU and Triton",
)
needs_device = needs_triton if INTERPRETED else needs_gpu


@contextmanager
def compiled_for_hopper(folder):
    """Launches only compile. Gives the kernels, by their hashes."""
    import triton
    from triton.backends.compiler import GPUTarget

    compiled, run = {}, triton.JITFunction.run

    def compile_only(kernel, *arguments, **options):
        result = run(kernel, *arguments, **options | {"warmup": True})
        compiled[result.hash] = result

    hopper = SimpleNamespace(
        get_current_device=lambda: "hopper",
        get_current_stream=lambda _: None,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(folder))
        patch.setattr(triton.runtime.driver, "_active", hopper)
        patch.setattr(triton.JITFunction, "run", compile_only)
        yield compiled


def assert_passes_in_the_interpreter(tests):
    # Triton reads the variable when it is imported, so this takes a process of its own.
    command = [sys.executable, "-m", "pytest", "-q", tests]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr
