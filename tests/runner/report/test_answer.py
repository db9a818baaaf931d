import re

import pytest
from studies import COSTS, kernels_by_size, saved

from benchmarks.simulated import simulated_study
from runner.analysis.ranking import rank
from runner.analysis.revisions import histories
from runner.report import console
from runner.report.answer.study import answer
from runner.report.overlay import labels, overlay
from runner.report.tables.cases import summary
from runner.report.tables.history import steps_grid


def texts(results):
    return [statement.text for statement in answer(results)]


def failed(case, reason):
    case.update(status="failed", reason=reason, total=None, phases={}, verified=False)
    del case["relative"]


def test_one_winner_across_sizes_is_one_statement():
    (text,) = texts(kernels_by_size())
    lead = re.fullmatch(
        r"Fastest: kernel=tuned, for all 14 values of depth; (.*) to (.*)× as fast as kernel=parallel.", text
    )
    assert [float(lead[1]), float(lead[2])] == pytest.approx([1.5, 1.5], rel=0.03)


def test_settings_that_swap_places_by_chance_are_one_tie():
    (text,) = texts(kernels_by_size(COSTS | {"parallel": 1}, sizes=6))
    assert re.match(r"Fastest: kernel=(tuned|parallel), for all 6 values of depth; tied with kernel=\w+ in \d", text)
    assert text.endswith("as fast as kernel=simd.")


def test_a_change_of_lead_says_where_each_wins():
    rows = [{"workload.depth": depth, "workload.kernel": kernel} for depth in range(1, 6) for kernel in "ab"]
    results = simulated_study(rows, lambda row: row["workload.depth"] if row["workload.kernel"] == "a" else 2.5, None)
    assert [text.split(";")[0] for text in texts(results)] == [
        "Fastest: kernel=b, for 3 of 5 values of depth (depth=3, depth=4, depth=5)",
        "Fastest: kernel=a, for 2 of 5 values of depth (depth=1, depth=2)",
    ]


@pytest.mark.parametrize(("processes", "standing"), [(1, "untested"), (5, "slower")])
def test_a_tie_needs_a_test(processes, standing, call, shell):
    results = kernels_by_size({"tuned": 1, "sequential": 30}, sizes=1, processes=processes)
    ((best, other),) = rank(results["cases"])
    assert (best.standing, other.standing, other.tied) == ("fastest", standing, False)
    assert ("may be chance" in texts(results)[0]) == (processes == 1)
    output = call("best", saved(shell.folder / "study", results))
    assert re.search(rf"kernel=sequential .* {standing}", output)
    assert "tie" not in output


def test_without_rivals_it_says_how_the_time_grows():
    results = simulated_study(
        [{"workload.heads": n} for n in (8, 1, 2)], lambda row: row["workload.heads"], "workload.heads"
    )
    growth = re.fullmatch(r"heads=8 takes (\S+)× \((\S+)–(\S+)×\) as long as heads=1, which takes .*", *texts(results))
    assert float(growth[2]) < float(growth[1]) < float(growth[3])
    assert float(growth[1]) == pytest.approx(8, rel=0.03)


def test_failures_come_first_and_a_cut_is_said():
    results = kernels_by_size()
    for number, case in enumerate(results["cases"][1:40:5]):
        failed(case, f"reason {number}")
    found = answer(results)
    assert [statement.tone for statement in found] == ["bad", "bad", "bad", "aside", "good"]
    assert found[0].text == "qgan depth=1 kernel=sequential failed: reason 0"
    assert found[3].text.startswith("5 more reasons")


def test_a_step_after_untimed_revisions_names_them_all_and_blames_no_subject():
    results = simulated_study(
        [{"revision": name} for name in "abcde"], lambda row: 1 + (row["revision"] > "a"), "revision"
    )
    for case in results["cases"]:
        case["revision"] = {"subject": "Mend the build"}
    for case in results["cases"][1:3]:
        failed(case, "it cannot be built")
    step, aside = texts(results | {"not_loaded": ["run.sh"]})[1:]
    assert re.fullmatch(r"b, c or d is \d+% slower than a \(.*×\); b and c could not be timed.", step)
    assert "run.sh" in aside
    ((name, *_, subject),) = steps_grid(histories(results))[0].rows
    assert (re.findall("revision=(.)", name), subject) == (["b", "c", "d"], "b and c could not be timed")


def test_a_function_may_win_with_the_remark_that_it_has_no_check(call, tmp_path):
    results = kernels_by_size({"tuned": 1, "simd": 2}, sizes=1)
    for case in results["cases"]:
        case |= {"verified": False, "is_function": True}
    fastest, aside = texts(results)
    assert fastest.startswith("Fastest: qgan kernel=tuned")
    assert aside == "No check has verified these answers."
    assert aside in call("best", saved(tmp_path, results))


def test_an_overlay_tells_regressions_before_gains():
    after = kernels_by_size(COSTS | {"simd": 13.2, "sequential": 3}, sizes=2) | {"name": "new"}
    failed(after["cases"][-1], "it raised")
    found = [
        statement.text for statement in overlay([kernels_by_size(sizes=2) | {"name": "old"}, after], 0.05).answer()
    ]
    assert found[0] == "Broken in new: qgan depth=2 kernel=tuned; failed: it raised"
    assert all(
        re.match(r"Slower in new than in old: qgan depth=\d kernel=simd takes 6.60×", text) for text in found[1:3]
    )
    assert [text.split(":")[0] for text in found[3:5]] == ["Faster in new than in old"] * 2
    assert sum("it raised" in text for text in found) == 1


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["2026-03-04_10-00-01_qgan_by_heads", "2026-03-04_10-07-31_qgan_by_heads"], ["10:00:01", "10:07:31"]),
        (["2026-03-04_10-00-01_a", "2026-03-05_10-00-01_a"], ["2026-03-04 10:00:01", "2026-03-05 10:00:01"]),
        (["2026-03-04_10-00-01_a", "2026-03-04_10-00-01_a_2"], ["10:00:01 (1)", "10:00:01 (2)"]),
        (["before", "2026-03-04_10-00-01_a"], ["before", "10:00:01"]),
        (["x" * 50 + "_old", "x" * 50 + "_new"], ["xxxxxxxxxxxx…xxxxxxx_old", "xxxxxxxxxxxx…xxxxxxx_new"]),
    ],
)
def test_studies_get_short_distinct_labels(names, expected):
    assert labels([{"name": name} for name in names]) == expected


def test_the_main_jobs_table_fits_100_columns(capsys):
    rows = [{"workload.heads": heads} for heads in (1, 2, 4, 8)]
    console.show(summary(simulated_study(rows, lambda row: 1e-3 * row["workload.heads"], "workload.heads")))
    lines = capsys.readouterr().out.splitlines()
    assert {"forward", "backward", "relative", "verified"} <= set(lines[1].split())
    assert max(map(len, lines)) <= 100
