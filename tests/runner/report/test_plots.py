import io
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import kernels_by_size, saved

from benchmarks.simulated import simulated_study
from runner.report.images.fonts import make_legible
from runner.report.images.layout import plot_figure
from runner.report.overlay import overlay
from runner.report.plots.gallery import gallery
from runner.report.plots.pictures import picture_sheet
from runner.report.plots.scales import number_axis, value_scale
from runner.study.pictures import encode_pictures

MAGNITUDES = st.floats(1e-30, 1e30)
VALUES = st.lists(st.one_of(MAGNITUDES, MAGNITUDES.map(lambda value: -value), st.just(0.0)), min_size=1, max_size=6)


def plots_of(results, several=None):
    return {plot.name: plot for plot in gallery(results, several).plots}


@given(st.one_of(VALUES, st.lists(MAGNITUDES, min_size=1, max_size=3)), st.sampled_from(["s", "B", "×", "", "J"]))
def test_a_scale_holds_its_values_in_order_and_has_ticks(values, unit):
    for scale in (value_scale(values, unit), number_axis(values, "x")):
        places = [scale.place(value) for value in sorted(values)]
        assert places == sorted(places)
        assert all(scale.low <= value <= scale.high for value in values if value)
        assert 1 <= len(scale.ticks(34)) <= len(scale.ticks()) <= 12


def test_fractions_lie_at_their_values():
    scale = number_axis([0, 0.1, 0.5], "damping")
    assert (scale.place(0.1) - scale.place(0)) / (scale.place(0.5) - scale.place(0)) == pytest.approx(0.2)


def test_32_lines_become_panels_and_none_is_lost():
    rows = [
        {"workload.depth": depth, "workload.batch": batch, "workload.heads": heads}
        for depth in (1, 2)
        for batch in range(8)
        for heads in range(4)
    ]
    plot = plots_of(simulated_study(rows, lambda row: 1, "workload.depth"))["total_time"]
    assert [panel.title for panel in plot.panels] == [f"heads={heads}" for heads in range(4)]
    assert all([line.label for line in panel.lines] == [f"batch={n}" for n in range(8)] for panel in plot.panels)


def test_a_cut_is_said_and_keeps_both_studies():
    several = overlay([kernels_by_size(x=None) | {"name": name} for name in ("old", "new")], 0.05)
    plots = plots_of(several.results, several)
    assert list(plots["total_time"].legend) == ["old", "new"]
    assert [len(row.marks) for row in plots["total_time"].rows] == [2] * 60
    assert all("of 70" in " ".join(plots[name].notes) for name in ("total_time", "comparison"))
    assert "relative_time" not in plots


def test_the_main_plot_is_the_ratio_only_where_it_is_sharper():
    assert gallery(kernels_by_size(sizes=2)).plots[0].name == "relative_time"
    assert gallery(kernels_by_size(sizes=2, processes=1)).plots[0].name == "total_time"


def test_memory_is_drawn_in_its_parts_and_zeros_are_not_drawn():
    results = kernels_by_size({"tuned": 1}, sizes=2)
    phases = {"forward": {"peak_bytes": 700}, "backward": {"peak_bytes": 900}}
    for case in results["cases"]:
        case["memory"] = {"setup_bytes": 500, "peak_bytes": 900, "peak_delta_bytes": 400, "phases": phases}
        case["metrics"] = {"error": 0.0, "gain": 2.0}
        case["presentation"] = {"plots": {"error": "", "gain": ""}}
    plots = plots_of(results)
    assert {"error", "gain"} & plots.keys() == {"gain"}
    assert {line.label: line.marks[0].value for line in plots["memory_overview"].panels[0].lines} == {
        "peak": 900,
        "after set-up": 500,
        "added by a call": 400,
        "peak in forward": 700,
        "peak in backward": 900,
    }


def test_pictures_are_shared_between_backends():
    rows = [{"workload.depth": depth, "backend": backend} for depth in range(12) for backend in ("numpy", "fftw")]
    shown = gallery(simulated_study(rows, lambda row: 1, "workload.depth"))
    assert sorted(sheet.case["params"]["backend"] for sheet in shown.sheets) == ["fftw"] * 6 + ["numpy"] * 6
    assert shown.sheet_notes[0].startswith("12 of 24 cases")


@pytest.mark.parametrize(("error", "dark"), [(0.01, True), (1, False)])
def test_a_small_difference_is_black(error, dark):
    true, noise = np.random.default_rng(0).normal(size=(2, 16, 32)).view(complex)
    images = {"recovered": true + error * noise, "true": true, "difference": np.abs(error * noise)}
    strip = picture_sheet({"pictures": encode_pictures(images)}).strips[-1]
    assert strip.images[0]["name"].startswith("difference")
    assert (strip.pixels(strip.images[0]).mean() < 5) == dark


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("x", [None, "workload.名前"])
def test_no_letter_is_drawn_as_a_box(x):
    """matplotlib warns of each letter that it has no glyph for."""
    results = simulated_study([{"workload.名前": name} for name in ("日本語", "かな")], lambda row: 1, x)
    figure = plot_figure(gallery(results).plots[0], "題")
    with pytest.raises(UserWarning, match="Glyph"):
        figure.savefig(io.BytesIO())
    make_legible(figure)
    figure.savefig(io.BytesIO())


@pytest.mark.parametrize("trouble", ["no case", "no time", "no finite value"])
def test_a_study_with_little_to_show_still_gets_its_page(trouble, call, shell):
    results = kernels_by_size({"tuned": 1}, sizes=2)
    for case in results["cases"]:
        case |= {"curves": {"loss": [None, None]}, "metrics": {"gain": None}, "pictures": []}
        case["presentation"] = {"plots": {"gain": ""}}
        if trouble == "no time":
            case |= {"status": "skipped", "reason": "there is no GPU", "total": None, "phases": {}}
            del case["relative"]
    if trouble == "no case":
        results["cases"] = []
    call("report", saved(shell.folder / "study", results))
    expected = {"no case": "2 not run", "no time": "skipped: there is no GPU", "no finite value": "depth=2 takes"}
    assert expected[trouble] in (shell.folder / "study" / "report.html").read_text()


@pytest.mark.slow
def test_a_reused_folder_loses_our_old_plots_and_nothing_else(call, shell):
    plots = shell.folder / "out" / "plots"
    call("report", saved(shell.folder / "a", kernels_by_size({"tuned": 1}, sizes=2)), "--output", "out")
    old = {path.name for path in plots.iterdir()}
    shutil.copy(plots / "relative_time.png", plots / "kept.png")
    (plots / "mine.svg").write_text("<svg/>")
    call("report", saved(shell.folder / "b", kernels_by_size({"tuned": 1}, sizes=1)), "--output", "out")
    new = {path.name for path in plots.iterdir()}
    assert old - new == {"relative_time.png", "relative_time.svg", *(f"pictures_qgan_depth_{n}.png" for n in (1, 2))}
    assert {"kept.png", "mine.svg", "total_time.png"} <= new
