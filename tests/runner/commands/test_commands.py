import copy
import json
import re
import shlex
import shutil

import numpy as np
import pytest
from helpers import DATA, MINE, QUIET

SAMPLE = json.loads((DATA / "format-1" / "study" / "results.json").read_text())


def case(seconds=1.0, processes=8, setup=0.0, spread=0.005, pace=1.0, cores=1.0, **changes):
    """The sample's first case with simulated times."""
    record = copy.deepcopy(SAMPLE["cases"][0])
    medians = seconds * np.exp(spread * np.resize([-1, 0, 1, 0], processes))
    record["total"] = {"median_s": seconds, "interval_s": None, "by_process_s": [[m] for m in medians]}
    record["processes"] = [
        {"setup_s": setup, "first_call_s": m, "pace_s": pace * m / seconds, "own_cores": cores} for m in medians
    ]
    for key, value in changes.items():
        record[key] = record[key] | value if isinstance(value, dict) else value
    return record


@pytest.fixture
def saved(shell):
    def save(name, *cases):
        shell.write(name, json.dumps(SAMPLE | {"cases": cases, "planned": len(cases)}))
        return name

    return save


@pytest.mark.parametrize(
    ("after", "verdict", "code"),
    [
        (case(1.01), "same", 0),
        (case(1.25), "slower", 1),
        (case(0.8), "faster", 0),
        (case(1.08, spread=0.3, processes=2), "inconclusive", 0),
        (case(1.5, pace=1.5), "same", 0),
        (case(1.0, pace=0.8), "slower", 1),
        (case(1.5, pace=1.5, cores=2), "slower", 1),
        (case(1.5, pace=1.5, environment={"cpu": "another"}), "slower", 1),
        (case(2, processes=1), "inconclusive", 0),
        (case(2, params={"workload.batch": 99}), "not comparable", 1),
        (case(2, inputs={"workload.input": "sha256:other"}), "not comparable", 1),
        (case(1.25, params={"workload.added": 1}), "slower", 1),
        (case(0.5, params={"backend": "fftw"}), "faster", 0),
        (case(status="failed", reason="boom"), "broken", 1),
        (case(memory={"peak_bytes": 10**9}), "same", 1),
        (case(metrics={"nmse": 0.2}), "same", 1),
    ],
)
def test_verdicts(call, saved, after, verdict, code):
    files = saved("a.json", case(metrics={"nmse": 0.1})), saved("b.json", after)
    assert [c["verdict"] for c in json.loads(call("compare", *files, "--json", code=code))["cases"]] == [verdict]
    assert f"| {verdict} |" in call("compare", *files, "--format", "markdown", code=code)
    assert verdict in call("compare", *files, code=code)


def test_compare_says_what_to_run_and_what_differs(call, saved, shell):
    a, b = saved("a.json", case()), saved("b.json", case(1.25))
    assert "measure=thorough" in call("compare", a, saved("one.json", case(processes=1)), "--strict", code=1)
    assert "0 regressions beyond 30%" in call("compare", a, b, "--threshold", "30%")
    assert "workload.added=1 is a field in B only" in call(
        "compare", a, saved("c.json", case(params={"workload.added": 1}))
    )
    for threshold, warning in (("0.99", "read as 99%"), ("1", "read as 1%"), ("0.4", ""), ("2", ""), ("0.5%", "")):
        output = call("compare", a, a, "--threshold", threshold)
        assert warning in output if warning else "warning" not in output
    busy = saved("busy.json", case(1.5, pace=1.5))
    assert "the machine itself ran 50% slower" in call("compare", a, busy)
    assert "1.500" in call("compare", a, busy, "--raw", code=1)
    shell.write(b, (shell.folder / a).read_text().replace('"python": "3', '"python": "4'))
    assert "differ in python" in call("compare", a, b)
    shell.write("newer.json", json.dumps(SAMPLE | {"schema_version": 99}))
    shell.write("other.json", "[]")
    for name, cause in (
        ("gone", "does not exist"),
        ("newer.json", "Upgrade"),
        ("other.json", "not a lumibench"),
        ("0" * 32, "no such store"),
    ):
        assert cause in call("compare", a, name, code=2)


def test_compare_catches_a_real_slowdown(call, study, monkeypatch):
    arguments = (*QUIET, *MINE, "workload=acting", "workload.sleep=0.02", "measure.processes=4")
    study(*arguments, name="a")
    monkeypatch.setenv("SLOWDOWN", "4")
    study(*arguments, name="b")
    assert "slower" in call("compare", "a", "b", code=1)


