import random
from array import array
from contextlib import chdir

import pytest
from inline import Inline

from natlab.config.presets import PRESETS
from natlab.data.codec import Languages
from natlab.data.filter import REASONS, FilterOptions, PairFilter, find_repeats
from natlab.data.read import read_aligned, read_own_tsv
from natlab.data.sets import TextSet
from natlab.data.usual import Usual
from natlab.errors import UserError
from natlab.files import read_json, write_lines

GOOD = [
    (f"Der Mann hat {n} Hunde im Garten.", f"The man has {n} dogs in the garden.")
    for n in range(20)
]
TEST = [(f"Die Frau liest {n} Bücher.", f"The woman reads {n} books.") for n in range(6)]
BAD = {
    "empty": [("", "Yes."), ("Ja.", " "), ("\u00a0", "")],
    "too_long": [("Das ist gut. " * (70 + n), "That is good. " * 70) for n in range(4)],
    "length_ratio": [
        ("Ja.", "Yes, and I would like to add a great many more words to that answer.")
    ],
    "copied": [("Berlin 2020", "berlin  2020")],
    "held_out": [*TEST[:4], (TEST[5][0].upper(), TEST[5][1].replace(".", " ."))],
    "duplicate": [GOOD[0], (GOOD[19][0] + " ", GOOD[19][1])],
    "language": [
        ("Le chien court dans le jardin avec les enfants.", "The dog runs in the garden.")
    ],
}


def run(folder, pairs, shards=3, preset="classic", source="de", **options):
    write_lines(folder / "train.tsv", map("\t".join, pairs))
    sets = {}
    for name, rows in [("valid", TEST[5:]), ("test", TEST[:5])]:
        sources, references = zip(*rows, strict=True)
        TextSet(sources, [["Other."] * len(rows), references]).save(folder / name)
        first, *targets = sorted(map(str, (folder / name).iterdir()), reverse=True)
        sets[name] = {"source": first, "target": targets}
    study = {"name": "s", "source": source, "target": "en", "preset": preset, "shards": shards}
    study |= {"train": {"tsv": "train.tsv"}, "valid": sets.pop("valid"), "tests": sets}
    study |= {"filter": options, "systems": {"at": {"method": "at"}}}
    with chdir(folder), Inline(study) as done:
        corpus = done.layout.corpus("train")
        if not done.make(corpus.filtered):
            raise UserError(done.layout.log("filter_counts/train").read_text())
        kept = [tuple(row) for n in range(shards) for row in read_own_tsv(corpus.shard("text", n))]
        return kept, read_json(corpus.filtered)


def test_every_pair_is_kept_or_counted_once(tmp_path):
    kept, summary = run(tmp_path, GOOD + [pair for pairs in BAD.values() for pair in pairs], 2)
    assert kept == GOOD
    assert summary["dropped"] == {reason: len(pairs) for reason, pairs in BAD.items()}
    assert summary["read"] == summary["kept"] + sum(summary["dropped"].values())
    (sample,) = summary["samples"]["copied"]
    assert (sample["line"], sample["source"]) == (29, "Berlin 2020")


@pytest.mark.parametrize("reason", REASONS)
def test_each_filter_has_a_switch(tmp_path, reason):
    kept, _ = run(tmp_path, GOOD + BAD[reason], **{"language": False, reason: False})
    assert len(kept) == len(GOOD) + len(BAD[reason]) - (reason == "empty")  # two blanks are a copy


def test_an_emptied_corpus_is_an_error(tmp_path):
    with pytest.raises(UserError, match=r"keep 0 of the 20 .*20 language.*may be swapped"):
        run(tmp_path, [(target, source) for source, target in GOOD], 1)


def test_the_defaults_keep_khmer_in_any_shards_and_stop_at_a_large_loss(tmp_path, shared):
    pairs = list(read_aligned([shared / f"ntrex/test.{code}.gz" for code in ("km", "en")]))
    one, three = (run(tmp_path / str(n), pairs, n, "modern", "km")[0] for n in (1, 3))
    assert one == three and len(one) >= 495
    with pytest.raises(UserError, match=r"too_long.*raise `filter.max_words`"):
        run(tmp_path / "short", pairs, 1, "modern", "km", max_words=12)


def test_repeats_are_those_seen_before():
    rng = random.Random(0)
    keys = rng.choices([rng.getrandbits(64) for _ in range(300)], k=1000)
    assert find_repeats(array("Q", keys)).tolist() == [k in keys[:i] for i, k in enumerate(keys)]


@pytest.mark.parametrize(
    "name, source, target",
    [
        ("multi30k-de-en/valid", "de", "en"),
        ("tatoeba-de-en/valid", "de", "en"),
        ("wmt16-en-ro/dev", "en", "ro"),
        ("cognition-en-zh/valid", "en", "zh"),
    ],
)
@pytest.mark.parametrize("preset", PRESETS)
def test_sound_corpora_lose_almost_nothing(shared, name, source, target, preset):
    rows = list(read_aligned([next(shared.glob(f"{name}.{side}*")) for side in (source, target)]))
    options, usual = FilterOptions(**PRESETS[preset].get("filter", {})), Usual.measure(rows[:1000])
    judge = PairFilter(options, Languages(source=source, target=target), set(), usual)
    assert sum(map(bool, judge.reasons([(*row, False) for row in rows[:1000]]))) <= 5
