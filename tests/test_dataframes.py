"""`natlab.results`."""

import subprocess
import sys
from pathlib import Path

import pytest
from inline import made

import natlab
from natlab.dataframes import Tables
from natlab.errors import UserError
from natlab.files import write_lines
from natlab.tables import COLUMNS, write_table

NAMES = ["1.10", "NA", "1e-3", "null", "007"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A study's results, renamed and without its texts."""
    project = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project)
        write_lines(Path("ref"), ["a b c d e"])
        systems = {name: {"outputs": {"2016": "ref"}} for name in NAMES}
        study = {"name": "s", "source": "qaa", "target": "qab", "systems": systems}
        made(study | {"tests": {"2016": {"target": "ref"}}})
    return (project / "results/s").rename(tmp_path_factory.mktemp("elsewhere") / "moved")


def test_names_stay_text_and_numbers_are_numbers(folder):
    tables = natlab.results(str(folder))
    bleu = tables.scores.query("metric == 'bleu' and test == '2016'")
    assert list(bleu.system) == NAMES and list(bleu.value) == [100.0] * len(NAMES)
    assert set(tables.significance.baseline) == {"1.10"}
    assert tables.significance.low.dtype == float and tables.significance.low.isna().all()
    assert tables.health["count"].dtype == tables.lengths.sentences.dtype == int


def test_every_table_is_declared_and_keeps_its_columns_when_empty(tmp_path):
    assert set(Tables.__annotations__) == set(COLUMNS)
    for name in COLUMNS:
        write_table(tmp_path / f"{name}.tsv", [])
    tables = natlab.results(tmp_path)
    for name, (labels, numbers, notes) in COLUMNS.items():
        assert list(getattr(tables, name)) == labels + numbers + notes


def test_what_is_not_there_is_named(folder, tmp_path):
    with pytest.raises(AttributeError, match=r"no table 'score'\. Did you mean 'scores'"):
        natlab.results(folder).score  # noqa: B018
    with pytest.raises(UserError, match="not a study's folder"):
        natlab.results(folder.parent)
    write_lines(tmp_path / "scores.tsv", ["system\tvalue", "at"])
    with pytest.raises(UserError, match=r"scores\.tsv is damaged"):
        natlab.results(tmp_path)


def test_reading_changes_nothing_in_the_process(folder):
    code = """if True:
        import logging, os, signal, sys, warnings, pandas
        def state():
            handlers = list(map(signal.getsignal, signal.Signals))
            lists = [logging.root.handlers, warnings.filters, sys.path]
            return dict(os.environ), os.getcwd(), handlers, list(map(list, lists))
        before = state()
        import natlab
        natlab.results(sys.argv[1]).scores
        assert state() == before and "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code, folder], check=True)
