"""Refusing a key that applies to no case of a study, with a message that says what was probably meant."""

from omegaconf import DictConfig, OmegaConf

from runner.config.composer import Composer
from runner.config.derivation import has_key
from runner.config.drafts import PARTS
from runner.config.overrides import GROUPS, OPEN_MAPPING
from runner.study.axes import flatten
from runner.support.errors import UserError, suggest
from runner.worker.building import TARGET


class KeyUsage:
    """Keeps track of which keys of the command line and the sweep have applied to some case."""

    def __init__(self, composer: Composer) -> None:
        self._composer = composer
        self._has_applied: dict[str, bool] = {}
        self._existing_keys: set[str] = set()  # of the configs that lacked a key, to suggest from
        self._import_paths: list[str] = []  # the workloads that were named by their import path

    def applies(self, config: DictConfig, key: str) -> bool:
        """Whether this case's config has the key. The answer is remembered."""
        found = has_key(config, key)
        self._has_applied[key] = self._has_applied.get(key, False) or found
        if not found:
            self._existing_keys |= flatten(OmegaConf.to_container(config)).keys()  # type: ignore[arg-type]
        return found

    def note_import_path(self, workload: str) -> None:
        if workload not in self._import_paths:
            self._import_paths.append(workload)

    def refuse_unused(self) -> None:
        for key, has_applied in self._has_applied.items():
            if not has_applied:
                raise UserError(self._explain(key))

    def _explain(self, key: str) -> str:
        group, _, name = key.partition(".")
        if group == "search":
            return f"There is no key {key}. A search belongs to its sweep file; did you mean sweep.{key}?"
        if group == "workload" and self._import_paths:
            fields = self._fields_of_import_paths()
            cure = suggest(name, fields) if fields else "It has none; add one as an argument with a default."
            return f"{key} is not a field of {' or '.join(self._import_paths)}. {cure}"
        if group in PARTS:
            if key.startswith(f"{OPEN_MAPPING}."):
                name = name.partition(".")[0]
            if owners := self._options_with(group, name):
                return f"{key} applies to no case of this study. It needs {group}={' or '.join(owners)}."
        return f"There is no key {key}. {suggest(key, self._keys_near(key))}"

    def _fields_of_import_paths(self) -> set[str]:
        fields: set[str] = set()
        for workload in self._import_paths:
            fields.update(self._composer.imported(workload) or ())
        return fields - {TARGET}

    def _options_with(self, group: str, name: str) -> list[str]:
        """The options of a config group whose files have this key."""
        files = {option: self._composer.file(group, option) for option in self._composer.options(group)}
        return [option for option, file in files.items() if file and has_key(file.config, name)]

    def _keys_near(self, key: str) -> set[str]:
        """The keys in the same group or with the same ending. If there are none, the top-level keys."""
        group = key.partition(".")[0]
        known = {name for name in self._existing_keys if not name.startswith("sweep.") and not name.endswith(TARGET)}
        near = {name for name in known if name.startswith(f"{group}.") or name.endswith(f".{key}")}
        top_level = {name.split(".")[0] for name in known} | set(GROUPS)
        return near or top_level
