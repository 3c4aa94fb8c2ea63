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
    },
    "classic": {},
}
