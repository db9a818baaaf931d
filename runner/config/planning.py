"""From resolved configs to checked cases: what is refused, what is skipped, and what each is called."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from backends.machine import available_memory, usable_cpus
from runner import axes
from runner.config.composer import Composer
from runner.config.expansion import Draft, Expander
from runner.environment import flatten
from runner.errors import UserError
from runner.fields import TARGET, construct
from runner.paths import OWN_PACKAGES
from runner.processes import ask_worker
from runner.redaction import redact
from runner.settings import Measure, Options, Tracking
from runner.storage import Json
from runner.worker.inspection import inspect_cases, shortfall

_PARTS = ("workload", "backend")


@dataclass
class Plan:
    cases: list[Json]
    axes: list[str]
    x_axis: str | None
    title: str
    options: Options
    tracking: Tracking
    config: Json  # the first case's
    hydra: Any  # Hydra's own node
    groups: tuple[str, ...]

    @property
    def launcher(self) -> str:
        return self.hydra.runtime.choices["hydra/launcher"]


def typed(kind: Callable[..., Any], values: Any, prefix: str = "") -> Any:
    try:
        if not isinstance(values, dict):
            raise UserError(f"{prefix.rstrip('.')} is a group of keys; set one of them, as {prefix}KEY=VALUE.")
        return construct(kind, values)
    except ValueError as error:
        raise UserError(f"{prefix}{error}".rstrip(".") + ".") from None


def _options(config: Json) -> Options:
    return typed(Options, {field.name: config[field.name] for field in fields(Options) if field.name in config})


def _inspect(drafts: Sequence[Draft]) -> list[Json]:
    """The user's own classes may import anything, so a worker looks at them."""
    for part in _PARTS:
        if not all(isinstance(draft.config.get(part), dict) for draft in drafts):
            raise UserError(f"The config has no {part}. Choose one with {part}=NAME; `list` shows them.")
    task = {"do": "inspect", "cases": [{part: draft.config[part] for part in _PARTS} for draft in drafts]}
    targets = {str(draft.config[part].get(TARGET)) for draft in drafts for part in _PARTS}
    foreign = sorted(target for target in targets if target.split(".")[0] not in OWN_PACKAGES)
    answer = ask_worker(task) if foreign else inspect_cases(task)
    if "cases" not in answer:
        raise UserError(f"Loading {', '.join(foreign)} failed: {answer['reason']}.")
    return answer["cases"]


def _overruled(draft: Draft, params: Json) -> str | None:
    """An input file sets sizes. That must not quietly replace a size that was asked for."""
    file = params.get("workload.input")
    for key, value in draft.given.items() if file else ():
        if axes.is_number(value) and axes.is_number(params.get(key)) and params[key] != value:
            return f"The shapes in {file} set {key}={params[key]}, but {value} was asked for. Drop that override."
    return None


@cache
def _digest(value: str) -> str | None:
    try:
        path = Path(value).expanduser()
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except (OSError, ValueError, RuntimeError):
        return None


def _case(draft: Draft, found: Json, swept: Sequence[str], variables: Json) -> Json:
    if "error" in found:
        raise UserError(redact(found["error"]))
    config, options = draft.config, _options(draft.config)
    params: Json = {part: draft.choices[part] for part in _PARTS}
    for part in _PARTS:
        values = found["fields"].get(part) or {key: value for key, value in config[part].items() if key != TARGET}
        params |= flatten(values, f"{part}.")
    params["seed"] = options.seed
    others = flatten(config) | draft.choices
    params |= {key: others[key] for key in swept if key not in params and key in others and key != "sweep"}
    files = {k: v for k, v in params.items() if k.startswith("workload.") and isinstance(v, str)}
    conflict = found.get("conflict") or _overruled(draft, params)
    all_threads = config["backend"].get("threads") is None and params.get("backend.threads") == usable_cpus()
    return {
        "job": draft.job,
        "params": redact(params),
        "overrides": redact(draft.overrides),
        "inputs": {key: digest for key, name in files.items() if (digest := _digest(name))},
        "workload": config["workload"],
        "backend": config["backend"],
        "seed": options.seed,
        "profile": options.profile,
        "save_outputs": options.save_outputs,
        "measure": asdict(typed(Measure, config.get("measure"), "measure.")),
        "variables": variables,
        "threads": None if all_threads else params.get("backend.threads"),
        "on_gpu": found["on_gpu"],
        "conflict": conflict,
        "skip": conflict or found.get("unsupported") or found.get("unavailable"),
        "estimate_bytes": found.get("estimate_bytes"),
        "presentation": found.get("presentation", {}),
        "notes": found.get("notes", []),
    }


