import os
import shutil
from contextlib import chdir
from itertools import chain
from pathlib import Path

import pytest
import tiny
import torch

from natlab.data.bpe import Bpe, learn_codes
from natlab.data.codec import CODES, VOCABULARY, Codec, Languages, write_vocabulary
from natlab.data.read import read_lines
from natlab.data.vocabulary import FIRST_WORD, Vocabulary
from natlab.files import write_lines

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and published outputs. CI must have it."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real data at {SHARED}")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """Tests neither read nor write the user's caches and tracking server."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        for name in ("NATLAB_DATA", "MLFLOW_TRACKING_URI"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def one_thread():
    """CTranslate2 raises OpenMP's count for the whole process, and a later fork would hang."""
    yield
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """An MLflow database to copy, since making one takes seconds."""
    from mlflow import MlflowClient

    database = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    with chdir(database.parent):
        MlflowClient(f"sqlite:///{database}").search_experiments()
    return database


@pytest.fixture
def publish(empty_database, monkeypatch):
    """Makes a study in the working folder and publishes it. Gives the publisher and the runs."""
    from inline import made

    from natlab.publish import connection
    from natlab.publish.results import Results
    from natlab.publish.tracking import publishing

    monkeypatch.setattr("os.environ", dict(os.environ))  # connecting sets MLflow's variables
    monkeypatch.setattr(
        connection, "_local_uri", lambda p=connection.DATABASE: f"sqlite:///{p.resolve()}"
    )

    def publish(study):
        results = Results(made(study).layout.settings)
        if not connection.DATABASE.exists():
            shutil.copy(empty_database, connection.DATABASE)
        with publishing(results) as publisher:
            return publisher, publisher.study()

    return publish


@pytest.fixture(params=["in process", pytest.param("by the command", marks=pytest.mark.slow)])
def both_ways(request, monkeypatch):
    """The quick suite runs a test's studies in its own process, and the slow suite by the real
    command."""
    if request.param == "in process":
        import in_process

        monkeypatch.setattr("studies.Folder.run", in_process.run)
        monkeypatch.setattr("studies.Folder.jobs", in_process.jobs)
        monkeypatch.setattr("natlab.engine.device._tune_cpu", lambda: None)  # it outlasts a test
        # MLflow keeps a connection for each URI, and tests replace the database.
        monkeypatch.setenv("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
        monkeypatch.setattr(
            "natlab.publish.connection._local_uri",
            lambda path=Path("results/mlflow.db"): f"sqlite:///{path.resolve()}",
        )


@pytest.fixture
def fixed_shapes(monkeypatch):
    """Take the GPU's route through the code: no shape follows the data."""
    monkeypatch.setattr("natlab.ops.shapes.is_dynamic", lambda tensor: False)


@pytest.fixture(scope="session")
def codec(tmp_path_factory):
    """Twenty pieces, as the tiny models have: nine letters and a full stop, each with and without
    a word's end."""
    folder, counts = tmp_path_factory.mktemp("codec"), dict.fromkeys("abcdefghi.", 1)
    write_lines(folder / CODES, learn_codes(counts, 0))
    vocabulary = Vocabulary.build(counts, Bpe(folder / CODES))
    write_vocabulary(folder / VOCABULARY, Languages(source="de", target="en"), vocabulary)
    return Codec(folder)


@pytest.fixture(scope="session")
def captions(shared):
    """Real sentences as ids, with the shortest and the longest that a model of 64 pieces takes;
    and the size of their vocabulary, which is large enough to be searched in blocks."""
    lines = [line.split() for line in read_lines(shared / "multi30k-de-en/valid.de")]
    ids = {word: FIRST_WORD + n for n, word in enumerate(dict.fromkeys(chain(*lines[:500])))}
    sources = [[ids[word] for word in line] for line in lines[:40]]
    return [[], sources[0][:1], list(chain(*sources))[:62], *sources], FIRST_WORD + len(ids)


@pytest.fixture(scope="session")
def half_trained(tmp_path_factory):
    """An AT that ends its sentences, but is unsure enough for searches to differ."""
    folder, options = tmp_path_factory.mktemp("at"), {"updates": 200, "batch_tokens": 200}
    return tiny.trainer(folder, tiny.blueprint("at"), tiny.pairs(400), **options).run().double()
