"""The arguments that several commands take."""

import argparse
import re
from typing import NoReturn

from runner.support.errors import UserError, warn
from runner.support.paths import program


def parse_threshold(text: str) -> float:
    """Without a % sign, a number below 1 is a share, and any other is a percentage."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)(%?)", text.strip())
    if not match:
        raise UserError(f"--threshold {text} is not a share. Write it like 5% or 0.05.")
    number = float(match[1])
    has_sign = bool(match[2])
    share = number / 100 if has_sign or number >= 1 else number
    if not has_sign and 0.5 <= number <= 1:
        warn(f"--threshold {text} is read as {100 * share:g}%. Write a % sign to leave no doubt.")
    return share


class Parser(argparse.ArgumentParser):
    def __init__(self, command: str, description: str | None) -> None:
        super().__init__(prog=f"{program()} {command}".strip(), description=description)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")

    def add_config_dir(self) -> None:
        text = "a folder with your own workload/, backend/ or sweep/ files"
        self.add_argument("--config-dir", "-cd", action="append", default=[], metavar="DIR", help=text)

    def add_verdict_options(self) -> None:
        self.add_argument(
            "--threshold", default="5%", help="the smallest change that counts as a regression (default: 5%%)"
        )
        self.add_argument(
            "--format", choices=["table", "markdown", "json"], default="table", help="how to print the verdicts"
        )
        for name in ("markdown", "json"):
            self.add_argument(
                f"--{name}", dest="format", action="store_const", const=name, help=f"short for --format {name}"
            )
        self.add_argument(
            "--strict", action="store_true", help="also exit with 1 if a case is inconclusive or not comparable"
        )

    def add_tracking_uri(self) -> None:
        self.add_argument("--tracking-uri", metavar="URI", help="the MLflow store, if it is not the default one")
