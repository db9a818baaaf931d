"""The command line's words in Hydra's override grammar, and the jobs that they stand for."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate, islice, product
from math import prod
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, Quote, QuotedString
from hydra.errors import HydraException

from runner.config.spellings import note_spelling
from runner.config.yaml_files import MAX_DEPTH
from runner.study.messages import Spellings
from runner.study.settings import MAX_CASES
from runner.support.errors import UserError, one_line
from runner.support.redaction import redact

GROUPS = ("workload", "backend", "measure", "sweep")
SOURCE_KEYS = ("revision", "python")
ENV_SET = "hydra.job.env_set"
OPEN_MAPPING = "workload.arguments"  # it takes any key, with no + in front
# Hydra itself turns these values into text, and would make 202601 of a folder named 2026_01.
_TEXT_KEYS = re.compile(
    r"hydra\.(run|sweep)\.dir|hydra\.job\.env_set\.\w+|hydra\.launcher\.(account|name|partition|qos)"
)
_NUMBER_OR_BOOLEAN = re.compile(r"[-+]?([\d._]+(e[-+]?\d+)?|inf|nan)|true|false", re.IGNORECASE)
_OPTIONAL_SEARCH_KEYS = re.compile(r"sweep\.search\.(direction|trials|seed|parallel)")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


def check_count(count: int) -> None:
    if count > MAX_CASES:
        raise UserError(f"This makes more cases than the limit of {MAX_CASES:,} in a study. Split it into several.")


def quoted(value: Any) -> str:
    """A value in the override grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(quoted, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{quoted(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    needs_no_quotes = re.fullmatch(
        r"(?!(null|true|false|inf|nan)$)([a-z_/][\w./-]*|\d+(x\d+)+)", value, re.ASCII | re.I
    )
    return value if needs_no_quotes else QuotedString(value, Quote.single).with_quotes()


def _unreadable(line: str, error: Exception) -> UserError:
    key, sign, value = line.partition("=")
    if not sign or not re.fullmatch(r"[+~]*[\w./@-]+", key):
        return UserError(f"'{redact(line)}' is not an override. Write key=value, with no spaces around '='.")
    if key.lstrip("+").startswith(ENV_SET):  # its value may be a secret
        return UserError(f"Cannot read the value of {key}. Text with signs needs quotes: \"{key}='VALUE'\"")
    example = f"{key}={quoted(value)}"
    example = shlex.quote(example) if re.search(r'["$`\\!]', value) else f'"{example}"'
    cause = str(error).splitlines()[0]
    return UserError(
        redact(f"Cannot read {line} ({cause}). Text with spaces, accents or signs needs quotes: {example}")
    )


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def _as_text(word: str) -> str:
    """HEAD~1 is no value in Hydra's grammar, and the hash 1e10 would be a number."""
    return word if word == "null" or word[:1] in "'\"" else quoted(word)


def _refuse_deep_nesting(key: str, value: str) -> None:
    """Hydra and OmegaConf descend by recursion. Brackets in quotes are text, unless they are interpolations."""
    structure = _QUOTED.sub(lambda text: text[0] if "${" in text[0] else "", value)
    steps = (1 if bracket in "[{(" else -1 for bracket in re.findall(r"[][{}()]", structure))
    depth = key.count(".") + max(accumulate(steps), default=0)
    if depth > MAX_DEPTH:
        raise UserError(f"{key:.60} is nested too deeply: the limit is {MAX_DEPTH} levels. Flatten it.")


def _as_meant(key: str, value: str) -> str:
    """The override that makes Hydra do what the user meant by `key=value`."""
    name = key.lstrip("+")
    if name in SOURCE_KEYS:  # a config of the user's own need not have these keys
        values = ",".join(map(_as_text, value.split(",")))
        return f"++{name}={values}"
    if _OPTIONAL_SEARCH_KEYS.fullmatch(name):
        return f"++{name}={value}"
    if name in GROUPS:
        key = name
        value = "none" if value == "null" else value
    takes_text = name in GROUPS or _TEXT_KEYS.fullmatch(name)
    if takes_text and _NUMBER_OR_BOOLEAN.fullmatch(value):
        value = quoted(value)
    return f"{key}={value}"


@cache
def parse(line: str) -> Override:
    key, sign, value = line.partition("=")
    _refuse_deep_nesting(key, value)
    try:
        return _parser().parse_overrides([_as_meant(key, value) if sign else line])[0]
    except RecursionError:
        raise UserError(f"The value of {key} is nested too deeply. Flatten it.") from None
    except HydraException as error:
        raise _unreadable(line, error) from None


def line_of(override: Override) -> str:
    return override.input_line or ""


def spellings_of(overrides: Iterable[Override]) -> Spellings:
    spellings: Spellings = {}
    for override in overrides:
        for word in re.split(r"[\[\],\s]+", line_of(override).partition("=")[2]):
            note_spelling(spellings, override.key_or_group, word)
    return spellings


def _swept_values(override: Override) -> list[str]:
    typed = line_of(override).partition("=")[2]
    if re.fullmatch(r"[\w.+-]+(,[\w.+-]+)+", typed):  # Hydra would write each number anew
        return typed.split(",")
    try:
        return list(islice(override.sweep_string_iterator(), MAX_CASES + 1))
    except (HydraException, ValueError) as error:
        raise UserError(f"{line_of(override)} cannot be swept: {one_line(error)}") from None


def jobs_of(lines: Sequence[str], multirun: bool, options: Callable[[str], list[str]]) -> list[list[Override]]:
    """Each job's overrides. Of several for one key, the last counts. `options` lists a group's, for glob()."""
    choices: dict[str, list[str]] = {}
    for override in map(parse, lines):
        key = override.get_key_element()
        line = line_of(override)
        if not override.is_sweep_override():
            choices[key] = [line]
            continue
        if not multirun:
            raise UserError(f"{redact(line)} gives several values. Add --multirun, or quote it if it is one value.")
        if not override.is_discrete_sweep():
            raise UserError(f"{key} cannot be swept so. List its values, or put it under 'search:' in a sweep file.")
        if override.is_hydra_override():
            raise UserError(f"{key} cannot be swept so. List values of the study's own keys, or use range().")
        pattern = override.value()
        values = pattern.filter(options(key)) if isinstance(pattern, Glob) else _swept_values(override)
        if not values:
            raise UserError(f"{line} has no values. Give at least one.")
        choices[key] = [f"{key}={value}" for value in values]
    check_count(prod(map(len, choices.values())))
    return [list(map(parse, job)) for job in product(*choices.values())]
