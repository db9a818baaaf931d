"""One list of operations, run over `torch.nn.Linear` and over each of our modules. Each must give the right value."""

import copy
import io
import pickle

import pytest

torch = pytest.importorskip("torch")

from torch.func import functional_call, grad, jacfwd, jacrev, jvp, stack_module_state, vmap  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.nn.utils import parametrize, prune  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from workloads.photonics.nn import InterferometerBank, PhotonicGenerator, QuantumLayer  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore::torch.jit.TracerWarning", "ignore::DeprecationWarning", "ignore::FutureWarning"
)


def from_perceval(**options):
    pcvl = pytest.importorskip("perceval")
    circuit = pcvl.Circuit(3) // pcvl.BS.H(pcvl.P("t")) // (1, pcvl.PS(pcvl.P("x0"))) // (1, pcvl.BS(pcvl.P("x1")))
    return QuantumLayer.from_perceval(circuit // pcvl.Unitary.fourier(3), [1, 1, 0], ["t"], ["x"], **options)


class ScaledBank(torch.nn.Module):
    """The bank takes no input, so this gives it one."""

    def __init__(self):
        super().__init__()
        self.bank = InterferometerBank(3, 2, batch=2)

    def forward(self, x):
        return x @ self.bank().to(x.dtype)


MAKERS = {
    "Linear": lambda: torch.nn.Linear(2, 3, bias=False),
    "unbunched": lambda: QuantumLayer(2, 3, 2, space="unbunched"),
    "grouped clicks": lambda: QuantumLayer(2, 3, 3, output="clicks", output_size=3),
    "reference occupations": lambda: QuantumLayer(2, 3, 2, output="occupations", kernel="reference"),
    "Perceval amplitudes": lambda: from_perceval(output="amplitudes", space="unbunched"),
    "generator": lambda: PhotonicGenerator(3, 2, heads=2, latent_dim=2),
    "bank": ScaledBank,
}


def real(output):
    return torch.view_as_real(output) if output.is_complex() else output


class Subject:
    """A module in float64, an input, and what plain calls give for them."""

    def __init__(self, make):
        torch.manual_seed(0)
        self.make = make
        self.module = make().double()
        ((self.name, self.weights),) = self.module.named_parameters()
        self.x, self.other = torch.randn(2, 4, 2, dtype=torch.float64)
        self.y = self.module(self.x).detach()
        self.gradients = self.gradients_of(self.module)

    def loss(self, output):
        return real(output).pow(3).sum()

    def gradients_of(self, call):
        x = self.x.clone().requires_grad_()
        return torch.autograd.grad(self.loss(call(x)), (self.weights, x))

    def function(self, weights, x):
        return real(functional_call(self.module, {self.name: weights}, (x,)))

    def owner(self):
        """The module that holds the weights, and their name there."""
        path, _, name = self.name.rpartition(".")
        return self.module.get_submodule(path), name


@pytest.fixture(params=MAKERS)
def it(request):
    return Subject(MAKERS[request.param])


def through_a_file(save, load, value):
    save(value, file := io.BytesIO())
    return load(io.BytesIO(file.getvalue()))


def test_casts(it):
    casts = [
        (lambda module: module.float(), torch.float32, 1e-5),
        (lambda module: module.type(torch.float32), torch.float32, 1e-5),
        (lambda module: module.type(torch.DoubleTensor), torch.float64, 0),
        (lambda module: module.to("cpu", torch.float64).share_memory(), torch.float64, 0),
        (lambda module: module.half(), torch.float16, 0.03),
        (lambda module: module.bfloat16(), torch.bfloat16, 0.2),
        (lambda module: module.half().double(), torch.float64, 0.03),
    ]
    for cast, dtype, tolerance in casts:
        module = cast(copy.deepcopy(it.module))
        output = module(it.x.to(dtype))
        assert output.dtype == (torch.promote_types(dtype, torch.float32).to_complex() if it.y.is_complex() else dtype)
        assert_close(output.to(it.y.dtype), it.y, rtol=0, atol=tolerance)
        (gradient,) = torch.autograd.grad(it.loss(output), list(module.parameters()))
        assert_close(gradient.double(), it.gradients[0], rtol=0, atol=20 * tolerance + 1e-12)
    with torch.autocast("cpu"):
        assert_close(it.module.float()(it.x.float()).to(it.y.dtype), it.y, rtol=0, atol=0.03)


def test_the_meta_device(it):
    hollow = copy.deepcopy(it.module).to("meta")
    output = hollow(it.x.to("meta"))
    assert (output.is_meta, output.shape, output.dtype) == (True, it.y.shape, it.y.dtype)
    assert_close(functional_call(hollow, {it.name: it.weights}, (it.x,)), it.y)
    hollow.to_empty(device="cpu").load_state_dict(it.module.state_dict())
    assert_close(hollow(it.x), it.y)


def test_copies_and_pickles(it):
    assigned = it.make()
    assigned.load_state_dict(through_a_file(torch.save, torch.load, it.module.state_dict()), assign=True)
    whole = through_a_file(torch.save, lambda file: torch.load(file, weights_only=False), it.module)
    deep = copy.deepcopy(it.module)
    for twin in (assigned, whole, deep, copy.copy(it.module), pickle.loads(pickle.dumps(it.module))):
        assert torch.equal(twin(it.x), it.y)
    next(deep.parameters()).data += 1
    assert torch.equal(it.module(it.x), it.y)
    assert not torch.allclose(deep(it.x), it.y)


TRACERS = {
    "jit": lambda module, x: through_a_file(torch.jit.save, torch.jit.load, torch.jit.trace(module, x)),
    "make_fx": lambda module, x: make_fx(module)(x),
    "make_fx before dispatch": lambda module, x: make_fx(module, pre_dispatch=True)(x),
    "symbolic": lambda module, x: torch.fx.symbolic_trace(module),
    "symbolic, as a part": lambda module, x: torch.fx.symbolic_trace(torch.nn.Sequential(module)),
    "functionalize": lambda module, x: torch.func.functionalize(module),
}


@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_holds_for_other_inputs(it, tracer):
    traced = TRACERS[tracer](it.module, it.other)
    assert_close(traced(it.x), it.y)
    if "make_fx" not in tracer:  # that one records the sizes
        assert_close(traced(it.x[:3]), it.y[:3])
    if tracer != "jit":  # that one has its own copy of the weights
        assert_close(it.gradients_of(traced), it.gradients)


def test_a_traced_backward_pass_holds_for_other_gradients(it):
    output = real(it.module(it.x))

    def pull_back(slope):
        return torch.autograd.grad(output, it.weights, slope, retain_graph=True)[0]

    slope = torch.randn_like(output)
    assert_close(make_fx(pull_back)(torch.ones_like(output))(slope), pull_back(slope))


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_stands_alone(it, strict):
    batch = ({0: torch.export.Dim("batch", min=2)},)
    program = torch.export.export(it.module, (it.other,), dynamic_shapes=batch, strict=strict)
    assert "lumibench" not in program.graph_module.code
    loaded = through_a_file(torch.export.save, torch.export.load, program).module()
    assert_close(loaded(it.x), it.y)
    assert_close(loaded(it.x[:3]), it.y[:3])


def test_torch_func(it):
    weights = it.weights.detach()
    assert_close(grad(lambda *point: it.loss(it.function(*point)), (0, 1))(weights, it.x), it.gradients)
    assert_close(vmap(it.module)(it.x), it.y)
    jacobian = jacrev(it.function, 1)(weights, it.x)
    assert_close(jacfwd(it.function, 1)(weights, it.x), jacobian)
    _, change = jvp(lambda x: it.function(weights, x), (it.x,), (it.other,))
    assert_close(change, (jacobian * it.other).sum((-2, -1)))
    second = it.make().double()
    stacked, _ = stack_module_state([it.module, second])
    assert_close(vmap(it.function, (0, None))(stacked[it.name], it.x), real(torch.stack([it.y, second(it.x)])))


def test_hooks(it):
    seen = []
    it.module.register_forward_pre_hook(lambda module, given: (given[0] - 1,))
    it.module.register_forward_hook(lambda module, given, output: 2 * output)
    assert_close(torch.fx.symbolic_trace(torch.nn.Sequential(it.module))(it.x + 1), 2 * it.y)
    it.module.register_full_backward_hook(lambda module, for_inputs, for_outputs: seen.append(for_inputs[0]))
    it.weights.register_hook(seen.append)
    assert_close(it.gradients_of(lambda x: it.module(x + 1) / 2), it.gradients)
    assert_close(sorted(seen, key=lambda gradient: gradient.shape == it.x.shape), list(it.gradients))


def test_parametrised_and_pruned_weights(it):
    doubled = it.function(2 * it.weights, it.x)
    twice = type("Twice", (torch.nn.Module,), {"forward": lambda self, weights: 2 * weights})()
    parametrize.register_parametrization(*it.owner(), twice)
    assert_close(real(it.module(it.x)), doubled)
    parametrize.remove_parametrizations(*it.owner(), leave_parametrized=False)
    mask = torch.arange(it.weights.numel()).reshape(it.weights.shape) % 2
    masked = it.function(mask * it.weights, it.x)
    prune.custom_from_mask(*it.owner(), mask)
    assert_close(real(it.module(it.x)), masked)


def test_an_output_may_be_changed_in_place(it):
    assert_close(it.gradients_of(lambda x: it.module(x).mul_(2) / 2), it.gradients)
    assert_close(grad(lambda x: it.loss(it.module(x).mul_(2) / 2))(it.x), it.gradients[1])


def test_extra_batch_axes_and_none(it):
    assert_close(it.module(it.x.reshape(2, 1, 2, 2)), it.y.unflatten(0, (2, 1, 2)))
    assert_close(it.module(it.x[0]), it.y[0])
    assert_close(it.module(it.x.T.contiguous().T[::2]), it.y[::2])
    assert_close(it.module(it.x[:1].expand(4, 2)), it.y[:1].expand_as(it.y))
    with torch.inference_mode():
        assert_close(it.module(it.x), it.y)


def test_empty_batch_axes(it):
    columns = it.y.shape[1:]
    for rows in ((0,), (0, 5), (5, 0)):
        x = torch.empty(*rows, 2, dtype=torch.float64)
        for call in (it.module, vmap(it.module)):
            output = call(x)
            assert output.shape == (*rows, *columns)
            assert not torch.autograd.grad(it.loss(output), it.weights)[0].any()
    no_weights = it.weights.new_empty((0, *it.weights.shape))
    no_inputs = it.x.new_empty((0, *it.x.shape))
    assert vmap(it.function, (0, None))(no_weights, it.x).shape == (0, *real(it.y).shape)
    assert vmap(it.function)(no_weights, no_inputs).shape == (0, *real(it.y).shape)
    by_sample = vmap(grad(lambda weights, x: it.loss(it.function(weights, x))), (None, 0))
    assert by_sample(it.weights, no_inputs).shape == no_weights.shape
