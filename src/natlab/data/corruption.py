"""Corrupting source sentences word by word, before BPE."""

import random
from typing import Literal

from natlab.data.language_codes import is_unspaced
from natlab.data.vocabulary import UNKNOWN_WORD

Kind = Literal["delete", "replace", "swap", "shuffle"]
REACH = 3  # how far a word may move


def corrupt(words: list[str], kind: Kind, rate: float, rng: random.Random) -> list[str]:
    if kind == "delete":
        return [word for word in words if rng.random() >= rate] or rng.sample(words, bool(words))
    if kind == "replace":
        return [UNKNOWN_WORD if rng.random() < rate else word for word in words]
    if kind == "shuffle":  # every word, whatever the rate
        keys = [place + rng.uniform(0, REACH + 1) for place in range(len(words))]
        return [word for _, word in sorted(zip(keys, words, strict=True))]
    words = list(words)
    for place in range(len(words)):
        near = range(max(place - REACH, 0), min(place + REACH + 1, len(words)))
        if rng.random() < rate and len(near) > 1:
            other = rng.choice([other for other in near if other != place])
            words[place], words[other] = words[other], words[place]
    return words


def add_noise(lines: list[str], language: str, kind: Kind, rate: float, seed: int) -> list[str]:
    """Without spaces to go by, a character counts as a word."""
    rng, spaced = random.Random(f"{kind}/{seed}"), not is_unspaced(language)
    split, glue = (str.split, " ") if spaced else (list, "")
    return [glue.join(corrupt(split(line), kind, rate, rng)) for line in lines]
