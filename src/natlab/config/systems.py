"""Resolving a study's systems: their methods, settings and edges."""

from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from natlab.config import tuning
from natlab.config.edges import edges, in_order, twins
from natlab.config.evaluations import known
from natlab.config.parents import check_parents, check_tuned_parents
from natlab.config.presets import muon_rate
from natlab.config.pretrained import pretrained_of
from natlab.config.schema import (
    MAX_SYSTEMS,
    MAX_TUNED,
    TRAINING_KEYS,
    OutputEntry,
    Settings,
    StudyEntry,
    SystemEntry,
    check_names,
)
from natlab.config.setups import AssemblySetup, System, TrainingSetup
from natlab.config.texts import Texts, existing
from natlab.data.codec import Codec
from natlab.data.spec import TextSpec
from natlab.engine.options import TrainingOptions
from natlab.errors import UserError, suggest
from natlab.files import fingerprint
from natlab.layout import TRAIN, distilled_corpus
from natlab.parts.options import INHERITED, ModelOptions
from natlab.pretrained import options as pretrained_options
from natlab.pretrained.folder import METHOD
from natlab.settings import Key, SettingError, checked
from natlab.user_code import code_of

if TYPE_CHECKING:
    from natlab.methods.base import Blueprint


class Systems:
    """Methods, and so torch, are imported only for a study that has a model."""

    def __init__(self, study: StudyEntry, texts: Texts, tests: list[str]) -> None:
        self.study, self.texts, self.tests = study, texts, tests
        self.networks: dict[str, Blueprint] = {}  # a pretrained model has none
        self.trials: dict[str, System] = {}
        self.variants: dict[str, dict[str, TrainingSetup]] = {}  # by follower, then by trial
        self.candidates: dict[str, list[Blueprint]] = {}  # what a tuned system may turn out to be
        self.brought: dict[str, list[TextSpec]] = {}  # corpora distilled elsewhere
        self.distil: dict[str, Settings] = {}  # each teacher's search
        self.searches: dict[str, tuple[Settings, Key]] = {}  # systems' own `distil`
        self.count = self.tuned = 0  # systems, and the settings that their `tune` tries
        self.make_room(len(study.systems), ("systems",))
        self.files = self._own_methods()
        check_names(study.systems, ("systems",))
        entries = {k: checked(SystemEntry, v, ("systems", k)) for k, v in study.systems.items()}
        self.seed, *others = study.seeds or [study.seed]
        self.resolved: dict[str, System] = {}
        for name in in_order(entries):
            self.resolved[name] = self._system(name, entries[name], ("systems", name))
        trained = [name for name, system in self.resolved.items() if system.training]
        for seed in others if trained else []:
            for name, twin, entry in twins(entries, trained, seed):
                self.make_room(1, ("seeds",))
                system = self._system(twin, entry, ("systems", name), like=name)
                setup = system.training and replace(system.training, seed=seed)
                self.resolved[twin] = replace(system, training=setup, repeats=name)
        order = list(entries)  # as listed, each with its twins after it
        ranked = sorted(
            self.resolved.items(), key=lambda item: order.index(item[1].repeats or item[0])
        )
        self.resolved = dict(ranked)

    def make_room(self, more: int, key: Key) -> None:
        self.count += more
        if self.count > MAX_SYSTEMS:
            raise SettingError(
                key,
                f"this takes the study past the limit of {MAX_SYSTEMS:,} systems, with those "
                "that seeds, sweeps and trials add. List fewer, or split the study.",
            )

    def variant(self, name: str, values: Settings, key: Key, like: str) -> System:
        """One more system, that no other depends on."""
        return self._system(name, checked(SystemEntry, values, key), key, like)

    def _own_methods(self) -> dict[str, str]:
        files: dict[str, str] = {}
        for index, name in enumerate(self.study.methods):
            from natlab.engine.saved import trust
            from natlab.methods import built_in

            file = Path(existing(name, ("methods", index)))
            if file.suffix != ".py" or file.stem in [*built_in(), *files]:
                problem = f"{file} must be a .py file, named unlike any other method. Rename it."
                raise SettingError(("methods", index), problem)
            trust(file)
            files[file.stem] = str(file)
        return files

    def _system(self, name: str, entry: SystemEntry, key: Key, like: str = "") -> System:
        """If it is `like` a system with trials, it takes that one's winning values."""
        if entry.outputs:
            outputs = dict(self._output(*item, key) for item in entry.outputs.items())
            return System(outputs=outputs, autoregressive=entry.autoregressive)
        tuning.check_keys(entry, (*key, "tune"))
        self.tuned += tuning.size(entry.tune) if entry.tune else 0
        if self.tuned > MAX_TUNED:
            raise SettingError(
                (*key, "tune"),
                f"every combination is tried, which takes the study past the limit of "
                f"{MAX_TUNED:,}. List fewer values.",
            )
        if not tuning.trained(entry.tune):
            return self._plain(name, entry, key)
        if like and self.resolved[like].training:
            return self._follower(name, entry, key, like)
        return self._with_trials(name, entry, key)

    def _tried(self, name: str, entry: SystemEntry, key: Key, values: Settings) -> System:
        try:
            return self._plain(name, tuning.with_values(entry, values), key)
        except SettingError as error:
            if (blamed := ".".join(map(str, error.key[len(key) :]))) in values:
                raise SettingError((*key, "tune", blamed), error.problem) from None
            raise

    def _with_trials(self, name: str, entry: SystemEntry, key: Key) -> System:
        trials: dict[str, Settings] = {}
        for given in tuning.combinations(tuning.trained(entry.tune)):
            system = self._tried(name, entry, key, given)
            made: Any = asdict(system)["training" if system.training else "assembly"]
            # As checked, so that 0 and 0.0 are one trial.
            values = {k: made[k.split(".")[0]][k.split(".")[1]] for k in given}
            trials[trial := tuning.trial_name(name, values)] = values
            self.trials[trial], self.networks[trial] = system, self.networks[name]
        self.make_room(len(trials), (*key, "tune"))
        self.candidates[name] = [self.networks[trial] for trial in trials]
        return replace(system, tune=entry.tune, trials=trials)

    def _follower(self, name: str, entry: SystemEntry, key: Key, leader: str) -> System:
        self.variants[name], self.candidates[name] = {}, []
        for trial, values in self.resolved[leader].trials.items():
            system = self._tried(
                name, entry, key, {k: values[k] for k in values if k in entry.tune}
            )
            assert system.training
            self.variants[name][trial] = system.training
            self.candidates[name].append(self.networks[name])
        return replace(system, tune=entry.tune, follows=leader)

    def _plain(self, name: str, entry: SystemEntry, key: Key) -> System:
        made, trained, pretrained = None, None, None
        if entry.weights_from:
            label = self.resolved[entry.weights_from].method
            if entry.weights_from in self.networks:
                self.networks[name] = self.networks[entry.weights_from]
                self.candidates[name] = self.candidates.get(entry.weights_from, [])
        elif entry.pretrained:
            label, pretrained = METHOD, pretrained_of(entry, self.texts.languages, key)
        elif entry.trained:
            trained = existing(entry.trained, (*key, "trained"), folder=True)
            label, self.networks[name] = self._trained(Path(trained), (*key, "trained"))
        else:
            label, made = entry.method, self._setup(name, entry, key)
        options, decode = self._decode(name), entry.decode or {}
        resolved = asdict(checked(options, decode, (*key, "decode")))
        if entry.distil is not None:
            self.searches[name] = entry.distil, (*key, "distil")
            checked(options, *self.searches[name])
        for option in entry.tune.keys() - resolved.keys():
            sections = {"model": ModelOptions, "training": TrainingOptions}
            dotted = [f"{s}.{item.name}" for s, kind in sections.items() for item in fields(kind)]
            meant = [name for name in dotted if name.endswith(f".{option}")] or list(resolved)
            raise SettingError((*key, "tune", option), f"unknown key. {suggest(option, meant)}")
        for values in tuning.combinations(entry.tune):
            checked(options, decode | values, (*key, "tune"))
        return System(
            method=label,
            training=made if isinstance(made, TrainingSetup) else None,
            assembly=made if isinstance(made, AssemblySetup) else None,
            autoregressive=name not in self.networks or self.networks[name].method.autoregressive,
            gpus=entry.gpus or 1,
            trained=trained,
            pretrained=pretrained,
            weights_from=entry.weights_from,
            decode={k: v for k, v in resolved.items() if k not in entry.tune},
            tune=entry.tune,
        )

    def _decode(self, name: str) -> type:
        """The dataclass of a system's search options."""
        network = self.networks.get(name)
        return network.method.Decode if network else pretrained_options.Decode

    def _output(self, test: str, values: Any, key: Key) -> tuple[str, OutputEntry]:
        key = (*key, "outputs", test)
        entry = checked(OutputEntry, values if isinstance(values, dict) else {"file": values}, key)
        return known(test, self.tests, "test set", key), replace(
            entry, file=existing(entry.file, key)
        )

    def _trained(self, folder: Path, key: Key) -> "tuple[str, Blueprint]":
        from natlab.engine.saved import read_blueprint, read_settings

        try:
            network, theirs = read_blueprint(folder), Codec(folder).languages
        except UserError as error:
            raise SettingError(key, str(error)) from None
        if not theirs.suit(self.texts.languages):
            problem = f"the model is for {asdict(theirs)}. Give the study these settings."
            raise SettingError(key, problem)
        return read_settings(folder)["network"]["method"], network

    def _setup(self, name: str, entry: SystemEntry, key: Key) -> TrainingSetup | AssemblySetup:
        from natlab.methods import built_in, find_method
        from natlab.methods.base import Assembly, Blueprint

        methods = {name: name for name in built_in()} | self.files
        label = known(str(entry.method), methods, "method", (*key, "method"))
        method = find_method(methods[label])
        check_parents(method, entry, self.networks, (*key, "parents"))

        options = checked(method.Options, entry.options, (*key, "options"))
        parents = {role: self.networks[parent] for role, parent in entry.parents.items()}
        code = code_of(method.__module__).identity if label in self.files else None
        if issubclass(method, Assembly):
            for unused in filter(vars(entry).get, TRAINING_KEYS):
                raise SettingError(
                    (*key, unused), f"{label} has no training of its own. Remove it."
                )
            self._add_network(name, method.blueprint_of(options, parents), key)
            return AssemblySetup(
                method=methods[label], code=code, options=options, parents=entry.parents
            )

        def layered(kind: type, section: str, **inherited: Any) -> Any:
            shared, own = getattr(self.study, section) or {}, getattr(entry, section) or {}
            recipe = method.recipe.get(section, {})
            values = {**shared, **recipe, **inherited, **own}
            if values.get("optimiser") == "muon" and kind is TrainingOptions:
                values.setdefault("lr", muon_rate(network.shape.dim))
            return checked(kind, values, (*key, section))

        start = parents.get("init")
        inherited = {name: getattr(start.shape, name) for name in INHERITED} if start else {}
        network = Blueprint(
            method=method,
            shape=layered(ModelOptions, "model", **inherited),
            options=options,
            vocabulary_size=0,  # not known yet
            parents=parents,
        )
        self._add_network(name, network, key)
        check_tuned_parents(network, entry, self.candidates, key)
        corpus, teacher = TRAIN, edges(entry).get(("distil_from",))
        if teacher:
            corpus = distilled_corpus(teacher)
            given, where = self.searches.get(teacher, (self.study.distil, ("distil",)))
            self.distil[teacher] = asdict(checked(self._decode(teacher), given, where))
        elif entry.distil_from:
            specs = self.texts.corpus(entry.distil_from, (*key, "distil_from"))
            corpus = f"brought-{fingerprint(specs)[:8]}"
            self.brought[corpus] = specs
        return TrainingSetup(
            method=methods[label],
            code=code,
            model=network.shape,
            training=layered(TrainingOptions, "training"),
            options=network.options,
            corpus=corpus,
            teacher=teacher,
            parents=entry.parents,
            seed=self.seed,
        )

    def _add_network(self, name: str, network: "Blueprint", key: Key) -> None:
        try:
            network.method.check(network)
        except ValueError as error:
            raise SettingError(key, f"{error}.") from None
        self.networks[name] = network
