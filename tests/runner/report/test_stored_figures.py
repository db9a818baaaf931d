"""One declaration puts a figure everywhere, and the runner knows a workload's fields only as they are declared."""

import re

import pytest
from helpers import ROOT
from studies import kernels_by_size

from benchmarks.simulated import simulated_study
from runner.analysis import stored_figures
from runner.analysis.comparison import compare
from runner.report.files import tabulate
from runner.report.page.render import write_page
from runner.report.plots.gallery import gallery
from runner.report.tables.cases import memory, summary
from runner.tracking import description
from runner.tracking.content import case_points
from runner.tracking.curves import study_curves


@pytest.fixture
def the_manuals_figure():
    (declaration,) = re.findall(r"(?ms)^StoredFigure\(.*?^\)", (ROOT / "docs/results.md").read_text())
    stored_figures.FIGURES.append(eval(declaration, vars(stored_figures)))
    yield
    stored_figures.FIGURES.pop()


def test_the_manuals_declaration_reaches_the_tables_the_csv_the_page_and_mlflow(the_manuals_figure, tmp_path):
    results = kernels_by_size({"tuned": 1}, sizes=2)
    for case, cores in zip(results["cases"], (1.5, 2.5), strict=True):
        case["metrics"] = {"busy_cores": cores}

    grid = summary(results)
    assert [row[grid.headers.index("busy cores")] for row in grid.rows] == ["1.50", "2.50"]
    columns, rows = tabulate(results)
    assert ([row["busy_cores"] for row in rows], "metrics.busy_cores" in columns) == ([1.5, 2.5], False)
    write_page(tmp_path / "report.html", results, gallery(results))
    assert all(text in (tmp_path / "report.html").read_text() for text in ('data-plot="busy_cores"', ">busy cores<"))
    assert [point for point in case_points(results["cases"][0]) if "cores" in point.key] == [("cores/busy", 1.5, 0)]
    assert ("cores/busy by depth", 2.5, 2) in study_curves(
        results, [case["params"] for case in results["cases"]]
    ).points
    assert "busy cores" in description.of_study(results, [])


def test_what_a_gpus_meter_adds_needs_no_declaration():
    results = kernels_by_size({"tuned": 1}, sizes=1)
    (case,) = results["cases"]
    case["memory"] = case["memory"] | {"reserved_bytes": 3 * 2**20}
    (grid,) = memory(results)
    assert grid.rows[0][grid.headers.index("reserved")] == "3.00 MiB"
    assert tabulate(results)[1][0]["reserved_bytes"] == 3 * 2**20
    assert ("memory_mib/reserved", 3, 0) in case_points(case)


@pytest.mark.parametrize(
    ("presentation", "params", "expected"),
    [
        ({}, {"workload.dtype": "float64"}, {"nmse": "worse"}),
        ({}, {"workload.dtype": "float32"}, {"nmse": "same"}),
        ({"error_metrics": ["drift"]}, {"workload.dtype": "float64"}, {"drift": "worse"}),
        ({"error_metrics": []}, {"workload.dtype": "float64"}, {}),
        ({"precision_field": "bits"}, {"workload.bits": "float32", "workload.dtype": "float64"}, {"nmse": "same"}),
    ],
)
def test_errors_and_their_rounding_are_as_declared(presentation, params, expected):
    def study(error):
        results = simulated_study([params], lambda row: 1, None)
        results["cases"][0] |= {"presentation": presentation, "metrics": {"nmse": error, "drift": error}}
        return results

    (finding,) = compare(study(1e-8), study(3e-8), 0.05)
    assert {name: change["verdict"] for name, change in finding.accuracy.items()} == expected


@pytest.mark.parametrize(
    ("field", "presentation", "is_drawn"),
    [("planner", {}, True), ("effort", {}, False), ("effort", {"planner_field": "effort"}, True)],
)
def test_the_payoff_of_planning_is_drawn_over_the_declared_field(field, presentation, is_drawn):
    results = simulated_study([{f"backend.{field}": name} for name in ("low", "high")], lambda row: 1, None)
    for case, costs in zip(results["cases"], [(0, 0.5), (10, 0.25)], strict=True):
        metrics = dict(zip(("planning_s", "time_per_iteration_s"), costs, strict=True))
        case |= {"presentation": presentation, "metrics": metrics}
    labels = [plot.panels[0].lines[0].label for plot in gallery(results).plots if plot.name == "planner_payoff"]
    assert labels == ([f"{field}=high: after 40"] if is_drawn else [])
