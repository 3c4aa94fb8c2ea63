"""`natlab clean`: what a study's folder holds and the study no longer uses."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from natlab.config import Plan, Study, load_study
from natlab.driver.forecast import Forecast
from natlab.driver.owner import check_owner
from natlab.driver.upgrade import is_old
from natlab.errors import UserError
from natlab.files import canonical, discard, is_locked
from natlab.jobs import tasks_of
from natlab.last_run import LastRun
from natlab.layout import RESULTS, Layout, SystemLayout
from natlab.stages.train import Train
from natlab.stages.trainings import LOCK, Stored
from natlab.stages.translate import Distil

# Nothing else is ever deleted, so sheets for annotators are safe.
STORED = {"store/training/*": "a training", "store/distilled/*.tsv": "distilled text"}
MADE = {  # in the study's folder, and among the results that were put aside
    "systems/*/": "a system",
    "systems/*/translations/*.txt": "a translation",
    "systems/*/details/*.jsonl": "a translation's details",
    "systems/*/evaluations/*/": "scores",
    "systems/*/evaluations/*/*.npz": "scores",
    "data/corpora/*/": "a corpus",
    "data/distilled/*/": "a distilled corpus",
    "data/tests/*/": "a test set",
}


def _trainings(forecast: Forecast) -> Iterator[Path]:
    """Those that the study's systems are, or may turn out to be, or may continue."""
    known = {stored.folder for stored in forecast.stored}
    for task in forecast.tasks:
        if isinstance(job := task.job, Train):
            if folder := forecast.folder(task):
                yield folder
            else:  # its data is yet to be made, and may come out as any earlier training's
                yield from set(job.store.glob("training/*")) - known
            if not (folder and (folder / "model").exists()):
                for stored in forecast.stored:
                    if set(job.changes(stored.settings)) <= {"training.updates"}:
                        yield stored.folder


def _needed_by(study: Study, last: LastRun) -> Iterator[Path]:
    forecast = Forecast(study.layout, tasks_of(Plan(study), last.gpu, last.server))
    yield from _trainings(forecast)
    for task in forecast.tasks:
        yield from task.step.inputs + task.step.outputs
        if isinstance(job := task.job, Distil):
            yield job.kept() if forecast.is_ready(task) else job.store / "distilled"


def _needed_by_runs(layout: Layout) -> Iterator[Path]:
    """By this study's latest run, and by those of the other studies, which may read its files."""
    for other in (Layout(path.name) for path in RESULTS.glob("*/")):
        steps = LastRun.load(other).steps
        yield from (path for step in steps for path in step.inputs + step.outputs)
        if other.root != layout.root:  # a link may make two studies share a store
            yield from (other.store / name for name in ("training", "distilled"))
    yield from (lock.parent for lock in layout.store.glob(f"training/*/{LOCK}") if is_locked(lock))


def _shown_training(system: SystemLayout, layout: Layout) -> Iterator[Path]:
    yield from (system.journal, system.best)
    if system.training.exists():
        yield from (layout.store / "training" / n for n in system.training.read_text().split())


def _real(path: Path) -> Path:
    """Where it lies, even if it is a link itself."""
    return path.parent.resolve() / path.name


def _reached(path: Path) -> Iterator[Path]:
    """What the path leads to, and each link on the way."""
    yield Path(os.path.realpath(path))
    for link in filter(Path.is_symlink, [path, *path.parents] if path.exists() else []):
        yield _real(link)
        yield from _reached(link.parent / link.readlink() / path.relative_to(link))


def _size(path: Path) -> int:
    """In bytes. A link counts as itself."""
    inside = path.iterdir() if path.is_dir() and not path.is_symlink() else None
    return path.lstat().st_size if inside is None else sum(map(_size, inside))


def _planned_names(layout: Layout) -> set[str]:
    """Every system, test set, corpus and metric that a job was ever planned for. A backup or an
    edited translation that a user has put beside the results has none of these names."""
    folder = layout.order("any").parent
    jobs = (order.relative_to(folder).with_suffix("") for order in folder.rglob("*.json"))
    return {name for job in jobs for name in job.parts}


