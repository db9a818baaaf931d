import json
import shlex
import shutil
import signal

import pytest
from helpers import MINE, TESTS, Shell, child_runs, mlflow_client

from runner.search.searcher import with_first_trial

BOWL = (*MINE, "workload=bowl", "sweep=hunt")
BARE = ("tracking.enabled=false", "plots=false")
HUNT = "search:\n  metric: loss\n  trials: {}\n  space:\n    x: {{low: -5, high: 5}}\n"


def hunt(shell, text):
    shell.write("my_conf/sweep/hunt.yaml", text)


def calls(shell):
    return (shell.folder / "calls.log").read_text().splitlines()


def stored(shell):
    return json.loads((shell.folder / "study/plan.json").read_text())["summary"]["search"]


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A search that gets SIGKILL in its seventh trial, and is resumed."""
    shell = Shell(shutil.copytree(TESTS / "user", tmp_path_factory.mktemp("search") / "work"))
    env = {"LUMIBENCH_LOCK": str(shell.folder / "lock")}
    hunt(shell, HUNT.format(10))
    shell.write("kill_at", "7")
    with shell.started(*BOWL, *BARE, "hydra.run.dir=study", env=env) as process:
        shell.write("runner.pid", str(process.pid))
        assert process.wait(300) == -signal.SIGKILL, process.stdout.read()
    before = shell.results()
    return shell, before, shell.run("resume", "study", "tracking.enabled=true", "plots=true", env=env, code=1)


@pytest.mark.slow
def test_a_killed_search_repeats_no_finished_trial_and_finds_the_optimum(killed):
    shell, before, _ = killed
    results = shell.results()
    assert (len(before["cases"]), before["complete"], results["complete"]) == (6, False, True)
    assert "failed" in {case["status"] for case in before["cases"]}
    assert [case["attempt"] for case in results["cases"][:6]] == [case["attempt"] for case in before["cases"]]
    assert len(calls(shell)) == len(set(calls(shell))) == 10
    assert results["search"]["best"]["values"]["workload.x"] == pytest.approx(2, abs=0.3)


def test_the_trials_are_those_of_a_search_that_was_never_stopped(killed):
    from runner.search.sampling import next_point

    search = killed[0].results()["search"]
    for number, trial in enumerate(search["history"]):
        assert next_point({**search, "history": search["history"][:number]}, lambda values: True) == trial["values"]


def test_the_answer_is_in_the_terminal_the_page_and_mlflow(killed):
    shell, _, output = killed
    results = shell.results()
    best = results["search"]["best"]
    assert best["score"] == min(case["metrics"]["loss"] for case in results["cases"] if case["status"] == "ok")
    page = (shell.folder / "study/report.html").read_text()
    for text in (output, page):
        assert f"Best of 10 trials: trial {best['number']}, x={best['values']['workload.x']}" in text
        assert shlex.join(best["overrides"]) in text
    assert page.index('data-plot="search"') < page.index('data-plot="search_x"')
    client = mlflow_client(shell.folder)
    run = client.get_run(results["mlflow_run_id"])
    assert run.data.metrics["search/best loss"] == best["score"]
    assert len(child_runs(client, results)) == 10


@pytest.mark.slow
def test_replicates_bad_trials_and_running_the_best_again(shell, call, plan):
    hunt(
        shell,
        "search:\n  metric: gain\n  direction: maximise\n  space:\n    act: [raises, wrong, nan, good]\n"
        "cross:\n  seed: [0, 1]\n",
    )
    output = call(*BOWL, *BARE, "hydra.run.dir=study", code=1)
    results = shell.results()
    search, cases = results["search"], {case["id"]: case for case in results["cases"]}
    assert (search["ended"], len(search["history"]), len(cases)) == ("space", 4, 8)
    assert [trial["values"] for trial in search["history"] if trial["score"] is not None] == [{"workload.act": "good"}]
    first, second = (cases[key]["metrics"]["gain"] for key in search["best"]["cases"])
    assert first != second
    assert search["best"]["score"] == pytest.approx((first + second) / 2)
    assert "no point left to try" in output
    again = plan(*search["best"]["overrides"])
    assert [case["params"] for case in again.cases] == [cases[key]["params"] for key in search["best"]["cases"]]
    assert again.search is None


@pytest.mark.slow
def test_a_mistyped_metric_is_reported_after_the_first_trial(shell, call):
    hunt(shell, HUNT.format(30).replace("loss", "los\n  direction: minimize\n  parallel: 4"))
    assert "Did you mean loss?" in call(*BOWL, *BARE, "hydra.run.dir=study", code=2)
    assert len(calls(shell)) == 1
    shell.write("my_conf/workload/bowl.yaml", "_target_: bowl.Bowl\nx: 2\nrate: 0.5\ndepth: 2\nact: good\n")
    assert "have changed since the search began" in call("resume", "study", "sweep.search.metric=loss", code=2)
    call("resume", "study", "sweep.search.metric=loss", "sweep.search.trials=1")
    assert (len(calls(shell)), stored(shell)["best"]["number"], stored(shell)["ended"]) == (1, 1, "trials")


def test_a_search_for_time_pairs_its_trials_and_shares_the_budget(shell, call):
    hunt(shell, "search:\n  metric: time\n  space:\n    sleep: [0.03, 0.001]\n")
    call(
        *MINE, "workload=acting", "sweep=hunt", *BARE, "measure.processes=1", "measure.samples=3", "hydra.run.dir=study"
    )
    results = shell.results()
    assert results["search"]["best"]["values"] == {"workload.sleep": 0.001}
    baseline, other = results["cases"]
    assert other["relative"]["paired"]
    assert results["search"]["history"][1]["score"] == baseline["total"]["median_s"] * other["relative"]["ratio"]
    assert (other["measure"]["study_budget"], other["measure"]["case_budget"]) == (0, 24 / 20)


@pytest.mark.slow
def test_joblib_runs_trials_in_batches(shell, call):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    hunt(shell, HUNT.format(3).replace("-5", "0"))
    call(*BOWL, *BARE, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "hydra.run.dir=study")
    first, second, third = shell.results()["search"]["history"]
    assert None not in (first["score"], second["score"], third["score"])
    assert [case["job"] for case in json.loads((shell.folder / "study/plan.json").read_text())["cases"]] == [0, 1, 2]


def test_the_fields_type_decides_on_whole_numbers_and_overrides_pin(shell, plan):
    space = (
        "  space:\n    workload:\n      x: {low: 0, high: 1}\n      depth: {low: 1.0, high: 20.0}\n    rate: [1, 2]\n"
    )
    hunt(shell, f"search:\n  metric: loss\n{space}")
    proposal = plan("workload=bowl", "sweep=hunt", "workload.rate=3", "sweep.search.trials=5", "seed=7")
    search = proposal.search
    assert {key: type(span["low"]) for key, span in search["space"].items()} == {
        "workload.x": float,
        "workload.depth": int,
    }
    assert (search["trials"], search["seed"], search["direction"]) == (5, 7, "minimize")
    (refused,) = proposal.planner.cases({"workload.x": 0.5, "workload.depth": 13}, 2, proposal.axes)
    assert "depth must not be 13" in refused["skip"]


def test_derive_and_where_apply_to_trials(shell, plan, call):
    hunt(
        shell,
        "search:\n  metric: time\n  space:\n    photons: {low: 1, high: 5}\n"
        "derive:\n  modes: 4 * photons\nwhere: photons == 3\n",
    )
    (case,) = with_first_trial(plan("sweep=hunt")).cases
    assert (case["params"]["workload.photons"], case["params"]["workload.modes"]) == (3, 12)
    assert "whole numbers from 1 to 5" in call(*MINE, "sweep=hunt", "dry_run=true")
    assert not (shell.folder / "multirun").exists()


@pytest.mark.parametrize(
    ("search", "cause"),
    [
        ("metric: time, space: {haeds: [1, 2]}", "Did you mean workload.heads?"),
        ("metric: time, space: {backend.thread: [1, 2]}", "Did you mean backend.threads?"),
        ("metric: time, trails: 3, space: {heads: [1]}", "Did you mean trials?"),
        ("metric: time, trials: 2.5, space: {heads: [1]}", "whole number"),
        ("metric: time, direction: up, space: {heads: [1]}", "minimize or maximize"),
        ("metric: error, space: {heads: [1]}", "Add 'direction"),
        ("metric: [a, b], space: {heads: [1]}", "one metric"),
        ("metric: time", "search.space must"),
        ("metric: time, space: {heads: 2}", "must be a list such as"),
        ("metric: time, space: {heads: {min: 1, max: 2}}", "Choose from: high, log, low, step"),
        ("metric: time, space: {heads: {low: 2, high: 1}}", "low below high"),
        ("metric: time, space: {heads: {low: 1}}", "a number as 'high'"),
        ("metric: time, space: {heads: {low: 0, high: 4, log: true}}", "above 0"),
        ("metric: time, space: {heads: {low: 1, high: 4, log: true, step: 1}}", "both log and step"),
        ("metric: time, space: {heads: {low: 1, high: 4, step: 0.5}}", "heads must be a whole number; got 1.5"),
        ("metric: time, space: {heads: {low: 0, high: 4}}", "heads must be at least 1"),
        ("metric: time, space: {space: [fock, fog]}", "one of fock"),
        ("metric: time, space: {seed: [1, 2]}", "more than one of"),
    ],
)
def test_a_bad_search_is_refused_before_anything_runs(shell, refused, search, cause):
    hunt(shell, f"search: {{{search}}}\ncross:\n  seed: [0, 1]\n")
    assert cause in refused(*MINE, "sweep=hunt")


def test_a_search_goes_on_after_a_built_in_workload_has_gained_a_field(shell, call):
    shell.write("my_conf/sweep/dims.yaml", "search: {metric: time, trials: 1, space: {workload.dim: [2, 3]}}\n")
    words = ("--config-dir", "my_conf", "workload=vector_sum", "workload.kernel=reference", "sweep=dims")
    call(*words, "measure=quick", "tracking.enabled=false", "plots=false", "hydra.run.dir=study")
    plan = json.loads((shell.folder / "study/plan.json").read_text())
    del plan["cases"][0]["workload"]["block"]
    shell.write("study/plan.json", json.dumps(plan))
    call("resume", "study", "sweep.search.trials=2")
    assert [case["status"] for case in shell.results()["cases"]] == ["ok", "ok"]
