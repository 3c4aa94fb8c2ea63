"""`natlab run`: Snakemake, with the package's workflow and less talk."""

import logging
import os
import re
from itertools import pairwise
from pathlib import Path

from snakemake import cli as snakemake

from natlab.commands import PACKAGE, study_file
from natlab.config.file import read_yaml
from natlab.config.overrides import for_snakemake
from natlab.errors import UserError
from natlab.files import check_writable

CHATTER = re.compile(  # what Snakemake says in every run
    r"Select jobs|Execute \d+ jobs|Using shell|Assuming unrestricted|Building DAG|Complete log"
    r"|Elapsed time|Rules claiming"
)


def _is_news(record: logging.LogRecord) -> bool:
    usual = getattr(record, "event", None) in ("run_info", "job_finished")
    return not (usual or CHATTER.match(str(record.msg)))


def _check_options(words: list[str]) -> None:
    """Refuse what Snakemake would wait on for ever, or meet with a traceback."""
    parts = [part for word in words for part in word.split("=", word.startswith("--"))]
    for flag, value in pairwise(parts):
        if flag in ("--configfile", "--configfiles"):
            read_yaml(Path(value))
    if found := re.search(
        r" (--cores|--local-cores|--jobs|-c|-j) ?(0+|-\d+) ", f" {' '.join(parts)} "
    ):
        raise UserError(f"{found[1]} must be at least 1, not {found[2]}.")
    if {"-d", "--directory"}.isdisjoint(parts):
        check_writable(Path(".snakemake"))


def run_study(words: list[str]) -> None:
    words = list(for_snakemake(words))
    _check_options(words)
    named = [n for n, word in enumerate(words) if word.lower().endswith((".yaml", ".yml"))]
    if words and not words[0].startswith(("-", "results/")):
        named = [0]
    if named and not any(word.startswith("--configfile") for word in words):
        study = study_file(words.pop(named[0]))
        if not isinstance(read_yaml(study), dict):
            raise UserError(
                f"{study} is not a study. It needs name, source, target, tests, systems."
            )
        # Not as --configfile: Snakemake would parse it too, and refuse a tab before a comment.
        os.environ["NATLAB_STUDY"] = str(study)
    if not Path("cluster").exists():  # outside a checkout, the profile is the package's
        profile = f"--profile={(PACKAGE / 'workflow/profiles/cluster').resolve()}"
        for at, word in enumerate(words):
            if word == "--profile=cluster" or words[at : at + 2] == ["--profile", "cluster"]:
                words[at : at + 1 + ("=" not in word)] = [profile]
    if not any(re.fullmatch(r"-[a-zA-Z]*[npq][a-zA-Z]*|--(dry.*|verbose|quiet)", w) for w in words):
        words = [*words, "--quiet", "rules", "host"]  # keep the screen for progress and errors
        logging.getLogger("snakemake.logging").addFilter(_is_news)
    snakemake.main([*words, "--snakefile", str((PACKAGE / "workflow" / "Snakefile").resolve())])
