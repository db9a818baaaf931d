"""Following docs/tutorial.md as a reader does: saving its files and running its commands. The tests use this too."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

TUTORIAL = Path(__file__).resolve().parents[1] / "docs" / "tutorial.md"
_GIT_IDENTITY = {f"GIT_{role}_{part}": "reader" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


class Step(NamedTuple):
    command: str
    printed: str
    seconds: float


def _serve_briefly(command: str, options: Mapping[str, Any]) -> str:
    """A server runs until it has printed its first link."""
    with subprocess.Popen(["bash", "-c", f"exec {command}"], stdout=subprocess.PIPE, **options) as server:
        try:
            for line in server.stdout or ():
                if re.search(r"http://127\.0\.0\.1:\d+/", line):
                    return line
        finally:
            server.terminate()
    raise RuntimeError(f"`{command}` printed no link.")


def _run(command: str, options: Mapping[str, Any]) -> str:
    done = subprocess.run(["bash", "-c", command], capture_output=True, check=False, **options)
    expected = 1 if command.endswith("# exits with 1") else 0
    if done.returncode != expected:
        raise RuntimeError(f"`{command}` exited with {done.returncode}.\n{done.stdout}{done.stderr}")
    return done.stdout


def follow(part: int, folder: Path, variables: Mapping[str, str]) -> Iterator[Step]:
    """Follow one part in this folder. `python` is this interpreter."""
    text = TUTORIAL.read_text().split("\n## Part ")[part]
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    options = {"cwd": folder, "env": {**os.environ, **_GIT_IDENTITY, "PATH": path, **variables}, "text": True}
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if named := re.match(r"# (\S+\.(py|yaml)|\.gitignore)\n", block):
            file = folder / named[1]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block)
        for command in block.splitlines() if language == "sh" else ():
            began = time.perf_counter()
            printed = _serve_briefly(command, options) if " ui " in command else _run(command, options)
            yield Step(command, printed, time.perf_counter() - began)
