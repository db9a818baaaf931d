"""What may be changed in a stored plan, and what must be given again, when its study is resumed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from runner.config.checking import measure_settings, options_in, tracking_settings
from runner.config.composer import Composer
from runner.config.overrides import ENV_SET, parse, quoted, spellings_of
from runner.config.spaces import read_count, read_direction, read_metric
from runner.config.variables import stand_ins
from runner.study.schema import Case, Launcher, LaunchRecipe, Plan
from runner.support.errors import UserError
from runner.support.redaction import redact

CHANGEABLE = "measure.timeout, measure.lock, plots, fail_fast, tracking.*, hydra/launcher and sweep.search.*"


@dataclass
class UnstoredValues:
    """Values among the overrides that may be secret, and so stay out of the plan."""

    tracking_uri: str | None = None
    secrets: dict[str, str] = field(default_factory=dict)  # by config key


def launcher_of(launch: LaunchRecipe) -> Launcher | None:
    if launch["launcher"] == "basic":  # this one needs no config files, which may be gone by now
        return None
    return Composer(launch["config_dirs"], launch["config_name"]).launcher(launch["overrides"])


def _change_search(plan: Plan, name: str, value: object) -> None:
    search = plan["summary"].get("search")
    if not search:
        raise UserError(f"This study is no search, so it has no sweep.search.{name}. Drop that override.")
    try:
        if name == "metric":
            search["metric"] = read_metric(value)
        elif name == "direction":
            search["direction"] = read_direction(value)
        elif name == "trials":
            search["trials"] = read_count(name, value, least=len(search["history"]))
            if search["trials"] > len(search["history"]):
                search["ended"] = None
        elif name == "parallel":
            search["parallel"] = read_count(name, value)
        else:
            raise ValueError(f"resume cannot change search.{name}. It takes metric, direction, trials and parallel.")
    except ValueError as error:
        raise UserError(str(error)) from None


def apply_overrides(plan: Plan, lines: Sequence[str]) -> UnstoredValues:
    """Change the plan in place. Only overrides that leave its results comparable are allowed."""
    unstored = UnstoredValues()
    launch = plan["launch"]
    withheld = {key for case in plan["cases"] for key in stand_ins(case)}
    for line in lines:
        override = parse(line)
        key = override.key_or_group
        value = override.value()
        group, _, name = key.partition(".")
        if key in withheld:
            unstored.secrets[key] = str(value)
        elif key in ("measure.timeout", "measure.lock"):
            for case in plan["cases"]:
                case["measure"] = measure_settings({**case["measure"], name: value})
            if "search_source" in plan:
                plan["search_source"]["overrides"].append(f"++{key}={quoted(value)}")
        elif key.startswith("sweep.search."):
            _change_search(plan, key.removeprefix("sweep.search."), value)
        elif key in ("plots", "fail_fast"):
            plan["options"] = options_in({**plan["options"], key: value})
        elif key == "tracking.uri":
            unstored.tracking_uri = str(value or "")
            plan["tracking"]["enabled"] = True
        elif group == "tracking":
            plan["tracking"] = tracking_settings({**plan["tracking"], name: value}, spellings_of([override]))
        elif key == "hydra/launcher":
            kept = [word for word in launch["overrides"] if not word.lstrip("+").startswith((key, "hydra.launcher"))]
            launch["launcher"] = str(value)
            launch["overrides"] = [*kept, line]
        elif key.startswith("hydra.launcher."):
            launch["overrides"].append(line)
        else:
            raise UserError(f"resume cannot change {key}, or the cases would not be comparable. It takes {CHANGEABLE}.")
    return unstored


def _real_value(key: str, stand_in: str, given: dict[str, str]) -> str:
    if key.startswith(ENV_SET):
        value = given.get(key, os.environ.get(key.rpartition(".")[2]))
        if value is not None:
            return value
        what = "may be a secret"
    else:
        if key in given and redact(given[key]) == stand_in:
            return given[key]
        what = f"is {stand_in} with its credentials"
    raise UserError(f"{key} {what}, so it was not stored. Give it again, as \"{key}='VALUE'\".")


def secrets_for(cases: Sequence[Case], given: dict[str, str]) -> dict[str, str]:
    """The real value of each stand-in in these cases. A variable may also come from the environment."""
    secrets = {}
    for case in cases:
        for key, stand_in in stand_ins(case).items():
            secrets[stand_in] = _real_value(key, stand_in, given)
    return secrets
