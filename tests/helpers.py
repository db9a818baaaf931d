import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pytest

from backends.fftw_backend import FFTWBackend
from backends.numpy_backend import NumpyBackend
from backends.torch_backend import TorchBackend
from workloads import imaging, photonics
from workloads.base import to_host, untimed
from workloads.vector_sum import VectorSum

TESTS = Path(__file__).parent
ROOT = TESTS.parent
DATA = TESTS / "data"
QUIET = ("tracking.enabled=false", "plots=false", "measure=quick")
MINE = ("--config-dir", "my_conf")
ACTING = (*MINE, "-m", "workload=acting", "measure=quick", "plots=false")
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")
CPU_BACKENDS = ["numpy", "fftw", pytest.param("torch", marks=needs_torch)]
WORKLOADS = {
    "qgan": photonics.QGAN,
    "interferometer": photonics.Interferometer,
    "holography": imaging.Holography,
    "random_cdi": imaging.RandomCDI,
    "cdp": imaging.CodedDiffraction,
    "ptychography": imaging.Ptychography,
    "vector_sum": VectorSum,
}
IMAGING = ["holography", "random_cdi", "cdp", "ptychography"]


def reference_cases(family):
    return json.loads((DATA / family / "cases.json").read_text())


def cpu_backend(name="numpy", threads=2):
    if name == "fftw":
        return FFTWBackend(threads, planner="estimate").open()
    return (TorchBackend if name == "torch" else NumpyBackend)(threads).open()


def run_checked(workload, backend, seed=0):
    """Returns the outputs and the trial, once the workload's own check has passed."""
    from runner.worker.hooks import call_hook

    trial = workload.prepare(backend, np.random.default_rng(seed))
    outputs = to_host(trial(untimed), backend)
    call_hook(workload, "check", outputs=outputs, trial=trial, backend=backend, rng=np.random.default_rng(seed))
    return outputs, trial


def assert_close(actual, expected, tolerance):
    """Within a share of the largest expected value."""
    assert np.shape(actual) == np.shape(expected)
    assert np.max(np.abs(actual - expected), initial=0) <= tolerance * np.max(np.abs(expected), initial=0)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def mlflow_client(uri):
    import mlflow

    return mlflow.MlflowClient(uri if isinstance(uri, str) else f"sqlite:///{uri}/mlflow.db")


def child_runs(client, results):
    parent = client.get_run(results["mlflow_run_id"])
    query = f"tags.mlflow.parentRunId = '{parent.info.run_id}'"
    return sorted(client.search_runs([parent.info.experiment_id], query), key=lambda r: r.data.tags["lumibench.case"])


@dataclass
class Shell:
    folder: Path

    def command(self, arguments, env=None):
        paths = filter(None, [(env or {}).get("PYTHONPATH"), str(ROOT), os.environ.get("PYTHONPATH")])
        variables = os.environ | (env or {}) | {"PYTHONPATH": os.pathsep.join(paths)}
        return {"args": [sys.executable, "-m", "runner", *map(str, arguments)], "cwd": self.folder, "env": variables}

    def run(self, *arguments, code=0, env=None, **options):
        done = subprocess.run(
            **self.command(arguments, env), capture_output=True, text=True, timeout=600, check=False, **options
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    @contextmanager
    def started(self, *arguments, env=None):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(**self.command(arguments, env), **pipes) as process:
            try:
                yield process
            finally:
                process.terminate()

    def results(self, study="study"):
        return json.loads((self.folder / study / "results.json").read_text())

    def study(self, *arguments, name="study", **options):
        self.run(*arguments, f"hydra.run.dir={name}", **options)
        return self.results(name)

    def write(self, name, content):
        (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def processes(self):
        """The processes that still run in this folder."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and process.cwd() == str(self.folder):
                    found.append(process)
        return found


class Call(NamedTuple):
    pid: int
    act: str
    size: int
    start: float
    end: float


def calls_of(shell):
    """What `mine.Acting` has noted, in the order of time."""
    rows = (line.split() for line in (shell.folder / "calls.log").read_text().splitlines())
    return sorted((Call(int(p), a, int(n), float(s), float(e)) for p, a, n, s, e in rows), key=lambda call: call.start)


def column(plan, key):
    return [case["params"].get(key) for case in plan.cases]
