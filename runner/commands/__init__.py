"""One module for each command, each with `main(arguments) -> exit code`."""

import argparse
from typing import NoReturn

from runner.errors import UserError
from runner.paths import program


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(prog=f"{program()} {command}".strip(), description=description)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")

    def add_config_dir(self) -> None:
        text = "a folder with your own workload/, backend/ or sweep/ files"
        self.add_argument("--config-dir", "-cd", action="append", default=[], metavar="DIR", help=text)

    def add_tracking_uri(self) -> None:
        self.add_argument("--tracking-uri", metavar="URI", help="the MLflow store, if it is not the default one")
