"""A study from start to finish: run what is missing, then leave every file and MLflow in order."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from runner.analysis.pairing import with_relative
from runner.analysis.revisions import decided
from runner.config.new_study import new_study, write_config
from runner.config.planning import Proposal
from runner.config.trials import TrialPlanner
from runner.execution.cases import run_cases
from runner.execution.devices import skip_what_cannot_run_here
from runner.execution.lock import machine_turn
from runner.execution.parents import shared_parents
from runner.execution.proving import files_not_loaded, refuse_unproven
from runner.launch.watching import check_launcher, launched, on_cluster
from runner.report import console
from runner.report.answer.search import intent, progress_lines
from runner.report.files import ResultsFiles
from runner.report.following import following, forget_journals
from runner.report.outcome import show_outcome, show_plan
from runner.report.page.render import write_page
from runner.search.searcher import Searcher, with_first_trial
from runner.study.folder import StudyFolder
from runner.study.schema import GOOD, Launcher, Record
from runner.support import secrets
from runner.support.errors import UserError, describe_error, raise_if_interrupted, warn
from runner.tracking.store import resolve_uri

if TYPE_CHECKING:
    from runner.tracking.tracker import RunStatus, Tracker


@contextmanager
def _drawing(what: str) -> Iterator[None]:
    """Turn a failure to draw into a warning, so that the remaining cases still run and the report is written."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        warn(f"Could not draw {what} ({describe_error(error)}). The results are saved.")


def _tracker(study: StudyFolder, uri: str) -> "Tracker":
    from runner.tracking.tracker import Tracker

    return Tracker(study, uri, study.plan["tracking"]["experiment"])


def succeeded(study: StudyFolder) -> bool:
    statuses = {record["status"] for record in study.records.values()}
    return not study.missing() and "ok" in statuses and statuses <= set(GOOD)


