"""A sweep's `derive` and `where`, worked out on one case's own values."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import InterpolationToMissingValueError, MissingMandatoryValue

from runner.config.expressions import evaluate
from runner.config.overrides import GROUPS, OPEN_MAPPING
from runner.config.sweeps import Sweep, full_key
from runner.study.schema import Params
from runner.support.errors import UserError

_SCRATCH = "_expression_"


def has_key(config: DictConfig, key: str) -> bool:
    """Whether the config has the key, without resolving its value. Any key within a list or `arguments` counts."""
    if key.startswith(f"{OPEN_MAPPING}."):
        return OmegaConf.is_dict(OmegaConf.select(config, OPEN_MAPPING, throw_on_resolution_failure=False))
    *path, last = key.split(".")
    node: Any = config
    for part in path:
        if not isinstance(node, DictConfig) or part not in node:
            return OmegaConf.is_list(node)
        node = node[part]
    if not isinstance(node, DictConfig):
        return OmegaConf.is_list(node)
    return last in node.keys()  # noqa: SIM118  (`in node` would deny a key whose value is still ???)


def work_out(sweep: Sweep, source: str, config: DictConfig, choices: Mapping[str, str], known: Params) -> Any:
    """Evaluate one of the sweep's expressions. A value in `known` wins over the config's."""

    def look_up(name: str) -> Any:
        if name in GROUPS:
            return choices[name]
        if full_key(name) in known:
            return known[full_key(name)]
        if not has_key(config, full_key(name)):
            raise ValueError(f"there is no field {full_key(name)}")
        return OmegaConf.select(config, full_key(name), throw_on_missing=True)

    arithmetic = source
    if "${" in source:  # as a child of the case's config, the text has its ${...} resolved with that case's values
        arithmetic = str(OmegaConf.create({_SCRATCH: source}, parent=config)[_SCRATCH])
    try:
        return evaluate(arithmetic, look_up)
    except InterpolationToMissingValueError:
        raise
    except ValueError as error:
        raise UserError(f"sweep={sweep.name}: cannot work out '{source}': {error}.") from None


def derive(sweep: Sweep, keys: list[str], config: DictConfig, choices: Mapping[str, str]) -> None:
    """Set each key once those that it needs are set. An expression that names its own key means the earlier value."""
    earlier = {key: OmegaConf.select(config, key, throw_on_resolution_failure=False) for key in keys}
    for key in keys:
        OmegaConf.update(config, key, MISSING, merge=False)
    waiting = list(keys)
    while waiting:
        done = set()
        for key in waiting:
            with suppress(MissingMandatoryValue, InterpolationToMissingValueError):
                value = work_out(sweep, sweep.derive[key], config, choices, {key: earlier[key]})
                OmegaConf.update(config, key, value, merge=False)
                done.add(key)
        waiting = [key for key in waiting if key not in done]
        if not done:
            raise UserError(
                f"sweep={sweep.name}: under 'derive', {' and '.join(waiting)} cannot be worked out: they form a "
                "circle, or need a value that is missing. Give one of them a value."
            )
