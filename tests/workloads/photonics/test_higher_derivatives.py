"""Losses on derivatives: the kernel on jets, the plain torch operations and finite differences agree."""

import pytest

torch = pytest.importorskip("torch")

from torch.autograd import forward_ad  # noqa: E402
from torch.func import functional_call  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from workloads.photonics.bridge.higher_orders import HigherOrders  # noqa: E402
from workloads.photonics.bridge.torch_ops import TorchOps  # noqa: E402
from workloads.photonics.nn import InterferometerBank, PhotonicGenerator, QuantumLayer  # noqa: E402


def reuploading(state=(2, 0, 1, 0), **options):
    """Every kind of element with every source of its angle, and inputs that come first, last and twice."""
    pcvl = pytest.importorskip("perceval")
    t, x0, x1 = pcvl.P("t"), pcvl.P("x0"), pcvl.P("x1")
    circuit = pcvl.Circuit(len(state)) // pcvl.BS(x0) // (2, pcvl.BS.H(t)) // (1, pcvl.PS(0.3))
    for block in range(2):
        for number, top in enumerate([1, 0, 2, 1, 0, 2]):
            circuit = circuit // (top, pcvl.BS(pcvl.P(f"t{block}{number}"))) // (top, pcvl.PS(2 * t))
        circuit = circuit // (1, pcvl.Unitary.fourier(3)) // pcvl.PERM([1, 2, 0]) // (2, pcvl.BS(0.7))
        circuit = circuit // (1, pcvl.PS(3 * x1)) // (2, pcvl.PS(x1)) // (2, pcvl.BS.Ry(x0))
    return QuantumLayer.from_perceval(circuit, list(state), ["t"], ["x"], **options)


def without_weights():
    pcvl = pytest.importorskip("perceval")
    circuit = pcvl.Circuit(3) // pcvl.BS() // pcvl.PS(pcvl.P("x0")) // pcvl.BS(pcvl.P("x1")) // pcvl.BS()
    return QuantumLayer.from_perceval(circuit, [1, 1, 0], [], ["x"])


MAKERS = {
    "fock": lambda: QuantumLayer(2, 4, 3),
    "unbunched": lambda: QuantumLayer(2, 4, 2, space="unbunched", depth=2),
    "one photon": lambda: QuantumLayer(2, 2, 1),
    "reuploading": reuploading,
    "amplitudes": lambda: reuploading(output="amplitudes"),
    "unbunched amplitudes": lambda: reuploading((1, 0, 1, 0), output="amplitudes", space="unbunched"),
    "no weights": without_weights,
    "generator": lambda: PhotonicGenerator(3, 2, heads=2, latent_dim=2),
    "cropped": lambda: PhotonicGenerator(6, 3, heads=2, latent_dim=2, image_shape=(1, 2, 4), kernel="cropped"),
    "bank": lambda: InterferometerBank(4, 2, batch=3),
}


@pytest.fixture(params=MAKERS)
def module(request):
    torch.manual_seed(0)
    return MAKERS[request.param]().double()


