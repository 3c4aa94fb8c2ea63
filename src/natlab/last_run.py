"""What the latest run set out to do. Its jobs and the readers of its results go by this."""

from dataclasses import dataclass, field
from typing import Any

from natlab.files import check_format, optional_json, write_json
from natlab.layout import Layout
from natlab.ledger import Step

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class LastRun:
    study: Any = None  # as it was read, since the user's file may say something else days later
    overrides: dict[str, Any] = field(default_factory=dict)  # from --config
    gpu: bool = False
    server: str = ""  # a hash of the judge's address, where the environment gives it
    began: float = 0
    returning: list[str] = field(default_factory=list)  # measurements that only wait for a check
    rejudged: list[str] = field(default_factory=list)  # rules whose old scores will not come back
    steps: list[Step] = field(default_factory=list)

    def save(self, layout: Layout) -> None:
        steps = [step.to_json() for step in self.steps]
        write_json(layout.run, {"format": FORMAT, **vars(self), "steps": steps})

    @classmethod
    def load(cls, layout: Layout) -> "LastRun":
        if not (stored := optional_json(layout.run)):
            return cls()
        check_format(stored.pop("format"), FORMAT, layout.run)
        return cls(**stored | {"steps": list(map(Step.from_json, stored["steps"]))})
