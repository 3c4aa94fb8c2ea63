"""`natlab status`: how far each system is. It changes nothing, so a run may be going on."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from natlab.config import Plan, Study, load_study
from natlab.driver.announce import UNSURE, Dependence, Reason, Reasons, first_few
from natlab.driver.catch_up import left_after_catching_up
from natlab.driver.changes import own_changes
from natlab.driver.forecast import Forecast
from natlab.driver.owner import check_owner
from natlab.driver.upgrade import refuse_old
from natlab.engine import journal
from natlab.files import is_locked, optional_json
from natlab.jobs import Task, tasks_of
from natlab.last_run import LastRun
from natlab.layout import Layout
from natlab.ledger import Step
from natlab.publish.progress import progress_line
from natlab.publish.results import Results
from natlab.stages.train import Train
from natlab.stages.trainings import DIVERGED, LOCK

type State = tuple[str, str]  # one of the five words below, and what more there is to say
DONE, RUNNING, FAILED, STALE, WAITING = "done", "running", "failed", "out of date", "waiting"
REST = "(study)"  # the row of the jobs that are no system's; a system cannot have this name
STOPPED = "Stopped"  # begins the error of a training that saved itself at a signal


def _is_implied(change: Reason, changes: list[Reason]) -> bool:
    """To depend on which of a system's trials wins is to depend on that system."""
    if isinstance(change, Dependence) and not change.winner:
        return Dependence(change.on, winner=True) in changes
    return False


class Standing:
    def __init__(
        self,
        layout: Layout,
        steps: list[Step],
        unmade: Mapping[str, list[Reason]],
        errors: Mapping[Path, str],
        running: bool,
    ) -> None:
        """`unmade` names the jobs that have yet to finish, each with the changes that have put its
        result out of date. `errors` are by log."""
        self.layout, self.unmade, self.errors, self.running = layout, unmade, errors, running
        self.makers = {path: step for step in steps for path in step.outputs}
        self.steps = {step.name: step for step in steps}
        self.causes = cache(self._causes)

    def states(self) -> dict[str, State]:
        jobs, systems = defaultdict(list), self.layout.system("").root
        for name, step in self.steps.items():
            own = step.outputs[0].is_relative_to(systems)
            jobs[step.outputs[0].relative_to(systems).parts[0] if own else REST].append(name)
        jobs[REST] = jobs.pop(REST)  # last
        return {owner: self._state(owner, names) for owner, names in jobs.items()}

    def _state(self, owner: str, jobs: list[str]) -> State:
        if not (jobs := [job for job in jobs if job in self.unmade]):
            sign = optional_json(self.layout.system(owner).model / DIVERGED)
            return DONE, f"this trial diverged: {sign}" if sign else ""
        events = journal.read_journal(self.layout.system(owner).journal)
        unfinished = bool(events) and events[-1]["event"] != "finished"
        # A cluster's job outlives a driver that was killed.
        if unfinished and is_locked(self.layout.system(owner).journal.resolve().with_name(LOCK)):
            return RUNNING, progress_line("training", events, columns=72) or "training"
        if changes := [change for job in jobs for change in self.unmade[job]]:
            return STALE, first_few((c for c in changes if not _is_implied(c, changes)), "; ")
        for log in map(self.layout.log, filter(self._has_failed, jobs)):
            return FAILED, f"{self.errors[log]} Log: {log}"
        if started := list(filter(self._is_running, jobs)):
            return RUNNING, first_few(started)
        if unfinished and events[-1]["event"] != "diverged":
            return (
                WAITING,
                f"stopped at update {events[-1]['update']:,} of {events[0]['updates']:,}",
            )
        return WAITING, self._awaited(jobs)

    def _has_failed(self, job: str) -> bool:
        return not self.errors.get(self.layout.log(job), STOPPED).startswith(STOPPED)

    def _is_running(self, job: str) -> bool:
        """A run puts the old logs of its jobs aside."""
        log = self.layout.log(job)
        return self.running and log not in self.errors and log.exists()

    def _causes(self, job: str) -> list[str]:
        """The first of the unfinished jobs that lead to this one, or else itself."""
        makers = filter(None, map(self.makers.get, self.steps[job].inputs))
        before = [maker.name for maker in makers if maker.name in self.unmade]
        return list(dict.fromkeys(cause for name in before for cause in self.causes(name))) or [job]

    def _awaited(self, jobs: list[str]) -> str:
        causes = [cause for job in jobs for cause in self.causes(job) if cause not in jobs]
        if failed := list(filter(self._has_failed, causes)):
            return f"for {first_few(failed)}, which failed"
        if not self.running:
            return "for the next run"
        return f"for {first_few(causes)}" if causes else "for its turn"


def _of_the_run(layout: Layout) -> Standing:
    """As the run read the study, whatever its file says by now."""
    results = Results(layout.settings)
    unmade = (step.name for step in results.steps if not results.ledger.is_current(step))
    return Standing(layout, results.steps, {job: [] for job in unmade}, results.failures, True)


def _changes(task: Task, why: Reasons) -> list[Reason]:
    """What has put a job's results out of date. An earlier job of its system speaks for itself."""
    forecast = why.forecast
    if isinstance(task.job, Train):
        return [r for r in why(task) if r != UNSURE] or ["its data or weights must be checked"]
    if not (system := task.wildcards.get("system")):
        return [f"{task.step.name} must run again"] if forecast.is_ready(task) else []
    stale = (other for other in forecast.before(task) if not forecast.ledger.is_current(other.step))
    causes = [other.wildcards.get("system", other.step.name) for other in stale]
    found = own_changes(forecast, task) or [f"{task.step.name} must run again"] * (not causes)
    return [*found, *(Dependence(cause) for cause in causes if cause != system)]


def _at_rest(study: Study, last: LastRun) -> Standing:
    layout = study.layout
    forecast = Forecast(layout, tasks_of(Plan(study), last.gpu, last.server))
    steps = [task.step for task in forecast.tasks if task.wanted]
    errors = Results(layout.settings).failures if last.steps else {}
    why, planned, unmade = Reasons(forecast), {step.name: step for step in last.steps}, {}
    for task in (task for task in left_after_catching_up(forecast) if task.wanted):
        # The latest run put aside all that was out of date, so what it left undone just waits.
        step, made = task.step, any(map(Path.exists, task.step.outputs))
        unmade[step.name] = (
            _changes(task, why) if made or planned.get(step.name, step) != step else []
        )
    return Standing(layout, steps, unmade, errors, running=False)


def status_of(file: Path) -> str:
    study = load_study(file)
    layout, last = study.layout, LastRun.load(study.layout)
    check_owner(file, study)
    refuse_old(layout)
    running = is_locked(layout.lock)
    if running and last.steps and layout.settings.exists():
        standing = _of_the_run(layout)
    else:
        standing = _at_rest(load_study(file, last.overrides) if last.overrides else study, last)
    title = f"{layout.root}: {'a' if running else 'no'} run is going on"
    if last.overrides:
        title += f"; with --config {', '.join(last.overrides)} as in its latest run"
    states = standing.states()
    width = max(map(len, states))
    rows = (
        f"  {name:{width}}  {word:{len(STALE)}}  {more}" for name, (word, more) in states.items()
    )
    return "\n".join([title, *map(str.rstrip, rows)])
