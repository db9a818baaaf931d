"""Bad pixels and adaptive damping on the device."""

import os

import numpy as np
import pytest
from helpers import assert_close, cpu_backend

from workloads.imaging import Ptychography
from workloads.imaging.check import check_solve
from workloads.imaging.solver import Solver
from workloads.imaging.state import Settings, State

pytestmark = pytest.mark.gpu
ITERATIONS = 17  # the step shrinks to its least, and grows again


@pytest.mark.parametrize(
    ("gpu_name", "kernel"), [("cupy", "tuned"), ("cupy", "reference"), ("torch-cuda", "reference")]
)
def test_bad_pixels_and_adaptive_damping_match_the_cpu(gpu, kernel):
    rng = np.random.default_rng(0)
    problem = Ptychography(image_shape="9x11", scans=2, dtype="float64").problem(rng)
    problem.bad_pixels = rng.random(problem.amplitudes.shape) < 0.1
    problem.amplitudes[problem.bad_pixels] = np.inf
    ours, on_cpu = (
        Solver(State(problem, Settings("auto", 1), backend, "float64"), its_kernel)
        for backend, its_kernel in ((gpu, kernel), (cpu_backend(), "reference"))
    )
    if stand_in := os.environ.get("STAND_IN_GPU") and pytest.importorskip("cupy"):
        stand_in.host_reads.clear()
    x = ours.solve(ITERATIONS)
    assert not (stand_in and stand_in.host_reads)
    assert_close(gpu.to_numpy(x), on_cpu.solve(ITERATIONS), 1e-9)
    assert_close(gpu.to_numpy(ours.state.schedule), on_cpu.state.schedule, 1e-9)
    check_solve(gpu.to_numpy(ours.solve(2)).copy(), problem, ours, 2, rng)
