"""Each output of the imaging workloads and the sum is spoiled in turn, and the check must object."""

import numpy as np
import pytest
from helpers import IMAGING, MINE, QUIET, WORKLOADS, cpu_backend, run_checked

from workloads.vector_sum import VectorSum
from workloads.vector_sum.workload import CPU_KERNELS, GPU_KERNELS


def spoiled_objects(x, region):
    yield 0 * x
    inside = np.flatnonzero(region)
    middle = inside[len(inside) // 2]
    for part in (inside[: len(inside) // 2], [middle], np.flatnonzero(x)[-x.size // 10 :]):
        halved = x.copy()
        halved.flat[part] /= 2
        yield halved
    for pair in ([inside[0], inside[-1]], [middle, middle + 1]):
        swapped = x.copy()
        swapped.flat[pair] = x.flat[pair[::-1]]
        yield swapped


@pytest.mark.parametrize("name", IMAGING)
@pytest.mark.parametrize(("side", "iterations"), [(24, 1), (24, 40), (320, 2)])
def test_a_spoiled_object_is_caught(name, side, iterations):
    workload = WORKLOADS[name](image_shape=side, iterations=iterations)
    outputs, trial = run_checked(workload, cpu_backend("fftw"))
    assert list(outputs) == ["object"]
    for spoiled in spoiled_objects(outputs["object"], trial.problem.region()):
        with pytest.raises(AssertionError, match="the output"):
            workload.check({"object": spoiled}, trial, np.random.default_rng(0))


@pytest.mark.parametrize("data", ["ones", "uniform", "constant"])
@pytest.mark.parametrize("kernel", ["tuned", "reference", *CPU_KERNELS, *GPU_KERNELS])
@pytest.mark.parametrize("dim", [3, pytest.param(4100, marks=pytest.mark.slow)])
def test_a_spoiled_sum_is_caught(dim, kernel, data):
    """A GPU kernel's check is given the answer of the CPU kernel that errs as it does."""
    stand_in = "sequential" if kernel == "atomic" else "simd" if kernel in GPU_KERNELS else kernel
    workload, backend = VectorSum(dim=dim, data=data, kernel=kernel), cpu_backend()
    trial = VectorSum(dim=dim, data=data, kernel=stand_in).prepare(backend, np.random.default_rng(0))
    right = trial.add()
    workload.check({"sum": right}, trial)
    for spoiled in (0, right / 2):
        with pytest.raises(AssertionError):
            workload.check({"sum": spoiled}, trial)


SPOILER = """
from workloads.imaging import CodedDiffraction
from workloads.imaging.workload import ImagingTrial


class Zeros(ImagingTrial):
    def __call__(self, phase):
        return {"object": 0 * super().__call__(phase)["object"]}


class Spoiled(CodedDiffraction):
    def prepare(self, backend, rng):
        return Zeros(**vars(super().prepare(backend, rng)))
"""


def test_the_runner_calls_a_zeroed_object_incorrect(shell, study):
    shell.write("spoiler.py", SPOILER)
    shell.write("my_conf/workload/spoiled.yaml", "_target_: spoiler.Spoiled\nimage_shape: 16\nkernel: reference\n")
    (case,) = study(*MINE, *QUIET, "workload=spoiled", code=1)["cases"]
    assert case["status"] == "incorrect"
    assert "the output" in case["reason"]
