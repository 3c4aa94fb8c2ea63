"""What a study will measure, and the files that will hold it."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from natlab.config.metrics import JUDGES
from natlab.config.study import Study
from natlab.config.tuning import without
from natlab.data.spec import has_reference, has_source

FORMAT = 2  # of study.json; the results beside one of version 1 have no receipts
STORED_AS = {"training": "recipe", "assembly": "parts"}  # its keys for a system's two setups
Pair = tuple[str, str]  # a system and a test set


class Plan:
    def __init__(self, study: Study) -> None:
        self.study, self.layout = study, study.layout
        self.metrics = study.metrics
        pairs = [(system, test) for system in study.systems for test in study.tests_of(system)]
        self.translated = [pair for pair in pairs if pair[0] in study.listed]
        self.repeated = [pair for pair in pairs if pair[0] in study.twins]
        self.scored = self.translated + self.repeated
        self.swept = [pair for pair in pairs if pair[0] not in {*study.listed, *study.twins}]
        against_baseline = [(system, study.baseline) for system in study.listed]
        compared = dict.fromkeys([*against_baseline, *study.entry.compare])
        self.compared = [pair for pair in compared if pair[0] != pair[1]]

    def applies(self, metric: str, test: str) -> bool:
        """Whether the test set has the text that a metric needs."""
        spec, gemba = self.study.spec(test), self.study.entry.gemba
        if own := self.study.own_metrics.get(metric):
            has = {"source": has_source(spec), "references": has_reference(spec)}
            return all(has.get(argument, True) for argument in own.wants)
        reference_free = metric == "gemba" and gemba and not gemba.use_reference
        if metric in ("comet", "gemba") and not has_source(spec):
            return False
        return bool(reference_free or has_reference(spec))

    def judged(self, metric: str) -> list[Pair]:
        """For a metric that takes all systems in one job. No judge is paid for a sweep."""
        gemba = self.study.entry.gemba if metric == "gemba" else None
        pairs = self.scored + ([] if gemba else self.swept)
        if gemba and gemba.tests:
            pairs = [pair for pair in pairs if pair[1] in gemba.tests]
        return [pair for pair in pairs if self.applies(metric, pair[1])]

    def results(self, pairs: list[Pair]) -> list[Path]:
        """The files that hold these translations' measurements; some hold others' too."""
        study, files = self.study, []
        for metric in self.metrics:
            if metric not in JUDGES:
                able = (pair for pair in pairs if self.applies(metric, pair[1]))
                files += [self.layout.system(s).result(metric, t) for s, t in able]
            elif set(pairs) & set(self.judged(metric)):
                files.append(self.layout.result(metric))
        if study.mqm and study.mqm.annotations and any(t == study.mqm.test for _, t in pairs):
            files.append(self.layout.result("mqm"))
        for system, test in pairs:
            rules = ["cter"] * ("cter" in study.spec(test)) + ["repetition"]
            rules += [] if study.systems[system].outputs else ["details"]
            files += [self.layout.system(system).result(rule, test) for rule in rules]
        return files

    def timed(self) -> list[Pair]:
        study = self.study
        if not study.speed:
            return []
        pairs = [(system, str(study.speed.test)) for system in study.listed]
        pairs += self.swept + [(self.anchor(), test) for _, test in self.swept]
        return [pair for pair in dict.fromkeys(pairs) if not study.systems[pair[0]].outputs]

    def anchor(self) -> str:
        """The system that each other is timed in turn with: the baseline, if it has a model."""
        names = [self.study.baseline, *self.study.listed]
        return next(name for name in names if not self.study.systems[name].outputs)

    def tables(self) -> list[str]:
        study = self.study
        optional = {
            "speed": study.speed,
            "length_distribution": study.trainings,
            "domains": study.entry.domains,
            "noise": study.noisy,
            "sweeps": study.sweeps,
            "seeds": study.twins,
            "seed_gaps": study.twins,
            "mqm": study.mqm and study.mqm.annotations,
        }
        always = ["scores", "significance", "repetition", "lengths", "health"]
        return always + [name for name, wanted in optional.items() if wanted]

    def _system(self, name: str) -> dict[str, Any]:
        entry = asdict(self.study.systems[name])
        made = {key: without(entry.pop(field), entry["tune"]) for field, key in STORED_AS.items()}
        return entry | made | {"tests": self.study.tests_of(name)}

    def resolved(self) -> dict[str, Any]:
        """What is saved with the results, and all that the report and the publisher know."""
        study = self.study
        per_system = ("model", "training", "distil", "train")
        return {k: v for k, v in asdict(study.entry).items() if k not in per_system} | {
            "format": FORMAT,
            "synthetic": study.texts.synthetic,
            "corpora": study.corpora,
            "valid": study.valid,
            "tests": study.tests,
            "noisy": study.noisy,
            "baseline": study.baseline,
            "metrics": self.metrics,
            "teachers": study.teachers,
            "sweeps": study.sweeps,
            "speed": study.speed and asdict(study.speed),
            "mqm": study.mqm and asdict(study.mqm),
            "systems": {name: self._system(name) for name in [*study.listed, *study.twins]},
            "tables": self.tables(),
            "results": list(map(str, self.results(self.scored))),
        }
