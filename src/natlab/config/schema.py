"""A study's file as users write it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from natlab.config.cluster import ClusterEntry
from natlab.config.evaluations import MqmEntry, NoiseEntry
from natlab.config.presets import USUAL, Preset
from natlab.data.bpe import BpeOptions
from natlab.data.filter import FilterOptions
from natlab.data.language_codes import is_unspaced
from natlab.data.options import TextOptions
from natlab.engine.options import InferenceOptions
from natlab.errors import at_most, not_negative
from natlab.evaluation.gemba import GembaOptions
from natlab.evaluation.lengths import LengthOptions
from natlab.evaluation.neural import NeuralOptions
from natlab.pretrained.options import Codes
from natlab.publish.remote import SECRET_SETTING
from natlab.settings import Key, SettingError

Settings = dict[str, Any]
KINDS = ("method", "trained", "pretrained", "weights_from", "outputs")  # of systems
TRAINING_KEYS = ("model", "training", "distil_from", "gpus")  # of a system
# Of a whole study. Systems include the twins of seeds, the points of sweeps, and trials.
MAX_SYSTEMS, MAX_TRANSLATIONS, MAX_TUNED = 1000, 20_000, 10_000
MAX_TRIALS = 100  # of one system
NAME = re.compile(r"\w([\w .,=*+@()-]{0,98}[\w*+)])?")


def check_names(names: Iterable[str], key: Key) -> None:
    """Names become folders, on disks that may not tell case apart, and cells of spreadsheets."""
    seen: dict[str, str] = {}
    for name in names:
        if not NAME.fullmatch(name):
            raise SettingError(
                (*key, name),
                "a name starts with a letter or a digit, has at most 100 characters, and holds "
                "only those, spaces and _ . , = * + @ ( ) -. Rename it.",
            )
        if (twin := seen.setdefault(name.casefold(), name)) != name:
            raise SettingError((*key, name), f"differs from '{twin}' only in case. Rename one.")


@dataclass(frozen=True, kw_only=True)
class OutputEntry:
    file: str
    tokenised: bool = False  # Moses tokens, to be joined and unescaped before scoring
    system: str | None = None  # in an XML or SGML file that holds several


@dataclass(frozen=True, kw_only=True)
class SystemEntry:
    method: str | None = None
    model: Settings | None = None
    training: Settings | None = None
    options: Settings | None = None
    distil_from: Any = None  # a system, or the files of a corpus distilled elsewhere
    parents: dict[str, str] = field(default_factory=dict)
    gpus: int | None = None  # that share each update
    trained: str | None = None  # a model folder
    pretrained: str | None = None  # a model's name on Hugging Face, or its folder
    revision: str | None = None  # of that model: a commit, a tag or a branch
    prefix: str | None = None  # goes before each source that it reads
    codes: Codes | None = None  # its own, for the two languages
    weights_from: str | None = None  # a system of this study
    outputs: Settings | None = None  # for each test set, a file or an OutputEntry
    autoregressive: bool = False  # whether what made those outputs is
    decode: Settings | None = None
    distil: Settings | None = None  # its `decode` as a teacher, in place of the study's `distil`
    tune: dict[str, list[Any]] = field(default_factory=dict)  # by keys as `beam`, `training.lr`

    def __post_init__(self) -> None:
        if sum(bool(getattr(self, kind)) for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(KINDS[:-1])} and {KINDS[-1]}")
        if self.gpus is not None and self.gpus < 1:
            raise ValueError("gpus must be at least 1")
        at_most(self, gpus=64)
        unused = [] if self.method else [*TRAINING_KEYS, "options", "parents"]
        unused += [] if self.pretrained else ["revision", "prefix", "codes"]
        unused += [] if self.outputs else ["autoregressive"]
        for name in unused + (["decode", "distil", "tune"] if self.outputs else []):
            if getattr(self, name):
                raise ValueError(f"{name} has no effect on a system of this kind. Remove it")


@dataclass(frozen=True, kw_only=True)
class StudyEntry:
    name: str
    source: str
    target: str
    tests: Settings
    systems: Settings
    preset: Preset = USUAL
    train: Any = None
    valid: Any = None
    seed: int = 1
    seeds: list[int] = field(default_factory=list)  # of training, if not just `seed`
    text: TextOptions = field(default_factory=TextOptions)
    filter: FilterOptions = field(default_factory=FilterOptions)
    bpe: BpeOptions = field(default_factory=BpeOptions)
    model: Settings | None = None
    training: Settings | None = None
    distil: Settings | None = None  # the teachers' `decode` when they distil
    methods: list[str] = field(default_factory=list)  # users' own method files
    baseline: str | None = None
    metrics: list[str] = field(default_factory=lambda: ["bleu", "chrf"])  # or users' own files
    comet: NeuralOptions = field(default_factory=NeuralOptions)
    bleurt: NeuralOptions = field(default_factory=NeuralOptions)
    gemba: GembaOptions | None = None
    mqm: MqmEntry | None = None
    compare: list[tuple[str, str]] = field(
        default_factory=list
    )  # system, and the one it is set against
    lengths: LengthOptions = field(default_factory=LengthOptions)
    domains: list[str] = field(default_factory=list)  # test sets
    noise: NoiseEntry | None = None
    speed: Any = None  # false, or a SpeedEntry
    sweeps: Settings = field(default_factory=dict)
    inference: InferenceOptions = field(default_factory=InferenceOptions)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    capture: bool = True
    threads: int = 4
    jobs_per_gpu: int = 1  # at most
    gpu_gb_per_job: int = 10
    shards: int = 2
    cluster: ClusterEntry = field(default_factory=ClusterEntry)
    tracking_uri: str | None = None

    def __post_init__(self) -> None:
        for name in ("threads", "jobs_per_gpu", "gpu_gb_per_job", "shards"):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1")
        at_most(self, threads=1024, jobs_per_gpu=64, shards=1000)
        for name in ("tests", "systems", "metrics"):
            if not getattr(self, name):
                raise ValueError(f"{name} needs at least one entry")
        for name in ("source", "target"):
            if not re.fullmatch(r"[A-Za-z]+([-_]\w+)*", getattr(self, name)):
                raise ValueError(f"{name} must be a language code, such as de or pt-BR")
        if "gemba" in self.metrics and not self.gemba:
            raise ValueError(
                "metrics has gemba, which has no default judge. Add gemba: {model: NAME}"
            )
        unspaced = is_unspaced(self.target) and not self.text.tokenised
        if unspaced and {"bleu_moses", "bleu_moses_lc"} & {*self.metrics}:
            raise ValueError("metrics has Moses BLEU, which needs spaces between words. Use bleu")
        not_negative(self, "seed")
        if min(self.seeds, default=0) < 0 or len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds must differ from each other, and cannot be negative")
        uri = self.tracking_uri or ""
        if re.search(r"(?i)://[^/]*:.*@|^https?://[^/]*@", uri) or re.search(SECRET_SETTING, uri):
            raise ValueError(
                "tracking_uri holds a password, which would be saved with the results. "
                "Give it in the environment variable MLFLOW_TRACKING_URI instead"
            )
