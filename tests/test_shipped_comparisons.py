"""The shipped studies compare like with like."""

import pytest
from studies import ROOT

from natlab.config import load_study
from natlab.data.downloads import DOWNLOADS

WITH_ARF = [path for path in sorted(ROOT.glob("config/*.yaml")) if "arf" in path.read_text()]


@pytest.mark.parametrize("path", WITH_ARF, ids=lambda path: path.stem)
def test_arf_stands_beside_a_greedy_parent_and_a_nat_that_decodes_as_it_does(path):
    study = load_study(path)
    for system in (system for system in study.systems.values() if system.method == "arf"):
        assert study.systems[system.training.parents["prefix"]].decode["beam"] == 1
    searches = [system.decode for system in study.systems.values() if system.method == "nat"]
    assert path.stem == "default" or {"length_beam": 1, "merge_repeats": True} in searches


def test_wmt21_validates_on_sentences_and_never_on_paragraphs_fetched_earlier():
    download = DOWNLOADS["wmt21-de-en/dev"]
    assert download.make.args == ("wmt19", "de-en")
    assert not any("/dev." in file.path for file in download.texts.values())
