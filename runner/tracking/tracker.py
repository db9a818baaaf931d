"""Keeping MLflow in step with a study's files. Every step can be repeated, and none can harm the study."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from runner import axes
from runner.console import warn
from runner.errors import one_line
from runner.paths import program, short
from runner.records import GOOD
from runner.redaction import redact
from runner.storage import Json
from runner.study import RESULTS, Study
from runner.tracking import content
from runner.tracking.client import Client, Point
from runner.tracking.store import ATTEMPT_TAG, CASE_TAG, PARENT_TAG, STUDY_TAG

_SHOWN_FACTS = ("hostname", "cpu", "gpu", "git_commit")  # more tags would push the description out of sight
_CASE_TAGS = ("status", "reason", "verified", "node")
_CASE_FILES = ("pictures.png", "profile.txt", "profile.prof")


class Tracker:
    def __init__(self, study: Study, uri: str, experiment: str) -> None:
        self._study, self.uri, self._experiment_name = study, uri, experiment
        self._summary = study.plan["summary"]
        self._started = datetime.fromisoformat(self._summary["started"]).timestamp()
        self._source = {"mlflow.source.name": self._summary["command"][:500]}
        self._client: Client | None = None
        self._children: dict[str, tuple[str, str | None]] = {}  # case -> its run, and the attempt that it holds
        self.experiment = self.parent = ""
        self.in_step = False
        self._warned = False

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.in_step = False
            if not self._warned:
                cause = one_line(error) or type(error).__name__
                if isinstance(error, ModuleNotFoundError):
                    cause += "; run pip install mlflow, or set tracking.enabled=false"
                cure = f"The study is saved; `{program()} resume {short(self._study.folder)}` logs it later."
                warn(redact(f"MLflow at {self.uri} is not usable ({cause}). {cure}"))
            self._warned = True

    def start(self) -> None:
        """Find or make the parent run, and log whatever it lacks."""
        with self._guard():
            client = self._client = Client(self.uri)
            self.experiment = client.experiment(self._experiment_name)
            found = client.find_runs(self.experiment, STUDY_TAG, self._summary["id"])
            tags = self._source | {STUDY_TAG: self._summary["id"]}
            title = self._summary["title"]
            self.parent = (
                found[0].info.run_id if found else client.create_run(self.experiment, title, self._started, tags)
            )
            client.set_status(self.parent, "RUNNING")
            self._summary["mlflow_run_id"] = self.parent
            self._study.save_plan()
            for run in client.find_runs(self.experiment, PARENT_TAG, self.parent):
                attempt = run.data.tags.get(ATTEMPT_TAG) if run.info.status != "RUNNING" else None
                self._children[run.data.tags[CASE_TAG]] = (run.info.run_id, attempt)
            self.in_step = True
        for record in list(self._study.records.values()):
            self.log_case(record)

    def log_case(self, record: Json) -> None:
        if not (self.in_step and self._client):
            return
        with self._guard():
            run, attempt = self._children.get(record["id"], (None, None))
            if attempt != record["attempt"]:
                if run:
                    self._client.delete(run)
                self.in_step = False  # until the run is whole, so that `finish` repairs an interrupted one
                run = self._create_child(self._client, record)
                self._children[record["id"]], self.in_step = (run, record["attempt"]), True
            if record["mlflow_run_id"] != run:
                self._study.save_record(record | {"mlflow_run_id": run})

    def _create_child(self, client: Client, record: Json) -> str:
        tags = self._source | {
            "mlflow.parentRunId": self.parent,
            content.DESCRIPTION: content.describe_case(record)[:5000],
            PARENT_TAG: self.parent,
            CASE_TAG: record["id"],
            ATTEMPT_TAG: record["attempt"],
            **{key: axes.text(record[key]) for key in _CASE_TAGS if record[key] is not None},
        }
        name = content.run_name(record, self._summary["axes"])
        run = client.create_run(self.experiment, name, record["started"], tags)
        params = {key: axes.text(value) for key, value in record["params"].items()}
        client.log(run, record["finished"], content.case_points(record), params)
        for name in _CASE_FILES if record["status"] in GOOD else ["worker.log"]:
            client.attach(run, self._study.case_folder(record) / name)
        client.set_status(run, "FINISHED" if record["status"] in GOOD else "FAILED", record["finished"])
        return run

    def catch_up(self, interrupted: bool) -> None:
        """One more try after trouble. An interrupted study does not wait for a store that it never reached."""
        if not self.in_step and (self._client or not interrupted):
            self.start()

    def finish(self, status: str) -> None:
        if not (self.in_step and (client := self._client)):
            return
        with self._guard():
            results = self._study.results()
            tags = {key: results["environment"][key] for key in _SHOWN_FACTS if results["environment"][key]}
            tags[content.DESCRIPTION] = content.describe_study(results)
            rows = [case["params"] for case in self._study.plan["cases"]]
            shared = {key: axes.text(value) for key, value in rows[0].items() if axes.distinct(rows, [key]) == 1}
            client.log(self.parent, self._started, content.study_points(results), shared, tags)
            latest = max((case["finished"] for case in results["cases"]), default=self._started)
            for record, standing, slowdown in content.standings(results):
                marks = {"standing": standing, "mlflow.runName": content.run_name(record, results["axes"], standing)}
                client.log(record["mlflow_run_id"], latest, [Point("time_over_fastest", slowdown)], tags=marks)
            for name in (RESULTS, "results.csv", "report.html", "config.yaml", "plots"):
                client.attach(self.parent, self._study.folder / name)
            client.set_status(self.parent, status)
