"""What goes into a paper: the tables of `best --format`, curves with a band, and PDF files."""

import json
import os
import re
import shutil
import subprocess
from statistics import fmean, stdev

import pytest
from helpers import QUIET
from hypothesis import given
from hypothesis import strategies as st
from studies import kernels_by_size, saved, trainings

from benchmarks.simulated import simulated_study
from runner.report.formats import as_markdown
from runner.report.page.shapes import panel_drawing
from runner.report.plots.gallery import gallery
from runner.report.tables.export import Estimate, ExportColumn, ExportRow, ExportTable

LOSSES = {0.01: [2.0, 2.2, 2.1], 0.1: [0.2, 0.22, 0.21], 0.3: [0.9, None, 1.1]}
LAB = """
def fit(rng, degree: int = 1):
    return {"misfit": 1 / degree + rng.random() / 100}

def ranked(rng, degree: int = 1):
    return fit(rng, degree)

ranked.presentation = {"headline": {"misfit": "minimize"}}
"""


def run_tool(name, *arguments, folder):
    if not shutil.which(name):
        assert not os.environ.get("LUMIBENCH_FULL_TESTS")
        pytest.skip(f"{name} is not on the PATH")
    done = subprocess.run([name, *arguments], cwd=folder, capture_output=True, errors="replace", check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def with_curves():
    study = trainings({0.1: [0.2, 0.22, 0.21], 0.3: [0.9, 1.0, 1.1]})
    for case in study["cases"]:
        case["curves"] = {"loss": [case["metrics"]["loss"] * (20 - step) for step in range(20)]}
    return study


def test_each_format_has_the_mean_and_the_standard_deviation(call, tmp_path):
    study = saved(tmp_path / "study", trainings(LOSSES))
    latex = call("best", study, "--format", "latex")
    assert latex.count(r"\begin{tabular}") == 1
    assert r"rate & seeds & loss $\downarrow$ & accuracy $\uparrow$ & floor & time" in latex
    rows = latex.split("\\midrule\n")[1].splitlines()
    assert rows[0].startswith(r"0.1 & 3 & $0.210 \pm 0.010$ & ")
    assert rows[1].startswith(r"0.3 & 2 of 3 & $1.00 \pm 0.14$ & ")
    assert "% Left out: 1 case" in latex
    assert "| 0.1 | 3 | 0.210 ± 0.010 |" in call("best", study, "--format", "markdown")

    best, second, _ = json.loads(call("best", study, "--format", "json"))
    assert best["params"] == {"workload.rate": 0.1}
    assert (best["standing"], best["overrides"]) == ("best", ["workload.rate=0.1"])
    assert best["values"]["loss"]["mean"] == pytest.approx(0.21)
    assert best["values"]["loss"]["std"] == pytest.approx(0.01)
    assert (second["seeds"], second["planned_seeds"]) == (2, 3)


def test_each_problem_has_a_table(call, tmp_path):
    study = saved(tmp_path / "study", kernels_by_size({"slow": 3, "quick": 1}, sizes=2))
    for flags in ([], ["--calls", "10"]):
        assert call("best", study, "--format", "latex", *flags).count(r"\begin{tabular}") == 2
        rows = json.loads(call("best", study, "--format", "json", *flags))
        assert [row["table"].split()[-1] for row in rows] == ["depth=1", "depth=1", "depth=2", "depth=2"]
        assert [row["setting"] for row in rows] == ["kernel=quick", "kernel=slow"] * 2
    assert rows[1]["values"]["time"]["mean"] == pytest.approx(3e-4, rel=0.1)


def test_a_race_over_seeds_has_one_table(call, tmp_path):
    cases = [{"workload.kernel": kernel, "seed": seed} for kernel in ("slow", "quick") for seed in range(3)]
    study = simulated_study(cases, lambda row: 3 if row["workload.kernel"] == "slow" else 1, "seed", processes=2)
    rows = json.loads(call("best", saved(tmp_path / "study", study), "--format", "json"))
    assert [(row["setting"], row["seeds"]) for row in rows] == [("kernel=quick", 3), ("kernel=slow", 3)]


@pytest.mark.parametrize(("function", "order"), [("fit", [1, 2]), ("ranked", [2, 1])])
def test_a_plain_function_over_seeds(call, shell, function, order):
    shell.write(f"paper_{function}.py", LAB)
    sweep = (f"workload=paper_{function}.{function}", "workload.degree=1,2", "seed=0,1")
    call("-m", *sweep, *QUIET[:2], "measure=once", "hydra.sweep.dir=study")
    rows = json.loads(call("best", "study", "--format", "json"))
    assert [row["params"]["workload.degree"] for row in rows] == order
    for row, degree in zip(rows, order, strict=True):
        cases = [case for case in shell.results()["cases"] if case["params"]["workload.degree"] == degree]
        values = [case["metrics"]["misfit"] for case in cases]
        assert row["values"]["misfit"]["mean"] == pytest.approx(fmean(values))
        assert row["values"]["misfit"]["std"] == pytest.approx(stdev(values))


@given(st.floats(1e-20, 1e20), st.floats(1e-4, 10), st.sampled_from([1, -1]))
def test_rounding_keeps_two_digits_of_the_standard_deviation(size, share, sign):
    row = ExportRow({"x": 1}, {"y": Estimate(sign * size, share * size, seeds=2)}, {})
    text = as_markdown([ExportTable("title", ["x"], [ExportColumn("y", False)], [row])], [])
    mean, std = map(float, re.search(r"(\S+) ± (\S+)", text).groups())
    assert std == pytest.approx(share * size, rel=0.051, abs=0)
    assert abs(mean - sign * size) <= 0.051 * share * size


@pytest.mark.slow
def test_the_latex_compiles_and_prints_the_names(call, tmp_path):
    names = ["a_b", "50%", "R&D", "[x]", "*$#{}", "\\~^<|>", "σΛ--µ"]
    study = trainings({name: [index + 1e-9, index + 2e-9] for index, name in enumerate(names)}, headline={})
    for case in study["cases"]:
        case["metrics"]["top_5%&up"] = case["metrics"]["loss"]
    table = call("best", saved(tmp_path / "study", study), "--metric", "top_5%&up", "--minimize", "--format", "latex")
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}\tiny"
    (tmp_path / "paper.tex").write_text(f"{preamble}\n{table}\n\\end{{document}}\n", encoding="utf-8")
    run_tool("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex", folder=tmp_path)
    printed = run_tool("pdftotext", "-layout", "paper.pdf", "-", folder=tmp_path)
    assert all(name in printed for name in ["5%&up", "50%", "R&D", "[x]", "*$#{}", "σΛ--"])


