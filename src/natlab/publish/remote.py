"""Keeping a tracking server from stalling a run, and its password out of messages."""

import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

PATIENCE = 120  # seconds for one call
SLOWEST_UPLOAD = 100_000  # bytes a second
SECRET_SETTING = (
    r"(?i)([?&;][\w.-]*(?:password|passwd|pwd|token|secret|api.?key)[\w.-]*=)([^&;\s]+)"
)
SECRET_VARIABLES = ("MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN", "DATABRICKS_TOKEN")


def bare(uri: str) -> str:
    """Without its user, password and tokens."""
    return re.sub(SECRET_SETTING, r"\1***", re.sub(r"://.*@", "://***@", uri))


def without_secrets(text: str, uri: str) -> str:
    """Errors quote the URI, whole or in the pieces that a parser made of it."""
    secrets = re.findall(r"://(?:[^:]*:)?(.*)@", uri) + re.findall(r"://([^:]*):@", uri)
    secrets += [value for _, value in re.findall(SECRET_SETTING, uri)]
    secrets += [os.environ.get(name, "") for name in SECRET_VARIABLES]
    secrets += [piece for secret in secrets for piece in re.findall(r"[^/?#@:\s]{3,}", secret)]
    text = re.sub(SECRET_SETTING, r"\1***", re.sub(r"://\S*@", "://***@", text))
    for secret in sorted(filter(None, {*secrets, *map(unquote, secrets)}), key=len, reverse=True):
        text = re.sub(re.escape(secret), "***", text, flags=re.IGNORECASE)
    return text


def in_time[Value](call: Callable[[], Value], uploads: int = 0) -> Value:
    """MLflow's own time limit covers neither a database nor a reply that trickles in. A call that
    overruns is left behind in its thread, which ends with the process."""
    future, seconds = Future[Value](), PATIENCE + uploads // SLOWEST_UPLOAD

    def work() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    if not wait([future], seconds).done:
        raise TimeoutError(f"the server did not answer within {seconds} seconds")
    return future.result()


class Impatient:
    """An MLflow client, each of whose calls must end `in_time`."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.client = in_time(make)
        self.tracking_uri = self.client.tracking_uri

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*args: Any, **keywords: Any) -> Any:
            uploads = Path(args[1]).stat().st_size if name == "log_artifact" else 0
            return in_time(partial(getattr(self.client, name), *args, **keywords), uploads)

        return call
