"""From the command line's words to a study's checked cases, its axes, its title and its settings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from omegaconf import DictConfig

from runner.config.cases import case_of, name_cases, unique_cases
from runner.config.checking import options_in, tracking_settings
from runner.config.composer import Composer, short_errors
from runner.config.drafts import PARTS, Draft, foreign_code
from runner.config.expansion import multirun_axes
from runner.config.overrides import ENV_SET, SOURCE_KEYS
from runner.config.preferences import DraftMaker, preferences_of
from runner.config.trials import TrialPlanner, settled_search
from runner.config.variables import withhold_secrets
from runner.revisions.sides import forget_repositories
from runner.revisions.working_tree import working_tree
from runner.study import axes
from runner.study.schema import Case, Gate, Launcher, LaunchRecipe, Params, Search, SearchSource
from runner.study.settings import Options, Tracking
from runner.support.errors import NotImportable, UserError
from runner.support.redaction import redact

NEW_FOLDER = "multirun"  # as hydra.run.dir, it stands for a new folder below it
_KEYS_OF_WHOLE_STUDY = re.compile(r"dry_run|fail_fast|plots|tracking\..*")
_OVERRIDES_NOT_FOR_TRIALS = re.compile(r"\+*(hydra\.(run|sweep)\.dir=|hydra[./]launcher|dry_run=)")


@dataclass
class Proposal:
    """A study that has no folder yet."""

    cases: list[Case]
    axes: list[str]
    x_axis: str | None
    plot_axis: str | None
    title: str
    options: Options
    tracking: Tracking
    launch: LaunchRecipe
    launcher: Launcher | None  # the launcher's settings, or None if the runner runs the cases itself
    folder: str | None  # if the user named one
    config: Params  # that of the first case
    secrets: dict[str, str]  # the real values, by the stand-ins that the cases hold
    warnings: list[str]
    search: Search | None = None  # in a search, `cases` are only its probes until the first trial replaces them
    planner: TrialPlanner | None = None  # makes the cases of the search's trials
    gate: Gate | None = None


def _numeric_keys(rows: list[Params], varied: list[str]) -> list[str]:
    """Those with the most values come first."""
    numeric = [key for key in varied if all(axes.is_number(row.get(key)) for row in rows)]
    return sorted(numeric, key=lambda key: -axes.distinct(rows, [key]))


def _x_axis(rows: list[Params], varied: list[str], first: Draft) -> str | None:
    """A range's revisions, the sweep's `x`, or the numeric key with the most values. MLflow's curves bear its name."""
    if first.in_history and "revision" in varied:
        return "revision"
    sweep = first.sweep
    if sweep.x in varied:
        return sweep.x
    return next((key for key in _numeric_keys(rows, varied) if sweep.x or key not in sweep.axes), None)


def _plot_axis(rows: list[Params], varied: list[str], first: Draft, x_axis: str | None) -> str | None:
    """A numeric key for the plots, where the x axis holds categories only because they are the sweep's first list."""
    if x_axis is None or first.sweep.names_x or not axes.is_category(x_axis, rows):
        return None
    return next((key for key in _numeric_keys(rows, varied) if key != "seed"), None)


def _options_chosen(drafts: Sequence[Draft], group: str) -> str:
    return ",".join(dict.fromkeys(str(draft.choices[group]) for draft in drafts))


def _title(drafts: Sequence[Draft], varied: list[str]) -> str:
    workloads = _options_chosen(drafts, "workload")
    by = _options_chosen(drafts, "sweep")
    if by in ("none", "None"):
        by = ", ".join(axes.short(key) for key in varied if key != "workload")
    return f"{workloads} by {by}" if by else workloads


def _named_folder(hydra: DictConfig, multirun: bool) -> str | None:
    """Either hydra.run.dir or hydra.sweep.dir names the folder. If both are set, a multirun takes the second."""
    with short_errors():
        named = [str(node.dir) for node in (hydra.run, hydra.sweep) if node.dir != NEW_FOLDER]
    if not named:
        return None
    return named[-1] if multirun else named[0]


