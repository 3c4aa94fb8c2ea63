"""What the fixture `both_ways` puts in the place of a Folder's `run` and `jobs`: the same driver
and jobs in this process, which saves the seconds that each command and job takes to start."""

import io
import json
import os
from collections import Counter
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from inline import Inline

from natlab.config.preflight import preflight
from natlab.driver import Rules, Run
from natlab.errors import UserError


@contextmanager
def _inside(folder, environment):
    with chdir(folder.path), patch.dict(os.environ, environment):
        Path("study.yaml").write_text(json.dumps(folder.study, indent=1))
        yield


def _outputs(inline, targets):
    """A target may lie within a folder that a job makes."""
    return [next(p for p in [Path(t), *Path(t).parents] if p in inline.makers) for t in targets]


def run(folder, *targets, fails=False, **environment):
    assert not any(target.startswith("-") for target in targets), "flags need the real command"
    output = io.StringIO()
    with _inside(folder, environment), redirect_stdout(output), redirect_stderr(output):
        try:
            with Inline() as inline:
                preflight(inline.plan, fetch_models=False)
                made = inline.make(*_outputs(inline, targets) or [inline.layout.published])
        except UserError as error:
            made = print(f"natlab: {error}")
        except SystemExit:
            made = False
    assert bool(made) != fails and "Traceback" not in output.getvalue(), output.getvalue()
    return output.getvalue()


def planned(file, forced=()):
    """The tasks that a run would start."""
    dry = Run([Path(file)], {}, "dry run")
    dry.prepare(gpu=False)
    rules = Rules(dry, lambda: SimpleNamespace(forceall=False, forcerun=forced))
    tasks = [rules.makers[dry.layout.published]]
    for task in tasks:
        tasks += set(rules.needed(task.step.inputs).values()).difference(tasks)
    return list(filter(rules.will_run, tasks))


def jobs(folder, *flags, **environment):
    assert flags[:1] in [(), ("-R",)], "other flags need the real command"
    with _inside(folder, environment):
        return Counter(task.job.rule for task in planned("study.yaml", flags[1:]))
