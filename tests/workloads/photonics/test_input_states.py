"""Input states and `unitary`, against Perceval's own simulation of a `StateVector`."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pcvl = pytest.importorskip("perceval")

from torch.func import functional_call  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from workloads.photonics.bridge import operation  # noqa: E402
from workloads.photonics.nn import QuantumLayer  # noqa: E402

KERNELS = ("tuned", "reference")
INPUTS = 2


def random_circuit(modes, seed):
    """Every kind of component. The inputs `x0` and `x1` each occur in two of them."""
    rng = np.random.default_rng(seed)
    x0, x1, t0, t1 = map(pcvl.P, ("x0", "x1", "t0", "t1"))
    parts = [pcvl.PS(x0), pcvl.PS(x1), pcvl.PS(t0), pcvl.PS(t1), pcvl.PS(rng.uniform(0, 6))]
    if modes > 1:
        unitary, _ = np.linalg.qr(rng.normal(size=(modes, modes)) + 1j * rng.normal(size=(modes, modes)))
        parts += [pcvl.Unitary(pcvl.Matrix(unitary)), pcvl.PERM(rng.permutation(modes).tolist())]
        parts += [pcvl.BS.H(x0, t1), pcvl.BS.Ry(t0, phi_br=x1), pcvl.BS(*rng.uniform(0, 6, 5)), pcvl.BS()]
    circuit = pcvl.Circuit(modes)
    for number in rng.permutation(len(parts)):
        circuit.add(int(rng.integers(modes - parts[number].m + 1)), parts[number])
    return circuit


def build(source, state, **options):
    torch.manual_seed(0)
    return QuantumLayer.from_perceval(source, state, ["t"], ["x"], dtype=torch.float64, **options)


def set_values(circuit, layer, x):
    names = layer.weight_names + layer.input_names
    for name, value in zip(names, layer.weights.tolist() + x.tolist(), strict=True):
        circuit.param(name).set_value(value)


def draw(*rows):
    return torch.rand(*rows, INPUTS, dtype=torch.float64)


def draw_states(layer, *rows):
    return torch.randn(*rows, len(layer.input_keys), dtype=torch.complex128)


def state_vector(keys, amplitudes):
    vector = pcvl.StateVector()
    for key, amplitude in zip(keys, amplitudes, strict=True):
        vector += pcvl.StateVector(list(key)) * complex(amplitude)
    return vector


def percevals_amplitudes(circuit, keys, amplitudes, output_keys):
    backend = pcvl.BackendFactory.get_backend("Naive")
    backend.set_circuit(circuit)
    result = torch.zeros(len(output_keys), dtype=torch.complex128)
    for key, amplitude in zip(keys, amplitudes, strict=True):
        backend.set_input_state(pcvl.BasicState(list(key)))
        column = [backend.prob_amplitude(pcvl.BasicState(list(outcome))) for outcome in output_keys]
        result += amplitude * torch.tensor(column, dtype=torch.complex128)
    return result / result.norm()


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("state", "space"),
    [
        ([3], "fock"),
        ([0, 1], "fock"),
        ([4, 1], "fock"),
        ([2, 0, 1, 1], "fock"),
        ([1, 0, 1, 0, 1], "unbunched"),
        ([1, 0, 1, 0, 0, 1], "dual_rail"),
    ],
    ids=str,
)
def test_amplitudes_and_unitaries_agree_with_perceval(state, space, kernel):
    circuit = random_circuit(len(state), sum(state))
    layer = build(circuit, state, space=space, output="amplitudes", kernel=kernel)
    assert layer.input_keys == layer.output_keys
    x = draw(10)
    states = draw_states(layer, 10)
    amplitudes = layer(x, state=states)
    unitaries = layer.unitary(x)
    assert_close(build(circuit, state, space=space, kernel=kernel)(x, state=states), amplitudes.abs() ** 2)
    for row in (0, 9):
        set_values(circuit, layer, x[row])
        expected = percevals_amplitudes(circuit, layer.input_keys, states[row], layer.output_keys)
        assert_close(amplitudes[row], expected, rtol=0, atol=1e-12)
        assert_close(unitaries[row], torch.tensor(np.array(circuit.compute_unitary())), rtol=0, atol=1e-12)


def heralded(circuit):
    experiment = pcvl.Experiment(circuit)
    experiment.add_herald(1, 1)
    experiment.add_herald(4, 0)
    experiment.min_detected_photons_filter(0)
    return experiment


def with_heralds(key):
    return (key[0], 1, *key[1:3], 0, *key[3:])


def post_selected(circuit):
    experiment = heralded(circuit)
    experiment.set_postselection(pcvl.PostSelect("[0, 2] > 0"))
    experiment.add(0, pcvl.Detector.threshold())
    experiment.add(3, pcvl.Detector.ppnr(2))
    return experiment


@pytest.mark.parametrize("make", [heralded, post_selected])
def test_a_device_selects_as_perceval_does(make):
    circuit = random_circuit(6, 1)
    layer = build(make(circuit), [1, 0, 1, 0])
    assert layer.input_keys[:2] == [(2, 0, 0, 0), (1, 1, 0, 0)]
    x = draw()
    amplitudes = draw_states(layer)
    vector = state_vector(map(with_heralds, layer.input_keys), amplitudes)
    holding = make(circuit)
    holding.with_input(vector)
    layers_with_own_state = [build(make(circuit), vector), build(holding, None)]

    set_values(circuit, layer, x)
    processor = pcvl.Processor("SLOS", make(circuit))
    processor.with_input(vector)
    answer = processor.probs(precision=0)
    by_key = {tuple(key): chance for key, chance in answer["results"].items()}
    expected = torch.tensor([by_key.get(key, 0) for key in layer.output_keys], dtype=torch.float64)
    calls = [(layer, {"state": amplitudes}), (layer, {"state": vector}), *((own, {}) for own in layers_with_own_state)]
    for module, options in calls:
        assert_close(module(x, **options), expected, rtol=0, atol=1e-9)
        assert module.success(x, **options).item() == pytest.approx(answer["global_perf"], abs=1e-9)
    assert_close(layer.unitary(x), torch.tensor(np.array(circuit.compute_unitary())))


def test_an_own_state_may_lie_outside_the_space():
    circuit = random_circuit(3, 0)
    keys = [(2, 0, 0), (0, 1, 1)]
    layer = build(circuit, state_vector(keys, [1, 2j]), space="unbunched", output="amplitudes")
    x = draw()
    set_values(circuit, layer, x)
    assert_close(layer(x), percevals_amplitudes(circuit, keys, [1, 2j], layer.output_keys))


@pytest.mark.parametrize("options", [{"depth": 2}, {"space": "unbunched", "output_size": 2}, {"output": "clicks"}])
def test_the_built_in_mesh_gives_its_usual_output_for_its_own_state(options):
    layer = QuantumLayer(INPUTS, 4, 2, **options)
    x = draw(20).float()
    state = torch.tensor([key == (1, 0, 1, 0) for key in layer.input_keys]).long()
    assert_close(layer(x, state=state), layer(x))


def test_many_photons_keep_their_accuracy():
    """40 photons in float32, where the terms of a lifted matrix's closed form would cancel."""
    circuit = random_circuit(2, 0)
    x = draw(2)
    expected = build(circuit, [20, 20], kernel="reference")(x).float()
    assert_close(build(circuit, [20, 20]).float()(x, state=torch.eye(41)[20]), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"output": "amplitudes", "space": "unbunched"}])
