"""The benchmark at a tiny size. Its timings mean nothing here, so none is checked."""

import csv
import gzip
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from natlab.ops.residual import add_and_normalise
from natlab.parts.attention import as_bias, attend

ROOT = Path(__file__).parent.parent
WORDS, LINES = 12, 10
COLUMNS = ["work", "device", "peer", "ours", "theirs", "ratio", "spread", "target"]
DECODING = [f"decode-{method}-{size}" for method in ("at", "nat", "cmlm") for size in (1, 128)]
TARGETS = dict.fromkeys(["train-at", *DECODING, "bootstrap"], "2")
for size in ("small", "student", "base"):
    TARGETS |= {f"at-int8-{size}-{s}-{n}": "1" for s in ("greedy", "beam") for n in (1, 32)}
    TARGETS |= {f"nat-int8-{size}-1": "3"}
# None in sys.modules is how Python marks a package as missing.
BARE = """import runpy, sys
sys.modules.update(dict.fromkeys("onnx regex sacrebleu sacremoses safetensors subword_nmt".split()))
runpy.run_module("benchmarks", run_name="__main__")"""


@pytest.fixture
def bench(tmp_path):
    (news := tmp_path / "wmt-news-de-en").mkdir()
    lines = (" ".join(f"w{line + word}" for word in range(WORDS)) for line in range(LINES))
    text = gzip.compress("".join(f"{line}\n" for line in lines).encode())
    for language in ("de", "en"):
        (news / f"train.{language}.gz").write_bytes(text)

    def run(*arguments, start=("-m", "benchmarks")):
        flags = ["--smoke", "--ours-only", "--device", "cpu", "--threads", "1", "--out", tmp_path]
        command = [sys.executable, *start, *flags, *arguments]
        env = os.environ | {"NATLAB_DATA": str(tmp_path)}
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    return run


def table(path):
    return {
        row["work"]: row for row in csv.DictReader(path.read_text().splitlines(), delimiter="\t")
    }


@pytest.mark.slow
def test_tables_have_their_form_and_count_real_tokens(bench, tmp_path):
    done = bench()
    assert done.returncode == 0, done.stderr
    assert done.stdout == (tmp_path / "bench.tsv").read_text()
    rows, details = table(tmp_path / "bench.tsv"), table(tmp_path / "bench-details.tsv")
    assert {k: row["target"] for k, row in rows.items() if row["target"]} == TARGETS | {
        "prepare": "3"
    }
    assert list(details) == list(rows)
    for work, row in rows.items():
        assert list(row) == COLUMNS
        assert row["device"] == "cpu" and row["ours"]
        assert row["theirs"] == row["ratio"] == row["spread"] == ""
        if work not in ("prepare", "bootstrap"):
            assert int(details[work]["tokens"]) == int(details[work]["sentences"]) * (WORDS + 1)
    assert int(details["prepare"]["sentences"]) == 2 * LINES
    assert int(details["bootstrap"]["tokens"]) == 12 * LINES * WORDS


@pytest.mark.slow
def test_natlab_is_timed_with_torch_and_numpy_alone(bench, tmp_path):
    done = bench("--only", "train-at", "decode-nat-1", "prepare", start=("-c", BARE))
    assert done.returncode == 0, done.stderr
    assert list(table(tmp_path / "bench.tsv")) == ["train-at", "decode-nat-1"]
    assert "Left out: prepare" in done.stderr


@pytest.mark.slow
def test_wide_times_methods_that_have_parents(bench, tmp_path):
    works = ["train-mgmo-short", "train-arf-short", "decode-arf-short", "decode-dat-beam-short"]
    done = bench("--wide", "--only", *works)
    assert done.returncode == 0, done.stderr
    assert set(table(tmp_path / "bench-wide.tsv")) == set(works)


def test_the_estimates_for_a_gpu_keep_within_their_limits(bench, tmp_path):
    pytest.importorskip("triton")
    done = bench("--estimates", "--only", "bytes-*", "kernels-beam", "padding")
    assert done.returncode == 0, done.stderr
    rows = table(tmp_path / "bench-estimates.tsv")
    assert float(rows.pop("padding")["estimate"]) == 0  # the sentences have one length, a bucket's
    assert len(rows) == 3
    for row in rows.values():
        assert float(row["at_most"]) / 2 < float(row["estimate"]) <= float(row["at_most"])


def test_the_counter_gives_what_is_counted_by_hand(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.counter import counting

    states, ones = torch.empty(4, 10, 64, device="meta"), torch.empty(64, device="meta")
    heads, size = states.view(4, 10, 1, 64).transpose(1, 2), 4 * states.numel()
    visible = torch.empty(4, 1, 1, 10, dtype=torch.bool, device="meta")
    odd, aligned = visible.float(), as_bias(visible, torch.float32)
    for work, launches, moved in [
        (lambda: (states[0] @ states[0].T).T, 1, 0),
        (lambda: states + ones.expand_as(states), 1, 2 * size + 256),
        (lambda: add_and_normalise(states, states, None, None, ones, ones, 0.1), 1, 4 * size + 512),
        (lambda: attend(heads, heads, heads, aligned), 1, 0),
        (lambda: attend(heads, heads, heads, odd), 3, 4 * 4 * (10 + 16)),
    ]:
        with counting() as counts:
            work()
        assert (counts.kernels.total(), counts.bytes.total()) == (launches, moved)


def test_an_unknown_row_is_refused_with_the_choices(bench):
    done = bench("--only", "decode-at-2")
    assert done.returncode == 1
    assert "decode-at-128" in done.stderr and "Traceback" not in done.stderr
