"""What other tools reach, each measured once on the hardware named, with random weights and forced
lengths in decoding. The fastest tool for each work is given.

The H100's figures are for Transformer-base with 32,768 types, in fp16 with torch 2.11, on news
sentences of 24 tokens on average. The CPU's are for 3+3 layers of width 128 with 4,096 types.
The tools are fairseq 0.12.3, CTranslate2 4.9.5, and DA-Transformer with its CUDA kernels.
"""

from typing import Any, NamedTuple


class Figure(NamedTuple):
    method: str
    size: int  # of a batch: tokens in training, sentences in decoding
    decode: dict[str, Any] | None  # None is training
    tool: str
    rate: float  # tokens a second in training, sentences a second in decoding
    hardware: str = "an H100"


BEAM, GREEDY, ONE_LENGTH = {"beam": 5}, {"beam": 1}, {"length_beam": 1}
MASK_PREDICT, LOOKAHEAD = ONE_LENGTH | {"iterations": 10}, {"search": "lookahead"}
GPU = [
    Figure("at", 8192, None, "fairseq", 180_000),
    Figure("at", 1, BEAM, "CTranslate2", 1000 / 32.1),
    Figure("at", 128, BEAM, "CTranslate2", 1767),
    Figure("nat", 8192, None, "fairseq", 157_000),
    Figure("nat", 1, ONE_LENGTH, "fairseq", 1000 / 8.25),
    Figure("nat", 128, ONE_LENGTH, "fairseq", 5362),
    Figure("dat", 4096, None, "DA-Transformer", 38_400),
    Figure("dat", 1, LOOKAHEAD, "DA-Transformer", 1000 / 9.72),
    Figure("dat", 128, LOOKAHEAD, "DA-Transformer", 4113),
    Figure("cmlm", 8192, None, "fairseq", 162_000),
    Figure("cmlm", 1, MASK_PREDICT, "fairseq", 1000 / 60.0),
    Figure("cmlm", 128, MASK_PREDICT, "fairseq", 1592),
]
CPU = [
    Figure("at", 2048, None, "fairseq", 5860, "two EPYC cores, in fp32 on captions"),
    Figure("at", 1, GREEDY, "CTranslate2", 237, "one EPYC core"),
    Figure("at", 1, BEAM, "CTranslate2", 154, "one EPYC core"),
    Figure("at", 32, GREEDY, "CTranslate2", 1015, "one EPYC core"),
]
