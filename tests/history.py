"""A tiny study that is edited, disturbed and run at random, and what must hold after each step.

The oracle is a run of the study as it stands, in an empty folder.
"""

import copy
import html
import json
import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote, urlsplit

from natlab.data.synthetic import generate
from natlab.files import digest, fingerprint, remove, write_lines
from natlab.publish.page import LABELS
from natlab.tables import read_table

RESULTS = Path("results/tiny")
METHOD = """from natlab.methods.nat import Nat
from scale import FACTOR


class Own(Nat):
    def loss(self, batch):
        terms = super().loss(batch)
        return terms | {"loss": terms["loss"] + FACTOR * self.embedding.weight.square().mean()}
"""
TRAIN = generate("train", 40, 1)
FILES = {  # each text's versions
    "train": [TRAIN, TRAIN[:32], TRAIN[::-1]],
    "valid": [generate("valid", 2, 1), generate("valid", 2, 2)],
    "test": [
        TEST := generate("test", 6, 1),
        [(source, target[3:]) for source, target in TEST],
        [(source[3:], target) for source, target in TEST],
    ],
    "late": [generate("late", 4, 1), generate("late", 3, 1) + TRAIN[:3]],
    "theirs": [[(s, t[n:]) for s, t in TEST] for n in (0, 5, 9)],
    "others": [[(s, t[:-n]) for s, t in TEST] for n in (4, 8)],
    "brought": [[(s, t[2:]) for s, t in TRAIN[:20] + extra] for extra in ([], TEST[:2])],
}


def text(name):
    return {side: f"texts/{name}.{side}" for side in ("source", "target")}


SYSTEMS = [
    {"method": "nat"},
    {"method": "nat", "distil_from": "at"},
    {"method": "nat", "distil_from": text("brought")},
    {"method": "at", "parents": {"init": "at"}},
    {"method": "own"},
    {"method": "nat", "training": {"lr": 1e6}},  # it diverges
    {"weights_from": "at", "tune": {"beam": [1, 2]}},
    {"method": "nat", "tune": {"training.lr": [1e6, 0.03, 0.01]}},
    {"method": "nat", "distil_from": "at", "tune": {"model.dropout": [0.0, 0.1]}},
    {"outputs": {"test": "texts/theirs.target"}},
    {"outputs": {"test": "texts/others.target"}},
]
SETTINGS = {
    "training.lr": [0.03, 0.01],
    "training.updates": [4, 6],
    "model.dropout": [0.0, 0.1],
    "systems.at.decode": [{"beam": 1}, {"beam": 2}],
    "distil": [{"beam": 1}, {"beam": 2}],
    "bpe.merges": [40, 20],
    "filter.max_words": [200, 12],
    "shards": [1, 2],
    "seeds": [[], [2], [1, 2]],
    "preset": ["classic", "modern"],
    "metrics": [["chrf"], ["bleu", "chrf"]],
    "noise": [None, {"kinds": ["swap"], "rate": 0.5}, {"kinds": ["swap"], "rate": 0.2}],
    "tests.late": [None, text("late")],
    "sweeps": [None, {"b": {"system": "at", "vary": "decode.length_penalty", "values": [0, 2]}}],
}
START = {
    "name": "tiny",
    "source": "qaa",
    "target": "qab",
    "preset": "classic",
    "train": text("train"),
    "valid": text("valid"),
    "tests": {"test": text("test")},
    "metrics": ["chrf"],
    "methods": ["own.py"],
    "filter": {"language": False},
    "bpe": {"merges": 40},
    "distil": {"beam": 1},
    "model": {"encoder_layers": 1, "decoder_layers": 1, "dim": 16, "ffn": 16, "heads": 2},
    "training": {"updates": 4, "batch_tokens": 256, "lr": 0.03, "warmup": 2, "validate_every": 2},
    "systems": {"at": {"method": "at", "decode": {"beam": 1}}},
    **{"shards": 1, "threads": 1, "speed": False, "device": "cpu", "capture": False},
}
START["model"] |= {"max_length": 64, "dropout": 0.0}
START["training"] |= {"precision": "fp32", "checkpoint_seconds": 0}


