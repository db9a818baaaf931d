"""Judging the solver stage by stage.

Phase retrieval amplifies rounding errors, so a whole solve cannot be compared with another implementation's. Each
stage of an iteration is therefore given the solver's own inputs, and every pixel of its result is judged against
that pixel's own scale. This holds on a flat start too, where the phase of a dark frequency is rounding noise.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workloads.base import TOLERANCE, Host, expect_small
from workloads.imaging.equations import Precisions, damped_precision, message_precision, next_schedule, posterior
from workloads.imaging.problem import Problem, energy, row_blocks
from workloads.imaging.reader import StateReader
from workloads.imaging.solver import Solver

LINEAR = 0.1  # the share of the tolerance for stages whose errors no difference of precisions amplifies
ROUNDINGS = 8  # the most roundings that a pixel of `p` goes through
DIM = 1e-4  # of the masks' maximum; a dimmer pixel is judged as if it had this much light
DARK = 1e-15  # of the masks' maximum; a darker pixel has no light at all


class _Expected(NamedTuple):
    """What a view should become, and the scale against which each pixel's error is taken."""

    values: Host
    scale: Host


class _DetectorSums(NamedTuple):
    """What the detector's pass should add up to."""

    precisions: list[float]  # t' of each view
    misfit: float
    misfit_scale: float


