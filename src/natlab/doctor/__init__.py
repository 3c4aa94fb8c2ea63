"""Checking that a machine trains and decodes rightly, and how fast.

Nothing here may need more than torch, NumPy and safetensors, not even that natlab is installed.
"""

import argparse
import sys

SUMMARY = "check that this machine trains and decodes rightly, and how fast"


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--only", nargs="+", metavar="CHECK", help="just these checks; 'speed-*' is several")
    add("--tiny", action="store_true", help="a size that tests the doctor, not the machine")


def examine(arguments: argparse.Namespace) -> None:
    from natlab.doctor.examination import run_checks

    sys.exit(run_checks(arguments.device, arguments.only, arguments.tiny))
