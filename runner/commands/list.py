"""List the workloads, backends, sweeps and measure presets, with their fields."""

import re

from omegaconf import OmegaConf

from runner.commands.arguments import Parser
from runner.config.composer import Composer
from runner.config.expansion import Expander
from runner.config.overrides import GROUPS
from runner.report import console
from runner.report.table import Grid
from runner.study import axes
from runner.support.errors import UserError, suggest


def _show_fields(composer: Composer, group: str, name: str) -> None:
    """The descriptions are the comments of the YAML file."""
    text = file.text if (file := composer.file(group, name)) else ""
    comments = dict(re.findall(r"(?m)^(\w+):.*? # (.*)$", text))
    values = OmegaConf.to_container(composer.task_config((f"{group}={name}",))[group])
    assert isinstance(values, dict)
    rows = [
        [f"{group}.{key!s}", axes.text(value), comments.get(key, "")]
        for key, value in values.items()
        if key != "_target_"
    ]
    about = re.match(r"# ([^@].*)", text)
    console.show(Grid(["field", "default", ""], rows, f"{group}={name}" + (f"  {about[1]}" if about else "")))


def _show_sweeps(composer: Composer, names: list[str]) -> None:
    expander, rows = Expander(composer), []
    for name in names:
        fitting = expander.fitting_workloads(name)
        sweeps = filter(None, (expander.sweep_for(name, workload) for workload in fitting))
        keys = dict.fromkeys(axes.short(key) for sweep in sweeps for key in sweep.axes)
        everyone = len(fitting) == len(composer.options("workload"))
        about = composer.compose((f"sweep={name}",)).sweep.get("description") or ""
        rows.append([name, ", ".join(keys), "all" if everyone else ", ".join(fitting), str(about)])
    console.show(Grid(["sweep", "axes", "workloads", ""], rows, "Sweeps"))


def main(arguments: list[str]) -> int:
    parser = Parser("list", __doc__)
    parser.add_argument("what", nargs="?", help="only one group (workloads, backends, sweeps, measures) or one name")
    parser.add_config_dir()
    args = parser.parse_args(arguments)
    composer = Composer(args.config_dir)
    options = {group: composer.options(group) for group in GROUPS}
    whole_groups = [group for group in GROUPS if args.what in (None, group, f"{group}s")]
    chosen = {
        g: options[g] if g in whole_groups else [n for n in options[g] if n == args.what and not whole_groups]
        for g in GROUPS
    }
    if not any(chosen.values()):
        known = [*(f"{group}s" for group in GROUPS), *(name for names in options.values() for name in names)]
        raise UserError(f"There is nothing called '{args.what}'. {suggest(args.what, set(known))}")
    for group in GROUPS[:-1]:
        for name in chosen[group]:
            _show_fields(composer, group, name)
    if chosen["sweep"]:
        _show_sweeps(composer, chosen["sweep"])
    return 0
