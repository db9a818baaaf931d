"""The solver's state on the host, as the equations have it."""

from collections.abc import Iterator

import numpy as np

from workloads.base import Host
from workloads.imaging.damping import ACCEPTED, MISFIT, STEP
from workloads.imaging.equations import DampingState, Precisions
from workloads.imaging.problem import Problem, row_blocks
from workloads.imaging.state import GAMMA, POSTERIOR, TAU, State


class StateReader:
    def __init__(self, problem: Problem, state: State) -> None:
        self._state = state
        self._to_numpy = state.backend.to_numpy
        self._shape = problem.amplitudes.shape[1:]
        self._order = np.fft.fftshift(np.arange(self._shape[0]))
        # The solver leaves out the shift before its first FFT. Only later masks make it put the phases right.
        shifts = [0 if problem.later_masks else n // 2 for n in self._shape]
        self._row_turns, self._column_turns = (
            np.exp(2j * np.pi * ((np.arange(n) - n // 2) * shift % n) / n)
            for n, shift in zip(self._shape, shifts, strict=True)
        )

    def at_object(self, view: int, gain: float = 1) -> Iterator[Host]:
        """A view's wave in the solver's buffer, divided by `gain`, in blocks of rows."""
        plane = self._to_numpy(self._state.plan.data[view])
        return (plane[rows].astype(complex) / gain for rows in row_blocks(self._shape))

    def at_detector(self, view: int, gain: float = 1) -> Iterator[Host]:
        """As `at_object`, for a wave at the detector, which is centred."""
        plane = self._to_numpy(self._state.plan.data[view])
        for rows in row_blocks(self._shape):
            turns = np.outer(self._row_turns[rows] / gain, self._column_turns)
            yield np.fft.fftshift(plane[self._order[rows]], axes=1) * turns

    def message(self, view: int) -> Iterator[Host]:
        """A view's message `s`, in blocks of rows."""
        plane = self._to_numpy(self._state.messages[view])
        return (plane[rows].astype(complex) for rows in row_blocks(self._shape))

    def x(self) -> Host:
        return self._to_numpy(self._state.x)

    def precisions(self) -> list[Precisions]:
        rows = self._to_numpy(self._state.precisions)
        return [Precisions(t=row[POSTERIOR], gamma=row[GAMMA], tau=row[TAU]) for row in rows]

    def schedule(self) -> DampingState:
        entries = self._to_numpy(self._state.schedule).tolist()
        return DampingState(entries[STEP], entries[MISFIT], [misfit for misfit in entries[ACCEPTED] if misfit >= 0])
