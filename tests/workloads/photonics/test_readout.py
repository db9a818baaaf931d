"""The readout's stages and their adjoints, and each `output` of `workload=circuit`."""

import tracemalloc
from typing import get_args

import numpy as np
import pytest
from helpers import assert_close, cpu_backend, needs_torch, run_checked
from hypothesis import given
from hypothesis import strategies as st
from spoiling import assert_each_spoilt_output_is_caught

from workloads.base import untimed
from workloads.photonics import UserCircuit
from workloads.photonics.check.readout import EXPECTED_OUTPUTS
from workloads.photonics.circuits.description import Circuit
from workloads.photonics.readout.chain import ArrayReadout, StageChain
from workloads.photonics.readout.outputs import OUTPUT_STAGES, Output

OUTPUTS = pytest.mark.parametrize("output", OUTPUT_STAGES)
SPACES = pytest.mark.parametrize("space", ["fock", "unbunched"])


def test_every_output_has_a_stage_and_a_check():
    assert list(get_args(Output)) == list(OUTPUT_STAGES) == list(EXPECTED_OUTPUTS)


@OUTPUTS
@pytest.mark.filterwarnings("ignore:.*always zero")
@pytest.mark.parametrize("backend_name", ["numpy", pytest.param("torch", marks=needs_torch)])
@given(
    st.integers(3, 5),
    st.integers(1, 3),
    st.sampled_from(["fock", "unbunched"]),
    st.none() | st.integers(1, 7),
    st.sampled_from(["blocks", "modulo"]),
)
def test_a_chains_adjoint_matches_finite_differences(backend_name, output, modes, photons, space, groups, grouping):
    circuit = Circuit(modes, tuple(range(photons)), space)
    chain = StageChain(circuit, output, None if output == "amplitudes" else groups, grouping)
    backend = cpu_backend(backend_name)
    readout = ArrayReadout(chain, "float64", backend)
    rng = np.random.default_rng(modes)
    values, direction = rng.random((2, 3, *chain.circuit.result_shape))

    def forward(point):
        return backend.to_numpy(readout.forward(backend.asarray(point)))

    slope = (forward(values + 1e-6 * direction) - forward(values - 1e-6 * direction)) / 2e-6
    result = forward(values)
    assert result.shape == (3, chain.columns.size) == (3, len(chain.columns.keys()))
    grad = rng.normal(size=result.view(float).shape).view(result.dtype)
    found = backend.to_numpy(readout.adjoint(backend.asarray(grad)))
    assert found.flags.c_contiguous
    assert np.sum(found * direction) == pytest.approx(np.vdot(grad, slope).real, abs=1e-7)


@OUTPUTS
@SPACES
def test_each_output_passes_its_check_which_catches_any_spoilt_entry(output, space):
    workload = UserCircuit(input_state=[2, 0, 1, 0, 0, 1], batch=3, space=space, output=output)
    backend = cpu_backend()
    outputs, trial = run_checked(workload, backend)
    assert list(outputs) == [output, "loss", "grad_weights", "grad_inputs"]
    assert_each_spoilt_output_is_caught(outputs, lambda spoilt: workload.check(spoilt, trial, backend, None))


@needs_torch
@OUTPUTS
@SPACES
def test_the_torch_layer_gives_the_same(output, space):
    workload = UserCircuit(arguments={"modes": 4}, batch=3, space=space, output=output, dtype="float64")
    expected, _ = run_checked(workload, cpu_backend())
    for name, value in run_checked(workload, cpu_backend("torch"))[0].items():
        assert_close(value, expected[name], 1e-12)


def test_a_common_phase_of_the_amplitudes_is_caught():
    workload = UserCircuit(batch=3, output="amplitudes")
    outputs, trial = run_checked(workload, cpu_backend())
    outputs["amplitudes"][1] *= np.exp(5e-4j)
    with pytest.raises(AssertionError, match="amplitudes, in units of their rounding"):
        workload.check(outputs, trial, cpu_backend(), None)


@pytest.mark.parametrize(
    ("output", "space", "batch"),
    [
        ("amplitudes", "fock", 8),
        ("amplitudes", "unbunched", 32),
        ("clicks", "fock", 8),
        ("occupations", "fock", 8),
        ("occupations", "fock", 32),
    ],
)
def test_the_memory_estimate_is_near_the_peak(output, space, batch):
    backend = cpu_backend()
    run_checked(UserCircuit(batch=batch, output=output, space=space), backend)  # loads the kernels
    workload = UserCircuit(arguments={"modes": 16, "photons": 6}, batch=batch, output=output, space=space)
    tracemalloc.start()
    workload.prepare(backend, np.random.default_rng(0))(untimed)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 0.8 < peak / workload.memory_estimate(backend) < 1.2
