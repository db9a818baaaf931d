"""How Hydra reads our YAML files and the user's: in any usual encoding, as .yaml or .yml, with short errors."""

from pathlib import Path

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.errors import UserError
from workloads.files.tables import decode_text

MAX_YAML_BYTES = 2**20
MAX_YAML_NODES = 200_000


def _count_nodes(node: yaml.Node | None, limit: int) -> int:
    """With aliases expanded, which is what makes a small file large. Stops at the limit."""
    pending, count = [node], 0
    while pending and count <= limit:
        count += 1
        if isinstance(current := pending.pop(), yaml.CollectionNode):
            pending += [part for item in current.value for part in (item if isinstance(item, tuple) else [item])]
    return count


def _parse(path: Path, text: str) -> DictConfig:
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        if _count_nodes(root, MAX_YAML_NODES) > MAX_YAML_NODES:
            raise UserError(f"{path} holds more than the limit of {MAX_YAML_NODES:,} values. Split it.")
        if root is not None and not isinstance(root, yaml.MappingNode):
            raise UserError(f"{path} must hold lines of the form 'key: value', with a space after the colon.")
        return OmegaConf.create(text)  # type: ignore[return-value]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        has_tab = "\t" in "".join(text.split("\n")[line : line + 1])
        problem = "YAML allows no tab here. Use spaces" if has_tab else f"{error.problem}. Mend the YAML there"
        raise UserError(f"{path}, line {line + 1}: {problem}.") from None
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"{path} is not valid YAML text: {str(error).splitlines()[0]}") from None


class TolerantSource(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "folder"

    def find(self, config_path: str) -> Path | None:
        stem = config_path.removesuffix(".yaml").removesuffix(".yml")
        candidates = (Path(self.path, stem + suffix) for suffix in (".yaml", ".yml", ".YAML", ".YML"))
        return next((path for path in candidates if path.is_file()), None)

    def is_config(self, config_path: str) -> bool:
        return self.find(config_path) is not None

    def load_config(self, config_path: str) -> ConfigResult:
        path = self.find(config_path) or Path(self.path, config_path)
        if path.stat().st_size > MAX_YAML_BYTES:
            raise UserError(f"{path} is larger than the limit of 1 MiB for a config file. Split it.")
        text = decode_text(path.read_bytes()).replace("\u00a0", " ")
        try:
            header = self._get_header_dict(text[:512])
        except ValueError as error:
            raise UserError(f"{path}: {error}. Write the header like '# @package _global_'.") from None
        return ConfigResult(self.provider, self.full_path(), _parse(path, text), header)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        entries = Path(self.path, config_path).iterdir()
        kinds = {entry: ObjectType.GROUP if entry.is_dir() else ObjectType.CONFIG for entry in entries}
        usable = (entry for entry in kinds if entry.is_dir() or entry.suffix.lower() in (".yaml", ".yml"))
        return sorted({entry.stem for entry in usable if results_filter in (None, kinds[entry])} - {"__pycache__"})
