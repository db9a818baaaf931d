import numpy as np
import pytest
from helpers import QUIET, cpu_backend, run_checked
from hypothesis import given
from hypothesis import strategies as st

from workloads.vector_sum import VectorSum
from workloads.vector_sum.check import check_sum, error_bound


@given(
    dim=st.integers(1, 400),
    data=st.sampled_from(["ones", "uniform", "constant"]),
    kernel=st.sampled_from(["tuned", "reference", "sequential", "simd", "simd_parallel"]),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_each_sum_keeps_its_own_bound(dim, data, kernel, dtype):
    workload = VectorSum(dim=dim, data=data, kernel=kernel, dtype=dtype)
    outputs, trial = run_checked(workload, cpu_backend())
    assert data != "ones" or outputs["sum"] == dim**2
    with pytest.raises(AssertionError):
        workload.check({"sum": outputs["sum"] * (1 + 3 * error_bound(kernel, dim**2, dtype))}, trial)


@pytest.mark.parametrize("data", ["ones", "uniform", "constant"])
@pytest.mark.slow
def test_the_tuned_sum_of_a_hundred_million(data):
    outputs, trial = run_checked(VectorSum(dim=10_000, data=data), cpu_backend())
    assert outputs["sum"] == pytest.approx(trial.host.sum(dtype=float), rel=1e-6)


@pytest.mark.slow
def test_the_size_sweep_has_a_pivot_table_and_three_plots(shell, call):
    arguments = ("-m", "workload=vector_sum", "sweep=size", "workload.dim=50,70", "workload.data=constant")
    output = call("tracking.enabled=false", "measure=quick", *arguments, "hydra.sweep.dir=study")
    header = next(line for line in output.splitlines() if line.startswith("dim"))
    assert header.split() == ["dim", "reference", "sequential", "simd", "simd_parallel", "tuned"]
    plots = {path.stem for path in (shell.folder / "study" / "plots").glob("*.png")}
    assert {"time_per_element", "error", "total_time"} <= plots


@pytest.mark.slow
def test_one_accumulator_stops_growing_and_is_still_judged():
    """The elements are added as a GPU might: in no order within a window."""
    outputs, trial = run_checked(VectorSum(dim=6000, data="uniform", kernel="sequential"), cpu_backend())
    assert outputs["sum"] < 0.95 * trial.host.sum(dtype=float)
    windows = trial.host.reshape(-1, 6000)[:, np.random.default_rng(0).permutation(6000)]
    atomic = float(np.cumsum(windows)[-1])
    assert check_sum(atomic, trial.host, "atomic") > 0.05
    for kernel in ("sequential", "atomic"):
        with pytest.raises(AssertionError, match="order"):
            check_sum(0.98 * atomic, trial.host, kernel)


@given(seed=st.integers(0, 1000), size=st.integers(1, 100_000), mean=st.sampled_from([0, 1]), power=st.integers(1, 7))
def test_an_atomic_sum_of_signed_values_passes_in_any_order(seed, size, mean, power):
    rng = np.random.default_rng(seed)
    values = np.float32(rng.normal(mean, 1, size) ** power)
    result = float(np.cumsum(rng.permutation(values))[-1])
    exact = values.sum(dtype=float)
    assert check_sum(result, values, "atomic") == pytest.approx(abs(result / exact - 1), abs=1e-9)


@pytest.mark.parametrize(
    ("stored", "fields", "expected", "note"),
    [
        (np.arange(6, dtype=">i2").reshape(2, 3).T, {}, 15, None),
        (np.float32(2.5), {}, 2.5, None),
        (np.array([2**24 + 1, 1]), {"dtype": "float64"}, 2**24 + 2, None),
        (np.array([2**24 + 1, 2]), {}, 2**24 + 2, "Rounded 1 of the int64 values"),
        (np.array([2**53 + 1]), {"dtype": "float64"}, 2**53, "Rounded 1 of the int64 values"),
        (np.array([1e-60, 1]), {}, 1, "workload.dtype=float64 keeps"),
        (np.ones(5), {"data": "uniform"}, 5, "data=uniform has no effect"),
        (np.ones(5), {"dim": 2}, 5, "dim=2 has no effect"),
    ],
)
def test_a_files_values_are_summed_and_any_change_is_noted(tmp_path, stored, fields, expected, note):
    np.save(file := tmp_path / "values.npy", stored)
    workload = VectorSum(input=str(file), **fields)
    assert run_checked(workload, cpu_backend())[0]["sum"] == expected
    assert [note in text for text in workload.notes()] == ([True] if note else [])


@pytest.mark.parametrize(
    ("stored", "cause"),
    [([1e39], "float32 cannot hold"), ([], "empty"), ([[]], "empty"), ([1j], "real numbers"), ([1, np.nan], "NaN")],
)
def test_values_that_cannot_be_summed_are_refused(refused, stored, cause):
    np.save("values.npy", stored)
    assert cause in refused("workload=vector_sum", "workload.input=values.npy")


def test_an_absurd_dim_is_refused(refused):
    assert "workload.dim must be from 1 to" in refused("workload=vector_sum", "workload.dim=1e12")


def test_a_block_on_a_cpu_gets_a_note(study):
    (case,) = study(*QUIET, "workload=vector_sum", "workload.dim=9", "workload.block=64")["cases"]
    assert "block=64 has no effect: only the CUDA kernels have blocks." in case["notes"]


def test_tuned_resolves_to_the_kernel_that_it_runs():
    def resolved(threads=2, **fields):
        return VectorSum(**fields).resolved(cpu_backend(threads=threads))

    assert resolved(dim=9) == resolved(dim=9, kernel="simd", block=64) == resolved(dim=1000, threads=1)
    assert resolved(dim=1000) == resolved(dim=1000, kernel="simd_parallel") != resolved(dim=9)
