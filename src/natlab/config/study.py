"""A whole study, with every default filled in and every reference checked."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from natlab.config.evaluations import VALID, MqmEntry, SpeedEntry, SweepEntry, known
from natlab.config.file import locate, read_yaml
from natlab.config.metrics import listed_metrics
from natlab.config.overrides import meaning, overridden
from natlab.config.presets import PRESETS, USUAL
from natlab.config.schema import MAX_TRANSLATIONS, NAME, StudyEntry, check_names
from natlab.config.systems import Systems
from natlab.config.texts import Texts, existing
from natlab.data.codec import Languages
from natlab.data.spec import TextSpec, has_reference, has_source
from natlab.engine.options import TrainingOptions
from natlab.errors import UserError
from natlab.layout import RESULTS, TRAIN, Layout
from natlab.parts.options import ModelOptions
from natlab.settings import Key, SettingError, checked
from natlab.spelling import frozen, thawed


class Study:
    def __init__(self, values: Any, results: Path = RESULTS) -> None:
        self.values, values = frozen(values), thawed(values)
        self.entry = entry = checked(StudyEntry, _over_preset(values))
        check_names([entry.name], ("name",))
        check_names(entry.tests, ("tests",))
        checked(ModelOptions, entry.model, ("model",))
        checked(TrainingOptions, entry.training, ("training",))
        self.layout = Layout(entry.name, results)
        self.languages = Languages(
            source=entry.source.lower(), target=entry.target.lower(), text=entry.text
        )
        self.codes = entry.bpe.codes and existing(entry.bpe.codes, ("bpe", "codes"))
        self.metrics, self.own_metrics = listed_metrics(entry.metrics)

        self.texts = texts = Texts(self.languages, entry.seed)
        self.corpora = {TRAIN: texts.corpus(entry.train, ("train",))} if entry.train else {}
        self.valid = texts.parallel(entry.valid, ("valid",)) if entry.valid else None
        self.tests = {name: texts.spec(spec, ("tests", name)) for name, spec in entry.tests.items()}

        self.with_source = [name for name, spec in self.tests.items() if has_source(spec)]
        self.noisy = self._noisy_tests()

        systems = Systems(entry, texts, [*self.tests, *self.noisy])
        self.systems = dict(systems.resolved)  # those listed, their twins, and the points of sweeps
        self.twins = {name: s.repeats for name, s in self.systems.items() if s.repeats}
        self.listed = [name for name in self.systems if name not in self.twins]
        self.sweeps: dict[str, dict[str, Any]] = {}
        check_names(entry.sweeps, ("sweeps",))
        for name, values in entry.sweeps.items():
            self._add_sweep(name, checked(SweepEntry, values, ("sweeps", name)), systems)
        able = len(self.with_source) + len(self.noisy)
        sets = (len(self.systems[name].outputs) or able for name in [*self.listed, *self.twins])
        if (count := sum(sets)) > MAX_TRANSLATIONS:
            problem = f"these make {count:,} translations of test sets"
            raise SettingError(
                ("tests",), f"{problem}, and the limit is {MAX_TRANSLATIONS:,}. Split the study."
            )
        self.teachers, self.networks = systems.distil, systems.networks
        self.corpora |= systems.brought
        self.trials, self.variants = systems.trials, systems.variants
        for name in self.trials.keys() & self.systems.keys():
            raise SettingError(("systems", name), "`tune` makes this name too. Rename it.")
        self.models = self.systems | self.trials  # all that has a folder under systems/
        check_names([*self.systems, *filter(NAME.fullmatch, self.trials)], ("systems",))
        self.trainings = {name: s.training for name, s in self.models.items() if s.training}
        if self.trainings and not (entry.train and self.valid):
            problem = "is trained, so the study needs `train` and `valid`. Add them."
            raise SettingError(("systems", next(iter(self.trainings))), problem)
        if entry.inference.shortlist and not self.trainings:
            problem = "is learnt with the study's own vocabulary, and it trains nothing. Remove it."
            raise SettingError(("inference", "shortlist"), problem)
        for name, system in self.systems.items():
            if system.tune and not self.valid:
                raise SettingError(("systems", name, "tune"), "needs the study's `valid`. Add it.")
            if not self.tests_of(name):
                raise SettingError(("systems", name), "no test set has a source for it. Add one.")

        self.baseline = known(
            entry.baseline or self.listed[0], self.listed, "system", ("baseline",)
        )
        for index, pair in enumerate(entry.compare):
            for name in pair:
                known(name, self.listed, "system", ("compare", index))
        for name in entry.filter.held_out if isinstance(entry.filter.held_out, list) else []:
            known(name, self.tests, "test set", ("filter", "held_out"))
        for name in entry.domains:
            known(name, self.tests, "test set", ("domains",))
        self._check_judged_tests()
        self.speed = self._speed()
        self.mqm = self._mqm()

    def _source_test(self, name: str | None, key: Key) -> str:
        first = next(iter(self.with_source), "")
        return known(name or first, self.with_source, "test set with a source", key)

    def _noisy_tests(self) -> dict[str, dict[str, Any]]:
        noise, noisy = self.entry.noise, {}
        for name in (noise.tests or [""]) if noise else []:
            test = self._source_test(name, ("noise", "tests"))
            for kind in noise.kinds if noise else []:
                noisy[f"{test}+{kind}"] = {"test": test, "kind": kind}
        for name in noisy.keys() & self.tests.keys():
            raise SettingError(("tests", name), "`noise` makes a test set of this name. Rename it.")
        return noisy

    def _add_sweep(self, name: str, sweep: SweepEntry, systems: Systems) -> None:
        key, option = ("sweeps", name), sweep.vary.partition(".")[2]
        with_model = [system for system in self.listed if not self.systems[system].outputs]
        known(sweep.system, with_model, "system with a model", (*key, "system"))
        known(sweep.test, self.with_source + [VALID] * bool(self.valid), "test set", (*key, "test"))
        points = {f"{sweep.system}@{name}={value}": value for value in sweep.values}
        systems.make_room(len(points), (*key, "values"))
        check_names([*self.systems, *points], key)
        for point, value in points.items():
            if point in self.systems:
                raise SettingError(
                    key, f"it makes a system '{point}', and there is one. Rename it."
                )
            self.systems[point] = systems.variant(
                point, sweep.point(self.entry.systems[sweep.system], value), key, sweep.system
            )
        self.sweeps[name] = {
            "system": sweep.system,
            "key": option,
            "test": sweep.test,
            "points": list(points.items()),
        }

    def _check_judged_tests(self) -> None:
        gemba, key = self.entry.gemba, ("gemba", "tests")
        for name in gemba.tests if gemba else ():
            known(name, [*self.with_source, *self.noisy], "test set with a source", key)
            if gemba and gemba.use_reference and not has_reference(self.spec(name)):
                raise SettingError(key, f"'{name}' has no reference. Set use_reference to false.")

    def _speed(self) -> SpeedEntry | None:
        given = self.entry.speed
        if given is False:
            return None
        speed = checked(SpeedEntry, None if given is True else given, ("speed",))
        if all(system.outputs for system in self.systems.values()):
            return None
        return replace(speed, test=self._source_test(speed.test, ("speed", "test")))

    def _mqm(self) -> MqmEntry | None:
        if not (mqm := self.entry.mqm):
            return None
        if mqm.sample or not mqm.test:
            test = self._source_test(mqm.test, ("mqm", "test"))
        else:
            test = known(mqm.test, self.tests, "test set", ("mqm", "test"))
        able = [name for name in self.listed if test in self.tests_of(name)]
        systems = [
            known(name, able, f"system on {test}", ("mqm", "systems")) for name in mqm.systems
        ]
        files = [
            existing(name, ("mqm", "annotations", n)) for n, name in enumerate(mqm.annotations)
        ]
        return replace(mqm, test=test, systems=systems or able, annotations=files)

    def spec(self, test: str) -> TextSpec:
        """The text of a test set, before any noise."""
        return self.tests.get(self.clean(test)) or self.valid or {}

    def clean(self, test: str) -> str:
        return self.noisy[test]["test"] if test in self.noisy else test

    def tests_of(self, system: str) -> list[str]:
        """The test sets that a system has translations of."""
        if outputs := self.systems[system].outputs:
            return [test for test in [*self.tests, *self.noisy] if test in outputs]
        swept = [sweep["test"] for sweep in self.sweeps.values() if system in dict(sweep["points"])]
        return swept or [*self.with_source, *self.noisy]


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, Mapping) and isinstance(over, Mapping):
        return {**base, **{key: _merged(base.get(key), value) for key, value in over.items()}}
    return over


def _over_preset(values: Any) -> Any:
    """What is wrong with `values` is left for `checked` to name."""
    if not isinstance(values, Mapping):
        return values
    defaults = PRESETS.get(str(values.get("preset", USUAL)), {})
    bare: Any = {key: {} for key in defaults if values.get(key) is None}  # as in `text:` alone
    return _merged(defaults, {**values, **bare})


def _blame(path: Path, values: Any, overrides: Mapping[str, Any], key: Key) -> str:
    if overridden(overrides, key):
        return "--config"
    if overrides:  # one may also upset another key, as `heads` upsets `dim`
        with suppress(UserError):
            Study(values)
            return f"with --config {', '.join(overrides)}"
    return locate(path, key)


def load_study(path: Path, overrides: Mapping[str, Any] | None = None) -> Study:
    """`overrides` are Snakemake's `--config`."""
    values, given = read_yaml(path), meaning(overrides or {})
    try:
        return Study(_merged(values, given) if given else values)
    except SettingError as error:
        raise UserError(f"{_blame(path, values, given, error.key)}: {error}") from None
