"""BLEU and chrF, by sacreBLEU."""

from functools import cache
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from natlab.data.codec import Languages
from natlab.data.tokenise import UNSPACED, base_language
from natlab.errors import UserError
from natlab.evaluation.measure import Measured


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


class Scorer:
    """bleu, chrf, bleu_moses or bleu_moses_lc, against references that are processed once."""

    def __init__(self, name: str, references: list[list[str]], languages: Languages) -> None:
        self.lines, self.languages, self.moses = len(references[0]), languages, "moses" in name
        lowercase = languages.text.lowercase or name.endswith("_lc")
        language, references = (
            base_language(languages.target),
            list(map(self._prepared, references)),
        )
        self.metric: BLEU | CHRF
        if name == "chrf":
            self.metric = CHRF(lowercase=lowercase, references=references)
        else:
            # sacreBLEU has word splitters for Chinese and Japanese. Other unspaced scripts would
            # get 13a, which takes a whole clause for one word.
            tokenize = "char" if language in UNSPACED - {"zh", "ja"} else None
            self.metric = BLEU(
                lowercase=lowercase,
                force=True,  # tokenised text is a choice here, and no cause for a warning
                tokenize="none" if self.moses else tokenize,
                trg_lang="" if self.moses else language,
                references=references,
            )

    def _prepared(self, lines: list[str]) -> list[str]:
        return [" ".join(moses_tokens(x, self.languages)) for x in lines] if self.moses else lines

    def __call__(self, hypotheses: list[str]) -> Measured:
        if len(hypotheses) != self.lines:  # sacreBLEU would score the lines that pair up
            raise UserError(f"{len(hypotheses):,} translations for {self.lines:,} references.")
        statistics = self.metric._extract_corpus_statistics(self._prepared(hypotheses), None)
        signature = str(self.metric.get_signature())
        if self.moses:
            signature = signature.replace("tok:none", "tok:moses") + "|not comparable with bleu"
        kind = "chrf" if isinstance(self.metric, CHRF) else "bleu"
        return Measured(kind, np.array(statistics, dtype=float), signature)  # type: ignore[arg-type]
