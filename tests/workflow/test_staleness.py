"""What a change makes again, what the run says of it, and what the views show meanwhile."""

import os
import shutil
import time
from dataclasses import dataclass, fields
from pathlib import Path

import pytest
from history import METHOD, RESULTS, START, TEST, TRAIN, Project, runs_in_mlflow, text
from inline import Inline, made

from natlab import load
from natlab.driver.unfinished import write_what_has_finished
from natlab.engine.journal import Journal
from natlab.engine.train import Trainer
from natlab.errors import UserError
from natlab.files import read_json, write_lines
from natlab.last_run import LastRun
from natlab.ledger import LARGE, content
from natlab.methods.nat import Nat
from natlab.networks.frames import Frames
from natlab.networks.parallel import Parallel
from natlab.objectives.filling import FillAll, FillSome
from natlab.parts.options import ModelOptions
from natlab.publish import connection
from natlab.search.mask_predict import MaskPredict
from natlab.search.one_pass import OnePass
from natlab.stages.watcher import Watcher
from natlab.tables import read_table

AT = RESULTS / "systems/at/model"
NOTHING = "nothing needs training."


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("natlab.engine.device._tune_cpu", lambda: None)  # it outlasts a test
        project = Project(tmp_path_factory.mktemp("finished"))
        project.study["systems"] |= {
            "kd": {"method": "nat", "distil_from": "at"},
            "own": {"method": "own"},
            "x": {"outputs": {"test": "texts/theirs.target"}},
        }
        patch.chdir(project.path)
        made(project.study)
        yield project


@pytest.fixture
def study(finished, tmp_path, monkeypatch):
    """The settings of a copy of that project, which is the working folder."""
    monkeypatch.chdir(shutil.copytree(finished.path, tmp_path / "copy", symlinks=True))
    return read_json(Path("study.yaml"))


def said(study):
    """Each system that a run would train, with the reason; or else all that it says."""
    with Inline(study) as run:
        first, *lines = run.news.text([]).split("\n")
    return dict(line.split(maxsplit=1) for line in lines if line[:1] == " ") or first


def save(name, pairs):
    for file, lines in zip(text(name).values(), zip(*pairs, strict=True), strict=True):
        write_lines(Path(file), lines)
    return text(name)


def test_a_run_for_one_file_brings_back_the_other_results_that_it_proves_right(study):
    corpus, scores = Path(study["train"]["source"]), RESULTS / "scores.tsv"
    corpus.write_bytes(corpus.read_bytes().replace(b"\n", b"\r\n"))
    before = scores.read_bytes()
    with Inline(study) as run:
        assert run.make(run.layout.corpus("train").filtered) and not scores.exists()
        run.bring_back()
    assert scores.read_bytes() == before and made(study).ran == []


def test_a_copy_goes_on_from_where_it_was_wherever_its_texts_lie(study):
    Path("texts").rename("elsewhere")
    for entry in (study["train"], study["valid"], study["tests"]["test"]):
        entry |= {side: str(Path("elsewhere", Path(f).name).resolve()) for side, f in entry.items()}
    study["systems"]["x"]["outputs"]["test"] = "elsewhere/theirs.target"
    assert made(study).ran == []


def test_a_run_says_which_setting_changed_and_what_follows_from_it(study):
    study["systems"]["at"]["training"] = {"lr": 0.01}
    study["systems"]["more"] = {"method": "ctc"}
    expected = {"at": "training.lr changed from 0.03 to 0.01", "kd": "it depends on at"}
    assert said(study) == said(study) == expected | {"more": "new"}


def test_a_run_names_the_file_or_setting_that_changes_the_data(study):
    save("train", TRAIN[:30])
    assert said(study)["at"].startswith("texts/train.source changed, if that changes its data")
    save("train", TRAIN)
    study["bpe"]["merges"] = 10
    assert said(study)["at"] == "merges changed from 40 to 10, if that changes its data"


def test_weights_that_the_store_has_are_not_listed(study):
    study["systems"]["renamed"] = study["systems"].pop("kd")
    assert said(study) == NOTHING
    made(study | {"bpe": {"merges": 10}})
    assert said(study) == NOTHING


