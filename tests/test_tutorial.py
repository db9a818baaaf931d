"""The tutorial's files and commands, in order, from an empty folder; and the reference, against the code."""

import json
import runpy
from importlib.util import find_spec

import pytest
from helpers import ROOT, needs_torch

from benchmarks.tutorial_steps import follow


def verdict_after(part, folder):
    """Follow a part, and return what its gate printed."""
    steps = follow(part, folder, {"PYTHONPATH": str(ROOT)})
    (verdict,) = [step.printed for step in steps if " gate " in step.command]
    return verdict


def means(folder, metric):
    return [row["metrics"][metric]["mean"] for row in json.loads((folder / "results.json").read_text())["replicates"]]


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    verdict = verdict_after(1, tmp_path)
    plain, weak, strong = means(tmp_path / "feedback", "unevenness")
    assert plain > weak > strong
    assert "Winner" in (tmp_path / "feedback/report.html").read_text()
    assert (tmp_path / "table.tex").read_text().count(r"\pm") >= 3
    assert list(tmp_path.glob("feedback/plots/*.pdf"))
    assert "slower" in verdict and "far_field (optics.py)" in verdict
    if not (find_spec("torch") and find_spec("perceval")):
        pytest.skip("the second part needs torch and Perceval")
    verdict = verdict_after(2, tmp_path)
    assert "Changed, but" not in verdict and "chip.train numpy" not in verdict
    assert means(tmp_path / "noise", "chance") == pytest.approx([0.375, 0.475], abs=0.01)
    assert list(tmp_path.glob("noise/plots/*.pdf"))


@needs_torch
def test_the_reference_is_that_of_the_code():
    written = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert written == (ROOT / "docs/reference.md").read_text(), "run `make reference`"
    assert "|  |" not in written, "something has no description"
