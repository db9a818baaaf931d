"""The solver's steps on a GPU."""

import math
from pathlib import Path
from typing import Any

from backends.cuda import Launch, blocks_for
from workloads.imaging.state import State

SOURCE = Path(__file__).with_name("solver.cu")
THREADS = 128
PIXELS_A_THREAD = 4


class CudaSteps:
    """Each iteration begins and ends with its waves in the same array, so that it can be replayed."""

    def __init__(self, state: State) -> None:
        backend, (views, height, width), (rows, columns) = state.backend, state.amplitudes.shape, state.x.shape
        self._plan, self._home = state.plan, state.plan.buffer
        self._module = module = backend.cuda_module(SOURCE, state.dtype)
        self._sums = sums = backend.zeros((views,), "float64")
        parts = blocks_for(height * width, THREADS * PIXELS_A_THREAD)

        def prepare(name: str, blocks: int, *arguments: Any) -> Launch:
            return module.prepare(name, blocks, THREADS, views, height, width, parts, *arguments)

        pixels, per_view, factors = views * parts, blocks_for(views, THREADS), backend.zeros((views, 4), state.dtype)
        data, scalars, gain = (state.messages, state.amplitudes), state.scalars, state.plan.gain
        noise, cap = float(state.noise_variance), float(state.settings.variance_cap or math.inf)
        optics = (state.masks, len(state.masks), state.reference, state.has_reference, state.positions)
        model = (*optics, columns, state.x, backend.zeros((rows, columns), state.dtype))
        self._modulate = [prepare("modulate", pixels, mask) for mask in state.later_masks]
        self._reduce = prepare("reduce", pixels, *data, scalars, sums, gain, noise, cap)
        self._plan_messages = prepare("plan_messages", per_view, scalars, sums, factors, gain, noise)
        self._measure = prepare("measure", pixels, *data, factors)
        whole = blocks_for(rows * columns, THREADS)
        self._gather = prepare("gather", whole, *model, rows, state.precision, scalars, gain)
        self._scatter = prepare("scatter", pixels, *model, sums, self._home)
        self._finish = prepare("finish_views", per_view, scalars, sums)

    def illuminate(self) -> None:
        self._plan.buffer = self._home
        self._module.run([self._scatter])
        self._sums[...] = 0

    def modulate(self, layer: int, conjugate: bool) -> None:
        self._module.run([self._modulate[layer]], conjugate, self._plan.buffer)

    def reduce(self) -> None:
        self._module.run([self._reduce], self._plan.buffer)

    def measure(self, damping: float) -> None:
        self._module.run([self._plan_messages], float(damping))
        self._module.run([self._measure], float(damping), self._plan.buffer)

    def combine(self) -> None:
        self._module.run([self._gather], self._plan.buffer)
        self._plan.buffer = self._home
        self._module.run([self._scatter, self._finish])
