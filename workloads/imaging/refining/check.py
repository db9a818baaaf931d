"""The check: the outputs' fit, and two of the solver's updates, against plain float64 NumPy.

A whole solve cannot be compared, since rounding errors grow along its path. So the outputs must be what the solver
reached, and fit each view as it says; and near them, its updates must be those of the equations in solver.py.
"""

from typing import NamedTuple

import numpy as np

from workloads.base import Host, expect_small
from workloads.imaging.problem import complex_normal
from workloads.imaging.refining.alignment import normalised
from workloads.imaging.refining.model import Model, energies, intensity, shifted
from workloads.imaging.refining.scan import Estimate, Refinable
from workloads.imaging.refining.schedule import STEP_SIZES
from workloads.imaging.refining.solver import BRIGHT, FEATURELESS, LEAST_STIFFNESS, LONGEST_MOVE, RefiningSolver
from workloads.imaging.refining.state import DARK, DIM

FIT_TOLERANCE = {"float32": 2e-5, "float64": 2e-6}  # the solver's amplitudes are at least √DARK
UPDATE_TOLERANCE = {"float32": 1e-3, "float64": 1e-8}
SAMPLED_VIEWS = 12
DISTURBANCE = 0.2  # at a perfect fit, an update would be nothing but rounding errors
LEAST_UPDATE = 0.01  # of an unknown's size, or of a pixel: a smaller update is judged as one of this size


def _norm(array: Host) -> float:
    return float(np.linalg.norm(_widened(array)))


def _widened(array: Host) -> Host:
    return np.asarray(array, np.result_type(array, float))


def check_fit(outputs: Model, start: Estimate, reached: Estimate, solver: RefiningSolver) -> float:
    tolerance = FIT_TOLERANCE[solver.state.dtype]
    held = normalised(reached, start, solver.state.refine)
    for name, given, own in zip(Estimate._fields, outputs.estimate, held, strict=True):
        if given.shape != own.shape:
            raise AssertionError(f"the output {name} has the shape {given.shape}, not {own.shape}")
        expect_small(f"the output {name} against the solver's own", _norm(given - own) / (_norm(own) or 1), tolerance)
    claimed = np.sqrt(solver.misfits(reached))
    true = np.sqrt(outputs.misfits())
    measured = energies(outputs.scan)
    scale = np.sqrt(measured + measured.mean()) + true
    return expect_small("the views' residuals", np.max(np.abs(claimed - true) / scale), tolerance)


def check_updates(outputs: Model, solver: RefiningSolver, rng: np.random.Generator) -> float:
    """Check two updates, of which the second has momentum. Each starts from the solver's own estimate before it."""
    state = solver.state
    scan = outputs.scan
    errors = []
    views = rng.permutation(scan.views)[:SAMPLED_VIEWS]
    state.load(_disturbed(outputs.estimate, state.refine, state.unit, rng))
    plain = _PlainDescent(state.estimate().object, state.refine, state.unit)
    for _ in range(2):
        before = Estimate._make(map(_widened, state.estimate()))
        expected = plain.update(Model(scan, before), views)
        solver.update(views, STEP_SIZES)
        for name, old, new, right in zip(Estimate._fields, before, state.estimate(), expected, strict=True):
            size = 1 if name == "positions" else _norm(old) or 1
            scale = _norm(right - old) + LEAST_UPDATE * size
            error = _norm(new - right) / scale
            errors.append(expect_small(f"an update of the {name}", error, UPDATE_TOLERANCE[state.dtype]))
    return max(errors)


def _disturbed(estimate: Estimate, refine: tuple[Refinable, ...], unit: float, rng: np.random.Generator) -> Estimate:
    """The estimate with noise added. That also lights every pixel of the detector, so that its phase is defined."""
    x, probe = (
        array + DISTURBANCE * _norm(array) / array.size**0.5 * complex_normal(rng, array.shape)
        for array in (estimate.object, estimate.probe)
    )
    background = estimate.background
    if "background" in refine:
        background = background + (DISTURBANCE * unit) ** 2
    return estimate._replace(object=x, probe=probe, background=background)


