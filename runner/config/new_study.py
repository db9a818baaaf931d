"""Creating a study's folder, its plan and its config.yaml from a proposal."""

import re
import shlex
import uuid
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import yaml

from runner.config.planning import NEW_FOLDER, Proposal
from runner.config.variables import without_secrets
from runner.study import axes, environment
from runner.study.folder import PLAN, RESULTS, StudyFolder, new_folder
from runner.study.schema import SCHEMA_VERSION, Plan, Summary
from runner.support.errors import UserError
from runner.support.paths import program
from runner.support.redaction import redact
from runner.support.secrets import conceal
from runner.support.storage import write_text


def _folder(proposal: Proposal, started: datetime) -> Path:
    if proposal.folder is None:
        slug = re.sub(r"[^A-Za-z0-9]+", "_", proposal.title).strip("_")[:40]
        return new_folder(Path(NEW_FOLDER), f"{started:%Y-%m-%d_%H-%M-%S}_{slug}")
    folder = Path(proposal.folder).expanduser()
    if (folder / PLAN).exists() or (folder / RESULTS).exists():
        raise UserError(
            f"{folder} already holds a study. Name another folder, or continue it with `{program()} resume {folder}`."
        )
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def new_study(proposal: Proposal, arguments: Sequence[str], tracking_uri: str | None) -> StudyFolder:
    """Make the study's folder and its plan, which is not saved yet. `arguments` are those of the command line."""
    started = datetime.now().astimezone()
    folder = _folder(proposal, started).resolve()
    words = without_secrets(arguments, proposal.secrets)
    repeatable = [word for word in words if not re.match(r"\+*hydra\.(run|sweep)\.dir=", word)]
    summary = Summary(
        schema_version=SCHEMA_VERSION,
        id=uuid.uuid4().hex,
        name=folder.name,
        title=proposal.title,
        command=f"{program()} {shlex.join(repeatable)}",
        config_dirs=proposal.launch["config_dirs"],
        started=started.isoformat(timespec="seconds"),
        axes=proposal.axes,
        x_axis=proposal.x_axis,
        environment=environment.describe(),
        mlflow_run_id=None,
    )
    if proposal.plot_axis:
        summary["plot_axis"] = proposal.plot_axis
    plan = Plan(
        schema_version=SCHEMA_VERSION,
        summary=summary,
        folder=str(folder),
        working_directory=str(Path.cwd()),
        options=proposal.options,
        tracking={**proposal.tracking, "uri": redact(tracking_uri or proposal.tracking["uri"])},
        launch=proposal.launch,
        cases=proposal.cases,
    )
    if proposal.gate:
        plan["gate"] = proposal.gate
    if proposal.search and proposal.planner:
        source = proposal.planner.source
        summary["search"] = proposal.search
        plan["search_source"] = {**source, "overrides": without_secrets(source["overrides"], proposal.secrets)}
    return StudyFolder(folder, plan)


def write_config(study: StudyFolder, proposal: Proposal) -> None:
    """Write config.yaml, with the first case's config and the values that set each case apart.

    A search lists no cases there. Its trials are in results.json.
    """
    rows = [] if proposal.search else [case["params"] for case in proposal.cases]
    keys = axes.varying(rows, proposal.axes)
    cases = [{key: params[key] for key in keys if key in params} for params in rows]
    text = yaml.safe_dump(redact(proposal.config) | {"cases": cases}, sort_keys=False, allow_unicode=True)
    write_text(study.folder / "config.yaml", conceal(text))
