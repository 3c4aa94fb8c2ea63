"""A study made by the released code goes on under the present code."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from studies import BIN, ROOT, Folder, wait_for

import natlab
from natlab.data.read import read_lines
from natlab.engine.journal import read_journal, select
from natlab.evaluation.measure import load_measures, score_rows
from natlab.files import digest

RELEASED = "168b3f2"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The variable under which `natlab` is the released one."""
    folder, command = tmp_path_factory.mktemp("released"), ["git", "archive", RELEASED]
    found = subprocess.run(command, cwd=ROOT, capture_output=True)
    if found.returncode:
        pytest.skip(f"this checkout lacks the commit {RELEASED}")
    subprocess.run(["tar", "-x"], cwd=folder, input=found.stdout, check=True)
    return {"PYTHONPATH": str(folder / "src")}


@pytest.mark.slow
def test_a_released_study_opens_whole_resumes_and_retrains_nothing(tmp_path, released):
    study = Folder(tmp_path / "old")
    page = Path(released["PYTHONPATH"]).parent / "docs/adding-a-method.md"
    example = re.search(r"```python\n(.*?)```", page.read_text(), re.S)
    (study.path / "refine.py").write_text(example[1])
    study.study |= {"methods": ["refine.py"], "shards": 1, "metrics": ["chrf"], "capture": False}
    study.study["systems"]["kd"] = {"method": "refine", "distil_from": "at"}
    study.run(**released)
    assert json.loads((study.results / "study.json").read_text())["format"] == 1
    scores, runs = study.scores(), study.mlflow()[1]
    texts = {system: study.translation(system).read_text() for system in runs}
    measured = load_measures(study.results.glob("systems/*/evaluations/test/*.npz"))
    assert {row[:3]: round(row[3], 4) for row in score_rows(measured)} == {
        key: value for key, (value, _) in scores.items()
    }

    long = {"updates": 400, "validate_every": 200, "checkpoint_seconds": 0.1}
    study.study["systems"]["half"] = {"method": "nat", "training": long}
    process = study.start("results/tiny/systems/half/model", **released)
    wait_for(lambda: len(select(read_journal(study.journal("half")), "loss")) > 2, process)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    report, stored = digest(study.results / "report.html"), study.results / "store"
    kept = {p.parent.name: digest(p) for p in stored.glob("training/*/model")}
    distilled = sorted(map(digest, stored.glob("distilled/*")))

    # From here on the code is the present one, and the project is elsewhere.
    study.move(tmp_path / "new")
    warned = study.run("-n")
    assert "`preset: classic`. Add that line" in warned
    assert re.search(r"at +model.positions changed from sinusoidal to rotary", warned)
    study.study["preset"] = "classic"
    sources = list(read_lines(study.path / "my data/test.source"))
    for system, text in texts.items():
        assert (
            natlab.load(study.results / "systems" / system, eager=True).translate(sources)
            == text.splitlines()
        )
    subprocess.run([BIN / "natlab", "report", "study.yaml"], cwd=study.path, check=True)
    assert digest(study.results / "report.html") == report

    output, stored = study.run(), study.results / "store"
    assert re.findall(r"^  (\w+) +(new|resumed|.*changed.*)$", output, re.M) == [
        ("half", "resumed")
    ]
    assert 0 < select(read_journal(study.journal("half")), "resumed")[0]["update"] < 400
    now = {p.parent.name: digest(p) for p in stored.glob("training/*/model")}
    assert kept.items() < now.items() and len(list(stored.glob("training/*"))) == len(kept) + 1
    assert sorted(map(digest, stored.glob("distilled/*"))) == distilled
    assert "Distilled before" in (study.results / "logs/distil/at/0.log").read_text()
    assert {system: study.translation(system).read_text() for system in texts} == texts
    assert scores.items() <= study.scores().items()
    assert digest(stored / "before-receipts/report.html") == report

    client, later = study.mlflow()
    for system, run in runs.items():
        assert later[system].info.run_id == run.info.run_id
        assert run.data.metrics.keys() <= later[system].data.metrics.keys()
        file = client.download_artifacts(run.info.run_id, "translations/test.txt", str(tmp_path))
        assert Path(file).read_text() == texts[system]


DEFAULTS = """
import dataclasses, json
from natlab.data.codec import TextOptions
from natlab.data.filter import FilterOptions
from natlab.engine.options import InferenceOptions, TrainingOptions
from natlab.methods import built_in, find_method
from natlab.methods.base import ModelOptions  # whose own module has been renamed

kinds = [TextOptions, FilterOptions, InferenceOptions, TrainingOptions, ModelOptions]
kinds = {kind.__name__: kind for kind in kinds}
for name in built_in():
    kinds |= {f"{name}.{part}": getattr(find_method(name), part) for part in ("Options", "Decode")}
fields = ((name, field) for name, kind in kinds.items() for field in dataclasses.fields(kind))
print(json.dumps({f"{name}.{field.name}": repr(field.default) for name, field in fields}))
"""


def test_no_released_default_has_changed(released):
    """Fingerprints leave defaults out, so a changed one would find the old weights. A preset is the
    place for a better value."""
    command = [sys.executable, "-c", DEFAULTS]
    old, new = (subprocess.check_output(command, env=os.environ | e) for e in (released, {}))
    assert json.loads(old).items() <= json.loads(new).items()