class _BatchSums(NamedTuple):
    """The pulls and the weights of a batch, in the shapes of the unknowns."""

    pulls: Estimate
    weights: Estimate


class _PlainDescent:
    """The updates of solver.py, written a second time. Its constants are in `unit`, the data's root mean square."""

    def __init__(self, x: Host, refine: tuple[Refinable, ...], unit: float) -> None:
        self._refine = refine
        self._unit = unit
        self._bordered = np.pad(_widened(x), 1, mode="edge")  # the border keeps its first values
        self._velocities: dict[str, Host] = {}

    def _add_view(self, model: Model, view: int, sums: _BatchSums) -> None:
        pulls, weights = sums
        valid = model.scan.valid_pixels(view)
        rows, columns = model.patch(view)
        probe = model.probe(view)
        waves = model.waves(view)
        x = model.estimate.object[rows, columns]
        a = np.sqrt(intensity(waves) + model.estimate.background + DARK * self._unit**2)
        q = valid * (model.scan.measured(view) / a - 1)
        change = model.from_detector(q * waves, view)
        flux = model.estimate.flux[view]
        pull = np.sum(probe.conj() * change, axis=0)
        pulls.object[rows, columns] += pull
        weights.object[rows, columns] += intensity(probe)
        pulls.probe[...] += flux**0.5 * shifted(x.conj() * change, -model.fractions[view])
        weights.probe[...] += flux * np.abs(x) ** 2
        pulls.background[...] += 2 * q
        bright = BRIGHT if model.scan.near_field is None else 0
        weights.background[...] += a**-2 + bright / self._unit**2
        pulls.flux[view] = np.sum(q * intensity(waves))
        weights.flux[view] = np.sum(valid * intensity(waves))
        around = self._bordered[rows.start : rows.stop + 2, columns.start : columns.stop + 2]
        for axis, slopes in enumerate(np.gradient(around)):
            pulls.positions[view, axis] = np.vdot(slopes[1:-1, 1:-1], pull).real
            weights.positions[view, axis] = np.sum(intensity(probe * slopes[1:-1, 1:-1]))

    def _with_momentum(self, name: str, step: Host, momentum: float = STEP_SIZES.momentum) -> Host:
        """The change of an unknown, which is zero unless it is refined."""
        self._velocities[name] = momentum * self._velocities.get(name, 0.0) + step
        if name != "object" and name not in self._refine:
            return np.zeros_like(step)
        return step + momentum * self._velocities[name]

    def update(self, model: Model, views: Host) -> Estimate:
        old = model.estimate
        unit = self._unit
        self._bordered[1:-1, 1:-1] = old.object
        pulls = Estimate._make(np.zeros_like(array) for array in old)
        weights = Estimate._make(np.zeros(array.shape) for array in old)
        for view in views:
            self._add_view(model, view, _BatchSums(pulls, weights))

        step = pulls.object / (weights.object + DIM * weights.object.max() + DARK * unit**2)
        x = old.object + self._with_momentum("object", STEP_SIZES.object * step)
        step = pulls.probe / (weights.probe + DIM * weights.probe.max() + DARK)
        probe = old.probe + self._with_momentum("probe", STEP_SIZES.probe * step)
        least = FEATURELESS * weights.positions[views].mean() + LEAST_STIFFNESS * unit**2 * old.background.size
        step = np.clip(
            STEP_SIZES.positions * pulls.positions / (weights.positions + least), -LONGEST_MOVE, LONGEST_MOVE
        )
        positions = old.positions + self._with_momentum("positions", step, STEP_SIZES.drift)
        step = pulls.background / weights.background
        background = np.maximum(old.background + self._with_momentum("background", STEP_SIZES.background * step), 0)
        self._velocities["background"] *= background > 0
        step = np.clip(pulls.flux / np.where(weights.flux > 0, weights.flux, 1), -1, 1)
        flux = old.flux * np.exp(2 * self._with_momentum("flux", STEP_SIZES.flux * step, momentum=0))
        return Estimate(x, probe, positions, background, flux)
