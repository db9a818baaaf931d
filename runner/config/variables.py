"""The workers' environment variables, from `hydra.job.env_set`, and the secrets that a plan must not hold."""

from collections.abc import Iterable, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner.config.overrides import ENV_SET
from runner.study.axes import flatten
from runner.study.schema import Case
from runner.support.errors import UserError
from runner.support.redaction import HIDDEN, is_redacted, redact
from runner.support.secrets import is_secret, variable_stand_in


def variables_of(config: DictConfig, hydra: DictConfig, job: int) -> dict[str, str]:
    """A case's variables, resolved with its own values. Those in `env_copy` are left out, as workers inherit them."""
    names = [str(name) for name in hydra.job.env_set if name not in hydra.job.env_copy]
    if not names:
        return {}
    node: Any = OmegaConf.to_container(hydra)
    values = {name: str(node["job"]["env_set"][name]).replace("${hydra:", "${hydra.") for name in names}
    node["job"] |= {"num": job, "id": job, "env_set": values}
    whole = OmegaConf.create({**OmegaConf.to_container(config), "hydra": node})  # type: ignore[dict-item]
    return {name: str(whole.hydra.job.env_set[name]) for name in names}


def _texts(value: object) -> Iterable[str]:
    """All the strings in a nested value."""
    if isinstance(value, dict):
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def withhold_secrets(cases: Sequence[Case]) -> dict[str, str]:
    """Put a stand-in for each secret in the cases. Returns the real values by their stand-ins."""
    secrets: dict[str, str] = {}

    def withhold(stand_in: str, secret: str) -> str:
        if secrets.setdefault(stand_in, secret) != secret:
            raise UserError(f"{stand_in} is a secret that differs between cases. Run a study for each of its values.")
        return stand_in

    for case in cases:
        for name, value in case["variables"].items():
            # A value that changes from case to case, such as out_${hydra.job.num}, is made of the plan's own values.
            # It is judged by its name alone, unless it holds credentials.
            is_fixed = all(other["variables"].get(name, value) == value for other in (cases[0], cases[-1]))
            has_credentials = redact(value) != value
            if is_secret(name, value if is_fixed or has_credentials else ""):
                case["variables"][name] = withhold(variable_stand_in(name), value)
        for text in _texts([case["workload"], case["backend"]]):
            if redact(text) != text:
                withhold(redact(text), text)
        case["workload"] = redact(case["workload"])
        case["backend"] = redact(case["backend"])
    return secrets


def stand_ins(case: Case) -> dict[str, str]:
    """The secrets that a stored case lacks: the stand-in of each, by its config key."""
    found = flatten({"workload": case["workload"], "backend": case["backend"]})
    wanted = {key: text for key, value in found.items() for text in _texts(value) if is_redacted(text)}
    withheld = {name: value for name, value in case["variables"].items() if value == variable_stand_in(name)}
    return wanted | {f"{ENV_SET}.{name}": value for name, value in withheld.items()}


def without_secrets(words: Sequence[str], secrets: Iterable[str]) -> list[str]:
    """The command line with its secrets hidden, so that it may be stored. `secrets` are the plan's stand-ins."""
    names = {stand_in.removeprefix(HIDDEN) for stand_in in secrets if stand_in.startswith(HIDDEN)}

    def clean(word: str) -> str:
        key = word.partition("=")[0]
        name = key.lstrip("+").removeprefix(f"{ENV_SET}.")
        may_set_all_variables = name in (ENV_SET, "hydra.job", "hydra")
        if name in names or (names and may_set_all_variables):
            return f"{key}={HIDDEN}"
        return redact(word)

    return list(map(clean, words))
