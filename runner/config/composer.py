"""The bridge to Hydra: composing configs, calling its launchers, and shortening its errors.

This is the one module that reaches into Hydra's private parts, hence the pin to Hydra 1.3.
"""

import copy
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import OmegaConfBaseException

from backends.base import install_line
from backends.machine import usable_cpus
from runner.config.overrides import OPEN_MAPPING, line_of, parse, quoted
from runner.config.yaml_files import YamlFile, read_yaml
from runner.study.messages import Spellings
from runner.study.schema import Launcher, Params
from runner.support.errors import UserError, suggest
from runner.support.paths import CONF
from runner.support.redaction import redact

_PLUGIN_LAUNCHERS = ("joblib", "submitit_slurm", "submitit_local")
_NO_SWEEPERS = (
    "Hydra's sweepers are not used here. To search with Optuna, write a sweep file with a section 'search:', as in "
    "'search: {metric: time, trials: 20, space: {backend.threads: {low: 1, high: 8}}}', and name it with sweep=NAME. "
    "To list values, put them under 'cross:' in such a file, or on the command line with --multirun."
)
_SUFFIXES = (".yaml", ".yml", ".YAML", ".YML")


@contextmanager
def short_errors() -> Iterator[None]:
    """Turn an error of Hydra or OmegaConf into a `UserError` with its first few lines."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        causes = (str(cause).strip().split("\n\n")[0] for cause in (error, error.__cause__) if cause)
        lines = [line.strip() for cause in causes for line in cause.splitlines() if "object_type" not in line]
        raise UserError(redact(" ".join(lines[:5]))) from None


class _FolderSource(FileConfigSource):
    """Config files as .yaml or .yml, read by `read_yaml`."""

    spellings: ClassVar[dict[Path, Spellings]] = {}  # of each file that has been loaded

    @staticmethod
    def scheme() -> str:
        return "folder"

    def find(self, config_path: str) -> Path | None:
        stem = config_path.removesuffix(".yaml").removesuffix(".yml")
        candidates = (Path(self.path, stem + suffix) for suffix in _SUFFIXES)
        return next((path for path in candidates if path.is_file()), None)

    def is_config(self, config_path: str) -> bool:
        return self.find(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        path = self.find(config_path) or Path(self.path, config_path)
        file = read_yaml(path)
        self.spellings[path] = file.spellings
        try:
            header = self._get_header_dict(file.text[:512])
        except ValueError as error:
            raise UserError(f"{path}: {error}. Write the header like '# @package _global_'.") from None
        return ConfigResult(self.provider, self.full_path(), file.config, header)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names = set()
        for entry in Path(self.path, config_path).iterdir():
            kind = ObjectType.GROUP if entry.is_dir() else ObjectType.CONFIG
            is_usable = entry.is_dir() or entry.suffix in _SUFFIXES
            if is_usable and results_filter in (None, kind):
                names.add(entry.stem)
        return sorted(names - {"__pycache__"})


class _ImportedSource(ConfigSource):
    """The configs of workloads that were named by their import path."""

    nodes: ClassVar[dict[str, Params]] = {}  # by import path

    @staticmethod
    def scheme() -> str:
        return "imported"

    @staticmethod
    def _target_of(config_path: str) -> str:
        return config_path.removeprefix("workload/").removesuffix(".yaml")

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return False

    def is_config(self, config_path: str) -> bool:
        return config_path.startswith("workload/") and self._target_of(config_path) in self.nodes

    def load_config(self, config_path: str) -> ConfigResult:
        config = OmegaConf.create(self.nodes[self._target_of(config_path)])
        return ConfigResult(self.provider, self.full_path(), config, {"package": None})

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return []


def _as_literal(value: Any) -> Any:
    """Escape interpolations, so that a function's default such as "${HOME}" stays plain text."""
    if isinstance(value, dict):
        return {key: _as_literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_literal, value))
    return value.replace("${", r"\${") if isinstance(value, str) else value


