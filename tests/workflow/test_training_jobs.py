"""Several processes, longer runs and several seeds, through the real command."""

import re
from statistics import fmean, stdev

import pytest
from safetensors.torch import load_file
from scipy.stats import ttest_ind
from studies import Folder
from torch.testing import assert_close

from natlab.engine.journal import read_journal, select
from natlab.tables import read_table


def models(*systems):
    return [f"results/tiny/systems/{system}/model" for system in systems]


@pytest.mark.slow
def test_two_processes_make_the_updates_of_one(tmp_path):
    study = Folder(tmp_path)
    study.study["training"] |= {"updates": 12, "lr": 1e-3}
    kinds = {
        "dealt": {"method": "glat", "training": {"accumulate": 2}},  # each takes a whole batch
        "cut": {"method": "at", "model": {"dropout": 0}},  # each takes half the rows
    }
    study.study["systems"] = {name: entry | {"gpus": 2} for name, entry in kinds.items()}
    for name, entry in kinds.items():  # other `patience`, or the store would have it already
        training = entry.get("training", {}) | {"patience": 99}
        study.study["systems"][f"{name}-alone"] = entry | {"training": training}
    study.run(*models(*study.study["systems"]))

    assert read_journal(study.journal("cut"))[0]["device"].startswith("2 x cpu")
    assert study.weights("dealt") == study.weights("dealt-alone")
    cut, alone = (
        load_file(tmp_path / folder / "weights.safetensors")
        for folder in models("cut", "cut-alone")
    )
    # Not the biases: one on keys has no gradient but rounding, which Adam magnifies.
    assert_close(
        *([w for w in side.values() if w.dim() == 2] for side in (cut, alone)), atol=2e-5, rtol=0
    )

    study.study["systems"]["cut"]["gpus"] = 1
    assert "train" not in study.jobs(*models("cut"))
    study.study["systems"]["dealt"] |= {"training": {"lr": 1000}}
    assert "natlab: Training diverged by update" in study.run(*models("dealt"), fails=True)


@pytest.mark.slow
def test_raising_updates_continues_a_finished_system(tmp_path):
    study = Folder(tmp_path)
    study.run(*models("at"))
    study.study["training"]["updates"] = 120
    study.study["systems"]["fresh"] = {"method": "at", "training": {"patience": 99}}
    study.run(*models("at", "fresh"))
    events = read_journal(study.journal("at"))
    assert [e["update"] for e in select(events, "resumed")] == [60] and events[0]["updates"] == 120
    assert [e["update"] for e in select(events, "validation")] == [30, 60, 90, 120]
    assert not select(read_journal(study.journal("fresh")), "resumed")
    assert study.weights("at") == study.weights("fresh")


@pytest.mark.slow
def test_seeds_repeat_the_training_and_show_its_noise(tmp_path):
    study = Folder(tmp_path)
    study.study |= {"shards": 1, "metrics": ["chrf"]}
    study.study["systems"] |= {
        "greedy": {"weights_from": "at", "decode": {"beam": 1}},
        "ctc": {"method": "ctc", "distil_from": "at"},
        "verify": {"method": "verify", "parents": {"draft": "ctc", "judge": "at"}},
        "human": {"outputs": {"test": "my data/test.target"}},
    }
    study.study["baseline"] = "greedy"
    study.run(*models("at"))
    study.study["seeds"] = [1, 5]
    assert study.jobs()["train"] == 3
    output, scores = study.run(), study.scores()

    def each(system):
        return [scores[name, "test", "chrf"][0] for name in (system, f"{system}@seed=5")]

    assert study.weights("at") != study.weights("at@seed=5")
    assert (study.results / "data/distilled/at@seed=5").exists()
    assert each("verify") == each("greedy") and ("human@seed=5", "test", "chrf") not in scores
    assert scores["verify@seed=5", "test", "at_passes"][0] >= 1
    spread = {
        r["system"]: r for r in read_table(study.results / "seeds.tsv") if r["metric"] == "chrf"
    }
    expected = [2, fmean(each("ctc")), stdev(each("ctc"))]
    assert [spread["ctc"][k] for k in ("seeds", "mean", "sd")] == pytest.approx(expected, abs=1e-3)
    gaps = {
        r["system"]: r for r in read_table(study.results / "seed_gaps.tsv") if r["metric"] == "chrf"
    }
    welch = ttest_ind(each("ctc"), each("greedy"), equal_var=False).pvalue
    assert gaps["ctc"]["p"] == pytest.approx(welch, abs=1e-3)
    assert re.search(r"\nverify .* ± [\d.]+≈", output) and re.search(r"\nhuman .*100.00▲", output)
    assert "Each seed on test" in (study.results / "report.html").read_text()
    runs = study.mlflow()[1]
    assert runs["ctc@seed=5"].data.params["seed"] == "5"
    assert runs["verify@seed=5"].data.params["parents.judge"] == "at@seed=5"
