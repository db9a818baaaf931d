"""The tuned simulator on a GPU. A small one costs more in launches than in work, so it replays CUDA graphs."""

from functools import partial

from backends import Array, Backend
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.gpu.kernels import CudaKernels
from workloads.photonics.simulate.gpu.sizes import replay_bytes, result_shape


def new_values(layout: Layout, backend: Backend) -> tuple[Array, Array]:
    """Room for the angles and the inputs, or for their gradients."""
    angles = backend.empty((layout.sets, *layout.circuit.angle_shape), layout.dtype)
    return angles, backend.empty((layout.batch, layout.circuit.inputs), layout.dtype)


class FixedPasses:
    """Both passes for the angles and inputs that are `given`, on arrays that never move, as a graph needs them."""

    def __init__(self, kernels: CudaKernels, layout: Layout, backend: Backend, given: tuple[Array, Array]) -> None:
        self.given = given
        self.grads = new_values(layout, backend)
        self.result = backend.zeros(result_shape(layout), layout.dtype)
        self.grad = backend.zeros(result_shape(layout), layout.dtype)
        angles, inputs = map(backend.native, given)
        result, grad = map(backend.native, (self.result, self.grad))
        grad_angles, grad_inputs = map(backend.native, self.grads)
        self.forward = partial(kernels.forward, angles, inputs, result)
        self.backward = partial(kernels.backward, (angles, inputs), result, grad, (grad_angles, grad_inputs))


class _Launching:
    """Launches each kernel, on the caller's own arrays."""

    def __init__(self, kernels: CudaKernels, layout: Layout, backend: Backend) -> None:
        self._kernels = kernels
        self._layout = layout
        self._backend = backend

    def forward(self, angles: Array, inputs: Array) -> Array:
        result = self._backend.empty(result_shape(self._layout), self._layout.dtype)
        self._given = (self._backend.native(angles), self._backend.native(inputs))
        self._kernels.forward(*self._given, result)
        return result

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        grads = new_values(self._layout, self._backend)
        self._kernels.backward(self._given, probabilities, grad, grads)
        return grads


class _Replaying:
    """Copies the caller's arrays in, replays one graph, and copies its results out."""

    def __init__(self, kernels: CudaKernels, layout: Layout, backend: Backend) -> None:
        self._passes = FixedPasses(kernels, layout, backend, new_values(layout, backend))
        self._forward = backend.replayable(self._passes.forward)
        self._backward = backend.replayable(self._passes.backward)

    def forward(self, angles: Array, inputs: Array) -> Array:
        self._passes.given[0][...] = angles
        self._passes.given[1][...] = inputs
        self._forward()
        return self._passes.result * 1  # a copy, in one call and in any library

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        self._passes.grad[...] = grad
        self._backward()
        return self._passes.grads[0] * 1, self._passes.grads[1] * 1


class CudaSimulator:
    """A `Simulator` on a GPU. Recording pays only if it is used again, so it starts with the second pass."""

    def __init__(self, layout: Layout, backend: Backend) -> None:
        self._kernels = CudaKernels(layout, backend)
        self._layout = layout
        self._backend = backend
        self._forward_calls = 0
        self._runner: _Launching | _Replaying = _Launching(self._kernels, layout, backend)

    def forward(self, angles: Array, inputs: Array) -> Array:
        self._forward_calls += 1
        if self._forward_calls == 2 and replay_bytes(self._layout):
            self._runner = _Replaying(self._kernels, self._layout, self._backend)
        return self._runner.forward(angles, inputs)

    def backward(self, grad: Array, probabilities: Array) -> tuple[Array, Array]:
        return self._runner.backward(grad, probabilities)
