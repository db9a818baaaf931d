"""The entry point: picks the command, and turns the user's faults into short messages."""

import atexit
import errno
import gc
import os
import sys
from importlib import import_module

from runner.commands import COMMANDS
from runner.commands.usage import asks_for_help, usage
from runner.support.errors import UserError, describe_os_error, interruptible, suggest
from runner.support.paths import program, refuse_shadows


def _dispatch(arguments: list[str]) -> int:
    refuse_shadows()
    first = arguments[0] if arguments else ""
    if first in COMMANDS:
        return import_module(f"runner.commands.{first}").main(arguments[1:])
    if first.isalpha():
        raise UserError(
            f"'{first}' is not a command, nor an override like workload={first}. {suggest(first, COMMANDS)}"
        )
    if asks_for_help(arguments):
        print(usage())
        return 0
    return import_module("runner.commands.run").main(arguments)


def main(arguments: list[str] | None = None) -> int:
    atexit.register(gc.freeze)  # or Python would search all that the libraries hold for cycles, only to exit
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        with interruptible():
            return _dispatch(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt as interruption:
        print("Interrupted.", file=sys.stderr)
        return getattr(interruption, "exit_code", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except UserError as error:
        message = str(error)
    except OSError as error:
        message = describe_os_error(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            message += f" Finished cases are safe. Free some space, then run `{program()} resume` on the study."
    print(f"error: {message}", file=sys.stderr)
    return 2
