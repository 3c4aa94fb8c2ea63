"""One study through the real Snakemake and MLflow, and then changes to it."""

import copy
import json
import os
import re
import shutil
import signal
import subprocess

import pytest
from history import everything, runs_in_mlflow
from studies import BIN, ROOT, Folder, wait_for

import natlab
from natlab.data.read import read_lines
from natlab.data.synthetic import generate
from natlab.engine.journal import read_journal, select
from natlab.files import digest, read_json, write_lines

AFTER_SCORING = {
    "repetition",
    "repetition_table",
    "scores",
    "significance",
    "lengths",
    "health",
    "report",
    "publish",
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("a study"))
    example = re.search(
        r"```python\n(.*?)```", (ROOT / "docs/adding-a-method.md").read_text(), re.S
    )[1]
    assert example.count("\n") < 60
    (folder.path / "refine.py").write_text(example)
    folder.study["train"] = folder.corpus(
        "train", generate("train", 300, 1) + generate("test", 5, 1)
    )
    folder.study["methods"] = ["refine.py"]
    folder.study["systems"] |= {
        "NAT* k=1": {"method": "nat", "distil_from": "at"},
        "refine": {"method": "refine", "options": {"second_weight": 0.5}, "decode": {"passes": 3}},
        "tuned": {"weights_from": "at", "tune": {"length_penalty": [0, 3], "beam": [1, 4]}},
        "arf": {"method": "arf", "parents": {"prefix": "at"}, "options": {"k": 9}},
        "theirs": {"outputs": {"test": "my data/test.target"}},
        "rough": {"outputs": {"test": "rough"}},
    }
    write_lines(folder.path / "rough", (line[4:] for _, line in generate("test", 20, 1)))
    folder.output = folder.run()
    shutil.copytree(folder.path, backup := tmp_path_factory.mktemp("backup") / "all", symlinks=True)
    return folder, backup


@pytest.fixture
def study(finished):
    """The finished study, as it was before any test changed it."""
    folder, backup = copy.deepcopy(finished)
    yield folder
    shutil.rmtree(folder.path)
    shutil.copytree(backup, folder.path, symlinks=True)


def trainings(study):
    return {path: path.read_text() for path in study.results.glob("store/training/*/journal.jsonl")}


def test_it_ends_with_the_table_and_the_report(study):
    assert re.search(r"theirs +outputs only +100.00▲ +100.00▲", study.output)
    assert re.search(r"NAT\* k=1 +distilled by at", study.output)
    assert "Report: results/tiny/report.html" in study.output
    assert read_json(study.results / "data/corpora/train/filter.json")["dropped"]["held_out"] == 5
    assert len(list(read_lines(study.results / "data/tests/test/source.txt"))) == 20
    assert 0 <= study.scores()["arf", "test", "prefix_finished"][0] <= 100


def test_progress_is_no_line_for_each_job(study):
    assert "Finished jobid" not in study.output and "steps (" not in study.output


def test_a_second_run_has_nothing_to_do(study):
    assert "Nothing to be done" in study.run()


@pytest.mark.parametrize("metric", ["bleu", "chrf"])
@pytest.mark.parametrize("system", ["at", "rough"])
def test_scores_equal_the_sacrebleu_commands(study, system, metric):
    command = [
        BIN / "sacrebleu",
        study.path / "my data/test.target",
        "-i",
        study.translation(system),
    ]
    theirs = json.loads(subprocess.check_output([*command, "-m", metric, "-w", "4"]))
    assert study.scores()[system, "test", metric] == (theirs["score"], theirs["signature"])
    assert system == "at" or 50 < theirs["score"] < 100


def translated(study, system, file, *flags):
    command = [BIN / "natlab", "translate", study.results / "systems" / system / "model", *flags]
    return subprocess.check_output(command, input=file.read_bytes())


def test_natlab_translate_gives_the_studys_translations(study):
    source, tuning = (
        study.path / "my data/test.source",
        read_json(study.results / "systems/tuned/tuning.json"),
    )
    for system in ("refine", "tuned"):
        assert translated(study, system, source) == study.translation(system).read_bytes()
    assert len(tuning["tried"]) == 4
    assert tuning["chosen"] == max(tuning["tried"], key=lambda trial: trial["bleu"])["decode"]
    chosen = [f"{key}={value}" for key, value in tuning["chosen"].items()]
    assert (
        translated(study, "at", source, "--set", *chosen) == study.translation("tuned").read_bytes()
    )