class StageJudge:
    """Follows a solver through its stages, and raises `AssertionError` at the first stage that is wrong."""

    def __init__(self, problem: Problem, solver: Solver) -> None:
        self.largest_error = 0.0
        self._problem = problem
        self._solver = solver
        self._read = StateReader(problem, solver.state)
        self._settings = solver.state.settings
        self._dtype = solver.state.dtype
        self._gain = solver.state.plan.gain
        self._shape = problem.amplitudes.shape[1:]
        self._blocks = list(row_blocks(self._shape))
        self._brightest = max(float(np.abs(mask).max()) for mask in problem.masks)
        # Where terms cancel, a scale grows by this share of them: as much as their rounding can move the result.
        self._rounding = ROUNDINGS * float(np.finfo(self._dtype).eps) / 2 / (LINEAR * TOLERANCE[self._dtype])
        self._underflow = float(np.finfo(self._dtype).tiny) / (LINEAR * TOLERANCE[self._dtype])

    def _expect(
        self, what: str, actual: Host | float, expected: Host | float, scale: Host | float, share: float = 1
    ) -> None:
        error = np.max(np.abs(actual - expected) / (scale + self._underflow))
        self.largest_error = max(self.largest_error, expect_small(what, error, share * TOLERANCE[self._dtype]))

    def _expect_view(self, what: str, blocks: Iterator[Host], expected: _Expected, share: float) -> None:
        for rows, actual in zip(self._blocks, blocks, strict=True):
            self._expect(what, actual, expected.values[rows], expected.scale[rows], share)

    def _empty(self) -> _Expected:
        return _Expected(np.empty(self._shape, self._problem.start.dtype), np.empty(self._shape, self._dtype))

    def _mask(self, view: int, rows: slice) -> Host:
        mask = self._problem.mask(view)[rows].astype(complex)
        return np.where(np.abs(mask) > DARK * self._brightest, mask, 0)

    def _reference(self, rows: slice) -> Host | float:
        return 0 if self._problem.reference is None else self._problem.reference[rows]

    def _view_precision(self, view: int, precision: Host) -> float:
        """`t = 1 / ⟨w / P⟩`."""
        patch = precision[self._problem.patch(view)]
        return patch.size / sum(np.sum(np.abs(self._mask(view, rows)) ** 2 / patch[rows]) for rows in self._blocks)

    def start(self) -> None:
        """Check that `x` is the start, `s = 0`, `γ = 0`, `t = τ = 1 / ⟨w / λ⟩`, and nothing is damped."""
        if not np.array_equal(self._read.x(), self._problem.start):
            raise AssertionError("the solver does not begin at the problem's start")
        if self._read.schedule() != (1, 0, []):
            raise AssertionError("the solver begins with a damping left over")
        prior = self._problem.prior_precision()
        for view, own in enumerate(self._read.precisions()):
            if own.gamma or any(block.any() for block in self._read.message(view)):
                raise AssertionError("the solver begins with a message left over")
            t = self._view_precision(view, prior)
            self._expect("the start's precisions", np.array([own.t, own.tau]), t, t)

    def iteration(self, in_full: bool) -> None:
        """Make the solver's next iteration. An adapting damping is always judged; the stages are if `in_full`."""
        name = f"iteration {self._solver.iterations_done + 1}"
        before = self._read.schedule()
        if not in_full:
            self._solver.iterate()
        elif self._settings.damping == "auto":
            self._stages(name, d=1 - before.step)
        else:
            self._stages(name, d=self._settings.damping if self._solver.iterations_done else 0)
        if self._settings.adapts:
            after = self._read.schedule()
            if after != next_schedule(before, after.misfit):
                raise AssertionError(f"the damping after {name} does not follow from the misfits")

    def _stages(self, name: str, d: float) -> None:
        stages = self._solver.stages()
        precisions = self._read.precisions()
        self._prediction(f"the prediction of {name}", precisions)
        self._propagation(f"the wave of {name}", stages, inverse=False)
        sums = self._correction(f"the correction of {name}", stages, precisions)
        self._propagation(f"the returning wave of {name}", stages, inverse=True)
        self._messages(name, stages, precisions, sums.precisions, d)
        if self._settings.adapts:
            self._expect(f"the misfit of {name}", self._read.schedule().misfit, sums.misfit, sums.misfit_scale)
        self.object(f"the object of {name}", self._read.x())

    def _predictions(self, x: Host, view: int, own: Precisions) -> Iterator[tuple[Host, Host, Host]]:
        """Each block's `p = (t (mask · x + r) − γ s) / τ`, its scale, and `s`."""
        for rows, s in zip(self._blocks, self._read.message(view), strict=True):
            patch = x[self._problem.patch(view)][rows]
            reference = self._reference(rows)
            lit = self._mask(view, rows) * patch
            p = (own.t * (lit + reference) - own.gamma * s) / own.tau
            terms = (own.t * (np.abs(lit) + np.abs(reference)) + own.gamma * np.abs(s)) / own.tau
            dim_light = own.t / own.tau * DIM * self._brightest * np.abs(patch)
            yield p, np.abs(p) + self._rounding * terms + dim_light, s

    def _prediction(self, what: str, precisions: list[Precisions]) -> None:
        x = self._read.x()
        for view, own in enumerate(precisions):
            for actual, (p, scale, _) in zip(self._read.at_object(view), self._predictions(x, view, own), strict=True):
                self._expect(what, actual, p, scale, LINEAR)

    def _propagated(self, blocks: Iterator[Host], inverse: bool) -> Host:
        wave = np.empty(self._shape, complex)
        for rows, block in zip(self._blocks, blocks, strict=True):
            wave[rows] = block
        self._problem.propagate(wave, inverse)
        return wave.astype(self._problem.start.dtype, copy=False)

    def _propagation(self, what: str, stages: Iterator[None], inverse: bool) -> None:
        """An FFT spreads its rounding over all pixels, so a dark one is judged against the mean."""
        source = self._read.at_detector if inverse else self._read.at_object
        target = self._read.at_object if inverse else self._read.at_detector
        expected = [self._propagated(source(view), inverse) for view in self._problem.views]
        next(stages)
        for view, wave in enumerate(expected):
            typical = (energy(wave) / wave.size) ** 0.5
            for rows, actual in zip(self._blocks, target(view, self._gain), strict=True):
                self._expect(what, actual, wave[rows], np.abs(wave[rows]) + typical, LINEAR)

    def _correction(self, what: str, stages: Iterator[None], precisions: list[Precisions]) -> _DetectorSums:
        problem = self._problem
        v = self._problem.noise_variance
        cap = self._settings.variance_cap
        expected = [self._empty() for _ in precisions]
        posterior_precisions = []
        misfit = 0.0
        misfit_scale = 0.0
        for view, own in enumerate(precisions):
            sum_q = 0.0
            doubt = self._rounding * 2 * v / (own.u + 2 * v)
            for rows, p in zip(self._blocks, self._read.at_detector(view, self._gain), strict=True):
                block = posterior(p, problem.amplitudes[view][rows], problem.bad(view)[rows], own.u, v, cap)
                expected[view].values[rows] = block.e
                expected[view].scale[rows] = block.size
                sum_q += block.q.sum()
                misfit += np.sum(block.misfit**2)
                misfit_scale += np.sum((np.abs(block.misfit) + doubt * block.size) ** 2 + self._underflow)
            posterior_precisions.append(self._shape[0] * self._shape[1] / sum_q)
        next(stages)
        for view, correction in enumerate(expected):
            self._expect_view(what, self._read.at_detector(view), correction, LINEAR)
        return _DetectorSums(posterior_precisions, misfit, misfit_scale)

    def _next_message(self, x: Host, view: int, own: Precisions, t: float, d: float) -> _Expected:
        """`s = (1 − d) (t' g Gᴴe + (t' − 1 / u) p) / γ' + d s`."""
        fresh = message_precision(t, 1 / own.u)
        g = own.u / (own.u + 2 * self._problem.noise_variance)
        of_prediction = (t - 1 / own.u) / fresh
        expected = self._empty()
        inputs = zip(self._read.at_object(view, self._gain), self._predictions(x, view, own), strict=True)
        for rows, (correction, (p, p_scale, old)) in zip(self._blocks, inputs, strict=True):
            change = t * g / fresh * correction
            expected.values[rows] = (1 - d) * (change + of_prediction * p) + d * old
            expected.scale[rows] = (1 - d) * (np.abs(change) + max(abs(of_prediction), 1) * p_scale) + d * np.abs(old)
        return expected

    def _messages(self, name: str, stages: Iterator[None], before: list[Precisions], ts: list[float], d: float) -> None:
        x = self._read.x()
        expected = [self._next_message(x, view, own, ts[view], d) for view, own in enumerate(before)]
        next(stages, None)
        for view, (old, own) in enumerate(zip(before, self._read.precisions(), strict=True)):
            gamma = damped_precision(message_precision(ts[view], 1 / old.u), old.gamma, d)
            self._expect(f"the messages' precision in {name}", own.gamma, gamma, gamma)
            self._expect_view(f"the messages of {name}", self._read.message(view), expected[view], 1)

    def object(self, what: str, x: Host) -> None:
        """Check `x`, `t` and `τ` against the messages that the solver holds."""
        problem = self._problem
        precisions = self._read.precisions()
        precision = problem.prior_precision()
        weighted = np.zeros(problem.shape, complex)
        scale = np.zeros(problem.shape, self._dtype)
        for view, own in enumerate(precisions):
            patch = problem.patch(view)
            for rows, s in zip(self._blocks, self._read.message(view), strict=True):
                mask = self._mask(view, rows)
                reference = self._reference(rows)
                weighted[patch][rows] += own.gamma * np.conj(mask) * (s - reference)
                precision[patch][rows] += own.gamma * np.abs(mask) ** 2
                light = np.maximum(np.abs(mask), DIM * self._brightest)
                scale[patch][rows] += own.gamma * light * (np.abs(s) + np.abs(reference))
        for rows in row_blocks(problem.shape):
            self._expect(what, x[rows], weighted[rows] / precision[rows], scale[rows] / precision[rows], LINEAR)
        for view, own in enumerate(precisions):
            t = self._view_precision(view, precision)
            self._expect(f"the precision of {what}", own.t, t, t)
            # γ may be a small part of τ. Both are float64 whatever the pixels are, so they are judged as such.
            tau = message_precision(own.t, own.gamma)
            expect_small(f"the next prediction's precision after {what}", abs(own.tau / tau - 1), TOLERANCE["float64"])
