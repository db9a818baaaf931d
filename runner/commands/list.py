"""List the workloads, backends, sweeps and measure presets, with their fields."""

import re
from typing import Any

from omegaconf import OmegaConf

from runner.commands.arguments import Parser
from runner.commands.catalogue import Catalogue
from runner.config.composer import Composer
from runner.config.expansion import Expander
from runner.config.overrides import GROUPS
from runner.report import console
from runner.report.tables.grid import Grid
from runner.study import axes
from runner.support.errors import UserError, suggest


def _fields_grid(composer: Composer, group: str, name: str) -> Grid:
    """The descriptions are the comments of the YAML file."""
    file = composer.file(group, name)
    text = file.text if file else ""
    comments = dict(re.findall(r"(?m)^(\w+):.*? # (.*)$", text))
    values: Any = OmegaConf.to_container(composer.compose((f"{group}={name}",))[group])
    values.pop("_target_", None)
    rows = [[f"{group}.{key}", axes.text(value), comments.get(key, "")] for key, value in values.items()]
    title = f"{group}={name}"
    if first_comment := re.match(r"# ([^@].*)", text):
        title += f"  {first_comment[1]}"
    return Grid(["field", "default", ""], rows, title)


def _sweeps_grid(composer: Composer, names: list[str]) -> Grid:
    expander = Expander(composer)
    workloads = composer.options("workload")
    rows = []
    for name in names:
        by_workload = {workload: expander.sweep_for(name, workload) for workload in workloads}
        fitting = {workload: sweep for workload, sweep in by_workload.items() if sweep}
        keys = dict.fromkeys(axes.short(key) for sweep in fitting.values() for key in sweep.axes)
        fits = "all" if len(fitting) == len(workloads) else ", ".join(fitting)
        description = composer.compose((f"sweep={name}",)).sweep.get("description") or ""
        rows.append([name, ", ".join(keys), fits, str(description)])
    return Grid(["sweep", "axes", "workloads", ""], rows, "Sweeps")


def _chosen_options(composer: Composer, what: str | None) -> dict[str, list[str]]:
    """The names to list, by group. `what` is a group, an option or an import path, and None stands for all."""
    options = {group: composer.options(group) for group in GROUPS}
    if what is None:
        return options
    for group in GROUPS:
        if what in (group, f"{group}s"):
            return {group: options[group]}
    chosen = {group: [what] for group in GROUPS if what in options[group]}
    if not chosen and "." in what:
        return {"workload": [what]}
    if not chosen:
        known = {f"{group}s" for group in GROUPS}.union(*options.values())
        raise UserError(f"There is nothing called '{what}'. {suggest(what, known)}")
    return chosen


def _allow_import_paths(composer: Composer) -> None:
    from runner.config.import_paths import allow_import_paths  # late, since a plain `list` need not wait for these
    from runner.config.revisions import Repository

    allow_import_paths(composer, Repository(composer), [])


def main(arguments: list[str]) -> int:
    parser = Parser("list", __doc__)
    parser.add_argument("what", nargs="?", help="one group (workloads, backends, sweeps, measures), or one name")
    parser.add_config_dir()
    args = parser.parse_args(arguments)
    composer = Catalogue(args.config_dir)
    if args.what and "." in args.what:
        _allow_import_paths(composer)
    for group, names in _chosen_options(composer, args.what).items():
        if group == "sweep":
            console.show(_sweeps_grid(composer, names))
        else:
            for name in names:
                console.show(_fields_grid(composer, group, name))
    return 0
