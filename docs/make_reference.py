"""Write docs/reference.md from the commands' parsers, the config files and the docstrings. `make reference` runs it."""

import argparse
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from runner.commands import COMMANDS
from runner.support.paths import CONF

PAGE = Path(__file__).with_name("reference.md")
PUBLIC_MODULES = ("runner", "workloads", "backends", "workloads.photonics.nn")
FOR_THE_WORKLOADS = ("bind", "from_reading")  # methods of the torch modules that only our own workloads call
INTRODUCTION = """\
# Reference

This page lists every command, config key and public Python name. `make reference` writes it from the code, and a test
fails when it is out of date. The [glossary](glossary.md) explains the terms.
"""
_KEY = re.compile(r"(?P<indent> *)(?P<key>[a-z]\w*):(?P<value>.*?)(?: # (?P<comment>.*))?")


def table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def parser_of(command: str) -> argparse.ArgumentParser:
    """The parser that would print the command's help."""
    with patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help, suppress(SystemExit):
        import_module(f"runner.commands.{command}").main(["--help"])
    return print_help.call_args.args[0]


def arguments_table(parser: argparse.ArgumentParser) -> str:
    rows = []
    for action in parser._actions:
        if action.dest == "help":
            continue
        value = "{" + ",".join(action.choices) + "}" if action.choices else str(action.metavar or action.dest.upper())
        words = [f"{option} {value}" if action.nargs != 0 else option for option in action.option_strings[:1]]
        names = [*words, *action.option_strings[1:]] or [value]
        rows.append([", ".join(f"`{name}`" for name in names), (action.help or "").replace("%%", "%")])
    return table(["Argument", "Meaning"], rows)


def commands() -> Iterator[str]:
    yield "## Commands\n"
    yield "`python -m runner` and `lumibench` are the same program. Without a command, it runs a study.\n"
    yield arguments_table(import_module("runner.commands.run")._parser())
    for command in COMMANDS:
        parser = parser_of(command)
        yield f"### {command}\n"
        yield f"{parser.description}\n"
        yield arguments_table(parser)


def keys_table(path: Path, prefix: str = "") -> str:
    """A row for each key of a YAML file that has a value, with its comment."""
    rows = []
    section = ""
    for line in path.read_text().splitlines():
        found = _KEY.fullmatch(line)
        if not found:
            continue
        if not found["indent"]:
            section = "" if found["value"].strip() else f"{found['key']}."
        if found["value"].strip() and section not in ("hydra.", "defaults."):
            key = prefix + section + found["key"]
            rows.append([f"`{key}`", f"`{found['value'].strip()}`", found["comment"] or ""])
    return table(["Key", "Default", "Meaning"], rows)


def config_keys() -> Iterator[str]:
    yield "## Config keys\n"
    yield "`workload`, `backend`, `measure` and `sweep` each name a file. [Configuration](configuration.md) has more.\n"
    yield keys_table(CONF / "config.yaml")
    yield "### measure=default\n"
    yield "The other [measures](measuring.md#time) have other values of the same keys.\n"
    yield keys_table(CONF / "measure" / "default.yaml", "measure.")
    for group in ("backend", "workload"):
        for path in sorted((CONF / group).glob("*.yaml")):
            yield f"### {group}={path.stem}\n"
            yield keys_table(path, f"{group}.")


def summary(item: Any) -> str:
    """The first paragraph of its own docstring."""
    text = inspect.cleandoc(item.__doc__ or "").partition("\n\n")[0]
    return " ".join(text.split())


def call(name: str, item: Any) -> str:
    """How it is called, without the annotations."""
    signature = inspect.signature(item)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return f"`{name}{inspect.Signature(parameters)}`"


def members(name: str, kind: type) -> Iterator[list[str]]:
    """The public methods and properties that have a docstring, also those from our own base classes."""
    owners = [owner for owner in kind.__mro__ if owner.__module__.partition(".")[0] in PUBLIC_MODULES]
    for member in dict.fromkeys(member for owner in owners for member in vars(owner)):
        item = getattr(kind, member, None)
        is_public = member == "__call__" or not (member.startswith("_") or member in FOR_THE_WORKLOADS)
        if is_public and isinstance(item, property) and item.__doc__:
            yield [f"`{name}.{member}`", summary(item)]
        elif is_public and inspect.isroutine(item) and item.__doc__:
            yield [call(f"{name}.{member}", item), summary(item)]


def rows_of(name: str, item: Any) -> Iterator[list[str]]:
    if inspect.isfunction(item):
        yield [call(name, item), summary(item)]
    elif inspect.isclass(item) and item.__module__.partition(".")[0] in PUBLIC_MODULES:
        is_made_by_users = not (issubclass(item, Exception | dict) or getattr(item, "_is_protocol", False))
        yield [call(name, item) if is_made_by_users else f"`{name}`", summary(item)]
        yield from members(name, item)


def python_names() -> Iterator[str]:
    yield "## Python\n"
    yield "`help(NAME)` shows each name's whole docstring.\n"
    for module in map(import_module, PUBLIC_MODULES):
        yield f"### {module.__name__}\n"
        yield table(
            ["Name", "Meaning"], [row for name in module.__all__ for row in rows_of(name, getattr(module, name))]
        )


def reference() -> str:
    with patch.object(sys, "argv", ["runner"]):
        return "\n".join([INTRODUCTION, *commands(), *config_keys(), *python_names()])


if __name__ == "__main__":
    PAGE.write_text(reference())
