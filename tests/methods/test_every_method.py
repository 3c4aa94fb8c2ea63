"""What holds for every method, in each of its forms."""

import operator
from copy import deepcopy
from dataclasses import replace

import pytest
import tiny
import torch
from costly import FAMILIES, quick_only
from recorder import RecordedGraphs
from torch.testing import assert_close

from natlab.data.vocabulary import FIRST_WORD
from natlab.engine.decode import Searcher
from natlab.engine.device import Runtime, open_runtime, ready
from natlab.engine.recording import CudaGraphs
from natlab.engine.saved import load_model, save_model
from natlab.methods import built_in

FORMS = [(name, {}) for name in tiny.TRAINED] + [
    ("nat", {"inputs": "uniform_copy"}),
    ("glat", {"inputs": "soft_copy"}),
    ("levenshtein", {"modern": True, "length_weight": 0.1}),
    ("cmlmc", {"modern": True}),
    *((name, {"dslp": True}) for name in ("glat", "ctc")),
    ("fertility", {"modern": True}),
    *((name, {"modern": True}) for name in ("at", "glat", "cmlm", "ctc", "dat")),
    ("heads", {"modern": True, "joint": True, "pieces": 16}),
    ("blocks", {"modern": True, "block": 3}),
    ("arf", {"fusion": "atten", "hidden_weight": 0.1, "leak_free": True}),
    ("arf", {"fusion": "merge", "inputs": "embeddings", "positional_attention": False}),
]
SEARCHES = [(name, options, {}) for name, options in FORMS] + [
    ("at", {}, {"beam": 1}),
    ("at", {"modern": True}, {"beam": 1}),
    ("nat", {}, {"length_beam": 1, "merge_repeats": True}),
    ("ctc", {}, {"beam": 3}),
    ("fertility", {}, {"fertilities": "argmax", "candidates": 3}),
    ("cmlm", {}, {"iterations": 3, "length_beam": 2}),
    ("arf", {"k": 40}, {"bypass": True}),
    ("arf", {"k": 0}, {}),
    ("diffusion", {"modern": True}, {"remask": "fallen", "iterations": 4}),
    *(("dat", {}, {"search": s}) for s in ("greedy", "viterbi", "joint_viterbi")),
    ("dat", {}, {"search": "beam", "beam": 4, "save_graph": True}),
    ("dat", {}, {"search": "beam", "beam": 4, "repeat_penalty": 2.0}),
    ("verify", {}, {"draft_length": 5}),
    ("verify", {"parents": {"draft": "ctc"}}, {"top": 3}),
    ("rerank", {}, {"beam": 4}),
    ("rerank", {"parents": {"draft": "cmlm"}}, {"candidates": 2, "iterations": 2}),
    ("rerank", {"parents": {"draft": "crf"}}, {"candidates": 2}),
    ("rerank", {"parents": {"draft": "fertility"}}, {"candidates": 3}),
]
every_form = pytest.mark.parametrize("name, options", FORMS, ids=str)
every_search = pytest.mark.parametrize("name, options, decode", SEARCHES, ids=str)
COSTLY = quick_only([*FAMILIES, "dat"], built_in())  # for the tests that take seconds


def loss_and_gradient(model, batch):
    weights = [p for p in model.parameters() if p.requires_grad]
    model.noise.passes.clear()
    terms = model.loss(batch)
    parts = torch.autograd.grad(terms["loss"], weights, materialize_grads=True)
    return terms, torch.cat([part.flatten() for part in parts])


@every_form
def test_padding_changes_neither_loss_nor_gradient(name, options, request):
    model = tiny.model(name, {"dropout": 0.2}, **options).train()
    examples = [*tiny.pairs(5), ([], []), ([FIRST_WORD], [FIRST_WORD])]
    plain = loss_and_gradient(model, tiny.batch(examples))
    request.getfixturevalue("fixed_shapes")
    bucketed = tiny.batch(examples + examples[:2], spare=3)
    bucketed = bucketed._replace(counted=torch.arange(9) < 7)

    assert plain[1].isfinite().all() and plain[1].any()
    assert_close(loss_and_gradient(model, bucketed), plain)


