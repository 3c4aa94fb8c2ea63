"""An AT that drafts for itself, after Stern et al. (2018), Medusa and EAGLE."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from natlab.methods.at import At
from natlab.methods.base import Blueprint, Method, check_as_parent
from natlab.networks.headed import Headed, HeadOptions
from natlab.objectives.draft_chains import DraftChains
from natlab.search.self_draft import SelfDraft


class Heads(Method, Headed):
    Options = HeadOptions
    objective = DraftChains()
    search = SelfDraft()
    autoregressive = True
    needs = {"judge": At}
    # BLEU cannot tell a good head from a bad one, so only the last weights are validated.
    recipe = {"training": {"validate_every": 10**9}}

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        super().check(blueprint)
        check_as_parent(blueprint, role="judge")

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        # It must stop where its judge does, whatever the lengths in its own corpus.
        self.shape = replace(self.shape, length_slack=blueprint.parents["judge"].shape.length_slack)

    @torch.no_grad()
    def inherit(self, parents: Mapping[str, Method]) -> None:
        judge = parents["judge"]
        self.head.output.weight.copy_(judge.embedding.weight[self.head.ids])
        cross = judge.decoder.layers[-1].get_submodule("cross")
        self.head.layer["cross"].load_state_dict(cross.state_dict())
        super().inherit(parents)
        self.load_state_dict(judge.state_dict(), strict=False)