def test_gradcheck(options):
    layer = build(random_circuit(3, 2), [1, 1, 0], **options)

    def call(weights, x, state):
        return functional_call(layer, {"weights": weights}, x, {"state": state})

    states = draw_states(layer, 2)
    states[:, 1] = 0  # the gradient there is not 0
    point = (layer.weights, draw(2).requires_grad_(), states.requires_grad_())
    assert torch.autograd.gradcheck(call, point)
    assert torch.autograd.gradgradcheck(call, point, fast_mode=True)
    assert torch.autograd.gradcheck(lambda weights, x: layer.unitary(x), point[:2], fast_mode=True)


@pytest.mark.parametrize(
    ("state", "rows"),
    [([2, 1, 0, 2], 21), pytest.param([1, 0] * 5 + [1], 2, marks=pytest.mark.slow)],  # the second has no idle lanes
    ids=["many rows", "a long vector"],
)
def test_threads_and_pieces_give_the_same_gradients(monkeypatch, state, rows):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(operation, "_PIECE_BYTES", 2**20)
    layers = [build(random_circuit(len(state), 3), state, kernel=kernel) for kernel in KERNELS]
    x = draw(rows).requires_grad_()
    states = draw_states(layers[0], rows).requires_grad_()

    def results(layer):
        output = layer(x, state=states)
        return output, *torch.autograd.grad(output.sqrt().sum(), (layer.weights, x, states))

    assert_close(*map(results, layers))


