"""The parts of the CPU's SLOS that depend on the processor, or on the size of the result."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import cpu_backend

from backends import simd
from backends.jit import serial
from workloads.base import untimed
from workloads.photonics import QGAN
from workloads.photonics.readout.squared_error import SquaredError
from workloads.photonics.simulate.cpu import halves
from workloads.photonics.simulate.cpu.recycling import Recycler

ON_THE_OTHER_PROCESSOR = """
from backends import numba_internals

is_wide = not numba_internals.has_avx512()
numba_internals.has_avx512 = lambda: is_wide

from backends.numpy_backend import NumpyBackend
from workloads import run_once
from workloads.photonics import QGAN

for batch, dtype, tolerance in ((8, "float32", 1e-4), (2, "float32", 1e-4), (7, "float64", 1e-12)):
    for space in ("fock", "unbunched"):
        fields = {"modes": 13, "photons": 6, "space": space, "batch": batch, "image_shape": "1x32x32"}
        expected = run_once(QGAN(**fields, kernel="reference", dtype="float64"), NumpyBackend().open())
        for key, value in run_once(QGAN(**fields, dtype=dtype), NumpyBackend().open()).items():
            assert abs(value - expected[key]).max() <= tolerance * abs(expected[key]).max(), (key, fields)
"""


@pytest.mark.slow
def test_the_kernels_for_the_other_width_of_register_match_the_reference(tmp_path, monkeypatch):
    """LLVM maps either width onto the registers that there are, so any machine can run both."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    subprocess.run([sys.executable, "-c", ON_THE_OTHER_PROCESSOR], check=True)


@serial
def multiply(values, width, results):
    one = simd.sized(values, width)
    like = simd.times(simd.line(values), 2)
    z = simd.load(like, values[0], 0)
    v = simd.load(like, values[1], 0)
    re = halves.for_both_parts(halves.real(v, one), one)
    im = halves.for_both_parts(halves.imaginary(v, one), one)
    simd.store(results[0], 0, halves.value_of(halves.add_product(halves.Sums(v, like), z, re, im, one), one))
    simd.store(results[1], 0, halves.add_turned_pieces(simd.register(values), z, v, one))


@pytest.mark.parametrize("rows", [1, 8])
def test_vectors_of_outcomes_multiply_as_complex_numbers_do(rows):
    values = np.random.default_rng(0).integers(-9, 9, (2, 32)).astype(np.float32)
    results = np.zeros_like(values)
    multiply(values, (0,) * 2 * rows, results)
    z, v, product = ([1, 1j] @ each.reshape(-1, 2, rows) for each in (*values, results[0]))
    assert np.array_equal(product, v + v * z)
    assert np.array_equal(results[1].reshape(-1, rows).sum(axis=0), (z.conj() * v).imag.sum(axis=0))


@pytest.mark.parametrize("size", [1, 37, 70_001])
def test_the_squared_error_leaves_the_differences(size):
    values, target = np.random.default_rng(0).random((2, size), np.float32)
    difference = np.full_like(values, np.nan)
    loss = SquaredError(difference, threads=2).of(values, target)
    assert np.array_equal(difference, values - target)
    assert loss.dtype == np.float32
    assert loss == pytest.approx(np.square(difference, dtype=float).sum(), rel=1e-6)


@pytest.fixture
def _everything_is_large(monkeypatch):
    monkeypatch.setattr("workloads.photonics.simulate.cpu.recycling.ALWAYS_MAPPED", 0)


@pytest.mark.usefixtures("_everything_is_large")
def test_memory_is_recycled_only_when_its_last_view_is_gone():
    recycler = Recycler((4, 5), "float32")
    first = recycler.empty()
    address = first.ctypes.data
    view = first.reshape(-1)[3:].view(np.int32)[::2]
    del first
    second = recycler.empty()
    assert not np.shares_memory(second, view)
    del view
    in_the_gap = [np.empty((4, 5), np.float32) for _ in range(20)]
    assert all(array.ctypes.data != address for array in in_the_gap)
    assert recycler.empty().ctypes.data == address


@pytest.mark.usefixtures("_everything_is_large")
@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_a_result_that_is_kept_is_not_overwritten(backend):
    pytest.importorskip(backend)
    trial = QGAN(modes=6, photons=3).prepare(cpu_backend(backend), np.random.default_rng(0))
    kept = trial(untimed)["probabilities"][0, 1:]
    before = kept.tolist()
    trial.latent += 1
    for _ in range(3):
        assert trial(untimed)["probabilities"][0, 1:].tolist() != before
    assert kept.tolist() == before
