"""The one module that imports MLflow, and only when it is needed."""

import logging
import math
import os
import re
import socket
import tempfile
import time
import urllib.request
import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import urlsplit

from filelock import FileLock

from runner.support.garbage import importing
from runner.support.redaction import without_hidden
from runner.support.text import printable
from runner.tracking import store, tables
from runner.tracking.keys import distinct_keys
from runner.tracking.names import whole_words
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
LONGEST_TAG = 5000
_LONGEST_PARAM = 6000
_LONGEST_NAME = 250
_PROBE_SECONDS = 4
_QUERY_SECONDS = 45
_POINTS_A_CALL = 1000  # so that no call outlasts our patience

Texts: TypeAlias = Mapping[str, str]


class Point(NamedTuple):
    key: str
    value: float
    step: int = 0


def finite_or_nan(value: float | None) -> float:
    """What results.json has as null is NaN in MLflow, whose stores would turn infinity into the largest number."""
    return value if value is not None and math.isfinite(value) else math.nan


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


def _with_allowed_keys(points: Iterable[Point]) -> list[Point]:
    points = list(points)
    keys = distinct_keys(point.key for point in points)
    return [point._replace(key=keys[point.key]) for point in points]


def import_mlflow() -> Any:
    for name, value in QUIET_AND_QUICK.items():
        os.environ.setdefault(name, value)
    with warnings.catch_warnings(action="ignore"):
        import mlflow
    for name in ("alembic", "urllib3"):
        logging.getLogger(name).setLevel(logging.ERROR)
    return mlflow


