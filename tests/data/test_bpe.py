import io
import random
from collections import Counter

import pytest
from sacremoses import MosesTokenizer
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from natlab.data.bpe import Bpe, learn_codes
from natlab.data.options import TextOptions
from natlab.data.read import read_lines
from natlab.data.tokenise import tokeniser_for
from natlab.data.vocabulary import FIRST_WORD, UNK, Vocabulary
from natlab.errors import UserError
from natlab.files import write_lines

AWKWARD = [
    "@@",
    "@",
    "</w>",
    "<",
    "w>",
    "<unk>",
    "&amp;",
    "#version:",
    "▁",
    "ß",
    "字",
    "a",
    "b",
    "\\",
]


def awkward_tokens(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(AWKWARD, k=rng.randint(1, 4))) for _ in range(count)]


def learnt(folder, tokens, merges):
    write_lines(folder / "codes", learn_codes(Counter(tokens), merges))
    return Bpe(folder / "codes")


@pytest.mark.parametrize("seed", range(5))
def test_any_tokens_come_back_exactly(tmp_path, seed):
    training, unseen = awkward_tokens(seed, 300), awkward_tokens(seed + 100, 300)
    bpe = learnt(tmp_path, training, 40 * seed)
    vocabulary = Vocabulary.build(Counter(training), bpe)
    for tokens in (training, unseen):
        pieces = [piece for token in tokens for piece in bpe.split(token)]
        ids = [index for piece in pieces for index in vocabulary.spell(piece)]
        assert "".join(pieces).split() == vocabulary.tokens(ids) == tokens
        assert min(ids) >= FIRST_WORD


@pytest.mark.parametrize("seed", range(10))
def test_any_codes_split_as_subword_nmt_splits(tmp_path, seed):
    rng = random.Random(seed)
    tokens = ["".join(rng.choices("aab", k=rng.randint(1, 12))) for _ in range(200)]
    header, *codes = learn_codes(Counter(tokens), 40)
    codes = [header] * (seed % 2) + rng.sample(codes, 30)  # out of order, as no learner writes them
    write_lines(tmp_path / "codes", codes)
    ours, oracle = Bpe(tmp_path / "codes"), BPE(io.StringIO("\n".join(codes)))
    for token in tokens:
        assert "@@ ".join(ours.split(token)).strip() == oracle.segment(token)


def test_only_an_unseen_character_is_unknown(tmp_path):
    vocabulary = Vocabulary.build({"ab": 1}, learnt(tmp_path, ["ab"], 0))
    assert vocabulary.spell("b€a ") == [vocabulary.ids["b"], UNK, vocabulary.ids["a "]]
    assert vocabulary.spell("€ ") == [UNK]


@pytest.mark.parametrize("header", [True, False])
def test_codes_and_pieces_equal_subword_nmts(shared, tmp_path, header):
    moses = MosesTokenizer("de")
    lines = list(read_lines(shared / "multi30k-de-en" / "valid.de"))
    split = [tokeniser_for("de", TextOptions()).split(line) for line in lines[:3]]
    tokenised = [moses.tokenize(line, escape=False) for line in lines]
    assert split == tokenised[:3]
    theirs = io.StringIO()
    learn_bpe(map(" ".join, tokenised), theirs, 500)
    codes = learn_codes(Counter(token for line in tokenised for token in line), 500)
    assert codes == theirs.getvalue().splitlines()

    codes = codes if header else codes[1:]
    (tmp_path / "codes").write_bytes("\r\n".join(codes).encode())
    ours, oracle = Bpe(tmp_path / "codes"), BPE(io.StringIO("\n".join(codes)))
    for tokens in tokenised[:200]:
        pieces = [piece for token in tokens for piece in ours.split(token)]
        assert [p[:-1] if p[-1] == " " else p + "@@" for p in pieces] == oracle.segment_tokens(
            tokens
        )


def test_a_vast_corpus_is_learnt_from_its_commonest_tokens(monkeypatch):
    common = {"lower": 5, "lowest": 4}
    expected = learn_codes(common, 20)
    monkeypatch.setattr("natlab.data.bpe.MOST_TOKENS", 2)
    assert learn_codes({"xyz": 3, **common, "xyzzy": 3}, 20) == expected


def test_a_wrong_codes_file_names_its_line(tmp_path):
    write_lines(tmp_path / "codes", ["#version: 0.2", "a b", "a b c"])
    with pytest.raises(UserError, match="codes, line 3"):
        Bpe(tmp_path / "codes")


@pytest.mark.parametrize(
    "language, line",
    [
        ("zh", "他在2020年买了 iPhone 12，花了5.5万元。" * 3),
        ("zh-Hant", "「你好」他說。"),
        ("ja", "これは、テストです。"),
        ("th", "ฉันกินข้าวที่บ้านทุกวันตอนเย็นกับครอบครัว วันนี้อากาศดี"),
        ("en", "He said: \"It isn't Tom's (really).\""),
    ],
)
def test_text_survives_tokenising(language, line):
    tokeniser = tokeniser_for(language, TextOptions())
    tokens = tokeniser.split(line)
    assert len(tokens) > 1 and all(token.split() == [token] for token in tokens)
    assert tokeniser.join(tokens) == line


def test_lowercased_and_tokenised_text():
    assert tokeniser_for("en", TextOptions(lowercase=True)).split("Mr. X ran.") == [
        "mr.",
        "x",
        "ran",
        ".",
    ]
    ready = tokeniser_for("en", TextOptions(tokenised=True))
    assert ready.join(ready.split("it &apos;s  here .")) == "it &apos;s here ."
