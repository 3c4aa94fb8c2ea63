"""Exporting a search into a folder, in this process or in one of its own."""

import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from natlab.data.lexicon import Lexicon
from natlab.engine.bound import BoundSearch
from natlab.engine.compiled.graphs import NotExportable
from natlab.engine.saved import describe, described_blueprint
from natlab.files import digest, read_json, write_json


def export_to(folder: Path, search: BoundSearch) -> None:
    from natlab.engine.compiled.export import export_search  # slow to import

    folder.mkdir()
    try:
        graphs = export_search(search)
    except NotExportable as refusal:
        facts: dict = {"refusal": str(refusal)}
    else:
        facts = {"widest": graphs.widest}
        for number, model in enumerate(graphs.models):
            (folder / f"{number}.onnx").write_bytes(model.SerializeToString())
    write_json(folder / "facts.json", facts | {"digest": digest(folder)})


def export_apart(folder: Path, search: BoundSearch) -> None:
    """A graph holds no weights, so the other process needs only the model's design."""
    network = describe(search.model.blueprint, folder.parent)
    write_json(folder.parent / "search.json", {"network": network, "decode": asdict(search.decode)})
    np.savez(folder.parent / "lexicon.npz", *search.lexicon or ())
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", __name__, str(folder)]
    done = subprocess.run(command, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise NotExportable(f"the exporter stopped: {said or done.returncode}")


def _rebuilt(folder: Path) -> BoundSearch:
    asked, arrays = read_json(folder / "search.json"), np.load(folder / "lexicon.npz").values()
    torch.manual_seed(0)
    model = described_blueprint(asked["network"], folder).build().eval()
    return BoundSearch(model, model.Decode(**asked["decode"]), Lexicon(*arrays) if arrays else None)


if __name__ == "__main__":
    torch.set_num_threads(1)
    export_to(Path(sys.argv[1]), _rebuilt(Path(sys.argv[1]).parent))
