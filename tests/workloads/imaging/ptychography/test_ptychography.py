import re

import numpy as np
import pytest
from helpers import ROOT, cpu_backend, run_checked
from scans import DETECTOR, GEOMETRY, JOULES, measure

from backends.cupy_backend import CuPyBackend
from workloads import Arrows, Conflict, Scaled
from workloads.imaging import Ptychography, models
from workloads.imaging.ptychography.diagnosis import Fit, warnings
from workloads.imaging.ptychography.geometry import ORIENTATIONS

CLEAN = measure(frame=(24, 32))
SMALL = {"image_shape": 48, "scans": 20, "kernel": "reference"}
PETRA = ROOT.parent / "shared" / "data" / "PETRAIII_P25_Near_Field_Ptycho.cxi"


def solved(**fields):
    workload, backend = Ptychography(**{"kernel": "reference", "iterations": 30} | fields), cpu_backend(threads=1)
    outputs, trial = run_checked(workload, backend)
    return outputs, workload.metrics(outputs, trial, backend, {"solve": 1}), workload.images(outputs, trial)


@pytest.fixture
def no_orientation_trials(monkeypatch):
    """They take most of the time of a test whose fit is poor, so tests of other matters go without."""
    monkeypatch.setattr("workloads.imaging.ptychography.diagnosis.LEAST_VIEWS", 1000)


def warned(metrics):
    return {name: text for name, text in metrics.items() if name.startswith("warning")}


def test_the_released_import_path():
    assert models.Ptychography is Ptychography


@pytest.mark.parametrize(("unit", "name"), [(1, "metres"), (1e3, "millimetres"), (1e6, "micrometres"), (1e9, "nanom")])
def test_lengths_are_converted_or_refused(tmp_path, unit, name):
    lengths = (CLEAN.scan * CLEAN.pixel - 3e-5) * unit
    if unit != 1e6:  # a pixel is a sixth of a micrometre, so those could be the pixels of a fine scan
        with pytest.raises(ValueError, match="units may be metres"):
            Ptychography(input=CLEAN.npz(tmp_path / "a.npz", scan=lengths))
    for known in (GEOMETRY, GEOMETRY | {"wavelength": None, "energy": JOULES}, {"object_pixel_size": CLEAN.pixel}):
        workload = Ptychography(input=CLEAN.npz(tmp_path / "b.npz", scan=None, positions=lengths, **known))
        assert any(f"as {name}" in note for note in workload.notes())
        assert np.allclose(workload.scan(None).positions, CLEAN.scan)


def test_units_that_are_equally_likely_must_be_chosen(tmp_path):
    file = CLEAN.npz(tmp_path / "a.npz", scan=CLEAN.scan * 0.9, object_pixel_size=0.9e-6)
    with pytest.raises(ValueError, match=r"could be (pixels or micrometres|micrometres or pixels)"):
        Ptychography(input=file)
    assert np.allclose(Ptychography(input=file, scan_unit="um").scan(None).positions, CLEAN.scan)
    assert np.allclose(Ptychography(input=file, scan_unit="pixel").scan(None).positions, CLEAN.scan * 0.9)


@pytest.mark.parametrize("orientation", ["flip_both", "swap_flip_rows"])
def test_the_orientation_that_is_named_mends_the_scan(tmp_path, orientation):
    lengths = CLEAN.scan * CLEAN.pixel @ ORIENTATIONS[orientation].T
    file = CLEAN.npz(tmp_path / "turned.npz", scan=lengths, **GEOMETRY)
    applied = "flip_columns" if orientation == "swap_flip_rows" else "as_given"
    _, metrics, _ = solved(input=file, scan_orientation=applied, iterations=10)
    assert re.search(r"scan_orientation=(\w+)", metrics["warning_orientation"])[1] == orientation
    assert np.allclose(Ptychography(input=file, scan_orientation=orientation).scan(None).positions, CLEAN.scan)


def test_a_dim_scan_gets_its_orientation_named_below_the_floor(tmp_path):
    dim = measure(frame=(24, 32), brightness=8)
    _, metrics, _ = solved(input=dim.npz(tmp_path / "dim.npz", scan=dim.scan[:, ::-1]), iterations=10)
    assert metrics["residual"][-1] < metrics["residual_floor"]
    assert "scan_orientation=swap." in metrics["warning_orientation"]


