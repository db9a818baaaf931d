"""Reading every option of the config groups quickly, for `list`."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from omegaconf import DictConfig, OmegaConf

from runner.config.composer import Composer
from runner.config.overrides import GROUPS
from runner.support.paths import CONF


class Catalogue(Composer):
    """A composer that is quick for a single choice, such as `("sweep=heads",)`.

    Hydra takes over a tenth of a second for each. So where an option's file can only fill its own group, its content
    is put into a config, beside the defaults that it may refer to. Any other option is left to Hydra.
    """

    def __init__(self, config_dirs: Sequence[str]) -> None:
        super().__init__(config_dirs)
        self._by_hydra = self.compose
        self.file = cache(self.file)  # type: ignore[method-assign]
        self.compose = cache(self._with_choice)
        self._default = self._default_config()

    def _default_config(self) -> dict[str, Any] | None:
        """None if the user's own primary config, or one of its default options, may change the other options."""
        primary = self.file(".", self.config_name)
        if primary is None or primary.text != (CONF / "config.yaml").read_text():
            return None
        config: Any = OmegaConf.to_container(primary.config)
        for choice in config.pop("defaults"):
            for group in GROUPS:
                if isinstance(choice, dict) and group in choice:
                    config[group] = self._content(group, choice[group])
        del config["hydra"]
        return None if any(config[group] is None for group in GROUPS) else config

    def _content(self, group: str, name: str, including: tuple[str, ...] = ()) -> Any:
        """The file's values, over those of the options that it builds on. None if it does anything more."""
        file = self.file(group, name)
        if file is None or "@package" in file.text or "${hydra" in file.text or name in including:
            return None
        content: Any = OmegaConf.to_container(file.config)
        defaults = content.pop("defaults", None)
        if defaults is None:
            return content
        if not isinstance(defaults, list) or defaults[-1:] != ["_self_"]:
            return None
        if not all(isinstance(base, str) and base.isidentifier() for base in defaults):
            return None
        bases = [self._content(group, base, (*including, name)) for base in defaults[:-1]]
        return None if None in bases else OmegaConf.to_container(OmegaConf.merge(*bases, content))

    def _with_choice(self, lines: tuple[str, ...]) -> DictConfig:
        if len(lines) != 1:
            return self._by_hydra(lines)
        group, _, name = lines[0].partition("=")
        content = self._content(group, name)
        if content is None or self._default is None:
            return self._by_hydra(lines)
        refers_to_others = "${" in str(content)
        others = self._default if refers_to_others else {}
        return OmegaConf.create(others | {group: content})
