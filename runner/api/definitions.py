"""Workloads that the caller gives as objects, and definitions that exist only in a notebook or a script."""

import argparse
import hashlib
import inspect
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml

from backends.files import cache_folder, write_atomically
from runner.study.folder import PLAN, folder_of
from runner.support.errors import UserError, one_line
from runner.worker.notebook import VARIABLE
from workloads.files.tables import decode_text


def _is_plain(value: object) -> bool:
    """Whether YAML can hold it."""
    if isinstance(value, list | tuple) and type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, int, float, bool)


def _import_path(workload: Callable[..., object]) -> str:
    name = getattr(workload, "__name__", "")
    module = getattr(workload, "__module__", "")
    if getattr(sys.modules.get(module), name, None) is not workload:
        kind = "class" if isinstance(workload, type) else "function"
        raise UserError(
            f"Workers cannot find the {kind} {getattr(workload, '__qualname__', workload)} as {module}.{name}. Define "
            "it at the top level of the notebook, the script or a module, and give its latest definition."
        )
    return f"{module}.{name}"


def _config_of(workload: type) -> list[str]:
    """Write a YAML file for the class, and return the arguments that choose it.

    Its cases are then named after the class, without its module. The file stays in the cache, since `resume` needs it.
    """
    name = workload.__name__
    fields: dict[str, object] = {"_target_": _import_path(workload)}
    for field in inspect.signature(workload).parameters.values():
        if field.default is field.empty and field.kind not in (field.VAR_POSITIONAL, field.VAR_KEYWORD):
            fields[field.name] = "???"
        elif _is_plain(field.default):
            fields[field.name] = field.default
    content = yaml.safe_dump(fields, sort_keys=False).encode()
    folder = cache_folder() / "classes" / hashlib.sha256(content).hexdigest()[:12]
    write_atomically(folder / "workload" / f"{name}.yaml", content)
    return ["--config-dir", str(folder), f"workload={name}"]


def as_words(arguments: Iterable[object]) -> list[str]:
    words = []
    for argument in arguments:
        if isinstance(argument, type):
            words += _config_of(argument)
        elif isinstance(argument, str | os.PathLike):
            words.append(os.fsdecode(argument))
        elif hasattr(argument, "prepare"):
            raise UserError(
                f"Give the class {type(argument).__name__} itself, and its values as 'workload.NAME=VALUE'."
            )
        elif callable(argument):
            words.append(f"workload={_import_path(argument)}")
        else:
            raise UserError(
                "runner.run takes the command line's words, each as its own argument, as in "
                f"runner.run('workload=qgan', 'sweep=heads'); got one of type {type(argument).__name__}."
            )
    return words


def _named_files(words: Sequence[str]) -> Iterator[Path]:
    """The config files that these words bring in, or the plan of the study that they resume."""
    if len(words) > 1 and words[0] == "resume":
        yield folder_of(Path(words[1])) / PLAN
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--config-dir", "-cd", "--config-path", "-cp", action="append", nargs="?", dest="folders")
    known, _ = parser.parse_known_args([word for word in words if word != "-c"])  # -c would be taken for -cd or -cp
    for folder in filter(None, known.folders or ()):
        for pattern in ("*.[yY]*[lL]", "*/*.[yY]*[lL]", "*/*/*.[yY]*[lL]"):
            yield from Path(folder).glob(pattern)


def _names_in_main(words: Sequence[str]) -> set[str]:
    texts = list(words)
    for path in _named_files(words):
        with suppress(OSError, ValueError):  # the study says what is wrong with it, if it needs it
            texts.append(decode_text(path.read_bytes()))
    return {name for text in texts for name in re.findall(r"\b__main__\.(\w+)", text)}


def _store(name: str, folder: Path) -> None:
    """Pickle a definition of `__main__`, or store why that fails.

    A failure is no error yet, since the name may come from a config file that this study does not use.
    """
    import cloudpickle

    try:
        (folder / f"{name}.pickle").write_bytes(cloudpickle.dumps(getattr(sys.modules["__main__"], name)))
    except Exception as error:
        (folder / f"{name}.fault").write_text(one_line(error), errors="replace")


@contextmanager
def pickled(words: Sequence[str]) -> Iterator[dict[str, str]]:
    """Pickle the definitions that the study names in `__main__`, and give the variable by which workers find them.

    The files lie in the working directory, which a cluster's nodes share, and only while the study runs.
    """
    names = [name for name in _names_in_main(words) if hasattr(sys.modules["__main__"], name)]
    if not names:
        yield {}
        return
    place = Path.cwd() if os.access(".", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix=".lumibench-", dir=place) as folder:
        for name in names:
            _store(name, Path(folder))
        yield {VARIABLE: folder}
