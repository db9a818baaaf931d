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
    """Whatever its value, and without resolving it. A list has any key, and so has the open mapping."""
    if key.startswith(f"{OPEN_MAPPING}."):
        return OmegaConf.is_dict(OmegaConf.select(config, OPEN_MAPPING, throw_on_resolution_failure=False))
    *path, last = key.split(".")
    node: Any = config
    for part in path:
        if not isinstance(node, DictConfig) or part not in node:
            return OmegaConf.is_list(node)
        node = node[part]
    # `in` alone denies a key whose value is still ???
    return last in node.keys() if isinstance(node, DictConfig) else OmegaConf.is_list(node)  # noqa: SIM118


def work_out(sweep: Sweep, source: str, config: DictConfig, choices: Mapping[str, str], known: Params) -> Any:
    """`known` has values that stand before the config's."""

    def look_up(name: str) -> Any:
        if name in GROUPS:
            return choices[name]
        if full_key(name) in known:
            return known[full_key(name)]
        if not has_key(config, full_key(name)):
            raise ValueError(f"there is no field {full_key(name)}")
        return OmegaConf.select(config, full_key(name), throw_on_missing=True)

    # As a child of the case's config, the text has its ${...} resolved there.
    arithmetic = str(OmegaConf.create({_SCRATCH: source}, parent=config)[_SCRATCH]) if "${" in source else source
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
    while waiting := [key for key in keys if key in earlier]:
        for key in waiting:
            with suppress(MissingMandatoryValue, InterpolationToMissingValueError):
                value = work_out(sweep, sweep.derive[key], config, choices, {key: earlier[key]})
                OmegaConf.update(config, key, value, merge=False)
                del earlier[key]
        if len(earlier) == len(waiting):
            raise UserError(
                f"sweep={sweep.name}: under 'derive', {' and '.join(waiting)} cannot be worked out: they form a "
                "circle, or need a value that is missing. Give one of them a value."
            )
