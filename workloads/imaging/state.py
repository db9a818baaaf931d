"""The solver's arrays on the device, with the centring shifts folded into the data.

Shifting before an FFT only turns the phases of its result, which the measurement update carries along
unchanged. Shifting after it only reorders the amplitudes. So the loop needs plain FFTs alone.
"""

import numpy as np

from backends import Array, Backend
from workloads.base import Host, complex_of
from workloads.imaging.problem import Problem, Settings

# Columns of `scalars`, which has a row for each view.
POSTERIOR = 0  # t, the precision of the object's prediction of the view
GAMMA = 1  # the precision of the message to the object
TAU = 2  # the precision of the message to the measurement
SCALARS = 3

_NEGLIGIBLE = 1e-15  # of a mask's maximum; squares of less would be denormal in float32, and very slow


def _later_masks(problem: Problem) -> list[Host]:
    masks = [np.fft.ifftshift(mask).astype(complex) for mask in problem.later_masks]
    if masks:  # the first FFT's phases meet another FFT, so they do matter
        rows, columns = (np.exp(2j * np.pi * (np.arange(n) * (n // 2) % n) / n) for n in problem.shape)
        masks[0] *= np.outer(rows, columns)
    return masks


class State:
    """A view's wave is `plan.data / plan.gain`, in the object's plane or the detector's."""

    def __init__(self, problem: Problem, settings: Settings, backend: Backend, dtype: str) -> None:
        complex_type = complex_of(dtype)
        self.backend, self.settings, self.dtype = backend, settings, dtype
        self.noise_variance = problem.noise_variance
        self.patches = [problem.patch(view) for view in problem.views]
        self.plan = backend.fft_plan(problem.amplitudes.shape, complex_type)

        self.amplitudes = backend.asarray(np.fft.ifftshift(problem.amplitudes, axes=(1, 2)), dtype)
        size = np.abs(problem.masks)
        self.masks = backend.asarray(problem.masks * (size > _NEGLIGIBLE * size.max()), complex_type)
        self.later_masks = [backend.asarray(m / self.plan.gain, complex_type) for m in _later_masks(problem)]
        self.has_reference = problem.reference is not None
        self.reference = backend.asarray(problem.reference if self.has_reference else [[0]], complex_type)
        self.precision = backend.asarray(problem.precision, dtype)
        self.positions = backend.asarray(problem.positions, np.int64)
        self.start = backend.asarray(problem.start, complex_type)
        tau = problem.start_precisions()
        self._first_scalars = backend.asarray(np.stack([tau, 0 * tau, tau], axis=1))

        self.x = backend.zeros(problem.shape, complex_type)
        self.messages = backend.zeros(problem.amplitudes.shape, complex_type)
        self.scalars = backend.zeros((len(tau), SCALARS), np.float64)

    def reset(self, start: Array) -> None:
        """With no message yet and `t = τ`, the first prediction is the start's own wave."""
        self.x[...] = start
        self.messages[...] = 0
        self.scalars[...] = self._first_scalars
