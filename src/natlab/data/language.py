"""Whether lines are in the language that they should be, by py3langid."""

from collections.abc import Sequence, Set
from functools import cache

import numpy as np

from natlab.data.language_codes import base_language, family, has_usual_script, is_real


class LanguageCheck:
    """Doubt favours the pair: short lines and names say little about their language."""

    def __init__(self) -> None:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        self.model = model = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
        self.known = set(model.labels)
        # Its automaton: the next state for a state and a byte, and the feature that a state marks.
        self.moves, self.features = (
            np.asarray(model.tk_nextmove),
            np.array(model.tk_output, np.int32),
        )
        self.rows = np.asarray(model.tk_row).astype(np.int64) << 8
        self.weights = model.nb_ptc.astype(np.float32)  # [feature, language]

    def labels(self, code: str) -> frozenset[str]:
        """What the identifier may rightly call a line of this language; nothing if it cannot tell.
        It often takes one variety for another, and knows most languages in one script only."""
        from langcodes import tag_distance

        base = base_language(code)
        if not is_real(code) or not has_usual_script(code):
            return frozenset()
        kin = frozenset(label for label in self.known if family(label) == family(code))
        return kin if any(tag_distance(base, label) <= 1 for label in kin) else frozenset()

    def foreign(self, lines: Sequence[str], labels: Set[str]) -> list[bool]:
        """The library has the last word, but only on the few lines where another language leads."""
        if not labels or not lines:
            return [False] * len(lines)
        leaders = zip(lines, self.leaders(lines), strict=True)
        return [leader not in labels and self.is_foreign(line, labels) for line, leader in leaders]

    def is_foreign(self, line: str, labels: Set[str]) -> bool:
        best, confidence = self.model.classify(line)
        if best in labels or confidence < 0.5:
            return False
        return sum(chance for label, chance in self.model.rank(line) if label in labels) < 0.01

    def leaders(self, lines: Sequence[str]) -> list[str]:
        """Each line's likeliest language. The library walks a line byte by byte in Python, which
        would be most of the time of preparing a corpus; this walks all the lines abreast."""
        from scipy.sparse import csr_array

        texts = list(map(self.model._encode, lines))
        lengths, data = np.array(list(map(len, texts))), np.frombuffer(b"".join(texts), np.uint8)
        order = np.argsort(-lengths)
        places, found = (lengths.cumsum() - lengths)[order], np.empty(len(data), np.int32)
        states = np.zeros(len(texts), np.int64)
        for going in np.searchsorted(-lengths[order], -np.arange(lengths.max())).tolist():
            places = places[:going]
            states = self.moves[self.rows[states[:going]] + data[places]]
            found[places] = states
            places = places + 1

        features, line = self.features[found], np.repeat(np.arange(len(texts)), lengths)
        keys, counts = np.unique((line << 32 | features)[features >= 0], return_counts=True)
        visits = csr_array(
            (np.log1p(counts, dtype=np.float32), (keys >> 32, keys & 0xFFFFFFFF)),
            shape=(len(texts), len(self.weights)),
        )
        best = (visits @ self.weights + self.model.nb_pc).argmax(1)
        return [self.model.nb_classes[index] for index in best.tolist()]


@cache
def identifier() -> LanguageCheck:
    """It takes most of a second to load."""
    return LanguageCheck()
