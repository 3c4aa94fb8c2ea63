"""The typed study, checked once."""

from natlab.config.plan import Plan
from natlab.config.study import Study, load_study

__all__ = ["Plan", "Study", "load_study"]
