"""Where MLflow keeps things: a database under results/, unless a tracking URI is given."""

import logging
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn, cast

from filelock import FileLock

from natlab.errors import UserError
from natlab.files import fingerprint, optional_json, read_json, replacing, write_json
from natlab.layout import RESULTS
from natlab.publish.database import experiments, holds, relocate, set_aside_if_damaged
from natlab.publish.remote import Impatient, bare

if TYPE_CHECKING:
    from mlflow import MlflowClient

DATABASE, ARTIFACTS, LOCK = RESULTS / "mlflow.db", RESULTS / "mlartifacts", RESULTS / ".mlflow.lock"
OWNER = RESULTS / ".mlflow-owner.json"
ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    # By default one request to a dead server takes minutes to fail.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}


def given_uri(configured: str | None) -> str | None:
    return configured or os.environ.get("MLFLOW_TRACKING_URI") or None


def _local_uri(database: Path = DATABASE) -> str:
    """Relative, as a URI cannot hold every character that a folder's name can."""
    return f"sqlite:///{database}"


def _database(configured: str | None) -> Path | None:
    """The file, if MLflow keeps an SQLite database that is there."""
    scheme, _, name = (given_uri(configured) or _local_uri()).partition(":///")
    return Path(name) if scheme == "sqlite" and Path(name).is_file() else None


def _travels(database: Path | None) -> bool:
    """Whether it is part of the project, so that a copy of the project has its own."""
    places = Path.cwd(), RESULTS.resolve()  # which may be a link to a larger disk
    return bool(database and any(map(database.resolve().is_relative_to, places)))


def owner(configured: str | None) -> str:
    """Whose runs these are, as others may run a study of the same name against one server. A
    project that has been moved keeps its runs there, and a copy gets its own."""
    if not given_uri(configured):
        return "local"
    home, folder = str(Path.home()), str(Path.cwd())
    if noted := optional_json(OWNER):
        moved = noted["home"] == home and not Path(noted["folder"]).exists()
        if noted["folder"] == folder or moved or _travels(_database(configured)):
            return str(noted["owner"])
    return fingerprint(home, folder)


def exists(configured: str | None) -> bool:
    return bool(given_uri(configured)) or DATABASE.exists()


def destination(configured: str | None) -> tuple[str | None, str]:
    """Its hash is stored, and a weak password can be found from a hash."""
    uri = given_uri(configured)
    return uri and bare(uri), owner(configured)


def _mend(configured: str | None) -> None:
    """After a move, a copy or damage. Hold LOCK."""
    if _database(configured) == DATABASE:
        set_aside_if_damaged(DATABASE)
    if database := _database(configured):
        relocate(database, ARTIFACTS, copied=_travels(database))
    if given_uri(configured):
        place = {"home": str(Path.home()), "folder": str(Path.cwd())}
        write_json(OWNER, place | {"owner": owner(configured)})


def check_published(configured: str | None, runs: Path) -> None:
    """`runs` says what a study has published. Delete it, if a local database has lost that."""
    if (given_uri(configured) or _local_uri()).startswith("sqlite:"):
        with FileLock(LOCK):
            _mend(configured)
            database = _database(configured)
            with suppress(OSError, ValueError):
                if not (database and holds(database, read_json(runs)["runs"].values())):
                    runs.unlink()


def connect(configured: str | None) -> "tuple[MlflowClient, str | None]":
    """A client, and the place for a new experiment's artifacts. Hold LOCK: two processes that
    create one database at once corrupt it."""
    os.environ.update(ENVIRONMENT | dict(os.environ))
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # its warnings quote the URI
    from mlflow import MlflowClient

    if not exists(configured):
        # MLflow cannot finish a database that a kill cut short.
        with replacing(DATABASE) as partial:
            MlflowClient(_local_uri(partial)).search_experiments()
    if given_uri(configured):
        _mend(configured)
    uri = given_uri(configured) or _local_uri()
    served = uri.startswith(("http:", "https:", "databricks"))  # a server has its own place
    client = (
        MlflowClient(uri) if uri.startswith("sqlite:") else Impatient(lambda: MlflowClient(uri))
    )
    return cast(MlflowClient, client), None if served else ARTIFACTS.resolve().as_uri()


def page(experiment: str, run: str = "") -> str:
    """Of an experiment's runs or of one run, within the UI. Its front page is about traces."""
    return f"#/experiments/{experiment}/runs{run and '/'}{run}?workflowType=machine_learning"


def serve(port: int) -> NoReturn:
    if not 1 <= port <= 65535:
        raise UserError(f"--port must be between 1 and 65535, not {port}.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise UserError(f"Cannot serve on port {port}: {reason}. Choose another --port.") from None
    if DATABASE.exists():
        with FileLock(LOCK):
            set_aside_if_damaged(DATABASE)
    if not DATABASE.exists():
        raise UserError(f"There is no {DATABASE} here. Run a study in this folder first.")
    relocate(DATABASE, ARTIFACTS, copied=True)
    command = [sys.executable, "-m", "mlflow", "ui", "--backend-store-uri", _local_uri()]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    studies = experiments(DATABASE)
    print(f"MLflow is starting on port {port}. Each study's runs will be at:", flush=True)
    for name, experiment in studies.items():
        address = f"http://127.0.0.1:{port}/{page(experiment)}"
        print(f"  {name:{max(map(len, studies))}}  {address}", flush=True)
    os.execve(sys.executable, command, ENVIRONMENT | dict(os.environ))
