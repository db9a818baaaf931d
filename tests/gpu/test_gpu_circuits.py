"""General circuits in CUDA, against Perceval and the float64 check."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_close, cpu_backend, run_checked

from workloads.base import to_host, untimed
from workloads.photonics import QGAN, UserCircuit
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.simulators import simulator_class

pytestmark = pytest.mark.gpu


def for_random_circuits(test, examples):
    """Perceval is slow to import, so only the tests that need it do."""
    pytest.importorskip("perceval")
    hypothesis = pytest.importorskip("hypothesis")
    from perceval_cases import cases

    spaces = hypothesis.strategies.sampled_from(["fock", "unbunched"])

    @hypothesis.settings(max_examples=examples, phases=[hypothesis.Phase.generate])  # shrinking takes minutes
    @hypothesis.given(cases, spaces)
    def run(case, space):
        test(case, space if sum(case.input_state) <= case.circuit.m else "fock")

    run()


def expected_amplitudes(case, reading, weights, inputs):
    from perceval_cases import outcomes, perceval_amplitudes

    circuit, names = reading.circuit, reading.weight_names + reading.input_names
    keys = outcomes(circuit.modes, circuit.photons, circuit.space)
    values = (dict(zip(names, [*own, *row], strict=True)) for own in weights for row in inputs)
    return np.array([perceval_amplitudes(case, each, keys) for each in values]), np.array(keys)


@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_the_example_passes_its_check_twice_running(gpu, kernel):
    workload = UserCircuit(arguments={"modes": 3}, input_state=[2, 0, 1], batch=3, kernel=kernel)
    _, trial = run_checked(workload, gpu)
    assert workload.check(to_host(trial(untimed), gpu), trial, gpu, None)["check_error"] < 1e-5


@pytest.mark.parametrize(
    ("output", "space"),
    [("amplitudes", "fock"), ("amplitudes", "unbunched"), ("clicks", "fock"), ("occupations", "fock")],
)
def test_each_output_passes_its_check(gpu, output, space):
    workload = UserCircuit(arguments={"modes": 3, "photons": 2}, batch=2, output=output, space=space, dtype="float64")
    assert run_checked(workload, gpu)[0][output].shape == (2, workload.chain.columns.size)


@pytest.mark.parametrize(
    "noise",
    [{"transmittance": 0.7}, {"phase_error": 0.1}, {"indistinguishability": 0.5, "g2": 0.1, "phase_imprecision": 0.1}],
)
def test_a_noisy_device_passes_its_check(gpu, noise):
    run_checked(UserCircuit(arguments={"modes": 3, "photons": 2}, batch=2, output="clicks", noise=noise), gpu)
    run_checked(QGAN(modes=4, photons=2, heads=2, batch=2, space="dual_rail", noise=noise), gpu)


@pytest.mark.parametrize("gpu_name", ["cupy"])
def test_random_circuits_match_perceval_forward_and_the_cpu_backward(gpu):
    def test(case, space):
        from workloads.photonics.circuits.perceval_reader import read_perceval

        reading, rng = read_perceval(*case, space), np.random.default_rng(0)
        circuit = reading.circuit
        given = rng.uniform(0, 6, (2, circuit.weights)), rng.uniform(0, 6, (2, circuit.inputs))
        amplitudes = expected_amplitudes(case, reading, *given)[0].reshape(2, 2, -1)
        totals = np.sum(np.abs(amplitudes) ** 2, axis=-1, keepdims=True)
        answers = {True: np.stack([amplitudes.real, amplitudes.imag], axis=-1)}
        if totals.min() > 1e-6:  # interference may leave no unbunched light to divide by
            answers[False] = np.abs(amplitudes) ** 2 / totals
        for as_amplitudes, expected in answers.items():
            layout = Layout(replace(circuit, amplitudes=as_amplitudes), 2, 2, "float64")
            grad, grads = rng.normal(size=expected.shape), []
            for backend, kernel in ((gpu, "tuned"), (cpu_backend(), "reference")):
                simulator = simulator_class(kernel, backend)(layout, backend)
                result = simulator.forward(*map(backend.asarray, given))
                np.testing.assert_allclose(backend.to_numpy(result), expected, rtol=0, atol=1e-9)
                found = simulator.backward(backend.asarray(grad), result)
                grads.append(np.concatenate([backend.to_numpy(part).ravel() for part in found]))
            np.testing.assert_allclose(*grads, rtol=1e-9, atol=1e-9)

    for_random_circuits(test, examples=25)


@pytest.mark.parametrize("gpu_name", ["torch-cuda"])
def test_the_layers_four_outputs_match_perceval(gpu):
    def test(case, space):
        from workloads.photonics.circuits.perceval_reader import read_perceval
        from workloads.photonics.nn import QuantumLayer

        reading, rng = read_perceval(*case), np.random.default_rng(0)
        weights, inputs = rng.uniform(0, 6, reading.circuit.weights), rng.uniform(0, 6, (2, reading.circuit.inputs))
        amplitudes, keys = expected_amplitudes(case, reading, [weights], inputs)
        p = np.abs(amplitudes) ** 2
        for output in ("probabilities", "amplitudes", "occupations", "clicks"):
            layer = QuantumLayer.from_reading(reading, output=output, device=gpu.torch_device, dtype=gpu.torch.float64)
            layer.bind(gpu, gpu.asarray(weights), 2)
            if output == "clicks":
                expected = p @ ((keys > 0)[:, None] == np.array(layer.output_keys)).all(axis=-1)
            else:
                expected = {"probabilities": p, "amplitudes": amplitudes, "occupations": p @ keys}[output]
            assert_close(gpu.to_numpy(layer(gpu.asarray(inputs))), expected, 1e-9)

    for_random_circuits(test, examples=6)


@pytest.mark.parametrize("space", ["fock", "unbunched"])
def test_later_passes_follow_new_arrays_and_leave_old_results_alone(gpu, space):
    workload, rng = UserCircuit(arguments={"modes": 3, "photons": 2}, space=space, batch=2), np.random.default_rng(0)
    shapes = [(1, workload.circuit.weights), (2, 3), (1, 2, workload.circuit.states)]
    calls, found = [[rng.normal(size=shape) for shape in shapes] for _ in range(3)], []
    for backend, kernel in ((gpu, "tuned"), (cpu_backend(), "reference")):
        simulator, results = simulator_class(kernel, backend)(replace(workload.layout, dtype="float64"), backend), []
        for weights, inputs, grad in (map(backend.asarray, arrays) for arrays in calls):
            p = simulator.forward(weights, inputs)
            results += [p, *simulator.backward(grad, p)]
        found.append([backend.to_numpy(result) for result in results])
    for actual, expected in zip(*found, strict=True):
        assert_close(actual, expected, 1e-9)


@pytest.mark.parametrize(("modes", "photons", "batch"), [(12, 4, 64), (16, 8, 8), (70, 2, 300)])
def test_large_circuits_pass_their_checks(real_gpu, modes, photons, batch):
    assert run_checked(UserCircuit(arguments={"modes": modes, "photons": photons}, batch=batch), real_gpu)[0]
