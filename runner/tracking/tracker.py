"""Keeping MLflow in step with a study's files. Every step can be repeated, and none can harm the study."""

import math
import shlex
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from runner.analysis.pairing import with_relative
from runner.analysis.stored_figures import RELATIVE_TIME
from runner.study import axes
from runner.study.curves import LoggedPoint
from runner.study.folder import RESULTS, StudyFolder
from runner.study.schema import GOOD, Case, Identity, Record, Results
from runner.support.errors import warn, was_interrupted
from runner.support.paths import program, short
from runner.support.redaction import redact
from runner.tracking import content, description, links, listing, names, search, store
from runner.tracking.advice import explain
from runner.tracking.client import Client, Point
from runner.tracking.curves import study_curves
from runner.tracking.keys import clean_key
from runner.tracking.leaderboard import Leaderboard, expected_objective, leaderboard
from runner.tracking.live import LiveRun
from runner.tracking.store import ATTEMPT_TAG, CASE_TAG, FILES_MISSING_TAG, LABEL_KEY, PARENT_TAG, STUDY_TAG

_SHOWN_FACTS = ("hostname", "cpu", "gpu", "git_commit")  # more tags would push the description out of sight
_CASE_TAGS = ("status", "reason", "verified", "node")
_CASE_FILES = ("pictures.png", "profile.txt", "profile.prof")
_STUDY_FILES = (RESULTS, "results.csv", "report.html", "config.yaml", "plots")
_UPLOAD_SECONDS = 30  # that failed uploads may cost a study, before the rest are left to `resume`
_PROGRESS_SECONDS = 10  # that showing the progress may cost any study
_PROGRESS_SHARE = 0.02  # of its time, beyond those

RunStatus = Literal["FINISHED", "FAILED", "KILLED"]


class _ChildRun(NamedTuple):
    id: str
    attempt: str | None  # of the record that it holds; None while it is unfinished