def test_rows_broadcast_and_scale_does_not_matter():
    layer = build(random_circuit(3, 0), [1, 1, 0]).float()
    x = draw(3, 1)
    states = draw_states(layer, 4)
    expected = torch.stack([layer(row.expand(4, -1), state=states) for row in x])
    for scale in (1, 1e-60, 1e200):
        assert_close(layer(x, state=scale * states), expected)
    assert_close(layer(x, state=1e-30 * states.to(torch.complex64)), expected)
    assert_close(layer(x[0, 0], state=states[1]), expected[0, 1])
    assert_close(layer(x, state=states.conj().resolve_conj().conj()), expected)
    assert layer(x, state=states[:0]).shape == (3, 0, 6)
    assert_close((layer(x, state=states, shots=10) * 10).round().sum(-1), torch.full((3, 4), 10.0))


def test_a_layer_without_inputs_or_elements():
    layer = QuantumLayer.from_perceval(pcvl.Circuit(2), [1, 1])
    assert_close(layer(state=torch.tensor([[3.0, 0, 4], [0, 1, 0]])), torch.tensor([[0.36, 0, 0.64], [0, 1, 0]]))
    assert_close(layer.unitary(), torch.eye(2, dtype=torch.complex64)[None])


def test_each_row_of_states_draws_its_own_phase_errors():
    circuit = pcvl.Circuit(2) // pcvl.PS(pcvl.P("x")) // pcvl.BS.H()
    layer = QuantumLayer.from_perceval(circuit, [1, 0], [], ["x"], noise={"phase_error": 1.0})
    torch.manual_seed(0)
    upper = layer(torch.zeros(1), state=torch.ones(4000, 2))[:, 0]
    assert upper.mean().item() == pytest.approx((1 + np.sin(1)) / 2, abs=0.005)  # the mean of (1 + cos ε) / 2
    assert upper.std() > 0.05


PAIR = pcvl.StateVector([1, 1, 0]) + pcvl.StateVector([0, 1, 1])


@pytest.mark.parametrize(
    ("state", "error", "words"),
    [
        (torch.ones(5), ValueError, "length 3, with an amplitude for each of input_keys"),
        (torch.ones(3, 3), ValueError, r"rows \(2,\) and state has \(3,\)"),
        (torch.tensor([[1, 0, 0], [0, 0, 0]]), ValueError, r"state\[1\] is all zeros"),
        ([1, 1, 0], TypeError, "state must be a tensor"),
        (pcvl.StateVector([2, 0, 0]), ValueError, r"\[2, 0, 0\] is not among the layer's input_keys"),
        (pcvl.StateVector([1, 1]), ValueError, "has 2 modes"),
    ],
)
def test_a_bad_state_is_refused(state, error, words):
    with pytest.raises(error, match=words):
        build(random_circuit(3, 0), [1, 1, 0], space="unbunched")(draw(2), state=state)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (pcvl.StateVector(), "empty"),
        (PAIR + pcvl.StateVector([1, 0, 0]), "different numbers of photons"),
        (pcvl.SVDistribution({PAIR: 0.5, pcvl.StateVector([2, 0, 0]): 0.5}), "mixture"),
        (pcvl.StateVector(pcvl.BasicState("|{0},{1},0>")), "distinguishable"),
    ],
    ids=range(4),
)
def test_a_bad_own_state_is_refused(state, words):
    with pytest.raises(ValueError, match=words):
        build(random_circuit(3, 0), state)


def test_source_noise_is_refused_with_a_superposition():
    noise = {"indistinguishability": 0.9}
    with pytest.raises(ValueError, match="indistinguishability"):
        build(random_circuit(3, 0), PAIR, noise=noise)
    with pytest.raises(ValueError, match="indistinguishability"):
        build(random_circuit(3, 0), [1, 1, 0], noise=noise)(draw(), state=PAIR)


def test_a_fock_space_that_cannot_fit_is_refused():
    layer = QuantumLayer(INPUTS, 24, 23, space="unbunched")
    with pytest.raises(MemoryError, match=r"23 photons in 24 modes .* Fock space.* GiB"):
        layer(draw(), state=torch.ones(24))