class Project:
    def __init__(self, path, chance=None):
        self.path, self.chance, self.story = path, chance, []
        self.study, self.versions = copy.deepcopy(START), dict.fromkeys([*FILES, "scale"], 0)
        self.left = {}  # each folder that was copied from, with a hash of all that it held
        for name in chance.sample("bcd", chance.randint(1, 2)) if chance else []:
            self.study["systems"][name] = chance.choice(SYSTEMS)
        self.write(path)

    def write(self, folder, comment=""):
        for name, versions in FILES.items():
            sides = zip(*versions[self.versions[name]], strict=True)
            for file, lines in zip(text(name).values(), sides, strict=True):
                write_lines(folder / file, lines)
                os.utime(folder / file, (10**9, 10**9))  # as `tar` and `mv` leave them
        (folder / "own.py").write_text(METHOD + comment)
        (folder / "scale.py").write_text(f"FACTOR = {50 * self.versions['scale']}\n{comment}")
        (folder / "study.yaml").write_text(json.dumps(self.study))

    @property
    def state(self):
        return fingerprint(json.dumps(self.study), self.versions)

    def edit(self):
        kinds = [self._setting] * 3 + [self._file] * 2 + [self._system] * 3
        self.story.append(self.chance.choice(kinds)())
        self.write(self.path, f"# {len(self.story)}\n")

    def _setting(self):
        name = self.chance.choice(list(SETTINGS))
        *sections, key = name.split(".")
        place = self.study
        for section in sections:
            place = place[section]
        value = self.chance.choice([v for v in SETTINGS[name] if v != place.get(key)])
        place.pop(key) if value is None else place.update({key: value})
        return f"{name} = {value}"

    def _file(self):
        name = self.chance.choice([*self.versions, "test"])
        self.versions[name] = (self.versions[name] + 1) % len(FILES.get(name, "ab"))
        return f"version {self.versions[name]} of {name}"

    def _system(self):
        systems, (one, other) = self.study["systems"], self.chance.sample("bcd", 2)
        if one in systems and (action := self.chance.random()) < 0.7:
            entry = systems.pop(one)
            systems |= {other: entry} if action < 0.4 else {}
            return f"{one} " + (f"is renamed {other}" if action < 0.4 else "is removed")
        systems[one] = self.chance.choice(SYSTEMS)
        return f"{one} = {systems[one]}"

    def disturb(self):
        chance, results = self.chance, self.path / RESULTS
        files = sorted(p for p in results.rglob("*") if p.is_file() and "store" not in p.parts)
        kind = chance.choice(["copy", "move", "lose", "lose", "lose a file", "spoil", "dates"])
        if kind in ("copy", "move"):
            old, self.path = (
                self.path,
                self.path.with_name(f"{self.path.name}{chance.choice('?% ')}x"),
            )
            shutil.copytree(old, self.path, symlinks=True) if kind == "copy" else old.rename(
                self.path
            )
            self.left |= {old: everything(old)} if kind == "copy" else {}
        elif kind == "lose":
            lost = ["store/receipts", "store/aside", "store", "data", "systems/at", "jobs", "logs"]
            lost += [
                ".run.json",
                "study.json",
                "../mlflow.db",
                "../mlartifacts",
                "../../.snakemake",
            ]
            kind += f" {(name := chance.choice(lost))}"
            remove(results / name) if results.exists() else None
        elif kind == "dates":
            for file in files:
                os.utime(file, (date := chance.uniform(10**9, 1.5 * 10**9), date))
        elif files := [f for f in files if kind != "spoil" or f.suffix in (".txt", ".tsv", ".npz")]:
            kind += f" {(file := chance.choice(files)).relative_to(results)}"
            if kind.startswith("spoil"):  # with another result's content, where there is one
                file.write_bytes(
                    chance.choice([f for f in files if f.suffix == file.suffix]).read_bytes()
                )
            else:
                file.unlink()
        self.story.append(kind)


