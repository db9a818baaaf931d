import copy
import io
import pickle
import warnings

import pytest

torch = pytest.importorskip("torch")

from workloads.photonics.nn import InterferometerBank, PhotonicGenerator, QuantumLayer  # noqa: E402


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


MODULES = pytest.mark.parametrize(
    "make",
    [
        lambda: QuantumLayer(2, 4, 2),
        lambda: QuantumLayer(2, 5, 3, space="unbunched", depth=2),
        lambda: QuantumLayer(2, 4, 2, space="unbunched", kernel="reference"),
        lambda: PhotonicGenerator(4, 2, heads=2, latent_dim=2),
        lambda: PhotonicGenerator(4, 2, latent_dim=2, image_shape="4x4"),
        lambda: PhotonicGenerator(4, 3, heads=2, latent_dim=2, kernel="cropped"),
    ],
)


def as_function(module):
    """The module as a function of its weights and an input, and a point to take it at."""

    def function(weights, x):
        return torch.func.functional_call(module, {"weights": weights}, (x,))

    return function, (module.double().weights, torch.randn(3, 2, dtype=torch.float64, requires_grad=True))


@MODULES
def test_gradcheck_for_weights_and_inputs(make):
    assert torch.autograd.gradcheck(*as_function(make()), nondet_tol=1e-12)


@MODULES
def test_forward_mode_and_second_derivatives_match_finite_differences(make):
    function, point = as_function(make())
    options = {"fast_mode": True, "nondet_tol": 1e-12}
    assert torch.autograd.gradcheck(function, point, check_forward_ad=True, check_batched_grad=True, **options)
    assert torch.autograd.gradgradcheck(function, point, check_fwd_over_rev=True, **options)


def test_every_way_to_a_hessian_agrees_with_finite_differences():
    layer, functional = QuantumLayer(2, 4, 2, dtype=torch.float64), torch.autograd.functional
    x, v = torch.randn(2, 2, dtype=torch.float64)

    def loss(x):
        return layer(layer(x)[:2]).square().sum()  # the second input depends on the same weights

    def slope(x):
        return functional.jacobian(loss, x)

    expected = torch.stack([(slope(x + h) - slope(x - h)) / 2e-6 for h in 1e-6 * torch.eye(2, dtype=torch.float64)])
    assert expected.abs().max() > 1e-4
    torch.testing.assert_close(functional.hessian(loss, x), expected)
    torch.testing.assert_close(functional.hessian(loss, x, vectorize=True), expected)
    torch.testing.assert_close(torch.func.hessian(loss)(x), expected)
    torch.testing.assert_close(functional.hvp(loss, x, v)[1], expected @ v)
    torch.testing.assert_close(functional.jvp(loss, x, v)[1], slope(x) @ v)
    torch.testing.assert_close(torch.func.jvp(loss, (x,), (v,))[1], slope(x) @ v)
    torch.testing.assert_close(torch.func.vmap(layer)(torch.stack([x, v])), layer(torch.stack([x, v])))
    slow, quick = (torch.autograd.grad(loss(x), layer.weights, create_graph=graph) for graph in (True, False))
    torch.testing.assert_close(slow, quick)


def test_a_gradient_penalty_has_the_right_slope():
    function, (weights, x) = as_function(QuantumLayer(2, 5, 3))

    def penalised(weights):
        score = function(weights, x)[:, 3].sum()
        (slope,) = torch.autograd.grad(score, x, create_graph=True)
        return score + 10 * (slope.norm(dim=1) - 1).square().mean()

    assert torch.autograd.gradcheck(penalised, weights, fast_mode=True, nondet_tol=1e-12)


def test_gradcheck_for_the_bank():
    bank = InterferometerBank(4, 2, batch=2, dtype=torch.float64)

    def function(weights):
        return torch.func.functional_call(bank, {"weights": weights}, ())

    assert torch.autograd.gradcheck(function, bank.weights)
    assert torch.autograd.gradgradcheck(function, bank.weights, fast_mode=True)


