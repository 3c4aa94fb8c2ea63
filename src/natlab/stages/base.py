"""What every job is: a frozen dataclass that the driver fills in and the job's process runs.

Its fields say what its results depend on. A `Path` at any depth is an input, which counts by its
content. An `Output` is a file or folder that it writes. An `Incidental` field has no bearing on
the results. Anything else is a setting, which counts unless it equals its default.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

from natlab.data.spec import TextSpec, files_of, without_folders
from natlab.ledger import Step

T = TypeVar("T")
INPUT = "<input "  # stands for a path among the settings, with its number
Output = Annotated[Path, "output"]
Incidental = Annotated[T, "incidental"]
OfSystem = tuple[str, str, Path]  # a system, a test set, and a file about the two


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a job runs. The driver says so when it starts the job."""

    device: str = "cpu"
    capture: bool = False
    cards: list[str] = field(default_factory=list)  # to choose from; none under a scheduler
    jobs_per_gpu: int = 1
    batch_size: int = 128

    def processes(self, wanted: int) -> int:
        """Fewer make an update of the same size, so a machine gives the cards that it has."""
        return min(wanted, len(self.cards) or wanted)


@dataclass(frozen=True)
class Text:
    """A user's parallel text. It counts by its content, wherever its files lie."""

    files: list[Path]
    form: TextSpec
    spec: Incidental[TextSpec]

    @classmethod
    def of(cls, spec: TextSpec) -> "Text":
        return cls(files_of(spec), without_folders(spec), spec)


def _role(item: Field) -> str:
    return str(getattr(item.type, "__metadata__", ["counts"])[0])


def defaults(kind: Any) -> dict[str, Any]:
    made = {f.name: f.default_factory() for f in fields(kind) if f.default_factory is not MISSING}
    return {f.name: f.default for f in fields(kind) if f.default is not MISSING} | made


def describe(value: Any, inputs: list[Path]) -> Any:
    """What counts in a value, as JSON. Each path in it is added to `inputs`."""
    if isinstance(value, Path):
        inputs.append(value)
        return f"{INPUT}{len(inputs)}>"
    if is_dataclass(value):
        usual, names = defaults(value), (f.name for f in fields(value) if _role(f) == "counts")
        value = {n: v for n in names if (v := getattr(value, n)) != usual.get(n, MISSING)}
    if isinstance(value, Mapping):
        return {key: describe(value[key], inputs) for key in sorted(value)}
    return [describe(v, inputs) for v in value] if isinstance(value, list | tuple) else value


def _paths(value: Any) -> list[Path]:
    describe(value, found := list[Path]())
    return found


@dataclass(frozen=True, kw_only=True)
class Job:
    rule: ClassVar[str]  # the class's name in snake case, unless it says otherwise
    # Raise it with any change to the code that alters this job's outputs.
    revision: ClassVar[int] = 1
    # Whether it can do without some entries of its lists, as a table can without a failed system.
    gathers: ClassVar[bool] = False
    # Whether its outputs are all that it does, so that they may be brought back in its place.
    restores: ClassVar[bool] = True

    place: Incidental[Place] = field(default_factory=Place)

    def __init_subclass__(cls) -> None:
        cls.rule = vars(cls).get("rule") or re.sub(r"\B([A-Z])", r"_\1", cls.__name__).lower()

    def run(self) -> None:
        raise NotImplementedError

    def _outputs(self) -> Iterator[Path]:
        for item in fields(self):
            if _role(item) == "output":
                value = getattr(self, item.name)
                yield from value if isinstance(value, list) else [value]

    def step(self, name: str) -> Step:
        settings = describe(self, inputs := list[Path]())
        code = {"rule": self.rule, "revision": self.revision}
        return Step(name, settings | code, inputs, list(self._outputs()))

    def narrowed(self, is_there: Callable[[Path], bool]) -> Self | None:
        """Without the entries whose files are missing. None if its first list has nothing left."""
        lists = {
            item.name: [entry for entry in value if all(map(is_there, _paths(entry)))]
            for item in fields(self)
            if _role(item) == "counts" and isinstance(value := getattr(self, item.name), list)
        }
        job = replace(self, **lists)  # type: ignore[arg-type]
        return job if next(iter(lists.values()), True) and all(map(is_there, _paths(job))) else None
