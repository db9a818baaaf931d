"""Hydra's composition and override grammar, with its errors put shortly.

This is the one module, with source.py and the launcher, that reaches into Hydra 1.3's internals.
"""

import copy
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice, product
from math import prod
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from backends.base import install_line
from backends.machine import usable_cpus
from runner.config.source import TolerantSource
from runner.errors import UserError, suggest
from runner.paths import CONF
from runner.redaction import redact
from runner.settings import MAX_CASES

GROUPS = ("workload", "backend", "measure", "sweep")
_PLUGIN_LAUNCHERS = ("joblib", "submitit_slurm", "submitit_local")


def _thread_counts() -> list[int]:
    return sorted({2**i for i in range(usable_cpus().bit_length())} | {usable_cpus()})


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
    bare = re.fullmatch(r"(?!(null|true|false|inf|nan)$)([a-z_/][\w./-]*|\d+(x\d+)+)", value, re.ASCII | re.I)
    return value if bare else QuotedString(value, Quote.single).with_quotes()


@contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        causes = (str(cause).strip().split("\n\n")[0] for cause in (error, error.__cause__) if cause)
        lines = [line.strip() for cause in causes for line in cause.splitlines() if "object_type" not in line]
        raise UserError(redact(" ".join(lines[:5]))) from None


class Composer:
    def __init__(self, config_dirs: Sequence[str] = (), config_name: str | None = None) -> None:
        """Files in `config_dirs` win over the built-in ones of the same name."""
        version.setbase("1.3")
        SourcesRegistry.instance().register(TolerantSource)
        OmegaConf.register_new_resolver("thread_counts", _thread_counts, replace=True)
        search_path = create_config_search_path(f"folder://{CONF}")
        for folder in config_dirs:
            if not Path(folder).is_dir():
                raise UserError(f"The config folder {folder} does not exist. It should hold workload/ or sweep/.")
            search_path.prepend("command-line", f"folder://{Path(folder).resolve()}", SearchPathQuery("main"))
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2("lumibench", search_path)
        self.loader: Any = self.hydra.config_loader
        self.config_dirs, self.config_name = list(config_dirs), config_name or "config"
        self._parser = OverridesParser.create(config_loader=self.loader)
        self.parse, self.compose = cache(self._parse), cache(self._compose)
        self.options = cache(self.loader.get_group_options)

    def _parse(self, line: str) -> Override:
        key, sign, value = line.partition("=")
        if key.lstrip("+") in GROUPS and sign:
            line = f"{key.lstrip('+')}={'none' if value == 'null' else value}"
        try:
            return self._parser.parse_overrides([line])[0]
        except HydraException as error:
            if not sign or not re.fullmatch(r"[+~]*[\w./@-]+", key):
                raise UserError(
                    f"'{redact(line)}' is not an override. Write key=value, with no spaces around '='."
                ) from None
            cause = str(error).splitlines()[0]
            example = (
                f'"{key}={quoted(value)}"'
                if not re.search(r'["$`\\!]', value)
                else shlex.quote(f"{key}={quoted(value)}")
            )
            raise UserError(
                redact(f"Cannot read {line} ({cause}). Text with spaces, accents or signs needs quotes: {example}")
            ) from None

    def is_group(self, override: Override) -> bool:
        return not isinstance(override.value(), dict) and bool(self.options(override.key_or_group.replace(".", "_")))

    def jobs(self, lines: Sequence[str], multirun: bool) -> list[list[Override]]:
        """Each job's overrides. Of several for one key, the last counts."""
        choices: dict[str, list[str]] = {}
        for override in map(self.parse, lines):
            key, line = override.get_key_element(), override.input_line or ""
            if not override.is_sweep_override():
                choices[key] = [line]
            elif not multirun:
                raise UserError(f"{redact(line)} gives several values. Add --multirun, or quote it if it is one value.")
            elif override.is_hydra_override() or not override.is_discrete_sweep():
                raise UserError(f"{line} cannot be swept. List values of the study's own keys, or use range().")
            else:
                with short_errors():
                    choices[key] = [f"{key}={v}" for v in islice(override.sweep_string_iterator(), MAX_CASES + 1)]
                if not choices[key]:
                    raise UserError(f"{line} has no values. Give at least one.")
        check_count(prod(map(len, choices.values())))
        return [list(map(self.parse, job)) for job in product(*choices.values())]

    def _compose(self, lines: tuple[str, ...]) -> DictConfig:
        for override in filter(self.is_group, map(self.parse, lines)):
            group, name = override.key_or_group, override.value()
            if (
                isinstance(name, list)
                or override.is_delete()
                or self.loader.repository.config_exists(f"{group}/{name}")
            ):
                continue
            if group == "hydra/launcher" and name in _PLUGIN_LAUNCHERS:
                raise UserError(f"The launcher {name} is not installed. Run {install_line('launchers')}.")
            if not any(line.startswith("hydra.searchpath") for line in lines):
                raise UserError(f"There is no {group} '{name}'. {suggest(str(name), self.options(group))}")
        with short_errors():
            config = self.loader.load_configuration(self.config_name, list(lines), RunMode.RUN)
        if config.hydra.sweeper.get("params") or "BasicSweeper" not in config.hydra.sweeper._target_:
            raise UserError(
                "hydra.sweeper is not used here. Put the axes under 'cross:' in a sweep file, or on the command "
                "line with --multirun."
            )
        HydraConfig.instance().set_config(copy.deepcopy(config))
        return config

    def task_config(self, lines: tuple[str, ...]) -> DictConfig:
        """A copy that may be changed, without Hydra's own node."""
        config = self.compose(lines)
        task = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        OmegaConf.set_struct(task, True)
        return task

    @staticmethod
    def apply(config: DictConfig, overrides: list[Override]) -> None:
        with short_errors():
            ConfigLoaderImpl._apply_overrides_to_config(overrides, config)
