"""What each job asks of this machine or of a cluster. None of it changes what a job makes."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from natlab.config import Study
from natlab.config.cluster import NEEDS
from natlab.files import canonical
from natlab.stages.base import Place
from natlab.stages.gpus import places_on, visible_cards

WITH_MODEL = ("distil", "translate", "tune", "speed", "comet", "bleurt")  # and train
MOST_MEMORY = 3  # times a first attempt's


class Machine:
    """Snakemake knows its executor only once the rules are read, so all answers are lazy."""

    def __init__(self, study: Study, on_cluster: Callable[[], bool]) -> None:
        self.study, self.entry, self.on_cluster = study, study.entry, on_cluster
        self.visible = [] if self.entry.device == "cpu" else visible_cards()
        entry = self.entry
        self.jobs_per_gpu = places_on(self.visible, entry.jobs_per_gpu, entry.gpu_gb_per_job)
        self.out_of_memory: Counter[tuple[str, ...]] = Counter()  # by rule and wildcards

    @property
    def cards(self) -> list[str]:
        """Those to choose from; on a cluster, the scheduler chooses."""
        return [] if self.on_cluster() else self.visible

    @property
    def places(self) -> int:
        return len(self.cards) * self.jobs_per_gpu

    @property
    def gpu(self) -> int:
        """1 if a model's job asks for a GPU. A login node cannot tell what the others have."""
        device = self.entry.device
        return int(
            device == "cuda" or (device == "auto" and (self.on_cluster() or bool(self.cards)))
        )

    @property
    def json(self) -> str:
        """For the job, on the machine that runs it."""
        entry = self.entry
        place = Place(
            device="cuda" if self.gpu else "cpu",
            capture=entry.capture,
            cards=self.cards,
            jobs_per_gpu=self.jobs_per_gpu,
            batch_size=entry.inference.batch_size,
        )
        return canonical(vars(place))

    def _processes(self, rule: str, wildcards: Any) -> int:
        """That run a model. Fewer make an update of the same size, so any machine will do."""
        if rule != "train":
            return int(rule in WITH_MODEL)
        return Place(cards=self.cards).processes(self.study.models[wildcards.system].gpus)

    def threads(self, rule: str, wildcards: Any, cores: int) -> int:
        if rule == "speed" and not self.on_cluster():
            return cores  # so that nothing else runs beside it
        return self._processes(rule, wildcards) * (1 if self.gpu else self.entry.threads) or 1

    def gpus(self, rule: str, wildcards: Any) -> int:
        """Several processes take whole cards, and so every place on them."""
        if rule == "speed":
            return self.places or self.gpu
        processes = self._processes(rule, wildcards)
        whole = processes > 1 and bool(self.cards)
        return self.gpu * processes * (self.jobs_per_gpu if whole else 1)

    def give_more_memory(self, rule: str, wildcards: Iterable[str]) -> bool:
        """For a job's next attempt. False if it has had the most."""
        self.out_of_memory[rule, *wildcards] += 1
        return self.out_of_memory[rule, *wildcards] < MOST_MEMORY

    def needs(self, rule: str) -> dict[str, Any]:
        """A rule's `resources`. Each further attempt gets more time."""
        if rule not in NEEDS:
            return {}
        cluster, (gigabytes, hours) = self.entry.cluster, NEEDS[rule]
        gigabytes = cluster.memory_gb.get(rule, gigabytes)
        # The plugin refuses a `gpu_model` such as a100-80gb, but passes `gpu` on as it is.
        plain = re.fullmatch(r"[\w.]*", cluster.gpu_model or "", re.ASCII)

        def gpu(wildcards: Any) -> int:
            return self.gpus(rule, wildcards)

        def cards(wildcards: Any) -> int | str:
            count = gpu(wildcards)
            named = count and not plain and self.on_cluster()
            return f"{cluster.gpu_model}:{count}" if named else count

        def minutes(wildcards: Any, attempt: int) -> int:
            return int(min(60 * hours * attempt, cluster.max_minutes))

        def megabytes(wildcards: Any) -> int:
            growth = 1 + self.out_of_memory[rule, *wildcards]
            return int(1000 * gigabytes * max(gpu(wildcards), 1) * growth)

        return {
            "gpu": cards,
            "nodes": 1,  # or Slurm may spread a job's GPUs over several
            "cpus_per_task": lambda w: gpu(w) or None,  # `threads` stops at the login node's cores
            "mem_mb": megabytes,
            "runtime": minutes,
            "slurm_account": lambda w: cluster.account,
            "slurm_partition": lambda w: (gpu(w) and cluster.gpu_partition) or cluster.partition,
            "constraint": lambda w: (gpu(w) and cluster.gpu_constraint) or cluster.constraint,
            "qos": lambda w: (gpu(w) and cluster.gpu_qos) or cluster.qos,
            "gpu_model": lambda w: cluster.gpu_model if gpu(w) and plain else None,
            "slurm_extra": lambda w: shlex.join(cluster.flags) or None,
        }
