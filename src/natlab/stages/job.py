"""Running one job: from its order to its outputs, its receipt and its log."""

import importlib
import json
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from natlab.errors import Interrupted, UserError, is_out_of_memory
from natlab.files import is_disk_full, read_json
from natlab.layout import Layout
from natlab.ledger import Ledger, Step
from natlab.stages.base import Job, Place
from natlab.stages.ending import Ending, EndingNote

adapter: Callable[[Any], TypeAdapter] = cache(TypeAdapter)


def name_of(kind: type[Job]) -> str:
    return f"{kind.__module__.rpartition('.')[2]}.{kind.__name__}"


def kind_of(name: str) -> type[Job]:
    module, _, kind = name.partition(".")
    return getattr(importlib.import_module(f"natlab.stages.{module}"), kind)


def order_of(job: Job, step: Step, layout: Layout) -> dict[str, Any]:
    fields = adapter(type(job)).dump_python(job, mode="json", exclude={"place"})
    return {"study": layout.root.name, "job": fields, "step": step.to_json()}


def run_job(name: str, order: str, place: str = "{}") -> int:
    told = read_json(Path(order))
    job = replace(
        adapter(kind_of(name)).validate_python(told["job"]), place=Place(**json.loads(place))
    )
    step, layout = Step.from_json(told["step"]), Layout(told["study"])
    note = EndingNote(layout.log(step.name))
    note.write(Ending.KILLED)
    note.write(ending := perform(job, step, layout))
    return int(ending is not Ending.FINISHED)


def perform(job: Job, step: Step, layout: Layout) -> Ending:
    with logging_to(layout.log(step.name)):
        try:
            ledger = Ledger(layout)
            ledger.contents(step.inputs)
            if job.restores and ledger.restore(step):
                logging.info("Its settings and inputs are as before, so its results stand.")
                return Ending.FINISHED
            job.run()
            ledger.record(step)
        except (UserError, OSError) as error:
            full = is_disk_full(error)
            logging.error(
                "The disk is full. Make room; the same command carries on." if full else error
            )
            return Ending.STOPPED if isinstance(error, Interrupted) else Ending.FAILED
        except Exception as error:
            if is_out_of_memory(error):
                logging.error(
                    f"{step.name} ran out of memory. Give it more, or run fewer jobs at once, or "
                    "lower the model's size, batch_tokens or inference.batch_size."
                )
            else:
                logging.exception(f"{step.name} failed with {type(error).__name__}.")
            more_would_help = is_out_of_memory(error) and "CUDA" not in str(error)
            return Ending.KILLED if more_would_help else Ending.FAILED
        logging.info(f"{step.name} finished: {_used()}.")
        return Ending.FINISHED


@contextmanager
def logging_to(log: Path) -> Iterator[None]:
    """Warnings and errors go to the screen too."""
    log.parent.mkdir(parents=True, exist_ok=True)
    root, screen, file = (
        logging.root,
        logging.StreamHandler(),
        logging.FileHandler(log, "w", "utf-8"),
    )
    before, handlers = (root.handlers, root.level), list[logging.Handler]([screen, file])
    screen.setLevel(logging.WARNING)
    root.handlers = []
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s", handlers=handlers)
    logging.raiseExceptions = False  # a log that cannot be written is no second error
    try:
        yield
    finally:
        with suppress(OSError):
            file.close()
        root.handlers = before[0]
        root.setLevel(before[1])


def _used() -> str:
    """What a user needs to size a cluster's jobs. `getrusage` would count the driver's memory."""
    status = Path("/proc/self/status")
    peaks = re.findall(r"VmHWM:\s*(\d+)", status.read_text() if status.exists() else "")
    memory = "".join(f", {int(kibibytes) // 1024} MiB at the peak" for kibibytes in peaks)
    return f"{time.process_time():.1f} s of CPU time{memory}"