def draw(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def call(module, weights, x):
    output = functional_call(module, {"weights": weights}, () if isinstance(module, InterferometerBank) else (x,))
    return (torch.view_as_real(output) if output.is_complex() else output) + 0 * x.sum()


def derivatives(module, x, orders, run=call):
    """Each order differentiates a nonlinear function of the one before, by both the weights and the inputs."""
    point = (module.weights, x)
    loss = run(module, *point).pow(3).sum()
    found = []
    for _ in range(orders):
        found.append(torch.autograd.grad(loss, point, create_graph=True))
        loss = sum(torch.atan(each + 0.5).sum() for each in found[-1])
    return found


def on_both_paths(monkeypatch, work):
    with monkeypatch.context() as patch:
        patch.setattr(HigherOrders, "suits", lambda *_: False)
        plain = work()
    return work(), plain


@pytest.mark.parametrize("batch", [1, 43])  # stages are multiplied out only for the second
def test_the_kernel_equals_plain_operations_up_to_the_fourth_order(module, batch, monkeypatch):
    x = draw(batch, 2)
    with monkeypatch.context() as patch:
        patch.setattr(TorchOps, "result", None)
        on_jets = derivatives(module, x, 4)
    monkeypatch.setattr(HigherOrders, "suits", lambda *_: False)
    assert_close(on_jets, derivatives(module, x, 4))


def test_second_and_third_derivatives_equal_finite_differences(module):
    def slopes(weights, x):
        return torch.autograd.grad(call(module, weights, x).pow(3).sum(), (weights, x), create_graph=True)

    point = (module.weights, draw(3, 2))
    assert torch.autograd.gradcheck(slopes, point, fast_mode=True)
    assert torch.autograd.gradgradcheck(slopes, point, fast_mode=True)


def test_threads_share_the_rows():
    torch.manual_seed(0)
    generator, x = PhotonicGenerator(6, 3, heads=2, latent_dim=2, dtype=torch.float64), draw(100, 2)
    before, found = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            found.append(derivatives(generator, x, 3))
    finally:
        torch.set_num_threads(before)
    assert_close(*found)


def test_float32_is_near_float64():
    torch.manual_seed(0)
    layer, x = QuantumLayer(2, 4, 2, space="unbunched"), draw(43, 2)
    single = derivatives(layer, x.float(), 2)
    assert_close(single, derivatives(layer.double(), x, 2), check_dtype=False, rtol=1e-4, atol=1e-4)


def test_a_row_in_which_no_outcome_is_kept_has_finite_derivatives(monkeypatch):
    pcvl = pytest.importorskip("perceval")
    circuit = pcvl.Circuit(2) // pcvl.BS(pcvl.P("x0")) // pcvl.PS(pcvl.P("t"))
    layer = QuantumLayer.from_perceval(circuit, [2, 0], ["t"], ["x"], space="unbunched", dtype=torch.float64)
    x = torch.tensor([[0.0], [1.0]], dtype=torch.float64, requires_grad=True)
    assert_close(*on_both_paths(monkeypatch, lambda: derivatives(layer, x, 2)))


def test_inputs_that_come_from_the_same_weights_and_checkpoints(monkeypatch):
    torch.manual_seed(0)
    layer, x = QuantumLayer(2, 3, 2, dtype=torch.float64), draw(3, 2)

    def twice(module, weights, x):
        return module(module(x)[:, :2])

    def saved(*given):
        return checkpoint(twice, *given, use_reentrant=False)

    expected = torch.autograd.grad(twice(layer, None, x).pow(3).sum(), (layer.weights, x))
    for run in (twice, saved):
        on_jets, plain = on_both_paths(monkeypatch, lambda run=run: derivatives(layer, x, 3, run))
        assert_close(on_jets, plain)
        assert_close(on_jets[0], expected)


@pytest.mark.parametrize("orders", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_later_pass_may_be_vectorised_traced_or_in_forward_mode(orders):
    torch.manual_seed(0)
    layer, x = QuantumLayer(2, 3, 2, space="unbunched", dtype=torch.float64), draw(3, 2)
    _, slope = derivatives(layer, x, orders)[-1]

    def pull_back(direction, **options):
        return torch.autograd.grad(slope, layer.weights, direction, retain_graph=True, **options)[0]

    directions = draw(2, 3, 2).detach()
    expected = torch.stack([pull_back(each) for each in directions])
    assert_close(pull_back(directions, is_grads_batched=True), expected)
    assert_close(torch.func.vmap(pull_back)(directions), expected)
    assert_close(make_fx(lambda each: pull_back(each))(directions[0])(directions[1]), expected[1])
    with forward_ad.dual_level():
        assert_close(tuple(forward_ad.unpack_dual(pull_back(forward_ad.make_dual(*directions)))), tuple(expected))


@pytest.mark.parametrize("batch", [1, 20])  # an identity passes the layers only for the second
@pytest.mark.parametrize("make", [lambda: QuantumLayer(2, 17, 2), lambda: reuploading((2, 0, 1, 0, *[0] * 13))])
def test_plain_operations_on_many_modes_equal_the_first_order_kernels(make, batch, monkeypatch):
    torch.manual_seed(0)
    layer, x = make().double(), draw(batch, 2)
    expected = torch.autograd.grad(layer(x).pow(3).sum(), (layer.weights, x))
    monkeypatch.setattr(HigherOrders, "suits", lambda *_: False)
    assert_close(derivatives(layer, x, 1)[0], expected)


class Counter(TorchDispatchMode):
    calls = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        self.calls += 1
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize(("kernel", "most"), [("tuned", 250), ("reference", 1500)])
def test_a_loss_on_a_second_derivative_takes_few_operations(kernel, most):
    layer = QuantumLayer(10, 10, 3, kernel=kernel)
    t = torch.linspace(0, 1, 20, requires_grad=True)
    u = layer(t[:, None].expand(-1, 10))[:, 0]
    with Counter() as counter:
        for _ in range(2):
            (u,) = torch.autograd.grad(u.sum(), t, create_graph=True)
        u.square().sum().backward()
    assert 0 < counter.calls < most


def test_tables_from_inference_mode_or_a_transform_serve_later_calls():
    torch.manual_seed(0)
    layer, x = QuantumLayer(2, 3, 2, kernel="reference", dtype=torch.float64), draw(3, 2)
    expected = torch.autograd.functional.hessian(lambda x: layer(x).pow(3).sum(), x)
    for first_use in (torch.inference_mode(), torch.enable_grad()):
        ops = TorchOps(layer._pool.circuit)

        def loss(x, ops=ops):
            return ops.result(layer.weights.reshape(1, *layer._pool.circuit.angle_shape), x).pow(3).sum()

        with first_use:
            torch.func.vmap(loss)(x[None]) if torch.is_inference_mode_enabled() else torch.func.hessian(loss)(x)
        assert_close(torch.autograd.functional.hessian(loss, x), expected)


@pytest.mark.parametrize("noise", [None, {"transmittance": 0.8}, {"phase_imprecision": 0.1}])
def test_plain_operations_make_their_tables_into_tensors_only_once(noise, monkeypatch):
    torch.manual_seed(0)
    layer, x = QuantumLayer(2, 3, 2, kernel="reference", noise=noise, dtype=torch.float64), draw(3, 2)
    ops, angles = layer._pool.torch_ops, layer.weights[None]
    first = ops.result(angles, x)
    assert_close(first[0], layer(x))
    monkeypatch.setattr(torch, "as_tensor", None)
    assert_close(ops.result(angles, x), first)
