# Each rule's outputs. Its settings and inputs are in natlab.jobs, and its work in natlab.stages.

from natlab.data.codec import VOCABULARY
from natlab.layout import SIDES, distilled_corpus

SYSTEM, CORPUS = L.system("{system}"), L.corpus("{corpus}")


def shard(*forms):
    return [CORPUS.shard(form, "{shard}") for form in forms]


OUTPUTS = {
    # Users' texts and models
    "test_set": [directory(L.test("{test}"))],
    "valid_set": [directory(L.valid)],
    "noisy_set": [directory(L.test("{test}"))],
    "import_outputs": [SYSTEM.translation("{test}")],
    "import_model": [directory(SYSTEM.model)],
    "import_pretrained": [directory(SYSTEM.model)],
    # From raw training text to token shards
    "split": [
        *(CORPUS.shard("raw", number) for number in range(RUN.study.entry.shards)),
        CORPUS.origin,
        CORPUS.keys,
    ],
    "held_out": [CORPUS.held_out],
    "filter": shard("text", "dropped"),
    "filter_counts": [CORPUS.filtered],
    "overlap": [L.overlap("{test}")],
    "tokenise": shard("tokens", "counts"),
    "bpe": [L.data / RUN.study.languages.codes, L.data / VOCABULARY],
    "encode": [directory(*shard("ids"))],
    "corpus": [CORPUS.summary],
    "shortlist": [L.shortlist],
    # Models, and what they write
    "train": [directory(SYSTEM.model)],
    "assemble": [directory(SYSTEM.model)],
    "tune": [SYSTEM.tuning],
    "choose": [directory(SYSTEM.model), SYSTEM.tuning, SYSTEM.trials],
    "distil": [L.corpus(distilled_corpus("{system}")).shard("text", "{shard}")],
    "merge_distilled": [
        directory(L.distilled("{system}")),
        *(L.distilled("{system}") / side for side in SIDES),
    ],
    "translate": [
        SYSTEM.translation("{test}"),
        SYSTEM.details("{test}"),
        SYSTEM.result("details", "{test}"),
    ],
    # Measurements
    "score": [SYSTEM.result("{metric}", "{test}")],
    "own_score": [SYSTEM.result("{metric}", "{test}")],
    "repetition": [SYSTEM.result("repetition", "{test}")],
    "cter": [SYSTEM.result("cter", "{test}")],
    "speed": [SYSTEM.timing("{test}")],
    # The report. The other rules have one job each, and its outputs are theirs.
    "report": [L.report, directory(L.export)],
}