def test_a_clean_scan_reaches_its_floor_without_a_warning(tmp_path):
    outputs, metrics, images = solved(input=CLEAN.cxi(tmp_path / "scan.cxi"), noise_variance=0.1, damping="auto")
    assert metrics["residual_floor"] == pytest.approx(np.sqrt(0.25 * CLEAN.data.size / CLEAN.data.sum()))
    assert metrics["residual"][-1] < metrics["residual_floor"]
    assert not warned(metrics)
    assert np.array_equal(outputs["positions"], CLEAN.scan)
    assert outputs["probe"].shape == (1, 24, 32)
    assert images["recovered"].pixel_size == pytest.approx(tuple(CLEAN.pixel))


def test_the_object_is_recovered_from_a_flawed_scan(tmp_path, no_orientation_trials):
    flawed = measure(frame=(32, 40), brightness=300, errors=1)
    flawed.data[:, 9], flawed.data[20] = 2**32 - 1, 0
    file = flawed.npz(tmp_path / "flawed.npz", probe=None, truth=flawed.truth, **GEOMETRY)
    outputs, metrics, images = solved(input=file, refine="positions", iterations=80)
    assert metrics["nmse"] < 0.01
    assert outputs["positions"].shape == (47, 2)
    assert isinstance(images["probe"], Scaled)
    assert isinstance(images["positions"], Arrows)


@pytest.mark.parametrize(
    "fields",
    [
        {"refine": ["probe"]},
        {"refine": ["positions", "flux", "background"]},
        {"probe_modes": 2},
        {"propagation": "near", "refine": ["positions"]},
    ],
    ids=str,
)
def test_refinement_finds_what_a_generated_scan_has_wrong(fields):
    _, metrics, _ = solved(**SMALL, **fields, iterations=40)
    assert metrics["nmse"] < 0.01
    assert metrics["residual"][-1] < 3 * metrics["residual_floor"]


def test_both_solvers_get_the_same_generated_problem():
    problem = Ptychography(**SMALL).problem(np.random.default_rng(0))
    scan = Ptychography(**SMALL, solver="refining").scan(np.random.default_rng(0))
    assert np.allclose(scan.amplitudes, problem.amplitudes, atol=1e-6)


@pytest.mark.parametrize(
    ("residuals", "words"),
    [([0.127, 0.1, 0.784], "rose from 0.1 to 0.784"), ([0.4, 0.33], "far above"), ([0.4, 0.05, 0.08], None)],
)
def test_a_rising_or_high_residual_is_a_warning(residuals, words):
    found = warnings(Fit(residuals, 0.094, ()), None, None)
    assert words in found["warning_residual"] if words else not found


@pytest.mark.parametrize(
    ("fields", "error", "cause"),
    [
        ({"refine": ["prob"]}, ValueError, "from probe, positions, background, flux; got prob"),
        ({"probe_modes": 0}, ValueError, "at least 1"),
        ({"focus_distance": 0}, ValueError, "positive"),
        ({"solver": "ep", "refine": "probe, flux"}, Conflict, "cannot refine probe, flux"),
        ({"solver": "ep", "propagation": "near"}, Conflict, "near field"),
    ],
)
def test_bad_fields_are_refused(fields, error, cause):
    with pytest.raises(error, match=cause):
        Ptychography(**fields)


def test_a_files_probe_modes(tmp_path):
    file = CLEAN.npz(tmp_path / "modes.npz", probe=np.stack([CLEAN.probe, 0.1 * CLEAN.probe.conj()])[None], i0=1)
    assert Ptychography(input=file).probe_modes == 2
    assert "Did not use 'i0'" in Ptychography(input=file).notes()[-1]
    for modes, note in ((1, "first 1 of the 2"), (3, "only 2 of 3")):
        workload = Ptychography(input=file, probe_modes=modes)
        assert any(note in text for text in workload.notes())
        assert len(workload.scan(None).probe) == min(modes, 2)
    with pytest.raises(Conflict, match="needs the geometry"):
        Ptychography(input=file, propagation="near")


def test_only_the_tuned_refining_solver_skips_a_gpu():
    assert "kernel=reference" in Ptychography(refine=["probe"]).unsupported(CuPyBackend())
    assert Ptychography(refine=["probe"], kernel="reference").unsupported(CuPyBackend()) is None
    assert Ptychography(damping="auto").unsupported(CuPyBackend()) is None


