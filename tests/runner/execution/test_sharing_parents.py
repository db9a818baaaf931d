"""A command imports a heavy library once, unless the user's code would have imported it in another way."""

import pytest
from helpers import QUIET

# It stands in for Perceval, and notes each import with a variable that it reads.
LIBRARY = """
import os
with open("imports.log", "a") as log:
    print(os.environ.get("OMP_NUM_THREADS"), file=log)
"""
LAB = """
import os, sys
{imports}

def fit(rate: float = 0.5):
    is_fresh = not hasattr(perceval, "taint")
    perceval.taint = True
    return {{"score": rate, "fresh": int(is_fresh)}}

def bare():
    return {{"has_library": int("perceval" in sys.modules)}}
"""
SEARCH = "search: {metric: score, direction: maximize, trials: 3, space: {workload.rate: {low: 0.0, high: 1.0}}}"
ONCE = ("tracking.enabled=false", "plots=false", "measure=once")


@pytest.fixture
def imports(shell, tmp_path, monkeypatch):
    """Writes lab.py with these lines at its top. Returns a function that lists the library's imports so far."""
    site = tmp_path / "site-packages"
    site.mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))

    def write(lines="import perceval", library=LIBRARY):
        (site / "perceval.py").write_text(library)
        shell.write("lab.py", LAB.format(imports=lines))
        return lambda: (shell.folder / "imports.log").read_text().split()

    return write


def test_planning_and_all_trials_share_one_import(study, shell, imports):
    seen = imports()
    shell.write("my_conf/sweep/rates.yaml", SEARCH)
    cases = study("--config-dir", "my_conf", "workload=lab.fit", "sweep=rates", "backend.threads=3", *ONCE)["cases"]
    assert [case["metrics"]["fresh"] for case in cases] == [1, 1, 1]
    assert seen() == ["3"]
    assert not shell.processes()


def test_each_thread_count_has_its_own_import(study, imports):
    seen = imports()
    study("-m", "workload=lab.fit", "backend.threads=1,3", *ONCE)
    assert sorted(seen()) == ["1", "3"]


def test_a_variable_that_the_user_sets_first_reaches_the_import(study, imports):
    seen = imports('os.environ["OMP_NUM_THREADS"] = "17"\nimport perceval')
    study("-m", "workload=lab.fit", "seed=0,1", *ONCE)
    assert set(seen()) == {"17"}


def test_one_workloads_library_does_not_reach_another(study, shell, imports):
    imports()
    shell.write("other.py", LAB.format(imports=""))
    cases = study("-m", "workload=lab.fit,other.bare", *ONCE)["cases"]
    assert cases[1]["metrics"]["has_library"] == 0


def test_a_library_that_fails_to_import_is_reported(refused, imports):
    imports(library="raise RuntimeError('a broken install')")
    assert "a broken install" in refused("workload=lab.fit", *QUIET)


def test_a_library_that_only_the_users_code_can_import_still_runs(study, imports):
    imports("sys.is_prepared = True\nimport perceval", library="import sys\nassert sys.is_prepared")
    assert study("workload=lab.fit", *ONCE)["cases"][0]["status"] == "ok"
