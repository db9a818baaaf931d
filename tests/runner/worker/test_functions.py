"""A plain function, or a class without a YAML file, as a workload; and what `seed` reaches."""

import random
import subprocess
import sys

import numpy as np
import pytest
from helpers import QUIET, ROOT, column, needs_torch

LAB = """
import math, random, sys, time
from dataclasses import dataclass
from pathlib import Path
import numpy as np

def fit(phase, rng, size: int = 100, rate: float = 0.5):
    data = rng.random(size)
    time.sleep(0.02)
    with phase("solve"):
        time.sleep(0.001)
    return {"score": -((rate - 0.3) ** 2), "first": data[0], "data": data, "text": "no", "list": [1], "none": None}

fit.presentation = {"headline": {"score": "maximize"}}

def whole(backend, naps: int = 1):
    time.sleep(0.003 * naps * backend.threads)
    return naps

def odd(needed: int, /, shape=(2, 3), limit: float = math.inf, kind=np.float32, text="${x}", *, file: Path = Path("a")):
    assert (shape, limit, kind, text, file) == ((2, 3), math.inf, np.float32, "${x}", Path("a"))
    return np.zeros(needed)

def wrong(size: int = 1):
    assert size < 2, "too large"

def draws(rng, items: list[int] = [1]):
    items.append(0)
    values = {"rng": rng.random(), "random": random.random(), "numpy": np.random.random(), "items": len(items)}
    assert draws.__dict__.setdefault("first", values) == values
    return values | {"has_torch": "torch" in sys.modules}

def lazy():
    yield

def hoard(size: int):
    return np.ones(size * 2**20, "u1")

@dataclass
class Nap:
    naps: int = 2

    def prepare(self, backend, rng):
        self.drawn = random.random()
        return lambda phase: None

    def check(self):
        return True

    def metrics(self):
        return {"drawn": self.drawn}

Nap.presentation = {"step": "naps"}

def make(naps: int):
    return Nap(naps)

def make_obscurely(naps: int):
    return globals()["N" + "ap"](naps)
"""


@pytest.fixture(autouse=True)
def lab(shell):
    shell.write("lab.py", LAB)


def test_a_function_is_swept_timed_by_its_phases_and_scored(study, shell, call):
    words = ("-m", "workload=lab.fit", "workload.rate=0.3,1", "seed=0,1", "save_outputs=true")
    cases = study(*words, *QUIET)["cases"]
    assert [case["metrics"]["score"] for case in cases] == pytest.approx([0, 0, -0.49, -0.49])
    first = cases[0]
    assert first["metrics"] == {"score": 0, "first": np.random.default_rng(0).random()}
    assert (first["params"]["workload.size"], list(first["phases"])) == (100, ["solve"])
    assert 0.001 < first["total"]["median_s"] < 0.02
    assert list(np.load(shell.folder / "study" / first["outputs"])) == ["data"]
    assert "workload.rate=0.3" in call("best", "study", "--metric", "score")


def test_a_function_without_phases_is_timed_whole_and_ranked_without_a_check(study):
    from runner.analysis.ranking import rank

    cases = study("-m", "workload=lab.whole", "backend.threads=8,1", *QUIET)["cases"]
    assert [entry.record["params"]["backend.threads"] for entry in rank(cases)[0]] == [1, 8]
    assert cases[0]["total"]["median_s"] > 0.024
    assert (cases[0]["metrics"], cases[0]["verified"]) == ({"result": 1}, False)
    assert "no check" in cases[0]["notes"][0]


def test_defaults_that_no_config_can_hold_stay_as_they_are(study):
    assert study("workload=lab.odd", "workload.needed=3", *QUIET)["cases"][0]["status"] == "ok"


def test_a_failed_assert_is_incorrect_and_resume_runs_it_again(study, call, shell):
    cases = study("-m", "workload=lab.wrong", "workload.size=1,2", *QUIET, code=1)["cases"]
    assert (cases[1]["status"], cases[1]["reason"].partition(" (")[0]) == ("incorrect", "too large")
    shell.write("lab.py", LAB.replace("size < 2", "size < 3"))
    call("resume", "study")


def test_sweeps_derive_from_a_functions_defaults(plan, shell):
    shell.write("my_conf/sweep/s.yaml", "cross:\n  workload: [lab.fit, lab.Nap]\n")
    assert column(plan("sweep=s"), "workload.naps") == [None, 2]
    shell.write("my_conf/sweep/s.yaml", "cross:\n  seed: [1, 2]\nderive:\n  rate: seed / size\n")
    assert column(plan("workload=lab.fit", "sweep=s"), "workload.rate") == [0.01, 0.02]


