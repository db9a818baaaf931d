"""The refining solver's check catches spoilt outputs and planted faults, and lets every right solve pass."""

from dataclasses import replace

import numpy as np
import pytest
from generated_scans import EVERYTHING, generated, solved
from helpers import cpu_backend
from hypothesis import given, settings
from hypothesis import strategies as st

from workloads.imaging.refining import Scan, alignment, reference, state, trial
from workloads.imaging.refining.reference import ReferenceDescent
from workloads.imaging.refining.solver import RefiningSolver
from workloads.imaging.refining.state import RefiningState

SMALL = {"frame": (12, 17), "grid": (3, 4), "error": 0.4, "known": True}


def check(scan, **options):
    solve, outputs = solved(scan, cpu_backend(), **options)
    return solve.check(outputs)["check_error"]


@settings(max_examples=40)
@given(
    frame=st.sampled_from([(8, 8), (9, 19), (34, 11)]),
    grid=st.sampled_from([(1, 1), (1, 3), (3, 5)]),
    near=st.booleans(),
    known=st.booleans(),
    mask=st.sampled_from(["none", "one", "each"]),
    places=st.sampled_from(["whole", "fractional", "outside"]),
    refine=st.sets(st.sampled_from(EVERYTHING)).map(sorted).map(tuple),
    probe_modes=st.sampled_from([1, 3]),
    iterations=st.sampled_from([1, 2, 9]),
    precision=st.sampled_from([("tuned", "float32"), ("reference", "float32"), ("reference", "float64")]),
)
def test_a_right_solve_passes(frame, grid, near, known, mask, places, precision, **options):
    scan, _ = generated(frame, grid, near=near, known=known)
    if mask != "one":
        scan.amplitudes = np.nan_to_num(scan.amplitudes)
        scan.valid = None if mask == "none" else np.random.default_rng(0).random(scan.amplitudes.shape) < 0.9
    scan.positions = {"whole": np.rint(scan.positions), "fractional": scan.positions}.get(places, scan.positions - 7)
    assert check(scan, kernel=precision[0], dtype=precision[1], **options) < 1e-3


def test_the_tuned_kernels_pass_in_float64():
    assert check(generated(near=True, **SMALL)[0], refine=EVERYTHING, probe_modes=2, dtype="float64") < 1e-6


@pytest.mark.parametrize("kernel", ["tuned", "reference"])
def test_a_flat_probe_on_a_blank_object_passes(kernel):
    """All frequencies but one are dark, and a view is masked whole."""
    valid = np.ones((3, 15, 21), bool) & np.array([True, True, False])[:, None, None]
    amplitudes = np.random.default_rng(0).random(valid.shape)
    scan = Scan(amplitudes, np.array([[0.0, 0], [3, 4], [1, 1]]), (18, 25), valid, np.ones((15, 21)))
    assert check(scan, iterations=2, refine=EVERYTHING, kernel=kernel) < 1e-3


@pytest.fixture(scope="module")
def right():
    return solved(generated(**SMALL)[0], cpu_backend(), 12, refine=EVERYTHING, probe_modes=2)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", ["object", *EVERYTHING])
@pytest.mark.parametrize(
    "spoil",
    [lambda a: a * 1.001, lambda a: a * np.nan, lambda a: a[::-1], lambda a: a[:-1], np.zeros_like],
    ids=["a thousandth more", "NaN", "reversed", "cut", "zero"],
)
def test_a_spoilt_output_is_caught(right, name, spoil):
    solve, outputs = right
    solve.check(outputs)
    with pytest.raises(AssertionError, match=f"the output {name}"):
        solve.check(outputs | {name: spoil(outputs[name])})


def after(change):
    return lambda function: lambda *arguments: change(function(*arguments))


def with_pace(**factors):
    def wrap(update):
        def faulty(solver, views, sizes):
            return update(solver, views, sizes._replace(**{k: v * getattr(sizes, k) for k, v in factors.items()}))

        return faulty

    return wrap


FAULTS = {
    "shifts the wrong way": (RefiningState, "place", after(lambda at: at._replace(down=at.down.conj())), "residuals"),
    "no flux": (RefiningState, "place", after(lambda at: at._replace(brightness=at.brightness**0)), "residuals"),
    "propagates backwards": (state, "angular_spectrum", after(np.conj), "residuals"),
    "no mask": (RefiningState, "_set_data", lambda f: lambda self, scan: f(self, unmasked(scan)), "residuals"),
    "stale sums": (RefiningState, "clear_sums", lambda f: lambda self: None, "update"),
    "no descent": (ReferenceDescent, "descend", lambda f: lambda *arguments: None, "update of the object"),
    "no momentum": (RefiningSolver, "update", with_pace(momentum=0), "update of the object"),
    "short probe steps": (RefiningSolver, "update", with_pace(probe=0.98), "update of the probe"),
    "short position steps": (RefiningSolver, "update", with_pace(positions=0.98), "update of the positions"),
    "short background steps": (RefiningSolver, "update", with_pace(background=0.98), "update of the background"),
    "short flux steps": (RefiningSolver, "update", with_pace(flux=0.9), "update of the flux"),
    "another damping": (reference, "DIM", lambda dim: 2 * dim, "update of the object"),
    "one iteration less": (trial, "Schedule", lambda make: lambda n, batches: make(n - 1, batches), "visit"),
}


def unmasked(scan):
    return replace(scan, amplitudes=np.nan_to_num(scan.amplitudes), valid=None)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(monkeypatch, fault):
    owner, name, wrap, reason = FAULTS[fault]
    monkeypatch.setattr(owner, name, wrap(getattr(owner, name)))
    with pytest.raises(AssertionError, match=reason):
        check(generated(near=True, flux=0.2, **SMALL)[0], iterations=8, refine=EVERYTHING, kernel="reference")


def test_a_normalisation_that_changes_the_fit_is_caught(monkeypatch):
    faulty = after(lambda estimate: estimate._replace(object=estimate.object * 1.01))(alignment.normalised)
    for module in ("trial", "check"):
        monkeypatch.setattr(f"workloads.imaging.refining.{module}.normalised", faulty)
    with pytest.raises(AssertionError, match="residuals"):
        check(generated(**SMALL)[0], refine=EVERYTHING)