def test_curves_over_seeds_have_a_band_at_every_step():
    plot = next(plot for plot in gallery(with_curves()).plots if plot.name == "loss_curve")
    for step, mark in enumerate(plot.panels[0].lines[0].marks):
        assert mark.value == pytest.approx(0.21 * (20 - step))
        assert mark.interval[1] - mark.value == pytest.approx(4.303 * 0.01 / 3**0.5 * (20 - step), rel=1e-3)
    assert [stroke.kind for stroke in panel_drawing(plot, plot.panels[0]).strokes].count("band") == 2


@pytest.mark.slow
def test_each_plot_has_a_pdf_with_real_text_that_is_kept_up_to_date(call, tmp_path):
    study = with_curves()
    plots = saved(tmp_path / "study", study) / "plots"
    call("report", plots.parent, "--pdf")
    assert {path.stem for path in plots.glob("*.pdf")} == {path.stem for path in plots.glob("*.png")}
    assert "Type 3" not in run_tool("pdffonts", "loss_curve.pdf", folder=plots)
    words = run_tool("pdftotext", "-bbox", "loss_curve.pdf", "-", folder=plots)
    width = float(re.search(r'<page width="([\d.]+)"', words)[1])
    assert width == pytest.approx(3.3 * 72)
    boxes = re.findall(r'yMin="([\d.]+)" xMax="([\d.]+)" yMax="([\d.]+)"', words)
    assert all(float(right) < width and float(bottom) - float(top) >= 7 for top, right, bottom in boxes)
    assert ">rate=0.3<" in words

    shutil.copy(plots / "loss_curve.pdf", plots / "figure_1.pdf")
    for case in study["cases"]:
        case["curves"] = {}
        case["params"]["workload.rate"] += 7
    call("report", saved(plots.parent, study))
    assert (plots / "figure_1.pdf").exists()
    assert not (plots / "loss_curve.pdf").exists()
    assert "7.3" in run_tool("pdftotext", "loss.pdf", "-", folder=plots)