@pytest.mark.slow
def test_a_search_and_fit_take_a_function(study, call, shell):
    shell.write("my_conf/sweep/s.yaml", "search: {metric: score, trials: 3, space: {rate: [0.1, 0.3, 0.9]}}\n")
    results = study("--config-dir", "my_conf", "workload=lab.fit", "sweep=s", *QUIET)
    assert results["search"]["best"]["values"] == {"workload.rate": 0.3}
    assert "rate: 0.5" in call("workload=lab.fit", "--cfg", "job")


@pytest.mark.slow
def test_fit_grows_a_functions_field(call):
    printed = call("fit", "workload=lab.hoard", "--axis", "workload.size", "--memory", "40MiB")
    assert 35 <= int(printed.rpartition("workload.size=")[2]) <= 40


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_launchers_run_a_function(shell, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.partition('_')[0]}_launcher")
    results = shell.study("-m", "workload=lab.whole", "workload.naps=1,2", f"hydra/launcher={launcher}", *QUIET)
    assert [case["metrics"]["result"] for case in results["cases"]] == [1, 2]


@pytest.mark.slow
def test_runner_run_takes_a_function_of_a_script(shell):
    script = f"""
import runner
def double(size: int = 1):
    return 2 * size
study = runner.run(double, "workload.size=4", *{QUIET}, quiet=True)
print(study.results["cases"][0]["metrics"])
"""
    environment = shell.command([])["env"]
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=shell.folder, env=environment, text=True)
    assert printed == "{'result': 8}\n"


@pytest.mark.parametrize(
    ("target", "measure", "verified"),
    [("whole", "quick", False), ("make", "quick", True), ("make_obscurely", "once", True)],
)
def test_a_yaml_file_may_name_a_function_or_one_that_makes_the_workload(study, shell, target, measure, verified):
    shell.write("my_conf/workload/named.yaml", f"_target_: lab.{target}\nnaps: 1\n")
    (case,) = study("--config-dir", "my_conf", "workload=named", *QUIET, f"measure={measure}")["cases"]
    assert case["verified"] == verified
    assert case["presentation"].get("step") == ("naps" if target == "make" else None)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("workload=lba.fit", "it needs the module lba. Check its name"),
        ("workload=lab.fitt", "Did you mean fit?"),
        ("workload=lab.py", "lab.fit for fit in lab.py"),
        ("workload=lab.fit workload.sise=3", "workload.sise is not a field of lab.fit. Did you mean size?"),
        ("workload=lab.fit +workload.sise=3", "workload.sise is not a field of fit. Did you mean size?"),
        ("workload=lab.fit workload.size=many", "workload.size must be a whole number; got 'many'"),
        ("workload=lab.hoard", "workload.size is missing"),
        ("workload=lab.lazy", "it is a generator"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(refused, words, message):
    assert message in refused(*words.split())


def test_each_call_starts_from_the_seed_and_nothing_else_is_imported(study):
    (case,) = study("workload=lab.draws", "workload.items=[1]", "seed=7", *QUIET)["cases"]
    expected = {"rng": np.random.default_rng(7).random(), "random": random.Random(7).random()}
    assert case["metrics"] == expected | {"numpy": np.random.RandomState(7).random(), "items": 2, "has_torch": 0}


@pytest.mark.parametrize(("head", "seed"), [("", 7), ("import random; random.seed(3)", 3)])
def test_a_class_is_seeded_unless_its_module_sets_a_seed(study, shell, head, seed):
    shell.write("lab.py", head + LAB)
    (case,) = study("workload=lab.Nap", "seed=7", *QUIET)["cases"]
    assert case["metrics"]["drawn"] == random.Random(seed).random()


@needs_torch
@pytest.mark.slow
def test_torch_is_seeded_when_it_is_first_imported_and_its_tensors_are_metrics(study, shell):
    import torch

    shell.write("net.py", "def f():\n    import torch\n    return torch.rand(1, requires_grad=True)\n")
    (case,) = study("workload=net.f", "seed=5", *QUIET, "measure=once")["cases"]
    assert case["metrics"]["result"] == torch.rand(1, generator=torch.Generator().manual_seed(5)).item()


def test_cupy_is_seeded_when_it_is_first_imported(tmp_path):
    (tmp_path / "cupy.py").write_text("class random:\n    seed = print\n")
    script = "from runner.worker.seeding import seed_all; seed_all(5); import cupy"
    environment = {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "5\n"
