"""A progress bar for each running training, drawn from its journal, wherever the job runs."""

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


class ProgressBars(Thread):
    def __init__(self, journals: dict[str, Path]) -> None:
        super().__init__(daemon=True)
        self.journals, self.stopping = journals, Event()
        self.bars: dict[str, tqdm] = {}

    def run(self) -> None:
        terminal = sys.stderr.isatty()
        seen = dict.fromkeys(self.journals, time.time())
        while not self.stopping.wait(1 if terminal else SECONDS_BETWEEN_LINES):
            for name, path in self.journals.items():
                if not path.exists() or path.stat().st_mtime <= seen[name]:
                    continue
                seen[name] = path.stat().st_mtime
                columns = min(shutil.get_terminal_size().columns - 1, 100) if terminal else 100
                line = progress_line(name, journal.read_journal(path), columns)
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
