"""Whatever befalls a save, the checkpoint before it stays usable."""

from dataclasses import replace
from pathlib import Path

import pytest
import tiny
import torch
from safetensors.torch import save

from natlab.engine.checkpoint import Checkpoints
from natlab.engine.journal import read_journal, select
from natlab.engine.saved import load_model, save_model
from natlab.errors import UserError
from natlab.files import read_json, write_json


class Killed(BaseException):
    pass


def trainer(folder):
    options = {"updates": 6, "validate_every": 2, "average": 1, "checkpoint_seconds": 0}
    return tiny.trainer(folder, tiny.blueprint("at"), tiny.pairs(20), **options)


@pytest.mark.parametrize("file", ["best-4.safetensors", "last.safetensors"])
def test_a_kill_in_the_middle_of_a_save_costs_one_update(tmp_path, monkeypatch, file):
    first, write = trainer(tmp_path), Path.write_bytes

    def write_half(path, data):
        if first.progress.update == 4 and file in path.name:
            write(path, data[: len(data) // 2])
            patch.setattr("natlab.files.remove", lambda path: None)  # the dead tidy nothing
            raise Killed
        return write(path, data)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Path, "write_bytes", write_half)
        first.run()
    assert Checkpoints(tmp_path).load()[1].update == 3
    assert all(t.isfinite().all() for t in next(Checkpoints(tmp_path).snapshots([2])).values())
    assert tiny.same_weights(trainer(tmp_path).run(), trainer(tmp_path / "unbroken").run())


def test_weights_that_are_not_finite_never_replace_good_ones(tmp_path):
    poisoned = trainer(tmp_path)
    update = poisoned.update

    def poison():
        update()
        if poisoned.progress.update == 3:
            poisoned.optimiser.weights.data[0] = poisoned.optimiser.working.data[0] = torch.nan

    poisoned.update = poison
    with pytest.raises(UserError, match="diverged by update 3"):
        poisoned.run()
    tensors, progress = Checkpoints(tmp_path).load()
    assert progress.update == 2 and all(t.isfinite().all() for t in tensors.values())


DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "emptied": lambda data: b"",
    "zeroed": lambda data: data[: len(data) // 2].ljust(len(data), b"\0"),
    "one bit": lambda data: data[:-9000] + bytes([data[-9000] ^ 1]) + data[-8999:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["last", "best-6"])
def test_a_damaged_checkpoint_is_named_and_nothing_is_overwritten(tmp_path, name, damage):
    whole, file = trainer(tmp_path).run(), tmp_path / f"{name}.safetensors"
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    before = {path: path.read_bytes() for path in tmp_path.glob("*.safetensors")}
    with pytest.raises(UserError, match=f"{file} is damaged: .* delete last.safetensors"):
        trainer(tmp_path).run()
    assert before == {path: path.read_bytes() for path in tmp_path.glob("*.safetensors")}
    (tmp_path / "last.safetensors").unlink()
    assert tiny.same_weights(trainer(tmp_path).run(), whole)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["finished", "best so far", "without a checksum"])
def test_damaged_weights_are_named(tmp_path, codec, kind, damage):
    model, folder = tiny.model("nat").float(), tmp_path / "model"
    save_model(folder, model, codec, {})
    file = folder / "weights.safetensors"
    assert file.read_bytes() == save(model.state_dict())  # children's fingerprints rest on this
    if kind == "best so far":
        save_model(folder, model := tiny.restless("nat", tiny.VOCABULARY, tiny.SHAPE), codec, {})
    elif kind == "without a checksum":
        settings = read_json(folder / "model.json")
        del settings["checksum"]
        write_json(folder / "model.json", settings)
    assert tiny.same_weights(load_model(folder), model)
    if (kind, damage) != ("without a checksum", "one bit"):
        file.write_bytes(DAMAGE[damage](file.read_bytes()))
        with pytest.raises(UserError, match=f"{file} is damaged"):
            load_model(folder)


def test_a_training_that_ends_between_two_validations_can_be_made_longer(tmp_path):
    def climbing(folder, updates):
        options = {"updates": updates, "validate_every": 2, "average": 2}
        one = tiny.trainer(folder, tiny.blueprint("at"), tiny.pairs(20), **options)
        one.training = replace(one.training, validate=lambda _: one.progress.update)
        return one

    climbing(tmp_path / "short", 5).run()
    longer = climbing(tmp_path / "long", 6)
    longer.training = replace(longer.training, shorter=[tmp_path / "short"])
    assert tiny.same_weights(longer.run(), climbing(tmp_path / "fresh", 6).run())
    assert [e["update"] for e in select(read_journal(longer.journal.path), "resumed")] == [5]
