"""The refining solver as a workload's trial, with its check and metrics."""

import math
from collections.abc import Mapping

import numpy as np

from backends import Backend, Unavailable
from workloads.base import Host, Metrics, Outputs, Phase
from workloads.imaging.refining.alignment import aligned, levelled, normalised
from workloads.imaging.refining.check import check_fit, check_updates
from workloads.imaging.refining.model import Model, energies
from workloads.imaging.refining.previews import first_probe
from workloads.imaging.refining.scan import Estimate, RefiningOptions, Scan
from workloads.imaging.refining.schedule import Schedule
from workloads.imaging.refining.solver import RefiningSolver, unsupported
from workloads.imaging.refining.start import first_estimate


class RefiningTrial:
    """Recovers the object `x` of a scan, and whatever `options.refine` names, by minimising

        Σ (√(Σ_m |D(√f · P_m(· − r) · x)|² + B) − y)²

    over the valid pixels of all views. `P_m` are the probe's modes, `r` and `f` a view's position and flux, `B` the
    background, and `D` carries a wave to the detector. solver.py has the method.

    Args:
        scan: The data, and what is known of the rest.
        options: What is refined, and how.
        backend: An opened backend.
        rng: Draws the order of the views, which is the same in every call.

    Example:
        >>> from backends.numpy_backend import NumpyBackend
        >>> from workloads.base import untimed
        >>> rng = np.random.default_rng(0)
        >>> scan = Scan(rng.random((9, 8, 12)), rng.uniform(0, 4, (9, 2)), shape=(12, 16))
        >>> options = RefiningOptions(iterations=3, probe_modes=2, kernel="reference")
        >>> RefiningTrial(scan, options, NumpyBackend().open(), rng)(untimed)["probe"].shape
        (2, 8, 12)
    """

    def __init__(self, scan: Scan, options: RefiningOptions, backend: Backend, rng: np.random.Generator) -> None:
        reason = unsupported(options.kernel, backend)
        if reason:
            raise Unavailable(reason)
        self.scan = scan
        self.options = options.settled(scan)
        self._seed = int(rng.integers(2**63))
        self.start = first_estimate(scan, first_probe(scan, options.kernel, backend), self.options.probe_modes)
        self.solver = RefiningSolver(scan, self.options, backend, self._seed)
        self._reached = self.start
        self._residuals = [math.nan]
        self._visits = np.zeros(scan.views, int)

    def __call__(self, phase: Phase) -> dict[str, Host]:
        self._residuals = []
        refine = self.options.refine
        with phase("solve"):
            schedule = Schedule(self.options.iterations, self.solver.batches)
            self._reached = self.solver.solve(self.start, schedule, self._residuals.append)
            outputs = normalised(self._reached, self.start, refine)._asdict()
        self._visits = self.solver.visits.copy()
        for name in ("background", "flux"):
            if name not in refine:
                del outputs[name]
        return outputs

    def _model(self, outputs: Outputs) -> Model:
        arrays = self.start._asdict() | dict(outputs)
        return Model(self.scan, Estimate(*(arrays[name] for name in Estimate._fields)))

    def check(self, outputs: Outputs) -> Metrics:
        """`outputs` are those of the latest call."""
        if (self._visits != self.options.iterations).any():
            raise AssertionError(f"the solver did not visit each view {self.options.iterations} times")
        model = self._model(outputs)
        rng = np.random.default_rng(self._seed)
        fit_error = check_fit(model, self.start, self._reached, self.solver)
        update_error = check_updates(model, self.solver, rng)
        return {"check_error": max(fit_error, update_error)}

    def metrics(self, outputs: Outputs, timings: Mapping[str, float]) -> Metrics:
        """The residual's ends score the start and `outputs`. The points between were taken during the iterations."""
        scan = self.scan
        energy = energies(self.scan).sum()
        first = math.sqrt(self.solver.misfits(self.start).sum() / energy)
        last = math.sqrt(self._model(outputs).misfits().sum() / energy)
        pixels = sum(np.count_nonzero(scan.valid_pixels(view)) for view in range(scan.views))
        return {
            "residual": [first, *self._residuals[:-1], last],
            "residual_floor": math.sqrt(scan.noise_variance * pixels / energy),
            **({} if scan.truth is None else {"nmse": self._nmse(outputs, scan.truth)}),
            "time_per_iteration_s": timings["solve"] / self.options.iterations,
            "fft_share": self._fft_share(),
        }

    def _fft_share(self) -> float:
        """The FFTs' share of the time of one iteration."""
        backend = self.solver.state.backend
        with backend.breakdown() as seconds, backend.operation("iteration"):
            self.solver.solve(self.start, Schedule(1, self.solver.batches, cooling=False), lambda residual: None)
        return seconds["fft"] / seconds["iteration"]

    def _nmse(self, outputs: Outputs, truth: Host) -> float | None:
        region = self.region(outputs)
        whole = float(np.sum(np.abs(truth[region]) ** 2, dtype=float))
        return float(np.sum(np.abs(self.aligned(outputs) - truth)[region] ** 2)) / whole if whole else None

    def region(self, outputs: Outputs) -> Host:
        """The pixels of the object that the data determine."""
        return self._model(outputs).region()

    def aligned(self, outputs: Outputs) -> Host:
        """The object as near to the truth as its ambiguities allow, or without one at a mean phase of 0."""
        x = outputs["object"]
        region = self.region(outputs)
        refine = self.options.refine
        if self.scan.truth is None or not np.isfinite(x).all() or not region.any():
            return levelled(x, region)
        may_shift = "probe" in refine or "positions" in refine
        return aligned(x, self.scan.truth, region, ramp="probe" in refine, shift=may_shift)
