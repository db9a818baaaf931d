"""The refining solver's array code on the device."""

import numpy as np
import pytest
from helpers import assert_close, cpu_backend, run_checked

from backends import Unavailable
from workloads.imaging import Ptychography

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("propagation", ["far", "near"])
def test_it_matches_the_cpu(gpu, propagation):
    fields = {"refine": ["probe", "positions", "background", "flux"], "probe_modes": 2, "propagation": propagation}
    workload = Ptychography(image_shape=24, scans=9, iterations=4, kernel="reference", dtype="float64", **fields)
    ours, on_cpu = (run_checked(workload, backend)[0] for backend in (gpu, cpu_backend()))
    for name in ("object", "positions", "background", "flux"):
        assert_close(ours[name], on_cpu[name], 1e-8)


def test_the_tuned_kernels_name_the_cure(gpu):
    with pytest.raises(Unavailable, match="kernel=reference"):
        Ptychography(image_shape=24, scans=9, refine=["probe"]).prepare(gpu, np.random.default_rng(0))
