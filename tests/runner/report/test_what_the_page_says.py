"""The page says what was run, marks the winner, and has captions that are true."""

import numpy as np
import pytest
from helpers import MINE, QUIET, cpu_backend
from hypothesis import given
from hypothesis import strategies as st
from studies import kernels_by_size, saved, trainings

from benchmarks.simulated import simulated_study
from runner.analysis.verdicts import times_as_fast
from runner.report.answer.study import answer
from runner.report.conditions import conditions
from runner.report.overlay import overlay
from runner.report.page.render import write_page
from runner.report.plots.gallery import gallery
from runner.report.plots.pictures import picture_sheet
from runner.report.tables.cases import memory, page_summary, pivots, summary
from runner.report.wording import ROUGH_MEMORY, shorten
from runner.study.pictures import encode_pictures
from workloads import Captioned, Drawing
from workloads.photonics import Interferometer

SCREENS = {"phone": {"width": 390, "height": 740}, "desk": {"width": 1440, "height": 900}}
WIDE_DRAWING = '<svg xmlns="http://www.w3.org/2000/svg" width="1600" height="200"><text y="20">BS</text></svg>'
LATE_WINNER = """
import os

def train(rate: int = 1):
    if rate == 1 and not os.path.exists("mended"):
        raise RuntimeError("the winner fails at first")
    return {"loss": rate / 8}

train.presentation = {"measure": "once", "headline": {"loss": "minimize"}}
"""


def plots_of(study):
    return {plot.name: plot for plot in gallery(study).plots}


def scan(residual, floor=0.05, **fields):
    """One reconstruction, which ran once."""
    study = trainings({1: [residual]}, headline={"residual": "minimize", "residual_floor": None})
    (case,) = study["cases"]
    case["params"] |= {f"workload.{name}": value for name, value in fields.items()}
    case["metrics"] = {"residual": residual, "residual_floor": floor}
    case["curves"] = {"residual": [8.0, 4.0, residual]}
    case["presentation"]["curves_against_time"] = ["residual"]
    return study | {"axes": [], "x_axis": None}


def test_it_lists_what_is_fixed_what_varies_and_the_sizes():
    rows = [{"workload.modes": modes, "workload.solver": "auto", "workload.input": None} for modes in (6, 8)]
    study = simulated_study(rows, lambda row: 1, "workload.modes")
    for case, states in zip(study["cases"], (56, 1200), strict=True):
        case["metrics"] = {"states": states}
        case["presentation"] = {"size_metric": "states", "resolved": {"solver": "ep"}}
    said = dict(conditions(study))
    fixed = {f"{name}={study['cases'][0]['params'][f'workload.{name}']}" for name in ("batch", "space", "dtype")}
    assert fixed | {"qgan", "solver=ep"} <= set(said["Workload"])
    assert not any(item.startswith(("modes=", "input=")) for item in said["Workload"])
    assert said["Backend"][0] == "numpy"
    assert (said["Varied"], said["Size"]) == (["modes (6, 8)"], ["56 to 1,200 states"])
    table = page_summary(study, ranked=True)
    assert [row[table.headers.index("states")] for row in table.rows] == ["56", "1,200"]


@pytest.mark.parametrize(("modes", "which"), [(4, "All 6"), (16, "The 100 likeliest of 120")])
def test_the_interferometers_picture_says_what_it_shows(modes, which):
    workload = Interferometer(modes=modes, photons=2, batch=2, steps=3, kernel="reference")
    backend = cpu_backend()
    trial = workload.prepare(backend, np.random.default_rng(0))
    plot = picture_sheet({"pictures": encode_pictures(workload.images(trial, backend))}).lines
    assert plot.notes == [f"{which} outcomes of the batch's first row, after 3 steps of training."]
    assert plot.x_scale.title == "outcome, ranked by its target probability"
    target = [mark.value for mark in plot.panels[0].lines[0].marks]
    assert target == sorted(trial.target[0].tolist(), reverse=True)[:100]


def test_a_caption_needs_a_picture_with_one_axis():
    with pytest.raises(ValueError, match=r"use \(n,\)"):
        encode_pictures({"square": Captioned(np.eye(2), "A caption.")})


