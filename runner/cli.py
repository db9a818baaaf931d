"""The entry point: picks the command, and turns the user's faults into short messages."""

import atexit
import gc
import os
import sys
from importlib import import_module
from pathlib import Path

from runner.commands import COMMANDS
from runner.commands.system_errors import explain_os_error
from runner.commands.usage import asks_for_help, usage
from runner.support.errors import UserError, interruptible, suggest
from runner.support.garbage import importing
from runner.support.paths import refuse_shadows
from runner.support.startup import restart_if_optimised
from runner.support.text import printable


def _dispatch(arguments: list[str]) -> int:
    refuse_shadows()
    first = arguments[0] if arguments else ""
    if first in COMMANDS:
        with importing():
            command = import_module(f"runner.commands.{first}")
        return command.main(arguments[1:])
    if first.isalpha():
        raise UserError(
            f"'{first}' is not a command, nor an override like workload={first}. {suggest(first, COMMANDS)}"
        )
    if asks_for_help(arguments):
        print(usage())
        return 0
    return import_module("runner.commands.run").main(arguments)


def main(arguments: list[str] | None = None) -> int:
    if arguments is None:
        if Path(sys.argv[0]).name in ("lumibench", "__main__.py"):  # another script must not run twice
            restart_if_optimised()
        arguments = sys.argv[1:]
    atexit.register(gc.freeze)  # or Python would search all that the libraries hold for cycles, only to exit
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        with interruptible():
            return _dispatch(arguments)
    except KeyboardInterrupt as interruption:
        print("Interrupted.", file=sys.stderr)
        return getattr(interruption, "exit_code", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except UserError as error:
        message = str(error)
    except OSError as error:
        message = explain_os_error(error, command=arguments[0] if arguments else "")
    print(f"error: {printable(message)}", file=sys.stderr)
    return 2
