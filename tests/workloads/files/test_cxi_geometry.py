"""What a CXI file says of its detector, source and sample gives the right scan, or a refusal that names the field."""

import h5py
import numpy as np
import pytest
from helpers import assert_close, cpu_backend
from hypothesis import given, settings
from hypothesis import strategies as st
from scans import DATA, DETECTOR, DETECTOR_PIXEL, DISTANCE, JOULES, SOURCE, TRANSLATION, WAVELENGTH, measure
from scipy.spatial.transform import Rotation

from workloads import run_once
from workloads.files.cxi import CxiFile
from workloads.imaging import Ptychography

CLEAN = measure(frame=(24, 32))
FRAME = np.array([24, 32])
BASIS = DETECTOR_PIXEL * np.array([[0, -1, 0], [-1, 0, 0]])
MOVES = -(CLEAN.scan * CLEAN.pixel) @ BASIS / DETECTOR_PIXEL
CORNER, BASIS_VECTORS = f"{DETECTOR}/corner_position", f"{DETECTOR}/basis_vectors"
NO_SIZES = {f"{DETECTOR}/x_pixel_size": None, f"{DETECTOR}/y_pixel_size": None}


def corner_for(offset=(0, 0), basis=BASIS, hit=(0, 0, DISTANCE)):
    """The light meets the detector at `hit`, in the pixel that lies `offset` from the middle one."""
    return np.array(hit) - (FRAME // 2 + offset + 0.5) @ basis


def reconstruct(file):
    workload = Ptychography(input=file, iterations=4, kernel="reference", dtype="float64")
    return run_once(workload, cpu_backend(threads=1))["object"]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return reconstruct(CLEAN.npz(tmp_path_factory.mktemp("plain") / "scan.npz"))


@settings(max_examples=60)
@given(
    offset=st.just((0, 0)) | st.tuples(st.integers(-6, 6), st.integers(-6, 6)),
    spin=st.sampled_from([0, 0, 17, 90, 180]),
    tilt=st.sampled_from([0, 0, 25]),
    arm=st.sampled_from([0, 0, 0, 40]),
    detector=st.sampled_from(["instrument_1/detector_1", "instrument_1/detector_2", "instrument_2/detector_1"]),
    light=st.sampled_from([{f"{SOURCE}/wavelength": WAVELENGTH}, {"entry_1/sample_1/beam_1/incident_energy": JOULES}]),
    states_distance=st.booleans(),
    for_each_frame=st.booleans(),
    raster=st.booleans(),
    changing=st.sampled_from([None, None, None, "basis_vectors", "corner_position"]),
)
def test_each_way_to_write_a_scan_gives_its_object_or_names_the_field(tmp_path_factory, expected, **way):
    # The whole set-up is spun about the beam and swung on an arm. A tilted detector has longer pixels to make up.
    offset = (0, 0) if way["arm"] else way["offset"]
    whole = Rotation.from_euler("zy", [way["spin"], way["arm"]], degrees=True)
    tilted = BASIS + np.array([[0, 0, DETECTOR_PIXEL * np.tan(np.radians(way["tilt"]))], [0, 0, 0]])
    corner = corner_for(offset, tilted) + (0.5 * tilted.sum(axis=0) if way["arm"] else 0)
    geometry = {"basis_vectors": whole.apply(tilted), "corner_position": whole.apply(corner)}
    if way["states_distance"]:
        geometry["distance"] = np.array(DISTANCE * np.cos(np.radians(way["tilt"])))
    if way["for_each_frame"] or way["changing"]:
        geometry = {key: np.stack([value] * 48) for key, value in geometry.items()}
    if way["changing"]:
        geometry[way["changing"]][24:] *= 1.5
    leading = (6, 8) if way["raster"] else (48,)
    geometry["data"] = np.roll(CLEAN.data, offset, axis=(1, 2)).reshape(*leading, *FRAME)
    # The first detector has other frames and another distance, unless it is the one that recorded the scan.
    content = {DATA: CLEAN.data[::-1], f"{DETECTOR}/distance": 0.5}
    if way["detector"] in DETECTOR:
        content = {f"{DETECTOR}/distance": None}
    content |= {f"entry_1/{way['detector']}/{key}": value for key, value in geometry.items()}
    content |= {"entry_1/data_1/data": h5py.SoftLink(f"/entry_1/{way['detector']}/data")}
    content |= {TRANSLATION: whole.apply(MOVES).reshape(*leading, 3), f"{SOURCE}/energy": None}
    file = CLEAN.cxi(tmp_path_factory.mktemp("ways") / "scan.cxi", NO_SIZES | content | way["light"])
    if way["changing"]:
        with pytest.raises(ValueError, match=f"{way['changing']} changes during the scan"):
            reconstruct(file)
    else:
        assert_close(reconstruct(file), expected, 1e-6)


def test_a_beam_between_pixels_leaves_no_ramp_in_the_object(tmp_path):
    offset = np.array([2.3, -4.4])
    rows, columns = np.ogrid[:24, :32]
    ramp = np.exp(2j * np.pi * (offset[0] * rows / 24 + offset[1] * columns / 32))
    waves = [ramp * CLEAN.probe * CLEAN.truth[r : r + 24, c : c + 32] for r, c in CLEAN.scan.astype(int)]
    data = np.abs(np.fft.fftshift(np.fft.fft2(waves, norm="ortho"), axes=(1, 2))) ** 2
    file = CLEAN.cxi(tmp_path / "a.cxi", {DATA: data, CORNER: corner_for(offset)})
    middle = np.s_[12:-12, 16:-16]

    def likeness(**fields):
        workload = Ptychography(input=file, iterations=30, kernel="reference", **fields)
        found, true = run_once(workload, cpu_backend(threads=1))["object"][middle], CLEAN.truth[middle]
        return abs(np.vdot(found, true)) / np.linalg.norm(found) / np.linalg.norm(true)

    assert likeness() > 0.995
    assert likeness(zero_frequency="centre") < 0.5


@pytest.mark.parametrize(
    ("stated", "true", "words"),
    [((3, 5), (3, 5), "Centred the patterns"), ((2.5, 4.5), (3, 5), "Centred"), ((3, 5), (0, 0), "the light does not")],
)
@pytest.mark.parametrize("probe", [CLEAN.probe, None], ids=["probe", "no probe"])
def test_the_light_decides_whether_the_stated_beam_centre_holds(tmp_path, stated, true, words, probe):
    beamstop = np.zeros(FRAME, "u4")
    beamstop[11:14, 15:18] = 1
    content = {DATA: CLEAN.data, f"{DETECTOR}/mask": beamstop}
    content = {key: np.roll(value, true, axis=(-2, -1)) for key, value in content.items()}
    file = CLEAN.cxi(tmp_path / "a.cxi", content | {CORNER: corner_for(stated), f"{SOURCE}/probe": probe})
    workload = Ptychography(input=file)
    scan = workload.scan(None)
    assert np.array_equal(scan.valid, beamstop == 0)
    assert np.allclose(scan.amplitudes**2, CLEAN.data * scan.valid, rtol=1e-6)
    assert words in workload.notes()[-1]


def test_the_axes_attribute_says_which_way_the_rows_run(tmp_path):
    file = CLEAN.cxi(tmp_path / "a.cxi", {TRANSLATION: MOVES[:, [1, 0, 2]]})
    with h5py.File(file, "r+") as opened:
        opened[DATA].attrs["axes"] = "translation:x:y"
    assert np.allclose(Ptychography(input=file).scan(None).positions, CLEAN.scan)
    for axes, cause in (("y:x:translation", "frames first"), ("module_identifier:y:x", "module_identifier")):
        with h5py.File(file, "r+") as opened:
            opened[DATA].attrs["axes"] = axes
        with pytest.raises(ValueError, match=cause):
            CxiFile(file)


TILTED = Rotation.from_euler("x", 30, degrees=True).apply(BASIS)
SKEWED = np.array([[1, 0], [0.1, 1]]) @ BASIS
SECOND = "entry_1/instrument_1/detector_2"


def test_a_geometry_that_the_model_cannot_follow_is_refused(tmp_path):
    close = {BASIS_VECTORS: TILTED, CORNER: corner_for(basis=TILTED, hit=(0, 0, 0.004)), f"{DETECTOR}/distance": None}
    with pytest.raises(ValueError, match="basis_vectors tilt the detector by 30°, which distorts"):
        CxiFile(CLEAN.cxi(tmp_path / "a.cxi", close))
    skewed = CLEAN.cxi(tmp_path / "b.cxi", {BASIS_VECTORS: SKEWED, TRANSLATION: 500 * MOVES})
    with pytest.raises(ValueError, match=r"basis_vectors .* off a right angle"):
        Ptychography(input=skewed, propagation="near")


@pytest.mark.parametrize(
    ("changed", "words", "is_warning"),
    [
        ({BASIS_VECTORS: TILTED}, "no corner_position says where it stands", True),
        ({f"{DETECTOR}/distance": np.r_[3.0, [DISTANCE] * 47]}, "distance differs in 1 of its 48 readings", True),
        ({TRANSLATION: MOVES + np.outer(np.arange(48), [0, 0, 1e-4])}, "0.0047 m along the beam", True),
        ({"entry_1/data_1/data": CLEAN.data, f"{SECOND}/data": CLEAN.data, f"{SECOND}/distance": 1}, "could be", True),
        ({BASIS_VECTORS: SKEWED}, "picture is sheared", False),
        ({BASIS_VECTORS: 2 * BASIS}, "though y_pixel_size and x_pixel_size", False),
        ({CORNER: corner_for(hit=(0, 0, 3))}, "though corner_position implies 3 m", False),
        ({"entry_1/instrument_1/monochromator_1/energy": 2 * JOULES}, "monochromator_1/energy", False),
        ({f"{SOURCE}/pulse_energy": np.linspace(1, 2, 48)}, "add flux to workload.refine", False),
        ({"entry_2/title": "another scan"}, "only the first entry is read", False),
        ({f"{DETECTOR}/geometry_1/orientation": [0, 1, 0, -1, 0, 0]}, "geometry_1/orientation", False),
    ],
)
def test_what_is_doubtful_or_unused_is_said(tmp_path, changed, words, is_warning):
    workload = Ptychography(input=CLEAN.cxi(tmp_path / "a.cxi", changed))
    assert any(words in note for note in workload.notes())
    assert any(words in text for text in workload._file.warnings.values()) == is_warning
