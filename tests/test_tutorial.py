"""The tutorial's files and commands, in order, from an empty folder; and the reference, against the code."""

import json
import os
import re
import runpy
import subprocess
import sys
from importlib.util import find_spec

import pytest
from helpers import ROOT, needs_torch

GIT_IDENTITY = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


def serve_briefly(line, options):
    """A server runs until it has printed its links."""
    with subprocess.Popen(["bash", "-c", f"exec {line}"], stdout=subprocess.PIPE, **options) as server:
        try:
            assert any("http://127.0.0.1" in printed for printed in server.stdout)
        finally:
            server.terminate()


def follow(text, folder):
    """Returns what each command has printed."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    options = {"cwd": folder, "env": os.environ | GIT_IDENTITY | {"PATH": path, "PYTHONPATH": str(ROOT)}, "text": True}
    printed = []
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if named := re.match(r"# (\S+\.(py|yaml))\n", block):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(block)
        for line in block.splitlines() if language == "sh" else ():
            if " ui " in line:
                serve_briefly(line, options)
                continue
            done = subprocess.run(["bash", "-c", line], capture_output=True, check=False, **options)
            assert done.returncode == line.endswith("# exits with 1"), line + done.stdout + done.stderr
            printed.append(done.stdout)
    return printed


def means(folder, metric):
    return [row["metrics"][metric]["mean"] for row in json.loads((folder / "results.json").read_text())["replicates"]]


def part(number):
    return (ROOT / "docs/tutorial.md").read_text().split("\n## Part ")[number]


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    *_, verdict = follow(part(1), tmp_path)
    plain, weak, strong = means(tmp_path / "feedback", "unevenness")
    assert plain > weak > strong
    assert (tmp_path / "table.tex").read_text().count(r"\pm") >= 3
    assert list(tmp_path.glob("feedback/plots/*.pdf"))
    assert "slower" in verdict and "far_field (optics.py)" in verdict
    if not (find_spec("torch") and find_spec("perceval")):
        pytest.skip("the second part needs torch and Perceval")
    follow(part(2), tmp_path)
    assert means(tmp_path / "noise", "chance") == pytest.approx([0.375, 0.475], abs=0.01)
    assert list(tmp_path.glob("noise/plots/*.pdf"))


@needs_torch
def test_the_reference_is_that_of_the_code():
    written = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert written == (ROOT / "docs/reference.md").read_text(), "run `make reference`"
    assert "|  |" not in written, "something has no description"
