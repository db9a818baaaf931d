"""The child process that runs a study for `runner.run`.

Its one argument is a file that holds the command line. It overwrites that file with its reply.
"""

import json
import sys
from pathlib import Path

from runner.commands import COMMANDS, run
from runner.commands.system_errors import explain_os_error
from runner.study.exchange import Reply
from runner.study.folder import StudyFolder
from runner.support.errors import UserError, interruptible
from runner.support.lifeline import die_with_parent
from runner.support.paths import program, refuse_shadows
from runner.support.startup import restart_if_optimised
from runner.worker import notebook


def _study_of(words: list[str]) -> StudyFolder | None:
    refuse_shadows()
    first = words[0] if words else ""
    if first == "resume":
        from runner.commands.resume import resumed

        return resumed(words[1:])[0]
    if first in COMMANDS:
        raise UserError(f"runner.run starts or resumes a study. Run `{program()} {first}` in a shell.")
    return run.study_of(words)


def _reply(words: list[str]) -> Reply:
    try:
        study = _study_of(words)
    except UserError as error:
        return Reply(folder=None, error=str(error))
    except OSError as error:
        return Reply(folder=None, error=explain_os_error(error, command="run"))
    except SystemExit:  # argparse has printed its help
        study = None
    return Reply(folder=str(study.folder) if study else None, error=None)


def main() -> None:
    restart_if_optimised()
    die_with_parent()
    notebook.attach()
    exchange = Path(sys.argv[1])
    try:
        with interruptible():
            words = json.loads(exchange.read_bytes())
            exchange.write_text(json.dumps(_reply(words)))
    except KeyboardInterrupt as interruption:
        sys.exit(getattr(interruption, "exit_code", 130))
