"""The torch modules among streams, threads and the user's own graphs. A copy on the CPU gives the answers."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from threading import Event

import pytest
from helpers import ROOT, assert_close

torch = pytest.importorskip("torch")

from workloads.photonics.circuits.example import example  # noqa: E402
from workloads.photonics.nn import FidelityKernel, PhotonicGenerator, QuantumLayer  # noqa: E402

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("gpu_name", ["torch-cuda"])]

NOISE = {"indistinguishability": 0.8, "transmittance": 0.7}
MODULES = {
    "fock": lambda: QuantumLayer(3, 4, 2),
    "unbunched": lambda: QuantumLayer(3, 4, 2, space="unbunched"),
    "reference": lambda: QuantumLayer(3, 4, 2, space="unbunched", kernel="reference"),
    "elements": lambda: QuantumLayer.from_reading(example(3, 2, None, "fock"), output="clicks", output_size=3),
    "images": lambda: PhotonicGenerator(4, 2, heads=2, latent_dim=3),
    "noisy": lambda: QuantumLayer(3, 4, 2, space="dual_rail", noise=NOISE, trainable_noise=["transmittance"]),
    "rounded": lambda: QuantumLayer(3, 4, 2, noise={"phase_imprecision": 0.1}),
}
EACH_MODULE = pytest.mark.parametrize("kind", MODULES)


class Subject:
    """A module on the GPU, with its copy on the CPU."""

    def __init__(self, module, on_gpu, **options):
        self._on_cpu = deepcopy(module.double())
        self._move = on_gpu
        self._options = options
        self.module = on_gpu(module)

    def rows(self, count=2):
        return self._move(torch.randn(count, 3, dtype=torch.float64))

    def gradient(self, output):
        return torch.autograd.grad(output.square().sum(), self.module.weights)[0]

    def step(self, rows):
        output = self.module(rows, **self._options)
        return output.detach(), self.gradient(output)

    def check(self, rows, output, gradient):
        expected = self._on_cpu(rows.cpu(), **{name: value.cpu() for name, value in self._options.items()})
        (expected_gradient,) = torch.autograd.grad(expected.square().sum(), self._on_cpu.weights)
        assert_close(output.numpy(force=True), expected.numpy(force=True), 1e-9)
        assert_close(gradient.numpy(force=True), expected_gradient.numpy(), 1e-9)

    def check_recorded(self, gpu):
        rows = self.rows()
        self.step(rows)
        (replay,) = gpu.replayable_together(lambda: self.step(rows))
        for _ in range(2):
            rows.copy_(self.rows())
            self.check(rows, *replay())


@pytest.fixture(autouse=True)
def no_fall_back(recwarn):
    yield
    assert not [warning.message for warning in recwarn if "one by one" in str(warning.message)]


@pytest.fixture
def layer(on_gpu):
    return Subject(MODULES["fock"](), on_gpu)


@pytest.fixture
def deterministic():
    yield torch.use_deterministic_algorithms
    torch.use_deterministic_algorithms(False)


@EACH_MODULE
def test_a_recorded_step_follows_new_inputs(gpu, on_gpu, kind):
    Subject(MODULES[kind](), on_gpu).check_recorded(gpu)


@pytest.mark.parametrize("options", [{}, {"space": "unbunched", "noise": {"phase_imprecision": 0.1}}])
def test_an_input_state_can_be_recorded(gpu, on_gpu, options):
    module = QuantumLayer(3, 4, 2, kernel="reference", **options)
    state = on_gpu(torch.randn(len(module.input_keys), dtype=torch.complex128))
    Subject(module, on_gpu, state=state).check_recorded(gpu)


def test_a_fidelity_kernel_can_be_recorded(gpu, on_gpu):
    Subject(FidelityKernel(example(3, 2, None, "fock"), kernel="reference"), on_gpu).check_recorded(gpu)


def test_each_replay_draws_new_phase_errors_and_shots(gpu, on_gpu):
    module = on_gpu(QuantumLayer(0, 4, 2, noise={"phase_error": 0.3}))
    module(shots=1000)
    (replay,) = gpu.replayable_together(lambda: (module(), module(shots=1000)))
    first = [output.detach().clone() for output in replay()]
    for earlier, later in zip(first, replay(), strict=True):
        assert later.sum().item() == pytest.approx(1, abs=1e-5)
        assert not torch.equal(earlier, later)


@EACH_MODULE
def test_calls_between_a_recorded_forward_and_backward_pass_change_nothing(gpu, on_gpu, kind):
    subject = Subject(MODULES[kind](), on_gpu)
    rows, outputs = subject.rows(), []
    subject.step(rows)
    forward, backward = gpu.replayable_together(
        lambda: outputs.append(subject.module(rows)), lambda: subject.gradient(outputs[0])
    )
    forward()
    with torch.no_grad():
        for count in (2, 1, 3):
            subject.module(subject.rows(count))
    subject.check(rows, outputs[0], backward())


def test_a_retained_backward_pass_can_be_replayed_alone(gpu, layer):
    rows, outputs = layer.rows(), []
    layer.step(rows)
    forward, backward = gpu.replayable_together(
        lambda: outputs.append(layer.module(rows)),
        lambda: torch.autograd.grad(outputs[0].square().sum(), layer.module.weights, retain_graph=True),
    )
    forward()
    for _ in range(2):
        layer.check(rows, outputs[0], *backward())


def test_a_first_call_inside_a_graph_names_the_cure(gpu, layer):
    rows = layer.rows()
    with pytest.raises(RuntimeError, match="Run the same step once before recording it"):
        gpu.capture(lambda: layer.module(rows))
    layer.check_recorded(gpu)


def test_a_broken_recording_leaves_torch_as_it_was(gpu, layer):
    stream, rows = torch.cuda.current_stream(), layer.rows()
    with pytest.raises(RuntimeError, match="captur"):
        gpu.capture(lambda: rows.sum().item())
    assert torch.cuda.current_stream() == stream
    assert not getattr(torch.cuda.CUDAGraph, "unfinished", 0)  # the stand-in's count
    assert torch.rand(4, device=gpu.torch_device).max() < 1
    layer.check_recorded(gpu)


@EACH_MODULE
def test_training_can_follow_inference_mode(gpu, on_gpu, kind):
    subject = Subject(MODULES[kind](), on_gpu)
    rows = subject.rows()
    with torch.inference_mode():
        subject.module(rows)
    subject.check(rows, *subject.step(rows))


@EACH_MODULE
def test_deterministic_mode_gives_equal_bits(gpu, on_gpu, kind, deterministic):
    subject = Subject(MODULES[kind](), on_gpu)
    rows = subject.rows(33)
    deterministic(True)
    steps = [subject.step(rows) for _ in range(4)]
    assert all(torch.equal(gradient, steps[0][1]) for _, gradient in steps)
    subject.check(rows, *steps[0])


def test_atomic_sums_raise_or_warn_in_deterministic_mode(gpu, on_gpu, layer, deterministic):
    cropped = Subject(PhotonicGenerator(6, 2, latent_dim=3, kernel="cropped"), on_gpu)
    rows = layer.rows()
    earlier = layer.module(rows)
    deterministic(True)
    for step in (lambda: layer.gradient(earlier), lambda: cropped.step(rows)):
        with pytest.raises(RuntimeError, match="does not have a deterministic implementation"):
            step()
    deterministic(True, warn_only=True)
    with pytest.warns(UserWarning, match="does not have a deterministic implementation"):
        found = cropped.step(rows)
    cropped.check(rows, *found)


def test_steps_on_several_streams_overlap(real_gpu, on_gpu):
    subject = Subject(QuantumLayer(3, 14, 5), on_gpu)
    batches = [subject.rows(128) for _ in range(3)]
    subject.module(batches[0])
    torch.cuda._sleep(10**8)  # so that all streams start together
    found = []
    for rows in batches:
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            found.append(subject.step(rows))
    torch.cuda.synchronize()
    for rows, results in zip(batches, found, strict=True):
        subject.check(rows, *results)


def test_torchs_own_graph_outlasts_many_other_batch_sizes(real_gpu, layer):
    rows, graph = layer.rows(), torch.cuda.CUDAGraph()
    layer.step(rows)
    with torch.cuda.graph(graph):
        results = layer.step(rows)
    for count in range(3, 50):
        layer.step(layer.rows(count))
    bystanders = [torch.full((100 * size,), 7.0, device="cuda") for size in range(1, 200)]
    graph.replay()
    layer.check(rows, *results)
    assert all(bystander.eq(7).all() for bystander in bystanders)


def test_the_manuals_recorded_step_trains(real_gpu):
    (example_code,) = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs" / "gpu.md").read_text())
    names = {}
    exec(example_code, names)
    (state,) = names["optimiser"].state.values()
    assert state["step"].item() == 103
    assert state["exp_avg_sq"].sum().item() > 0


def test_make_graphed_callables(real_gpu, layer):
    graphed = torch.cuda.make_graphed_callables(torch.nn.Sequential(layer.module), (layer.rows(),))
    rows = layer.rows()
    output = graphed(rows)
    layer.module(layer.rows())
    layer.check(rows, output, layer.gradient(output))


def test_one_compiled_graph_with_reduced_overhead_serves_two_layers(real_gpu, on_gpu):
    subjects = [Subject(MODULES["fock"](), on_gpu) for _ in range(2)]
    call = torch.compile(lambda module, rows: 1 * module(rows), mode="reduce-overhead")
    for subject in 4 * subjects:
        torch.compiler.cudagraph_mark_step_begin()
        rows = subject.rows()
        output = call(subject.module, rows)
        subject.check(rows, output, subject.gradient(output))


def test_neither_a_module_nor_a_recording_lowers_the_peak_of_memory(real_gpu, layer):
    real_gpu.empty((2**28,), "uint8")
    peak = torch.cuda.max_memory_allocated()
    layer.check_recorded(real_gpu)
    assert torch.cuda.max_memory_allocated() >= peak


def test_another_thread_may_draw_and_synchronise(real_gpu, layer):
    finished, interval = Event(), sys.getswitchinterval()

    def disturb():
        while not finished.is_set():
            torch.rand(4, device="cuda")
            torch.cuda.synchronize()

    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(disturb)
        sys.setswitchinterval(1e-5)
        try:
            for count in 3 * [1, 2, 5]:
                rows = layer.rows(count)
                layer.check(rows, *layer.step(rows))
        finally:
            finished.set()
            sys.setswitchinterval(interval)
        other.result()
