"""What to tell the user when the system refuses to read or write a file."""

import errno
import shlex
from pathlib import Path

from runner.support.errors import describe_os_error
from runner.support.paths import program, short

_FIRST_STEPS = {
    errno.ENOSPC: "Free some space",
    errno.EDQUOT: "Free some of your quota",
    errno.EFBIG: "Raise the limit on a file's size (ulimit -f)",
}


def _study_around(error: OSError) -> Path | None:
    """The folder of the study that the file belongs to, if its plan has been written."""
    from runner.study.folder import PLAN

    if not isinstance(error.filename, str):
        return None
    return next((folder for folder in Path(error.filename).resolve().parents if (folder / PLAN).is_file()), None)


def explain_os_error(error: OSError, command: str) -> str:
    """The cause, and for a lack of space the cure. `resume` helps only a study that has its plan."""
    cause = describe_os_error(error)
    if error.errno not in _FIRST_STEPS:
        return cause
    first_step = _FIRST_STEPS[error.errno]
    study = None if command == "report" else _study_around(error)
    if study is None:
        return f"{cause} {first_step}, then run the same command again."
    return f"{cause} Finished cases are safe. {first_step}, then run `{program()} resume {shlex.quote(short(study))}`."