@every_form
def test_a_sentence_has_the_same_loss_alone_and_among_others(name, options):
    model, examples = tiny.model(name, **options), tiny.pairs(4)
    among = tiny.batch(examples)._replace(counted=torch.arange(4) == 0)
    assert_close(model.loss(among), model.loss(tiny.batch(examples[:1])))


@every_form
def test_gradient_matches_finite_differences(name, options):
    model, batch = tiny.model(name, **options), tiny.batch(tiny.pairs(3))
    weights = [p for p in model.parameters() if p.requires_grad]
    _, gradient = loss_and_gradient(model, batch)
    start, direction = torch.nn.utils.parameters_to_vector(weights), torch.randn_like(gradient)

    def loss_at(distance):
        torch.nn.utils.vector_to_parameters(start + distance * direction, weights)
        return model.loss(batch)["loss"]

    slope = (loss_at(1e-8) - loss_at(-1e-8)) / 2e-8
    assert_close(gradient @ direction, slope, rtol=1e-4, atol=1e-4)


@every_search
def test_output_is_words_whatever_the_batch(name, options, decode, request):
    model = tiny.model(name, **options)
    with torch.no_grad():  # the special and spare ids now have the highest scores somewhere
        for weight in (
            w for key, w in model.named_parameters() if key.endswith("embedding.weight")
        ):
            weight[:FIRST_WORD] *= 3
            weight[tiny.VOCABULARY :] *= 3
    sources = [[], [FIRST_WORD], [FIRST_WORD + 1] * 22, *tiny.sentences(8)]
    alone = tiny.translate(model, sources, batch_size=1, **decode)

    assert all(FIRST_WORD <= token < tiny.VOCABULARY for row in alone for token in row)
    assert all(alone) or name in ("ctc", "nmla")
    assert tiny.translate(model, sources, batch_size=7, **decode) == alone
    request.getfixturevalue("fixed_shapes")
    assert tiny.translate(model, sources, batch_size=64, **decode) == alone


@every_search
def test_nothing_is_read_back_to_the_host(name, options, decode):
    # A meta tensor has a shape and no values, so any read raises.
    model = tiny.model(name, {"dropout": 0.1, "decoder_layers": 1, "max_length": 8}, **options)
    model = model.float().to("meta")
    batch = tiny.batch([([7], [8, 9]), ([7, 8], [9])])
    batch = type(batch)(*(part.to("meta") for part in batch))
    if not decode and model.loss_is_capturable:
        assert loss_and_gradient(model.train(), batch)[0]["loss"].shape == ()
    with torch.no_grad():
        state = model.eval().start(batch.source, model.Decode(**decode))
        after = model.step(state, model.Decode(**decode), 16) if "done" in state else state
    assert {k: (v.shape, v.dtype) for k, v in after.items()} == {
        k: (v.shape, v.dtype) for k, v in state.items()
    }
    hypotheses = state["last"].numel() if name == "at" else 2
    for key, value in state.items():
        assert not value.dim() or len(value) == (hypotheses if key.startswith("cache") else 2)


def replaying():
    return Runtime(torch.device("cpu"), RecordedGraphs())


def on_cuda():
    runtime = open_runtime("cuda")
    graphs = CudaGraphs(runtime.device)  # of its own, so that its counts are this test's
    graphs.patience = 1
    return replace(runtime, graphs=graphs)


def replayed(model, sources, batch_size, runtime):
    """The translations of a third pass, in which every graph has been captured and checked."""
    searcher = Searcher(model, model.Decode(), runtime, batch_size)
    searcher(sources), searcher(sources)
    return [output.ids for output in searcher(sources)]


