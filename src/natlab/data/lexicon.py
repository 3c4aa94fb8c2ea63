"""Which target pieces each source piece suggests, for a lexical shortlist."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zipfile import BadZipFile

import numpy as np

from natlab.data.shards import Corpus, Pairs
from natlab.data.vocabulary import FIRST_WORD, PAD
from natlab.errors import UserError
from natlab.files import check_format, replacing

if TYPE_CHECKING:  # searching needs no tokeniser
    from natlab.data.codec import Codec

FORMAT = 1
COMMON = 256  # target pieces on every list; no beam is wider
USUAL_COUNT = 20  # for a study that is asked for the file, but does not use it itself
MOST_PAIRS = 200_000  # evenly spaced in a larger corpus, which bounds memory and time
LONGEST = 100  # pieces; a longer pair costs much and says little
CHUNK, ROUNDS = 500, 4


class Lexicon(NamedTuple):
    always: np.ndarray  # [common] the special ids, and the commonest target pieces
    suggested: np.ndarray  # [vocab, count] other ids, for each source id; PAD where there are fewer


def _cells(pairs: Pairs, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each source token beside each target token of its pair, as source * size + target; and for
    each cell the number of its target token. BOS and EOS stand for the empty word."""
    rows = np.flatnonzero(pairs.lengths.max(1) <= LONGEST)
    if not len(rows):
        return np.zeros(0, np.int64), np.zeros(0, np.int32)
    source, target = pairs.padded(rows, 0)[:, None], pairs.padded(rows, 1)[..., None]
    real = (source != PAD) & (target >= FIRST_WORD)  # [pairs, target, source]
    tokens = np.arange(target.size, dtype=np.int32).reshape(target.shape)
    return (source * size + target)[real], np.broadcast_to(tokens, real.shape)[real]


def learn_lexicon(corpus: Corpus, size: int, count: int) -> Lexicon:
    """By IBM Model 1 (Brown et al., 1993). `size` is the vocabulary's."""
    stride = CHUNK * -(-len(corpus) // MOST_PAIRS)
    chunks: list[tuple[np.ndarray, ...]] = []
    for start in range(0, len(corpus), stride):
        cells, tokens = _cells(corpus.read([(start, start + CHUNK)]), size)
        distinct, inverse = np.unique(cells, return_inverse=True)
        chunks.append((distinct, inverse.astype(np.int32), tokens))
    keys = np.unique(np.concatenate([distinct for distinct, _, _ in chunks]))
    chunks = [(keys.searchsorted(distinct), which, tokens) for distinct, which, tokens in chunks]
    source, target = np.divmod(keys, size)

    chance, expected = np.ones(len(keys)), np.zeros(len(keys))  # P(target | source); its counts
    for _ in range(ROUNDS):
        expected[:] = 0
        for places, which, tokens in chunks:
            weights = chance[places][which]
            expected[places] += np.bincount(which, weights / np.bincount(tokens, weights)[tokens])
        chance = expected / np.bincount(source, expected)[source]

    frequency = np.bincount(target, expected, size)[FIRST_WORD:]
    common = FIRST_WORD + np.argsort(-frequency, kind="stable")[:COMMON]
    order = np.lexsort((-chance, source))
    order = order[(~np.isin(target, common) & (source >= FIRST_WORD) & (source != target))[order]]
    source, target = source[order], target[order]
    rank = np.arange(len(source)) - source.searchsorted(source)
    suggested = np.full((size, count + 1), PAD)
    always = np.concatenate([np.arange(FIRST_WORD), common])
    suggested[:, 0] = np.arange(size)  # a name or a number is copied
    suggested[always, 0] = PAD
    suggested[source[rank < count], 1 + rank[rank < count]] = target[rank < count]
    return Lexicon(always, suggested)


def save_lexicon(path: Path, lexicon: Lexicon, codec: "Codec") -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, format=FORMAT, codec=codec.digest(), **lexicon._asdict())


def load_lexicon(path: Path, codec: "Codec") -> Lexicon:
    try:
        with np.load(path) as stored:
            check_format(stored["format"].item(), FORMAT, path)
            made_for, lexicon = stored["codec"], Lexicon(*(stored[n] for n in Lexicon._fields))
    except (OSError, ValueError, KeyError, EOFError, TypeError, BadZipFile):
        problem = "is not a shortlist" if path.exists() else "does not exist"
        raise UserError(
            f"{path} {problem}. A study with `inference: {{shortlist: N}}` writes one, "
            "as results/<study>/data/shortlist.npz."
        ) from None
    if made_for != codec.digest():
        raise UserError(
            f"The shortlist {path} is for another vocabulary than that of {codec.files[0].parent}. "
            "Use one from the study that trained the model."
        )
    return lexicon