def _hydra_warnings(hydra: DictConfig) -> list[str]:
    warnings = []
    if hydra.callbacks:
        warnings.append("hydra.callbacks are not supported, and will not be called. Read results.json afterwards.")
    if hydra.job.chdir:
        warnings.append("hydra.job.chdir is not supported, and is ignored: workers run in the working directory.")
    return warnings


def _revision_warnings(drafts: Sequence[Draft]) -> list[str]:
    """In any repository but lumibench's own, a revision does not change the built-in workloads."""
    for draft in drafts:
        built_in = not foreign_code(*map(draft.node, PARTS))
        tree = working_tree(draft.revision["repository"]) if draft.revision else None
        if built_in and tree and not tree.is_lumibench:
            return [f"{draft.choices['workload']} is built in, so no revision of this repository changes its code."]
    return []


def _swept(drafts: Sequence[Draft], overrides: Sequence[str]) -> list[str]:
    swept = list(dict.fromkeys([key for draft in drafts for key in draft.sweep.axes] + multirun_axes(overrides)))
    swept += [key for key in SOURCE_KEYS if key not in swept and any(draft.config.get(key) for draft in drafts)]
    for key in swept:
        if _KEYS_OF_WHOLE_STUDY.fullmatch(key):
            raise UserError(f"{key} holds for the whole study, so it cannot be swept. Give it one value.")
    return swept


def preferred_options(composer: Composer, overrides: Sequence[str]) -> list[str]:
    """Overrides for the measure and the backend that the workload prefers. There are none if planning fails."""
    maker = DraftMaker(composer, overrides, multirun=False, against=None)
    try:
        preferences = preferences_of(maker, maker.drafts({}))
    except UserError:
        # If the workload's name is the cause, this raises our own message, which is clearer than Hydra's.
        composer.compose(tuple(word for word in overrides if word.startswith("workload=")))
        return []
    chosen = next(iter(preferences.values()), {})
    return [f"{group}={name}" for group, name in chosen.items()]


def _propose(maker: DraftMaker, overrides: Sequence[str], multirun: bool) -> Proposal:
    composer = maker.composer
    drafts = maker.drafts({})
    if maker.repository.gate_revision and any(draft.sweep.search for draft in drafts):
        raise UserError("gate needs the same cases on both sides, so it cannot search. Name a sweep that lists them.")
    swept = _swept(drafts, overrides)
    if preferences := preferences_of(maker, drafts):
        drafts = maker.drafts(preferences)
    first = drafts[0]
    found = maker.inspect(drafts)
    search = None
    planner = None
    if any(draft.sweep.search for draft in drafts):
        cases = [case_of(draft, inspection, swept) for draft, inspection in zip(drafts, found, strict=True)]
        search = settled_search(composer, drafts, cases)
        words = [word for word in overrides if not _OVERRIDES_NOT_FOR_TRIALS.match(word)]
        planner = TrialPlanner(composer, SearchSource(overrides=words, multirun=multirun, preferences=preferences))
    else:
        cases = unique_cases(drafts, found, swept)
    rows = [case["params"] for case in cases]
    varied = axes.varying(rows, swept)
    if search:  # `where` may have left a key only one value among the probes
        varied = list(dict.fromkeys([*varied, *search["space"]]))
    name_cases(cases, varied)
    x_axis = None if search else _x_axis(rows, varied, first)
    hydra = composer.compose(first.job.structure).hydra
    return Proposal(
        cases=cases,
        axes=varied,
        x_axis=x_axis,
        plot_axis=_plot_axis(rows, varied, first, x_axis),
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
        warnings=_hydra_warnings(hydra) + _revision_warnings(drafts),
        search=search,
        planner=planner,
    )


def make_plan(
    composer: Composer, overrides: Sequence[str], multirun: bool = False, against: str | None = None
) -> Proposal:
    """Plan a study. With `against`, each case is planned twice: at that revision, and in the working tree.

    If the user's code cannot be imported from its files as they are, planning is tried once more with a build.
    """
    forget_repositories()
    maker = DraftMaker(composer, overrides, multirun, against)
    try:
        return _propose(maker, overrides, multirun)
    except NotImportable as error:
        if not maker.repository.resort_to_building(str(error)):
            raise
    return _propose(maker, overrides, multirun)
