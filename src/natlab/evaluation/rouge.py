"""ROUGE, by Google's rouge-score."""

from importlib.metadata import version

from rouge_score.rouge_scorer import RougeScorer
from rouge_score.tokenizers import Tokenizer

from natlab.data.words import units
from natlab.evaluation.measure import Measured

VARIANTS = {"rouge": "rougeL", "rouge1": "rouge1", "rouge2": "rouge2"}


class _AnyScript(Tokenizer):
    """The library's own keeps only a to z and the digits. On ASCII text the two agree."""

    def tokenize(self, text: str) -> list[str]:
        return units(text)


def rouge(name: str, hypotheses: list[str], references: list[list[str]]) -> Measured:
    """Each line's F1 against the reference that suits it best. A line with no reference that has a
    word has no score."""
    variant = VARIANTS[name]
    scorer, values = RougeScorer([variant], tokenizer=_AnyScript()), []
    for line, *theirs in zip(hypotheses, *references, strict=True):
        present = list(filter(units, theirs))
        values.append(
            100 * scorer.score_multi(present, line)[variant].fmeasure if present else None
        )
    signature = f"nrefs:{len(references)}|{variant}:f1|case:lc|tok:unicode|stem:no"
    return Measured.of("mean", values, f"{signature}|rouge-score:{version('rouge-score')}")