@pytest.mark.slow
def test_a_study_of_a_cxi_file_shows_the_residual_and_what_was_left_out(shell, call):
    spoilt = measure()
    spoilt.data[20] = 0
    spoilt.cxi(shell.folder / "scan.cxi")
    fields = ("input=scan.cxi", "refine=[probe,positions]", "iterations=3", "kernel=reference", "credit='A. N. Other'")
    options = ("backend.threads=1", "measure=once", "tracking.enabled=false", "plots=false", "hydra.run.dir=study")
    text = call("workload=ptychography", *(f"workload.{field}" for field in fields), *options)
    assert re.search(r"residual\W+residual_floor", text)
    assert "Left out frame 20" in text
    assert "Data: A. N. Other" in (shell.folder / "study" / "report.html").read_text()
    (case,) = shell.results()["cases"]
    assert {"recovered phase", "probe amplitude", "positions"} <= {picture["name"] for picture in case["pictures"]}


@pytest.mark.skipif(not PETRA.exists(), reason="DESY's near-field data is not beside the checkout")
def test_the_measured_near_field_scan_is_read_as_it_is():
    scan = Ptychography(input=str(PETRA), propagation="near", focus_distance=3.65e-3).scan(None)
    assert (scan.views, scan.shape, np.count_nonzero(~scan.valid)) == (200, (207, 213), 5)
    assert scan.near_field.pixel == pytest.approx((55e-6 * 3.65e-3 / 1.12365,) * 2)
    with pytest.raises(ValueError, match="focus_distance"):
        Ptychography(input=str(PETRA), propagation="near")


def test_an_inverted_mask_is_a_warning(tmp_path, no_orientation_trials):
    bad = np.zeros((24, 32), bool)
    bad[10, 17] = bad[4, 20] = bad[20, 11] = True
    _, metrics, _ = solved(input=CLEAN.cxi(tmp_path / "a.cxi", {f"{DETECTOR}/mask": 1 * ~bad}), iterations=2)
    assert "hides 99.6% of the pixels, so it may be inverted" in metrics["warning_mask"]
    assert not warned(solved(input=CLEAN.npz(tmp_path / "b.npz", mask=bad))[1])


def turned_file(path, degrees, mirror=1):
    """Its positions must be turned anticlockwise by `degrees`, after a flip of the columns if `mirror` is -1."""
    rows, columns = (CLEAN.scan * CLEAN.pixel).T
    drawn = (columns - 1j * rows) * np.exp(-1j * np.radians(degrees))
    return CLEAN.npz(path, scan=np.stack([-drawn.imag, mirror * drawn.real], axis=1), **GEOMETRY)


@pytest.mark.parametrize(("degrees", "mirror", "applied"), [(30, 1, 0), (-12, 1, 20), (40, -1, 10)])
def test_the_angle_that_is_named_mends_a_turned_scan(tmp_path, degrees, mirror, applied):
    file = turned_file(tmp_path / "turned.npz", degrees, mirror)
    orientation = "as_given" if mirror == 1 else "flip_columns"
    mended = Ptychography(input=file, scan_orientation=orientation, scan_rotation=degrees)
    assert np.allclose(mended.scan(None).positions, CLEAN.scan)
    _, metrics, _ = solved(input=file, scan_rotation=applied, iterations=10)
    advice = dict(re.findall(r"workload\.(\w+)=(-?\w+)", metrics["warning_orientation"]))
    advised = Ptychography(input=file, **advice | {"scan_rotation": float(advice["scan_rotation"])})
    assert np.abs(advised.scan(None).positions - CLEAN.scan).max() < 1.5


def test_fields_that_lead_to_the_same_work_resolve_alike(tmp_path):
    with_probe, without = CLEAN.npz(tmp_path / "a.npz"), CLEAN.npz(tmp_path / "b.npz", probe=None)
    spelt_out = {"refine": "probe", "solver": "refining", "scan_unit": "pixel", "zero_frequency": "center"}
    assert Ptychography(input=without).resolved() == Ptychography(input=without, **spelt_out).resolved()
    assert Ptychography(input=without, damping=0.5).resolved()["damping"] == Ptychography.damping
    assert Ptychography(input=with_probe).resolved() == Ptychography(input=with_probe, solver="ep").resolved()
    assert Ptychography(input=with_probe).resolved()["refine"] == []
    assert "damping" not in Ptychography(input=with_probe).resolved()
