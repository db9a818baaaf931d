"""The equations of solver.py once more, in float64 NumPy and with constants of their own, for the check.

Each function works on a block of one view, or on a view's numbers.
"""

from typing import NamedTuple

import numpy as np

from workloads.base import Host


class Precisions(NamedTuple):
    """The precisions of one view."""

    t: float
    gamma: float
    tau: float

    @property
    def u(self) -> float:
        """The prediction's variance, as the detector takes it."""
        return max(1 / self.tau, 1e-10)


class DampingState(NamedTuple):
    """The state of `damping=auto`."""

    step: float  # β
    misfit: float  # of the latest iteration
    accepted: list[float]  # at most three misfits, newest first


class Posterior(NamedTuple):
    """A block of a view at the detector."""

    e: Host
    q: Host
    misfit: Host  # `|z| − y`
    size: Host  # `|y| + |p|`, on which the rounding of `e` depends


def posterior(p: Host, y: Host, bad: Host, u: float, v: float, cap: float | None) -> Posterior:
    """The posterior for the prediction `p`. A bad pixel has no correction, no misfit, and the variance `u`."""
    size = np.maximum(np.abs(p), 1e-12)
    y = np.where(bad, size, y)
    q = np.maximum(np.where(bad, u, u * (u * y + 4 * v * size) / (2 * size * (u + 2 * v))), 1e-12)
    gap = 2 * v * (size - y) / (u + 2 * v)  # |z| = |y + gap|
    misfit = np.where(y + gap >= 0, gap, -2 * y - gap)
    if cap is not None:
        q = np.minimum(q, cap * u)
    return Posterior(e=(y / size - 1) * p, q=q, misfit=misfit, size=np.where(bad, 0, np.abs(y) + size))


def message_precision(of_posterior: float, received: float) -> float:
    return max(of_posterior - received, of_posterior / 100)


def damped_precision(fresh: float, old: float, d: float) -> float:
    return ((1 - d) / fresh**0.5 + d / old**0.5) ** -2 if d else fresh


def next_schedule(before: DampingState, misfit: float) -> DampingState:
    if misfit <= max(before.accepted, default=np.inf) or before.step <= 0.05:
        return DampingState(min(1.4 * before.step, 1), misfit, [misfit, *before.accepted[:2]])
    return DampingState(max(0.8 * before.step, 0.05), misfit, before.accepted)
