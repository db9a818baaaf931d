"""`torch.func` and `torch.compile` give what ordinary autograd gives, on every module."""

import gc

import pytest

torch = pytest.importorskip("torch")

from torch.func import functional_call, grad, jacfwd, jacrev, vmap  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from workloads.photonics.bridge.autograd import SimulatorPool  # noqa: E402
from workloads.photonics.bridge.engines import Engine  # noqa: E402
from workloads.photonics.nn import InterferometerBank, PhotonicGenerator, QuantumLayer  # noqa: E402


def from_perceval(**options):
    pcvl = pytest.importorskip("perceval")
    t, x = pcvl.P("t"), pcvl.P("x0")
    circuit = pcvl.Circuit(3) // pcvl.BS.H(t) // (1, pcvl.PS(x)) // (1, pcvl.BS(pcvl.P("x1"), 2 * t))
    circuit = circuit // pcvl.Unitary.fourier(3) // pcvl.BS.Ry(pcvl.P("t2"), x)
    return QuantumLayer.from_perceval(circuit, [2, 0, 1], ["t"], ["x"], **options)


MAKERS = {
    "layer": lambda: QuantumLayer(2, 4, 2, space="unbunched", output_size=3),
    "reference": lambda: QuantumLayer(2, 4, 2, kernel="reference", output="occupations"),
    "generator": lambda: PhotonicGenerator(3, 2, heads=2, latent_dim=2),
    "bank": lambda: InterferometerBank(4, 2, batch=2),
    "clicks": lambda: from_perceval(output="clicks"),
    "amplitudes": lambda: from_perceval(output="amplitudes"),
}


@pytest.fixture(params=MAKERS)
def module(request):
    torch.manual_seed(0)
    torch.compiler.reset()
    return MAKERS[request.param]().double()


