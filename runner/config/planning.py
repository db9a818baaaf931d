"""From resolved configs to checked cases: what is refused, what is skipped, and what each is called."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from omegaconf import DictConfig

from backends.machine import usable_cpus
from runner.config.checking import PARTS, foreign_code, inspect, measure_settings, options_in, tracking_settings
from runner.config.composer import Composer, short_errors
from runner.config.expansion import Draft, Expander, Preferences, multirun_axes
from runner.config.overrides import ENV_SET, SOURCE_KEYS, line_of, quoted
from runner.config.preferences import preferences_of
from runner.config.sourcing import with_sources
from runner.config.variables import withhold_secrets
from runner.study import axes
from runner.study.inputs import input_digests
from runner.study.messages import Inspection
from runner.study.schema import Case, Launch, Launcher, Params
from runner.study.settings import Options, Tracking
from runner.support.errors import UserError
from runner.support.paths import ROOT
from runner.support.redaction import redact
from runner.worker.building import TARGET, to_json
from workloads.base import parse_shape

NEW_FOLDER = "multirun"  # as hydra.run.dir, it stands for a new folder below it
_OF_THE_STUDY = re.compile(r"dry_run|fail_fast|plots|tracking\..*")


@dataclass
class Proposal:
    """A study that has no folder yet."""

    cases: list[Case]
    axes: list[str]
    x_axis: str | None
    title: str
    options: Options
    tracking: Tracking
    launch: Launch
    launcher: Launcher | None  # its settings, unless cases run on the spot
    folder: str | None  # if the user named one
    config: Params  # the first case's
    secrets: dict[str, str]  # by their stand-ins in the cases
    warnings: list[str]


def _agrees(asked: object, settled: object) -> bool:
    if isinstance(settled, str) and re.fullmatch(r"\d+(x\d+)+", settled) and isinstance(asked, str | int | list):
        with suppress(ValueError):
            return parse_shape(asked, settled.count("x") + 1) == parse_shape(settled, settled.count("x") + 1)
    return asked == settled or not (axes.is_number(asked) and axes.is_number(settled))


def _overruled(draft: Draft, params: Params) -> str | None:
    """An input file sets sizes. That must not quietly replace a size that was asked for."""
    file = params.get("workload.input")
    for key, value in draft.given.items() if file else ():
        if not _agrees(value, params.get(key)):
            return f"The shapes in {file} set {key}={params[key]}, but {value} was asked for. Drop that override."
    return None


def _params(draft: Draft, found: Inspection, swept: Sequence[str], seed: int) -> Params:
    params: Params = {part: draft.choices[part] for part in PARTS}
    for part in PARTS:
        given = {key: value for key, value in draft.node(part).items() if key != TARGET}
        params |= axes.flatten(found.get("fields", {}).get(part, given), f"{part}.")
    params["seed"] = seed
    others = axes.flatten(draft.config) | draft.choices
    return params | {key: others[key] for key in swept if key not in params and key in others and key != "sweep"}


def _overrides(draft: Draft, params: Params) -> list[str]:
    """The words that run this case alone."""
    words = [f"{part}={draft.choices[part]}" for part in PARTS]
    for key, value in draft.from_sweep.items():
        if value is not None and key not in SOURCE_KEYS:  # a number that became text must keep its spelling
            words.append(f"{key}={quoted(params[key] if isinstance(params.get(key), str) else value)}")
    words += [f"{key}={quoted(draft.config[key])}" for key in SOURCE_KEYS if draft.config.get(key)]
    return words + [line_of(o) for o in draft.typed if o.key_or_group.split(".")[0] in (*PARTS, "seed")]


def _fault(draft: Draft, found: Inspection) -> str | None:
    if "error" not in found:
        return None
    sources = [f"{key}={draft.config[key]}" for key in SOURCE_KEYS if draft.config.get(key)]
    return redact(f"With {' '.join(sources)}: {found['error']}" if sources else found["error"])


def _case(draft: Draft, found: Inspection, swept: Sequence[str]) -> Case:
    if fault := _fault(draft, found):
        if not draft.in_history:
            raise UserError(fault)
        found = {**found, "conflict": fault}  # one broken commit must not cost a history
    config, options = draft.config, options_in(draft.config)
    params = _params(draft, found, swept, options["seed"])
    conflict = found.get("conflict") or _overruled(draft, params)
    threads = params.get("backend.threads")
    all_threads = draft.node("backend").get("threads") is None and threads == usable_cpus()
    workload, backend = (found.get("arguments", {}).get(part) or to_json(draft.node(part)) for part in PARTS)
    case: Case = {
        "id": "",
        "name": "",
        "job": draft.job.number,
        "params": redact(params),
        "overrides": redact(_overrides(draft, params)),
        "inputs": input_digests(params),
        "workload": workload,
        "backend": backend,
        "checked": True,
        "seed": options["seed"],
        "profile": options["profile"],
        "save_outputs": options["save_outputs"],
        "measure": measure_settings(config.get("measure")),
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
    return case


def _cases(drafts: Sequence[Draft], inspections: Sequence[Inspection], swept: Sequence[str]) -> list[Case]:
    """Cases that come out equal stand once."""
    unique: dict[str, Case] = {}
    for draft, found in zip(drafts, inspections, strict=True):
        case = _case(draft, found, swept)
        if not ("unsupported" in found and draft.sweep.drop_unsupported and len(drafts) > 1):
            unique.setdefault(axes.text([case["params"], case["conflict"]]), case)
    cases = list(unique.values())
    if all(case["conflict"] for case in cases):
        raise UserError(cases[0]["conflict"] if cases else found["unsupported"])
    return cases


def _x_axis(rows: list[Params], varied: list[str], first: Draft) -> str | None:
    """A history's revisions, or the sweep's own axis, or else the numeric key with the most values."""
    if first.in_history and "revision" in varied:
        return "revision"
    if first.sweep.x in varied:
        return first.sweep.x
    numeric = [key for key in varied if all(axes.is_number(row.get(key)) for row in rows)]
    candidates = numeric if first.sweep.x else [key for key in numeric if key not in first.sweep.axes]
    return max(candidates, key=lambda key: axes.distinct(rows, [key]), default=None)


def _title(drafts: Sequence[Draft], varied: list[str]) -> str:
    workloads, sweeps = (
        ",".join(dict.fromkeys(str(draft.choices[group]) for draft in drafts)) for group in ("workload", "sweep")
    )
    by = sweeps if sweeps not in ("none", "None") else ", ".join(axes.short(k) for k in varied if k != "workload")
    return f"{workloads} by {by}" if by else workloads


def _named_folder(hydra: DictConfig, multirun: bool) -> str | None:
    """Either of Hydra's two keys will do. If both are set, the mode's own counts."""
    with short_errors():
        named = [str(node.dir) for node in (hydra.run, hydra.sweep) if node.dir != NEW_FOLDER]
    return named[-1 if multirun else 0] if named else None


def _ignored(hydra: DictConfig) -> list[str]:
    warnings = []
    if hydra.callbacks:
        warnings.append("hydra.callbacks are not supported, and will not be called. Read results.json afterwards.")
    if hydra.job.chdir:
        warnings.append("hydra.job.chdir is not supported, and is ignored: workers run in the working directory.")
    return warnings


def _unrevised(drafts: Sequence[Draft]) -> list[str]:
    """In any repository but lumibench's own, a revision does not change the built-in workloads."""
    for draft in drafts:
        built_in = not foreign_code(*map(draft.node, PARTS))
        if built_in and draft.revision and str(ROOT) != draft.revision["repository"]:
            return [f"{draft.choices['workload']} is built in, so no revision of this repository changes its code."]
    return []


