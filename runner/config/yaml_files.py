"""Reading a config file as its author meant it, with short errors.

YAML 1.1 reads 010 as eight and 1:30 as ninety. Here the first is ten and the second is text.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from runner.config.spellings import note_spelling
from runner.study.messages import Spellings
from runner.support.errors import UserError
from workloads.files.tables import decode_text

MAX_BYTES = 2**20
MAX_NODES = 200_000
MAX_DEPTH = 30
_ZERO_PADDED = re.compile(r"[-+]?0\d[\d_]*")
_BASE_60 = re.compile(r"[-+]?\d[\d_]*(:[0-5]?\d)+(\.[\d_]*)?")


class YamlFile(NamedTuple):
    text: str
    config: DictConfig
    spellings: Spellings


def _too_deep(path: Path) -> UserError:
    return UserError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it.")


def _unquoted_values(path: Path, root: yaml.Node) -> Iterator[tuple[str, yaml.ScalarNode]]:
    """Each unquoted value, with its key. Aliases count towards the limits, since they can make a small file huge."""
    pending = [("", root, 0)]
    for _ in range(MAX_NODES):
        if not pending:
            return
        key, node, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise _too_deep(path)
        if isinstance(node, yaml.MappingNode):
            pending += [(str(name.value), value, depth + 1) for name, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            pending += [(key, item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.ScalarNode) and node.style is None:
            yield key, node
    raise UserError(f"{path} holds more than the limit of {MAX_NODES:,} values. Split it.")


def _parse(path: Path, text: str) -> YamlFile:
    root = yaml.compose(text, yaml.SafeLoader)
    if root is not None and not isinstance(root, yaml.MappingNode):
        raise UserError(f"{path} must hold lines of the form 'key: value', with a space after the colon.")
    spellings: Spellings = {}
    rewrites = {}  # the old and the new text of a value, by the place where it ends
    values = _unquoted_values(path, root) if root else ()
    for key, node in values:
        if _BASE_60.fullmatch(node.value):
            rewrites[node.end_mark.index] = node.value, f"'{node.value}'"
            continue
        if _ZERO_PADDED.fullmatch(node.value):
            rewrites[node.end_mark.index] = node.value, str(int(node.value.replace("_", "")))
        note_spelling(spellings, key, node.value)
    meant = text
    for end, (old, new) in sorted(rewrites.items(), reverse=True):
        meant = meant[: end - len(old)] + new + meant[end:]
    return YamlFile(text, OmegaConf.create(meant), spellings)  # type: ignore[arg-type]


def read_yaml(path: Path) -> YamlFile:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than the limit of 1 MiB for a config file. Split it.")
    text = decode_text(path.read_bytes()).replace("\u00a0", " ")
    try:
        return _parse(path, text)
    except RecursionError:
        raise _too_deep(path) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        has_tab = "\t" in "".join(text.split("\n")[line : line + 1])
        problem = "YAML allows no tab here. Use spaces" if has_tab else f"{error.problem}. Mend the YAML there"
        raise UserError(f"{path}, line {line + 1}: {problem}.") from None
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        raise UserError(f"{path} is not valid YAML text: {str(error).splitlines()[0]}") from None
