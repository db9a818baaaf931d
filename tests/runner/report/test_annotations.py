"""Scale bars, arrows, drawings and warnings, from what a workload returns to the page and the files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import saved, trainings

from runner.report.plots.annotations import arrow_field, scale_bar
from runner.study.pictures import encode_pictures
from workloads import Arrows, Drawing, Scaled

METRES = {"pm": 1e-12, "nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "m": 1}
GRID = np.mgrid[0:50:10, 0:80:10].reshape(2, -1).T


def metres(bar):
    number, unit = bar.text.split()
    return float(number) * METRES[unit]


@given(st.integers(8, 1500), st.floats(1e-10, 1e-4))
def test_a_scale_bar_is_as_long_as_it_says(width, pixel):
    (image,) = encode_pictures({"object": Scaled(np.ones((4, width)), (3 * pixel, pixel))})
    bar = scale_bar(image)
    assert 0.15 < bar.share <= 0.4001
    assert metres(bar) == pytest.approx(bar.share * width * pixel, rel=0.01)


def test_arrows_point_down_the_rows_and_are_magnified_as_stated():
    (moves,) = encode_pictures({"positions": Arrows(GRID, GRID + np.array([0.5, 0]), 1e-8)})
    field = arrow_field(moves)
    assert field.caption == "positions: moved 5 nm rms, 5 nm at most; drawn 20× as long"
    lengths = (field.strokes[:, 1] - field.strokes[:, 0]) * metres(field.bar) / field.bar.share
    assert lengths == pytest.approx(np.tile([0, 20 * 5e-9], (len(GRID), 1)), abs=1e-15)


@pytest.mark.parametrize("points", [GRID, GRID[:1], GRID[:3]])
def test_points_that_did_not_move_can_be_drawn(points):
    field = arrow_field(encode_pictures({"positions": Arrows(points, points)})[0])
    assert field.caption == "positions: none moved"
    assert ((field.strokes > 0) & (field.strokes < [1, field.aspect])).all()


@pytest.mark.parametrize(
    ("picture", "words"),
    [(Scaled(np.ones((2, 2)), 0), "positive"), (Arrows(GRID, GRID.T), r"use \(n, 2\)"), (Drawing("x"), "SVG")],
)
def test_bad_pictures_are_refused(picture, words):
    with pytest.raises(ValueError, match=words):
        encode_pictures({"mine": picture})


def test_the_report_has_them_all(call, tmp_path):
    study = trainings({0.1: [1.0]})
    sketch = Drawing('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    images = {"object": Scaled(np.eye(100) * 1j, 3e-8), "moves": Arrows(GRID, GRID + 0.1), "sketch": sketch}
    study["cases"][0] |= {"pictures": encode_pictures(images), "notes": ["It rose."], "warnings": ["It rose."]}
    assert "Warning for qgan numpy: It rose." in call("report", saved(tmp_path, study))
    page = (tmp_path / "report.html").read_text()
    assert page.count("</i>1 µm") == 2
    assert all(text in page for text in ('class="tone-warning"', "moves: moved 0.141 px", "data:image/svg+xml"))
    assert len([*tmp_path.glob("plots/drawing_sketch*.svg"), *tmp_path.glob("plots/pictures_*.png")]) == 2
