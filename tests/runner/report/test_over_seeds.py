"""What the report, `best` and `compare` say of simulated trainings."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import saved, trainings

from runner.analysis.quality import headline_rankings, unbeaten
from runner.report import console
from runner.report.answer.study import answer
from runner.report.files import tabulate
from runner.report.plots.gallery import gallery
from runner.report.tables.cases import summary
from runner.report.tables.seeds import over_seeds

LOSSES = {0.01: [2.0, 2.2, 2.1], 0.1: [0.2, 0.22, 0.21], 0.3: [0.9, 1.0, 1.1]}
SECONDS = {0.01: 3, 0.1: 2, 0.3: 1}


def texts(study):
    return [statement.text for statement in answer(study)]


def test_the_answer_leads_with_quality():
    loss, accuracy, trade_off = texts(trainings(LOSSES, SECONDS))
    assert loss == "Winner, with the lowest loss: rate=0.1 (0.210 ± 0.025); it beats rate=0.3 (1.00 ± 0.25)."
    assert accuracy.startswith("Highest accuracy: rate=0.1")
    assert "rate=0.1 in" in trade_off
    assert "rate=0.3 in" in trade_off
    assert "rate=0.01" not in trade_off


@pytest.mark.parametrize(
    ("losses", "words"),
    [
        ({0.1: [1.0, 2.0, 1.5], 0.2: [2.0, 1.0, 1.6]}, "more seeds are needed to tell it from rate=0.2"),
        ({0.1: [1.0], 0.2: [2.0]}, "with one seed, that may be chance"),
        ({0.1: [1.0, None, 1.1], 0.2: [9.0, 9.1, 9.2]}, "from 2 of 3 seeds"),
        ({0.1: [1.0, 1.2, 1.1]}, "reaches loss 1.10 ± 0.25"),
    ],
)
def test_the_answer_says_what_it_rests_on(losses, words):
    assert words in texts(trainings(losses))[0]


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(-9, 9)), min_size=1, max_size=8))
def test_the_front_is_what_nothing_beats_on_both(points):
    study = trainings({n: [float(p[1])] for n, p in enumerate(points)}, {n: p[0] for n, p in enumerate(points)})
    found = headline_rankings(study)[0]
    every = [(entry.setting.seconds, entry.mean["mean"]) for entry in found.entries]
    expected = [a for a in every if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in every)]
    assert [(entry.setting.seconds, entry.mean["mean"]) for entry in unbeaten(found)] == sorted(expected)


def test_summaries_are_added_to_the_rows():
    study = trainings(LOSSES)
    assert summary(study).headers[1:4] == ["loss ↓", "accuracy ↑", "floor"]
    assert [row[:3] for row in over_seeds(study)[0].rows][:2] == [
        ["rate=0.1", "3", "0.210 ± 0.025"],
        ["rate=0.3", "3", "1.00 ± 0.25"],
    ]
    rows = tabulate(study)[1]
    assert [row["metrics.loss"] for row in rows] == [loss for own in LOSSES.values() for loss in own]
    assert [row["replicates.loss.mean"] for row in rows[::3]] == pytest.approx([2.1, 0.21, 1.0])


def test_a_narrow_terminal_folds_no_number(monkeypatch, capsys):
    monkeypatch.setattr(console, "_console", lambda: console.Console(width=60))
    grid = over_seeds(trainings(LOSSES))[0]
    console.show(grid)
    shown = capsys.readouterr().out
    assert all(cell in shown for row in grid.rows for cell in row)


def test_plots_have_means_and_mark_the_front():
    study = trainings(LOSSES, SECONDS)
    for case in study["cases"]:
        case["curves"] = {"loss": [5.0, case["metrics"]["loss"]]}
        case["presentation"]["curves_against_time"] = ["loss"]
    shown = gallery(study).plots
    plots = {plot.name: plot.panels[0].lines for plot in shown}
    assert shown[0].name == "loss"
    assert [(mark.x, round(mark.value, 9)) for mark in plots["loss"][0].marks] == [(0.01, 2.1), (0.1, 0.21), (0.3, 1)]
    beaten, front = ([round(mark.value, 9) for mark in line.marks] for line in plots["loss_against_time"])
    assert (beaten, front) == ([2.1], [1, 0.21])
    ends = {line.label: line.marks[-1] for line in plots["loss_curve_by_time"]}
    assert ends["rate=0.1"].interval == pytest.approx([0.1852, 0.2348], abs=1e-4)
    assert ends["rate=0.01"].x / ends["rate=0.3"].x == pytest.approx(3, rel=0.05)


def test_best_ranks_by_any_metric(call, tmp_path):
    study = saved(tmp_path / "study", trainings(LOSSES, SECONDS))

    def winner(*flags):
        return call("best", study, *flags).split()[-1]

    assert winner() == winner("--metric", "accuracy") == "workload.rate=0.1"
    assert winner("--metric", "loss", "--maximize") == "workload.rate=0.01"
    assert winner("--metric", "time") == "workload.rate=0.3"
    assert "Did you mean loss? Choose from: accuracy, floor, loss, time." in call("best", study, "--metric=los", code=2)
    assert "Add --maximize or --minimize" in call("best", study, "--metric", "floor", code=2)
    assert "needs --metric" in call("best", study, "--minimize", code=2)


def test_compare_adds_means_and_keeps_its_exit_code(call, tmp_path):
    before = saved(tmp_path / "a", trainings(LOSSES))
    after = saved(tmp_path / "b", trainings(LOSSES | {0.1: [0.4, 0.45, 0.41]}))
    found = json.loads(call("compare", before, after, "--json"))
    assert len(found["cases"]) == 9
    assert [own["verdict"] for own in found["replicates"] if own["metric"] == "loss"] == ["same", "worse", "same"]
    assert "0.420 ± 0.066" in call("compare", before, after)