def make_plan(
    composer: Composer, overrides: Sequence[str], multirun: bool = False, against: str | None = None
) -> Proposal:
    """With `against`, each case stands twice: at that revision, and in the working tree."""

    def drafter(preferences: Preferences) -> list[Draft]:
        return with_sources(Expander(composer, preferences).expand(overrides, multirun), composer, against)

    drafts = drafter({})
    found = inspect(drafts)
    if preferences := preferences_of(composer, drafts, found, drafter):
        drafts = drafter(preferences)
        found = inspect(drafts)
    first = drafts[0]
    swept = list(dict.fromkeys([key for draft in drafts for key in draft.sweep.axes] + multirun_axes(overrides)))
    swept += [key for key in SOURCE_KEYS if key not in swept and any(draft.config.get(key) for draft in drafts)]
    if key := next(filter(_OF_THE_STUDY.fullmatch, swept), None):
        raise UserError(f"{key} holds for the whole study, so it cannot be swept. Give it one value.")
    cases = _cases(drafts, found, swept)
    rows = [case["params"] for case in cases]
    varied = axes.varying(rows, swept)
    for number, case in enumerate(cases):
        case["id"], case["name"] = f"{number:05}", axes.case_name(case["params"], varied)
    hydra = composer.compose(first.job.structure).hydra
    return Proposal(
        cases=cases,
        axes=varied,
        x_axis=_x_axis(rows, varied, first),
        title=_title(drafts, varied),
        options=options_in(first.config),
        tracking=tracking_settings(first.config.get("tracking"), first.spellings),
        launch={
            "launcher": hydra.runtime.choices["hydra/launcher"],
            "config_dirs": composer.config_dirs,
            "config_name": composer.config_name,
            "overrides": [redact(word) for word in first.job.structure if not word.lstrip("+").startswith(ENV_SET)],
        },
        launcher=composer.launcher(first.job.structure),
        folder=_named_folder(hydra, multirun),
        config=first.config,
        secrets=withhold_secrets(cases),
        warnings=_ignored(hydra) + _unrevised(drafts),
    )
