"""Getting a study's texts and models in."""

from dataclasses import dataclass
from pathlib import Path

from natlab.data.corruption import Kind, add_noise
from natlab.data.language_codes import base_language
from natlab.data.sets import TextSet
from natlab.files import copy, write_lines
from natlab.stages.base import Job, Output, Text


@dataclass(frozen=True, kw_only=True)
class TestSet(Job):
    """Check a test set and keep a clean copy."""

    text: Text
    folder: Output

    def run(self) -> None:
        TextSet.read(self.text.spec).save(self.folder)


class ValidSet(TestSet):
    """Check the validation set and keep a clean copy."""


@dataclass(frozen=True, kw_only=True)
class NoisySet(Job):
    """Corrupt a test set's sources, once for all systems."""

    clean: Path
    language: str
    kind: Kind
    rate: float
    seed: int
    folder: Output

    def run(self) -> None:
        text = TextSet.load(self.clean)
        noisy = add_noise(text.sources or [], self.language, self.kind, self.rate, self.seed)
        TextSet(noisy, text.references).save(self.folder)


@dataclass(frozen=True, kw_only=True)
class ImportOutputs(Job):
    """Take in someone else's translations."""

    file: Path
    suffixes: str  # of its name, which say how it is read
    system: str | None  # in a file that holds several
    tokenised: bool
    language: str
    test: Path
    text: Output

    def run(self) -> None:
        lines = TextSet.load(self.test).read_outputs(self.file, self.system)
        if self.tokenised:
            from sacremoses import MosesDetokenizer

            detokeniser = MosesDetokenizer(base_language(self.language))
            lines = [detokeniser.detokenize(line.split()) for line in lines]
        write_lines(self.text, lines)


@dataclass(frozen=True, kw_only=True)
class ImportModel(Job):
    """Take in a finished model, from elsewhere or from another system."""

    origin: Path
    model: Output

    def run(self) -> None:
        copy(self.origin, self.model)