class Orchestrator:
    def __init__(
        self,
        study: StudyFolder,
        tracking_uri: str | None,
        launcher: Launcher | None,
        planner: TrialPlanner | None = None,
    ) -> None:
        """Only a search that has trials left needs a `planner`."""
        self._searcher = Searcher(study, planner, launcher) if "search" in study.plan["summary"] else None
        self._study = study
        self._launcher = launcher
        self._options = study.plan["options"]
        self._files = ResultsFiles(study)
        self._tracker = _tracker(study, tracking_uri) if tracking_uri else None
        self._draws = self._options["plots"] and find_spec("matplotlib") is not None
        if self._options["plots"] and not self._draws:
            warn("matplotlib is not installed, so there will be no plots. Install it, or set plots=false.")

    def _turn(self, tally: console.Tally, activity: str) -> AbstractContextManager[None]:
        """Take the timing lock for the runner's own heavy work, which would otherwise disturb another study."""
        tally.activity(activity)
        takes_turns = self._study.plan["cases"][0]["measure"]["lock"]
        return machine_turn(lambda: tally.activity("waiting for another study")) if takes_turns else nullcontext()

    def _records(self, tally: console.Tally) -> AbstractContextManager[Iterator[Record]]:
        if self._launcher:
            if not self._searcher:  # nothing more is planned, so the parents would only hold memory
                with shared_parents() as parents:
                    parents.close()
            return launched(self._study, self._study.missing(), self._launcher)
        cases = self._study.plan["cases"]
        judge = partial(decided, comparisons=len(cases) // 2)  # a gate has two cases for each comparison
        return closing(run_cases(self._study, cases, tally.activity, judge))

    def _store_run_id(self, run_id: str | None) -> None:
        if run_id and run_id != self._study.plan["summary"]["mlflow_run_id"]:
            self._study.plan["summary"]["mlflow_run_id"] = run_id
            self._study.save_plan()

    def _publish(self, record: Record) -> None:
        if self._draws and record.get("pictures"):
            from runner.report.images.files import draw_pictures

            with _drawing(f"the pictures of {record['name']}"):
                draw_pictures(record, self._study.case_folder(record) / "pictures.png")
        if self._tracker:
            self._tracker.log_case(record)
            self._tracker.log_progress()

    def _run_missing(self, tally: console.Tally, opens_mlflow: bool) -> bool:
        """Run the cases that have no record. Returns False if `fail_fast` has stopped the study.

        A launcher's jobs are submitted before MLflow is opened, so that a refusal by Slurm comes at once.
        """
        forget_journals(self._study)
        with self._records(tally) as records, ExitStack() as stack:
            if self._tracker and opens_mlflow:
                with self._turn(tally, "opening MLflow"):
                    self._store_run_id(self._tracker.start())
                    self._tracker.log_progress()
            listener = self._tracker.log_live if self._tracker else None
            stack.enter_context(following(self._study, tally, listener))
            tally.activity("the launcher's jobs are running" if self._launcher else "")
            for record in records:
                refuse_unproven(self._study, record)
                tally.finished(record)
                self._files.save_if_cheap()
                if self._tracker or self._draws:
                    with self._turn(tally, "logging"):
                        self._publish(record)
                if self._options["fail_fast"] and record["status"] not in GOOD:
                    return False
        return True

    def _search(self, searcher: Searcher, tally: console.Tally) -> None:
        """Run the trials that are planned, and plan the next from their scores, until there are none."""
        for batch in count():
            numbers = searcher.unfinished()
            if not self._run_missing(tally, opens_mlflow=batch == 0):
                return
            with self._turn(tally, "choosing the next trial"):
                searcher.score()
                searcher.refuse_unknown_metric()
                for line in progress_lines(searcher.search, numbers):
                    print(line, file=sys.stderr)
                if self._tracker:
                    self._tracker.log_progress()
                cases = searcher.plan_more()
            if not on_cluster(self._launcher):
                skip_what_cannot_run_here(cases)
            self._study.save_plan()
            if not cases:
                return

    def _run(self, tally: console.Tally) -> None:
        self._files.save()
        runs_cases = bool(self._study.missing())  # a finished study must resume even if its repository is gone
        if self._searcher:
            self._search(self._searcher, tally)
        else:
            self._run_missing(tally, opens_mlflow=True)
        raise_if_interrupted()
        if runs_cases and "side" in self._study.plan["cases"][0]:
            self._study.plan["summary"]["not_loaded"] = files_not_loaded(self._study)
            self._study.save_plan()

    def _write_report(self) -> None:
        self._files.save()
        results = with_relative(self._study.results())
        plots = None
        if self._draws and any(case["status"] == "ok" or case.get("curves") for case in results["cases"]):
            from runner.report.images.files import draw_study

            with _drawing("the plots"):
                plots = draw_study(results, self._study.folder)
        write_page(self._study.folder / "report.html", results, plots)

    def _finish(self, status: "RunStatus", cut_short: bool) -> None:
        try:
            if self._searcher:
                self._searcher.score()
            if self._tracker:
                self._store_run_id(self._tracker.catch_up(interrupted=cut_short))
            self._write_report()
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            if self._tracker:
                self._tracker.finish(status)

    def _show_outcome(self) -> None:
        show_outcome(self._study, self._tracker.directions() if self._tracker else None)

    def run(self) -> None:
        """Run the study. However it ends, its files, its report and MLflow are brought up to date."""
        status: RunStatus = "FAILED"
        cut_short = False
        to_run = len(self._study.missing())
        if self._searcher:
            to_run += self._searcher.cases_to_come()
        try:
            with console.progress(to_run) as tally, ExitStack() as turn:
                try:
                    self._run(tally)
                    turn.enter_context(self._turn(tally, "drawing and logging"))
                    status = "FINISHED" if succeeded(self._study) else "FAILED"
                except (KeyboardInterrupt, UserError) as error:
                    status = "FAILED" if isinstance(error, UserError) else "KILLED"
                    cut_short = True
                    raise
                finally:
                    self._finish(status, cut_short)
        except KeyboardInterrupt:
            self._show_outcome()
            raise
        if "gate" not in self._study.plan:  # a gate shows its verdict instead
            self._show_outcome()


def start(proposal: Proposal, arguments: Sequence[str]) -> StudyFolder | None:
    """Run a new study, or only list what it would run."""
    for warning in proposal.warnings:
        warn(warning)
    with secrets.shared(proposal.secrets):
        if proposal.search:
            proposal = with_first_trial(proposal)
        if not on_cluster(proposal.launcher):  # there the workers decide, since only they see their nodes
            skip_what_cannot_run_here(proposal.cases, right_now=proposal.options["dry_run"])
        if proposal.options["dry_run"]:
            if proposal.search:
                for line in intent(proposal.search):
                    console.say(line)
            show_plan(proposal.cases)
            return None
        check_launcher(proposal.launcher, Path(proposal.folder or ".").expanduser().resolve())
        uri = resolve_uri(proposal.tracking["uri"]) if proposal.tracking["enabled"] else None
        study = new_study(proposal, arguments, uri)
        with study.claimed():
            study.save_plan()
            write_config(study, proposal)
            Orchestrator(study, uri, proposal.launcher, proposal.planner).run()
    return study