def assert_replayed(runtime):
    """Beyond the first replay of each graph, whose result is not the one that is used."""
    assert runtime.route() == "CUDA graphs"
    assert runtime.graphs.replayed > runtime.graphs.recorded > 0


RUNTIMES = [
    replaying,
    pytest.param(
        on_cuda,
        id="cuda",
        marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"),
    ),
]


@pytest.mark.parametrize("captured", RUNTIMES)
@pytest.mark.parametrize("name", quick_only([*FAMILIES, "dat"], tiny.TRAINED))
def test_captured_and_eager_training_agree(name, captured, tmp_path, fixed_shapes):
    plan, losses = tiny.blueprint(name, {"dropout": 0.1}), []
    graphs = captured()
    for folder, runtime in [("eager", replace(graphs, graphs=None)), ("captured", graphs)]:
        trainer = tiny.trainer(tmp_path / folder, plan, tiny.pairs(20), runtime, accumulate=2)
        for _ in range(6):
            trainer.update()
        losses.append(torch.stack([torch.stack(list(row.values())) for row in trainer.recent]))
    assert_close(losses[1], losses[0], rtol=2e-3, atol=2e-3)
    if trainer.master.loss_is_capturable:
        assert_replayed(graphs)


@pytest.mark.parametrize("captured", RUNTIMES)
@pytest.mark.parametrize("name", COSTLY)
def test_captured_and_eager_searches_agree(name, captured, fixed_shapes):
    runtime = captured()
    model, sources = tiny.model(name).to(runtime.device), tiny.sentences(11, 1, 6)
    eager = tiny.translate(model, sources, 4, replace(runtime, graphs=None))
    assert replayed(model, sources, 4, runtime) == eager
    assert_replayed(runtime)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("name", tiny.TRAINED)
def test_half_precision_follows_full_precision(name, precision, tmp_path):
    gradients = []
    for kind in ("fp32", precision):
        plain = {"glance_start": 0, "glance_end": 0} if name == "ctc" or "dat" in name else {}
        trainer = tiny.trainer(
            tmp_path, tiny.blueprint(name, **plain), tiny.pairs(8), precision=kind
        )
        trainer.update()
        gradients.append(trainer.optimiser.mean)
    # MgMO's samples turn on small differences, so only its scale is alike.
    assert 0.5 < gradients[1].norm() / gradients[0].norm() < 2
    assert name == "mgmo" or torch.cosine_similarity(*gradients, dim=0) > 0.97


@pytest.fixture(scope="module")
def memorised(tmp_path_factory):
    trained = {}

    def train(name):
        if name not in trained:
            parents = {role: train(parent) for role, parent in tiny.parents_of(name).items()}
            if name not in tiny.TRAINED:
                return tiny.assembled(name, **parents)
            options = {"updates": 300, "lr": 1e-2, "warmup": 20}
            if "init" in parents:  # fine-tuning
                options = {"updates": 60, "lr": 5e-4, "warmup": 0}
            if name == "arf":  # its length predictor cannot shape the frozen encoder
                options |= {"updates": 400, "lr": 3e-2}
            if name in ("insertion", "levenshtein"):  # they see each draft of a target rarely
                options |= {"updates": 800}
            options |= {"batch_tokens": 300, "schedule": "linear", "average": 1}
            plan, folder = tiny.blueprint(name), tmp_path_factory.mktemp(name)
            trained[name] = tiny.trainer(
                folder, plan, tiny.pairs(32), parents=parents, **options
            ).run()
        return trained[name]

    return train


@pytest.mark.parametrize("name", COSTLY)
def test_memorises_32_pairs(name, memorised):
    sources, targets = zip(*tiny.pairs(32), strict=True)
    # A wrong length can score well by its mean, so the length predictor decides alone.
    one_length = {"length_beam": 1} if hasattr(memorised(name).Decode, "length_beam") else {}
    assert tiny.translate(memorised(name), sources, **one_length) == list(targets)


