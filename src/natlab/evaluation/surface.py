"""The metrics that compare words and characters: BLEU and chrF by sacreBLEU, and ROUGE."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from operator import add
from typing import Any
from unicodedata import normalize

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from natlab.data.codec import Languages
from natlab.data.language_codes import base_language, is_unspaced
from natlab.data.tokenise import Tokeniser
from natlab.errors import UserError
from natlab.evaluation.measure import Measured

CHUNK = 250  # lines


@cache
def _moses(language: str) -> Any:
    from natlab.data.moses import Moses

    return Moses(language)


def moses_tokens(line: str, languages: Languages) -> list[str]:
    """Tokens as the NAT papers count them: Moses's, with a leaked <unk> kept whole."""
    if languages.text.tokenised:
        return line.split()
    tokeniser = _moses(base_language(languages.target))
    if 0 < line.lower().count("<unk>") < 1000:  # sacremoses protects no more than that
        return tokeniser.moses.tokenize(line, escape=False, protected_patterns=["<unk>"])
    return tokeniser(line)


class _Chrf(CHRF):
    """sacreBLEU's default chrF. Only the counting of matches differs: it is by sets, for speed."""

    def _extract_reference_info(self, refs: Sequence[str]) -> dict[str, Any]:
        def described(grams: Counter[str]) -> tuple[set[str], int, dict[str, int]]:
            return set(grams), grams.total(), {gram: n for gram, n in grams.items() if n > 1}

        references = super()._extract_reference_info(refs)["ref_ngrams"]
        return {"references": [list(map(described, orders)) for orders in references]}

    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: dict) -> list[int]:
        text = "".join(hypothesis.split())
        orders = [list(text)]
        for start in range(1, self.char_order):
            orders.append(list(map(add, orders[-1], text[start:])))
        candidates = []
        for reference in ref_kwargs["references"]:
            statistics = []
            for ours, (theirs, total, repeated) in zip(orders, reference, strict=True):
                matches = len(theirs.intersection(ours))
                if repeated:  # only these can match more than once
                    for gram, count in Counter(filter(repeated.__contains__, ours)).items():
                        matches += (count if count < repeated[gram] else repeated[gram]) - 1
                statistics += [len(ours) if total else 0, total, matches]
            candidates.append(statistics)
        return max(candidates, key=self._compute_f_score) if len(candidates) > 1 else candidates[0]


class Scorer:
    """bleu, chrf, bleu_moses or bleu_moses_lc, against references that are processed once."""

    def __init__(self, name: str, references: list[list[str]], languages: Languages) -> None:
        self.lines, self.languages, self.moses = len(references[0]), languages, "moses" in name
        self.normalised = self.respelt = False
        lowercase = languages.text.lowercase or name.endswith("_lc")
        language, references = (
            base_language(languages.target),
            list(map(self._prepared, references)),
        )
        self.metric: BLEU | CHRF
        if name == "chrf":
            self.metric = _Chrf(lowercase=lowercase, references=references)
        else:
            # sacreBLEU has word splitters for Chinese and Japanese. Other unspaced scripts would
            # get 13a, which takes a whole clause for one word.
            by_character = is_unspaced(languages.target) and language not in ("zh", "ja")
            tokenize = "char" if by_character else None
            self.metric = BLEU(
                lowercase=lowercase,
                force=True,  # tokenised text is a choice here, and no cause for a warning
                tokenize="none" if self.moses else tokenize,
                trg_lang="" if self.moses else language,
                references=references,
            )

    def _prepared(self, lines: list[str]) -> list[str]:
        """A letter with an accent is the same letter, however Unicode spells it."""
        composed = [normalize("NFC", line) for line in lines]
        self.normalised |= composed != lines
        lines, composed = composed, list(map(self.languages.tokenisers()[1].respell, composed))
        self.respelt |= composed != lines
        if self.moses:
            composed = [" ".join(moses_tokens(line, self.languages)) for line in composed]
        if self.languages.text.lowercase:  # sacreBLEU's own lowercasing knows no Turkish
            return list(map(self.languages.tokenisers()[1].normal, composed))
        return composed

    def __call__(self, hypotheses: list[str]) -> Measured:
        if len(hypotheses) != self.lines:  # sacreBLEU would score the lines that pair up
            raise UserError(f"{len(hypotheses):,} translations for {self.lines:,} references.")
        statistics = self.metric._extract_corpus_statistics(self._prepared(hypotheses), None)
        signature = str(self.metric.get_signature()) + "|unicode:nfc" * self.normalised
        signature += "|spelling:comma-below" * self.respelt
        if self.moses:
            signature = signature.replace("tok:none", "tok:moses") + "|not comparable with bleu"
        kind = "chrf" if isinstance(self.metric, CHRF) else "bleu"
        return Measured(kind, np.array(statistics, dtype=float), signature)  # type: ignore[arg-type]


def score_once(
    name: str, hypotheses: list[str], references: list[list[str]], languages: Languages
) -> Measured:
    """In chunks: a test set's character n-grams, held all at once, take 60 kB a line."""
    if len(hypotheses) != (lines := len(references[0])):
        raise UserError(f"{len(hypotheses):,} translations for {lines:,} references.")
    if name.startswith("rouge"):
        from natlab.evaluation.rouge import rouge  # it is slow to import

        # ROUGE ignores case, and Turkish has a lower case of its own.
        normal = Tokeniser(languages.target, replace(languages.text, lowercase=True)).normal
        hypotheses, *references = ([*map(normal, side)] for side in [hypotheses, *references])
        return rouge(name, hypotheses, references)
    chunks = [slice(at, at + CHUNK) for at in range(0, lines, CHUNK)]
    parts = [Scorer(name, [r[c] for r in references], languages)(hypotheses[c]) for c in chunks]
    notes = dict.fromkeys(note for part in parts for note in part.signature.split("|"))
    statistics = np.concatenate([part.statistics for part in parts])
    return replace(parts[0], statistics=statistics, signature="|".join(notes))