def draw(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def arguments(module, x):
    return () if isinstance(module, InterferometerBank) else (x,)


def real(output):
    return torch.view_as_real(output) if output.is_complex() else output


def as_function(module):
    return lambda weights, x: real(functional_call(module, {"weights": weights}, arguments(module, x))) + 0 * x.sum()


def gradients(function, *point):
    point = [tensor.detach().requires_grad_() for tensor in point]
    return torch.autograd.grad(function(*point), point)


def test_grad_vmap_and_jacrev_run_the_kernels(module, monkeypatch):
    monkeypatch.setattr(SimulatorPool, "torch_ops", None)
    f, w, x = as_function(module), module.weights.detach(), draw(3, 2)
    ws, xs = w + draw(2, *w.shape), draw(2, 3, 2)

    def loss(w, x):
        return f(w, x).pow(3).sum()

    assert_close(grad(loss, (0, 1))(w, x), gradients(loss, w, x))
    assert_close(jacrev(f, (0, 1))(w, x), torch.autograd.functional.jacobian(f, (w, x)))
    assert_close(vmap(f, (0, None))(ws, x), torch.stack([f(each, x) for each in ws]))
    assert_close(vmap(f, (None, 1))(w, xs.transpose(0, 1)), torch.stack([f(w, each) for each in xs]))
    assert_close(vmap(f)(ws, xs), torch.stack(list(map(f, ws, xs))))
    assert_close(vmap(grad(loss), (None, 0))(w, x), torch.stack([gradients(loss, w, row)[0] for row in x]))
    assert_close(
        gradients(lambda w, xs: vmap(loss, (None, 0))(w, xs).sum(), w, xs)[0], sum(grad(loss)(w, x) for x in xs)
    )


def test_all_orders_of_two_derivatives_agree(module):
    f, w, x = as_function(module), module.weights.detach(), draw(3, 2)
    directions = draw(*w.shape, 2)

    def loss(step):
        return f(w + directions @ step, x + step).pow(3).sum()

    zero, steps = 0 * draw(2), 1e-6 * torch.eye(2, dtype=torch.float64)
    expected = torch.stack([(gradients(loss, h)[0] - gradients(loss, -h)[0]) / 2e-6 for h in steps])
    for outer in (jacrev, jacfwd):
        for inner in (jacrev, jacfwd):
            assert_close(outer(inner(loss))(zero), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
def test_a_module_compiles_into_one_graph(module):
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True)
    for batch in (3, 4):  # the second makes the size symbolic
        x = draw(batch, 2).requires_grad_()
        point = (module.weights, *arguments(module, x))
        actual, expected = real(compiled(*point[1:])), real(module(*point[1:]))
        assert_close(actual, expected)
        assert_close(*(torch.autograd.grad(each.pow(3).sum(), point) for each in (actual, expected)))


@pytest.mark.slow
def test_compiled_passes_may_overlap_and_outlive_their_module(monkeypatch):
    torch.compiler.reset()
    layer, xs = QuantumLayer(2, 4, 2, dtype=torch.float64), draw(2, 3, 2)
    weights, compiled = layer.weights, torch.compile(layer, backend="aot_eager", fullgraph=True)
    expected = torch.autograd.grad(sum(layer(x).pow(3).sum() for x in xs), weights)
    calls, forward = [], Engine.forward
    monkeypatch.setattr(Engine, "forward", lambda *given: calls.append(1) or forward(*given))
    assert_close(torch.autograd.grad(sum(compiled(x).pow(3).sum() for x in xs), weights), expected)
    assert len(calls) == 3  # the later pass is still in its simulator
    loss = sum(compiled(x).pow(3).sum() for x in xs)
    del layer, compiled
    gc.collect()
    assert_close(torch.autograd.grad(loss, weights), expected)


def test_retained_graphs_and_checkpoints(module):
    given = arguments(module, draw(3, 2))
    loss = real(module(*given)).pow(3).sum()
    expected = torch.autograd.grad(loss, module.weights, retain_graph=True)
    assert_close(torch.autograd.grad(loss, module.weights), expected)
    saved = real(checkpoint(module, *given, use_reentrant=False))
    assert_close(torch.autograd.grad(saved.pow(3).sum(), module.weights), expected)


def test_the_generators_one_node_is_its_two_steps():
    generator, z = PhotonicGenerator(4, 2, heads=2, latent_dim=2, dtype=torch.float64), draw(3, 2).requires_grad_()
    (fused, probabilities), apart = generator.with_probabilities(z), generator.to_image(generator.probabilities(z))
    assert_close((fused, probabilities), (apart, generator.probabilities(z)))
    slope = draw(*fused.shape)
    assert_close(*(torch.autograd.grad(each, (generator.weights, z), slope) for each in (fused, apart)))
    assert all(node.name().endswith("AccumulateGrad") for node, _ in fused.grad_fn.next_functions)


@pytest.mark.slow
def test_torch_func_compiles_into_one_graph():
    torch.compiler.reset()
    layer, x = QuantumLayer(2, 4, 2, dtype=torch.float64).requires_grad_(False), draw(3, 2)
    slopes = vmap(grad(lambda row: layer(row).pow(3).sum()))
    assert_close(torch.compile(slopes, backend="aot_eager", fullgraph=True)(x), slopes(x))


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning")
def test_a_trace_holds_for_other_inputs():
    layer, (x, other) = QuantumLayer(2, 3, 2, dtype=torch.float64), draw(2, 3, 2)
    slope = grad(lambda x: layer(x).pow(3).sum())
    assert_close(torch.jit.trace(layer, x, check_trace=False)(other), layer(other))
    assert_close(make_fx(slope)(x)(other), slope(other))
    assert_close(torch.func.functionalize(layer)(x), layer(x))


def test_a_layer_can_be_built_without_memory_and_filled_later():
    layer = QuantumLayer(2, 4, 2, output="occupations", device="meta", dtype=torch.float64).to_empty(device="cpu")
    layer.reset_parameters()
    assert layer(draw(3, 2)).sum(dim=1).tolist() == pytest.approx([2] * 3)
