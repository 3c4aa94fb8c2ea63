"""A model folder: weights, settings, codes and vocabulary, with nothing pickled."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from natlab.data.codec import Codec, codec_files
from natlab.engine.tensors import Damaged, checksum, load_tensors, save_tensors
from natlab.errors import UserError
from natlab.files import check_format, digest, read_json, replacing, write_json
from natlab.methods import find_method
from natlab.methods.base import Blueprint, Method
from natlab.parts.options import ModelOptions
from natlab.user_code import UserCode, code_of

FORMAT = 1
SETTINGS, WEIGHTS = "model.json", "weights.safetensors"


def _trust_marks(file: Path) -> list[Path]:
    """For the code with its helpers, and for the bytes of a file that has none."""
    from platformdirs import user_cache_path

    code = UserCode(file)
    names = [code.hash] + [digest(file)] * (len(code.sources) == 1)
    return [user_cache_path("natlab") / "trusted-methods" / name for name in names]


def trust(file: Path) -> None:
    """Let models run this method file from now on. A model from elsewhere runs no code unasked."""
    mark = _trust_marks(file)[0]
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def describe(blueprint: Blueprint, folder: Path) -> dict[str, Any]:
    package, _, name = blueprint.method.__module__.rpartition(".")
    if package != "natlab.methods":  # a user's own, which travels with the model
        name = code_of(blueprint.method.__module__).save(folder)
    return {
        "method": name,
        "model": asdict(blueprint.shape),
        "options": asdict(blueprint.options),
        "vocabulary_size": blueprint.vocabulary_size,
        "parents": {role: describe(parent, folder) for role, parent in blueprint.parents.items()},
    }


def described_blueprint(described: dict[str, Any], folder: Path) -> Blueprint:
    name = described["method"]
    if name.endswith(".py"):
        name = str(folder / name)
        if not any(map(Path.exists, _trust_marks(Path(name)))):
            raise UserError(
                f"The model {folder} needs to run its own code, {name}. Read the folder's .py "
                "files; to accept them, give `natlab translate` --trust-code, or list that file "
                "under the study's `methods`."
            )
    method = find_method(name)
    return Blueprint(
        method=method,
        shape=ModelOptions(**described["model"]),
        options=method.Options(**described["options"]),
        vocabulary_size=described["vocabulary_size"],
        parents={
            role: described_blueprint(parent, folder)
            for role, parent in described["parents"].items()
        },
    )


def save_model(folder: Path, model: Method, codec: Codec, facts: dict[str, Any]) -> None:
    """`facts` say how it was trained. A folder that is there holds the same training's earlier
    weights, and only they are replaced, so that it can be read at any moment."""
    weights = {name: tensor.cpu().clone() for name, tensor in model.state_dict().items()}
    if folder.exists():
        return save_tensors(folder / WEIGHTS, weights)
    with replacing(folder) as partial:
        codec.save(partial)
        # Bare, since the file's bytes are part of the fingerprint of whatever learns from it.
        save_tensors(partial / WEIGHTS, weights, bare=True)
        network = describe(model.blueprint, partial)
        settings = {"format": FORMAT, "network": network, "codec": codec.digest(), "facts": facts}
        write_json(partial / SETTINGS, settings | {"checksum": checksum(weights)})


def read_settings(folder: Path) -> dict[str, Any]:
    if not folder.exists() and (best := folder.parent / "best").exists():
        raise UserError(f"{folder} is still being trained. Its best weights so far are in {best}.")
    for name in (SETTINGS, WEIGHTS, *(file.name for file in codec_files(folder))):
        if not (folder / name).is_file():
            raise UserError(
                f"{folder} is not a whole natlab model: it has no {name}. "
                "Give a folder such as results/<study>/systems/<system>/model."
            )
    try:
        settings = read_json(folder / SETTINGS)
    except ValueError as error:
        raise UserError(f"{folder / SETTINGS} is damaged: {error}. Copy it again.") from None
    check_format(settings.get("format"), FORMAT, folder)
    if settings["codec"] != digest(*codec_files(folder)):
        raise UserError(
            f"The codes or vocabulary in {folder} are not those that its weights were trained "
            "with. Restore the model's own."
        )
    return settings


def read_blueprint(folder: Path) -> Blueprint:
    return described_blueprint(read_settings(folder)["network"], folder)


def load_model(folder: Path) -> Method:
    """In fp32 on the CPU, ready to decode."""
    with torch.random.fork_rng(devices=[]):  # building draws weights, from the caller's generator
        model = read_blueprint(folder).build()
    try:
        weights, _ = load_tensors(folder / WEIGHTS, read_settings(folder).get("checksum"))
        model.load_state_dict(weights, assign=True)
    except Damaged as error:
        raise UserError(f"{error} Copy it again.") from None
    except RuntimeError:  # the names or shapes differ
        raise UserError(
            f"{folder / WEIGHTS} does not fit the network in {SETTINGS}. Copy both again."
        ) from None
    return model.eval()


def load_parents(folders: Mapping[str, Path], codec: Codec) -> dict[str, Method]:
    for role, folder in folders.items():
        if read_settings(folder)["codec"] != codec.digest():
            raise UserError(
                f"The {role} parent, {folder}, has other BPE codes or another vocabulary than "
                f"{codec.files[0].parent}. Train it in this study, or give this study the same "
                "corpus, `preset`, `text` and `bpe`."
            )
    return {role: load_model(folder) for role, folder in folders.items()}
