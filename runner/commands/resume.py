"""Run the cases of a study that are missing or went wrong, and fill in what MLflow lacks."""

import os
from dataclasses import asdict
from pathlib import Path

from runner import console, environment, units
from runner.commands import Parser
from runner.config.composer import Composer
from runner.config.planning import typed
from runner.errors import UserError
from runner.launcher import check_launcher
from runner.orchestrator import Orchestrator
from runner.records import GOOD
from runner.redaction import redact
from runner.settings import Measure, Options, Tracking
from runner.storage import Json
from runner.study import Study
from runner.tracking.store import resolve_uri, uri_for_study

_CHANGEABLE = "measure.timeout, measure.lock, plots, fail_fast, tracking.* and hydra/launcher"


def _override(plan: Json, lines: list[str]) -> str | None:
    """Change the plan in ways that leave its results comparable. Returns a tracking URI, if one was given."""
    composer, uri = Composer(), None
    for line in lines:
        override = composer.parse(line)
        key, value = override.key_or_group, override.value()
        group, _, field = key.partition(".")
        if key in ("measure.timeout", "measure.lock"):
            for case in plan["cases"]:
                case["measure"] = asdict(typed(Measure, case["measure"] | {field: value}, "measure."))
        elif key in ("plots", "fail_fast"):
            plan["options"] = asdict(typed(Options, plan["options"] | {key: value}))
        elif key == "tracking.uri":
            uri, plan["tracking"]["enabled"] = resolve_uri(str(value or "")), True
        elif group == "tracking":
            plan["tracking"] = asdict(typed(Tracking, plan["tracking"] | {field: value}, "tracking."))
        elif key == "hydra/launcher":
            kept = [
                o
                for o in plan["launch"]["overrides"]
                if not o.lstrip("+").startswith(("hydra/launcher", "hydra.launcher"))
            ]
            composer.compose((line,))
            plan["launch"] |= {"launcher": value, "overrides": [*kept, line]}
        elif key.startswith("hydra.launcher."):
            plan["launch"]["overrides"].append(line)
        else:
            raise UserError(
                f"resume cannot change {key}, or the cases would not be comparable. It takes {_CHANGEABLE}."
            )
    return uri


def main(arguments: list[str]) -> int:
    parser = Parser("resume", __doc__)
    parser.add_argument("study", type=Path, help="the study's folder")
    parser.add_argument("overrides", nargs="*", help=f"new values for {_CHANGEABLE}")
    args = parser.parse_args(arguments)
    study = Study.open(args.study.parent if args.study.is_file() else args.study)
    with study.claimed():
        plan = study.plan
        uri = _override(plan, args.overrides)
        if plan["tracking"]["enabled"]:
            uri = uri or uri_for_study(plan["tracking"]["uri"], study.folder, plan["folder"])
            plan["tracking"]["uri"], plan["folder"] = redact(uri), str(study.folder)
        if Path(plan["working_directory"]).is_dir():  # the user's modules and input files are found from there
            os.chdir(plan["working_directory"])
        again = [case for case in plan["cases"] if study.records.get(case["id"], {}).get("status") not in GOOD]
        console.say(f"{units.count(len(again), 'case')} of {len(plan['cases']):,} to run.")
        if again:
            check_launcher(plan["launch"]["launcher"])
        if changes := environment.differences(plan["summary"]["environment"], environment.describe()):
            console.warn(f"The environment has changed since the study began: {'; '.join(changes)}.")
            for case in again:
                case["notes"] = [*case["notes"], "Ran after the environment had changed."]
        for case in again:
            if study.records.pop(case["id"], None):
                study.record_path(case).rename(study.record_path(case).with_suffix(".previous"))
        study.save_plan()
        return Orchestrator(study, uri if plan["tracking"]["enabled"] else None).conduct()
