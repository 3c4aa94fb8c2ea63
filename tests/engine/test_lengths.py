"""Outputs are as long as the corpus's targets, however far that is from their sources."""

from dataclasses import replace

import pytest
import tiny

from natlab.data.shards import Corpus, write_shard
from natlab.data.vocabulary import FIRST_WORD
from natlab.engine.fitting import fitted_lengths

SHAPE = {"max_length": 400, "decoder_layers": 1}


def pair(source, target):
    return [FIRST_WORD] * source, [FIRST_WORD + 1 + n % 2 for n in range(target)]


@pytest.mark.parametrize(
    "name, source, target",
    [*((name, 321, 18) for name in ("nat", "glat", "cmlm", "mgmo", "arf")), ("nat", 18, 321)],
)
def test_predicted_lengths_fit_the_data(tmp_path, name, source, target):
    plan, examples = tiny.blueprint(name, SHAPE), [pair(source, target)]
    model = tiny.trainer(tmp_path, plan, examples, updates=12, lr=0.02, warmup=0).run()
    memory = model.encode(tiny.padded([examples[0][0]]))
    assert model.length.likeliest(memory, 1).item() == target + 2
    if name == "nat":
        assert len(*tiny.translate(model, [examples[0][0]], length_beam=1)) == target


def test_an_autoregressive_search_may_be_as_long_as_the_targets(tmp_path):
    plan = tiny.blueprint("at", SHAPE)
    model = tiny.trainer(tmp_path, plan, [([7], [8] * 60)], updates=10).run()
    assert len(*tiny.translate(model, [[7]], beam=1)) >= 60


@pytest.mark.parametrize(
    "unusual, count, raised",
    [
        (pair(138, 10), 100, {}),
        (pair(139, 10), 100, {"length_offset": 144}),
        (pair(130, 257), 100, {}),
        (pair(130, 258), 100, {"length_offset": 144}),
        (pair(5, 22), 100, {}),
        (pair(5, 23), 100, {"length_slack": 16}),
        (pair(5, 300), 1, {}),  # a stray pair
        (pair(5, 399), 100, {}),  # over max_length, and so never learnt
    ],
)
def test_only_a_corpus_that_needs_it_changes_the_network(tmp_path, unusual, count, raised):
    write_shard(tmp_path / "shard", tiny.pairs(400) + [unusual] * count)
    assert fitted_lengths(tiny.blueprint("nat", SHAPE), Corpus([tmp_path / "shard"])) == raised


def test_a_child_predicts_the_lengths_of_its_parent(tmp_path):
    parent = tiny.model("cmlm", {"length_offset": 160}).float()
    plan = replace(tiny.blueprint("mgmo"), parents={"init": parent.blueprint})
    plan.method.check(plan)
    child = tiny.trainer(tmp_path, plan, tiny.pairs(9), parents={"init": parent}).master
    assert tiny.same_weights(child, parent)


def test_a_checkpoint_resumes_with_the_network_that_it_began_with(tmp_path, monkeypatch):
    plan, examples = tiny.blueprint("nat", SHAPE), [pair(200, 5)]
    with monkeypatch.context() as patch:
        patch.setattr("natlab.engine.train.fitted_lengths", lambda *_: {})
        before = tiny.trainer(tmp_path, plan, examples, updates=2).run()
    assert tiny.same_weights(tiny.trainer(tmp_path, plan, examples, updates=2).run(), before)


def test_skipping_many_pairs_is_said_with_the_setting_to_raise(tmp_path, caplog):
    examples = tiny.pairs(90) + [pair(2, 20)] * 10
    tiny.trainer(tmp_path, tiny.blueprint("ctc"), examples).update()
    assert caplog.messages[-1].startswith("10% of the pairs are skipped")
    assert "options.upsample" in caplog.text and "max_length" not in caplog.text