class Client:
    @importing()  # opening a store imports much of MLflow
    def __init__(self, uri: str) -> None:
        self._home = store.artifact_home(uri) if store.is_database(uri) else None
        database = store.database_of(uri)
        if not database:
            uri = without_hidden(uri)
            if store.is_server(uri):
                _probe_server(uri)
            elif store.is_database(uri):
                _probe_database(uri)
        mlflow = import_mlflow()
        if database:
            database.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{database}.lock"):
                store.create_database(database, lambda draft: mlflow.MlflowClient(draft).search_experiments())
                tables.follow_move(database, store.artifact_home(uri))
        self._mlflow = mlflow
        client = mlflow.MlflowClient(uri)
        self._api = Shielded(client, _QUERY_SECONDS)
        self._files = Shielded(client, patience=None)  # an upload may take any time

    def _create_experiment(self, name: str) -> None:
        tags = {"mlflow.experimentKind": "custom_model_development"}
        location = None
        if self._home:
            tags[tables.HOME_TAG] = str(self._home)
            location = self._home.as_uri()
        try:
            self._api.create_experiment(name, location, tags)
        except self._mlflow.MlflowException:
            if self._api.get_experiment_by_name(name) is None:  # or else another study was quicker
                raise

    def experiment(self, name: str) -> str:
        """The experiment's id. A deleted experiment keeps its name, so `name (2)` takes its place."""
        for number in count(1):
            candidate = name if number == 1 else f"{name} ({number})"
            found = self._api.get_experiment_by_name(candidate)
            if found is None:
                self._create_experiment(candidate)
                found = self._api.get_experiment_by_name(candidate)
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
        page = self._api.search_runs([experiment], condition)
        runs = list(page)
        while page.token:
            page = self._api.search_runs([experiment], condition, page_token=page.token)
            runs += page
        return runs

    def find_runs(self, experiment: str, tag: str, value: str) -> list[Any]:
        """`value` must be one of our own ids: MLflow's filters have no way to quote text."""
        return self._search(experiment, f"tags.`{tag}` = '{value}'")

    def tag_values(self, experiment: str, tag: str, start: str) -> set[str]:
        """The tag's values that begin with `start`, and maybe more: signs cannot be quoted, so they match anything."""
        pattern = re.sub(r"[^A-Za-z0-9]", "_", start)
        return {run.data.tags[tag] for run in self._search(experiment, f"tags.`{tag}` LIKE '{pattern}%'")}

    def latest_run(self, tag: str) -> Any:
        experiments = [experiment.experiment_id for experiment in self._api.search_experiments()]
        return next(iter(self._api.search_runs(experiments, f"tags.`{tag}` != ''", max_results=1)), None)

    def get_run(self, run: str) -> Any:
        return self._api.get_run(run)

    def find_run(self, run: str) -> Any:
        """The run, also if it is in the bin, or None if the store does not have it."""
        try:
            return self._api.get_run(run)
        except self._mlflow.MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise

    def create_run(self, experiment: str, name: str, started: float, tags: Mapping[str, str]) -> str:
        tags = {key: printable(value) for key, value in tags.items()}
        run = self._api.create_run(experiment, int(1000 * started), tags, whole_words(name, _LONGEST_NAME))
        return run.info.run_id

    def _send(self, run: str, moment_ms: int, points: list[Point], params: Texts, tags: Texts) -> None:
        """The points already have the keys that MLflow allows."""
        entities = self._mlflow.entities
        metrics = [entities.Metric(key, float(value), moment_ms, int(step)) for key, value, step in points]
        self._api.log_batch(
            run,
            metrics[:_POINTS_A_CALL],
            [
                entities.Param(key, printable(params[name])[:_LONGEST_PARAM])
                for name, key in distinct_keys(params).items()
            ],
            [entities.RunTag(key, printable(tags[name])[:LONGEST_TAG]) for name, key in distinct_keys(tags).items()],
        )
        for first in range(_POINTS_A_CALL, len(metrics), _POINTS_A_CALL):
            self._api.log_batch(run, metrics[first : first + _POINTS_A_CALL])

    def log(
        self,
        run: str,
        moment: float,
        points: Iterable[Point] = (),
        params: Texts | None = None,
        tags: Texts | None = None,
    ) -> None:
        """Log values that are new to the run. Those that may replace earlier ones go through `revise`."""
        self._send(run, int(1000 * moment), _with_allowed_keys(points), params or {}, tags or {})

    def _newest_metrics(self, run: str, key: str) -> dict[int, Any]:
        """By step. Of the points at one step MLflow takes the newest, and of equally new ones the largest."""
        history = sorted(self._api.get_metric_history(run, key), key=lambda metric: (metric.timestamp, metric.value))
        return {metric.step: metric for metric in history}

    def revise(
        self,
        run: str,
        points: Iterable[Point],
        params: Texts,
        tags: Texts,
        if_present: Iterable[Point] = (),
        may_be_renamed: Callable[[str], bool] = lambda key: False,
    ) -> None:
        """Make these the run's latest values, and send none that it has already.

        MLflow cannot replace or remove a point, so a changed value is sent with a later time than any before it.

        Args:
            if_present: Points that only correct metrics that the run has.
            may_be_renamed: Picks the run's metrics that end in NaN if no point has their name any more.
        """
        stored = self._api.get_run(run).data
        wanted = _with_allowed_keys(points)
        wanted += [point for point in _with_allowed_keys(if_present) if point.key in stored.metrics]
        keys = {point.key for point in wanted}
        renamed = [key for key in stored.metrics.keys() - keys if may_be_renamed(key)]
        newest = {key: self._newest_metrics(run, key) for key in stored.metrics if key in keys or key in renamed}
        wanted += [Point(key, math.nan, max(newest[key])) for key in renamed]

        def is_stored(point: Point) -> bool:
            metric = newest.get(point.key, {}).get(point.step)
            if metric is None:
                return False
            return metric.value == point.value or (math.isnan(metric.value) and math.isnan(point.value))

        times_ms = [metric.timestamp + 1 for by_step in newest.values() for metric in by_step.values()]
        moment_ms = max([int(1000 * time.time()), *times_ms])
        new_params = {name: params[name] for name, key in distinct_keys(params).items() if key not in stored.params}
        self._send(run, moment_ms, [point for point in wanted if not is_stored(point)], new_params, tags)

    def rename(self, run: str, name: str) -> None:
        self._api.update_run(run, name=whole_words(name, _LONGEST_NAME))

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
