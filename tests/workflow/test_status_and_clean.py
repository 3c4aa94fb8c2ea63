"""`natlab status` and `natlab clean`, on a tiny study that really trains."""

import json
import re
import shutil
from contextlib import nullcontext
from pathlib import Path
from signal import SIGTERM

import pytest
from filelock import FileLock
from history import RESULTS, Project
from inline import Inline, made

from natlab.commands.clean import cleaning
from natlab.commands.status import status_of
from natlab.engine.journal import Journal
from natlab.engine.train import Trainer
from natlab.errors import Interrupted, UserError
from natlab.files import digest, read_json, write_lines

FILE, STORE = Path("study.yaml"), RESULTS / "store/training"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("natlab.engine.device._tune_cpu", lambda: None)  # it outlasts a test
        project = Project(tmp_path_factory.mktemp("finished"))
        project.study["systems"] |= {
            "kd": {"method": "nat", "distil_from": "at"},
            "same": {"weights_from": "at", "decode": {"beam": 1}},
            "x": {"outputs": {"test": "texts/theirs.target"}},
        }
        patch.chdir(project.path)
        made(project.study)
        yield project


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished.path, tmp_path / "copy", symlinks=True))
    return read_json(FILE)


def snapshot():
    files = sorted(Path("results").rglob("*"))
    return [(f, f.lstat().st_mtime_ns, f.is_file() and digest(f)) for f in files]


def status(study=None):
    """Each system's state and the rest of its row. Nothing in the results may change."""
    if study:
        FILE.write_text(json.dumps(study))
    before, rows = snapshot(), status_of(FILE).split("\n")[1:]
    assert snapshot() == before
    cells = (re.split("  +", row.strip(), maxsplit=1) for row in rows)
    return {name: " ".join(rest.split()) for name, rest in cells if name != "(study)"}


def unused(study=None, delete=False):
    if study:
        FILE.write_text(json.dumps(study))
    return {Path(line.split()[1]) for line in cleaning(FILE, delete) if "B  results/" in line}


def training(system):
    return STORE / (RESULTS / "systems" / system / "training.txt").read_text().strip()


def test_status_says_what_an_edit_has_put_out_of_date(study):
    assert status() == {"at": "done", "kd": "done", "same": "done", "x": "done"}
    study["systems"]["at"]["training"] = {"lr": 0.01}
    write_lines(Path("texts/theirs.target"), ["a"] * 6)
    assert status(study) == {
        "at": "out of date training.lr changed from 0.03 to 0.01",
        "kd": "out of date it depends on at",
        "same": "out of date it depends on at",
        "x": "out of date texts/theirs.target changed",
    }


@pytest.mark.slow
def test_status_names_a_newly_tuned_teacher_once(study):
    study["speed"] = {"sentences": 2}  # each system is timed in turn with the baseline
    made(study)
    study["systems"]["at"]["tune"] = {"training.lr": [0.03, 0.01]}
    assert status(study)["kd"] == "out of date it depends on which trial of at wins"


def test_status_before_the_first_run_makes_no_folder(study):
    shutil.rmtree("results")
    assert set(status().values()) == {"waiting for the next run"} and not Path("results").exists()


def test_status_gives_a_failure_with_its_reason_until_the_settings_change(study):
    study["systems"]["at"]["training"] = {"lr": 1e6}
    with Inline(study) as run:
        assert not run.make(*run.tables())
    found = status()
    assert re.fullmatch(r"failed .*diverged.* Log: results/tiny/logs/train/at.log", found["at"])
    assert (found["kd"], found["x"]) == ("waiting for train/at, which failed", "done")
    study["systems"]["at"]["training"] = {"lr": 0.02}
    assert status(study)["at"].startswith("out of date training.lr changed")


def test_during_a_training_status_has_its_eta_and_clean_spares_it(study, monkeypatch):
    study["systems"]["at"]["training"] = {"lr": 0.01, "updates": 100}
    old, seen = training("at"), {}

    def halfway(trainer):
        notes = Journal(trainer.training.folder / "journal.jsonl")
        notes.write("started", 0, updates=100, **trainer.training.facts)
        notes.write("loss", 40, loss=2.5, updates_per_second=0.5)
        FILE.write_text(json.dumps(study | {"systems": {"x": study["systems"]["x"]}}))
        seen.update(status(), listed=unused())
        with pytest.raises(UserError, match="A run is working"):
            unused(delete=True)
        seen["refused"] = old.exists()
        notes.write("interrupted", 40)
        raise Interrupted("Stopped at update 40.")

    monkeypatch.setattr(Trainer, "run", halfway)
    with Inline(study) as run:
        run.make(RESULTS / "systems/at/model")
    assert re.fullmatch(r"running .* 40/100 ETA 02:00, loss 2.50", seen["at"])
    assert (seen["kd"], seen["x"]) == ("waiting for train/at", "done")
    assert seen["refused"] and training("at") not in seen["listed"]