def test_best_calls_ties_and_finds_break_even_points(call, saved):
    def setting(threads, *arguments, **more):
        return case(*arguments, params={"backend.threads": threads}, overrides=[f"backend.threads={threads}"], **more)

    cases = setting(1, 2.0), setting(2, 1.0, setup=99.5), setting(3, 1.001, setup=500), setting(4, 0.1, verified=False)
    output = call("best", saved("study.json", *cases))
    assert re.findall(r"(?m)^  (backend\S+)$", output) == ["backend.threads=2", "backend.threads=3"]
    assert "A tie" in output
    assert "Left out: 1 case" in output
    output = call("best", "study.json", "--calls", 10)
    assert re.findall(r"(?m)^  (backend\S+)$", output) == ["backend.threads=1"]
    assert "then threads=2 from 100 calls" in output


def test_bests_overrides_reproduce_the_case(call, shell, plan):
    call(
        *QUIET,
        "-m",
        "workload=vector_sum",
        "workload.dim=900",
        "workload.kernel=sequential,simd",
        "hydra.sweep.dir=study",
    )
    line = next(line for line in call("best", "study").splitlines() if line.startswith("  workload="))
    assert plan(*shlex.split(line)).cases[0]["params"] == shell.results()["cases"][1]["params"]


@pytest.mark.parametrize(
    ("line", "axis"),
    [("workload=qgan", "workload.batch"), ("--config-dir my_conf workload=hoard workload.spike=1", "workload.held")],
)
@pytest.mark.slow
def test_fit_runs_within_the_budget_and_a_quarter_more_does_not(call, line, axis, study):
    best = int(re.search(r"=(\d+) fits", call("fit", *line.split(), "--axis", axis, "--memory", "100MiB"))[1])
    cases = study(*QUIET, *line.split(), "-m", f"{axis}={best},{int(1.25 * best)}")["cases"]
    assert cases[0]["memory"]["peak_bytes"] <= 100 * 2**20 < cases[1]["memory"]["peak_bytes"]


@pytest.mark.slow
def test_fit_crosses_gaps_and_finds_the_least_valid_value(call):
    small = ("workload.modes=4", "workload.photons=2", "workload.batch=1", "workload.image_shape=1x28x28")
    assert "workload.heads=784 fits" in call("fit", *small, "--axis", "heads", "--memory", "1GiB")
    crowded = ("workload.latent_dim=30", "workload.photons=1", "--axis", "modes")
    assert "even workload.modes=30 needs" in call("fit", *crowded, "--memory", "1KiB", code=1)


def test_what_derives_from_a_time_agrees_with_the_median(study):
    (record,) = study(*QUIET, "workload=vector_sum", "workload.dim=300", "measure.processes=4")["cases"]
    assert record["metrics"]["time_per_element"] == pytest.approx(record["phases"]["sum"]["median_s"] / 300**2, 1e-9)


def test_fit_explains_itself(call):
    assert "Nothing fits" in call("fit", "workload.photons=8", "--axis", "batch", "--memory", "1MB", code=1)
    assert "like 8GiB" in call("fit", "--axis", "batch", "--memory", "lots", code=2)
    assert "workload.batch" in call("fit", "--axis", "space", "--memory", "1GB", code=2)
    assert "does not change" in call("fit", "workload=cdp", "--axis", "iterations", "--memory", "1GB", code=2)


def test_report_needs_only_results_json_and_overlays(call, shell):
    (shell.folder / "alone").mkdir()
    shutil.copy(DATA / "format-1" / "study" / "results.json", shell.folder / "alone")
    call("report", "alone")
    page = (shell.folder / "alone/report.html").read_text()
    assert {".png", ".svg"} == {path.suffix for path in shell.folder.glob("alone/plots/total_time.*")}
    assert list(shell.folder.glob("alone/plots/pictures_*.png"))
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert all(
        text in page for text in ("data:image/png", "workload=qgan", SAMPLE["environment"]["cpu"], "cannot share")
    )
    call("report", "alone", "alone/results.json", "--output", "both")
    assert all(f"alone ({n})" in (shell.folder / "both/plots/total_time.svg").read_text() for n in (1, 2))


@pytest.mark.slow
def test_list_and_doctor(call):
    listing = call("list", *MINE)
    assert all(
        text in listing for text in ("workload=mine", "workload.heads", "optical modes", "backend.planner", "pairs")
    )
    assert "workload.heads" not in call("list", "cdp")
    assert "Did you mean" in call("list", "sweps", code=2)
    report = call("doctor")
    assert re.search(r"numpy +yes", report)
    assert all(text in report for text in ("cupy", "cores usable", "Memory:", "Noise:"))
