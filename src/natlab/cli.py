"""The `natlab` command. Heavy imports wait until a command needs them."""

import argparse
import logging
import os
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from natlab import doctor
from natlab.commands import new_folder, study_file
from natlab.errors import UserError
from natlab.files import show

if TYPE_CHECKING:
    from natlab.engine.translator import Translator


def run(words: list[str]) -> None:
    from natlab.commands.run import run_study

    run_study(words)


def _search_options(settings: list[str]) -> dict[str, str]:
    for setting in settings:
        if "=" not in setting:
            raise UserError(f"--set takes key=value, such as beam=1, not '{setting}'.")
    return dict(setting.split("=", 1) for setting in settings)


def _translator(arguments: argparse.Namespace) -> "Translator":
    from natlab import load

    model = load(
        arguments.model,
        device=arguments.device,
        precision=arguments.precision,
        shortlist=arguments.shortlist,
        eager=arguments.eager,
        trust_code=arguments.trust_code,
    )
    return model.translator(arguments.batch_size, _search_options(arguments.set), ("--set",))


def translate(arguments: argparse.Namespace) -> None:
    from natlab.commands.translate import answer
    from natlab.engine.device import open_runtime

    open_runtime(arguments.device)
    answer(_translator(arguments), arguments.draft, arguments.score, arguments.nbest)


def export(arguments: argparse.Namespace) -> None:
    from natlab.engine.translate import ModelTranslator

    folder = arguments.folder
    if arguments.to == "ctranslate2" and (arguments.set or arguments.shortlist):
        raise UserError("CTranslate2 takes its search options when it translates. Leave them out.")
    translator = _translator(arguments)
    if not isinstance(translator, ModelTranslator):
        raise UserError(f"{arguments.model} is a pretrained model. transformers opens it as it is.")
    try:
        with new_folder(folder) as partial:
            partial.mkdir()
            import_module(f"natlab.exporters.to_{arguments.to}").write(translator, partial)
            translator.codec.save(partial)
    except OSError as error:
        raise UserError(f"Cannot write {folder}: {error.strerror}.") from None


def compare(arguments: argparse.Namespace) -> None:
    from natlab.commands.compare import Comparison

    show(Comparison(**{k: v for k, v in vars(arguments).items() if k != "command"}).run())


def status(arguments: argparse.Namespace) -> None:
    from natlab.commands.status import status_of

    show(status_of(study_file(arguments.config)))


def clean(arguments: argparse.Namespace) -> None:
    from natlab.commands.clean import cleaning

    for line in cleaning(study_file(arguments.config), delete=arguments.yes):
        show(line)


def import_(arguments: argparse.Namespace) -> None:
    from natlab.importers.fairseq import import_model
    from natlab.importers.fairseq.text import TextFiles

    text = TextFiles(
        data_bin=arguments.data_bin,
        codes=arguments.bpe_codes,
        source=arguments.source,
        target=arguments.target,
        tokenised=arguments.tokenised,
    )
    with new_folder(arguments.folder) as partial:
        found = import_model(arguments.checkpoint, text, partial, arguments.arch)
    show("\n".join([*found, f"Wrote {arguments.folder}"]))


def report(arguments: argparse.Namespace) -> None:
    from natlab.commands.report import report

    print(report(arguments.configs))


def ui(arguments: argparse.Namespace) -> None:
    from natlab.publish.connection import serve

    serve(arguments.port)


