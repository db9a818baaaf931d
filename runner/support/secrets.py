"""Secrets that workers need, but that no file may hold.

A plan holds a stand-in for each: a URI without its credentials, or `***NAME` for a variable. The real values
travel in one environment variable, which launchers pass on to their jobs.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from runner.support.redaction import HIDDEN, redact

_VARIABLE = "LUMIBENCH_SECRETS"
_SECRET_NAME = re.compile(r"pass|pwd|secret|token|credential|auth|key|cookie|session", re.IGNORECASE)
_TUNING_NAME = re.compile(r"(G?OMP|KMP|MKL|OPENBLAS|NUMBA|NPY|CUDA|CUPY|PYTORCH|TORCH|MALLOC|LD)_|PYTHON|\w*PATH$")
_PLAIN_VALUE = re.compile(r"[-+\d.,e ]{0,12}|[A-Za-z_-]{1,12}")


def is_secret(name: str, value: str) -> bool:
    """Whether a variable's value is withheld. Only what is plainly a setting, such as a number, is stored."""
    if _SECRET_NAME.search(name) or redact(value) != value:
        return True
    return not (_TUNING_NAME.match(name) or _PLAIN_VALUE.fullmatch(value) or os.path.exists(value))


def variable_stand_in(name: str) -> str:
    return f"{HIDDEN}{name}"


@contextmanager
def shared(secrets: Mapping[str, str]) -> Iterator[None]:
    """Make the real value of each stand-in known to this process and to those that it starts."""
    if secrets:
        os.environ[_VARIABLE] = json.dumps(dict(secrets))
    try:
        yield
    finally:
        os.environ.pop(_VARIABLE, None)


def _known() -> dict[str, str]:
    return json.loads(os.environ.get(_VARIABLE, "{}"))


def reveal(value: Any) -> Any:
    """The same value, with the real text for each stand-in."""
    if isinstance(value, dict):
        return {key: reveal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(reveal, value))
    if isinstance(value, str) and HIDDEN in value:
        return _known().get(value, value)
    return value


def conceal(text: str) -> str:
    """A worker's output without the secrets that it was given, or any URI's credentials."""
    for stand_in, secret in _known().items():
        if len(secret) > 3:  # a shorter one would be found in any text
            text = text.replace(secret, stand_in)
    return redact(text)


def conceal_in_file(log: Path) -> None:
    if _known():
        log.write_text(conceal(log.read_text(errors="replace")))
