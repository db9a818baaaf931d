"""The one module that imports MLflow, and only when a `Client` is made."""

import logging
import os
import re
import socket
import tempfile
import urllib.request
import warnings
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from filelock import FileLock

from runner.report.wording import shorten
from runner.support.garbage import importing
from runner.support.redaction import without_hidden
from runner.tracking import store, tables
from runner.tracking.keys import distinct_keys
from runner.tracking.shield import Shielded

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
LONGEST_TAG, _LONGEST_NAME = 5000, 250
_PROBE_SECONDS = 4
_QUERY_SECONDS = 45
_POINTS_A_CALL = 1000  # so that no call outlasts our patience


class Point(NamedTuple):
    key: str
    value: float
    step: int = 0


def _probe_server(uri: str) -> None:
    """Any HTTP answer will do, a refusal too; silence or a closed port raises."""
    parts = urlsplit(uri)
    address = parts._replace(netloc=parts.netloc.rpartition("@")[2], path=parts.path.rstrip("/") + "/health", query="")
    try:
        urllib.request.urlopen(address.geturl(), timeout=_PROBE_SECONDS).close()
    except urllib.error.URLError as error:
        if isinstance(error.reason, ConnectionError | TimeoutError | socket.gaierror):
            raise error.reason from None


def _probe_database(uri: str) -> None:
    """MLflow would try ten times, and sleep for minutes in between."""
    from sqlalchemy import NullPool, create_engine

    Shielded(create_engine(uri, poolclass=NullPool), _PROBE_SECONDS).connect().close()


class Client:
    @importing()  # opening a store imports much of MLflow
    def __init__(self, uri: str) -> None:
        self._home = store.artifact_home(uri) if store.is_database(uri) else None
        if not (database := store.database_of(uri)):
            uri = without_hidden(uri)
            if store.is_server(uri):
                _probe_server(uri)
            elif store.is_database(uri):
                _probe_database(uri)
        for name, value in QUIET_AND_QUICK.items():
            os.environ.setdefault(name, value)
        with warnings.catch_warnings(action="ignore"):
            import mlflow
        for name in ("alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        if database:
            database.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{database}.lock"):
                store.create_database(database, lambda draft: mlflow.MlflowClient(draft).search_experiments())
                tables.follow_move(database, store.artifact_home(uri))
        self._mlflow, client = mlflow, mlflow.MlflowClient(uri)
        self._api, self._files = Shielded(client, _QUERY_SECONDS), Shielded(client, patience=None)

    def experiment(self, name: str) -> str:
        """A deleted experiment keeps its name, so `name (2)` follows it, and it stays in the bin."""
        for number in count(1):
            candidate = name if number == 1 else f"{name} ({number})"
            if (found := self._api.get_experiment_by_name(candidate)) is None:
                tags = {"mlflow.experimentKind": "custom_model_development"}
                if self._home:
                    tags[tables.HOME_TAG] = str(self._home)
                try:
                    return self._api.create_experiment(candidate, self._home and self._home.as_uri(), tags)
                except self._mlflow.MlflowException:  # another study was quicker
                    if (found := self._api.get_experiment_by_name(candidate)) is None:
                        raise
            if found.lifecycle_stage == "active":
                return found.experiment_id
        raise AssertionError

    def tag_experiment(self, experiment: str, tag: str, value: str) -> bool:
        """Whether the store allowed it: a server may let this user read only."""
        try:
            self._api.set_experiment_tag(experiment, tag, value)
        except self._mlflow.MlflowException:
            return False
        return True

    def _search(self, experiment: str, condition: str) -> list[Any]:
        runs, token = [], None
        while True:
            page = self._api.search_runs([experiment], condition, page_token=token)
            runs += page
            if not (token := page.token):
                return runs

    def find_runs(self, experiment: str, tag: str, value: str) -> list[Any]:
        """`value` must be one of our own ids: MLflow's filters have no way to quote text."""
        return self._search(experiment, f"tags.`{tag}` = '{value}'")

    def tag_values(self, experiment: str, tag: str, start: str) -> set[str]:
        """At least all that begin with `start`. Its signs become wildcards, since they cannot be quoted."""
        pattern = re.sub(r"[^A-Za-z0-9]", "_", start)
        return {run.data.tags[tag] for run in self._search(experiment, f"tags.`{tag}` LIKE '{pattern}%'")}

    def latest_run(self, tag: str) -> Any:
        experiments = [experiment.experiment_id for experiment in self._api.search_experiments()]
        return next(iter(self._api.search_runs(experiments, f"tags.`{tag}` != ''", max_results=1)), None)

    def get_run(self, run: str) -> Any:
        return self._api.get_run(run)

    def create_run(self, experiment: str, name: str, started: float, tags: Mapping[str, str]) -> str:
        return self._api.create_run(
            experiment, int(1000 * started), dict(tags), shorten(name, _LONGEST_NAME)
        ).info.run_id

    def log(
        self,
        run: str,
        moment: float,
        points: Iterable[Point] = (),
        params: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        """Points that repeat earlier ones, moment included, are not stored twice."""
        entities, points = self._mlflow.entities, list(points)
        keys = distinct_keys(point.key for point in points)
        metrics = [entities.Metric(keys[k], float(v), int(1000 * moment), int(step)) for k, v, step in points]
        params, tags = params or {}, tags or {}
        self._api.log_batch(
            run,
            metrics[:_POINTS_A_CALL],
            [entities.Param(key, params[name][:6000]) for name, key in distinct_keys(params).items()],
            [entities.RunTag(key, tags[name][:LONGEST_TAG]) for name, key in distinct_keys(tags).items()],
        )
        for first in range(_POINTS_A_CALL, len(metrics), _POINTS_A_CALL):
            self._api.log_batch(run, metrics[first : first + _POINTS_A_CALL])

    def rename(self, run: str, name: str) -> None:
        self._api.update_run(run, name=shorten(name, _LONGEST_NAME))

    def remove_tag(self, run: str, tag: str) -> None:
        self._api.delete_tag(run, tag)

    def attach(self, run: str, path: Path) -> None:
        if path.is_dir():
            self._files.log_artifacts(run, str(path), path.name)
        else:
            self._files.log_artifact(run, str(path))

    def fetch(self, run: str, name: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            return Path(self._files.download_artifacts(run, name, folder)).read_bytes()

    def set_status(self, run: str, status: str, ended: float | None = None) -> None:
        if status == "RUNNING":
            self._api.update_run(run, status)
        else:
            self._api.set_terminated(run, status, ended and int(1000 * ended))

    def delete(self, run: str) -> None:
        self._api.delete_run(run)
