"""The `cluster` settings of a study, and what each submitted rule needs."""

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


@dataclass(frozen=True, kw_only=True)
class ClusterEntry:
    account: str | None = None
    partition: str | None = None
    gpu_partition: str | None = None  # for jobs with a GPU, if they go elsewhere
    gpu_model: str | None = None
    max_hours: float = 24  # a job that asks for more than its partition allows may wait for ever
    memory_gb: dict[str, float] = field(default_factory=dict)  # by rule

    def __post_init__(self) -> None:
        if self.max_hours <= 0:
            raise ValueError("max_hours must be above 0")
        for rule, gigabytes in self.memory_gb.items():
            if rule not in NEEDS:
                raise ValueError(f"memory_gb has no rule '{rule}'. {suggest(rule, NEEDS)[:-1]}")
            if gigabytes <= 0:
                raise ValueError("memory_gb must be above 0")
