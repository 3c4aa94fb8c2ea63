"""The `cluster` settings of a study, and what each submitted rule needs."""

import re
from dataclasses import dataclass, field

from natlab.errors import suggest

# Gigabytes and hours for a first attempt at each rule that goes to a cluster. The memory of a
# model's job is for each GPU. docs/performance.md says what corpus these fit.
NEEDS: dict[str, tuple[float, float]] = {
    "split": (4, 4),
    "filter": (2, 2),
    "overlap": (2, 4),
    "tokenise": (2, 1),
    "bpe": (8, 4),
    "encode": (2, 1),
    "corpus": (2, 1),
    "shortlist": (6, 1),
    "length_distribution": (2, 1),
    "merge_distilled": (2, 2),
    "train": (8, float("inf")),
    "distil": (6, 8),
    "translate": (6, 1),
    "tune": (6, 2),
    "speed": (6, 4),
    "comet": (16, 4),
    "bleurt": (16, 4),
}
RESUMING = ("train", "comet", "bleurt")  # these go on from where a time limit stopped them


def _check_flags(flags: list[str]) -> None:
    # Imported here, as the plugin asks Slurm for its settings when it loads.
    from snakemake_executor_plugin_slurm.validation import get_forbidden_slurm_options

    for flag in flags:
        if not re.fullmatch(r"--[a-z-]+(=.+)?", flag):
            raise ValueError(f"flags takes sbatch's long flags, as --name=value, and not '{flag}'")
        for pattern, what in get_forbidden_slurm_options().items():
            if re.search(pattern, flag):
                raise ValueError(f"flags has '{flag}', but natlab sets the {what}. Remove it")


@dataclass(frozen=True, kw_only=True)
class ClusterEntry:
    account: str | None = None
    partition: str | None = None
    constraint: str | None = None
    qos: str | None = None
    # Jobs with a GPU take these in place of the three above.
    gpu_partition: str | None = None
    gpu_constraint: str | None = None
    gpu_qos: str | None = None
    gpu_model: str | None = None
    flags: list[str] = field(default_factory=list)  # further ones for sbatch
    max_hours: float = 24
    memory_gb: dict[str, float] = field(default_factory=dict)  # by rule

    @property
    def max_minutes(self) -> int:
        return max(int(60 * self.max_hours), 1)

    def __post_init__(self) -> None:
        if self.flags:
            _check_flags(self.flags)
        if not re.fullmatch(r"[\w.+-]*", self.gpu_model or ""):
            raise ValueError("gpu_model must be one of Slurm's names for a GPU, such as a100-80gb")
        if not 0 < self.max_hours < float("inf"):
            raise ValueError("max_hours must be a number above 0")
        for rule, gigabytes in self.memory_gb.items():
            if rule not in NEEDS:
                raise ValueError(f"memory_gb has no rule '{rule}'. {suggest(rule, NEEDS)[:-1]}")
            if gigabytes <= 0:
                raise ValueError("memory_gb must be above 0")
