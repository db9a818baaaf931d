"""What a user typed, in a file or on the command line, is used as meant or refused by name."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from helpers import DATA, MINE, QUIET, column
from hypothesis import given
from hypothesis import strategies as st

from runner.worker.building import build, from_json, to_json
from runner.worker.fields import check_node


@pytest.fixture
def swept(plan, shell):
    def values(content, key, *overrides):
        shell.write("my_conf/sweep/own.yaml", content)
        return column(plan("sweep=own", *overrides), f"workload.{key}")

    return values


def test_zero_padded_numbers_are_decimal(swept):
    assert swept("cross:\n  dim: [010, &a 020, 08, 100, *a]\n", "dim", "workload=vector_sum") == [10, 20, 8, 100]


def test_text_keeps_its_spelling(swept, plan):
    labels = ["1.10", "010", "1:30", "no", "1e3", "0x1F", "1_000"]
    assert swept(f"cross:\n  label: [{', '.join(labels)}]\n", "label", "workload=acting") == labels
    made = plan("workload=acting", "workload.label=1.1,1.10,2e2,true", multirun=True)
    assert column(made, "workload.label") == ["1.1", "1.10", "2e2", "true"]
    assert column(plan(*made.cases[1]["overrides"]), "workload.label") == ["1.10"]
    made = plan("hydra.run.dir=2026_01", "tracking.experiment=1.50", "+hydra.job.env_set.LEVEL=1.0e1")
    assert (made.folder, made.tracking["experiment"]) == ("2026_01", "1.50")
    assert made.cases[0]["variables"] == {"LEVEL": "1.0e1"}


@pytest.mark.parametrize(
    ("content", "batches"),
    [
        ("fixed:\n  batch: ${workload.photons}\ncross:\n  photons: [2, 3]\n", [2, 3]),
        ("cross:\n  photons: [2, 3]\nderive:\n  batch: 2 * modes\n  modes: 2 * photons\n", [8, 12]),
        ("cross:\n  photons: [2, 3]\nderive:\n  batch: ${workload.modes} + 1\n  modes: 2 * photons\n", [5, 7]),
        ("fixed:\n  batch: ${workload.modes}\ncross:\n  photons: [2, 3]\nderive:\n  modes: 3 * photons\n", [6, 9]),
        ("cross:\n  photons: [2, 3]\n  batch: [1, '${workload.photons}']\n", [1, 2, 1, 3]),
        ("cross:\n  batch: [1, 5]\nwhere: ${workload.batch} > 2\n", [5]),
        ("cross:\n  photons: [2, 3]\nderive:\n  batch: batch * photons\n", [16, 24]),
    ],
)
def test_a_sweep_uses_each_cases_own_values(swept, content, batches):
    assert swept(content, "batch") == batches


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("derive:\n  batch: modes\n  modes: batch + 1\n", "circle"),
        ("fixed:\n  batch: ${workload.modes}\nderive:\n  modes: batch\n", "circle"),
        ("fixed:\n  batch: ${workload.modes}\n  modes: ${workload.batch}\n", "Recursive"),
        ("cross:\n  batch: [1]\n  workload.batch: [2]\n", "stands twice"),
        ("cross:\n  batch: [1:30]\n", "got '1:30'"),
        ("cross:\n  input: [1.1, 1.10]\n", "Put them in quotes"),
        ("cross:\n  batch: [1]\ndrop_unsupported: 'no'\n", "true or false"),
        ("cross:\n  tracking.experiment: [a, b]\n", "whole study"),
        ("fixed:\n  batch: " + "[" * 2000 + "]" * 2000, "nested deeper"),
        ("fixed:\n  batch: " + "[" * 100 + "]" * 100, "nested deeper"),
        ("fixed: &a\n  batch: *a\n", "nested deeper"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_meant_is_refused(refused, shell, content, cause):
    shell.write("my_conf/sweep/own.yaml", content)
    assert cause in refused(*MINE, "sweep=own")


def test_huge_numbers_get_a_message(refused, call):
    assert "too large to be exact" in refused("workload=vector_sum", "workload.dim=1e200")
    assert "nested too deeply" in refused("workload.batch=" + "[" * 2000 + "]" * 2000)
    assert "1 skipped" in call(f"workload.batch={10**400}", "dry_run=true")


def test_a_file_never_quietly_replaces_a_shape_that_was_asked_for(refused, plan):
    given = ("workload=cdp", f"workload.input='{DATA / 'imaging' / 'cdp.input.npz'}'")
    side = np.load(DATA / "imaging" / "cdp.input.npz")["amplitudes"].shape[1:]
    for asked in ("512x512", "512", "[512,512]"):
        assert "was asked for" in refused(*given, f"workload.image_shape={asked}")
    assert "was asked for" in refused(*given, "sweep=image_shape", "workload.iterations=1")
    assert not plan(*given, f"workload.image_shape=[{side[0]},{side[1]}]").cases[0]["skip"]


def test_hydra_features_that_do_nothing_say_so(call):
    output = call("dry_run=true", "hydra.job.chdir=true", "+hydra.callbacks.mine._target_=mine.Sort")
    assert "hydra.job.chdir is not supported" in output
    assert "hydra.callbacks are not supported" in output


def test_each_case_has_its_own_variables(plan):
    made = plan("workload.batch=3,5", "+hydra.job.env_set.OUT=out_${hydra.job.num}_${workload.batch}", multirun=True)
    assert [case["variables"] for case in made.cases] == [{"OUT": "out_0_3"}, {"OUT": "out_1_5"}]


def test_python_optimize_changes_nothing(shell):
    cases = shell.study(*QUIET, *MINE, "workload=asserting", env={"PYTHONOPTIMIZE": "2"}, code=1)["cases"]
    assert [case["status"] for case in cases] == ["incorrect"]


LEAVES = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3) | st.just(Path("a"))
)
KEYS = st.integers(0, 3) | st.sampled_from("abc")


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner)))
@pytest.mark.slow
def test_values_come_through_strict_json_unchanged(value):
    assert repr(from_json(json.loads(json.dumps(to_json(value), allow_nan=False)))) == repr(value)


def fields(shape: tuple[int, ...] = (), path: Path | None = None, either: int | float | str = 0, anything=None):
    return shape, path, either, anything


@pytest.mark.parametrize("either", [3, 3.0, "3"])
def test_values_reach_a_class_in_its_own_types(either):
    values = {"shape": [2.0, 3], "path": "a/b", "either": either, "anything": {1: math.inf}}
    built = build(check_node(to_json({"_target_": f"{__name__}.fields"} | values), {}))
    assert repr(built) == repr(((2, 3), Path("a/b"), either, {1: math.inf}))
