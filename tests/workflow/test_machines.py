"""Which jobs get a GPU, which start torch, and that every shipped study is sound."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from in_process import planned
from studies import BIN, ROOT, Folder

from natlab.config.file import read_yaml
from natlab.stages.base import Place
from natlab.stages.gpus import claim_cards, places_on


@pytest.fixture
def with_cards(tmp_path):
    study = Folder(tmp_path)
    study.study |= {"device": "auto", "jobs_per_gpu": 3, "speed": True}
    study.study["systems"]["nat"] = {"method": "nat", "distil_from": "at"}
    return study, {"CUDA_VISIBLE_DEVICES": "98,99"}


def test_only_model_jobs_ask_for_a_gpu(with_cards):
    study, cards = with_cards
    jobs = re.findall(r"^rule (\w+):.*?resources: (.*?)$", study.run("-n", **cards), re.M | re.S)
    assert {rule for rule, resources in jobs if "gpu=1" in resources} == {
        "train",
        "distil",
        "translate",
    }
    assert {rule for rule, resources in jobs if "gpu=6" in resources} == {"speed"}


@pytest.mark.slow
def test_they_fail_at_once_without_one(with_cards):
    study, cards = with_cards
    output = study.run(fails=True, **cards)
    assert re.search(r"Provided resources: gpu=\D*6", output) and "This job needs the GPU" in output


def test_jobs_spread_over_the_cards_before_sharing_one(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    given = []
    for count in (4, 1):
        with ExitStack() as jobs:
            for _ in range(count):
                jobs.enter_context(claim_cards(Place(cards=["a", "b"], jobs_per_gpu=2)))
                given.append(os.environ["CUDA_VISIBLE_DEVICES"])
    assert given == ["a", "b", "a", "b", "a"]


@pytest.mark.parametrize(
    "mebibytes, places",
    [("8192", 1), ("16384", 1), ("24564", 2), ("81559 24564", 2), ("81559", 4), ("[N/A]", 4)],
)
def test_jobs_on_a_card_follow_its_memory(mebibytes, places, monkeypatch, tmp_path):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nset -f\nprintf '%s\\n' {mebibytes}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert places_on(["0", "1"], most=4, gigabytes=10) == places


@pytest.mark.slow
def test_only_model_jobs_import_torch(tmp_path):
    study = Folder(tmp_path)
    report = "lambda: 'torch' in sys.modules and print('torch in', sys.argv[1])"
    spy = f"import atexit, sys\natexit.register({report})"
    (tmp_path / "sitecustomize.py").write_text(spy)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    output = study.run(PYTHONPATH=path)
    # Jobs that translate are forked from a process that has it.
    assert set(re.findall(r"torch in (\w+)", output)) == {"run", "train"}

    study.study = {key: study.study[key] for key in ("source", "target", "tests")}
    study.study |= {"name": "b", "systems": {"x": {"outputs": {"test": "my data/test.target"}}}}
    output = study.run(PYTHONPATH=path)
    assert "100.00" in output and "torch in" not in output


@pytest.mark.slow
def test_eight_publishers_meet_an_empty_database(tmp_path):
    study = Folder(tmp_path)
    study.study["systems"] = {
        f"s{n}": {"outputs": {"test": "my data/test.target"}} for n in range(8)
    }
    study.run("results/tiny/report.html")
    command = [sys.executable, "-m", "natlab.stages", "publish.Publish"]
    command.append("results/tiny/jobs/publish.json")
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: subprocess.call(command, cwd=tmp_path), range(8))) == {0}
    client, runs = study.mlflow()
    assert len(runs) == 8 and {e.name for e in client.search_experiments()} == {"Default", "tiny"}


@pytest.fixture(params=sorted((ROOT / "config").glob("*.yaml")), ids=lambda file: file.stem)
def config(request, monkeypatch):
    if "$NATLAB_DATA" in request.param.read_text():
        monkeypatch.setenv("NATLAB_DATA", str(request.getfixturevalue("shared")))
    return request.param


def test_shipped_studies_can_be_planned(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outputs = [path for task in planned(config) for path in task.step.outputs]
    assert {path.parts[:2] for path in outputs} == {("results", config.stem)}


@pytest.mark.slow
def test_shipped_studies_pass_a_dry_run(config, tmp_path):
    command = [BIN / "snakemake", "-s", ROOT / "workflow/Snakefile", "-n", "--configfile", config]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert read_yaml(config)["name"] == config.stem
    assert set(re.findall(r"results/([\w-]+)/", output)) == {config.stem}


@pytest.mark.slow
def test_a_dry_run_of_40_systems_and_200_shards_plans_each_shard_once(tmp_path):
    study = Folder(tmp_path)
    study.study["shards"] = 200
    study.study["systems"] |= {
        f"nat-{n}": {"method": "nat", "distil_from": "at", "model": {"ffn": n}}
        for n in range(1, 40)
    }
    jobs = study.jobs()
    assert [jobs[rule] for rule in ("train", "filter", "distil", "encode")] == [40, 200, 200, 400]
