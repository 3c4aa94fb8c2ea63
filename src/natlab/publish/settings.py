"""The report's section on a study's settings. Each system's own are on its card."""

import json
from collections.abc import Mapping
from typing import Any

from natlab.provenance import provenance
from natlab.publish.page import Section, Table
from natlab.publish.results import Results

GROUPS = {
    "Texts": "source target synthetic corpora valid tests",
    "Filters and tokens": "text filter bpe",
    "Training and decoding": "preset seed seeds methods teachers inference",
    "Evaluation": "baseline metrics compare lengths domains noise speed sweeps mqm",
    "Judges": "comet bleurt gemba",
}
HIDDEN = {"name", "systems", "results", "tables", "format", "noisy"}


def shown(value: Any) -> str:
    """As a study's file would have it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def flattened(value: Any, key: str = "") -> dict[str, str]:
    """With keys such as training.lr. What is not set is left out."""
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        value = dict(enumerate(value, 1))
    if not isinstance(value, Mapping):
        return {} if value in (None, []) else {key: shown(value)}
    inner = (flattened(item, f"{key}.{name}" if key else name) for name, item in value.items())
    return {name: text for found in inner for name, text in found.items()}


def settings(results: Results) -> Section:
    rest = {key: value for key, value in results.study.items() if key not in HIDDEN}
    groups = {
        title: {key: rest.pop(key, None) for key in keys.split()} for title, keys in GROUPS.items()
    }
    groups |= {"Machines": rest, "Code that wrote this page": provenance()}
    tables = [
        Table(title, ["Key", "Value"], list(map(list, flattened(values).items())), folded=True)
        for title, values in groups.items()
    ]
    about = "The study, with every default filled in. Each system's own settings are on its card."
    return Section("Settings", about, [table for table in tables if table.rows])