def _thread_counts() -> list[int]:
    """The powers of two up to the number of usable cores, and that number itself."""
    return sorted({2**i for i in range(usable_cpus().bit_length())} | {usable_cpus()})


def _call_with_number(job: Callable[[int], None], _: DictConfig) -> None:
    job(HydraConfig.get().job.num)


class Composer:
    """Composes configs from the built-in files and the user's own folders."""

    def __init__(self, config_dirs: Sequence[str] = (), config_name: str | None = None) -> None:
        """Files in `config_dirs` win over the built-in ones of the same name."""
        version.setbase("1.3")
        SourcesRegistry.instance().register(_FolderSource)
        SourcesRegistry.instance().register(_ImportedSource)
        _FolderSource.spellings.clear()
        _ImportedSource.nodes.clear()
        OmegaConf.register_new_resolver("thread_counts", _thread_counts, replace=True)
        search_path = create_config_search_path(f"folder://{CONF}")
        for folder in config_dirs:
            if not Path(folder).is_dir():
                raise UserError(f"The config folder {folder} does not exist. It should hold workload/ or sweep/.")
            search_path.prepend("command-line", f"folder://{Path(folder).resolve()}", SearchPathQuery("main"))
        search_path.prepend("import-paths", "imported://", SearchPathQuery("schema"))
        GlobalHydra.instance().clear()
        self.hydra = Hydra.create_main_hydra2("lumibench", search_path)
        self.config_dirs = list(config_dirs)
        self.config_name = config_name or "config"
        self._loader: Any = self.hydra.config_loader
        self.compose = cache(self._compose)
        self.options: Callable[[str], list[str]] = cache(self._loader.get_group_options)
        # Gives the fields of a workload that is named by its import path. `allow_import_paths` sets it for planning.
        # A launcher needs no fields, so it keeps this default.
        self.defaults_of: Callable[[str], Params] = lambda target: {}

    def with_folders(self, config_dirs: Sequence[str]) -> "Composer":
        """A composer for other config folders. What this one has read so far stays known."""
        spellings = dict(_FolderSource.spellings)
        nodes = dict(_ImportedSource.nodes)
        other = Composer(config_dirs, self.config_name)
        _FolderSource.spellings |= spellings
        _ImportedSource.nodes |= nodes
        return other

    def is_group(self, override: Override) -> bool:
        """Whether the override chooses an option of a config group, as `backend=fftw` does."""
        if isinstance(override.value(), dict):
            return False
        return bool(self.options(override.key_or_group.replace(".", "_")))

    def is_structure(self, override: Override) -> bool:
        """Whether Hydra needs it to compose: it chooses a group's option, or sets one of Hydra's or a sweep's keys."""
        return self.is_group(override) or override.key_or_group.startswith(("hydra.", "sweep."))

    def path_of(self, group: str, name: str) -> Path | None:
        for source in self._loader.get_sources():
            path = source.find(f"{group}/{name}") if isinstance(source, _FolderSource) else None
            if path:
                return path
        return None

    def file(self, group: str, name: str) -> YamlFile | None:
        path = self.path_of(group, name)
        return read_yaml(path) if path else None

    def imported(self, workload: str) -> Params | None:
        """The config that stands for a workload's signature, if it was named by its import path."""
        return _ImportedSource.nodes.get(workload)

    @staticmethod
    def files_read() -> list[Path]:
        return list(_FolderSource.spellings)

    @staticmethod
    def spellings() -> list[Spellings]:
        """The spellings of each file that has been composed so far, in the order of reading."""
        return list(_FolderSource.spellings.values())

    def _import_or_refuse(self, group: str, name: str) -> None:
        parts = name.split(".")
        is_import_path = len(parts) > 1 and all(map(str.isidentifier, parts)) and parts[-1] not in ("py", "yaml", "yml")
        if group == "workload" and is_import_path:
            _ImportedSource.nodes[name] = {"_target_": name, **_as_literal(self.defaults_of(name))}
            return
        message = f"There is no {group} '{name}'. {suggest(name, self.options(group))}"
        if group == "workload":
            message += " A function or a class of your own is named by its import path: lab.fit for fit in lab.py."
        raise UserError(message)

    def _refuse_unknown_options(self, lines: Sequence[str]) -> None:
        for override in filter(self.is_group, map(parse, lines)):
            group = override.key_or_group
            name = override.value()
            if isinstance(name, list) or override.is_delete():
                continue
            if self._loader.repository.config_exists(f"{group}/{name}"):
                continue
            if group == "hydra/launcher" and name in _PLUGIN_LAUNCHERS:
                raise UserError(f"The launcher {name} is not installed. Run {install_line('launchers')}.")
            if not any(line.startswith("hydra.searchpath") for line in lines):
                self._import_or_refuse(group, str(name))

    def _compose(self, lines: tuple[str, ...]) -> DictConfig:
        if any(re.match(r"\+*hydra[./]sweeper(?!=basic$|\.max_batch_size=)", line) for line in lines):
            raise UserError(_NO_SWEEPERS)
        self._refuse_unknown_options(lines)
        words = [line_of(parse(line)) for line in lines]  # so that a name such as 0.5 is in quotes
        try:
            with short_errors():
                config = self._loader.load_configuration(self.config_name, words, RunMode.RUN)
        except UserError as error:
            if "hydra/sweeper" in str(error):  # a config file names a sweeper that is not installed
                raise UserError(_NO_SWEEPERS) from None
            raise
        if config.hydra.sweeper.get("params") or "BasicSweeper" not in config.hydra.sweeper._target_:
            raise UserError(_NO_SWEEPERS)
        HydraConfig.instance().set_config(copy.deepcopy(config))
        return config

    def task_config(self, lines: tuple[str, ...]) -> DictConfig:
        """A copy of the composed config that may be changed. It leaves out Hydra's own node."""
        config = self.compose(lines)
        task = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        OmegaConf.set_struct(task, True)
        mapping = OmegaConf.select(task, OPEN_MAPPING, throw_on_resolution_failure=False)
        if OmegaConf.is_dict(mapping):
            OmegaConf.set_struct(mapping, False)
        return task

    @staticmethod
    def apply(config: DictConfig, overrides: list[Override]) -> None:
        with short_errors():
            ConfigLoaderImpl._apply_overrides_to_config(overrides, config)

    def launcher(self, lines: Sequence[str]) -> Launcher | None:
        """The launcher's settings, or None for Hydra's basic one, with which the runner runs the cases itself."""
        node = self.compose(tuple(lines)).hydra.launcher
        with short_errors():
            settings: Any = OmegaConf.to_container(node, resolve=True)
        return None if settings["_target_"].endswith(".BasicLauncher") else settings

    def launch(self, lines: Sequence[str], job: Callable[[int], None], count: int, folder: Path, logs: Path) -> None:
        """Have the launcher call `job` with each number below `count`, and wait for it."""
        config = self.compose((*lines, f"hydra.sweep.dir={quoted(str(folder))}", "hydra.job.chdir=false"))
        with flag_override(config, "readonly", False):
            config.hydra.job.env_set = {}  # cases have their own variables, and a launcher may write its config down
            if "submitit_folder" in config.hydra.launcher:
                config.hydra.launcher.submitit_folder = str(logs / "%j")
        HydraConfig.instance().set_config(copy.deepcopy(config))
        launcher = Plugins.instance().instantiate_launcher(
            hydra_context=HydraContext(self._loader, Callbacks()),
            task_function=partial(_call_with_number, job),
            config=config,
        )
        for result in launcher.launch([[] for _ in range(count)], initial_job_idx=0):
            result.return_value  # noqa: B018  (raises what the job raised)
