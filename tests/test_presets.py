import pytest
import tiny

from natlab.config import Study
from natlab.config.presets import PRESETS
from natlab.data.options import TextOptions
from natlab.driver.upgrade import upgrade
from natlab.engine.saved import save_model
from natlab.errors import UserError
from natlab.files import write_json


def study(**settings):
    tests, systems = {"test": {}}, {"theirs": {"outputs": {"test": __file__}}}
    given = {"name": "s", "source": "de", "target": "en", "tests": tests, "systems": systems}
    return Study(given | settings)


def test_a_preset_lies_under_the_studys_own_settings(monkeypatch):
    monkeypatch.setitem(PRESETS, "modern", {"bpe": {"merges": 7}, "filter": {"max_words": 9}})
    assert study().entry.preset == "modern"
    assert study().entry.bpe.merges == study(bpe=None).entry.bpe.merges == 7
    assert study(bpe={"merges": 8}).entry.bpe.merges == 8
    assert study(filter={"copied": False}).entry.filter.max_words == 9
    assert study(preset="classic").entry.bpe.merges == 32000


def test_the_tokeniser_follows_the_preset():
    assert study().languages.text.tokeniser == "exact"
    assert study(text={"lowercase": True}).languages.text.tokeniser == "exact"
    assert study(preset="classic").languages.text == TextOptions()
    assert study(preset="classic", text={"tokeniser": "exact"}).languages.text.tokeniser == "exact"


def test_a_stored_model_keeps_its_tokeniser_in_any_study(codec, tmp_path):
    save_model(tmp_path / "old", tiny.model("at"), codec, {})
    given = {"systems": {"old": {"trained": str(tmp_path / "old")}}}
    given["tests"] = {"test": {"source": __file__}}
    assert study(**given).languages.text.tokeniser != codec.languages.text.tokeniser
    with pytest.raises(UserError, match="the model is for"):
        study(**given, text={"lowercase": True})


def test_results_from_before_presets_name_the_line_that_keeps_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = {"synthetic": 5}
    given = {"train": text, "valid": text, "tests": {"test": text}}
    given["systems"] = {"at": {"method": "at"}}
    write_json(study().layout.settings, {"format": 1})
    for preset in ({}, {"preset": "classic"}, {"preset": "modern"}):
        upgrade(study(**given, **preset), whole=False)
        assert ("`preset: classic`" in capsys.readouterr().err) == (not preset)


@pytest.mark.parametrize("preset", ["new", None, ["modern"]])
def test_an_unknown_preset_is_refused(preset):
    with pytest.raises(UserError, match="preset: input should be 'modern' or 'classic'"):
        study(preset=preset)


def test_the_rate_follows_the_width_unless_it_is_given():
    def rate(**settings):
        text = {"synthetic": 5}
        given = {"train": text, "valid": text, "tests": {"test": text}}
        return (
            study(**given, systems={"at": {"method": "at"}}, **settings).trainings["at"].training.lr
        )

    assert (rate(), rate(model={"dim": 128}), rate(training={"lr": 1e-3})) == (3.5e-3, 7e-3, 1e-3)
    assert rate(preset="classic") == rate(training={"optimiser": "adamw"}) == 5e-4
