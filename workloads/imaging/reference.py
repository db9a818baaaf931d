"""The solver's steps as plain array code on the backend's own library."""

from backends import Array
from workloads.imaging.problem import LEAST_SHARE, TINY
from workloads.imaging.state import GAMMA, POSTERIOR, TAU, State


class ReferenceSteps:
    def __init__(self, state: State) -> None:
        self._state, self._xp = state, state.backend.xp
        self._weights = self._xp.abs(state.masks) ** 2
        self._column = state.backend.zeros((len(state.patches), 1, 1), state.dtype)

    def _by_view(self, values: Array) -> Array:
        """float64 scalars in the working precision, lest they promote whole arrays."""
        column = self._xp.zeros_like(self._column)
        column[:, 0, 0] = values
        return column

    def illuminate(self) -> None:
        state, data = self._state, self._state.plan.data
        for view, patch in enumerate(state.patches):
            data[view] = state.masks[view % len(state.masks)] * state.x[patch]
        if state.has_reference:
            data += state.reference

    def modulate(self, layer: int, conjugate: bool) -> None:
        data, mask = self._state.plan.data, self._state.later_masks[layer]
        data *= self._xp.conj(mask) if conjugate else mask

    def reduce(self) -> None:
        state, xp, v = self._state, self._xp, self._state.noise_variance
        t, gamma, tau = (state.scalars[:, column] for column in (POSTERIOR, GAMMA, TAU))
        u = self._by_view(1 / tau)
        p = self._by_view(t / tau / state.plan.gain) * state.plan.data - self._by_view(gamma / tau) * state.messages
        ratio = state.amplitudes / xp.clip(xp.abs(p), TINY, None)
        q = xp.clip(u * (u * ratio + 4 * v) / (2 * (u + 2 * v)), TINY, None)
        if state.settings.variance_cap is not None:
            q = xp.minimum(q, state.settings.variance_cap * u)
        self._pending = p, ratio, xp.sum(q, axis=(1, 2), dtype=xp.float64) / (q.shape[1] * q.shape[2])

    def measure(self, damping: float) -> None:
        state, xp, v = self._state, self._xp, self._state.noise_variance
        p, ratio, variance = self._pending
        del self._pending
        t, tau = 1 / variance, state.scalars[:, TAU]
        u, gamma = 1 / tau, xp.maximum(t - tau, LEAST_SHARE * t)
        # (t z - τ p) / γ with z = p (u · ratio + 2 v) / (u + 2 v)
        slope, offset = t * u / (u + 2 * v) / gamma, (t * 2 * v / (u + 2 * v) - tau) / gamma
        state.messages *= damping
        state.messages += (self._by_view((1 - damping) * slope) * ratio + self._by_view((1 - damping) * offset)) * p
        if damping:
            gamma = ((1 - damping) * gamma**-0.5 + damping * state.scalars[:, GAMMA] ** -0.5) ** -2
        state.scalars[:, GAMMA] = gamma
        state.plan.data[...] = state.messages

    def combine(self) -> None:
        state, xp, gamma = self._state, self._xp, self._state.scalars[:, GAMMA]
        waves = state.plan.data / state.plan.gain
        if state.has_reference:
            waves -= state.reference
        factors = self._by_view(gamma)
        waves *= xp.conj(state.masks)
        precision = state.precision + 0
        state.x[...] = 0
        for view, patch in enumerate(state.patches):
            state.x[patch] += factors[view] * waves[view]
            precision[patch] += factors[view] * self._weights[view % len(state.masks)]
        state.x /= precision
        for view, patch in enumerate(state.patches):
            state.scalars[view, POSTERIOR] = 1 / xp.mean(self._weights[view % len(state.masks)] / precision[patch])
        t = state.scalars[:, POSTERIOR]
        state.scalars[:, TAU] = xp.maximum(t - gamma, LEAST_SHARE * t)
        self.illuminate()
