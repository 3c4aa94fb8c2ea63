from pathlib import Path

import pytest

from natlab.config import Plan, load_study
from natlab.errors import UserError
from natlab.jobs import check_inputs, tasks_of

STUDY = """\
name: test
source: no
target: en
train: {source: a.no, target: a.en}
valid: {tsv: a.tsv}
tests:
  2016: {source: a.no, target: [a.en, a.en]}
training: {lr: 1e-3, clip: 9, updates: 1e4}
systems:
  at: {method: at}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.no", "a.en", "a.tsv"):
        Path(name).write_text("x\ty\n")

    def load(more="", old="", new="", **overrides):
        Path("s.yaml").write_bytes((STUDY.replace(old, new) + more).encode())
        return load_study(Path("s.yaml"), overrides)

    return load


def test_yaml_means_what_it_says(load):
    study = load()
    assert (study.languages.source, list(study.tests), study.baseline) == ("no", ["2016"], "at")
    assert (study.trainings["at"].training.lr, study.trainings["at"].training.updates) == (
        1e-3,
        10_000,
    )
    Path("s.yaml").write_bytes(b"\xef\xbb\xbf" + STUDY.replace("\n", "\r\n\r\n").encode())
    assert Plan(load_study(Path("s.yaml"))).resolved() == Plan(study).resolved()


def test_a_system_is_built_like_its_init_parent_unless_it_says_otherwise(load):
    more = (
        "  ctc: {method: ctc, parents: {init: at}}\n"
        "  own: {method: ctc, parents: {init: at}, model: {activation: gelu, positions: learned}}\n"
        "  nat: {method: nat, parents: {init: own}}\n"
    )
    shapes = [(r.model.activation, r.model.positions) for r in load(more).trainings.values()]
    assert shapes == [("relu", "rotary")] * 2 + [("gelu", "learned")] * 2


def test_later_settings_win(load):
    more = "  DAT*: {method: dat}\n  k=20: {method: dat, training: {clip: 3}}\n"
    setups = load(more, training={"lr": 0.5}).trainings
    assert [setup.training.clip for setup in setups.values()] == [9, 0.1, 3]
    assert {setup.training.lr for setup in setups.values()} == {0.5}


@pytest.mark.parametrize(
    "more, message",
    [
        ("sede: 3", "line 11: sede: unknown key. Did you mean 'seed'"),
        ("model:\n  dim: 64\n  dropuot: 0", "line 13: model.dropuot: .* Did you mean 'dropout'"),
        ("model: {dim: 100}", r"line 11: model.dim: dim \(100\) must be even and a multiple"),
        ("model: {dim: true}", "expected a number"),
        ("model: {norm: before}", "model.norm: input should be 'pre' or 'post'"),
        ("model: [1]", "line 11: model: input should be a valid dictionary"),
        ("filter: {dupes: false}", "filter.dupes: unknown key"),
        ("metrics: [blue]", "line 11: metrics"),
        ("baseline: ta", "there is no system 'ta'"),
        ("distil: {baem: 1}\n", "distil.baem"),
        ("tracking_uri: http://me:secret@localhost", "holds a password"),
        ("tracking_uri: postgresql://db/m?user=u&password=secret", "holds a password"),
        ("tracking_uri: https://secret@localhost/", "holds a password"),
        (
            "  c: {method: cmlm, model: {ffn: 2}}\n  x: {method: mgmo, parents: {init: c}}",
            "ffn must be 2",
        ),
        ("metrics: [gemba]", "no default judge"),
        (
            "gemba: {model: m, tests: [law]}",
            "gemba.tests: there is no test set with a source 'law'",
        ),
        ("compare: [[at, ta]]", "compare.0: there is no system 'ta'"),
        ("domains: [law]", "there is no test set 'law'"),
        ("noise: {kinds: [drop]}", "noise.kinds: input should be 'delete'"),
        ("speed: {runs: 1}", "speed.runs: runs must be at least 2"),
        ("mqm: {annotations: [anna.xlsx]}", "there is no file anna.xlsx"),
        ("sweeps: {b: {system: at, vary: beam, values: [1]}}", "vary must be a key of decode"),
        ("sweeps: {b: {system: at, vary: decode.baem, values: [1]}}", "Did you mean 'beam'"),
        ("  x: {method: NAT}", "line 11: systems.x.method: .* Did you mean 'nat'"),
        ("  x: {method: nat, decode: {iterations: 9}}", "systems.x.decode.iterations: unknown key"),
        ("  x: {method: at, options: {k: 9}}", "systems.x.options.k: unknown key"),
        ("  x: {method: at, training: {lr: .nan}}", "finite"),
        ("  x: {method: dat, decode: {beam: 5}}", "beam is for beam search, not lookahead"),
        ("  x: {method: dat, options: {link_heads: 7}}", "must divide model.dim"),
        ("  x: {method: at, tune: {beam: [1, 0]}}", "systems.x.tune.beam: beam must be"),
        ("  x: {method: at, tune: {beam: [1]}, decode: {beam: 2}}", "leave the key out"),
        ("  x: {method: nat, distil_from: att}", "distil_from: .* Did you mean 'at'"),
        ("  x: {method: nat, distil_from: x}", "cycle: x needs x"),
        ("  x: {weights_from: y}\n  y: {method: at, parents: {init: x}}", "cycle: . needs . needs"),
        ("  x: {method: mgmo}", "mgmo needs `parents: {init: S}`, with S a cmlm system"),
        ("  x: {method: mgmo, parents: {init: at}}", "with S a cmlm system"),
        ("  x: {method: arf, parents: {prefx: at}}", "Did you mean 'prefix'"),
        ("  x: {method: arf, parents: {prefix: at}, model: {dim: 64}}", "dim must be 512, as in"),
        ("  x: {weights_from: at, training: {lr: 1}}", "training has no effect"),
        ("  x: {method: at, trained: .}", "exactly one of"),
        ("  x: {trained: .}", "line 11: systems.x.trained: .* has no model.json"),
        ("  x: {outputs: {2017: a.en}}", "no test set '2017'. Did you mean '2016'"),
        ("  x: {outputs: {2016: a.enn}}", "there is no file a.enn.* Did you mean 'a.en'"),
        ("  x: {outputs: {2016: a.en}}\n  y: {method: nat, distil_from: x}", "has only outputs"),
        ("  ../x: {method: at}", "a name starts with a letter"),
        ("  AT: {method: at}", "only in case"),
        ("  at: {method: nat}", 'line 11: not valid YAML: found duplicate key "at"'),
        ("\tx: {method: at}", "line 11: not valid YAML"),
    ],
)
def test_mistakes_name_their_line_and_remedy(load, more, message):
    if more.startswith("distil:"):
        more = "  x: {method: nat, distil_from: at}\n" + more
    with pytest.raises(UserError, match=message) as caught:
        load(more)
    assert str(caught.value).startswith("s.yaml, line ") and "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("name: test\n", "", "the key 'name' is missing"),
        ("valid: {tsv: a.tsv}\n", "", "needs `train` and `valid`"),
        ("{tsv: a.tsv}", "{source: a.no}", "line 5: valid: needs both"),
        ("{tsv: a.tsv}", "{download: multi30k/valid}", "Did you mean 'multi30k-de-en/valid'"),
        ("{tsv: a.tsv}", "multi30k-de-en/valid", "is in de and en, not no"),
        ("{source: a.no, target: a.en}", "\n- {tsv: a.tsv}\n- {tsv: b}", "line 6: train.1.tsv"),
    ],
)
def test_mistakes_in_the_data(load, old, new, message):
    with pytest.raises(UserError, match=message):
        load("", old, new)


def test_a_sweep_trains_only_where_it_must(load):
    study = load(
        "  arf: {method: arf, parents: {prefix: at}, decode: {bypass: true}}\n"
        "sweeps:\n"
        "  k: {system: arf, vary: options.k, values: [0, 5], test: 2016}\n"
        "  merged: {system: arf, vary: decode.merge_repeats, values: [false]}\n"
    )
    assert {name: r.options.k for name, r in study.trainings.items() if name != "at"} == {
        "arf": 20,
        "arf@k=0": 0,
        "arf@k=5": 5,
    }
    assert study.systems["arf@merged=False"].decode == {"bypass": True, "merge_repeats": False}
    assert Plan(study).swept == [
        ("arf@k=0", "2016"),
        ("arf@k=5", "2016"),
        ("arf@merged=False", "valid"),
    ]
    assert ("at", "valid") in Plan(study).timed()


def test_a_study_may_not_read_what_it_writes(load):
    own = Path("results/test/systems/at/translations/2016.txt")
    own.parent.mkdir(parents=True)
    own.write_text("x\n")
    study = load(f"  x: {{outputs: {{2016: {own}}}}}")
    with pytest.raises(UserError, match="Copy it elsewhere first"):
        check_inputs(study, tasks_of(Plan(study), gpu=False, server=""))


def test_a_fault_in_a_users_method_names_its_line(load):
    Path("mine.py").write_text("import math\n\nmath.nothing\n")
    with pytest.raises(UserError, match=r"mine\.py, line 3: AttributeError"):
        load("  x: {method: mine}\nmethods: [mine.py]")
