"""`natlab.workbench`, on the examples of the manual."""

import re
import shlex
from contextlib import chdir
from pathlib import Path

import pytest
import tiny
import torch
from inline import Inline, made
from studies import ROOT, Folder

import natlab
from natlab.doctor import fast_path
from natlab.errors import UserError
from natlab.methods import built_in

PAGE = (ROOT / "docs/adding-a-method.md").read_text()
REFINE, CURRICULUM, SESSION = re.findall(r"```python\n(.*?)```", PAGE, re.S)
SOUND, FAULTY = re.findall(r"```text\n(.*?)```", PAGE, re.S)
LOSS, SEARCH = 'return {"loss": total}', 'return {"tokens": draft}'


def lay_out(path):
    (path / "refine.py").write_text(REFINE)
    (path / "curriculum.py").write_text(CURRICULUM)
    study = Folder(path).study | {"methods": ["refine.py", "curriculum.py"], "capture": False}
    study["training"] |= {"updates": 4, "label_smoothing": 0.2}
    study["systems"] |= {name: {"method": name} for name in ("refine", "curriculum")}
    study["systems"]["rerank"] = {"method": "rerank", "parents": {"draft": "at", "judge": "at"}}
    return study | {"shards": 1}


def ready_for(system, study):
    """Makes what the workbench asks for."""
    with Inline(study), pytest.raises(UserError, match="Run: natlab run study") as asked:
        natlab.workbench("study.yaml", system)
    made(study, *shlex.split(str(asked.value).partition("Run: ")[2])[3:])


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    with chdir(path := tmp_path_factory.mktemp("bench")):
        ready_for("refine", study := lay_out(path))
    return path, study


@pytest.fixture
def study(prepared, monkeypatch):
    monkeypatch.chdir(prepared[0])
    monkeypatch.setattr("natlab.engine.device._tune_cpu", lambda: None)  # it outlasts a test
    yield prepared[1]
    Path("refine.py").write_text(REFINE)


def test_the_documented_session_prints_what_the_manual_shows(study, capsys):
    before = torch.get_rng_state()
    exec(SESSION, names := {})
    assert capsys.readouterr().out == SOUND and torch.equal(torch.get_rng_state(), before)
    assert names["bench"].model.length.classifier.weight.grad.any()
    assert names["batch"].smoothing == pytest.approx(0.2) and names["bench"].model.training


def test_the_composed_example_follows_its_schedule_trains_and_lists(study):
    bench = natlab.workbench("study.yaml", "curriculum")
    assert bench.check(compiling=False)
    for progress, low, high in [(0.0, 0.2, 0.5), (1.0, 1, 1)]:
        batch = bench.batch(progress)
        _, masked = bench.model.objective.inputs(bench.model, batch, None)
        assert low <= masked.sum() / (batch.lengths - 2).sum() <= high

    made(study, folder := "results/tiny/systems/curriculum/model")
    model, line = natlab.load(folder), Path(study["valid"]["source"]).read_text().split("\n")[0]
    assert model.nbest(line, iterations=2)[0].text == model.translate(line, iterations=2)
    with pytest.raises(UserError, match="a probability"):
        model.score(line, line)


def test_an_assembly_waits_for_its_parents_and_has_only_a_search(study):
    ready_for("rerank", study)
    verdict = natlab.workbench("study.yaml", "rerank").check(compiling=False)
    assert str(verdict) == "search captured: yes"
    with pytest.raises(UserError, match="Did you mean 'refine'"):
        natlab.workbench("study.yaml", "refin")


@pytest.mark.parametrize(
    "old, new, said",
    [
        (LOSS, 'return {"loss": total / words.sum().item()}', re.escape(FAULTY)),
        (LOSS, 'return {"loss": losses[words].mean()}', "loss captured: no. refine.py, line 42"),
        (LOSS, 'return {"loss": total * torch.rand(())}', "line 42: it draws from PyTorch's"),
        (LOSS, 'return {"loss": total * total.new_tensor(2)}', "line 42: it copies values"),
        (SEARCH, 'return {"tokens": draft[:, : lengths.max()]}', "search captured: no.*line 50"),
        ("Decode = Decode", "capturable = False", "`capturable` is False"),
    ],
)
def test_the_check_names_the_line_in_the_way(study, old, new, said):
    Path("refine.py").write_text(REFINE.replace(old, new) + "import torch\n")
    verdict = natlab.workbench("study.yaml", "refine").check(compiling=False)
    assert not verdict and re.search(said, str(verdict) + "\n")


@pytest.mark.slow
def test_a_branch_on_a_size_is_captured_but_not_compiled(study):
    branch = 'return {"tokens": draft if len(draft) > 1 else draft * 0}'
    Path("refine.py").write_text(REFINE.replace(SEARCH, branch))
    *captured, compiled = natlab.workbench("study.yaml", "refine").check().obstacles.values()
    assert captured == [None, None] and compiled.startswith("refine.py, line 50: it branches")


def test_a_plain_mistake_raises_its_own_error(study):
    Path("refine.py").write_text(REFINE.replace(LOSS, "return totl"))
    with pytest.raises(NameError, match="totl"):
        natlab.workbench("study.yaml", "refine").check()


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in())
def test_the_check_passes_every_built_in_method(name):
    model = tiny.model(name, {"dropout": 0.1, "decoder_layers": 1, "max_length": 8})
    batch = tiny.batch([([7], [8, 9]), ([7, 8], [9])])
    batch = type(batch)(*(part.float() if part.is_floating_point() else part for part in batch))
    verdict = fast_path.check(model, batch, model.Decode(), compiling=False)
    assert set(verdict.obstacles.values()) <= {None, fast_path.DECLARED}, verdict
