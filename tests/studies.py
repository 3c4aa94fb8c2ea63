"""Running very small studies through the real command."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from collections import Counter
from pathlib import Path

from filelock import FileLock

from natlab.data.read import read_own_tsv
from natlab.data.synthetic import generate
from natlab.files import digest, write_lines

BIN = Path(sys.executable).parent
ROOT = Path(__file__).resolve().parents[1]


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Folder:
    """A user's working folder, with a corpus and a study."""

    def __init__(self, path, natlab=BIN / "natlab"):
        self.natlab = natlab
        self.path, self.results = path, path / "results" / "tiny"
        self.study = {
            "name": "tiny",
            "source": "qaa",
            "target": "qab",
            "train": self.corpus("train", 300),
            "valid": self.corpus("valid", 10),
            "tests": {"test": self.corpus("test", 20)},
            "filter": {"language": False},
            "bpe": {"merges": 500},
            "model": {"encoder_layers": 1, "decoder_layers": 1, "dim": 32, "ffn": 32, "heads": 2},
            "training": {"updates": 60, "batch_tokens": 512, "lr": 0.02, "warmup": 10},
            "threads": 1,
            "speed": False,
            "device": "cpu",
            "systems": {"at": {"method": "at"}},
        }
        self.study["training"] |= {"validate_every": 30, "precision": "fp32"}

    def move(self, path):
        self.path, self.results = self.path.rename(path), path / "results" / "tiny"

    def corpus(self, name, pairs):
        pairs = generate(name, pairs, 1) if isinstance(pairs, int) else pairs
        files = {side: f"my data/{name}.{side}" for side in ("source", "target")}
        for file, lines in zip(files.values(), zip(*pairs, strict=True), strict=True):
            write_lines(self.path / file, lines)
        return files

    def start(self, *flags, **environment):
        (self.path / "study.yaml").write_text(json.dumps(self.study, indent=1))
        return subprocess.Popen(
            [self.natlab, "run", "study.yaml", *flags, "--cores", "2"],
            cwd=self.path,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, *flags, fails=False, **environment):
        process = self.start(*flags, **environment)
        output = process.communicate()[0]
        assert bool(process.returncode) == fails and "Traceback" not in output, output
        return output

    def jobs(self, *flags, **environment):
        """How many jobs of each rule a run would start."""
        rules = re.findall(r"^(?:local)?rule (\w+):", self.run(*flags, "-n", **environment), re.M)
        return Counter(rule for rule in rules if rule != "all")

    def scores(self):
        rows = list(read_own_tsv(self.results / "scores.tsv"))[1:]
        return {(system, test, metric): (float(v), s) for system, test, metric, v, s in rows}

    def journal(self, system):
        return self.results / "systems" / system / "journal.jsonl"

    def weights(self, system):
        return digest(self.results / "systems" / system / "model/weights.safetensors")

    def translation(self, system, test="test"):
        return self.results / "systems" / system / "translations" / f"{test}.txt"

    def mlflow(self, name="tiny"):
        """A client, and the study's runs by name."""
        from mlflow import MlflowClient

        # A copy: MLflow keeps a connection open for good, and tests replace the database.
        database = self.path / f"{uuid.uuid4()}.db"
        with FileLock(self.path / "results/.mlflow.lock"):
            shutil.copy(self.path / "results/mlflow.db", database)
        client = MlflowClient(f"sqlite:///{database}")
        runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
        assert len(runs) == len({run.info.run_name for run in runs})
        return client, {run.info.run_name: run for run in runs}
