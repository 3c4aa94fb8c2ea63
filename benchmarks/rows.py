"""The comparisons: who does what, how much of it, and the ratio to reach."""

from dataclasses import dataclass, replace
from typing import Any

BASE = {"encoder_layers": 6, "decoder_layers": 6, "dim": 512, "ffn": 2048, "heads": 8}, 32768
SMALL = {"encoder_layers": 3, "decoder_layers": 3, "dim": 128, "ffn": 512, "heads": 4}, 4096
STUDENT = {"encoder_layers": 6, "decoder_layers": 2, "dim": 256, "ffn": 1536, "heads": 8}, 32000
TINY = {"encoder_layers": 1, "decoder_layers": 1, "dim": 16, "ffn": 32, "heads": 2}, 256
SEARCHES: dict[str, dict[str, Any]] = {
    "at": {"beam": 5},
    "nat": {"length_beam": 1},
    "cmlm": {"length_beam": 1, "iterations": 10},
    "dat": {"search": "lookahead"},
}
QUOTED = "DA-Transformer (quoted, from an H100)"
H100_TARGETS = {  # natlab's own rates, which need no peer beside them
    "train-at-8192": 450_000,
    "train-dat-4096": 96_000,
    "decode-at-1": 1000 / 13,
    "decode-nat-1": 1000 / 1.0,
}


@dataclass(frozen=True)
class Work:
    method: str
    size: int  # of a batch: tokens in training, sentences in decoding
    batches: int  # in one pass
    precision: str
    decode: dict[str, Any] | None = None  # None is training
    model: tuple[dict[str, int], int] = BASE  # its shape and vocabulary
    repeats: int = 3
    threads: int | None = None  # None takes the command's
    eager: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    peer: str
    target: float | None
    ours: Work | None = None  # None where no model runs
    theirs: tuple[Work, ...] = ()  # the fastest counts
    quoted: float | None = None  # the peer's rate, where it is not run

    @property
    def unit(self) -> str:
        return "tokens/s" if self.ours and self.ours.decode is None else "sentences/s"


def _row(name: str, peer: str, target: float | None, work: Work, *precisions: str) -> Row:
    """The peer does the same work, in each of the precisions."""
    return Row(name, peer, target, work, tuple(replace(work, precision=p) for p in precisions))


# Each model, how many batches of 1 and of 32 make a pass, and how many passes.
SIZES = {"small": (SMALL, 64, 4, 9), "student": (STUDENT, 16, 2, 7), "base": (BASE, 6, 1, 5)}
NATIVE = {
    f"at-int8-{name}-{search}-{size}": Work(
        "at", size, batches, "int8", {"beam": beam}, model, runs, 1
    )
    for name, (model, *counts, runs) in SIZES.items()
    for search, beam in [("greedy", 1), ("beam", 5)]
    for size, batches in zip((1, 32), counts, strict=True)
}


def _one_thread_rows() -> list[Row]:
    rows = [_row(name, "CTranslate2", 1, work, "int8") for name, work in NATIVE.items()]
    for name in SIZES:
        greedy = NATIVE[f"at-int8-{name}-greedy-1"]
        nat = replace(greedy, method="nat", decode=SEARCHES["nat"])
        rows.append(
            Row(f"nat-int8-{name}-1", "natlab --eager", 3, nat, (replace(nat, eager=True),))
        )
        rows.append(Row(f"nat-int8-{name}-1-vs-greedy", "CTranslate2", None, nat, (greedy,)))
    return rows


def cpu_rows() -> list[Row]:
    train = Work("at", 2048, 10, "auto", model=SMALL)
    decode = {
        f"decode-{method}-{size}": Work(method, size, batches, "fp32", SEARCHES[method], BASE, runs)
        # On two cores, one large batch of AT or CMLM takes a quarter of a minute.
        for method, size, batches, runs in [
            ("at", 1, 6, 3),
            ("at", 128, 1, 2),
            ("nat", 1, 12, 3),
            ("nat", 128, 1, 3),
            ("cmlm", 1, 6, 3),
            ("cmlm", 128, 1, 2),
        ]
    }

    return [
        *_one_thread_rows(),
        _row("train-at", "fairseq", 2, train, "fp32", "bf16"),
        _row("train-at-fp32", "fairseq", None, replace(train, precision="fp32"), "fp32"),
        *(_row(name, "fairseq", 2, work, "fp32") for name, work in decode.items()),
        *(
            _row(f"{name}-ctranslate2", "CTranslate2", None, decode[name], "fp32")
            for name in ("decode-at-1", "decode-at-128")
        ),
        Row("prepare", "sacremoses | subword-nmt", 3),
        Row("bootstrap", "sacreBLEU", 2),
    ]


def gpu_rows() -> list[Row]:
    def train(method: str, tokens: int) -> Work:
        return Work(method, tokens, 40, "auto", repeats=5)

    def decode(method: str, size: int) -> Work:
        return Work(method, size, 100 if size == 1 else 20, "auto", SEARCHES[method], repeats=5)

    return [
        *(
            _row(
                f"train-{method}-{tokens}", "fairseq", target, train(method, tokens), "fp16", "bf16"
            )
            for method, tokens, target in [
                ("at", 8192, 2.5),
                ("nat", 8192, 2.5),
                ("cmlm", 8192, 2.5),
                ("at", 32768, 2),
            ]
        ),
        Row("train-dat-4096", QUOTED, 2.5, train("dat", 4096), quoted=38_400),
        *(
            _row(f"decode-{method}-{size}", peer, target, decode(method, size), "fp16")
            for method, size, peer, target in [
                ("at", 1, "CTranslate2", 2.5),
                ("at", 128, "CTranslate2", 2.5),
                ("nat", 1, "fairseq", 8),
                ("nat", 128, "fairseq", 8),
                ("cmlm", 1, "fairseq", 10),
                ("cmlm", 128, "fairseq", 5),
            ]
        ),
        Row("decode-dat-1", QUOTED, 7, decode("dat", 1), quoted=1000 / 9.72),
        Row("decode-dat-128", QUOTED, 3, decode("dat", 128), quoted=4113),
    ]
