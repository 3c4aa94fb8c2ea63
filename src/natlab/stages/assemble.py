"""Putting a model together from its trained parents, for a method with no training of its own."""

from dataclasses import dataclass
from pathlib import Path

from natlab.data.codec import Codec
from natlab.provenance import provenance
from natlab.stages.base import Job, Output
from natlab.stages.choice import MethodChoice
from natlab.stages.train import weights_of


@dataclass(frozen=True, kw_only=True)
class Assemble(Job):
    """Join the parents of a system that has no training of its own."""

    method: MethodChoice
    parents: dict[str, Path]  # by role
    model: Output

    def run(self) -> None:
        from natlab.engine.saved import load_parents, save_model
        from natlab.methods.base import Assembly

        codec, (method, options) = Codec(next(iter(self.parents.values()))), self.method.find()
        loaded = load_parents(self.parents, codec)
        assert issubclass(method, Assembly)
        blueprints = {role: parent.blueprint for role, parent in loaded.items()}
        network = method.blueprint_of(options, blueprints).build()
        network.inherit(loaded)
        settings = self.method.facts() | {
            "parents": sorted(self.parents),
            "revision": self.revision,
        }
        facts = {"settings": settings, "hashes": weights_of(self.parents), **provenance()}
        save_model(self.model, network, codec, facts)
