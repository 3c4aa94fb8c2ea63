"""A run's progress: a bar for its jobs, and one for each training, drawn from its journal."""

import shutil
import sys
import time
from pathlib import Path
from threading import Event, Thread

from tqdm import tqdm

from natlab.engine import journal

SECONDS_BETWEEN_LINES = 30  # where there is no terminal to redraw
RECENT = 20  # journal events that the speed is taken from


def progress_line(name: str, events: list[journal.Event], columns: int = 100) -> str | None:
    """None unless the training is under way."""
    losses = journal.select(events, "loss")
    if not losses or events[-1]["event"] in ("finished", "diverged", "interrupted"):
        return None
    # By the clock where possible, so that the ETA allows for validation.
    resumed = [event["time"] for event in journal.select(events, "resumed")]
    first, last = (
        [e for e in losses[-RECENT:-1] if e["time"] > max(resumed, default=0)][:1],
        losses[-1],
    )
    rate = last["updates_per_second"]
    if first:
        rate = (last["update"] - first[0]["update"]) / (last["time"] - first[0]["time"])
    bleus = [f", valid BLEU {event['bleu']:.1f}" for event in journal.select(events, "validation")]
    return tqdm.format_meter(
        last["update"],
        events[0]["updates"],
        elapsed=1,
        ncols=columns,
        prefix=name,
        rate=rate,
        bar_format="{l_bar}{bar}| {n}/{total} ETA {remaining}{postfix}",
        postfix=f"loss {last['loss']:.2f}{''.join(bleus[-1:])}",
    )


def jobs_line(done: int, total: int, seconds: float, columns: int = 100) -> str:
    """With no ETA: one job may take a second, and the next a week."""
    form = "{l_bar}{bar}| {n}/{total} done in {elapsed}"
    return tqdm.format_meter(done, total, seconds, columns, "jobs", bar_format=form)


class ProgressBars(Thread):
    def __init__(self, journals: dict[str, Path]) -> None:
        super().__init__(daemon=True)
        self.journals, self.stopping = journals, Event()
        self.jobs = (0, 0)  # done, and in all
        self.bars: dict[str, tqdm] = {}

    def run(self) -> None:
        terminal, began, shown = sys.stderr.isatty(), time.time(), (0, 0)
        seen = dict.fromkeys(self.journals, began)
        while not self.stopping.wait(1 if terminal else SECONDS_BETWEEN_LINES):
            columns = min(shutil.get_terminal_size().columns - 1, 100) if terminal else 100
            lines: dict[str, str | None] = {}
            if self.jobs[1] and (terminal or self.jobs != shown):
                shown = self.jobs
                lines[""] = jobs_line(*shown, time.time() - began, columns)
            for name, path in self.journals.items():
                if path.exists() and path.stat().st_mtime > seen[name]:
                    seen[name] = path.stat().st_mtime
                    lines[name] = progress_line(name, journal.read_journal(path), columns)
            for name, line in lines.items():
                if terminal:
                    self._draw(name, line)
                elif line:
                    print(line, file=sys.stderr, flush=True)

    def _draw(self, name: str, line: str | None) -> None:
        if line:
            if name not in self.bars:
                self.bars[name] = tqdm(bar_format="{desc}", leave=False)
            self.bars[name].set_description_str(line)
        elif name in self.bars:
            self.bars.pop(name).close()

    def stop(self) -> None:
        self.stopping.set()
        self.join()
        for bar in self.bars.values():
            bar.close()
