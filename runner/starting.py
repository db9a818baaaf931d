"""From a plan to a study on disk, or to a list of what would run."""

import re
import shlex
import uuid
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import yaml

from runner import axes, console, environment, units
from runner.config.composer import Composer, short_errors
from runner.config.planning import Plan
from runner.errors import UserError
from runner.launcher import check_launcher
from runner.orchestrator import Orchestrator
from runner.paths import program
from runner.redaction import redact
from runner.report.table import Grid
from runner.storage import write_text
from runner.study import PLAN, RESULTS, SCHEMA_VERSION, Study, new_folder
from runner.tracking.store import resolve_uri

_NEW_FOLDER = "multirun"


def dry_run(plan: Plan) -> int:
    rows = [
        [
            case["name"],
            units.size(case["estimate_bytes"]) or "unknown",
            f"skip: {case['skip']}" if case["skip"] else "run",
        ]
        for case in plan.cases
    ]
    console.show(Grid(["case", "estimated memory", "plan"], rows))
    console.show_remarks((note, ["note"]) for note in dict.fromkeys(n for case in plan.cases for n in case["notes"]))
    skipped = sum(bool(case["skip"]) for case in plan.cases)
    console.say(f"{units.count(len(rows), 'case')}: {len(rows) - skipped:,} would run, {skipped:,} skipped.")
    return 0


def _folder(plan: Plan, multirun: bool, started: datetime) -> Path:
    with short_errors():
        named = [str(node.dir) for node in (plan.hydra.run, plan.hydra.sweep) if node.dir != _NEW_FOLDER]
    if not named:
        slug = re.sub(r"[^A-Za-z0-9]+", "_", plan.title).strip("_")[:40]
        return new_folder(Path(_NEW_FOLDER), f"{started:%Y-%m-%d_%H-%M-%S}_{slug}")
    folder = Path(named[-1 if multirun else 0]).expanduser()
    if (folder / PLAN).exists() or (folder / RESULTS).exists():
        raise UserError(
            f"{folder} already holds a study. Name another folder, or continue it with `{program()} resume {folder}`."
        )
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _config_text(plan: Plan) -> str:
    """The first case's config, then what sets each case apart."""
    keys = axes.varying([case["params"] for case in plan.cases], plan.axes)
    cases = [{key: case["params"][key] for key in keys if key in case["params"]} for case in plan.cases]
    return yaml.safe_dump(redact(plan.config) | {"cases": cases}, sort_keys=False, allow_unicode=True)


def start(plan: Plan, composer: Composer, arguments: list[str], multirun: bool) -> int:
    check_launcher(plan.launcher)
    uri, started = (resolve_uri(plan.tracking.uri) if plan.tracking.enabled else None, datetime.now().astimezone())
    folder = _folder(plan, multirun, started).resolve()
    repeatable = [word for word in redact(arguments) if not re.match(r"\+*hydra\.(run|sweep)\.dir=", word)]
    summary = {
        "schema_version": SCHEMA_VERSION,
        "id": uuid.uuid4().hex,
        "name": folder.name,
        "title": plan.title,
        "command": f"{program()} {shlex.join(repeatable)}",
        "config_dirs": composer.config_dirs,
        "started": started.isoformat(timespec="seconds"),
        "axes": plan.axes,
        "x_axis": plan.x_axis,
        "environment": environment.describe(),
        "mlflow_run_id": None,
    }
    launch = {
        "config_dirs": composer.config_dirs,
        "config_name": composer.config_name,
        "overrides": redact(list(plan.groups)),
    }
    content = {
        "schema_version": SCHEMA_VERSION,
        "summary": summary,
        "folder": str(folder),
        "working_directory": str(Path.cwd()),
        "options": asdict(plan.options),
        "tracking": asdict(plan.tracking) | {"uri": redact(uri or plan.tracking.uri)},
        "launch": launch | {"launcher": plan.launcher},
        "cases": plan.cases,
    }
    study = Study(folder, content)
    with study.claimed():
        study.save_plan()
        write_text(folder / "config.yaml", _config_text(plan))
        return Orchestrator(study, uri).conduct()
