"""The compiled route: when it is taken, what is kept of it, and what falls back to PyTorch."""

import re
from dataclasses import replace

import pytest
import tiny
import torch
from studies import ROOT
from torch.testing import assert_close

from natlab.engine.compiled import export
from natlab.engine.compiled.weights import with_weights
from natlab.engine.decode import Searcher
from natlab.engine.device import PLAIN, Runtime, ready
from natlab.engine.route import COMPILED
from natlab.methods import find_method

SOURCES = [[], *tiny.sentences(12, 1, 20)]
OWN = """import torch
from natlab.methods.base import Method
class Own(Method):
    def start(self, source, decode):
        tokens = self.embedding.best(self.encode(source).states, source > 2)[1]
        tokens = tokens[torch.arange(len(source))] * (source > 2)
        {line}
        return {{"tokens": tokens}}
"""


def ids(searcher, sources=SOURCES):
    return [output.ids for output in searcher(sources)]


def own(folder, line="pass", code=OWN):
    (folder / "own.py").write_text(code.format(line=line) if code is OWN else code)
    method = find_method(str(folder / "own.py"))
    torch.manual_seed(0)
    return replace(tiny.blueprint("at"), method=method, options=method.Options()).build().eval()


@pytest.fixture
def exports(monkeypatch, tmp_path):
    """The searches that get exported, from an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    real, seen = export.export_search, []
    monkeypatch.setattr(export, "export_search", lambda search: seen.append(search) or real(search))
    return seen


def test_the_documented_method_compiles(tmp_path):
    code, *_ = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/adding-a-method.md").read_text(), re.S
    )
    model = own(tmp_path, code=code)
    expected, searcher = tiny.translate(model, SOURCES), tiny.compiled(model, 5)
    assert ids(searcher) == expected and searcher.route.name == COMPILED


def test_one_export_serves_other_weights_and_int8_but_not_other_code(tmp_path, exports):
    first = ids(tiny.compiled(own(tmp_path)))
    other = own(tmp_path)
    other.encoder.norm.weight.detach().neg_()
    expected = tiny.translate(other, SOURCES)
    assert ids(tiny.compiled(other)) == expected != first
    ids(tiny.compiled(own(tmp_path), precision="int8"))
    assert len(exports) == 1

    flipped = ids(tiny.compiled(own(tmp_path, "tokens = tokens.flip(1)")))
    assert flipped == [row[::-1] for row in first] and len(exports) == 2


@pytest.mark.slow
def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, exports, monkeypatch):
    expected = ids(tiny.compiled(own(tmp_path)))
    (graph,) = (tmp_path / "cache").rglob("*.onnx")
    graph.write_bytes(graph.read_bytes()[:-40])
    assert ids(tiny.compiled(own(tmp_path))) == ids(tiny.compiled(own(tmp_path))) == expected
    assert len(exports) == 2

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own.py"))
    searcher = tiny.compiled(own(tmp_path))
    assert ids(searcher) == expected and searcher.route.name == COMPILED


def test_a_few_sentences_wait_for_no_export_but_use_one_that_is_there(tmp_path, exports):
    runtime = Runtime(torch.device("cpu"), compile_after=20)
    model = ready(own(tmp_path), "fp32", runtime)
    first, second = (Searcher(model, model.Decode(), runtime) for _ in "ab")
    routes = [ids(searcher) and searcher.route.name for searcher in (first, first, second)]
    assert routes == [PLAIN, COMPILED, COMPILED] and len(exports) == 1


@pytest.mark.slow
def test_a_large_model_in_fp32_is_compiled_only_for_single_sentences_of_at(tmp_path, monkeypatch):
    monkeypatch.setattr("natlab.engine.route.LARGE", 0)
    at, other = tiny.compiled(tiny.restless("at", tiny.VOCABULARY)), tiny.compiled(own(tmp_path))
    calls = [(at, SOURCES), (at, SOURCES[1:2]), (at, SOURCES), (other, SOURCES[1:2])]
    calls.append((tiny.compiled(own(tmp_path), precision="int8"), SOURCES))
    routes = [ids(searcher, sources) and searcher.route.name for searcher, sources in calls]
    assert routes == [PLAIN, COMPILED, PLAIN, PLAIN, COMPILED]


def test_an_export_for_int8_is_checked_against_the_unrounded_weights(tmp_path, exports):
    searcher = tiny.compiled(own(tmp_path), precision="int8")
    searcher.model.embedding.weight.prepared.product = lambda hidden: hidden.repeat(1, 2)
    assert ids(searcher) and searcher.route.name == COMPILED


def test_weights_that_still_train_are_never_compiled(tmp_path):
    model = own(tmp_path)
    searcher = Searcher(model, model.Decode(), Runtime(torch.device("cpu"), compile_after=0))
    assert ids(searcher) and searcher.route.name == PLAIN


@pytest.mark.parametrize(
    "line, reason",
    [
        ("tokens = tokens if (tokens > 9).any() else tokens * 0", "own.py, line 7"),
        ("tokens = torch.tensor(tokens.numpy())", "own.py, line 7"),
        ("tokens = tokens if source.shape[1] < 21 else tokens.flip(1)", "line 7: it branches"),
        ("tokens = tokens if source.shape[1] % 2 else tokens.flip(1)", "."),
        ("tokens = tokens if source.numel() < 60 else tokens.flip(1)", "line 7: it branches"),
        ("tokens = tokens + torch.compiler.is_exporting()", "does not give"),
        ("tokens = torch.stack([tokens[n] for n in range(len(tokens))])", "."),
    ],
)
def test_what_cannot_be_exported_runs_as_it_did_and_says_so(
    tmp_path, exports, line, reason, caplog
):
    expected = tiny.translate(own(tmp_path, line), SOURCES, batch_size=3)
    for _ in range(2):
        searcher = tiny.compiled(own(tmp_path, line), 3)
        assert ids(searcher) == expected
        assert re.match(rf"PyTorch \(not compiled: .*{reason}", searcher.route.name)
    assert len(exports) == 1 and "cannot be compiled" in caplog.text


@pytest.mark.slow
def test_a_size_that_the_export_took_for_fixed_goes_to_pytorch(tmp_path):
    code = OWN.replace("return {{", "done = source[:, 0] < 0\n        return {{'done': done, ")
    code = code.format(line="tokens = F.pad(tokens, (0, -source.shape[1] % 20))")
    code = "import torch.nn.functional as F\n" + code
    code += "    def step(self, state, decode, horizon): return state | {'done': ~state['done']}"
    model = own(tmp_path, code=code)
    sources, searcher = [[7] * 22, [8]], tiny.compiled(model)
    assert ids(searcher, sources[1:]) and searcher.route.name == COMPILED
    assert ids(searcher, sources) == tiny.translate(model, sources)
    assert "ONNX Runtime failed" in searcher.route.name


def test_a_helper_module_counts_as_the_methods_code(tmp_path):
    (tmp_path / "my_helper.py").write_text("def turn(tokens): return tokens.flip(1)")
    model = own(tmp_path, code="from my_helper import turn\n" + OWN.format(line="pass"))
    name = type(model).__module__
    assert tiny.compiled(model).route.search.own_modules() == {name, f"{name}.my_helper"}


@pytest.fixture(scope="module", params=[1, pytest.param(5, marks=pytest.mark.slow)])
def at(request):
    searcher = tiny.compiled(tiny.restless("at", tiny.VOCABULARY), beam=request.param)
    searcher.route.expect(1)
    return searcher


def test_a_step_copies_no_cache(at):
    state = at.route.start(tiny.padded(SOURCES[:4]))
    caches = {name: t.data_ptr() for name, t in state.items() if name.startswith("cache")}
    assert len(set(caches.values())) == 2
    for horizon in (1, 2, 3):
        state = at.route.step(state, horizon)
        assert {name: state[name].data_ptr() for name in caches} == caches
    assert all(state[name][:, :, 2].any() and not state[name][:, :, 3].any() for name in caches)


def test_int8_leaves_no_large_product_in_fp32_and_greedy_takes_no_softmax(at):
    step = at.route.sessions.graphs.models[1]
    for alone in (False, True):
        kinds = [
            node.op_type for node in with_weights(step, at.route.search, True, alone).graph.node
        ]
        greedy = at.decode.beam == 1
        assert kinds.count("MatMulNBits" if alone and greedy else "DynamicQuantizeMatMul") == 7
        assert "MatMul" not in kinds and greedy != ("LogSoftmax" in kinds) == ("TopK" in kinds)


def test_sums_of_logarithms_keep_very_small_terms():
    import onnxruntime

    from natlab.engine.compiled.operators import OPERATORS

    class Sums(torch.nn.Module):
        def forward(self, values):
            sums = values.logcumsumexp(1), values.logaddexp(values.flip(1))
            return torch.cat([*sums, values.logsumexp(1)[:, None]], 1)

    values = torch.randn(2, 40, 3) + 9 * torch.arange(40)[:, None] - 900
    values[0, :5] = values[1, :, 0] = -torch.inf
    program = torch.onnx.export(
        Sums().eval(),
        (values,),
        opset_version=24,
        custom_translation_table=OPERATORS,
        verbose=False,
    )
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    assert_close(torch.from_numpy(session.run(None, {"values": values.numpy()})[0]), Sums()(values))
