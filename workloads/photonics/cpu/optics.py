"""The buffers and calls that turn weights and inputs into the light `V`, and take its gradient back."""

import math

import numpy as np

from backends.fft import aligned_zeros
from workloads.base import Host
from workloads.photonics.blocks.layout import Layout
from workloads.photonics.cpu import meshes
from workloads.photonics.cpu.program import BASIC_KINDS, COUNT, DENSE, KIND, Compiled

_OPERATIONS_FOR_AN_ANGLE = 4  # on a cache line


def optics_work(layout: Layout, compiled: Compiled) -> int:
    """Roughly the vector operations of a forward pass."""
    entries = len(compiled.of_weights.numbers) + len(compiled.program.matrices) // 12
    return _OPERATIONS_FOR_AN_ANGLE * entries * layout.sets * layout.pitch // layout.line


class Optics:
    """Works on `light (sets, modes, pitch)` and on `grad_light (parts, sets, modes, pitch)`, which SLOS shares."""

    def __init__(self, layout: Layout, compiled: Compiled, tasks: int, light: Host, grad_light: Host) -> None:
        program, of_weights, of_inputs = compiled
        self._tasks, self._program, self._angles = tasks, tuple(program), (tuple(of_weights), tuple(of_inputs))
        self._others = None if np.isin(program.steps[:, KIND], BASIC_KINDS).all() else True
        shape, input_shape = (layout.sets, len(of_weights.numbers)), (len(of_inputs.numbers), layout.batch)

        def cut(both: Host) -> tuple[Host, Host]:
            return both[: math.prod(shape)].reshape(shape), both[math.prod(shape) :].reshape(input_shape)

        # The weights' and the inputs' angles lie end to end, so that one call takes all cosines.
        self._cos, self._sin = np.empty((2, math.prod(shape) + math.prod(input_shape)), layout.dtype)
        (cos, input_cos), (sin, input_sin) = cut(self._cos), cut(self._sin)
        largest_matrix = program.steps[program.steps[:, KIND] == DENSE, COUNT].max(initial=1)
        spare = aligned_zeros((tasks, int(largest_matrix) * layout.line), layout.dtype)
        self._sines, self._state = (sin, input_sin), tuple(meshes.State(light, cos, sin, input_cos, input_sin, spare))
        self._input_slopes = np.zeros((tasks, *input_shape))
        scratch, slopes = aligned_zeros((tasks, *light.shape[1:]), layout.dtype), np.empty((tasks, shape[1]), cos.dtype)
        self._gradients = tuple(meshes.Gradients(grad_light, scratch, slopes, self._input_slopes))

    def forward(self, weights: Host, inputs: Host) -> None:
        """From `(sets, weights)` and `(batch, inputs)`."""
        meshes.find_angles(weights, inputs, self._angles, *self._sines)
        np.cos(self._sin, out=self._cos)
        np.sin(self._sin, out=self._sin)
        meshes.forward(self._tasks, self._program, self._others, self._state)

    def backward(self, grad_weights: Host, grad_inputs: Host) -> None:
        """Fills the first, and adds to the second."""
        of_weights, of_inputs = self._angles
        meshes.backward(
            self._tasks, self._program, self._others, self._state, self._gradients, of_weights, grad_weights
        )
        if grad_inputs.size:
            meshes.take_input_gradient(self._input_slopes, of_inputs, grad_inputs)
