"""Sharing the cases of a costly test between the quick suite and the slow one."""

import pytest

# One method of each family: autoregressive, one pass, latent alignment and several passes.
FAMILIES = ("at", "glat", "ctc", "cmlm")


def quick_only(quick, cases):
    """The cases as parameters, of which those that are not in `quick` are slow."""
    cases = list(cases)
    assert all(case in cases for case in quick)
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=[] if case in quick else pytest.mark.slow,
        )
        for case in cases
    ]
