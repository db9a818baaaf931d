"""Turning inspected drafts into cases. A draft with a fault either stops the study or becomes a skipped case."""

import re
from collections.abc import Sequence
from contextlib import suppress

from backends.machine import usable_cpus
from runner.config.checking import measure_settings, options_in
from runner.config.drafts import PARTS, Draft
from runner.config.overrides import SOURCE_KEYS, line_of, quoted
from runner.execution.proving import reason_unproven
from runner.revisions.remarks import benchmark_notes
from runner.study import axes
from runner.study.inputs import input_digests
from runner.study.messages import Inspection
from runner.study.schema import Case, Params
from runner.support.errors import NotImportable, UserError
from runner.support.redaction import redact
from runner.worker.building import KIND, TARGET, to_json
from workloads.base import parse_shape


def _agrees(asked: object, settled: object) -> bool:
    """Whether a field kept the size that was asked for. Only shapes and numbers are compared."""
    is_shape = isinstance(settled, str) and re.fullmatch(r"\d+(x\d+)+", settled)
    if is_shape and isinstance(asked, str | int | list):
        dimensions = str(settled).count("x") + 1
        with suppress(ValueError):
            return parse_shape(asked, dimensions) == parse_shape(str(settled), dimensions)
    if axes.is_number(asked) and axes.is_number(settled):
        return asked == settled
    return True


def _conflict_with_input(draft: Draft, params: Params) -> str | None:
    """An input file sets sizes. If it has replaced one that the user asked for, this says so."""
    file = params.get("workload.input")
    if not file:
        return None
    for key, value in draft.given.items():
        if not _agrees(value, params.get(key)):
            return f"The shapes in {file} set {key}={params[key]}, but {value} was asked for. Drop that override."
    return None


def _params(draft: Draft, found: Inspection, swept: Sequence[str], seed: int) -> Params:
    """The values that identify a case: the fields of its workload and backend, the seed, and other swept keys."""
    params: Params = {part: draft.choices[part] for part in PARTS}
    for part in PARTS:
        given = {key: value for key, value in draft.node(part).items() if key != TARGET}
        params |= axes.flatten(found.get("fields", {}).get(part, given), f"{part}.")
    params["seed"] = seed
    others = axes.flatten(draft.config) | draft.choices
    return params | {key: others[key] for key in swept if key not in params and key in others and key != "sweep"}


def _overrides(draft: Draft, params: Params) -> list[str]:
    """The command-line overrides that run this case alone."""
    words = [f"{part}={draft.choices[part]}" for part in PARTS]
    for key, value in draft.from_sweep.items():
        if value is None or key in SOURCE_KEYS:
            continue
        is_text = isinstance(params.get(key), str)  # a number that became text must keep its spelling
        words.append(f"{key}={quoted(params[key] if is_text else value)}")
    words += [f"{key}={quoted(draft.config[key])}" for key in SOURCE_KEYS if draft.config.get(key)]
    for override in draft.typed:
        if override.key_or_group.split(".")[0] in (*PARTS, "seed", "build"):
            words.append(line_of(override))
    return words


def _fault(draft: Draft, found: Inspection) -> str | None:
    if "error" not in found:
        return None
    sources = [f"{key}={draft.config[key]}" for key in SOURCE_KEYS if draft.config.get(key)]
    return redact(f"With {' '.join(sources)}: {found['error']}" if sources else found["error"])


def case_of(draft: Draft, found: Inspection, swept: Sequence[str], lenient: bool = False) -> Case:
    """The case, still without an id or a name. If `lenient`, a wrong value skips it instead of stopping the study."""
    if fault := _fault(draft, found):
        if not (lenient or draft.in_history):
            if found.get("lacking"):
                raise NotImportable(fault)
            raise UserError(fault)
        found = {**found, "conflict": fault}  # one broken commit must not stop a whole range
    options = options_in(draft.config)
    params = _params(draft, found, swept, options["seed"])
    conflict = found.get("conflict") or _conflict_with_input(draft, params)
    threads = params.get("backend.threads")
    all_threads = draft.node("backend").get("threads") is None and threads == usable_cpus()
    arguments = found.get("arguments", {})
    workload = arguments.get("workload") or to_json(draft.node("workload"))
    backend = arguments.get("backend") or to_json(draft.node("backend"))
    case: Case = {
        "id": "",
        "name": "",
        "job": draft.job.number,
        "params": redact(params),
        "overrides": redact(_overrides(draft, params)),
        "inputs": {} if options["dry_run"] else input_digests(params),  # a scan may have many gigabytes
        "workload": workload,
        "backend": backend,
        "checked": True,
        "seed": options["seed"],
        "profile": options["profile"],
        "save_outputs": options["save_outputs"],
        "measure": measure_settings(draft.config.get("measure")),
        "python": draft.python,
        "variables": draft.variables,
        "threads": threads if isinstance(threads, int) and not all_threads else None,
        "on_gpu": found.get("on_gpu", False),
        "conflict": conflict,
        "skip": conflict or found.get("unsupported") or found.get("unavailable"),
        "estimate_bytes": found.get("estimate_bytes"),
        "admitted_bytes": found.get("admitted_bytes"),
        "presentation": found.get("presentation", {}),
        "notes": redact(found.get("notes", [])),
    }
    if draft.revision:
        case["revision"] = draft.revision
    if draft.side:
        case["side"] = draft.side
        case["notes"] = [*case["notes"], *benchmark_notes(draft.side, draft.revision)]
    if draft.inspected_as:
        case["notes"] = [*case["notes"], "A dry run reads only the first and the last commit of a range."]
    if KIND in workload:
        case["is_function"] = True
    return case


def duplicate_key(case: Case) -> str:
    """Cases with the same key are duplicates, and a study keeps only the first."""
    return axes.text([case["params"], case["conflict"]])


def _refuse_unproven(drafts: Sequence[Draft], inspections: Sequence[Inspection]) -> None:
    """Refuse sides that cannot be compared, as far as importing their workloads shows.

    That includes a range of which no commit can be imported. The caller may then try again with a build.
    """
    pairs = [(draft, found) for draft, found in zip(drafts, inspections, strict=True) if not draft.inspected_as]
    history = [found for draft, found in pairs if draft.in_history]
    if history and all(found.get("lacking") for found in history):
        raise NotImportable(history[-1]["error"])
    reports = [(draft.context, found["loaded"]) for draft, found in pairs if "loaded" in found and "error" not in found]
    if reason := reason_unproven(reports):
        raise NotImportable(f"{reason}.")


def unique_cases(drafts: Sequence[Draft], inspections: Sequence[Inspection], swept: Sequence[str]) -> list[Case]:
    unique: dict[str, Case] = {}
    for draft, found in zip(drafts, inspections, strict=True):
        case = case_of(draft, found, swept)
        is_dropped = "unsupported" in found and draft.sweep.drop_unsupported and len(drafts) > 1
        if not is_dropped:
            unique.setdefault(duplicate_key(case), case)
    _refuse_unproven(drafts, inspections)
    cases = list(unique.values())
    if not cases:
        raise UserError(inspections[-1]["unsupported"])
    if all(case["conflict"] for case in cases):
        raise UserError(cases[0]["conflict"])
    return cases


def name_cases(cases: Sequence[Case], varied: Sequence[str], first_number: int = 0) -> None:
    for number, case in enumerate(cases, first_number):
        case["id"] = f"{number:05}"
        case["name"] = axes.case_name(case["params"], varied)
