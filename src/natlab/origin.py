"""Finding a model from the folder that a user names, with the way its study searches it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from natlab.errors import UserError
from natlab.files import read_json
from natlab.layout import Layout, SystemLayout
from natlab.pretrained.folder import is_pretrained


@dataclass(frozen=True)
class Origin:
    model: Path
    decode: dict[str, Any] = field(default_factory=dict)  # empty outside a study
    precision: str = "auto"
    shortlist: Path | None = None


def find_origin(folder: Path) -> Origin:
    """`folder` is a system's, or a model's within one, or a model's on its own."""
    system = SystemLayout(folder.resolve() if folder.name in ("", "..") else folder)
    if system.model.exists() or system.best.exists():
        folder = system.model
    elif folder.name in (system.model.name, system.best.name):
        system = SystemLayout(folder.parent)
    name, root = system.root.resolve().name, system.root.resolve().parent.parent
    layout = Layout(root.name, root.parent)
    if layout.system(name).root != system.root.resolve() or not layout.settings.is_file():
        return Origin(folder)
    try:
        study = read_json(layout.settings)
        entry, point = _entry(study, name)
        tuned = entry["tune"] and system.tuning.exists()
        chosen = read_json(system.tuning).get("chosen", {}) if tuned else {}
        chosen = {option: chosen[option] for option in chosen if option in entry["tune"]}
    except (ValueError, KeyError) as error:
        raise UserError(f"{layout.settings} is damaged: {error}. Run the study again.") from None
    inference = study["inference"]
    shortlist = (
        layout.shortlist if inference.get("shortlist") and not is_pretrained(folder) else None
    )
    return Origin(folder, entry["decode"] | chosen | point, inference["precision"], shortlist)


def _entry(study: dict[str, Any], name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of a system or of a trial's system, and the search option that a sweep sets."""
    for sweep in study["sweeps"].values():
        if name in (points := dict(sweep["points"])):
            entry = study["systems"][sweep["system"]]
            searches = sweep["key"] in entry["decode"] | entry["tune"]
            return entry, {sweep["key"]: points[name]} if searches else {}
    owners = (e for own, e in study["systems"].items() if name in [own, *e.get("trials", {})])
    return next(owners, {"decode": {}, "tune": {}}), {}