def test_a_stopped_training_is_listed_as_resumed(study, monkeypatch):
    study["systems"]["own"]["training"], update = {"lr": 0.02}, Trainer.update
    monkeypatch.setattr(Trainer, "update", lambda t: 1 / (2 - t.progress.update) and update(t))
    with Inline(study) as run:
        assert not run.make(*run.tables())
    assert said(study) == {"own": "resumed"}


def test_a_setting_changed_by_mistake_loses_nothing(study):
    before = (RESULTS / "scores.tsv").read_text()
    Inline(study | {"bpe": {"merges": 10}}).lock.release()
    assert not (RESULTS / "scores.tsv").exists() and not AT.exists()
    assert made(study).ran == []
    assert (RESULTS / "scores.tsv").read_text() == before


def test_a_corpus_saved_again_is_read_again_and_the_rest_stands(study):
    file = Path("texts/train.source")
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    run = made(study)
    worked = {job for job in run.ran if "results stand" not in run.layout.log(job).read_text()}
    assert worked == {"split/train", "train/at", "train/kd", "train/own"}
    assert len(list(RESULTS.glob("store/training/*"))) == 3


def test_a_new_option_at_its_default_changes_no_fingerprint(study, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Later(ModelOptions):
        rotary: bool = False

    @dataclass(frozen=True, kw_only=True)
    class LaterDecode(Nat.Decode):
        temperature: float = 1.0

    for module in ("config.systems", "stages.train"):
        monkeypatch.setattr(f"natlab.{module}.ModelOptions", Later)
    monkeypatch.setattr(Nat, "Decode", LaterDecode)
    run = made(study)
    assert "rotary" in [field.name for field in fields(run.study.trainings["at"].model)]
    assert run.ran == []
    shutil.rmtree(RESULTS / "store/receipts")
    study["systems"]["own"]["model"] = {"rotary": True}
    assert said(study) == {"own": "model.rotary changed from false to true"}


def test_a_fix_to_one_method_redoes_it_and_its_subclasses_alone(study, monkeypatch):
    monkeypatch.setattr(Nat, "search_revision", 2, raising=False)
    redone = {job for job in made(study).ran if job.startswith(("train", "translate"))}
    assert redone == {"translate/kd/test", "translate/own/test"}
    monkeypatch.setattr(Nat, "revision", 2, raising=False)
    assert said(study) == dict.fromkeys(["kd", "own"], "its method's code changed")


def test_a_fix_to_one_component_redoes_the_methods_that_use_it_alone(study, monkeypatch):
    for unused in (MaskPredict, FillSome, Frames):
        monkeypatch.setattr(unused, "revision", 2, raising=False)
    assert made(study).ran == []
    monkeypatch.setattr(OnePass, "revision", 2, raising=False)
    redone = {job for job in made(study).ran if job.startswith(("train", "translate"))}
    assert redone == {"translate/kd/test", "translate/own/test"}
    for used in (FillAll, Parallel):
        with monkeypatch.context() as patch:
            patch.setattr(used, "revision", 2, raising=False)
            assert said(study) == dict.fromkeys(["kd", "own"], "its method's code changed")


def test_a_helper_counts_and_travels_and_a_comment_does_neither(study, tmp_path):
    Path("own.py").write_text(f'"""A docstring."""\n\n\n{METHOD}# and a comment\n')
    Path("scale.py").write_text("FACTOR = (0)  # none\n")
    assert made(study).ran == []
    model = shutil.copytree(RESULTS / "systems/own/model", tmp_path / "given away")
    Path("scale.py").write_text("FACTOR = 3\n")
    assert said(study) == {"own": "its method's code changed"}
    assert load(model, eager=True).translate("a b") is not None
    (helper,) = model.glob("method-*-scale.py")
    helper.write_text("FACTOR = print('run unasked')\n")
    with pytest.raises(UserError, match="needs to run its own code"):
        load(model)


def test_a_new_test_set_retrains_only_if_the_corpus_has_its_sentences(study):
    study["tests"]["late"] = save("late", [("a b", "c d")])
    run = made(study)
    assert run.said == NOTHING and len(list(RESULTS.glob("store/training/*"))) == 3
    assert {job for job in run.ran if job.count("/") and "late" not in job} == set()

    save("late", TRAIN[:3])
    assert said(study)["at"].startswith("other pairs are held out")
    made(study, filtered := RESULTS / "data/corpora/train/filter.json")
    assert read_json(filtered)["dropped"]["held_out"] == 3

    study["filter"]["held_out"] = ["test"]
    assert made(study, AT, overlap := RESULTS / "data/overlap/late.json").said == NOTHING
    assert read_json(overlap)["in_training"] == 3


@pytest.mark.parametrize("preset, left", [("classic", 2), ("modern", 0)])
def test_test_sources_with_other_targets_are_held_out_or_counted(study, preset, left):
    leaked = [(source, target[::-1]) for source, target in TEST]
    study |= {"preset": preset, "train": save("train", TRAIN + leaked[:2])}
    study["systems"]["kd"]["distil_from"] = save("brought", TRAIN + leaked)
    run = made(study, overlap := RESULTS / "data/overlap/test.json")
    brought = run.study.trainings["kd"].corpus
    assert read_json(overlap)["corpora"] == {"train": left, brought: 0}
    study["filter"]["held_out"] = False
    made(study, overlap)
    assert read_json(overlap) == {"lines": 6, "in_training": 6, "corpora": {"train": 2, brought: 6}}


def test_one_failure_leaves_the_others_every_table(study):
    study |= {"speed": {"sentences": 2, "runs": 2}, "seeds": [1, 2], "noise": {"kinds": ["swap"]}}
    study["systems"] = {"at": START["systems"]["at"], "x": study["systems"]["x"]}
    study["systems"]["wild"] = {"method": "nat", "training": {"lr": 1e6}}
    with Inline(study) as run:
        assert not run.make(*run.tables())
        write_what_has_finished(run.layout, run.tasks, judges=True)
    for table in set(run.tables()) - {run.layout.table("length_distribution")}:
        systems = {row["system"] for row in read_table(table)}
        assert systems & {"at", "x"} and "wild" not in systems, table
    assert (run.layout.export / "scores-on-test.tex").exists()


def test_a_second_file_of_the_same_name_is_refused_and_a_renamed_one_is_not(study, capsys):
    Path("study.yaml").rename("first.yaml")
    Inline(file="first.yaml").lock.release()
    with pytest.raises(SystemExit):
        Inline(study | {"seed": 2})
    assert "holds the results of first.yaml" in capsys.readouterr().err
    assert (RESULTS / "scores.tsv").exists()
    (RESULTS / "study-file.txt").unlink()
    assert said(study | {"seed": 2})["at"] == "seed changed from 1 to 2"


def test_mlflow_shows_the_kept_models_bleu_and_nothing_that_has_left(study, publish):
    journal = (RESULTS / "systems/at/journal.jsonl").resolve()
    Journal(journal).write("finished", 4, bleu=50.6, averaged=[2, 4])
    _, first = publish(study)
    assert runs_in_mlflow(Path())["at"][0]["valid/bleu"] == 50.6

    renamed = dict(study["systems"])
    renamed["y"] = renamed.pop("x")
    publish(study | {"systems": renamed})
    assert runs_in_mlflow(Path()).keys() == renamed.keys()
    assert publish(study)[1] == first


def test_a_damaged_database_is_named_and_kept(study, capsys):
    connection.DATABASE.write_bytes(b"SQLite format 3\0" + bytes(200))
    Inline(study).lock.release()
    assert "results/mlflow.db is damaged" in capsys.readouterr().err
    assert not connection.DATABASE.exists() and Path("results/mlflow.db.damaged-1").exists()


def test_a_large_files_hash_is_kept_until_it_changes_under_any_date(tmp_path, monkeypatch):
    file, now = tmp_path / "large", time.time()
    file.write_bytes(bytes(LARGE + 1))
    monkeypatch.setattr("natlab.ledger.time.time", lambda: now + 10)
    first, facts = content(file), file.stat()
    with monkeypatch.context() as patch:
        patch.setattr("natlab.ledger.digest", None)
        assert content(file) == first
    while file.stat().st_ctime_ns == facts.st_ctime_ns:
        file.write_bytes(bytes(LARGE) + b"x")
    os.utime(file, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert content(file) != first


def test_a_comparison_with_a_changed_baseline_leaves_mlflow_at_once(study, publish):
    publisher, runs = publish(study)
    (row,) = publisher.results.table("significance", system="x", metric="chrf")
    publisher.client.log_metric(
        runs["x"], key := "significance/at/test/chrf/delta", 123, timestamp=1
    )
    assert publish(study)[1] == runs  # as the released version stored it
    assert runs_in_mlflow(Path())["x"][0][key] == row["delta"]
    study["systems"]["at"]["decode"] = {"beam": 2}
    with Inline(study) as run:
        Watcher(run.layout.settings).update()
    runs = runs_in_mlflow(Path())
    assert "at" not in runs and "chrf/test" in runs["x"][0]
    assert not any(
        key.startswith("significance") for metrics, _ in runs.values() for key in metrics
    )


def test_a_copy_of_linked_results_has_its_own_artifacts(study, publish):
    Path("results").symlink_to(Path("results").rename("../disk"))
    publish(study)
    Path("results").unlink()
    Path("results").symlink_to(other := shutil.copytree("../disk", "../other", symlinks=True))
    Inline(study).lock.release()
    places = [place for _, place in runs_in_mlflow(Path()).values()]
    assert places and all(place.is_relative_to(Path(other).resolve()) for place in places)


def test_another_judge_or_server_makes_its_scores_stale(study, monkeypatch):
    def question():
        with Inline(study | {"metrics": ["gemba"], "gemba": {"model": "m"}}) as run:
            assert LastRun.load(run.layout).rejudged == ["gemba"]
            return run.makers[run.layout.result("gemba")].step.settings

    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    first = question()
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:2/v1")
    assert question() != first


def test_a_model_that_the_store_has_lost_is_taken_back(study, monkeypatch):
    shutil.rmtree(RESULTS / "store")
    monkeypatch.setattr(Trainer, "update", None)
    assert made(study | {"shards": 2}).said.startswith("no setting calls for training")
    assert len(list(RESULTS.glob("store/training/*/model"))) == 3


def test_a_system_names_its_training_while_its_data_is_out_of_date(study):
    name = (RESULTS / "systems/at/journal.jsonl").resolve().parent.name
    said(study | {"bpe": {"merges": 10}})
    assert (RESULTS / "systems/at/training.txt").read_text() == f"{name}\n"


@pytest.mark.parametrize("folder", ["data/distilled/at", "systems/at/best", "systems/kd/model"])
def test_a_study_cannot_name_its_own_results(study, folder, capsys):
    files = {side: f"{RESULTS / folder}/{side}.txt" for side in ("source", "target")}
    made(study, RESULTS / "data/distilled/at")
    distilled, trained = {"method": "nat", "distil_from": files}, {"trained": str(RESULTS / folder)}
    study["systems"]["j"] = distilled if "data" in folder else trained
    with pytest.raises(SystemExit):
        Inline(study)
    assert "itself. Copy it elsewhere first." in capsys.readouterr().err


@pytest.mark.parametrize(
    "pattern",
    ["study.json", ".run.json", "store/receipts/*", "systems/*/model/model.json", "store/*/*/j*"],
)
def test_an_emptied_record_is_no_record(study, pattern):
    before = (RESULTS / "scores.tsv").read_text()
    for file in RESULTS.glob(pattern):
        file.write_text("")
    said(study | {"bpe": {"merges": 10}})
    made(study)
    assert (RESULTS / "scores.tsv").read_text() == before


def test_a_target_announces_only_the_trainings_that_it_needs(study):
    with Inline(study | {"seed": 2}) as run:
        for target, names in [
            (RESULTS / "data/distilled/at/target.txt", ["at"]),
            (Path("bpe"), []),
        ]:
            assert [line.split()[0] for line in run.news.text([target]).split("\n")[1:]] == names


def test_a_curve_that_arrives_late_leaves_the_scores_in_place(study, publish):
    publisher, runs = publish(study)
    assert publisher.curves("at", "FINISHED").info.run_id == runs["at"]
    assert "chrf/test" in runs_in_mlflow(Path())["at"][0]