@pytest.mark.parametrize("name", COSTLY)
def test_survives_saving_and_loading(name, memorised, codec, tmp_path):
    save_model(tmp_path / "model", memorised(name), codec, {})
    loaded, sources = load_model(tmp_path / "model"), tiny.sentences(20, seed=5)
    assert tiny.same_weights(loaded, memorised(name))
    assert tiny.translate(loaded, sources) == tiny.translate(memorised(name), sources)


@pytest.mark.parametrize("captured", RUNTIMES)
@pytest.mark.parametrize("name", COSTLY)
def test_a_gpu_search_gives_the_cpu_translations(name, captured, memorised, request):
    """In the precisions that reach Triton and fused attention, which float64 does not."""
    runtime, sources = captured(), [source for source, _ in tiny.pairs(32)]
    expected = tiny.translate(memorised(name), sources)
    request.getfixturevalue("fixed_shapes")
    for precision in ["fp32", "bf16", "auto"] if runtime.device.type == "cuda" else ["fp16"]:
        model = ready(deepcopy(memorised(name)), precision, runtime)
        found = replayed(model, sources, 32, runtime)
        assert sum(map(operator.ne, found, expected)) <= (precision != "fp32")
    assert_replayed(runtime)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("name", COSTLY)
def test_prepared_weights_give_the_plain_translations(name, precision, memorised):
    sources = [source for source, _ in tiny.pairs(32)] + tiny.sentences(30 * (precision == "fp32"))
    plain, model = memorised(name), ready(deepcopy(memorised(name)), precision, tiny.CPU)
    found, expected = (tiny.translate(network, sources) for network in (model, plain))
    assert sum(map(operator.ne, found, expected)) <= (2 if precision == "int8" else 0)

    # Rounding to 8 bits must show in the states, and nothing else may.
    source = tiny.padded(sources)
    with torch.no_grad():
        rounded, exact = (first_encoder(network)(source).states for network in (model, plain))
    error = (rounded - exact).norm() / exact.norm()
    assert 1e-4 < error < 0.1 if precision == "int8" else error < 1e-5


def first_encoder(model):
    parts = (part for part in model.modules() if "encoder" in dict(part.named_children()))
    return next(parts).encode


EXPORTED = [(name, {}, {}) for name in ("at", "cmlm")]  # each export takes seconds


@pytest.mark.parametrize("name, options, decode", quick_only(EXPORTED, SEARCHES), ids=str)
def test_compiled_search_equals_pytorch_on_real_sentences(name, options, decode, captions):
    sources, size = captions
    model = tiny.restless(name, size, **options)
    expected = tiny.translate(model, sources, **decode)
    searcher = tiny.compiled(model, 16, **decode)
    found = [output.ids for output in searcher(sources)]
    alone = [searcher([source])[0].ids for source in sources[:6]]

    assert searcher.route.name == "ONNX Runtime"
    assert len({token for row in expected for token in row}) > 10
    assert sum(map(operator.ne, found + alone, expected + expected[:6])) <= 1  # a near-tie


@pytest.mark.parametrize(
    "name, decode",
    quick_only([("at", {"beam": 1})], [("at", {"beam": 1}), ("at", {}), ("ctc", {})]),
    ids=str,
)
def test_compiled_int8_gives_the_memorised_translations(name, decode, memorised):
    sources, targets = zip(*tiny.pairs(32), strict=True)
    for batch_size in (1, 32):  # which have different products
        searcher = tiny.compiled(deepcopy(memorised(name)), batch_size, "int8", **decode)
        assert sum(o.ids != t for o, t in zip(searcher(sources), targets, strict=True)) <= 2
        assert searcher.route.name == "ONNX Runtime"


@pytest.mark.slow
def test_arf_leaves_its_parent_untouched(memorised):
    assert tiny.same_weights(memorised("arf").at, memorised("at"))
