"""A study that is absurd, or merely unusual, gets its meaning or a quick refusal."""

import json
import random
import re
from dataclasses import fields
from pathlib import Path

import pytest
from capped import capped
from ruamel.yaml import YAML
from snakemake.cli import parse_config
from studies import ROOT

from natlab.config import Plan, Study, load_study
from natlab.config.file import read_yaml
from natlab.config.overrides import for_snakemake
from natlab.errors import UserError
from natlab.methods import built_in, find_method

STUDY = """\
name: test
source: de
target: en
train: {synthetic: 9}
valid: {synthetic: 9}
tests:
  t: {synthetic: 9}
systems:
  at: {method: at}
"""
METHODS = {name: find_method(name) for name in built_in()}  # imported before any cap


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text):
    Path("s.yaml").write_text(text)
    return Path("s.yaml")


def numbers(count):
    return list(range(1, count + 1))


def nested_aliases(form):
    lines = [f"a{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 9)) for n in range(1, 10)]
    return "\n".join(["a0: &a0 {x: 1}", *lines])


ABSURD = {
    "nested aliases": (nested_aliases("[{}]"), "line 15: .* 50,000 keys and values"),
    "aliases of long text": (f"a: &a {'x' * 9000}\nb: [{'*a, ' * 9000}]", "1,000,000 characters"),
    "a list in itself": ("a: &a [*a]", r"line 10: \*a stands inside itself"),
    "a merge of itself": ("model: &a {<<: *a}", r"line 10: \*a stands inside itself"),
    "brackets": ("a: " + "[" * 200_000, "line 10: nested deeper than the limit of 30"),
    "dashes": ("a:\n" + "- " * 200_000, "line 11: nested deeper"),
    "depth by aliases": (
        "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000)),
        "line 40: nested deeper",
    ),
    "a corpus": ("Ein Hund rennt.\n" * 100_000, "more than 1,000,000 characters"),
    "tabs": ("a: x" + "\t" * 300_000 + "y", "line 10: "),
    "digits": ("seed: " + "9" * 9000, "line 10: seed: "),
    "a seed": ("seeds: [1, 99999999999999999999]", "seeds: a whole number can be at most"),
    "a grid": (
        f"  x: {{method: at, tune: {{beam: {numbers(250)}, length_penalty: {numbers(2000)}}}}}",
        "line 10: systems.x.tune: .* limit of 10,000",
    ),
    "a sweep": (
        f"sweeps: {{s: {{system: at, vary: training.lr, values: {numbers(1000)}}}}}",
        "sweeps.s.values: .* limit of 1,000 systems",
    ),
    "seeds": (f"seeds: {numbers(1001)}", "line 10: seeds: .* limit of 1,000 systems"),
    "shards": ("shards: 1e9", "line 10: shards: .* at most 1,000"),
    "threads": ("threads: 100000", "threads must be at most"),
    "jobs": ("jobs_per_gpu: 100000", "jobs_per_gpu must be at most"),
    "gpus": ("  x: {method: at, gpus: 100000}", "gpus must be at most"),
    "runs": ("speed: {runs: 1e9}", "runs must be at most"),
    "synthetic": ("  x: {method: at, distil_from: {synthetic: 1e12}}", "at most 5,000,000"),
    "dim": ("model: {dim: 1000000}", "line 10: model.dim: dim must be at most 32,768"),
    "layers": ("model: {decoder_layers: 1e9, dim: 8}", "decoder_layers must be at most"),
    "weights": ("model: {dim: 16384}", "line 10: model: .* 20,132,659,200 weights"),
    "accumulate": ("training: {accumulate: 1e9}", "accumulate must be at most"),
    "a long path": (f"bpe: {{codes: {'x' * 300}}}", "bpe.codes: .* too long"),
    "NUL": ('bpe: {codes: "a\\0/b"}', "line 10: an escape"),
    "half a character": ('baseline: "\\ud800"', "line 10: an escape"),
    "no character": ('baseline: "\\UFFFFFFFF"', "not valid YAML"),
    "a tag": ("seed: !!python/object/apply:os.getpid []", "line 10: a study takes no tags"),
    "no date": ("baseline: 2020-13-45", "no system '2020-13-45'"),
    "a list as a key": ("[a]: 1", "line 10: a key is a list"),
    "two documents": ("---\nseed: 1", "line 11: a second document"),
    "a merge of a number": ("model: {<<: 1}", "line 10: << takes"),
    "twice beside a merge": ("model: {<<: {}, dim: 8, dim: 16}", 'duplicate key "dim"'),
    "in quotes and not": ('  1: {method: at}\n  "1": {method: nat}', 'line 11: .* key "1"'),
}


@pytest.mark.parametrize("more, message", ABSURD.values(), ids=ABSURD)
def test_absurd_studies_are_refused_within_the_cap(more, message):
    found = capped(lambda: load_study(saved(STUDY + more)) and "it loaded")
    assert found.startswith("s.yaml") and re.search(message, found) and len(found) < 300, found


def test_many_systems_on_many_test_sets_are_refused():
    tests = "".join(f"  t{n}: {{synthetic: 9}}\n" for n in range(200))
    text = STUDY.replace("tests:\n", f"tests:\n{tests}") + f"seeds: {numbers(100)}"
    assert "make 20,100 translations" in capped(lambda: load_study(saved(text)) and "it loaded")


def test_nested_merges_cost_no_more_than_what_they_yield():
    assert capped(lambda: read_yaml(saved(nested_aliases("{{<<: [{}]}}")))["a9"]) == {"x": 1}


@pytest.mark.parametrize("method", METHODS)
def test_every_count_of_a_method_has_a_limit(method):
    for kind in (METHODS[method].Options, METHODS[method].Decode):
        for name in (field.name for field in fields(kind) if field.type is int):
            if name != "link_heads":  # it must divide `dim`
                with pytest.raises(ValueError, match=rf"{name} must be (at most|between)"):
                    kind(**{name: 10**9})


ORDINARY = """\
base: &base {dim: 64, heads: 2, lr: 1e-3}
more: &more
  heads: 4
  list: &list [1, -2.50, .5, +3, 0x1F, 0o17, 1_000, 007, .inf, 1e4, ~, null, True, no, '1', "1e-3"]
one: {<<: *base, dim: 32}
two:
  lr: 1
  <<: [*more, *base]
again: [*list, *base, !!str 12, !!float 1.5, "\\u00e9\\t", 1.2.3, 1e, 0b2, -, a b]
empty:
block: |
  text
"""


@pytest.mark.parametrize("path", [None, *sorted(ROOT.glob("config/*.yaml"))], ids=str)
def test_ordinary_yaml_is_read_as_the_library_reads_it(path):
    path = path or saved(ORDINARY)
    assert json.dumps(read_yaml(path)) == json.dumps(YAML(typ="safe", pure=True).load(path))


def test_json_s_escapes_are_read():
    assert read_yaml(saved(json.dumps({"𠮷": "👍 é"}))) == {"𠮷": "👍 é"}


def test_names_keep_their_spelling_wherever_they_stand():
    Path("0.50").write_text("x\n")
    study = load_study(
        saved(
            """\
name: 1.0e1
source: de
target: en
train: {synthetic: 9}
valid: {synthetic: 9}
tests: {2.10: {synthetic: 9}, 2.1: {synthetic: 9}, 2021-01-01: {synthetic: 9}}
systems:
  1.1: {method: at}
  1.10: {method: at, training: {lr: 1e-3}, tune: {length_penalty: [0.50, 1e0]}}
  1e-3: {method: nat, distil_from: 1.10}
  007: {weights_from: 1.10}
  1: {method: arf, parents: {prefix: 1.10}}
  1.0: {outputs: {2.10: 0.50}}
  true: {weights_from: 1e-3}
baseline: 007
compare: [[1e-3, 1.10], [1, 1.0]]
domains: [2.10, 2021-01-01]
noise: {tests: [2.10], kinds: [swap]}
speed: {test: 2.10}
mqm: {test: 2.10, systems: [1.10, 1.0]}
sweeps: {0.10: {system: 1.10, vary: training.lr, values: [2e-3], test: 2.10}}
"""
        )
    )
    assert study.listed == ["1.1", "1.10", "1e-3", "007", "1", "1.0", "true"]
    assert (study.entry.name, list(study.tests)) == ("1.0e1", ["2.10", "2.1", "2021-01-01"])
    assert study.trainings["1e-3"].teacher == study.systems["007"].weights_from == "1.10"
    assert study.trainings["1"].parents == {"prefix": "1.10"}
    assert study.systems["1.0"].outputs["2.10"].file == "0.50"
    assert (study.baseline, study.entry.compare) == ("007", [("1e-3", "1.10"), ("1", "1.0")])
    assert (study.entry.domains, list(study.noisy)) == (["2.10", "2021-01-01"], ["2.10+swap"])
    assert (study.speed.test, study.mqm.test) == ("2.10", "2.10")
    assert study.mqm.systems == ["1.10", "1.0"]
    assert study.sweeps["0.10"]["points"] == [("1.10@0.10=0.002", 0.002)]
    assert type(study.trainings["1.10"].training.lr) is float
    assert json.dumps(study.systems["1.10"].tune) == '{"length_penalty": [0.5, 1.0]}'
    # A cluster's jobs read the study back from JSON.
    again = Study(json.loads(json.dumps(study.values)))
    assert Plan(again).resolved() == Plan(study).resolved()


def overridden(*words, more="speed: {runs: 3}\nmodel: {dim: 64}\n"):
    return load_study(
        saved(STUDY + more), parse_config(list(for_snakemake(["--config", *words]))[1:])
    )


def test_an_override_means_what_it_would_in_the_file():
    assert overridden("speed=false").speed is None
    assert overridden("speed=null").speed.runs == 5
    named = overridden("name=1.10", "seed=1e1").entry
    assert (named.name, named.seed) == ("1.10", 10)
    study = overridden("training={updates: 1e4}", "systems={at: {tune: {beam: [1, 2]}}}")
    assert study.trainings["at"].training.updates == 10_000
    assert study.systems["at"].tune == {"beam": [1, 2]}


@pytest.mark.parametrize(
    "word, message",
    [
        ("speed=maybe", "^--config: speed: expected keys"),
        ("speed", "^--config takes a top-level key"),
        ("model.dim=8", "^--config takes a top-level key"),
        ("sede=1", "^--config: sede: unknown key"),
        ("model={dim: 63}", "^--config: model.dim: "),
        ("metrics=[blue]", "^--config: metrics: "),
        ("model={heads: 7}", "^with --config model: model.dim: "),
        ("metrics=[gemba]", "^--config: metrics: .* no default judge"),
    ],
)
def test_a_fault_in_an_override_blames_the_override(word, message):
    with pytest.raises(UserError, match=message):
        overridden(word)


def test_a_fault_in_the_file_is_not_blamed_on_an_override():
    with pytest.raises(UserError, match=r"^s\.yaml, line 10: model\.dim"):
        overridden("model={ffn: 8}", more="model: {dim: 63}")


ODD = [
    "2",
    "0",
    "-1",
    "1e400",
    ".nan",
    "1e30",
    "[]",
    "{}",
    "[[]]",
    "[{}]",
    "{a: b}",
    "~",
    "''",
    "true",
]
ODD += ["1.10", "*a", "&a", "!", "<<", "? ", "\t", "- ", ": ", "'", "\n", "[", "}", "#", "%", "/"]


def test_a_damaged_study_loads_or_is_refused():
    rng, outcomes = random.Random(1), set()
    words = re.split(
        r"((?<=: )[\w.-]+|\b\w+(?=: \{))",
        re.sub("#.*", "", (ROOT / "config/default.yaml").read_text()),
    )
    for _ in range(120):
        changed = list(words)
        changed[rng.randrange(1, len(words), 2)] = rng.choice(ODD)
        try:
            outcomes.add(bool(Plan(load_study(saved("".join(changed)))).resolved()))
        except UserError as error:
            outcomes.add(False)
            assert str(error).startswith("s.yaml")
    assert outcomes == {True, False}
