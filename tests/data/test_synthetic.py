import random

from natlab.data.synthetic import Phrase, generate


def test_the_seed_and_the_name_decide_the_sentences():
    assert generate("train", 50, 1) == generate("train", 50, 1)
    assert generate("train", 50, 1) not in (generate("train", 50, 2), generate("valid", 50, 1))


def test_a_phrase_has_several_translations_and_each_agrees_with_its_noun():
    rng = random.Random(0)
    forms = {tuple(Phrase(0, True, (1, 2)).target(rng)) for _ in range(50)}
    assert {(words[0], words[-1][-2:], len(words)) for words in forms} == {
        ("los", "ls", 4),
        ("ras", "rs", 5),
    }
