"""Text comes out as it went in, through the exact tokeniser and through SentencePiece."""

import io
import random
import sys
from collections import Counter
from hashlib import sha256
from itertools import chain
from unicodedata import category, is_normalized, normalize

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from natlab.data.bpe import LONGEST_SPLIT
from natlab.data.codec import Codec, Languages
from natlab.data.exact import JOINER, STAND_IN
from natlab.data.learn import write_codec
from natlab.data.options import TextOptions
from natlab.data.read import read_lines
from natlab.data.tokenise import tokeniser_for
from natlab.data.vocabulary import FIRST_WORD, UNK
from natlab.engine.translate import split_long
from natlab.errors import UserError
from natlab.evaluation.surface import Scorer
from natlab.files import write_lines

LINES = [
    "L’eau est froide. It’s late.",
    "Ankara'dan İzmir'e gittik. Wie geht's dir?",
    "“Close the gate!” he said. “Now.”",
    "https://example.org/a?b=1 10:30 km/h 20 € pro Tag",
    "می\u200cروم؟ यह ठीक है। Ọ̀rọ̀ 👍🏽 👩\u200d👩\u200d👧",
    "他说：“你好。”我们买了 iPhone 12，花了5.5万元。",
    "ฉันกินข้าวที่บ้านทุกวันตอนเย็นกับครอบครัว วันนี้อากาศดี",
    "Die Männer spielen ... (gern) Fußball , oder ?",
]
AWKWARD = [JOINER, STAND_IN, *"▁\ufeff\0\u0301\u0338\u2047 \t\n\xa0\u2028-.,1aΣİ'字\\"]
AWKWARD += ["<unk>", "<s>", "<0x41>", "</w>", "@@", "#version:"]
BOTH = pytest.mark.parametrize("tokeniser", ["exact", "sentencepiece"])


def tidy(line):
    return " ".join(normalize("NFC", line).split())


def learnt(folder, lines, tokeniser, merges=60, codes=None, language="de", **options):
    text = TextOptions(tokeniser=tokeniser, **options)
    languages = Languages(source=language, target=language, text=text)
    counts = Counter(chain(*map(languages.tokenisers()[1].split, lines)))
    write_codec(folder, counts, languages, merges, codes)
    return Codec(folder)


def ids_of(codec, line):
    return codec.ids(codec.target.split(line))


def names(codec, ids):
    return [codec.spellings[index] for index in ids]


def random_lines(seed, count):
    rng = random.Random(seed)

    def bit():
        below = rng.choice([0, 0, 0x250, 0x3100, 0x20000, sys.maxunicode])
        drawn = chr(rng.randint(0, below)) if below else rng.choice(AWKWARD)
        return "" if "\ud800" <= drawn <= "\udfff" else drawn * rng.choice([1, 1, 1, 3])

    return ["".join(bit() for _ in range(rng.randint(0, 14))) for _ in range(count)]


