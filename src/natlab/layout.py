"""Every result path. Names may be Snakemake wildcards, so rules and readers share one list."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

RESULTS = Path("results")
SCORE_CACHE = RESULTS / ".scores"  # shared by the studies of a folder
SIDES = ("source.txt", "target.txt")  # of a merged distilled corpus
TRAIN = "train"  # the corpus that the study names; the others are distilled or brought


def distilled_corpus(teacher: str) -> str:
    return f"distilled-{teacher}"


def joint_report(studies: list[str]) -> Path:
    """The folder of a report over several studies."""
    name = "+".join(studies).encode()
    if len(name) > 200:  # a folder's name has a limit
        name = name[:180] + b"+" + sha256(name).hexdigest()[:8].encode()
    return RESULTS / "reports" / name.decode(errors="ignore")


@dataclass(frozen=True)
class CorpusLayout:
    """A training corpus on its way from text to ids."""

    root: Path

    @property
    def origin(self) -> Path:
        return self.root / "origin.json"

    @property
    def keys(self) -> Path:
        return self.root / "keys.bin"

    @property
    def held_out(self) -> Path:
        return self.root / "held-out.json"

    @property
    def filtered(self) -> Path:
        return self.root / "filter.json"

    @property
    def summary(self) -> Path:
        return self.root / "corpus.json"

    def shard(self, form: str, shard: int | str) -> Path:
        suffix = {"dropped": ".json", "counts": ".json", "ids": ""}.get(form, ".tsv")
        return self.root / form / f"{shard}{suffix}"


@dataclass(frozen=True)
class SystemLayout:
    root: Path

    @property
    def model(self) -> Path:
        return self.root / "model"

    @property
    def journal(self) -> Path:
        return self.root / "journal.jsonl"

    @property
    def training(self) -> Path:
        """Names the folder in the store that it was last trained in."""
        return self.root / "training.txt"

    @property
    def best(self) -> Path:
        return self.root / "best"

    @property
    def tuning(self) -> Path:
        return self.root / "tuning.json"

    @property
    def trials(self) -> Path:
        return self.root / "trials.json"

    def translation(self, test: str) -> Path:
        return self.root / "translations" / f"{test}.txt"

    def details(self, test: str) -> Path:
        return self.root / "details" / f"{test}.jsonl"

    def timing(self, test: str) -> Path:
        return self.root / "evaluations" / test / "speed.json"

    def result(self, rule: str, test: str) -> Path:
        return self.root / "evaluations" / test / f"{rule}.npz"


class Layout:
    def __init__(self, study: str, results: Path = RESULTS) -> None:
        self.root = results / study
        self.settings = self.root / "study.json"
        self.report = self.root / "report.html"
        self.export = self.root / "export"
        self.latest_sheet = self.root / "mqm" / "latest.txt"  # names a folder beside it
        self.published = self.root / "mlflow.json"
        self.logs = self.root / "logs"
        self.study_file = self.root / "study-file.txt"  # names the file that this folder is for
        self.run = self.root / ".run.json"  # the latest run's study and jobs
        self.lock = self.root / ".lock"
        self.submitted = self.root / ".slurm"  # the name of that run's jobs, while any may be left
        # No rule declares what lies here, so Snakemake never deletes it.
        self.store = self.root / "store"
        self.receipts = self.store / "receipts"
        self.data = self.root / "data"
        self.valid = self.data / "valid"
        self.shortlist = self.data / "shortlist.npz"

    def aside(self, result: Path) -> Path:
        """Where a result waits while it is out of date."""
        return self.store / "aside" / result.relative_to(self.root)

    def table(self, name: str) -> Path:
        return self.root / f"{name}.tsv"

    def result(self, metric: str) -> Path:
        """Of a metric that takes all systems in one job."""
        return self.root / "evaluations" / f"{metric}.npz"

    def test(self, name: str) -> Path:
        return self.data / "tests" / name

    def overlap(self, test: str) -> Path:
        return self.data / "overlap" / f"{test}.json"

    def corpus(self, name: str) -> CorpusLayout:
        return CorpusLayout(self.data / "corpora" / name)

    def distilled(self, teacher: str) -> Path:
        return self.data / "distilled" / teacher

    def system(self, name: str) -> SystemLayout:
        return SystemLayout(self.root / "systems" / name)

    def order(self, job: str) -> Path:
        """What a job is told to do."""
        return self.root / "jobs" / f"{job}.json"

    def log(self, job: str) -> Path:
        return self.logs / f"{job}.log"

    def benchmark(self, job: str) -> Path:
        return self.root / "benchmarks" / f"{job}.tsv"
