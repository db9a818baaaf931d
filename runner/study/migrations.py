"""The one way in which stored plans, records and results are read, whichever release wrote them."""

import json
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from runner.study.schema import SCHEMA_VERSION, Gate, Plan, Record, Results, Side
from runner.study.settings import MEASURE
from runner.support.errors import UserError
from runner.support.paths import program

_Stored = dict[str, Any]  # in the shape of an older version


def _plan_from_1(plan: _Stored) -> None:
    plan["summary"]["schema_version"] = 2
    for case in plan["cases"]:
        case["checked"] = False
        case["python"] = None
        case["measure"] = {**MEASURE, **case["measure"]}
        case["admitted_bytes"] = None if case["on_gpu"] else case["estimate_bytes"]
        # Version 1 stored the default noise variance even where an input file had replaced it.
        if case["workload"].get("input") and "noise_variance" in case["workload"]:
            case["workload"]["noise_variance"] = case["params"]["workload.noise_variance"]


def _gate_of(plan: _Stored) -> Gate | None:
    """Version 2 kept a gate's options only in its command."""
    words = shlex.split(re.sub(r"^(lumibench|python -m runner) ", "", plan["summary"]["command"]))
    if words[:1] != ["gate"]:
        return None
    first = plan["cases"][0]
    gate = Gate(
        revision=first["params"]["revision"],
        threshold=first["measure"]["threshold"],
        format="table",
        strict="--strict" in words,
    )
    for form in ("markdown", "json"):
        if {form, f"--{form}", f"--format={form}"} & set(words):
            gate["format"] = form  # type: ignore[typeddict-item]
    return gate


def _plan_from_2(plan: _Stored) -> None:
    plan["summary"]["schema_version"] = 3
    repositories = [case["revision"]["repository"] for case in plan["cases"] if "revision" in case]
    if not repositories:
        return
    for case in plan["cases"]:
        case["side"] = Side(repository=repositories[0], compiled="own", benchmark=[], configs=[])
    if gate := _gate_of(plan):
        plan["gate"] = gate


# Each step takes a plan to the next version. Records, and so results, have only gained optional keys.
_PLAN_STEPS: dict[int, Callable[[_Stored], None]] = {1: _plan_from_1, 2: _plan_from_2}


def _read(path: Path) -> _Stored:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise UserError(f"{path} does not exist. Give the folder of a study, such as one under multirun/.") from None
    except ValueError:
        raise UserError(
            f"{path} is cut short or is not JSON. `{program()} resume` rebuilds a study's results."
        ) from None
    if not isinstance(content, dict) or not isinstance(content.get("cases"), list) or "schema_version" not in content:
        raise UserError(f"{path} is not a lumibench results file. Give a study's folder or its results.json.")
    if content["schema_version"] not in range(1, SCHEMA_VERSION + 1):
        raise UserError(f"{path} has format version {content['schema_version']}. Upgrade lumibench to read it.")
    return content


def read_plan(path: Path) -> Plan:
    plan = _read(path)
    for version in range(plan["schema_version"], SCHEMA_VERSION):
        _PLAN_STEPS[version](plan)
    return cast(Plan, plan | {"schema_version": SCHEMA_VERSION})


def read_results(path: Path) -> Results:
    return cast(Results, _read(path) | {"schema_version": SCHEMA_VERSION})


def read_record(path: Path) -> Record | None:
    """A record that cannot be read counts as missing."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