def _x_axis(rows: list[Json], varied: list[str], drafts: Sequence[Draft]) -> str | None:
    """The sweep's own axis; else, if no sweep varies anything, the numeric key with the most values."""
    sweep = drafts[0].sweep
    if sweep.x in varied:
        return sweep.x
    numeric = [key for key in varied if all(axes.is_number(row.get(key)) for row in rows)]
    candidates = numeric if sweep.x else [key for key in numeric if key not in sweep.axes]
    return max(candidates, key=lambda key: axes.distinct(rows, [key]), default=None)


def skip_what_cannot_run_here(cases: list[Json]) -> None:
    """Asks each GPU once. On a cluster the workers decide, since only they see their nodes."""
    probes: dict[str, Json] = {}
    for case in cases:
        key = axes.text(case["backend"]) if case["on_gpu"] else "host"
        if case["skip"]:
            continue
        if key not in probes:
            host = {"status": "ok", "available_bytes": available_memory()}
            probes[key] = ask_worker({"do": "probe", "backend": case["backend"]}) if case["on_gpu"] else host
        if probes[key]["status"] == "skipped":
            case["skip"] = probes[key]["reason"]
        elif probes[key]["status"] == "ok":
            case["skip"] = shortfall(case["estimate_bytes"], probes[key]["available_bytes"])


def make_plan(composer: Composer, overrides: Sequence[str], multirun: bool = False) -> Plan:
    expander = Expander(composer)
    drafts = expander.expand(overrides, multirun)
    hydra = composer.compose(expander.groups).hydra
    swept = list(dict.fromkeys([key for draft in drafts for key in draft.sweep.axes] + expander.multirun_axes))
    # What env_copy names, a worker inherits anyway; its values must not be stored.
    variables = {name: str(value) for name, value in hydra.job.env_set.items() if name not in hydra.job.env_copy}
    unique: dict[str, Json] = {}
    for draft, found in zip(drafts, _inspect(drafts), strict=True):
        case = _case(draft, found, swept, variables)
        if not (found.get("unsupported") and draft.sweep.drop_unsupported and len(drafts) > 1):
            unique.setdefault(axes.text([case["params"], case["conflict"]]), case)
    cases = list(unique.values())
    if all(case["conflict"] for case in cases):
        raise UserError(cases[0]["conflict"] if cases else str(found["unsupported"]))

    rows = [case["params"] for case in cases]
    varied = axes.varying(rows, swept)
    for number, case in enumerate(cases):
        case |= {"id": f"{number:05}", "name": axes.case_name(case["params"], varied)}
    names = [",".join(dict.fromkeys(str(draft.choices[group]) for draft in drafts)) for group in ("workload", "sweep")]
    by = names[1] if names[1] not in ("none", "None") else ", ".join(axes.short(k) for k in varied if k != "workload")
    first = drafts[0].config
    return Plan(
        cases=cases,
        axes=varied,
        x_axis=_x_axis(rows, varied, drafts),
        title=f"{names[0]} by {by}" if by else names[0],
        options=_options(first),
        tracking=typed(Tracking, first.get("tracking"), "tracking."),
        config=first,
        hydra=hydra,
        groups=expander.groups,
    )
