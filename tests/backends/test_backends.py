"""One suite that every workload passes on every CPU backend, and the backends' own pitfalls."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    CPU_BACKENDS,
    IMAGING,
    MINE,
    QUIET,
    ROOT,
    WORKLOADS,
    assert_close,
    cpu_backend,
    run_checked,
)

from backends import Unavailable
from backends.fftw_backend import FFTWBackend
from workloads import run_once
from workloads.base import to_host, untimed

SMALL = {name: {"image_shape": "33x40", "iterations": 3} for name in IMAGING}
SMALL |= {"qgan": {"modes": 7}, "interferometer": {"batch": 8}, "vector_sum": {"dim": 300, "data": "uniform"}}
BACKENDS = pytest.mark.parametrize("backend", CPU_BACKENDS)


@BACKENDS
@pytest.mark.parametrize("name", WORKLOADS)
@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_conformance(backend, name, kernel):
    workload = WORKLOADS[name](**SMALL[name], kernel=kernel)
    backend = cpu_backend(backend)
    first, trial = run_checked(workload, backend, seed=3)
    kept = {key: value.copy() for key, value in first.items()}
    again = to_host(trial(untimed), backend)
    elsewhere = run_once(WORKLOADS[name](**SMALL[name]), cpu_backend(), seed=3)
    for key, value in kept.items():
        assert np.array_equal(first[key], value), "an earlier result changed"
        assert np.array_equal(again[key], value), "a trial did not start from the same state"
        assert_close(value, elsewhere[key], 1e-3)
        assert value.dtype in (np.float32, np.complex64) or key == "sum", "the dtype was promoted"
    assert any(not np.allclose(value, kept[key]) for key, value in run_once(workload, backend, seed=4).items())


@BACKENDS
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_a_plan_changes_neither_its_input_nor_earlier_results(backend, dtype):
    backend = FFTWBackend(planner="FFTW_MEASURE").open() if backend == "fftw" else cpu_backend(backend)
    host = np.random.default_rng(0).normal(size=(2, 15, 24)).astype(dtype)
    data = backend.asarray(host)
    plan = backend.fft_plan(host.shape, dtype)
    first = plan.transform(data)
    back = plan.transform(first, inverse=True)
    assert np.array_equal(backend.to_numpy(data), host)
    assert backend.to_numpy(first).dtype == dtype
    assert_close(backend.to_numpy(first), np.fft.fft2(host, norm="ortho"), 1e-5)
    assert_close(backend.to_numpy(back), host, 1e-5)


def test_queued_work_is_charged_to_its_own_phase(study):
    phases = study(*QUIET, *MINE, "workload=queued", "backend=slow")["cases"][0]["phases"]
    assert 0.05 <= min(phases["queues"]["samples_s"]) < 0.13
    assert min(phases["idle"]["samples_s"]) < 0.05


def test_the_cpu_has_no_device_id():
    assert cpu_backend().device_id() is None


def test_a_bare_unavailable_still_gives_a_reason():
    assert "unavailable here" in str(Unavailable())
    assert str(Unavailable("no licence")) == "no licence"


IMPORT_ALL = """
import importlib, pkgutil, sys
import numba, numpy, psutil
import backends

threads = psutil.Process().num_threads()
for module in pkgutil.iter_modules(backends.__path__):
    importlib.import_module(f"backends.{module.name}")
assert psutil.Process().num_threads() == threads
assert not {"cupy", "pyfftw", "pynvml", "torch"} & set(sys.modules)
try:
    print(numba.threading_layer())
except ValueError:
    print("no threading layer")
"""


def test_no_module_starts_anything_when_it_is_imported():
    assert subprocess.check_output([sys.executable, "-c", IMPORT_ALL], cwd=ROOT, text=True) == "no threading layer\n"