def test_a_classifier_learns_through_the_layer():
    points = torch.randn(200, 2)
    labels = (points[:, 0] * points[:, 1] > 0).long()
    layer = QuantumLayer.simple(input_size=3, n_params=40)
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), layer, torch.nn.Linear(layer.output_size, 2))
    optimiser, before = torch.optim.Adam(model.parameters(), lr=0.05), layer.weights.detach().clone()
    for _ in range(200):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(points), labels).backward()
        optimiser.step()
    assert (model(points).argmax(dim=1) == labels).float().mean() > 0.9
    assert not torch.allclose(layer.weights, before)
    assert 40 <= layer.weights.numel() < 52


def test_state_dict_copies_and_dtype():
    layer, other, x = QuantumLayer(3, 5, 2), QuantumLayer(3, 5, 2), torch.randn(2, 4, 3)
    expected = layer(x)
    other.load_state_dict(layer.state_dict())
    assert expected.shape == (2, 4, 15)
    for twin in (other, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert torch.equal(twin(x), expected)
    assert torch.allclose(layer.to(torch.float64)(x), expected.double(), atol=1e-5)
    assert layer(x[0, 0]).shape == (15,)
    assert layer(x[:0]).shape == (0, 4, 15)


def test_a_state_dict_of_another_circuit_warns():
    def model(photons=2, space="fock"):
        return torch.nn.Sequential(QuantumLayer(2, 5, photons, space=space))

    torch.save(model().state_dict(), file := io.BytesIO())
    saved = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert list(saved) == ["0.weights"]
    with pytest.warns(UserWarning, match="saved with photons=2, but this QuantumLayer has photons=3"):
        model(photons=3).load_state_dict(saved)
    with pytest.warns(UserWarning, match="space=fock.*space=unbunched"):
        model(space="unbunched").load_state_dict(saved)
    with warnings.catch_warnings(action="error"):
        model().load_state_dict(saved)
        saved._metadata["0"] = {"version": 1}  # as the first release saved it
        for old in (saved, dict(saved)):
            (other := model(photons=3)).load_state_dict(old, strict=True)
            assert torch.equal(other[0].weights, saved["0.weights"])


def test_overlapping_passes_keep_their_own_state():
    layer, a, b = QuantumLayer(2, 5, 2, space="unbunched"), torch.randn(4, 2), torch.randn(4, 2)
    apart = sum(torch.autograd.grad((layer(x) ** 2).sum(), layer.weights)[0] for x in (a, b))
    first, second = layer(a), layer(b)
    with torch.inference_mode():
        layer(b + 1)
    ((first**2).sum() + (second**2).sum()).backward()
    assert torch.allclose(layer.weights.grad, apart, atol=1e-6)


def test_mistakes_are_named():
    layer = QuantumLayer(2, 4, 2)
    with pytest.raises(ValueError, match="length 2"):
        layer(torch.zeros(3, 5))
    with pytest.raises(TypeError, match="which are real"):
        layer(torch.zeros(3, 2, dtype=torch.complex64))
    with pytest.raises(TypeError, match="float32 or float64"):
        layer.to(torch.float8_e5m2)(torch.zeros(3, 2))
    with pytest.raises(ValueError, match="space must be"):
        QuantumLayer(2, 4, 2, space="dual")


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (lambda: QuantumLayer(input_size=2, circuit=None, input_state=[1, 0]), "circuit=.*from_perceval"),
        (lambda: QuantumLayer(2, modes=4, n_photons=2), "n_photons=.*photons="),
        (lambda: QuantumLayer.simple(3, computation_space="fock"), "computation_space=.*space="),
        (lambda: QuantumLayer.from_perceval(None, n_photons=2), "n_photons=.*input_state"),
        (lambda: QuantumLayer.from_perceval(None, [1], measurement_strategy=None), "output="),
        (lambda: PhotonicGenerator(count=4), "count=.*heads="),
    ],
)
def test_merlins_keywords_name_ours(call, cure):
    with pytest.raises(TypeError, match=cure):
        call()
