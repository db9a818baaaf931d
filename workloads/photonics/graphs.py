"""The built-in workloads' phases on CuPy, each as one CUDA graph: kernels only, on arrays that never move.

CuPy gives a graph no memory of its own, so nothing here allocates. recording.py has the graphs on torch.

Each call returns the same arrays, which the next one overwrites.
"""

import math
from functools import partial
from pathlib import Path

from backends import Array, Backend
from backends.cuda import blocks_for
from workloads.photonics.adam import EPSILON, Adam
from workloads.photonics.readout.images import FLOOR, ImageMap
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.gpu.kernels import MOST_THREADS, CudaKernels, threads_for

_SOURCE = Path(__file__).parent / "simulate" / "gpu" / "steps.cu"
_MOST_BLOCKS = 1024  # of a kernel whose threads go on until its array ends


def _grid_for(count: int) -> tuple[int, int]:
    """The numbers of blocks and of threads for `count` items."""
    return min(blocks_for(count, MOST_THREADS), _MOST_BLOCKS), threads_for(count)


class FixedPasses:
    """`forward` fills `result` from the angles and inputs, and `backward` fills `grads` from `grad`."""

    def __init__(self, layout: Layout, backend: Backend, angles: Array, inputs: Array, grad: Array = None) -> None:
        kernels = CudaKernels(layout, backend)
        self.result = kernels.new_result()
        self.grad = backend.zeros(self.result.shape, layout.dtype) if grad is None else grad
        given = {"angles": angles, "inputs": inputs, "result": self.result, "grad": self.grad}
        arrays = given | kernels.forward_room() | kernels.backward_room()
        self.grads = (arrays["grad_angles"], arrays["grad_inputs"])
        self.forward = partial(kernels.forward, arrays)
        self.backward = partial(kernels.backward, arrays)


class GeneratorGraphs:
    """`forward` fills `probabilities`, `image` and `loss`, and `backward` fills `grad_weights`."""

    def __init__(self, layout: Layout, image_map: ImageMap, backend: Backend, weights: Array, latent: Array) -> None:
        self._backend = backend
        self._module = backend.cuda_module(_SOURCE, layout.dtype)
        passes = FixedPasses(layout, backend, weights, latent)
        self._passes = passes
        self.probabilities = passes.result
        self.grad_weights = passes.grads[0]
        self.image = backend.zeros((layout.batch, *image_map.shape), layout.dtype)
        self.loss = backend.zeros((), layout.dtype)
        rows = layout.rows
        outcomes = layout.circuit.outputs
        prepare = self._module.prepare
        kept = min(outcomes, image_map.patch)
        # For each row, its largest probability and its part of the loss.
        tops = backend.zeros((rows,), layout.dtype)
        parts = backend.zeros((rows,), "float64")
        sizes = (layout.sets, layout.batch, outcomes, image_map.patch, kept)
        patches = (*sizes, FLOOR, self.probabilities, self.image, tops, parts)
        self._paint = [
            prepare("image_forward", rows, threads_for(kept), *patches),
            prepare("add_parts", 1, threads_for(rows), rows, parts, self.loss),
        ]
        self._adjoint = [prepare("image_backward", rows, threads_for(kept), *patches, passes.grad)]
        self.forward = backend.replayable(self._forward)
        self.backward = backend.replayable(self._backward)

    def _forward(self) -> None:
        self._passes.forward()
        with self._backend.operation("image"):
            self._module.run(self._paint)

    def _backward(self) -> None:
        with self._backend.operation("image adjoint"):
            self._module.run(self._adjoint)
        self._passes.backward()


class FittingGraphs:
    """`forward` fills `probabilities` and `loss`, their squared error from `target`. `backward` fills `grad_angles`."""

    target: Array  # set before the first `forward`

    def __init__(self, layout: Layout, backend: Backend, angles: Array) -> None:
        self._backend = backend
        self._module = backend.cuda_module(_SOURCE, layout.dtype)
        passes = FixedPasses(layout, backend, angles[:, None], backend.zeros((1, 0), layout.dtype))
        self._passes = passes
        self.probabilities = passes.result[:, 0]
        self.grad_angles = passes.grads[0][:, 0]
        self.loss = backend.zeros((), layout.dtype)
        count = layout.rows * layout.circuit.outputs
        blocks, threads = _grid_for(count)
        parts = backend.zeros((blocks,), "float64")
        prepare = self._module.prepare
        self._error = prepare("squared_error", blocks, threads, count, passes.result, passes.grad, parts)
        self._total = prepare("add_parts", 1, threads_for(blocks), blocks, parts, self.loss)
        self.forward = backend.replayable(self._forward)
        self.backward = backend.replayable(passes.backward)

    def predict(self) -> Array:
        """The probabilities alone, as a new array."""
        self._passes.forward()
        return self.probabilities.copy()

    def _forward(self) -> None:
        self._passes.forward()
        with self._backend.operation("loss"):
            self._module.run([self._error], self.target)
            self._module.run([self._total])


class CudaAdam(Adam):
    """One launch for each step. Its factors change from step to step, so it is no part of a graph."""

    def __init__(self, weights: Array, learning_rate: float, backend: Backend, dtype: str) -> None:
        super().__init__(weights, learning_rate, backend)
        self._module = backend.cuda_module(_SOURCE, dtype)
        count = math.prod(weights.shape)
        arrays = (weights, self.mean, self.square, "grad")
        self._step = self._module.prepare("adam_step", *_grid_for(count), count, *self._betas, EPSILON, *arrays)

    def _move(self, grad: Array, length: float, unbias: float) -> None:
        self._module.run([self._step], length, unbias, grad=grad)
