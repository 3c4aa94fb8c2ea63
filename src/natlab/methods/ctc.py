"""CTC (Libovický and Helcl, 2018), with glancing on the Viterbi alignment (Qian et al., 2021)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from natlab.data.vocabulary import BLANK
from natlab.methods.base import Drafter, State
from natlab.networks.frames import Frames
from natlab.networks.upsampled import Upsampling
from natlab.objectives.alignments import AllAlignments
from natlab.objectives.base import Objective
from natlab.objectives.glancing import Glancing
from natlab.objectives.mixing import Mixing
from natlab.search.collapse import Collapse
from natlab.search.draft import ctc_advance, ctc_draft, running


@dataclass(frozen=True, kw_only=True)
class CtcOptions(Upsampling, Glancing, Mixing):
    pass


class Ctc(Drafter, Frames):
    Options: ClassVar[type[Upsampling]] = CtcOptions
    objective: ClassVar[Objective[Frames]] = AllAlignments()
    search = Collapse()
    recipe = {"model": {"activation": "gelu"}, "training": {"beta2": 0.999, "clip": 2.0}}

    def lattice(self, source: Tensor, length: int) -> State:
        hidden, real = self.open(source)
        blank = torch.full_like(real, BLANK, dtype=torch.int64)
        scores, symbols = self.best(hidden, real, blank[..., None])
        best, blanks = F.pad(scores[..., 0] * real, (0, 1)), running(scores[..., 1])
        rest = best.flip(1).cumsum(1).flip(1)
        return {
            "hidden": hidden,
            "normaliser": self.normaliser(hidden, blank, scores[..., 1]),
            "symbols": symbols[..., 0].where(real, BLANK),
            "blanks": blanks,
            "rest": rest.where(F.pad(real, (1, 0), value=True), -torch.inf),
            "ends": torch.stack([blanks, torch.full_like(blanks, -torch.inf)], 1),
        }

    def advance(self, state: State, last: Tensor, new: Tensor, counts: Tensor) -> State:
        repeats, emitted = (
            new == torch.cat([last[:, None], new[:, :-1]], 1),
            self.emitted(state, new),
        )
        return {"ends": ctc_advance(state["ends"], state["blanks"], emitted, repeats, counts)}

    def propose(self, state: State, last: Tensor, length: int) -> Tensor:
        return ctc_draft(state["ends"], state["rest"], state["symbols"], last, length)