def _names(path: Path, pattern: str) -> set[str]:
    """What the pattern's stars stand for."""
    pairs = zip(path.parts, Path(pattern).parts, strict=True)
    return {part.removesuffix(form[1:]) for part, form in pairs if form.startswith("*")}


def _description(path: Path, kind: str) -> str:
    if path.parent.name == "training" and (stored := Stored.read(path)):
        training = stored.settings["training"]
        facts = f"{training['updates']:,} updates, lr {training['lr']}"
        facts += f", seed {stored.settings['seed']}" + ", unfinished" * (not stored.model.exists())
        return f"{kind} of {stored.settings['method']}: {facts}"
    return kind


class Leftovers:
    """What neither the study's file nor its latest run has a use for."""

    def __init__(self, file: Path, study: Study) -> None:
        self.layout, last = study.layout, LastRun.load(study.layout)
        if is_old(self.layout) or not last.steps:
            raise UserError(f"It is not known what {self.layout.root} needs. Run the study first.")
        studies = [study, *([load_study(file, last.overrides)] if last.overrides else [])]
        self.edited = canonical(studies[-1].values) != canonical(last.study)
        if self.edited:  # a cluster may still hold jobs of the study as it was
            with suppress(UserError):  # its files may be gone, and then those jobs cannot start
                studies.append(Study(last.study))
        needed = {path for one in studies for path in _needed_by(one, last)}
        needed.update(_needed_by_runs(self.layout))
        if self.edited or last.overrides:  # the latest run's shards cannot be told from the rest
            needed.add(self.layout.store / "distilled")
        folders = {folder for path in needed for folder in path.parents}
        for root in folders.intersection(self.layout.root.glob("systems/*")):
            needed.update(_shown_training(SystemLayout(root), self.layout))
        # A result that was put aside comes back if its job would make the same again.
        needed |= {self.layout.aside(p) for p in needed if p.is_relative_to(self.layout.root)}
        self.needed = {real for path in needed for real in _reached(path)}
        self.holding = {folder for path in self.needed for folder in path.parents}

    def _is_free(self, path: Path) -> bool:
        real, root = _real(path), self.layout.root
        # No link is followed: what lies behind one may be another project's.
        direct = real == root.resolve() / path.relative_to(root)
        used = real in self.holding or not self.needed.isdisjoint([real, *real.parents])
        return direct and not used and not path.name.startswith(".")

    def find(self) -> dict[Path, str]:
        """Each file or folder, with what it is."""
        root, found, planned = self.layout.root, dict[Path, str](), _planned_names(self.layout)
        for folder, patterns in [(root, STORED | MADE), (self.layout.aside(root), MADE)]:
            for pattern, kind in patterns.items():
                for path in sorted(folder.glob(pattern)):
                    ours = pattern in STORED or _names(path.relative_to(folder), pattern) <= planned
                    if ours and found.keys().isdisjoint(path.parents) and self._is_free(path):
                        found[path] = _description(path, kind)
        return found


def _listing(leftovers: Leftovers, delete: bool) -> Iterator[str]:
    def size(count: int) -> str:
        return str(tqdm.format_sizeof(count, "B")) if count > 999 else f"{count}B"

    found, total = leftovers.find(), 0
    for path, description in found.items():
        total += (count := _size(path))
        if delete:
            discard(path)
        yield f"{size(count):>7}  {path}  {description}"
    if not found:
        yield f"There is nothing to delete in {leftovers.layout.root}."
    else:
        yield f"Deleted {size(total)}." if delete else f"Add --yes to delete these {size(total)}."
    if leftovers.edited:
        yield "The study's file has changed since its latest run. What that run used is kept."


def cleaning(file: Path, delete: bool) -> Iterator[str]:
    """Lines for the terminal, each as soon as it is true."""
    study = load_study(file)
    layout = study.layout
    check_owner(file, study)
    if not layout.root.is_dir():
        raise UserError(f"There is no {layout.root}. Go to the folder that the study ran in.")
    if not delete:
        yield from _listing(Leftovers(file, study), delete)
        return
    try:
        with FileLock(layout.lock).acquire(blocking=False):
            yield from _listing(Leftovers(file, study), delete)
    except Timeout:
        raise UserError(f"A run is working in {layout.root}. Nothing was deleted.") from None
