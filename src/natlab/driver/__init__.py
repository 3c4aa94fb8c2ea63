"""What the Snakefile asks of the package: the rules, the machine, and a run's start and end."""

from natlab.driver.machine import Machine
from natlab.driver.rules import Rules
from natlab.driver.run import Run

__all__ = ["Machine", "Rules", "Run"]
