"""BLEU and chrF, by sacreBLEU."""

from dataclasses import dataclass

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.metrics.base import Metric

from natlab.data.codec import Languages
from natlab.data.tokenise import UNSPACED, base_language
from natlab.errors import UserError


@dataclass(frozen=True)
class Score:
    value: float
    signature: str


class Scorer:
    """One metric against fixed references, which are processed once."""

    def __init__(self, name: str, references: list[list[str]], languages: Languages) -> None:
        self.lines = len(references[0])
        lowercase, language = languages.text.lowercase, base_language(languages.target)
        self.metric: Metric
        if name == "chrf":
            self.metric = CHRF(lowercase=lowercase, references=references)
        else:
            # sacreBLEU has word splitters for Chinese and Japanese. Other unspaced scripts would
            # get 13a, which takes a whole clause for one word.
            tokenize = "char" if language in UNSPACED - {"zh", "ja"} else None
            self.metric = BLEU(
                lowercase=lowercase,
                force=True,  # tokenised text is an option of the study, and no cause for a warning
                tokenize=tokenize,
                trg_lang=language,
                references=references,
            )

    def __call__(self, hypotheses: list[str]) -> Score:
        if len(hypotheses) != self.lines:  # sacreBLEU would score the lines that pair up
            raise UserError(f"{len(hypotheses):,} translations for {self.lines:,} references.")
        value = self.metric.corpus_score(hypotheses, None).score
        return Score(value, str(self.metric.get_signature()))
