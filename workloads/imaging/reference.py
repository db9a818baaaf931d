"""The solver's steps as plain array code on the backend's own library, in the symbols of solver.py."""

from backends import Array
from workloads.imaging.damping import MISFIT, STEP, adapt_step
from workloads.imaging.state import GAMMA, LEAST_SHARE, LEAST_VARIANCE, POSTERIOR, TAU, TINY, State


class ReferenceSteps:
    def __init__(self, state: State) -> None:
        self._state = state
        self._xp = state.backend.xp
        self._weights = self._xp.abs(state.masks) ** 2  # w
        self._column = state.backend.zeros((len(state.patches), 1, 1), state.dtype)
        self._p = self._xp.zeros_like(state.messages)

    def _by_view(self, values: Array) -> Array:
        """Cast one float64 for each view to the working precision, so that they do not promote whole arrays."""
        column = self._xp.zeros_like(self._column)
        column[:, 0, 0] = values
        return column

    def _variance_and_share(self) -> tuple[Array, Array]:
        """`u`, and `1 − g`: the share of the prediction in the posterior."""
        u = self._xp.clip(1 / self._state.precisions[:, TAU], LEAST_VARIANCE, None)
        v = self._state.noise_variance
        return u, 2 * v / (u + 2 * v)

    def _where_bad(self, value: float, otherwise: Array) -> Array:
        state = self._state
        xp = self._xp
        return xp.where(xp.isnan(state.amplitudes), value, otherwise) if state.has_bad_pixels else otherwise

    def illuminate(self) -> None:
        state = self._state
        waves = self._state.plan.data
        for view, patch in enumerate(state.patches):
            waves[view] = state.masks[view % len(state.masks)] * state.x[patch]
        if state.has_reference:
            waves += state.reference

    def predict(self) -> None:
        """`p = (t (mask · x + r) − γ s) / τ`."""
        self.illuminate()
        state = self._state
        waves = self._state.plan.data
        t, gamma, tau = (state.precisions[:, column] for column in (POSTERIOR, GAMMA, TAU))
        waves *= self._by_view(t / tau)
        waves -= self._by_view(gamma / tau) * state.messages
        self._p[...] = waves

    def modulate(self, layer: int, conjugate: bool) -> None:
        waves = self._state.plan.data
        mask = self._state.later_masks[layer]
        waves *= self._xp.conj(mask) if conjugate else mask

    def measure(self) -> None:
        """`ρ = y / |G p|`, `e = (ρ − 1) G p` and `q = u (1 − g + g ρ / 2)`."""
        state = self._state
        xp = self._xp
        waves = self._state.plan.data
        u, kept = self._variance_and_share()
        waves /= state.plan.gain
        rho = xp.clip(xp.abs(waves), TINY, None)
        if state.settings.adapts:
            state.schedule[MISFIT] = self._misfit(self._by_view(kept) * (rho - state.amplitudes))
        rho = state.amplitudes / rho
        waves *= self._where_bad(0, rho - 1)
        q_over_u = self._where_bad(1, self._by_view((1 - kept) / 2) * rho + self._by_view(kept))
        q_over_u = xp.clip(xp.maximum(q_over_u, self._by_view(TINY / u)), None, state.settings.cap)
        self._mean_q = u * xp.sum(q_over_u, axis=(1, 2), dtype=xp.float64) / (rho.shape[1] * rho.shape[2])

    def _misfit(self, gap: Array) -> Array:
        """`Σ (|z| − y)²`, where `|z| = |y + gap|`. Noise can make `y` negative."""
        gap = self._xp.maximum(gap, -2 * self._state.amplitudes - gap)
        return self._xp.sum(self._where_bad(0, gap * gap), dtype=self._xp.float64)

    def reduce(self) -> None:
        """`γ' = t' − 1 / u`, and the factors of `Gᴴe`, `p` and the old `s` in the next `s`."""
        state = self._state
        xp = self._xp
        step = self._state.schedule[STEP]
        t = 1 / self._mean_q
        u, kept = self._variance_and_share()
        fresh = xp.maximum(t - 1 / u, LEAST_SHARE * t)
        of_correction = step * t * (1 - kept) / fresh / state.plan.gain
        of_prediction = step * (t - 1 / u) / fresh
        of_message = 1 - step
        self._factors = [self._by_view(factor) for factor in (of_correction, of_prediction, of_message)]
        old = xp.clip(state.precisions[:, GAMMA], 1e-300, None)  # it is 0 at first, when it has no share
        state.precisions[:, GAMMA] = (step * fresh**-0.5 + (1 - step) * old**-0.5) ** -2
        if state.settings.adapts:
            adapt_step(xp, state.schedule)

    def combine(self) -> None:
        """`P = λ + Σ γ w`, `x = Σ γ conj(mask) (s − r) / P`, `t = 1 / ⟨w / P⟩` and `τ = t − γ`."""
        state = self._state
        xp = self._xp
        gamma = self._state.precisions[:, GAMMA]
        of_correction, of_prediction, of_message = self._factors
        state.messages *= of_message
        state.messages += of_correction * state.plan.data
        state.messages += of_prediction * self._p
        factors = self._by_view(gamma)
        precision = state.prior + 0  # a copy, in every library
        state.x[...] = 0
        for view, patch in enumerate(state.patches):
            own = view % len(state.masks)
            message = state.messages[view] - state.reference if state.has_reference else state.messages[view]
            state.x[patch] += factors[view] * xp.conj(state.masks[own]) * message
            precision[patch] += factors[view] * self._weights[own]
        state.x /= precision
        for view, patch in enumerate(state.patches):
            state.precisions[view, POSTERIOR] = 1 / xp.mean(self._weights[view % len(state.masks)] / precision[patch])
        t = state.precisions[:, POSTERIOR]
        state.precisions[:, TAU] = xp.maximum(t - gamma, LEAST_SHARE * t)
        self.predict()
