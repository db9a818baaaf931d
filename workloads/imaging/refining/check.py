"""The check: the outputs' fit, and two of the solver's updates, against plain float64 NumPy.

A whole solve cannot be compared, since rounding errors grow along its path. So the outputs must be what the solver
reached, and fit each view as it says; and near them, its updates must be those of the equations in solver.py.
"""

from dataclasses import dataclass

import numpy as np

from workloads.base import TOLERANCE, Host, expect_small
from workloads.imaging.problem import complex_normal
from workloads.imaging.refining.alignment import normalised
from workloads.imaging.refining.model import Model, energies, intensity, shifted
from workloads.imaging.refining.scan import Estimate, Refinable
from workloads.imaging.refining.schedule import Pace
from workloads.imaging.refining.solver import FEATURELESS, LEAST_STIFFNESS, LONGEST_MOVE, Solver
from workloads.imaging.refining.state import DARK, DIM, MISFIT

FIT_TOLERANCE = {"float32": 2e-5, "float64": 2e-6}  # the solver's amplitudes are at least √DARK
SAMPLED_VIEWS = 12
DISTURBANCE = 0.2  # at a perfect fit, an update would be nothing but rounding errors


def _distance(actual: Host, expected: Host, scale: Host) -> float:
    return float(np.linalg.norm(actual - expected) / max(float(np.linalg.norm(scale)), 1e-300))


def check_fit(outputs: Model, start: Estimate, reached: Estimate, solver: Solver) -> float:
    state, scan = solver.state, outputs.scan
    tolerance, held = FIT_TOLERANCE[state.dtype], normalised(reached, start, state.refine)
    for name, given, own in zip(Estimate._fields, outputs.estimate, held, strict=True):
        if given.shape != own.shape:
            raise AssertionError(f"the output {name} has the shape {given.shape}, not {own.shape}")
        expect_small(
            f"the output {name} against the solver's",
            _distance(given.astype(complex), own, own.astype(complex)),
            tolerance,
        )
    state.load(reached)
    claimed, true = np.sqrt(solver.gather(np.arange(scan.views))[:, MISFIT]) * state.unit, np.sqrt(outputs.misfits())
    scale = np.sqrt(energies(scan).mean()) + true
    return expect_small("the views' residuals", np.max(np.abs(claimed - true) / scale), tolerance)


def check_steps(outputs: Model, solver: Solver, rng: np.random.Generator) -> float:
    """The second update has the momentum of the first. Each is compared from the solver's own estimate before it."""
    state, scan, pace, errors = solver.state, outputs.scan, Pace(), []
    views = rng.permutation(scan.views)[:SAMPLED_VIEWS]
    state.load(_disturbed(outputs.estimate, state.refine, state.unit, rng))
    plain = _PlainDescent(state.refine, state.unit, state.border(), views, pace)
    for _ in range(2):
        before = _widened(state.estimate())
        expected = plain.update(Model(scan, before))
        solver.update(views, pace)
        for name, old, new, right in zip(Estimate._fields, before, state.estimate(), expected, strict=True):
            scale = np.abs(right - old) + 0.01 * np.abs(old) * (name != "positions") + 0.01 * (name == "positions")
            errors.append(
                expect_small(f"an update of the {name}", _distance(new, right, scale), TOLERANCE[state.dtype])
            )
    return max(errors)


def _widened(estimate: Estimate) -> Estimate:
    return Estimate(*(array.astype(np.result_type(array, float)) for array in estimate))


def _disturbed(estimate: Estimate, refine: tuple[Refinable, ...], unit: float, rng: np.random.Generator) -> Estimate:
    x, probe = (a * (1 + DISTURBANCE * complex_normal(rng, a.shape)) for a in (estimate.object, estimate.probe))
    background = estimate.background + ("background" in refine) * (DISTURBANCE * unit) ** 2
    return estimate._replace(object=x, probe=probe, background=background)


