"""Tuning settings that need a training each. The oracle is a study that lists the values."""

import shutil
from pathlib import Path

import pytest
from history import RESULTS, Project
from inline import Inline, made

import natlab
from natlab.commands.clean import cleaning
from natlab.commands.status import status_of
from natlab.config import Study
from natlab.data.read import read_lines
from natlab.errors import UserError
from natlab.evaluation.surface import Scorer
from natlab.files import digest, read_json
from natlab.origin import find_origin
from natlab.publish.results import Results

SLOW, GOOD, WILD = (f"at@training.lr={lr}" for lr in (1e-07, 0.03, 1e6))
SYSTEMS = RESULTS / "systems"


def weights(system):
    return digest(SYSTEMS / system / "model/weights.safetensors")


def trainings():
    return {folder.name for folder in (RESULTS / "store/training").iterdir()}


def models(*names):
    return [SYSTEMS / name / "model" for name in names]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("natlab.engine.device._tune_cpu", lambda: None)  # it outlasts a test
        project = Project(tmp_path_factory.mktemp("trials"))
        project.study |= {"seeds": [1, 2], "valid": project.study["tests"]["test"]}
        project.study["training"] |= {"updates": 30, "validate_every": 30}
        grid = {"training.lr": [1e6, 0.03, 1e-7], "beam": [1, 2]}
        project.study["systems"] = {
            "at": {"method": "at", "tune": grid},
            "kd": {"method": "nat", "distil_from": "at", "training": {"updates": 2}},
        }
        patch.chdir(project.path)
        made(project.study)
        yield project


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished.path, tmp_path / "copy", symlinks=True))
    return read_json(Path("study.yaml"))


def test_the_best_on_validation_becomes_the_system(study):
    results = Results(RESULTS / "study.json")
    rows, text = results.trials("at"), study["valid"]
    sources, references = (list(read_lines(Path(text[side]))) for side in ("source", "target"))
    bleu = Scorer("bleu", [references], Study(study).languages)
    assert [row["trial"] for row in rows] == [WILD, WILD, GOOD, GOOD, SLOW, SLOW]
    assert all(row["diverged"] and row["bleu"] is None for row in rows[:2])
    for row in rows[2:]:
        model = natlab.load(SYSTEMS / row["trial"], eager=True)
        lines = model.translate(sources, beam=row["values"]["beam"])
        assert row["bleu"] == pytest.approx(bleu(lines).over())
    (winner,) = (row for row in rows if row["winner"])
    assert find_origin(SYSTEMS / GOOD).decode == find_origin(SYSTEMS / "at").decode
    assert winner["bleu"] == max(row["bleu"] for row in rows[2:]) > rows[-1]["bleu"]
    assert weights("at") == weights(winner["trial"]) == weights(GOOD)
    assert results.tuning("at") == winner["values"]
    assert results.facts("at")["settings"]["training"]["lr"] == 0.03
    assert results.journals["at"][-1]["event"] == "finished" and not results.failures
    assert "lr" not in results.systems["at"]["recipe"]["training"]
    lines = natlab.load(SYSTEMS / "at", eager=True).translate(sources)
    assert lines == results.translation("at", "test")
    assert "this trial diverged" in status_of(Path("study.yaml"))
    assert "nothing to delete" in "".join(cleaning(Path("study.yaml"), delete=False))


def test_students_and_seeds_are_those_of_a_study_that_gives_the_winning_values(study):
    names = "at", "at@seed=2", "kd", "kd@seed=2"
    before, stored = list(map(weights, names)), trainings()
    assert len(stored) == 3 + 3  # the second seed tries nothing
    assert Results(RESULTS / "study.json").tuning("at@seed=2")["training.lr"] == 0.03
    study["systems"]["at"] = {"method": "at"}  # the study's own rate is the winner's
    made(study, *models(*names))
    assert list(map(weights, names)) == before and trainings() == stored


