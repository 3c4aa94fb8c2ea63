"""Counts and significance, for metrics of sentences as for metrics of a corpus."""

import numpy as np
import pytest
from chat_server import chat_server, completion

from natlab.data.codec import Languages
from natlab.data.sets import TextSet
from natlab.errors import UserError
from natlab.evaluation.gemba import GembaOptions
from natlab.evaluation.measure import load_measures
from natlab.evaluation.neural import NeuralOptions
from natlab.evaluation.significance import Bootstrap
from natlab.evaluation.surface import CHUNK
from natlab.files import write_lines
from natlab.stages.evaluate import Score
from natlab.stages.judges import Bleurt, Comet, Gemba

LINES = [f"line {n}" for n in range(50)]


@pytest.fixture
def measure(tmp_path, monkeypatch):
    """Scores systems by the metric's own job. The neural models count characters."""
    monkeypatch.setattr(
        "natlab.stages.judges.neural_scores",
        lambda metric, segments, *_: ([float(len(segment[2])) for segment in segments], ""),
    )
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")

    def measure(metric, references, **systems):
        test, result, cache = (tmp_path / name for name in ("test", "result.npz", "cache"))
        TextSet(references, [references]).save(test)
        for name, lines in systems.items():
            write_lines(tmp_path / name, lines)
        texts, pair = (
            [(name, "t", tmp_path / name) for name in systems],
            {"source": "de", "target": "en"},
        )
        files = {"texts": texts, "tests": {"t": test}, "cache": cache, "result": result}
        if metric == "gemba":
            options = GembaOptions(model="judge", base_url=server.url)
            Gemba(**files, **pair, question=options.question(), options=options).run()
        elif metric in ("comet", "bleurt"):
            kind = Comet if metric == "comet" else Bleurt
            kind(**files, model=None, options=NeuralOptions()).run()
        else:
            system, _, text = texts[0]
            of = {"system": system, "test": "t", "metric": metric, "languages": Languages(**pair)}
            Score(**of, sacrebleu="", references=test, text=text, result=result).run()
        return {key[0]: found for key, found in load_measures([result]).items()}

    with chat_server(lambda r: completion(None) if "refuse" in r.prompt else "80") as server:
        yield measure


@pytest.mark.parametrize("given, wanted", [(10, 50), (51, 50), (CHUNK + 1, CHUNK), (10, 2 * CHUNK)])
@pytest.mark.parametrize("metric", ["bleu", "chrf", "bleu_moses", "comet", "bleurt", "gemba"])
def test_too_few_or_too_many_translations_are_refused(measure, metric, given, wanted):
    with pytest.raises(UserError, match=f"{given} translations for {wanted} "):
        measure(metric, ["a"] * wanted, system=["a"] * given)


def test_a_neural_metric_finds_a_copy_no_different_and_a_damaged_copy_worse(measure):
    damaged = [line[: 1 + n % 5] for n, line in enumerate(LINES)]
    found = measure("comet", LINES, one=LINES, copy=LINES, damaged=damaged)
    assert np.array_equal(found["damaged"].statistics[:, 0], list(map(len, damaged)))
    assert Bootstrap(1).compare(found["copy"], found["one"]) == (0, 0, 0, 1)
    worse = Bootstrap(1).compare(found["damaged"], found["one"])
    assert worse.low < worse.delta < worse.high < 0 and worse.p == 1 / 1001
    assert Bootstrap(1).compare(found["damaged"], found["one"]) == worse


def test_a_segment_that_the_judge_will_not_score_is_counted_and_left_out(measure):
    (found,) = measure("gemba", LINES[:3], system=["a", "refuse", "b"]).values()
    assert found.over() == 80 and found.signature.endswith("|missing:1")
