"""The list of test_like_linear.py, and `torch.compile`, over input states, unitaries and kernels."""

import pytest

torch = pytest.importorskip("torch")
pcvl = pytest.importorskip("perceval")

import test_like_linear as like_linear  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from workloads.photonics.nn import FidelityKernel, QuantumLayer  # noqa: E402

pytestmark = like_linear.pytestmark
globals().update({name: test for name, test in vars(like_linear).items() if name.startswith("test_")})


def from_perceval(kind, state, **options):
    circuit = pcvl.Circuit(3) // pcvl.BS.H(pcvl.P("t")) // (1, pcvl.PS(pcvl.P("x0"))) // (1, pcvl.BS(pcvl.P("x1")))
    return kind.from_perceval(circuit // pcvl.BS(), state, ["t"], ["x"], **options)


class WithStates(torch.nn.Module):
    """The input is the phases, and makes the state too."""

    def __init__(self):
        super().__init__()
        self.layer = from_perceval(QuantumLayer, [1, 1, 0])

    def forward(self, x):
        return self.layer(x, state=torch.cat([x, x.cos(), x * x], dim=-1))


class AgainstLandmarks(torch.nn.Module):
    """A kernel between the input and two fixed points."""

    def __init__(self):
        super().__init__()
        self.kernel = from_perceval(FidelityKernel, [1, 1, 0])
        self.register_buffer("landmarks", torch.tensor([[0.5, 1.0], [0.0, -1.0]]))

    def forward(self, x):
        return self.kernel(x, self.landmarks.to(x.device))


# Its chance to leave unbunched is not tiny, or rounding the inputs to 16 bits would change the gradient entirely.
SUPERPOSITION = pcvl.StateVector([1, 0, 1]) + 0.5j * pcvl.StateVector([0, 0, 2])
MAKERS = {
    "states": WithStates,
    "own state": lambda: from_perceval(QuantumLayer, SUPERPOSITION, space="unbunched"),
    "kernel": AgainstLandmarks,
}


@pytest.fixture(params=MAKERS)
def it(request):
    return like_linear.Subject(MAKERS[request.param])


def test_the_meta_device(it):
    """As the list's own test, but the landmarks are a buffer, which a call with only the weights leaves hollow."""
    hollow = it.make().double().to("meta")
    output = hollow(it.x.to("meta"))
    assert (output.is_meta, output.shape, output.dtype) == (True, it.y.shape, it.y.dtype)
    hollow.to_empty(device="cpu").load_state_dict(it.module.state_dict())
    assert_close(hollow(it.x), it.y)


@pytest.mark.slow
def test_an_exported_program_stands_alone(it):
    """Only the stricter of the list's two ways, since each takes seconds."""
    like_linear.test_an_exported_program_stands_alone(it, strict=True)


def test_a_square_kernel_under_transforms():
    kernel = from_perceval(FidelityKernel, [1, 1, 0]).double()
    x = torch.randn(2, 3, 2, dtype=torch.float64)
    expected = torch.stack([kernel(rows) for rows in x])
    assert_close(torch.vmap(kernel)(x), expected)
    assert_close(torch.jit.trace(kernel, x[0, :2])(x[1]), expected[1])
    assert_close(torch.func.jacfwd(kernel)(x[0]), torch.func.jacrev(kernel)(x[0]))


@pytest.mark.slow
def test_one_compiled_graph_runs_the_kernels(it):
    torch.compiler.reset()
    unused = it.make().double()  # it builds its tables while it is compiled
    unused.load_state_dict(it.module.state_dict())
    assert_close(torch.compile(unused, backend="eager", fullgraph=True)(it.x), it.y)
    compiled = torch.compile(it.module, backend="aot_eager", fullgraph=True)
    assert_close(it.gradients_of(compiled), it.gradients)
    with torch.profiler.profile() as profile:
        assert_close(compiled(it.x[:3]), it.y[:3])
    assert any(event.name == "lumibench::operation" for event in profile.events())
    gradient = torch.func.grad(lambda x: it.loss(it.module(x)))
    assert_close(torch.compile(gradient, backend="aot_eager", fullgraph=True)(it.x), it.gradients[1])
