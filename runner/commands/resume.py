"""Run the cases of a study that are missing or went wrong, and fill in what MLflow lacks."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

from runner.commands.arguments import Parser
from runner.commands.verdict import give_verdict
from runner.config.resuming import CHANGEABLE, apply_overrides, launcher_of, secrets_for
from runner.execution.parents import shared_parents
from runner.launch.watching import check_launcher, on_cluster
from runner.orchestrator import Orchestrator, succeeded
from runner.report import console
from runner.revisions.sides import forget_repositories
from runner.search.searcher import planner_to_go_on
from runner.study import axes, environment
from runner.study.folder import StudyFolder, folder_of
from runner.study.inputs import refuse_changed_inputs
from runner.study.schema import GOOD, Case, Launcher, Plan, measured
from runner.support import secrets, units
from runner.support.errors import warn
from runner.support.redaction import redact
from runner.tracking.store import resolve_uri, uri_for_study
from runner.worker.guard import lacked_memory_then


def _is_unfinished(study: StudyFolder, case: Case) -> bool:
    record = study.records.get(case["id"])
    return record is None or record["status"] not in GOOD or lacked_memory_then(case, record)


def _tracking_uri(study: StudyFolder, given: str | None) -> str | None:
    plan = study.plan
    if not plan["tracking"]["enabled"]:
        return None
    uri = uri_for_study(plan["tracking"]["uri"], study.folder, plan["folder"]) if given is None else resolve_uri(given)
    plan["tracking"]["uri"] = redact(uri)
    plan["folder"] = str(study.folder)
    return uri


def _note_changed_environment(study: StudyFolder, cases: list[Case]) -> None:
    if changes := environment.differences(study.plan["summary"]["environment"], environment.describe()):
        warn(f"The environment has changed since the study began: {'; '.join(changes)}.")
        for case in cases:
            case["notes"] = [*case["notes"], "Ran after the environment had changed."]


def _pair_name(study: StudyFolder, case: Case) -> str:
    return axes.label(case["params"], [key for key in study.plan["summary"]["axes"] if key != "revision"])


def _cases_to_run(study: StudyFolder) -> list[Case]:
    """The cases that are missing or went wrong.

    A search that is under way keeps its failed trials, since the later ones were chosen knowing of them. It repeats
    only those whose job was lost. Their records name no node.
    """
    cases = study.plan["cases"]
    search = study.plan["summary"].get("search")
    if search and not search["ended"] and measured(list(study.records.values())):
        return [case for case in cases if case["id"] not in study.records or not study.records[case["id"]]["node"]]
    unfinished = [case for case in cases if _is_unfinished(study, case)]
    if "gate" not in study.plan:
        return unfinished
    # A gate's two sides must take turns, so a finished case runs again with its partner.
    open_names = {_pair_name(study, case) for case in unfinished}
    return [case for case in cases if _pair_name(study, case) in open_names]


def _has_trials_left(plan: Plan) -> bool:
    search = plan["summary"].get("search")
    return search is not None and len(search["history"]) < search["trials"] and not search["ended"]


def _go_on(study: StudyFolder, uri: str | None, launcher: Launcher | None, again: list[Case]) -> None:
    searches_on = _has_trials_left(study.plan)
    planner = planner_to_go_on(study) if searches_on else None
    more = ", and the search goes on" if searches_on else ""
    console.say(f"{units.count(len(again), 'case')} of {len(study.plan['cases']):,} to run{more}.")
    _note_changed_environment(study, again)
    for case in again:
        study.set_aside(case)
    study.save_plan()
    Orchestrator(study, uri, launcher, planner).run()


@shared_parents()
def resumed(arguments: list[str]) -> tuple[StudyFolder, int]:
    """Resume the study that the arguments name. Returns it, and the exit code."""
    parser = Parser("resume", __doc__)
    parser.add_argument("study", type=Path, help="the study's folder")
    parser.add_argument("overrides", nargs="*", help=f"new values for {CHANGEABLE}")
    args = parser.parse_args(arguments)
    study = StudyFolder.open(folder_of(args.study))
    forget_repositories()
    with study.claimed():
        plan = study.plan
        given = apply_overrides(plan, args.overrides)
        uri = _tracking_uri(study, given.tracking_uri)
        if Path(plan["working_directory"]).is_dir():  # the user's modules and input files are found from there
            os.chdir(plan["working_directory"])
        again = _cases_to_run(study)
        concerned = plan["cases"] if _has_trials_left(plan) else again
        refuse_changed_inputs(concerned)
        launcher = launcher_of(plan["launch"]) if concerned else None
        check_launcher(launcher, study.folder)
        with secrets.shared(secrets_for(concerned, given.secrets)):
            if "gate" not in plan:
                _go_on(study, uri, launcher, again)
                return study, 0 if succeeded(study) else 1
            with redirect_stdout(sys.stderr):  # so that the verdict can be piped
                _go_on(study, uri, launcher, again)
            return study, give_verdict(study, profiles=bool(again) and not on_cluster(launcher))


def main(arguments: list[str]) -> int:
    return resumed(arguments)[1]