def test_a_training_that_a_signal_stopped_has_not_failed(study, monkeypatch):
    study["training"]["lr"] = 0.01
    monkeypatch.setattr("natlab.engine.train._noting_signals", lambda: nullcontext([SIGTERM]))
    with Inline(study) as run:
        assert not run.make(RESULTS / "systems/at/model")
    found = status()
    assert found["at"] == "waiting stopped at update 1 of 4"
    assert found["kd"] == "waiting for the next run"


def test_clean_deletes_only_when_told_and_the_study_then_needs_no_job(study):
    assert unused() == set()
    old = {training("at"), training("kd"), *RESULTS.glob("store/distilled/*")}
    study["training"]["lr"] = 0.01
    del study["systems"]["x"]
    assert unused(study) == set()  # the latest run's, until the edit has been run
    made(study)
    write_lines(notes := RESULTS / "systems/at/notes.txt", ["mine"])
    before, listed = snapshot(), unused()
    assert listed == old | {RESULTS / "systems/x"} and snapshot() == before
    assert unused(delete=True) == listed and not any(map(Path.exists, listed))
    assert unused() == set() and notes.exists() and made(study).ran == []
    shutil.rmtree(RESULTS / "systems")  # all that was costly is still in the store
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(Trainer, "run")
        made(study)


@pytest.mark.parametrize("change", [{"shards": 2}, {"training": {"updates": 8}}], ids=str)
def test_clean_keeps_what_a_run_that_stopped_early_may_come_back_to(study, change):
    study |= {k: study[k] | v if isinstance(v, dict) else v for k, v in change.items()}
    study["systems"]["student"] = study["systems"].pop("kd")
    with Inline(study):
        pass
    assert {path for path in unused() if "aside" not in path.parts} == {RESULTS / "systems/kd"}
    study["training"]["lr"] = 0.01  # its jobs may still be in a cluster's queue
    assert not any(STORE in path.parents for path in unused(study))


def test_clean_keeps_what_another_study_or_a_job_left_behind_still_uses(study):
    weights, folder = training("kd"), RESULTS / "systems/kd"
    del study["systems"]["kd"]
    made(study)
    assert {weights, folder} <= unused()
    with FileLock(weights / "lock"):
        assert weights not in unused()
    Path("link").symlink_to(folder / "best")
    with Inline(study | {"name": "other", "systems": {"k": {"trained": "link"}}}, "other.yaml"):
        pass
    assert not {weights, folder} & unused(delete=True) and Path("link/model.json").exists()


def test_clean_keeps_a_users_backup_and_edited_translation(study):
    shutil.copytree(RESULTS / "systems/at", RESULTS / "systems/at-old", symlinks=True)
    write_lines(RESULTS / "systems/at/translations/test.edited.txt", ["mine"])
    assert unused(delete=True) == set()


def test_clean_follows_no_link(study, tmp_path):
    study["systems"] |= dict.fromkeys(["gone", "linked"], study["systems"]["x"])
    with Inline(study):
        del study["systems"]["gone"], study["systems"]["linked"]
    made(study)
    write_lines(outside := tmp_path / "outside/precious", ["x"])
    (RESULTS / "systems/gone").mkdir()
    (RESULTS / "systems/gone/inner").symlink_to(outside.parent)
    (RESULTS / "systems/linked").symlink_to(outside.parent)
    STORE.symlink_to(STORE.rename(tmp_path / "shared"))
    write_lines(theirs := STORE / "of-another-project/model/weights.safetensors", ["x"])
    assert unused(delete=True) == {RESULTS / "systems/gone", RESULTS / "systems/linked"}
    assert outside.exists() and theirs.exists()


def test_clean_refuses_another_file_of_the_same_name(study):
    Path("two.yaml").write_text(json.dumps(study | {"seed": 2}))
    with pytest.raises(UserError, match="has the same `name`"):
        list(cleaning(Path("two.yaml"), delete=True))


def test_the_trials_of_a_grid_are_kept_and_shown_while_the_grid_has_them(study):
    study["systems"] = {"at": study["systems"]["at"] | {"tune": {"training.lr": [0.03, 1e6]}}}
    made(study)
    winner = training("at@training.lr=0.03")
    assert [row.split()[0] for row in status().values()] == ["done"] * 3
    assert winner not in unused(delete=True) and len(list(STORE.iterdir())) == 2
    assert made(study).ran == []
