import random
from collections import Counter

import pytest

from natlab.data.corruption import add_noise
from natlab.data.vocabulary import UNK
from natlab.evaluation.lengths import LengthOptions, buckets
from natlab.evaluation.repetition import repeated_ngrams
from natlab.tables import read_table, write_table

LINES = [" ".join(f"w{n}" for n in range(20))] * 200


@pytest.mark.parametrize("seed", range(20))
def test_repeated_ngrams_by_brute_force(seed):
    tokens = random.Random(seed).choices("ab", k=2 * seed)
    counted = (
        Counter(tuple(tokens[at : at + n]) for at in range(len(tokens) - n + 1))
        for n in range(2, 11)
    )
    assert repeated_ngrams(tokens) == [sum(count > 1 for count in c.values()) for c in counted]


@pytest.mark.parametrize("kind", ["delete", "replace", "swap", "shuffle"])
def test_noise_is_seeded_and_keeps_every_line(kind):
    noisy = add_noise([*LINES, "", "one"], "de", kind, 0.1, 1)
    assert noisy == add_noise([*LINES, "", "one"], "de", kind, 0.1, 1)
    assert noisy[:200] != add_noise(LINES, "de", kind, 0.1, 2)
    assert noisy[200] == "" and noisy[201]


def test_noise_rates_and_reach(codec):
    words = {
        k: [x.split() for x in add_noise(LINES, "de", k, 0.1, 1)]
        for k in ("delete", "replace", "swap", "shuffle")
    }
    assert sum(map(len, words["delete"])) / 4000 == pytest.approx(0.9, abs=0.02)
    assert sum(
        word[0] != "w" for line in words["replace"] for word in line
    ) / 4000 == pytest.approx(0.1, abs=0.02)
    assert all(
        sorted(line) == sorted(LINES[0].split()) for line in words["swap"] + words["shuffle"]
    )
    assert max(abs(int(w[1:]) - at) for line in words["shuffle"] for at, w in enumerate(line)) == 3
    assert add_noise(["a b"], "de", "delete", 1, 1)[0] in "ab"
    assert codec.encode(add_noise(["abc de"], "de", "replace", 1, 1)[0]) == [UNK, UNK]


def test_length_buckets():
    found = {
        name: inside.nonzero()[0].tolist()
        for name, inside in buckets([0, 10, 11, 60, 61, 99], LengthOptions())
    }
    assert found == {"1 to 10": [0, 1], "11 to 20": [2], "51 to 60": [3], "over 60": [4, 5]}


def test_tables_hold_no_formulas(tmp_path):
    write_table(tmp_path / "mqm.tsv", [["=1+1", '"a\tb', "-x", -1.5, None]])
    assert list(read_table(tmp_path / "mqm.tsv")[0].values()) == [
        "'=1+1",
        "'\"a b",
        "'-x",
        -1.5,
        None,
    ]
