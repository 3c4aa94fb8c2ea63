"""Training a method briefly, and holding its gradient against the plain route's."""

from collections.abc import Iterator, Sequence

import numpy as np
from torch import Tensor

from natlab.doctor import toy
from natlab.doctor.check import Finding, Status, Visit, verdict
from natlab.engine import journal
from natlab.engine.device import Runtime
from natlab.engine.team import Team
from natlab.engine.train import Trainer
from natlab.methods.base import Method

ROUNDS = 6  # batches of one shape
TRIES = 3
CLOSE = 0.01  # a gradient's relative error in fp32


def check(name: str, visit: Visit) -> Iterator[Finding]:
    try:
        yield _learn(name, visit)
    except ModuleNotFoundError as missing:
        if (missing.name or "").partition(".")[0] != "scipy":  # which a bare node may lack
            raise
        yield Finding(Status.SKIPPED, "it needs SciPy")
        return
    model = toy.model(visit, name)
    for precision in dict.fromkeys(["fp32", visit.usual(training=True)]):
        # A near-tie changes what is glanced at or sampled in one batch. A fault shows in them all.
        for attempt in range(TRIES):
            error, limit = _compared(visit, model, precision, toy.lengths(visit) * (1 + attempt))
            if error <= limit:
                break
        text = f"{precision}: its gradient is {error:.2%} from the plain route's"
        yield verdict(error <= limit, f"{text} (limit {limit:.0%}{', on a retry' * bool(attempt)})")


def _compared(
    visit: Visit, model: Method, precision: str, lengths: Sequence[int]
) -> tuple[float, float]:
    """The gradient's error, and its limit."""
    found = Probe(visit, model, lengths, visit.runtime, precision).gradient()
    with toy.plain() as runtime:
        expected = Probe(visit, model, lengths, runtime).gradient()
        if precision == "fp32":
            return toy.distance(found, expected), CLOSE
        # Half precision costs some methods more than others. The plain route shows how much.
        rounded = Probe(visit, model, lengths, runtime, precision).gradient()
    return toy.distance(found, expected), min(0.2 + 2 * toy.distance(rounded, expected), 0.9)


def _learn(name: str, visit: Visit) -> Finding:
    plan, updates = toy.blueprint(visit, name), 2 if visit.tiny else 200
    tuning = "init" in plan.parents  # at its own low rate, which moves the loss less than chance
    options = {"updates": max(updates // 10, 2)} if tuning else {"updates": updates, "lr": 5e-3}
    trainer = toy.trainer(
        visit,
        plan,
        toy.pairs(toy.lengths(visit) * 200),
        visit.runtime,
        batch_tokens=24 if visit.tiny else 256,
        warmup=updates // 10,
        validate_every=max(updates // 2, 2),
        **toy.MODERN_TRAINING,
        **options,
    )
    toy.keep(visit, name, trainer.run())
    events = journal.select(journal.read_journal(trainer.journal.path), "loss")
    first, last = events[0]["loss"], events[-1]["loss"]
    text = f"{visit.usual(training=True)}: {trainer.progress.update} updates took the loss"
    sound = tuning or visit.tiny or last < 0.75 * first
    return verdict(sound, f"{text} from {first:.2f} to {last:.2f}")


class Probe:
    """A trainer whose weights stand still, and whose batches have one shape but other words."""

    def __init__(
        self,
        visit: Visit,
        model: Method,
        lengths: Sequence[int],
        runtime: Runtime,
        precision: str = "fp32",
        team: Team | None = None,
    ) -> None:
        examples = [pair for seed in range(ROUNDS) for pair in toy.pairs(lengths, seed)]
        # Without momentum or clipping, Adam's running mean is the last gradient.
        still = {"lr": 1e-30, "beta1": 0.0, "clip": 0.0, "precision": precision}
        self.trainer: Trainer = toy.trainer(
            visit, model.blueprint, examples, runtime, team, **still
        )
        self.trainer.master.load_state_dict(model.state_dict())
        self.trainer.optimiser.working.copy_(self.trainer.optimiser.weights)
        stored = self.trainer.training.corpus.read([(0, len(examples))])
        rows = np.arange(len(examples)).reshape(ROUNDS, -1)
        self.batches = [(stored.padded(part, 0), stored.padded(part, 1)) for part in rows]

    def gradient(self) -> Tensor:
        """Of the last batch. The others come first where graphs replay or fp16 finds its scale."""
        trainer = self.trainer
        batches = self.batches[0 if trainer.runtime.graphs or trainer.optimiser.scaling else -1 :]
        trainer.stream, trainer.progress.update = iter(batches), ROUNDS - len(batches)
        for _ in batches:
            trainer.update()
        return trainer.optimiser.mean.cpu().clone()
