"""`FidelityKernel` against Perceval's own amplitudes, and as scikit-learn and torch use it."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
pcvl = pytest.importorskip("perceval")

from torch.testing import assert_close  # noqa: E402

from workloads.photonics.bridge import operation  # noqa: E402
from workloads.photonics.nn import FidelityKernel  # noqa: E402

KERNELS = ("tuned", "reference")


def feature_map(modes):
    """Weights and inputs in phases and in beam splitters, between fixed matrices."""
    rng = np.random.default_rng(modes)
    circuit = pcvl.Circuit(modes)
    for block in range(2):
        unitary, _ = np.linalg.qr(rng.normal(size=(modes, modes)) + 1j * rng.normal(size=(modes, modes)))
        circuit.add(0, pcvl.Unitary(pcvl.Matrix(unitary)))
        circuit.add(0, pcvl.BS.H(pcvl.P(f"t{block}"), pcvl.P(f"x{block}")))
        circuit.add(modes - 2, pcvl.BS.Ry(pcvl.P(f"x{block + 2}")))
    return circuit


def build(state, **options):
    torch.manual_seed(0)
    options = {"dtype": torch.float64} | options
    return FidelityKernel.from_perceval(feature_map(len(state)), state, ["t"], ["x"], **options)


def draw(*rows):
    return torch.randn(*rows, 4, dtype=torch.float64)


def percevals_kernel(kernel, state, xs, ys):
    circuit = feature_map(len(state))
    backend = pcvl.BackendFactory.get_backend("Naive")

    def unitary(x):
        names = kernel.weight_names + kernel.input_names
        for name, value in zip(names, kernel.weights.tolist() + x.tolist(), strict=True):
            circuit.param(name).set_value(value)
        return np.array(circuit.compute_unitary())

    def fidelity(of_x, of_y):
        backend.set_circuit(pcvl.Unitary(pcvl.Matrix(of_y.conj().T @ of_x)))
        backend.set_input_state(pcvl.BasicState(state))
        return backend.probability(pcvl.BasicState(state))

    of_ys = [unitary(y) for y in ys]
    return torch.tensor([[fidelity(of_x, of_y) for of_y in of_ys] for of_x in map(unitary, xs)], dtype=torch.float64)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("state", [[0, 1], [0, 4], [2, 0, 1], [1, 1, 0, 1, 1, 1]], ids=str)
def test_it_agrees_with_perceval(state, name):
    kernel = build(state, kernel=name)
    x = draw(10) / 2
    y = draw(3) / 2
    assert_close(kernel(x, y), percevals_kernel(kernel, state, x, y), rtol=0, atol=1e-12)
    square = kernel(x)
    assert_close(square, percevals_kernel(kernel, state, x, x), rtol=0, atol=1e-12)
    assert torch.equal(square, square.T)
    assert (square.diagonal() == 1).all()


@pytest.mark.parametrize("state", [[1, 0] * 10 + [0] * 4, [8, 8]], ids=["24 modes", "16 photons"])
def test_many_photons_in_float32(state):
    kernel = build(state, dtype=torch.float32)
    x = draw(3) / 10
    found = kernel(x, x.clone())
    assert found.dtype == torch.float32
    assert_close(found.double(), percevals_kernel(kernel, state, x, x), rtol=0, atol=1e-5)


@pytest.mark.parametrize("state", [[0, 1], [2, 1, 1]], ids=str)
def test_gradcheck(state):
    kernel = build(state)

    def both(weights, x, y):
        given = {"weights": weights}
        return torch.func.functional_call(kernel, given, x), torch.func.functional_call(kernel, given, (x, y))

    point = (kernel.weights, (draw(3) / 2).requires_grad_(), (draw(2) / 2).requires_grad_())
    assert torch.autograd.gradcheck(both, point)
    assert torch.autograd.gradgradcheck(both, point, fast_mode=True)


def test_threads_and_pieces_give_the_same_gradients(monkeypatch):
    """Several groups of lanes on three threads, against plain operations that take one row at a time."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    x = (draw(43) / 2).requires_grad_()
    y = (draw(21) / 2).requires_grad_()

    def results(kernel):
        matrices = torch.cat([kernel(x), kernel(x, y)], dim=1)
        scores = torch.arange(matrices.numel()).reshape(matrices.shape).sin()
        return matrices, *torch.autograd.grad((matrices * scores).sum(), (kernel.weights, x, y))

    tuned = results(build([1, 2, 1]))
    monkeypatch.setattr(operation, "_PIECE_BYTES", 2**20)
    assert_close(results(build([1, 2, 1], kernel="reference")), tuned)


def test_shots_are_binomial_and_keep_the_gradient():
    kernel = build([1, 0, 1])
    x = draw(1) / 3
    y = draw(1) / 3
    exact = kernel(x, y)
    drawn = kernel(x.expand(80, -1), y.expand(80, -1), shots=50)
    assert_close(drawn * 50, (drawn * 50).round())
    variance = (exact * (1 - exact) / 50).item()
    assert drawn.mean().item() == pytest.approx(exact.item(), abs=5 * variance**0.5 / 80)
    assert drawn.var().item() == pytest.approx(variance, rel=0.1)
    assert_close(*(torch.autograd.grad(each.mean(), kernel.weights) for each in (drawn, exact)))