class _Sums:
    """The pulls and weights of a batch."""

    def __init__(self, model: Model, views: Host, unit: float, bordered: Host) -> None:
        now, frame = model.estimate, model.scan.frame
        self.object_pull, self.object_weight = np.zeros_like(now.object), np.zeros(now.object.shape)
        self.probe_pull, self.probe_weight = np.zeros_like(now.probe), np.zeros(frame)
        self.background_pull, self.background_weight = np.zeros((2, *frame))
        self.position_pull, self.stiffness = np.zeros((2, len(views), 2))
        self.flux_ratio = np.zeros(len(views))
        for number, view in enumerate(views):
            self._add(model, number, view, unit, bordered)

    def _add(self, model: Model, number: int, view: int, unit: float, bordered: Host) -> None:
        now, valid, patch = model.estimate, model.scan.valid_pixels(view), model.patch(view)
        probe, waves, x = model.probe(view), model.waves(view), now.object[patch]
        a = np.sqrt(intensity(waves) + now.background + DARK * unit**2)
        q = valid * (model.scan.measured(view) / a - 1)
        change = model.from_detector(q * waves, view)
        pull, weight = np.sum(probe.conj() * change, axis=0), intensity(probe)
        self.object_pull[patch] += pull
        self.object_weight[patch] += weight
        self.probe_pull += now.flux[view] ** 0.5 * shifted(x.conj() * change, -model.fractions[view])
        self.probe_weight += now.flux[view] * np.abs(x) ** 2
        self.background_pull += q
        self.background_weight += a**-2
        self.flux_ratio[number] = np.sum(q * intensity(waves)) / (np.sum(valid * intensity(waves)) or 1)
        rows, columns = patch
        for axis, slope in enumerate(
            np.gradient(bordered[rows.start : rows.stop + 2, columns.start : columns.stop + 2])
        ):
            self.position_pull[number, axis] = np.vdot(slope[1:-1, 1:-1], pull).real
            self.stiffness[number, axis] = np.sum(weight * np.abs(slope[1:-1, 1:-1]) ** 2)


@dataclass
class _PlainDescent:
    refine: tuple[Refinable, ...]
    unit: float
    bordered: Host  # the object, with the border that the solver keeps around it
    views: Host
    pace: Pace

    def __post_init__(self) -> None:
        self._velocities: dict[str, Host] = {}

    def _pushed(self, name: str, step: Host, momentum: float) -> Host:
        self._velocities[name] = momentum * self._velocities.get(name, 0.0) + step
        return step + momentum * self._velocities[name]

    def update(self, model: Model) -> Estimate:
        (x, probe, positions, background, flux), pace = (array.copy() for array in model.estimate), self.pace
        self.bordered[1:-1, 1:-1] = x
        sums = _Sums(model, self.views, self.unit, self.bordered)
        step = sums.object_pull / (sums.object_weight + DIM * sums.object_weight.max() + DARK * self.unit**2)
        x += self._pushed("object", pace.object * step, pace.momentum)
        if "probe" in self.refine:
            step = sums.probe_pull / (sums.probe_weight + DIM * sums.probe_weight.max() + DARK)
            probe += self._pushed("probe", pace.probe * step, pace.momentum)
        if "positions" in self.refine:
            least = FEATURELESS * sums.stiffness.mean() + LEAST_STIFFNESS * self.unit**2 * background.size
            step = np.clip(pace.positions * sums.position_pull / (sums.stiffness + least), -LONGEST_MOVE, LONGEST_MOVE)
            positions[self.views] += self._pushed("positions", step, pace.drift)
        if "flux" in self.refine:
            flux[self.views] *= (1 + pace.flux * np.minimum(sums.flux_ratio, 1)) ** 2
        if "background" in self.refine:
            background = np.maximum(background + pace.background * 2 * sums.background_pull / sums.background_weight, 0)
        return Estimate(x, probe, positions, background, flux)
