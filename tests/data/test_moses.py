import random

import pytest
from sacremoses import MosesTokenizer

from natlab.data.moses import Moses
from natlab.data.read import read_lines

BITS = [
    *"aaAs15-..,,'' \"(`)!;é字\t\x01\u00a0٣",
    *[" "] * 7,
    "Mr",
    "No",
    "z.B",
    "DOTMULTI",
    "bzw",
    "l'",
]


@pytest.mark.parametrize("language", ["en", "de", "fr", "ko", "qaa"])
def test_random_lines_split_as_sacremoses_splits_them(language):
    ours, theirs, rng = Moses(language), MosesTokenizer(language), random.Random(language)
    for _ in range(1500):
        line = "".join(rng.choices(BITS, k=rng.randint(0, 12)))
        assert ours(line) == theirs.tokenize(line, escape=False), repr(line)


@pytest.mark.parametrize(
    "file",
    [
        "wmt14-en-de/test.de.gz",
        "wmt14-en-de/test.en.gz",
        "multidomain-de-en/it/test.en.gz",
        "wmt16-en-ro/test.ro.gz",
    ],
)
def test_real_lines_split_as_sacremoses_splits_them(shared, file):
    ours, theirs = Moses(file[-5:-3]), MosesTokenizer(file[-5:-3])
    for line in read_lines(shared / file):
        assert ours(line) == theirs.tokenize(line, escape=False)
