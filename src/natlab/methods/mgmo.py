"""Multi-granularity optimisation (Li et al., 2022): fine-tune a CMLM on rewards for its samples."""

from natlab.methods.base import Blueprint, Method, check_as_parent
from natlab.methods.cmlm import Cmlm
from natlab.networks.parallel import Parallel
from natlab.objectives.reward import RewardOptions, SampledReward
from natlab.search.one_pass import OnePass


class Mgmo(Method, Parallel):
    Options = RewardOptions
    objective = SampledReward()
    search = OnePass()
    needs = {"init": Cmlm}
    recipe = {
        "model": {"dropout": 0.1},
        "training": {
            "lr": 2e-6,
            "warmup": 0,
            "schedule": "constant",
            "batch_tokens": 1024,
            "accumulate": 1,
            "clip": 2.0,
        },
    }

    @classmethod
    def check(cls, blueprint: Blueprint) -> None:
        check_as_parent(blueprint)
