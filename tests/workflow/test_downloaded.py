"""A published study from an empty data folder to its scores."""

import pytest
from mirror import serving, sgml, tar, text, zipped
from sacrebleu.dataset import DATASETS
from studies import ROOT, Folder

from natlab.config.file import read_yaml
from natlab.data.read import read_lines
from natlab.data.synthetic import generate
from natlab.files import read_json

EUROPARL = "https://www.statmt.org/europarl/v7/ro-en.tgz"
SETIMES = "https://object.pouta.csc.fi/OPUS-SETIMES/v2/moses/en-ro.txt.zip"


def sides(name, pairs):
    """Short lines, since a test set must have its real number of them."""
    columns = zip(*generate(name, pairs, 1), strict=True)
    return [[" ".join(line.split()[:2]) for line in lines] for lines in columns]


@pytest.mark.slow
def test_wmt16_runs_from_its_downloads(tmp_path):
    study = Folder(tmp_path)
    tiny, published = study.study, read_yaml(ROOT / "config/wmt16-en-ro.yaml")
    study.study = published | {key: tiny[key] for key in ("bpe", "threads", "speed", "device")}
    study.study |= {
        "filter": {"language": False},
        "model": published["model"] | tiny["model"],
        "training": tiny["training"] | {"updates": 10},
        "systems": {"nat": published["systems"]["nat"] | {"decode": {"length_beam": 1}}},
        "baseline": "nat",
        "compare": [],
        "metrics": ["bleu_moses"],
    }
    study.results = tmp_path / "results/wmt16-en-ro"
    with serving(tmp_path / "corpora") as mirror:
        assert "wmt16-en-ro/train.ro.gz" in study.run("-n", **mirror.environment)
        assert not mirror.asked and not mirror.data.exists()

        en, ro = map(text, sides("europarl", 200))
        mirror.serve(EUROPARL, tar({"europarl-v7.ro-en.en": en, "europarl-v7.ro-en.ro": ro}))
        en, ro = map(text, sides("setimes", 100))
        mirror.serve(SETIMES, zipped({"SETIMES.en-ro.en": en, "SETIMES.en-ro.ro": ro}))
        for name in ("wmt16/dev", "wmt16"):
            dataset, test = DATASETS[name], sides(name, 1999)
            members = dict(zip(dataset.langpairs["en-ro"], map(sgml, test), strict=True))
            mirror.serve(dataset.data[0], tar(members), vouch=True)
        study.run(**mirror.environment)
        assert sorted(mirror.asked) == sorted(mirror.files)

    assert read_json(study.results / "data/corpora/train/filter.json")["read"] == 300
    assert list(read_lines(study.results / "data/tests/newstest2016/source.txt")) == test[0]
    assert len(list(read_lines(study.translation("nat", "newstest2016")))) == 1999
    assert ("nat", "newstest2016", "bleu_moses") in study.scores()


@pytest.mark.usefixtures("both_ways")
def test_the_compound_test_set_brings_cter(tmp_path, shared):
    study, test = Folder(tmp_path), {"test": {"download": "cognition-en-zh/cg-test"}}
    outputs = {"test": "$NATLAB_DATA/nat-vs-at/cognition-en-zh/dat-star.zh.gz"}
    study.study = {"name": "tiny", "source": "en", "target": "zh", "tests": test}
    study.study |= {"systems": {"dat-star": {"outputs": outputs}}, "metrics": ["chrf"]}
    study.run("results/tiny/scores.tsv", NATLAB_DATA=str(shared))
    assert round(study.scores()["dat-star", "test", "cter_instance"][0], 2) == 42.52
