"""An invented language pair, small enough to learn in a minute.

The source is subject-object-verb, with adjectives before nouns, postpositions and number marked on
the noun alone. The target has adjectives after nouns and prepositions; its articles and adjectives
agree with the noun's gender and number, and its verb with the subject's number.

Each source has several right translations: a place phrase may come first, last or after the verb,
the past tense may take an auxiliary, and some nouns have a two-word synonym of the other gender. A
model that predicts each word alone mixes them up, as NAT does on real text.
"""

import random
from dataclasses import dataclass
from itertools import product
from typing import Literal

NOUNS, ADJECTIVES, VERBS, PLACES = 24, 12, 12, 4
WITH_SYNONYM = 8  # the first nouns
USUAL = 0.65  # how often a translator makes the commoner choice
Domain = Literal["usual", "terse", "ornate"]
ADJECTIVE_COUNTS = {"usual": [0, 0, 1, 1, 2], "terse": [0], "ornate": [1, 2, 3]}


def _words(onsets: str, count: int, seed: str) -> list[str]:
    syllables = ["".join(pair) for pair in product(onsets, "aeiou")]
    words = ["".join(pair) for pair in product(syllables, repeat=2)]
    return random.Random(seed).sample(words, count)


def _lexicon(onsets: str, seed: str) -> dict[str, list[str]]:
    sizes = {"noun": NOUNS, "adjective": ADJECTIVES, "verb": VERBS, "place": PLACES}
    sizes |= {"synonym": WITH_SYNONYM, "complement": WITH_SYNONYM}
    words = iter(_words(onsets, sum(sizes.values()), seed))
    return {kind: [next(words) for _ in range(size)] for kind, size in sizes.items()}


# The languages are fixed; a study's seed only picks the sentences.
SOURCE, TARGET = _lexicon("kptsh", "source"), _lexicon("bdlmrv", "target")


@dataclass(frozen=True)
class Phrase:
    noun: int
    plural: bool
    adjectives: tuple[int, ...]

    @classmethod
    def draw(cls, rng: random.Random, domain: Domain) -> "Phrase":
        adjectives = rng.sample(range(ADJECTIVES), rng.choice(ADJECTIVE_COUNTS[domain]))
        return cls(rng.randrange(NOUNS), rng.random() < 0.4, tuple(adjectives))

    def source(self) -> list[str]:
        noun = SOURCE["noun"][self.noun] + "n" * self.plural
        return [*(SOURCE["adjective"][a] for a in self.adjectives), noun]

    def target(self, rng: random.Random) -> list[str]:
        number = "s" * self.plural
        gender, noun = self.noun % 2, [TARGET["noun"][self.noun] + number]
        if self.noun < WITH_SYNONYM and rng.random() > USUAL:
            gender = 1 - gender
            noun = [TARGET["synonym"][self.noun] + number, TARGET["complement"][self.noun]]
        adjectives = [TARGET["adjective"][a] + "lr"[gender] + number for a in self.adjectives]
        return [("lo", "ra")[gender] + number, *noun, *reversed(adjectives)]


def _pair(rng: random.Random, domain: Domain) -> tuple[str, str]:
    subject, thing = Phrase.draw(rng, domain), Phrase.draw(rng, domain)
    verb, past = rng.randrange(VERBS), rng.random() < 0.5
    stem, number = TARGET["verb"][verb], "m" * subject.plural
    if past and rng.random() > USUAL:
        predicate = ["ve" + number, stem + "d"]
    else:
        predicate = [stem + "vi" * past + number]
    source = [*subject.source(), "ka", *thing.source(), "po", SOURCE["verb"][verb] + "ta" * past]
    parts = [subject.target(rng), predicate, thing.target(rng)]
    if rng.random() < 0.8:
        place, where = rng.randrange(PLACES), Phrase.draw(rng, domain)
        source = [*where.source(), SOURCE["place"][place], *source]
        # No order has a majority, and the length gives none away, so a length beam cannot choose.
        (slot,) = rng.choices([3, 0, 2], [0.42, 0.29, 0.29])
        parts.insert(slot, [TARGET["place"][place], *where.target(rng)])
    return " ".join(source) + ".", " ".join(word for part in parts for word in part) + "."


def generate(name: str, pairs: int, seed: int, domain: Domain = "usual") -> list[tuple[str, str]]:
    """Sentence pairs; each name has sentences of its own."""
    rng = random.Random(f"{name}/{seed}")
    return [_pair(rng, domain) for _ in range(pairs)]