class Tracker:
    def __init__(self, study: StudyFolder, uri: str, experiment: str) -> None:
        self._study = study
        self.uri = uri
        self._experiment_name = experiment
        self._summary = study.plan["summary"]
        self._started = datetime.fromisoformat(self._summary["started"]).timestamp()
        self._source = {"mlflow.source.name": self._summary["command"][:500]}
        self._client: Client | None = None
        self._children: dict[str, _ChildRun] = {}  # by case
        self._names: dict[str, str] = {}  # by run
        self._live: dict[str, LiveRun] = {}  # by case, while its run holds no attempt
        self._one_at_a_time = threading.Lock()  # `log_live` is called from another thread
        self.experiment = ""  # its id
        self.parent = ""  # the id of the study's run
        self._label = ""
        self.in_step = False  # whether the store has all that it was given
        self._lacking_files: set[str] = set()  # the runs whose uploads failed
        self._ranked_before: set[str] = set()  # the runs of cases that an earlier command gave a ratio and a standing
        self._lost_seconds = 0.0  # on uploads that failed
        self._warned: set[str] = set()
        self._objective = expected_objective(self._summary, study.plan["cases"])
        self._opened = time.monotonic()
        self._progress_seconds = 0.0  # spent on showing the progress
        self._marked: set[str] = set()  # the runs that an earlier command gave a standing by the objective

    def _warn_once(self, trouble: str, error: Exception) -> None:
        if trouble not in self._warned:
            self._warned.add(trouble)
            cure = f"The study is saved; `{program()} resume {short(self._study.folder)}` logs it later."
            if isinstance(error, ModuleNotFoundError):
                cure += " tracking.enabled=false does without MLflow."
            warn(f"MLflow at {redact(self.uri)} {trouble} ({explain(error, self.uri, 'tracking.uri=')}). {cure}")

    @contextmanager
    def _guard(self) -> Iterator[None]:
        """Trouble with the store costs a warning, and no more is logged until `start` succeeds."""
        try:
            yield
        except Exception as error:
            self.in_step = False
            self._warn_once("is not usable", error)

    def _open_parent(self, client: Client) -> None:
        found = next(iter(client.find_runs(self.experiment, STUDY_TAG, self._summary["id"])), None)
        stored_label = found.data.tags.get(LABEL_KEY) if found else None
        self._label = stored_label or names.free_label(
            self._summary, taken=client.tag_values(self.experiment, LABEL_KEY, names.plain_label(self._summary))
        )
        name = names.study_name(self._summary, self._label)
        tags = {LABEL_KEY: self._label}
        if not found:
            tags |= self._source | {STUDY_TAG: self._summary["id"]}
            self.parent = client.create_run(self.experiment, name, self._started, tags)
            return
        self.parent = found.info.run_id
        client.set_status(self.parent, "RUNNING")
        if not stored_label:  # logged before studies had one
            client.rename(self.parent, name)
            client.log(self.parent, self._started, tags=tags)

    def _find_children(self, client: Client) -> None:
        for run in client.find_runs(self.experiment, PARENT_TAG, self.parent):
            attempt = run.data.tags.get(ATTEMPT_TAG) if run.info.status != "RUNNING" else None
            self._children[run.data.tags[CASE_TAG]] = _ChildRun(run.info.run_id, attempt)
            self._names[run.info.run_id] = run.info.run_name
            if RELATIVE_TIME.mlflow_name in run.data.metrics:
                self._ranked_before.add(run.info.run_id)
            if content.RANKING_TAG in run.data.tags:
                self._marked.add(run.info.run_id)
            if FILES_MISSING_TAG in run.data.tags:
                self._lacking_files.add(run.info.run_id)

    def start(self) -> str | None:
        """Find or make the parent run, and log whatever it lacks. Returns its id, if the store was reached."""
        with self._guard():
            if not (self._client and was_interrupted()):
                self._client = Client(self.uri)
            client = self._client
            self.experiment = client.experiment(self._experiment_name)
            self._open_parent(client)
            self._live.clear()
            self._find_children(client)
            self.in_step = True
        for record in list(self._study.records.values()):
            if record["id"] in self._children or not was_interrupted():  # after Ctrl-C, only end what was begun
                self.log_case(record)
        return self.parent or None

    def log_progress(self) -> None:
        """Put the plan, the progress and the best so far in the study's description. Many quick cases skip some."""
        client = self._client
        began = time.monotonic()
        affordable = _PROGRESS_SECONDS + _PROGRESS_SHARE * (began - self._opened)
        if not (self.in_step and client) or self._progress_seconds > affordable:
            return
        with self._one_at_a_time, self._guard():
            results = with_relative(self._study.results())
            planned = self._study.plan["cases"]
            board = leaderboard(results, planned)
            tags = {
                description.TAG: description.of_running_study(results, board, planned),
                listing.TAG: listing.as_tag(results, board),
            }
            client.log(self.parent, time.time(), tags=tags)
        self._progress_seconds += time.monotonic() - began

    def _objective_first(self, points: list[Point], records: list[Record]) -> list[Point]:
        """The page Compare plots the metric that a run was given first, so that must be the objective."""
        if self._objective is None:
            return points
        key = content.objective_key(self._objective, records)
        return sorted(points, key=lambda point: clean_key(point.key) != key)

    def _open_live_run(self, client: Client, case: Case, attempt: bytes, news: list[LoggedPoint]) -> None:
        run = self._new_child(client, case, started=time.time() - news[-1].seconds)
        self._children[case["id"]] = _ChildRun(run, attempt=None)
        self._live[case["id"]] = LiveRun(attempt)
        params = self._params(case)
        if case["threads"] is None:  # its node decides, and MLflow lets no param change
            params.pop("backend.threads", None)
        points = []
        if self._objective and self._objective.metric not in {point.name for point in news}:
            # The objective comes later, so its mean takes the first place. Any value will be newer than this NaN.
            points.append(Point(content.mean_key(self._objective), math.nan))
        client.log(run, 0, points, params)

    def _log_attempt(self, client: Client, record: Record) -> None:
        """Complete the run that has followed the case live, or else make a new one."""
        self.in_step = False  # until the run is whole, so that an interrupted one is repaired at the study's end
        points = self._objective_first(list(content.case_points(record)), [record])
        live = self._live.pop(record["id"], None)
        if live and live.leads_to(points):
            run = self._children[record["id"]].id
            points = live.unsent(points)
        else:
            run = self._new_child(client, record, record["started"])
        self._complete_child(client, run, record, points)
        self._children[record["id"]] = _ChildRun(run, record["attempt"])
        self.in_step = True

    def log_case(self, record: Record) -> None:
        if not (self.in_step and self._client):
            return
        with self._one_at_a_time, self._guard():
            child = self._children.get(record["id"])
            if child is None or child.attempt != record["attempt"]:
                self._log_attempt(self._client, record)
            elif child.id in self._lacking_files and not was_interrupted():
                self._complete_files(self._client, child.id, record)
            run = self._children[record["id"]].id
            if record["mlflow_run_id"] != run:
                self._study.save_record({**record, "mlflow_run_id": run})

    def log_live(self, case: Case, attempt: bytes, news: list[LoggedPoint]) -> None:
        """Log the points that a running case has just logged. Its record completes the same run."""
        with self._one_at_a_time, self._guard():
            client = self._client
            case_id = case["id"]
            if not (self.in_step and client) or case_id in self._study.records:
                return
            if case_id not in self._live or self._live[case_id].attempt != attempt:
                self._open_live_run(client, case, attempt, news)
            points = self._objective_first(self._live[case_id].choose(news), records=[])
            client.log(self._children[case_id].id, time.time(), points)

    def _case_files(self, record: Record) -> list[Path]:
        files = _CASE_FILES if record["status"] in GOOD else ["worker.log"]
        return [self._study.case_folder(record) / file for file in files]

    def _upload(self, client: Client, run: str, paths: Iterable[Path]) -> bool:
        """Whether all arrived. Files often go to another server than the numbers, so a failure stops nothing else."""
        whole = True
        for path in filter(Path.exists, paths):
            if self._lost_seconds > _UPLOAD_SECONDS:
                return False
            began = time.monotonic()
            try:
                client.attach(run, path)
            except Exception as error:
                whole = False
                self._lost_seconds += time.monotonic() - began
                self._warn_once("did not take every file", error)
        return whole

    def _complete_files(self, client: Client, run: str, record: Record) -> None:
        if self._upload(client, run, self._case_files(record)):
            client.remove_tag(run, FILES_MISSING_TAG)
            self._lacking_files.remove(run)

    def _params(self, case: Identity) -> dict[str, str]:
        return {LABEL_KEY: self._label} | {key: axes.text(value) for key, value in case["params"].items()}

    def _new_child(self, client: Client, case: Identity, started: float) -> str:
        """Make a run for the case, in place of that of an earlier attempt."""
        if earlier := self._children.pop(case["id"], None):
            client.delete(earlier.id)
        tags = self._source | {"mlflow.parentRunId": self.parent, PARENT_TAG: self.parent, CASE_TAG: case["id"]}
        if trial := names.first_trial(self._summary, case):
            tags[content.TRIAL_TAG] = str(trial)
        name = names.case_name(case, self._summary, self._label)
        run = client.create_run(self.experiment, name, started, tags)
        self._names[run] = name
        return run

    def _complete_child(self, client: Client, run: str, record: Record, points: list[Point]) -> None:
        tags = {
            description.TAG: description.of_case(record),
            ATTEMPT_TAG: record["attempt"],
            **{key: axes.text(value) for key, value in record.items() if key in _CASE_TAGS and value is not None},
        }
        client.log(run, record["finished"], points, self._params(record), tags)
        if not self._upload(client, run, self._case_files(record)):
            client.log(run, record["finished"], tags={FILES_MISSING_TAG: "true"})
        client.set_status(run, "FINISHED" if record["status"] in GOOD else "FAILED", record["finished"])

    def catch_up(self, interrupted: bool) -> str | None:
        """`start` again after trouble. An interrupted study does not wait for a store that it never reached."""
        if not self.in_step and (self._client or not interrupted):
            self.start()
        return self.parent or None

    def _log_study(self, client: Client, results: Results, board: Leaderboard | None) -> None:
        planned = self._study.plan["cases"]
        rows = [case["params"] for case in planned]
        shared = {key: axes.text(value) for key, value in rows[0].items() if axes.distinct(rows, [key]) == 1}
        curves = study_curves(results, rows)
        tags = {key: str(value) for key, value in results["environment"].items() if key in _SHOWN_FACTS and value}
        tags[description.TAG] = description.of_study(results, curves.notes, planned)
        tags[listing.TAG] = listing.as_tag(results, board)
        points = curves.points
        if found := results.get("search"):  # the cases so far may agree on what a later trial will change
            shared = {key: value for key, value in shared.items() if found["ended"] and key not in results["axes"]}
            points += search.points(found)
            tags |= search.tags(found)
        client.revise(self.parent, points, shared, tags, curves.left_out, curves.goes_along_an_axis)

    def _log_standings(self, client: Client, results: Results, board: Leaderboard | None) -> None:
        standings = content.standings(results, board)
        contenders = board.by_case() if board else {}
        for case in results["cases"]:
            run = self._children[case["id"]].id
            points, tags = standings.get(case["id"], ([], {}))
            if run in self._ranked_before:
                client.revise(run, points, {}, tags, may_be_renamed=content.is_ranking_key)
            elif points:
                client.log(run, case["finished"], points, tags=tags)
            if run in self._marked and content.RANKING_TAG not in tags:
                client.remove_tag(run, content.RANKING_TAG)
            standing = tags.get(content.RANKING_TAG if board else "standing", "")
            trial = contenders[case["id"]].trial if case["id"] in contenders else None
            name = names.case_name(case, results, self._label, standing, trial)
            if name != self._names[run]:
                client.rename(run, name)

    def finish(self, status: RunStatus) -> None:
        for record in list(self._study.records.values()):
            # Under fail_fast, a case may have ended together with the one that stopped the study.
            is_unlogged = record["id"] not in self._children and status != "KILLED"
            if is_unlogged or record["id"] in self._live:
                self.log_case(record)
        client = self._client
        if not (self.in_step and client):
            return
        with self._guard():
            if status == "KILLED":  # at once, since a second Ctrl-C may follow
                client.set_status(self.parent, status)
            for case_id, (run, attempt) in self._children.items():
                if attempt is None and case_id not in self._study.records:
                    client.set_status(run, "KILLED")
            results = with_relative(self._study.results())
            board = leaderboard(results, self._study.plan["cases"])
            self._log_study(client, results, board)
            if status != "KILLED":
                self._log_standings(client, results, board)
            self._upload(client, self.parent, (self._study.folder / name for name in _STUDY_FILES))
            client.set_status(self.parent, status)

    def directions(self) -> str | None:
        """How to see the study in MLflow's UI, if it is there. A local UI has no address until it is started."""
        if not self.in_step:
            return None
        if store.is_server(self.uri):
            return links.run_link(store.server_address(self.uri), self.experiment, self.parent)
        return f"{program()} ui {shlex.quote(short(self._study.folder))}"