def _add_model(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", type=Path, metavar="MODEL", help="a system's or a model's folder")
    command.add_argument(
        "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="search options"
    )
    command.add_argument("--shortlist", metavar="FILE", help="a shortlist.npz, or '' for none")
    command.add_argument(
        "--trust-code", action="store_true", help="run the model's own method file"
    )


def _add_comparison(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("outputs", nargs="+", type=Path, metavar="OUTPUT", help="the first is the baseline")
    add(
        "--reference",
        dest="references",
        required=True,
        action="append",
        type=Path,
        metavar="F",
        help="repeat it for further references",
    )
    add("--source", type=Path, metavar="F", help="to find lines that only copy it")
    add("--language", metavar="L", help="the reference's, such as de; by default it is identified")
    add(
        "--metric",
        dest="metrics",
        action="append",
        metavar="M",
        help="a name or a .py file, in place of bleu and chrf; repeat it for several",
    )
    add("--report", type=Path, metavar="F", help="write the report to this .html file")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="natlab", description="Compare non-autoregressive with autoregressive translation."
    )
    parser.add_argument("--version", action="version", version=version("natlab"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser(
        "run",
        help="run a study",
        usage="natlab run [CONFIG] [snakemake options]",
        description="Run a study, into ./results. Further options go to Snakemake: try -n.",
    )
    config = "a YAML file, or the name of a shipped study"
    command.add_argument("config", nargs="?", help=config)

    command = commands.add_parser("status", help="say how far each system of a study is")
    command.set_defaults(command=status)
    command.add_argument("config", nargs="?", default="default", metavar="CONFIG", help=config)

    command = commands.add_parser("clean", help="list or delete what a study no longer uses")
    command.set_defaults(command=clean)
    command.add_argument("config", nargs="?", default="default", metavar="CONFIG", help=config)
    command.add_argument("--yes", action="store_true", help="delete it")

    command = commands.add_parser("compare", help="score and compare output files, with no study")
    command.set_defaults(command=compare)
    _add_comparison(command)

    command = commands.add_parser("translate", help="translate standard input, line by line")
    command.set_defaults(command=translate)
    _add_model(command)
    command.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    command.add_argument("--batch-size", type=int, default=128, metavar="N")
    command.add_argument("--precision", help="auto, fp32, bf16, fp16 or int8")
    command.add_argument("--eager", action="store_true", help="neither compile nor capture")
    add = command.add_mutually_exclusive_group().add_argument
    add("--nbest", type=int, metavar="N", help="list each line's best, with log-probabilities")
    add("--score", type=Path, metavar="FILE", help="give these translations' log-probabilities")
    add("--draft", type=Path, metavar="FILE", help="translations to edit")

    command = commands.add_parser("export", help="write a model for use without natlab")
    command.set_defaults(command=export, device="cpu", eager=True, batch_size=1)
    _add_model(command)
    command.add_argument("--to", required=True, choices=["ctranslate2", "onnx"])
    command.add_argument("folder", type=Path, metavar="FOLDER", help="a new one")
    command.add_argument("--precision", default="fp32", choices=["fp32", "int8"])

    command = commands.add_parser("import", help="make a model folder from another tool's model")
    command.set_defaults(command=import_)
    add = command.add_argument
    add("tool", choices=["fairseq"])
    add("checkpoint", type=Path, metavar="CHECKPOINT", help="such as checkpoint_best.pt")
    add("folder", type=Path, metavar="FOLDER", help="a new one")
    add("--data-bin", required=True, type=Path, metavar="D", help="the folder with dict.*.txt")
    add("--bpe-codes", type=Path, metavar="F", help="of subword-nmt, fastBPE or SentencePiece")
    add("--source", required=True, metavar="L", help="the language that it reads")
    add("--target", required=True, metavar="L", help="the language that it writes")
    add("--tokenised", action="store_true", help="you tokenise its text yourself")
    add("--arch", help="fairseq's architecture, of which the checkpoint's is another size")

    command = commands.add_parser("report", help="write a report from what has finished so far")
    command.set_defaults(command=report)
    several = "a study, or several for one table and page over them all"
    command.add_argument("configs", nargs="*", default=["default"], metavar="CONFIG", help=several)

    command = commands.add_parser("doctor", help=doctor.SUMMARY)
    command.set_defaults(command=doctor.examine)
    doctor.add_options(command)

    command = commands.add_parser("ui", help="serve the MLflow UI for ./results on loopback")
    command.set_defaults(command=ui)
    command.add_argument("--port", type=int, default=5000)
    return parser


def main() -> int:
    words = sys.argv[1:]
    try:
        if words[:1] == ["run"] and words[1:] not in (["-h"], ["--help"]):
            run(words[1:])
        else:
            arguments = _parser().parse_args(words)
            logging.basicConfig(format="natlab: %(message)s")
            arguments.command(arguments)
    except UserError as error:
        print(f"natlab: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as with `| head`; Python would complain again when it flushes
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"natlab: {where}{error.strerror or error}.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
