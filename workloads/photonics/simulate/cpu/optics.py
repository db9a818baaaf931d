"""The buffers and calls that turn weights and inputs into the light, and take its gradient back.

The light is `V = U[:, sources]`: the columns of the circuit's unitary for the modes that the photons enter.
"""

import math

import numpy as np

from backends.fft import aligned_zeros
from workloads.base import Host
from workloads.photonics.simulate.blocks.layout import Layout
from workloads.photonics.simulate.cpu import interpreter
from workloads.photonics.simulate.cpu.program import BASIC_KINDS, COUNT, KIND, MATRIX_STEP, Compiled

_OPERATIONS_FOR_AN_ANGLE = 4  # the vector operations that one angle costs for each cache line of light
_MATRIX_REALS_FOR_AN_ANGLE = 12  # so many reals of `Program.matrices` cost as much as one angle


def optics_work(layout: Layout, compiled: Compiled) -> int:
    """Roughly the vector operations of a forward pass."""
    entries = len(compiled.of_weights.numbers) + len(compiled.program.matrices) // _MATRIX_REALS_FOR_AN_ANGLE
    return _OPERATIONS_FOR_AN_ANGLE * entries * layout.sets * layout.pitch // layout.line


class ProgramOptics:
    """Works on `light (sets, modes, pitch)` and on `grad_light (parts, sets, modes, pitch)`, which SLOS shares.

    Here `sets` counts sets of weights, such as a generator's heads, and `pitch` is the padded length of a mode's row.
    SLOS's threads each leave a part of the gradient. The work is cut into `tasks`, each with buffers of its own.
    """

    def __init__(self, layout: Layout, compiled: Compiled, tasks: int, light: Host, grad_light: Host) -> None:
        program, of_weights, of_inputs = compiled
        self._tasks = tasks
        self._program = tuple(program)
        self._angles = (tuple(of_weights), tuple(of_inputs))
        # numba compiles a smaller interpreter for None, without the kinds of step that this circuit lacks.
        self._other_kinds = None if np.isin(program.steps[:, KIND], BASIC_KINDS).all() else True
        weight_shape = (layout.sets, len(of_weights.numbers))  # each angle has the number of its parameter
        input_shape = (len(of_inputs.numbers), layout.batch)
        weight_angles = math.prod(weight_shape)

        def cut(both: Host) -> tuple[Host, Host]:
            return both[:weight_angles].reshape(weight_shape), both[weight_angles:].reshape(input_shape)

        # The weights' and the inputs' angles lie end to end, so that one call takes all cosines.
        self._cos, self._sin = np.empty((2, weight_angles + math.prod(input_shape)), layout.dtype)
        cos, input_cos = cut(self._cos)
        sin, input_sin = cut(self._sin)
        self._sines = (sin, input_sin)

        largest_matrix = program.steps[program.steps[:, KIND] == MATRIX_STEP, COUNT].max(initial=1)
        spare = aligned_zeros((tasks, int(largest_matrix) * layout.line), layout.dtype)  # for a matrix's product
        self._state = tuple(interpreter.LightBuffers(light, cos, sin, input_cos, input_sin, spare))

        scratch = aligned_zeros((tasks, *light.shape[1:]), layout.dtype)
        slopes = np.empty((tasks, len(of_weights.numbers)), layout.dtype)  # the loss's derivative by each angle
        self._input_slopes = np.zeros((tasks, *input_shape))
        self._gradients = tuple(interpreter.LightGradients(grad_light, scratch, slopes, self._input_slopes))

    def forward(self, weights: Host, inputs: Host) -> None:
        """Fill the light from `(sets, weights)` and `(batch, inputs)`."""
        # The angles are written into the sines' buffer, and are replaced there once their cosines are taken.
        interpreter.find_angles(weights, inputs, self._angles, *self._sines)
        np.cos(self._sin, out=self._cos)
        np.sin(self._sin, out=self._sin)
        interpreter.forward(self._tasks, self._program, self._other_kinds, self._state)

    def backward(self, grad_weights: Host, grad_inputs: Host) -> None:
        """Fill `grad_weights`, and add to `grad_inputs`."""
        of_weights, of_inputs = self._angles
        interpreter.backward(
            self._tasks, self._program, self._other_kinds, self._state, self._gradients, of_weights, grad_weights
        )
        if grad_inputs.size:
            interpreter.take_input_gradient(self._input_slopes, of_inputs, grad_inputs)