@pytest.mark.slow
def test_a_shortlist_reruns_decoding_but_no_distilling_and_the_command_takes_it(study):
    study.study["systems"] = {name: study.study["systems"][name] for name in ("at", "NAT* k=1")}
    study.study["inference"] = {"shortlist": 2}
    jobs = study.jobs()
    assert (jobs["shortlist"], jobs["translate"]) == (1, 2) and not {"train", "distil"} & set(jobs)
    study.run()
    model = natlab.load(study.results / "systems/at")
    sources = read_lines(study.path / "my data/test.source")
    assert model.translate(sources) == list(read_lines(study.translation("at")))
    assert model.translator(1, {}).searcher.route.search.lexicon.suggested.shape[1] == 3


def test_mlflow_holds_one_run_a_system(study):
    client, runs = study.mlflow()
    run = runs["NAT* k=1"]
    assert set(runs) == set(study.study["systems"])
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert (run.data.params["training.lr"], run.data.params["data"]) == ("0.02", "distilled by at")
    assert run.data.params["sha256.train"] != runs["at"].data.params["sha256.train"]
    assert run.data.params["sha256.valid"] == runs["at"].data.params["sha256.valid"]
    assert re.match("[0-9a-f]{40}", run.data.tags["mlflow.source.git.commit"])
    assert run.data.metrics["bleu/test"] == study.scores()["NAT* k=1", "test", "bleu"][0]
    assert [a.path for a in client.list_artifacts(run.info.run_id, "translations")] == [
        "translations/test.txt"
    ]
    assert "report.html" in [a.path for a in client.list_artifacts(run.info.run_id)]
    assert "model/weights.safetensors" in [
        a.path for a in client.list_artifacts(run.info.run_id, "model")
    ]


@pytest.mark.slow
def test_publishing_again_sends_nothing_twice(study):
    runs = study.mlflow()[1]
    study.run("-R", "publish")
    client, run = study.mlflow()[0], runs["NAT* k=1"]
    losses = select(read_journal(study.journal("NAT* k=1")), "loss")
    history = client.get_metric_history(run.info.run_id, "train/loss")
    assert [(m.step, m.value) for m in history] == [(e["update"], e["loss"]) for e in losses]
    assert len(client.get_metric_history(run.info.run_id, "bleu/test")) == 1
    assert len(study.mlflow()[1]) == len(runs)


@pytest.mark.slow
def test_a_new_beam_size_redoes_only_decoding_and_what_follows(study):
    study.study["systems"]["at"]["decode"] = {"beam": 2}
    jobs = study.jobs()
    assert (jobs["translate"], jobs["score"]) == (1, 2)
    assert set(jobs) <= {"translate", "score", *AFTER_SCORING}
    study.run()
    assert study.mlflow()[1]["at"].data.params["decode.beam"] == "2"


@pytest.mark.usefixtures("both_ways")
def test_how_jobs_run_is_no_reason_to_rerun_them(study):
    study.study |= {"threads": 2, "capture": False, "inference": {"batch_size": 3}}
    study.study["training"]["checkpoint_seconds"] = 5
    assert set(study.jobs()) <= {"report", "publish"}


@pytest.mark.usefixtures("both_ways")
def test_a_new_system_or_edited_method_trains_only_itself(study):
    study.study["systems"]["new"] = {"method": "nat", "distil_from": "at"}
    assert study.jobs()["train"] == 1 and "distil" not in study.jobs()
    with (study.path / "refine.py").open("a") as file:
        file.write("CHANGED = True\n")
    assert study.jobs()["train"] == 2


@pytest.mark.usefixtures("both_ways")
def test_a_new_test_set_hides_no_other_change(study):
    study.study["tests"]["late"] = study.corpus("late", 5)
    study.study["systems"]["refine"]["training"] = {"lr": 0.01}
    assert study.jobs()["train"] == 1


@pytest.mark.usefixtures("both_ways")
@pytest.mark.slow
def test_a_new_test_set_and_a_corpus_saved_again_retrain_nothing(study):
    before, kept = trainings(study), digest(study.results / "store/distilled")
    study.study["tests"]["late"] = study.corpus(
        "late", generate("train", 7, 1) + generate("late", 3, 1)
    )
    study.study["filter"]["held_out"] = ["test"]
    assert not {"split", "filter", "train", "distil"} & set(study.jobs())
    # Saved again as Windows would.
    file = study.path / "my data/train.source"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert "7 sources of the test set late are in the training data" in study.run()
    assert trainings(study) == before and digest(study.results / "store/distilled") == kept
    assert "7 of the 10 sources of late" in (study.results / "report.html").read_text()


