"""The solver's steps on a GPU."""

import math
from pathlib import Path
from typing import Any

from backends.cuda import blocks_for
from workloads.imaging.state import State

SOURCE = Path(__file__).with_name("solver.cu")
THREADS = 128
PIXELS_A_THREAD = 4


class CudaSteps:
    def __init__(self, state: State) -> None:
        backend, native = state.backend, state.backend.native
        self._state, self._module = state, backend.cuda_module(SOURCE, state.dtype)
        (self._views, height, width), (self._rows, self._columns) = state.amplitudes.shape, state.x.shape
        self._parts = blocks_for(height * width, THREADS * PIXELS_A_THREAD)
        self._shape = (self._views, height, width, self._parts)
        self._data = (native(state.messages), native(state.amplitudes))
        self._later_masks = [native(mask) for mask in state.later_masks]
        self._prior, self._scalars = native(state.precision), native(state.scalars)
        self._sums_array = backend.zeros((self._views,), "float64")
        self._sums, self._factors = (native(self._sums_array), native(backend.zeros((self._views, 4), state.dtype)))
        self._constants = (state.plan.gain, float(state.noise_variance))
        self._model = (
            *(native(state.masks), len(state.masks), native(state.reference), state.has_reference),
            *(native(state.positions), self._columns, native(state.x)),
            native(backend.zeros((self._rows, self._columns), state.dtype)),
        )

    def _over_pixels(self, name: str, *arguments: Any) -> None:
        self._module.launch(name, self._views * self._parts, THREADS, *self._shape, self._state.plan.buffer, *arguments)

    def _over_views(self, name: str, *arguments: Any) -> None:
        blocks = blocks_for(self._views, THREADS)
        self._module.launch(name, blocks, THREADS, *self._shape, self._scalars, self._sums, *arguments)

    def illuminate(self) -> None:
        self._over_pixels("scatter", *self._model, self._sums)
        self._sums_array[...] = 0

    def modulate(self, layer: int, conjugate: bool) -> None:
        self._over_pixels("modulate", self._later_masks[layer], conjugate)

    def reduce(self) -> None:
        cap = float(self._state.settings.variance_cap or math.inf)
        self._over_pixels("reduce", *self._data, self._scalars, self._sums, *self._constants, cap)

    def measure(self, damping: float) -> None:
        self._over_views("plan_messages", self._factors, *self._constants, float(damping))
        self._over_pixels("measure", *self._data, self._factors, float(damping))

    def combine(self) -> None:
        plan, blocks = self._state.plan, blocks_for(self._rows * self._columns, THREADS)
        arguments = (*self._shape, plan.buffer, *self._model, self._rows, self._prior, self._scalars, plan.gain)
        self._module.launch("gather", blocks, THREADS, *arguments)
        self._over_pixels("scatter", *self._model, self._sums)
        self._over_views("finish_views")