def test_a_grid_that_grows_trains_its_new_trials_alone(study):
    stored, student = trainings(), weights("kd")
    study["systems"]["at"]["tune"]["training.lr"].insert(0, 2e-7)
    with Inline(study) as run:
        said = dict(line.split(maxsplit=1) for line in run.news.text([]).split("\n")[1:])
        results = Results(run.layout.settings)
        assert results.status("at", running=True) == "3 of 4 trials done"
        assert not (results.trials("at") or results.journals["at"])
        assert run.make(*models("kd", "at@seed=2"))
    assert said.pop("at@training.lr=2e-07") == "new"
    assert said["kd"] == said["at@seed=2"] == "it depends on which trial of at wins"
    assert len(trainings() - stored) == 1 and weights("kd") == student


def test_all_follows_a_new_winner_and_comes_back_with_the_old(study):
    study["systems"]["child"] = {"method": "at", "parents": {"init": "at"}}
    study["systems"]["child"]["training"] = {"updates": 2}
    study["sweeps"] = {"n": {"system": "at", "vary": "training.updates", "values": [2]}}
    names = "at", "at@seed=2", "kd", "child", "at@n=2"
    made(study, *models(*names))
    before, rates = list(map(weights, names)), study["systems"]["at"]["tune"]["training.lr"]
    rates.remove(0.03)
    run = made(study, *models(*names))
    assert "at@seed=2  training.lr changed from 0.03 to 1e-07" in run.said
    assert weights("at") == weights(SLOW) and set(before).isdisjoint(map(weights, names))
    stored = trainings()
    rates.append(0.03)
    assert not [job for job in made(study, *models(*names)).ran if job.startswith("train/at")]
    assert list(map(weights, names)) == before and trainings() == stored


def test_a_system_fails_only_if_every_trial_diverges(study):
    study["systems"]["at"]["tune"]["training.lr"] = [1e6]
    journal = digest(SYSTEMS / WILD / "journal.jsonl")
    shutil.rmtree(SYSTEMS / WILD / "model")
    with Inline(study) as run:
        assert not run.make(*models("at"))
    results = Results(run.layout.settings)
    assert "Every trial diverged" in "".join(results.failures.values())
    assert results.status("at", running=False) == "failed"
    assert digest(SYSTEMS / WILD / "journal.jsonl") == journal


def test_a_trial_is_the_training_of_a_system_with_its_values(study):
    study["systems"] |= {
        "plain": {"method": "nat", "options": {"length_weight": 1}, "model": {"dropout": 0.1}},
        "tuned": {"method": "nat", "tune": {"options.length_weight": [1, 1.0]}},
    }
    study["systems"]["tuned"]["tune"]["model.dropout"] = [0.1]
    with Inline(study) as run:
        (trial,) = run.study.systems["tuned"].trials
        assert trial == "tuned@model.dropout=0.1+options.length_weight=1.0"
        # Under one lock, even if both start at once.
        jobs = [run.makers[model].job for model in models("plain", trial)]
        assert len({job.folder(job.hashes(), []) for job in jobs}) == 1


def test_a_name_with_a_comma_is_refused_on_a_cluster(study, capsys):
    study["systems"]["a,b"] = {"method": "at"}
    with Inline(study) as run, pytest.raises(SystemExit):
        run.start("job")
    assert "cannot submit a job for 'a,b'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"tune": {"lr": [1]}}, "tune.lr: unknown key. .*training.lr"),
        ({"tune": {"training.rl": [1]}}, "x.tune.training.rl: unknown key"),
        ({"tune": {"training.lr": [1, 0]}}, "x.tune.training.lr: lr must be above 0"),
        ({"tune": {"bpe.merges": [1]}}, "or a key of model, training or options"),
        ({"tune": {"model.dim": [16]}, "model": {"dim": 8}}, "leave the key out of `model`"),
        ({"tune": {"model.ffn": [8] * 11, "training.lr": [1] * 10}}, "110 trials"),
        ({"tune": {"model.dim": [16, 32]}}, "model.dim must be 32"),
        ({"tune": {"model.dim": [32, 16]}}, "one of the trials of 'x', model.dim must be 32"),
        ({"tune": {"model.activation": ["relu", "gelu"]}}, "model.activation must be relu"),
        ({"method": None, "weights_from": "at", "tune": {"model.dim": [8]}}, "with a `method`"),
    ],
)
def test_mistakes_are_refused_at_load(study, entry, said):
    study["systems"]["x"] = {"method": "at"} | entry
    study["systems"]["child"] = {"method": "at", "parents": {"init": "x"}}
    with pytest.raises(UserError, match=said):
        Study(study)
