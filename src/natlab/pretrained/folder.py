"""A pretrained model's folder: its own files, and a model.json that says how natlab uses them.

It holds no code, and opens without a network.
"""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from natlab.data.codec import Languages
from natlab.errors import UserError, is_out_of_memory
from natlab.files import check_format, optional_json, read_json, replacing, write_json
from natlab.pretrained.languages import complete
from natlab.pretrained.options import Codes, Prompt

FORMAT = 1
SETTINGS, CONFIG = "model.json", "config.json"
METHOD = "pretrained"  # stands where another system has its method's name
OFFLINE = {"local_files_only": True, "trust_remote_code": False}
SMALL = ("*config.json", "*token*.json", "*vocab*", "merges.txt", "*.model", "*.spm")
WEIGHTS = (
    "model*.safetensors*",
    "pytorch_model*.bin*",
)  # with their indexes; the first that it has


def check_installed() -> None:
    if not find_spec("transformers"):
        raise UserError("A pretrained model needs transformers: pip install 'natlab[pretrained]'.")


def needed(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """Of a model's files, the settings and the tokeniser; and the weights, in one format."""
    names = sorted(name for name in names if "/" not in name and not name.endswith(".py"))
    # An adapter's settings would send transformers to another model.
    small = [n for n in names if any(fnmatch(n, p) for p in SMALL) and "adapter" not in n]
    weights = ([name for name in names if fnmatch(name, pattern)] for pattern in WEIGHTS)
    return small, next(filter(None, weights), [])


def is_pretrained(folder: Path) -> bool:
    return METHOD in (optional_json(folder / SETTINGS) or {})


@contextmanager
def loading(name: object) -> Iterator[None]:
    """Keep transformers quiet meanwhile, and turn its complaints about the files into ours."""
    check_installed()
    from transformers.utils import logging

    with ExitStack() as stack:
        stack.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(
            lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": 1})
        )
        stack.callback(logging.set_tqdm_hook, hook)
        try:
            yield
        except Exception as error:
            if isinstance(error, UserError) or is_out_of_memory(error):
                raise
            reason = str(error).strip().partition("\n")[0]
            raise UserError(f"transformers cannot load {name}: {reason}") from None


def read_config(folder: Path, name: object) -> Any:
    """Through `loading`. Nothing in it may have code fetched from elsewhere."""
    from transformers import CONFIG_MAPPING, MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING, AutoConfig

    if not (folder / CONFIG).is_file():
        raise UserError(f"{name} has no {CONFIG}, so it is not a model for transformers.")
    values = read_json(folder / CONFIG)
    kernels = (value for key, value in values.items() if "_implementation" in key)
    if (
        values.get("model_type") not in CONFIG_MAPPING
        or values.get("quantization_config")
        or any("/" in str(value) for value in kernels)
    ):
        raise UserError(
            f"{name} needs code that transformers does not come with, and natlab runs none. "
            "Translate with it yourself, and give the result as a system's `outputs`."
        )
    config = AutoConfig.from_pretrained(folder, **OFFLINE)
    if type(config) not in MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        raise UserError(f"{name} is a {config.model_type}, and not a sequence-to-sequence model.")
    return config


def prompt_for(folder: Path, name: str, given: Prompt, languages: Languages) -> Prompt:
    """It needs the small files alone."""
    with loading(name):
        from transformers import AutoTokenizer

        config = read_config(folder, name)
        tokeniser = AutoTokenizer.from_pretrained(folder, **OFFLINE)
    try:
        return complete(given, languages, tokeniser, config)
    except ValueError as error:
        raise UserError(f"{name} {error}") from None


def write_folder(
    folder: Path,
    files: Mapping[str, Path],
    origin: Mapping[str, str],
    prompt: Prompt,
    languages: Languages,
) -> None:
    """The same arguments give the same bytes, as what it distils is stored under their hash."""
    with replacing(folder) as partial:
        partial.mkdir()
        for name, file in files.items():
            shutil.copyfile(file, partial / name)
        own = {"format": FORMAT, METHOD: asdict(prompt), "languages": asdict(languages)}
        facts = {"settings": {**origin, **asdict(prompt)}}
        write_json(partial / SETTINGS, own | {"facts": facts})


def read_folder(folder: Path) -> tuple[Prompt, Languages]:
    settings = read_json(folder / SETTINGS)
    check_format(settings["format"], FORMAT, folder)
    prefix, codes = settings[METHOD]["prefix"], Codes(**settings[METHOD]["codes"])
    return Prompt(prefix=prefix, codes=codes), Languages.from_dict(settings["languages"])