def test_the_table_along_the_sweep_marks_each_winner():
    rows = [{"workload.depth": depth, "workload.kernel": kernel} for depth in (1, 2) for kernel in "ab"]
    study = simulated_study(rows, lambda row: 1 if list(row.values()) in ([1, "a"], [2, "b"]) else 2, "workload.depth")
    for case in study["cases"]:
        case["metrics"] = {"cost": case["total"]["median_s"]}
        case["presentation"] = case["presentation"] | {"pivot": "cost"}
    (grid,) = pivots(study)
    assert [[cell.startswith("★") for cell in row[1:]] for row in grid.rows] == [[True, False], [False, True]]
    assert grid.numeric_columns() == [False, True, True]


def test_every_plot_of_a_residual_has_its_floor():
    both = overlay([scan(2.0, refine=[]) | {"name": "a"}, scan(1.0, refine=["probe"]) | {"name": "b"}], 0.05)
    plots = [plot for name, plot in plots_of(both.results).items() if name.startswith("residual")]
    assert len(plots) == 4
    for plot in plots:
        assert plot.floors == [0.05]
        assert plot.scale.low < 0.05
        assert "The dashed line is residual_floor, 0.0500." in plot.notes
    both.results["cases"][0]["metrics"]["residual_floor"] = 0.2
    assert plots_of(both.results)["residual_curve"].floors == [0.05, 0.2]


def test_rivals_share_a_colour_range_unless_one_has_diverged():
    study = trainings({1: [1.0], 2: [2.0], 3: [3.0]})
    for case, top in zip(study["cases"], (1, 2, 1e9), strict=True):
        case["pictures"] = encode_pictures({"object": top * np.eye(2)})
    assert [sheet.strips[0].high for sheet in gallery(study).sheets] == [2, 2, 1e9]
    study["cases"][1]["inputs"] = {"workload.input": "another file"}
    assert gallery(study).sheets[0].strips[0].high == 1


def test_an_overlay_of_different_problems_has_one_answer_by_the_folders_names(call, tmp_path):
    fixed = saved(tmp_path / "fixed", scan(2.0, refine=[]) | {"name": "2026-03-04_10-00-01_scan"})
    refined = saved(tmp_path / "refined", scan(1.0, refine=["probe"]) | {"name": "2026-03-04_10-07-31_scan"})
    printed = call("report", fixed, refined / "results.json", "--output", tmp_path)
    assert printed.startswith("Lowest residual: refined")
    assert 'fixed and refined solve different problems (workload.refine: [] → ["probe"])' in printed
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "could be compared" not in page
    assert "10:00:01" not in page


def test_a_gain_is_a_factor():
    assert [times_as_fast(ratio) for ratio in (0.502, 0.8, 0.1)] == ["twice as fast", "1.25× as fast", "10.0× as fast"]
    rows = [{"revision": name} for name in "ab"]
    study = simulated_study(rows, lambda row: 2 if row["revision"] == "a" else 1, "revision")
    assert answer(study)[0].text.startswith("b is twice as fast as a (")


@pytest.mark.parametrize(
    ("losses", "caption"),
    [
        ([1.0, 2.0, 3.0], ["Bars are 95% intervals."]),
        ([1.0, 1.001, 1.002], ["The dots hide their 95% intervals."]),
        ([1.0, 1.0, 1.0], []),
    ],
)
def test_a_caption_speaks_only_of_bars_that_can_be_seen(losses, caption):
    plots = plots_of(trainings({0.1: losses, 0.2: [2 * loss for loss in losses]}))
    for name in ("loss", "loss_against_time"):
        assert [note for note in plots[name].notes if "intervals" in note] == caption


def test_memory_under_once_is_marked_as_rough():
    for study, is_rough in ((scan(1.0), True), (kernels_by_size({"tuned": 1}, sizes=1), False)):
        plots = plots_of(study)
        assert (ROUGH_MEMORY in plots["memory"].notes) == is_rough
        assert (ROUGH_MEMORY in plots["memory_overview"].notes) == is_rough
        assert (ROUGH_MEMORY in memory(study)[0].note) == is_rough
        assert ("rough memory" in summary(study).headers) == is_rough
        assert any("roughly" in statement.text for statement in answer(study)) == is_rough


