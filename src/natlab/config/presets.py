"""The defaults that each `preset` lays under a study's own settings."""

from typing import Any, Literal

Preset = Literal["modern", "classic"]
USUAL: Preset = "modern"

# Each is written as a study's file is. `classic` stays empty: it is the dataclasses' own defaults,
# on which the fingerprints of stored results rest.
PRESETS: dict[str, dict[str, Any]] = {
    "modern": {
        "text": {"tokeniser": "exact", "comma_below": True},
        "filter": {
            "held_out_sources": True,
            "adaptive": True,
            "max_words": "auto",
            "max_ratio": "auto",
            "max_dropped": 0.5,
        },
        "model": {"positions": "rotary", "source_inputs": True},
        "training": {
            "optimiser": "muon",
            "schedule": "hold_sqrt",
            "warmup": 40,
            "ema": True,
            "beta2": 0.95,
            "weight_decay": 0.1,
        },
    },
    "classic": {},
}


def muon_rate(dim: int) -> float:
    """The default `lr` with Muon. Its step's norm grows as the root of the width, and this takes
    that out, so that a layer of any width changes by as much in an update."""
    return float(f"{7e-3 * (128 / dim) ** 0.5:.2g}")
