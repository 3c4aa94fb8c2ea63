"""Where MLflow keeps things: a database under results/, unless a tracking URI is given."""

import os
import re
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from natlab.errors import UserError
from natlab.files import replacing
from natlab.layout import RESULTS

if TYPE_CHECKING:
    from mlflow import MlflowClient

DATABASE, ARTIFACTS, LOCK = RESULTS / "mlflow.db", RESULTS / "mlartifacts", RESULTS / ".mlflow.lock"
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


def without_secrets(text: str) -> str:
    """Error messages quote URIs, and a URI may hold a password."""
    return re.sub(r"(?i)(password=)[^&\s]+", r"\1***", re.sub(r"://\S*@", "://***@", text))


def _local_uri(database: Path = DATABASE) -> str:
    return f"sqlite:///{database.resolve()}"


def connect(configured: str | None) -> "tuple[MlflowClient, str | None]":
    """A client, and the place for a new experiment's artifacts. Hold LOCK: two processes that
    create one database at once corrupt it."""
    os.environ.update(ENVIRONMENT | dict(os.environ))
    from mlflow import MlflowClient

    if not (given_uri(configured) or DATABASE.exists()):
        # MLflow cannot finish a database that a kill cut short.
        with replacing(DATABASE) as partial:
            MlflowClient(_local_uri(partial)).search_experiments()
    uri = given_uri(configured) or _local_uri()
    served = uri.startswith(("http:", "https:", "databricks"))  # a server has its own place
    return MlflowClient(uri), None if served else ARTIFACTS.resolve().as_uri()


def serve(port: int) -> NoReturn:
    if not DATABASE.exists():
        raise UserError(f"There is no {DATABASE} here. Run a study in this folder first.")
    if not 1 <= port <= 65535:
        raise UserError(f"--port must be between 1 and 65535, not {port}.")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise UserError(f"Cannot serve on port {port}: {reason}. Choose another --port.") from None
    command = [sys.executable, "-m", "mlflow", "ui", "--backend-store-uri", _local_uri()]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    print(f"MLflow will be at http://127.0.0.1:{port}", flush=True)
    os.execve(sys.executable, command, ENVIRONMENT | dict(os.environ))
