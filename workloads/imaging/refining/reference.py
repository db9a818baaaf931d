"""The solver's steps as plain array code on the backend's own library, in the symbols of solver.py."""

import numpy as np

from backends import Array
from workloads.base import Host
from workloads.imaging.refining.state import (
    DARK,
    DIM,
    FLUX_PULL,
    MISFIT,
    POWER,
    PULL,
    STIFFNESS,
    SUMS,
    PlacedViews,
    RefiningState,
    Unknown,
)


class ReferenceDescent:
    """The steps of the descent. Waves have the shape `(views, modes, h, w)`."""

    def __init__(self, state: RefiningState) -> None:
        self._state = state
        self._xp = state.backend.xp

    def gather(self, placed: PlacedViews) -> Host:
        state = self._state
        sums = np.zeros((len(placed.views), SUMS))
        spectrum = state.probe_plan.transform(state.probe.value)
        for first in range(0, len(sums), state.chunk):
            part = slice(first, first + state.chunk)
            self._gather_chunk(PlacedViews(*(field[part] for field in placed)), spectrum, sums[part])
        return sums

    def _gather_chunk(self, placed: PlacedViews, spectrum: Array, sums: Host) -> None:
        state = self._state
        xp = self._xp
        asarray = self._state.backend.asarray
        ramps = asarray(placed.down)[:, None, :, None] * asarray(placed.across)[:, None, None, :]
        brightness = asarray(placed.brightness)[:, None, None, None]
        probes = brightness * self._fft(spectrum * ramps, inverse=True)
        patches = self._patches(placed.corners)[:, None]

        waves = self._fft(probes * patches)
        if state.transfer is not None:
            waves = self._fft(waves * state.transfer * xp.conj(ramps), inverse=True)
        waves *= self._compare(self._intensity(waves), placed.views, sums)[:, None]
        if state.transfer is not None:
            waves = self._fft(waves) * xp.conj(state.transfer) * ramps
        changes = self._fft(waves, inverse=True)  # Δ

        self._pull_object(xp.sum(xp.conj(probes) * changes, axis=1), self._intensity(probes), placed.corners, sums)
        if "probe" in state.refine:
            spectra = self._fft(brightness * xp.conj(patches) * changes) * xp.conj(ramps)
            state.probe.pull += state.probe_plan.transform(xp.sum(spectra, axis=0), inverse=True)
            state.probe.weight += xp.sum(self._intensity(brightness * patches), axis=0)

    def _compare(self, intensities: Array, views: Host, sums: Host) -> Array:
        """Returns `q = y / a − 1`."""
        state = self._state
        xp = self._xp
        y = xp.stack([state.amplitudes[view] for view in views.tolist()])
        valid = xp.stack([state.valid[view % len(state.valid)] for view in views.tolist()])
        a = xp.sqrt(intensities + state.background.value + DARK)
        q = valid * (y - a) / a
        sums[:, MISFIT] = self._totals(valid * (y - a) ** 2)
        sums[:, FLUX_PULL] = self._totals(q * intensities)
        sums[:, POWER] = self._totals(valid * intensities)
        if "background" in state.refine:
            state.background.pull += xp.sum(q, axis=0)
            state.background.weight += xp.sum(1 / a**2, axis=0)
        return q

    def _pull_object(self, pulls: Array, weights: Array, corners: Host, sums: Host) -> None:
        state = self._state
        xp = self._xp
        height, width = self._state.frame
        for view, (top, left) in enumerate(corners.tolist()):
            state.object.pull[0, top : top + height, left : left + width] += pulls[view]
            state.object.weight[top : top + height, left : left + width] += weights[view]
        if "positions" in state.refine:
            for axis, step in enumerate(np.eye(2, dtype=int)):
                slopes = (self._patches(corners + step) - self._patches(corners - step)) / 2
                sums[:, PULL + axis] = self._totals(xp.real(xp.conj(slopes) * pulls))
                sums[:, STIFFNESS + axis] = self._totals(weights * xp.abs(slopes) ** 2)

    def descend(self, unknown: Unknown, length: float, momentum: float) -> None:
        step = unknown.pull * (length / (unknown.weight + (DIM * self._xp.max(unknown.weight) + DARK)))
        unknown.velocity *= momentum
        unknown.velocity += step
        unknown.value += step + momentum * unknown.velocity

    def _patches(self, corners: Host) -> Array:
        x = self._state.object.value[0]
        height, width = self._state.frame
        return self._xp.stack([x[top : top + height, left : left + width] for top, left in corners.tolist()])

    def _fft(self, waves: Array, inverse: bool = False) -> Array:
        """The orthonormal transform. A batch's last chunk may not fill the plan."""
        plan = self._state.plan
        count = len(waves)
        with self._state.backend.operation("fft"):
            plan.data[:count] = waves
            plan.data[count:] = 0
            transform = plan.inverse if inverse else plan.forward
            transform()
            return plan.data[:count] / plan.gain

    def _intensity(self, waves: Array) -> Array:
        return self._xp.sum(self._xp.real(waves) ** 2 + self._xp.imag(waves) ** 2, axis=1)

    def _totals(self, planes: Array) -> Host:
        return self._state.backend.to_numpy(self._xp.sum(planes, axis=(1, 2), dtype=self._xp.float64))
