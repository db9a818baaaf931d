"""The built-in workloads' phases on CuPy, each as one CUDA graph: kernels only, on arrays that never move.

Each call returns the same arrays, which the next one overwrites.
"""

import math
from pathlib import Path

from backends import Array, Backend
from backends.cuda import blocks_for
from workloads.photonics.adam import EPSILON, Adam
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.gpu.kernels import MOST_THREADS, Kernels, threads_for
from workloads.photonics.gpu.simulator import FixedPasses
from workloads.photonics.image import FLOOR, ImageMap

_SOURCE = Path(__file__).with_name("gpu") / "steps.cu"
_MOST_BLOCKS = 1024  # of a kernel whose threads go on until its array ends


def _spread(count: int) -> tuple[int, int]:
    """Blocks and threads for `count` items."""
    return min(blocks_for(count, MOST_THREADS), _MOST_BLOCKS), threads_for(count)


class GeneratorGraphs:
    """`forward` fills `probabilities`, `image` and `loss`, and `backward` fills `grad_weights`."""

    def __init__(self, layout: Layout, image_map: ImageMap, backend: Backend, weights: Array, latent: Array) -> None:
        self._backend, self._module = backend, backend.cuda_module(_SOURCE, layout.dtype)
        self._passes = passes = FixedPasses(Kernels(layout, backend), layout, backend, (weights, latent))
        self.probabilities, self.grad_weights = passes.result, passes.grads[0]
        self.image = backend.zeros((layout.batch, *image_map.shape), layout.dtype)
        self.loss = backend.zeros((), layout.dtype)
        rows, outcomes, prepare = layout.rows, layout.circuit.outputs, self._module.prepare
        kept = min(outcomes, image_map.patch)
        tops, parts = backend.zeros((rows,), layout.dtype), backend.zeros((rows,), "float64")
        sizes = (layout.sets, layout.batch, outcomes, image_map.patch, kept)
        patches = (*sizes, FLOOR, self.probabilities, self.image, tops, parts)
        self._paint = [
            prepare("image_forward", rows, threads_for(kept), *patches),
            prepare("add_parts", 1, threads_for(rows), rows, parts, self.loss),
        ]
        self._adjoint = [prepare("image_backward", rows, threads_for(kept), *patches, passes.grad)]
        self.forward, self.backward = backend.replayable(self._forward), backend.replayable(self._backward)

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
        self._backend, self._module = backend, backend.cuda_module(_SOURCE, layout.dtype)
        given = (angles[:, None], backend.zeros((1, 0), layout.dtype))
        self._passes = passes = FixedPasses(Kernels(layout, backend), layout, backend, given)
        self.probabilities, self.grad_angles = passes.result[:, 0], passes.grads[0][:, 0]
        self.loss, count = backend.zeros((), layout.dtype), layout.rows * layout.circuit.outputs
        blocks, threads = _spread(count)
        parts, prepare = backend.zeros((blocks,), "float64"), self._module.prepare
        self._error = prepare("squared_error", blocks, threads, count, passes.result, passes.grad, parts)
        self._total = prepare("add_parts", 1, threads_for(blocks), blocks, parts, self.loss)
        self.forward, self.backward = backend.replayable(self._forward), backend.replayable(passes.backward)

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
        self._module, count = backend.cuda_module(_SOURCE, dtype), math.prod(weights.shape)
        state = (weights, self.mean, self.square)
        self._step = self._module.prepare("adam_step", *_spread(count), count, *self._betas, EPSILON, *state)

    def _move(self, grad: Array, length: float, unbias: float) -> None:
        self._module.run([self._step], grad, length, unbias)
