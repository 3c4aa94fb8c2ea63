"""natlab alone at a small size: each method's training step and each search, short and long."""

from benchmarks.rows import SMALL, Work
from natlab.methods import built_in, find_method
from natlab.methods.base import Assembly

LENGTHS = {"short": range(10, 13), "long": range(46, 51)}  # tokens in a source
# A method that is not here decodes with its defaults.
SEARCHES = {
    "at": {"-greedy": {"beam": 1}, "-beam": {"beam": 5}},
    "nat": {"-one-length": {"length_beam": 1}, "-five-lengths": {"length_beam": 5}},
    # Random weights do not say how long these would write, or when they would stop.
    **{name: {} for name in ("insertion", "iterative", "levenshtein")},
    "ctc": {"-greedy": {"beam": 1}, "-beam": {"beam": 20}},
    "dat": {
        f"-{search}": {"search": search}
        for search in ("greedy", "lookahead", "viterbi", "joint_viterbi", "beam")
    },
}


def works() -> dict[str, tuple[Work, range]]:
    # How fast a method that joins two models is depends on their agreeing, and random ones do not.
    names = [name for name in built_in() if not issubclass(find_method(name), Assembly)]
    found = {f"train-{name}": Work(name, 2048, 1, "auto", None, SMALL) for name in names}
    for name in names:
        for suffix, decode in SEARCHES.get(name, {"": {}}).items():
            found[f"decode-{name}{suffix}"] = Work(name, 32, 1, "auto", decode, SMALL)
    return {
        f"{name}-{label}": (work, lengths)
        for name, work in found.items()
        for label, lengths in LENGTHS.items()
    }
