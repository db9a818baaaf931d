import signal

import pytest
from helpers import ACTING, QUIET, child_runs, mlflow_client, wait_for

from backends.machine import usable_cpus

pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
pytestmark = pytest.mark.slow
JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")


def test_joblib_jobs_make_one_study_with_their_own_threads(shell, study):
    results = study(*ACTING, *JOBLIB, "workload.act=good,raises,fine", code=1)
    assert [case["status"] for case in results["cases"]] == ["ok", "failed", "ok"]
    assert set(results["cases"][0]["environment"]["threads"].values()) == {usable_cpus()}
    assert len(child_runs(mlflow_client(shell.folder), results)) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_joblibs_jobs(call, shell, number):
    with shell.started(*ACTING, *QUIET, *JOBLIB, "workload.act=hangs,good", "hydra.sweep.dir=study") as process:
        wait_for((shell.folder / "hanging").exists)
        process.send_signal(number)
        process.wait(60)
    wait_for(lambda: not shell.processes(), 20)
    shell.write("mended", "")
    other_launcher = ["hydra/launcher=basic"] if number == signal.SIGKILL else []
    call("resume", "study", *other_launcher)
    assert [case["status"] for case in shell.results()["cases"]] == ["ok", "ok"]
