"""The typed study, checked once."""

from natlab.config.study import Study, load_study

__all__ = ["Study", "load_study"]
