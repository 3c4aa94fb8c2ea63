"""Snakemake's Slurm executor, with natlab's own account of how each job ends.

The plugin submits the jobs. Left to itself, it would also retry every failure alike, and wait for
ever for a job that Slurm has pre-empted, has forgotten or will never start.
"""

import re
import shlex
import subprocess
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, ClassVar

import snakemake_executor_plugin_slurm as plugin
from snakemake_interface_executor_plugins.executors.base import SubmittedJobInfo
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from natlab.config.cluster import RESUMING
from natlab.driver.machine import Machine
from natlab.driver.setbacks import NEVER_STARTS, STATES, Outcome, outcome_of
from natlab.driver.slurm import Queued, queued
from natlab.errors import UserError
from natlab.stages.ending import Ending, EndingNote


def _log(job: Any) -> Path:
    return Path(job.log[0])


def _refusal(message: str, job: Any) -> str:
    """sbatch's own words, without the command that the plugin adds to them."""
    quoted = re.search(r"The error message was '(.*)'\.\n +sbatch call:", message, re.DOTALL)
    words = " ".join((quoted[1] if quoted else message).split())
    advice = "Check the study's `cluster`"
    if job.resources.get("gpu"):
        advice += ", or set `device: cpu` if the cluster has no GPUs"
    return f"Slurm refused the job: {words.rstrip('.')}. {advice}."


class Executor(plugin.Executor):
    machine: ClassVar[Machine]
    unreachable = False  # whether the latest squeue failed

    def get_account_arg(self, job: Any) -> Iterator[str]:
        """Slurm knows the default account, and which ones are valid; the plugin would guess."""
        account = job.resources.get("slurm_account")
        yield f" -A {shlex.quote(str(account))}" if account else ""

    def run_job_pre(self, job: Any) -> None:
        super().run_job_pre(job)
        EndingNote(_log(job)).expect()

    def report_job_error(self, job_info: SubmittedJobInfo, msg: Any = None, **_: Any) -> None:
        """With the checks below in place of its own, the plugin reports only failed submissions."""
        self._give_up(job_info, _refusal(str(msg), job_info.job))

    def cancel(self) -> None:
        """The plugin misses the jobs that are just being submitted or checked."""
        super().cancel()
        subprocess.run(["scancel", "--me", f"--name={self.run_uuid}"], check=False)

    async def check_active_jobs(
        self, active_jobs: list[SubmittedJobInfo]
    ) -> AsyncIterator[SubmittedJobInfo]:
        queue = self._queue() if active_jobs else None
        for info in active_jobs:
            if queue is None or not self._has_ended(info, queue.get(str(info.external_jobid))):
                yield info

    def _queue(self) -> dict[str, Queued] | None:
        try:
            queue, self.unreachable = queued(self.run_uuid), False
        except UserError as error:
            if not self.unreachable:
                self.logger.warning(f"natlab: {error} Waiting for it to answer.")
            queue, self.unreachable = None, True
        return queue

    def _has_ended(self, info: SubmittedJobInfo, found: Queued | None) -> bool:
        if found is None or found.state in STATES:
            self._settle(info, found.state if found else None)
            return True
        # With a choice of partitions, the reason is that of only one.
        if NEVER_STARTS.fullmatch(found.reason) and "," not in found.partition:
            subprocess.run(["scancel", str(info.external_jobid)], check=False)
            key = "max_hours" if re.search("Time|Wall", found.reason) else "memory_gb"
            problem = f"Slurm would never start the job in {found.partition} ({found.reason})."
            self._give_up(info, f"{problem} Lower `cluster.{key}`, or choose another partition.")
            return True
        return False

    def _settle(self, info: SubmittedJobInfo, state: str | None) -> None:
        job: Any = info.job
        output = Path((info.aux or {})["slurm_logfile"])
        said = output.read_text(errors="replace") if output.exists() else ""
        ending, cluster = EndingNote(_log(job)).take(), self.machine.entry.cluster
        again, advice = False, "The same command carries on."
        match outcome_of(state, ending, said):
            case Outcome.FINISHED:
                if not self.executor_settings.keep_successful_logs:
                    output.unlink(missing_ok=True)
                return self.report_job_success(info)
            case Outcome.OWN_ERROR:
                return self._give_up(info, None)
            case Outcome.TIME:
                what = f"met its time limit of {job.resources.runtime:,} minutes"
                again = job.name in RESUMING or job.resources.runtime < cluster.max_minutes
                advice = advice if again else "Raise `cluster.max_hours`."
            case Outcome.MEMORY:
                what = f"was killed, most likely for want of memory ({job.resources.mem_mb:,} MB)"
                again = self.machine.give_more_memory(job.name, job.wildcards)
                advice = f"Raise `cluster.memory_gb.{job.name}`."
            case Outcome.DISPLACED:
                what, again = "was pre-empted, or lost its node", True
            case Outcome.CANCELLED:
                what = "was cancelled"
            case Outcome.FAILED:
                what = "failed" if state else "has left the queue without a result"
                advice = f"See {output}." if said else "Check that the nodes see this folder."
        problem = f"Slurm job {info.external_jobid} {what}."
        if again and job.attempt <= job.restart_times:
            self.logger.warning(f"natlab: {job.name}: {problem} Trying again.")
            super().report_job_error(info)
        else:
            self._give_up(info, f"{problem} {advice}", keep_log=ending is not Ending.NOT_STARTED)

    def _give_up(self, info: SubmittedJobInfo, problem: str | None, keep_log: bool = False) -> None:
        """The end of the run prints `problem` from the job's log, as it does a job's own error."""
        job: Any = info.job
        EndingNote(_log(job)).take()
        if problem:
            with _log(job).open("a" if keep_log else "w", encoding="utf-8") as log:
                log.write(f"ERROR: {problem}\n")
        self.logger.warning(f"natlab: a job failed. See {_log(job)}")
        job.attempt = job.restart_times + 1  # Snakemake retries while attempts are left
        super().report_job_error(info)


def use_own_executor(machine: Machine) -> None:
    """Stand in for the plugin's, so that `--executor slurm` and its flags stay as they are."""
    Executor.machine = machine
    ExecutorPluginRegistry().get_plugin("slurm").executor = Executor