def test_a_sampled_square_is_the_nearest_positive_one():
    kernel = build([1, 0, 1])
    x = draw(30) / 3
    exact = kernel(x).detach()
    torch.manual_seed(1)
    found = kernel(x, shots=20).detach()
    torch.manual_seed(1)
    upper = torch.binomial(torch.full_like(exact, 20), exact).triu(1) / 20  # the same draws
    values, vectors = torch.linalg.eigh(upper + upper.T + torch.eye(30))
    assert values[0] < -0.01
    assert_close(found, vectors @ values.clamp(min=0).diag() @ vectors.T)
    assert torch.equal(found, found.T)


def test_scikit_learn_takes_it_precomputed_or_as_a_function():
    from sklearn.datasets import load_iris
    from sklearn.svm import SVC

    kernel = build([1, 0, 1, 0])
    x, labels = load_iris(return_X_y=True)
    x = (x - x.mean(axis=0)) / (3 * x.std(axis=0))
    train = x[::2]
    test = x[1::2]
    guesses = SVC(kernel="precomputed").fit(kernel(train), labels[::2]).predict(kernel(test, train))
    assert (guesses == labels[1::2]).mean() > 0.8
    assert (SVC(kernel=kernel).fit(train, labels[::2]).predict(test) == guesses).all()


def test_any_batch_axes():
    kernel = build([1, 0, 1])
    x = draw(6)
    y = draw(4)
    matrix = kernel(x, y)
    assert_close(kernel(x.reshape(2, 3, 4), y), matrix.reshape(2, 3, 4))
    assert_close(kernel(x[1], y[2]), matrix[1, 2])
    assert kernel(x[:0]).shape == kernel(x[:0], shots=5).shape == (0, 0)
    assert kernel(x, y[:0]).shape == (6, 0)


def test_loading_weights_of_another_state_warns():
    with pytest.warns(UserWarning, match=r"input_state=\[1, 0, 1\]"):
        build([0, 1, 1]).load_state_dict(build([1, 0, 1]).state_dict())


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: build([1, 1])(draw(2)[:, :3]), ValueError, "last axis must have length 4"),
        (lambda: build([1, 1])(draw(2), [[0.0] * 4]), TypeError, "must be a tensor"),
        (lambda: build([1, 1])(draw(2) * 1j), TypeError, "phases, which are real"),
        (lambda: build([1, 1])(draw(2), shots=-3), ValueError, "shots must be a whole number"),
        (lambda: build([16, 15]), ValueError, "at most 30 photons"),
        (lambda: build([1, 1], kernel="cropped"), ValueError, "kernel"),
        (lambda: build([1, 1], force_psd=True), TypeError, "force_psd= is MerLin's keyword"),
        (lambda: FidelityKernel(feature_map(2)), TypeError, "FidelityKernel.from_perceval"),
        (lambda: FidelityKernel.from_perceval(feature_map(2), [1, 1], ["t", "x"]), ValueError, "input_parameters"),
    ],
)
def test_refusals_name_their_cause(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(("name", "state", "rows"), [("tuned", [1, 1], 3000), ("reference", [12, 12], 2)])
def test_what_cannot_fit_is_refused(monkeypatch, name, state, rows):
    monkeypatch.setattr(operation, "available_memory", lambda: 2**26)
    with pytest.raises(MemoryError, match=f"× {rows} kernel of .* photons needs .* GiB.*fewer rows"):
        build(state, kernel=name)(draw(rows))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda chip: setattr(chip, "noise", pcvl.NoiseModel(transmittance=0.9, g2=0.01)), "transmittance and g2"),
        (lambda chip: chip.add(0, pcvl.PS(1, max_error=0.1)), "phase noise"),
        (lambda chip: chip.add(0, pcvl.Detector.threshold()), "detectors"),
        (lambda chip: chip.set_postselection(pcvl.PostSelect("[0] == 1")), "post-selection"),
        (lambda chip: chip.add_herald(1, 0).with_input(pcvl.BasicState([1, 1])), "heralds"),
        (lambda chip: chip.with_input(pcvl.StateVector([1, 0, 1]) + pcvl.StateVector([2, 0, 0])), "a superposition"),
    ],
)
def test_only_an_ideal_experiment_is_taken(change, words):
    chip = pcvl.Experiment(feature_map(3))
    chip.with_input(pcvl.BasicState([1, 0, 1]))
    assert FidelityKernel.from_perceval(chip, None, ["t"], ["x"])(draw(2)).shape == (2, 2)
    change(chip)
    with pytest.raises(ValueError, match=f"ideal device, but this one has {words}"):
        FidelityKernel.from_perceval(chip, None, ["t"], ["x"])