def test_without_snakemakes_records_and_under_any_dates_just_what_changed_is_redone(study):
    shutil.rmtree(study.path / ".snakemake")
    for number, path in enumerate(sorted(study.results.rglob("*"))):
        os.utime(path, (date := 10**9 + number * 7919 % 1000, date), follow_symlinks=False)
    study.study["systems"]["refine"]["training"] = {"lr": 0.01}
    study.study["systems"]["at"]["decode"] = {"beam": 2}
    study.study["systems"]["rough"]["outputs"]["test"] = "my data/test.source"
    jobs = study.jobs()
    assert [jobs.pop(rule) for rule in ("train", "translate", "import_outputs")] == [1, 2, 1]
    assert set(jobs) == {"score", *AFTER_SCORING} and study.scores()


@pytest.mark.usefixtures("both_ways")
def test_a_forced_rule_is_followed_by_all_that_reads_it(study):
    assert set(study.jobs("-R", "score")) == {"score", "scores", "significance", "lengths"} | {
        "report",
        "publish",
    }


@pytest.mark.slow
def test_a_copy_leaves_the_original_alone_and_its_artifacts_open(study, tmp_path):
    held, other = everything(study.path), copy.copy(study)
    other.path = shutil.copytree(study.path, tmp_path / "copy", symlinks=True)
    other.move(tmp_path / "what? 100%41 #1")
    assert "Nothing to be done" in other.run()
    other.corpus("test", [(source, target[2:]) for source, target in generate("test", 20, 1)])
    other.run()
    assert everything(study.path) == held and list(tmp_path.iterdir()) == [other.path]
    assert other.scores()["rough", "test", "bleu"] != study.scores()["rough", "test", "bleu"]
    for _, artifacts in runs_in_mlflow(other.path).values():
        assert artifacts.is_relative_to(other.path)
        assert digest(artifacts / "tables/scores.tsv") == digest(other.results / "scores.tsv")


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_command_alone_stops_its_jobs_and_leaves_no_old_score(study, number):
    before = study.scores()
    study.study["systems"]["refine"]["training"] = {"updates": 10**6, "patience": 0}
    process = study.start()
    wait_for(lambda: any(e["update"] > 60 for e in read_journal(study.journal("refine"))), process)
    process.send_signal(number)
    output = process.communicate(timeout=200)[0]
    assert read_journal(study.journal("refine"))[-1]["event"] == "interrupted"
    assert re.search(r"\nrefine +raw +stopped at update", output) and "Traceback" not in output
    assert study.scores() == {key: row for key, row in before.items() if key[0] != "refine"}
    runs = study.mlflow()[1]
    assert runs["refine"].info.status == "KILLED" and "bleu/test" not in runs["refine"].data.metrics
    assert "bleu/test" in runs["at"].data.metrics


@pytest.mark.usefixtures("both_ways")
def test_a_changed_setting_starts_afresh_and_reverting_it_is_free(study):
    target = "results/tiny/systems/at/model"
    original, before = digest(study.path / target), trainings(study)
    study.study["training"]["updates"] = 20
    study.run(target)
    assert digest(study.path / target) != original and len(trainings(study)) == len(before) + 1
    assert not select(read_journal(study.journal("at")), "resumed")
    study.study["training"]["updates"] = 60
    study.run(target)
    assert digest(study.path / target) == original and before.items() <= trainings(study).items()


@pytest.mark.usefixtures("both_ways")
def test_twelve_shards_distil_in_order_with_a_brought_teacher(study):
    teacher = str(shutil.copytree(study.results / "systems/at/model", study.path / "teacher"))
    study.study |= {"name": "again", "shards": 12, "train": study.corpus("few", 125)}
    study.study["systems"] = {
        "old": {"trained": teacher},
        "nat": {"method": "nat", "distil_from": "old"},
    }
    study.run("results/again/data/distilled/old/target.txt")
    merged, source = (
        study.path / "results/again/data/distilled/old",
        study.path / "my data/few.source",
    )
    assert (merged / "source.txt").read_bytes() == source.read_bytes()
    assert (merged / "target.txt").read_bytes() == translated(study, "at", source)


@pytest.mark.usefixtures("both_ways")
def test_a_brought_corpus_gives_the_same_student_and_a_foreign_parent_is_refused(study):
    teacher = str(shutil.copytree(study.results / "systems/at/model", study.path / "teacher"))
    merged = shutil.copytree(study.results / "data/distilled/at", study.path / "elsewhere")
    files = {side: str(merged / f"{side}.txt") for side in ("source", "target")}
    study.study["filter"] |= {"length_ratio": False}
    study.study["systems"]["brought"] = {"method": "nat", "distil_from": files}
    student = study.journal("NAT* k=1").resolve()
    study.run("results/tiny/systems/brought/model")
    assert study.journal("brought").resolve() == student

    study.study["bpe"] = {"merges": 50}
    study.study["systems"] = {
        "old": {"trained": teacher},
        "x": {"method": "at", "parents": {"init": "old"}},
    }
    assert "has other BPE codes" in study.run("results/tiny/systems/x/model", fails=True)
