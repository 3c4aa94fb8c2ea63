"""A whole study, with every default filled in and every reference checked."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from natlab.config.file import locate, read_yaml
from natlab.config.schema import StudyEntry, check_names
from natlab.config.systems import Systems
from natlab.config.texts import Texts, existing
from natlab.data.codec import Languages
from natlab.data.parts import has_source
from natlab.engine.options import TrainingOptions
from natlab.errors import UserError, suggest
from natlab.layout import TRAIN, Layout
from natlab.parts.shape import ModelOptions
from natlab.settings import SettingError, checked

FORMAT = 1  # of study.json


class Study:
    def __init__(self, values: Any) -> None:
        self.entry = entry = checked(StudyEntry, values)
        check_names([entry.name], ("name",))
        check_names(entry.tests, ("tests",))
        checked(ModelOptions, entry.model, ("model",))
        checked(TrainingOptions, entry.training, ("training",))
        self.layout = Layout(entry.name)
        self.languages = Languages(
            source=entry.source.lower(), target=entry.target.lower(), text=entry.text
        )
        self.codes = entry.bpe.codes and existing(entry.bpe.codes, ("bpe", "codes"))

        self.texts = texts = Texts(self.languages, entry.seed)
        self.corpora = {TRAIN: texts.corpus(entry.train, ("train",))} if entry.train else {}
        self.valid = texts.parallel(entry.valid, ("valid",)) if entry.valid else None
        self.tests = {name: texts.part(part, ("tests", name)) for name, part in entry.tests.items()}

        systems = Systems(entry, texts)
        self.systems, self.teachers = systems.resolved, systems.distil
        self.corpora |= systems.brought
        self.recipes = {name: s.recipe for name, s in self.systems.items() if s.recipe}
        if self.recipes and not (entry.train and self.valid):
            problem = "is trained, so the study needs `train` and `valid`. Add them."
            raise SettingError(("systems", next(iter(self.recipes))), problem)
        for name, system in self.systems.items():
            if system.tune and not self.valid:
                raise SettingError(("systems", name, "tune"), "needs the study's `valid`. Add it.")
        self.baseline = entry.baseline or next(iter(self.systems))
        if self.baseline not in self.systems:
            problem = (
                f"there is no system '{self.baseline}'. {suggest(self.baseline, self.systems)}"
            )
            raise SettingError(("baseline",), problem)

    def tests_of(self, system: str) -> list[str]:
        """The test sets that a system has translations of."""
        if outputs := self.systems[system].outputs:
            return [test for test in self.tests if test in outputs]
        return [test for test, part in self.tests.items() if has_source(part)]

    def resolved(self) -> dict[str, Any]:
        """What is saved with the results, and all that the report and the publisher know."""
        entry = asdict(self.entry)
        per_system = ("model", "training", "distil", "train")
        return {f.name: entry[f.name] for f in fields(self.entry) if f.name not in per_system} | {
            "format": FORMAT,
            "synthetic": self.texts.synthetic,
            "corpora": self.corpora,
            "valid": self.valid,
            "tests": self.tests,
            "baseline": self.baseline,
            "teachers": self.teachers,
            "systems": {
                name: asdict(system) | {"tests": self.tests_of(name)}
                for name, system in self.systems.items()
            },
        }


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, Mapping) and isinstance(over, Mapping):
        return {**base, **{key: _merged(base.get(key), value) for key, value in over.items()}}
    return over


def load_study(path: Path, overrides: Mapping[str, Any] | None = None) -> Study:
    """`overrides` are Snakemake's `--config`."""
    values = read_yaml(path)
    try:
        return Study(_merged(values, overrides) if overrides else values)
    except SettingError as error:
        raise UserError(f"{locate(path, error.key)}: {error}") from None
