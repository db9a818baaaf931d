"""The one module that imports MLflow, and only when a `Client` is made."""

import logging
import os
import re
import socket
import tempfile
import urllib.request
import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from filelock import FileLock

from runner.tracking import store

# MLflow's own patience with a server that is down adds up to four minutes a call.
QUIET_AND_QUICK = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
_PROBE_SECONDS = 4


class Point(NamedTuple):
    key: str
    value: float
    step: int = 0


def clean_key(key: str) -> str:
    """One key that MLflow dislikes would cost the whole batch."""
    parts = (part.strip(" .") for part in re.sub(r"[^\w\-. /]", "_", key)[:240].split("/"))
    return "/".join(filter(None, parts)) or "_"


def _chunks(items: list[Any], size: int) -> Iterator[list[Any]]:
    return (items[i : i + size] for i in range(0, len(items), size))


def _probe(uri: str) -> None:
    """Any HTTP answer will do, a refusal too; silence or a closed port raises."""
    parts = urlsplit(uri)
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=parts.path.rstrip("/") + "/health", query="")
    try:
        urllib.request.urlopen(address.geturl(), timeout=_PROBE_SECONDS).close()
    except urllib.error.URLError as error:
        if isinstance(error.reason, ConnectionError | TimeoutError | socket.gaierror):
            raise error.reason from None


class Client:
    def __init__(self, uri: str) -> None:
        if store.is_server(uri):
            _probe(uri)
        for name, value in QUIET_AND_QUICK.items():
            os.environ.setdefault(name, value)
        with warnings.catch_warnings(action="ignore"):
            import mlflow
        for name in ("alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        self._mlflow, self._database = mlflow, store.database_of(uri)
        if self._database:
            self._database.parent.mkdir(parents=True, exist_ok=True)
            with self._lock():
                store.create_database(self._database, lambda draft: mlflow.MlflowClient(draft).search_experiments())
                store.follow_move(self._database)
        self._api = mlflow.MlflowClient(uri)

    def _lock(self) -> FileLock:
        return FileLock(f"{self._database}.lock")

    def experiment(self, name: str) -> str:
        """A deleted experiment keeps its name, so `name (2)` follows it, and it stays in the bin."""
        for number in count(1):
            candidate = name if number == 1 else f"{name} ({number})"
            if (found := self._api.get_experiment_by_name(candidate)) is None:
                home = self._database and str(store.artifact_home(self._database))
                tags = {"mlflow.experimentKind": "custom_model_development"} | ({store.HOME_TAG: home} if home else {})
                try:
                    return self._api.create_experiment(candidate, home, tags)
                except self._mlflow.MlflowException:  # another study was quicker
                    if (found := self._api.get_experiment_by_name(candidate)) is None:
                        raise
            if found.lifecycle_stage == "active":
                return found.experiment_id
        raise AssertionError

    def find_runs(self, experiment: str, tag: str, value: str) -> list[Any]:
        """`value` must be one of our own ids: MLflow's filters have no way to quote text."""
        runs, token = [], None
        while True:
            page = self._api.search_runs([experiment], f"tags.`{tag}` = '{value}'", page_token=token)
            runs += page
            if not (token := page.token):
                return runs

    def latest_run(self, tag: str) -> Any:
        experiments = [experiment.experiment_id for experiment in self._api.search_experiments()]
        return next(iter(self._api.search_runs(experiments, f"tags.`{tag}` != ''", max_results=1)), None)

    def get_run(self, run: str) -> Any:
        return self._api.get_run(run)

    def create_run(self, experiment: str, name: str, started: float, tags: Mapping[str, str]) -> str:
        return self._api.create_run(experiment, int(1000 * started), dict(tags), name[:250]).info.run_id

    def log(
        self,
        run: str,
        moment: float,
        points: Iterable[Point] = (),
        params: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Points that repeat earlier ones, moment included, are not stored twice."""
        entities = self._mlflow.entities
        metrics = [entities.Metric(clean_key(k), float(v), int(1000 * moment), int(step)) for k, v, step in points]
        cleaned = {clean_key(key): value[:6000] for key, value in (params or {}).items()}
        for chunk in _chunks([entities.Param(*item) for item in cleaned.items()], 100):
            self._api.log_batch(run, params=chunk)
        if tags:
            self._api.log_batch(run, tags=[entities.RunTag(clean_key(k), v[:5000]) for k, v in tags.items()])
        for chunk in _chunks(metrics, 1000):
            self._api.log_batch(run, metrics=chunk)

    def attach(self, run: str, path: Path) -> None:
        if path.is_dir():
            self._api.log_artifacts(run, str(path), path.name)
        elif path.exists():
            self._api.log_artifact(run, str(path))

    def fetch(self, run: str, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return Path(self._api.download_artifacts(run, name, folder)).read_bytes()

    def set_status(self, run: str, status: str, ended: float | None = None) -> None:
        if status == "RUNNING":
            self._api.update_run(run, status)
        else:
            self._api.set_terminated(run, status, ended and int(1000 * ended))

    def delete(self, run: str) -> None:
        self._api.delete_run(run)