@BOTH
@pytest.mark.parametrize("tokenised", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_any_line_comes_back(tmp_path, tokeniser, tokenised, seed):
    seen = random_lines(seed, 400)
    codec = learnt(tmp_path, seen, tokeniser, 300 * seed, tokenised=tokenised)
    assert len(codec.spelt) == len(codec.vocabulary)
    for line in [*LINES, *seen, *random_lines(seed + 100, 1000)]:
        ids = ids_of(codec, line)
        assert min(ids, default=FIRST_WORD) >= FIRST_WORD
        assert codec.decode([ids]) == codec.decode([codec.encode(line)]) == tidy(line)


@BOTH
def test_every_assigned_character_comes_back(tmp_path, tokeniser):
    codec = learnt(tmp_path, LINES, tokeniser)
    every = [c for c in map(chr, range(sys.maxunicode + 1)) if category(c) not in "Cn Co Cs"]
    for at in range(0, len(every), 50):
        line = "".join(every[at : at + 50])
        assert codec.decode([ids_of(codec, line)]) == tidy(line)


@BOTH
@pytest.mark.parametrize("language", ["cs", "en", "fa", "fr", "hi", "km", "th", "tr", "yo", "zh"])
def test_real_text_comes_back(shared, tmp_path, tokeniser, language):
    lines = list(read_lines(shared / f"ntrex/test.{language}.gz"))
    codec = learnt(tmp_path, lines[:20], tokeniser, 30, language=language)
    assert [codec.decode([ids_of(codec, line)]) for line in lines] == list(map(tidy, lines))


@BOTH
def test_whatever_a_model_writes_is_one_valid_line(tmp_path, tokeniser):
    codec, rng = learnt(tmp_path, [*LINES, *AWKWARD], tokeniser), random.Random(0)
    breaks = codec.vocabulary.in_bytes("a\n\r\tb\x0b\x1c\x85\u2028c")
    assert codec.decode([breaks]) == "a b c"
    for _ in range(2000):
        parts = [rng.choices(range(len(codec.vocabulary)), k=rng.randint(0, 9)) for _ in range(2)]
        line = codec.decode(parts)
        assert line == " ".join(line.split()) == line.encode().decode()
        assert is_normalized("NFC", line) and "\ufffd" not in line


@BOTH
def test_an_unseen_character_is_spelt_in_bytes(tmp_path, tokeniser):
    codec = learnt(tmp_path, LINES, tokeniser)
    assert "<0xC3> <0xB8>" in " ".join(names(codec, codec.encode("Søren")))
    assert codec.encode(normalize("NFD", "Männer")) == codec.encode("Männer")
    assert codec.decode([codec.encode("a\ud800b")]) == "a?b"


@BOTH
def test_noise_leaves_the_unknown_id(tmp_path, tokeniser):
    codec = learnt(tmp_path, LINES, tokeniser)
    assert codec.encode("Die \u2047 Tag") == [*codec.encode("Die"), UNK, *codec.encode("Tag")]
    assert UNK not in codec.encode("Tag\u2047")
    assert (
        learnt(tmp_path, LINES, tokeniser, language="zh").encode("他\u2047\u2047").count(UNK) == 2
    )


def test_a_word_is_the_same_token_beside_any_mark():
    split = tokeniser_for("en", TextOptions(tokeniser="exact")).split
    expected = '"￭ (￭ km ￭/￭ h ￭) ￭, T-shirt 3.5 ￭% km ￭... ￭"'
    assert split('"(km/h), T-shirt 3.5% km..."') == expected.split()


def test_codes_from_elsewhere_leave_a_mark_one_piece(tmp_path):
    write_lines(tmp_path / "mine", ["#version: 0.2", "a b</w>"])
    codec = learnt(tmp_path, ["ab."], "exact", codes=tmp_path / "mine")
    assert names(codec, codec.encode("ab.")) == ["ab ", "￭. "]


@BOTH
@pytest.mark.parametrize(
    "language, lower", [("tr", "iyi ırmak"), ("aze", "iyi ırmak"), ("en", "i\u0307yi irmak")]
)
def test_lowercasing_follows_the_language_in_text_and_in_scores(tokeniser, language, lower):
    text = TextOptions(tokeniser=tokeniser, lowercase=True)
    languages = Languages(source="de", target=language, text=text)
    target = languages.tokenisers()[1]
    for form in ("NFC", "NFD"):
        assert target.join(target.split(normalize(form, "İyi Irmak"))) == lower
    for metric in ("bleu", "chrf"):
        score = Scorer(metric, [["İyi Irmak İyi Irmak"]], languages)([f"{lower} {lower}"])
        assert score.over() == pytest.approx(100)


@pytest.mark.parametrize("tokeniser", ["exact", "moses", "sentencepiece"])
def test_an_endless_word_comes_back(tmp_path, tokeniser):
    codec = learnt(tmp_path, LINES, tokeniser)
    word = "".join(random.Random(0).choices("gateis", k=2 * LONGEST_SPLIT + 1))
    assert codec.decode([codec.encode(f"{word} Tag")]) == f"{word} Tag"


@BOTH
@pytest.mark.parametrize(
    "language, glue, sentences",
    [
        ("en", " ", ["Close the gate.", "See example.org now!", "It’s late."]),
        ("zh", "", ["我们买了。", "他说你好。", "花了5.5万元。"]),
    ],
)
def test_a_long_line_is_cut_after_its_sentences(tmp_path, tokeniser, language, glue, sentences):
    line = glue.join(sentences)
    codec = learnt(tmp_path, LINES, tokeniser, 0, language=language)
    parts = split_long(ids := codec.encode(line), len(ids) - 1, codec.vocabulary)
    assert [codec.decode([part]) for part in parts] == sentences
    assert codec.decode(parts) == line


def test_sentencepiece_learns_the_same_model_anywhere(tmp_path):
    one, other = (learnt(tmp_path / name, LINES * 3, "sentencepiece") for name in "ab")
    assert one.digest() == other.digest() and max(map(len, one.vocabulary.pieces)) > 3


@pytest.mark.parametrize(
    "options", [{}, {"byte_fallback": True}, {"model_type": "bpe", "split_by_whitespace": False}]
)
def test_a_users_sentencepiece_model_gives_the_librarys_pieces(tmp_path, options):
    model, sizes = io.BytesIO(), {"vocab_size": 450, "hard_vocab_limit": False, "minloglevel": 2}
    SentencePieceTrainer.train(
        sentence_iterator=iter(LINES * 3), model_writer=model, **sizes, **options
    )
    (tmp_path / "mine.model").write_bytes(model.getvalue())
    codec = learnt(tmp_path, LINES[:1], "sentencepiece", codes=tmp_path / "mine.model")
    theirs = SentencePieceProcessor(model_proto=model.getvalue())
    for line in LINES:
        assert names(codec, codec.encode(line)) == theirs.encode(line, out_type=str)
    assert codec.decode([codec.encode("Søren")]) == "Søren"
    with pytest.raises(UserError, match=r"mine\.model is a SentencePiece model"):
        learnt(tmp_path, LINES, "exact", codes=tmp_path / "mine.model")


@pytest.mark.parametrize("content", [b"", b"#version: 0.2\na b\n"])
def test_a_file_that_is_no_sentencepiece_model_is_refused(tmp_path, content):
    (tmp_path / "mine").write_bytes(content)
    with pytest.raises(UserError, match="mine is not a SentencePiece model"):
        learnt(tmp_path, LINES, "sentencepiece", codes=tmp_path / "mine")


@pytest.mark.parametrize(
    "language, options, files, results",
    [
        ("de", {}, "feeb97a21c8d", "a5bff1d62a7a"),
        ("tr", {"lowercase": True}, "9a39ea532e4c", "3c4087f24744"),
        ("zh", {}, "f98b6ab403b1", "c6ceec57735b"),
        ("en", {"tokenised": True}, "85fa206adbfc", "1a6696b107d7"),
    ],
)
def test_moses_stays_as_released(tmp_path, language, options, files, results):
    """The hashes are those that the first release gives. Stored weights are found by them."""
    codec = learnt(tmp_path, LINES * 2, "moses", language=language, **options)
    ids = list(map(codec.encode, [*LINES, "Søren \u2047 Ma\u0308nner"]))
    found = repr((ids, [codec.decode([row]) for row in ids]))
    assert (codec.digest()[:12], sha256(found.encode()).hexdigest()[:12]) == (files, results)