@pytest.mark.parametrize(
    ("sweep", "x"),
    [
        ("cross: {workload.space: [fock, unbunched], workload.batch: [1, 2]}", "workload.batch"),
        ("cross: {workload.space: [fock, unbunched], seed: [1, 2]}", "workload.space"),
        ("cross: {workload.space: [fock, unbunched], workload.batch: [1, 2]}\nx: workload.space", "workload.space"),
    ],
)
def test_a_numeric_axis_is_preferred(plan, shell, sweep, x):
    (shell.folder / "my_conf" / "sweep").mkdir(exist_ok=True)
    shell.write("my_conf/sweep/models.yaml", sweep)
    made = plan("workload=interferometer", "sweep=models")
    assert (made.plot_axis or made.x_axis) == x
    assert made.x_axis == "workload.space"  # MLflow's curves are named by it, as in the releases


@pytest.mark.parametrize(("values", "joined"), [(["a", "b"], False), ([1, 2], True), (["8x8", "16x16"], True)])
def test_categories_are_never_joined(values, joined):
    study = simulated_study([{"workload.model": value} for value in values], lambda row: 1, "workload.model")
    assert plots_of(study)["total_time"].panels[0].lines[0].joined == joined


@given(st.lists(st.floats(0, 1), min_size=2, max_size=6), st.integers(40, 80))
def test_a_short_name_keeps_each_value_with_its_key(values, most):
    pairs = [f"learning_rate_{index}={value}" for index, value in enumerate(values)]
    short = shorten(" ".join(["training", *pairs]), most)
    assert len(short) <= most
    assert set(short.split()) <= {"training", "…", *pairs}
    assert short.endswith(pairs[-1])


@pytest.mark.slow
@pytest.mark.parametrize("screen", SCREENS)
def test_what_a_workload_is_about_is_on_the_first_screen(page, tmp_path, screen):
    def opened(study):
        write_page(tmp_path / "report.html", study, gallery(study))
        page.goto((tmp_path / "report.html").as_uri())

    def is_on_screen(selector):
        box = page.locator(selector).first.bounding_box()
        return box["y"] + box["height"] <= SCREENS[screen]["height"]

    page.set_viewport_size(SCREENS[screen])
    circuit = kernels_by_size({"tuned": 1}, sizes=1, x=None)
    circuit["cases"][0] |= {"pictures": encode_pictures({"circuit": Drawing(WIDE_DRAWING)}), "curves": {}}
    opened(circuit)
    assert "dtype=float32" in page.locator("#conditions").inner_text()
    assert is_on_screen(".drawing img")
    assert page.locator(".drawing img").bounding_box()["width"] == 1600
    assert page.locator(".drawing .scroller").evaluate("box => { box.scrollLeft = 100; return box.scrollLeft }") == 100
    assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen]["width"]

    repeated_scan = scan(1.0)
    repeated_scan["cases"][0]["measure"]["once"] = False
    opened(repeated_scan)
    assert is_on_screen("[data-plot=residual_curve]")
    assert page.locator("header path.floor").count() == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "sweep",
    [
        "cross: {workload.rate: [3, 1, 2]}",
        "cross: {workload.rate: [3, 1], seed: [0, 1]}",
        "search: {metric: loss, direction: minimize, trials: 3, space: {workload.rate: [3, 1, 2]}}",
    ],
    ids=["one seed", "seeds", "search"],
)
def test_the_winner_and_its_score_come_first_after_a_resume(call, shell, page, sweep):
    shell.write("late_winner.py", LATE_WINNER)
    (shell.folder / "my_conf" / "sweep").mkdir(exist_ok=True)
    shell.write("my_conf/sweep/late.yaml", sweep)
    call(*MINE, "workload=late_winner.train", "sweep=late", *QUIET[:2], "hydra.run.dir=study", code=1)
    shell.write("mended", "")
    call("resume", "study")
    page.set_viewport_size(SCREENS["phone"])
    page.goto((shell.folder / "study" / "report.html").as_uri())
    first = page.locator("#answer li").first.inner_text()
    assert first.partition("rate=")[2].startswith("1")
    assert "0.125" in first
    assert "0.125" in page.locator("tbody tr").first.inner_text()