def everything(folder):
    return {file: digest(file) for file in folder.rglob("*") if file.is_file()}


def outcome(folder):
    """The rows of each table, and the hashes of the weights and translations."""
    results = folder / RESULTS
    tables = {path.stem: read_table(path) for path in results.glob("*.tsv")}
    patterns = "systems/*/model/weights.safetensors", "systems/*/translations/*"
    files = (file for pattern in patterns for file in results.glob(pattern))
    return tables, {str(file.relative_to(results)): digest(file) for file in files}


def scores_in_report(folder):
    """By system, test and metric, as the page prints them."""
    page, found = (folder / RESULTS / "report.html").read_text(), {}
    for test, table in re.findall(r"<h3>Scores on ([^\s<]+)<a(.*?)</table>", page, re.S):
        header, *rows = (
            list(map(html.unescape, re.findall(r"<t[hd][^>]*>(?:<a[^>]*>)?([^<]*)", row)))
            for row in table.split("<tr")[1:]
        )
        for row in rows:
            cells = dict(zip(header, row, strict=True))
            values = {m: cells.get(LABELS[m], "").partition(" ")[0] for m in ("bleu", "chrf")}
            found |= {(row[0], test, m): float(v) for m, v in values.items() if v[:1].isdigit()}
    return found


def runs_in_mlflow(folder):
    """Each active run's metrics and its folder of artifacts."""
    if not (database := folder / "results/mlflow.db").exists():
        return {}
    with closing(sqlite3.connect(database)) as connection:
        active = "SELECT name, run_uuid, artifact_uri FROM runs WHERE lifecycle_stage = 'active'"
        metrics = "SELECT key, value FROM latest_metrics WHERE run_uuid = ?"
        rows = connection.execute(active).fetchall()
        assert len(rows) == len({name for name, *_ in rows})
        return {
            name: (dict(connection.execute(metrics, [run])), Path(unquote(urlsplit(uri).path)))
            for name, run, uri in rows
        }


def check(project, fresh, whole, mlflow=True):
    """Nothing shown may differ from the `fresh` outcome. If `whole`, nothing may be missing."""
    (tables, files), (fresh_tables, fresh_files) = outcome(project.path), fresh
    for name, rows in tables.items():
        # Whether two outputs are equal depends on which are there.
        rows = [row for row in rows if whole or name != "health"]
        assert all(row in fresh_tables.get(name, []) for row in rows), name
    if whole:
        assert tables == fresh_tables and fresh_files.items() <= files.items()

    def by_key(table, column):
        return {
            (r["system"], r["test"], r["metric"]): r[column] for r in fresh_tables.get(table, [])
        }

    scores, means = by_key("scores", "value"), by_key("seeds", "mean")
    if whole or (project.path / RESULTS / "report.html").exists():
        shown = scores_in_report(project.path)
        right = scores | means if tables.get("seeds") else scores
        assert all(abs(value - right[key]) < 0.006 for key, value in shown.items())
        assert not whole or (("at", "test", "chrf") in shown) == (("at", "test", "chrf") in scores)

    runs = runs_in_mlflow(project.path) if mlflow else {}
    keys = {
        (system, f"{metric}/{test.replace('+', '_')}"): value
        for (system, test, metric), value in scores.items()
        if not re.fullmatch(r"repeat_\d+", metric)
    }
    logged = {
        (system, key): value
        for system, (metrics, _) in runs.items()
        for key, value in metrics.items()
        if key.startswith(("bleu/", "chrf/", "repeat_"))
    }
    assert logged.items() <= keys.items()
    assert {system.partition("@")[0] for system in runs} <= project.study["systems"].keys()
    if whole and mlflow:
        assert logged == keys
        for _, artifacts in runs.values():
            assert artifacts.is_relative_to(project.path)
            assert digest(artifacts / "report.html") == digest(
                project.path / RESULTS / "report.html"
            )
    for folder, held in project.left.items():
        assert everything(folder) == held
