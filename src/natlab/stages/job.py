"""Running one stage from its command line, with its log."""

import argparse
import importlib
import inspect
import json
import logging
import re
import time
from pathlib import Path
from typing import Any

from natlab.errors import UserError
from natlab.files import is_disk_full


def _arguments(function: Any, words: list[str]) -> dict[str, Any]:
    """A flag for each parameter: a path, paths, or JSON."""
    parser = argparse.ArgumentParser(description=function.__doc__, allow_abbrev=False)
    parser.add_argument("--log", type=Path, required=True)
    for name, parameter in inspect.signature(function).parameters.items():
        flag = f"--{name.replace('_', '-')}"
        if parameter.annotation == list[Path]:
            parser.add_argument(flag, type=Path, nargs="*", required=True)
        else:
            parser.add_argument(
                flag, type=Path if parameter.annotation is Path else json.loads, required=True
            )
    return vars(parser.parse_args(words))


def _used() -> str:
    """What a user needs to size a cluster's jobs. `getrusage` would count the driver's memory."""
    status = Path("/proc/self/status")
    peaks = re.findall(r"VmHWM:\s*(\d+)", status.read_text() if status.exists() else "")
    memory = "".join(f", {int(kibibytes) // 1024} MiB at the peak" for kibibytes in peaks)
    return f"{time.process_time():.1f} s of CPU time{memory}"


def run_job(name: str, *words: str) -> int:
    module, _, function = name.rpartition(".")
    stage = getattr(importlib.import_module(f"natlab.stages.{module}"), function)
    arguments = _arguments(stage, list(words))
    log = arguments.pop("log")
    log.parent.mkdir(parents=True, exist_ok=True)
    console = logging.StreamHandler()
    console.setLevel(logging.WARNING)
    logging.basicConfig(
        level=logging.INFO,
        format="%(levelname)s: %(message)s",
        handlers=[logging.FileHandler(log, "w", encoding="utf-8"), console],
    )
    logging.raiseExceptions = False  # a log that cannot be written is no second error
    try:
        stage(**arguments)
    except (UserError, OSError) as error:
        full = is_disk_full(error)
        logging.error(
            "The disk is full. Make room; the same command carries on." if full else error
        )
        return 1
    except Exception as error:
        logging.exception(f"{name} failed with {type(error).__name__}.")
        return 1
    logging.info(f"{name} finished: {_used()}.")
    return 0
