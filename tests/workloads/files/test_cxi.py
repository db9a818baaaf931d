from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from scans import DATA, DETECTOR, DETECTOR_PIXEL, DISTANCE, JOULES, SOURCE, TRANSLATION, WAVELENGTH, measure

from workloads.imaging import Ptychography

CLEAN = measure(frame=(24, 32))
ROWS, COLUMNS = (CLEAN.scan * CLEAN.pixel).T
MOVES = np.stack([COLUMNS, ROWS, 0 * ROWS], axis=1)
BASIS = DETECTOR_PIXEL * np.array([[0, -1, 0], [-1, 0, 0]])
ORIENTATION = "entry_1/sample_1/geometry_1/orientation"
NO_SIZES = {f"{DETECTOR}/x_pixel_size": None, f"{DETECTOR}/y_pixel_size": None}


def stored(**options):
    return lambda file, key: file.create_dataset(key, **options)


def virtual(*parts):
    """Of two halves, each given by a file's name and a dataset's."""
    layout = h5py.VirtualLayout(CLEAN.data.shape, "u4")
    for half, (name, path) in zip((np.s_[:24], np.s_[24:]), parts, strict=True):
        layout[half] = h5py.VirtualSource(name, path, shape=(24, 24, 32))
    return lambda file, key: file.create_virtual_dataset(key, layout)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With a detector's own file, and not the working directory."""
    folder = tmp_path_factory.mktemp("beamline")
    with h5py.File(folder / "frames.h5", "w") as file:
        file.update(all=CLEAN.data, first=CLEAN.data[:24], second=CLEAN.data[24:], short=CLEAN.data[24:40])
    (folder / "cut.h5").write_bytes((folder / "frames.h5").read_bytes()[:9000])
    return folder


SPELLINGS = {
    "plain": ({}, {}),
    "wavelength": ({f"{SOURCE}/energy": None, f"{SOURCE}/wavelength": [WAVELENGTH]}, {}),
    "bare eV": ({f"{SOURCE}/energy": JOULES / 1.602176634e-19}, {}),
    "keV": ({f"{SOURCE}/energy": JOULES / 1.602176634e-16}, {f"{SOURCE}/energy": "keV"}),
    "mm": ({f"{DETECTOR}/distance": 1e3 * DISTANCE}, {f"{DETECTOR}/distance": np.bytes_("millimeters")}),
    "µm": ({TRANSLATION: 1e6 * MOVES}, {TRANSLATION: "µm"}),
    "bare nm": ({TRANSLATION: 1e9 * MOVES}, {}),
    "corner": ({f"{DETECTOR}/distance": None, f"{DETECTOR}/corner_position": [1e-3, 1e-3, DISTANCE]}, {}),
    "basis": ({f"{DETECTOR}/basis_vectors": BASIS, **NO_SIZES}, {}),
    "basis transposed": ({f"{DETECTOR}/basis_vectors": BASIS.T}, {}),
    "basis of each frame": ({f"{DETECTOR}/basis_vectors": [BASIS] * 48}, {}),
    "directions": ({f"{DETECTOR}/basis_vectors": BASIS / DETECTOR_PIXEL}, {}),
    "turned detector": (
        {f"{DETECTOR}/basis_vectors": BASIS[::-1] * [[-1], [1]], TRANSLATION: np.stack([-ROWS, COLUMNS, ROWS], 1)},
        {},
    ),
    "translation transposed": ({TRANSLATION: MOVES.T + 0.01}, {}),
    "raster": ({DATA: CLEAN.data.reshape(6, 8, 24, 32), TRANSLATION: MOVES.reshape(6, 8, 3)}, {}),
    "big-endian": ({DATA: CLEAN.data.astype(">u2")}, {}),
    "no link": ({"entry_1/data_1/data": None}, {}),
    "bitshuffle": ({DATA: stored(data=CLEAN.data, **hdf5plugin.Bitshuffle())}, {}),
    "external": ({DATA: h5py.ExternalLink("frames.h5", "/all")}, {}),
    "moved with its frames": ({DATA: h5py.ExternalLink("/beamline/raw/frames.h5", "/all")}, {}),
    "virtual": ({DATA: virtual(("frames.h5", "first"), ("frames.h5", "second"))}, {}),
    "virtual within": ({"own": CLEAN.data[:24], DATA: virtual((".", "own"), ("frames.h5", "second"))}, {}),
    "dark": ({DATA: CLEAN.data + 7, f"{DETECTOR}/data_dark": np.ones((2, 24, 32)) * [[[6]], [[8]]]}, {}),
    "gain": ({DATA: 3 * CLEAN.data, f"{DETECTOR}/counts_per_joule": 3 / JOULES}, {}),
    "jitter": ({f"{SOURCE}/energy": JOULES * np.tile([0.999, 1, 1.001], 16)}, {}),
    "readings of 0": ({f"{DETECTOR}/distance": np.repeat([0, DISTANCE], [30, 18])}, {}),
    "corner of uncropped frames": ({f"{DETECTOR}/corner_position": [0.04, 0.04, DISTANCE]}, {}),
    "corner that is only a distance": ({f"{DETECTOR}/corner_position": [0, 0, DISTANCE]}, {}),
    "turned sample": ({ORIENTATION: [0.8, 0, 0.6, 0, 1, 0]}, {}),
    "signal bit": ({f"{DETECTOR}/mask": np.full((24, 32), 0x1000, "u4")}, {}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_way_to_save_a_scan_reads_the_same(folder, spelling):
    workload = Ptychography(input=CLEAN.cxi(folder / "scan.cxi", *SPELLINGS[spelling]))
    scan = workload.scan(None)
    assert (workload.scans, scan.shape, scan.valid) == (48, CLEAN.truth.shape, None)
    assert np.allclose(scan.positions, CLEAN.scan, atol=1e-6)
    assert np.allclose(scan.amplitudes**2, CLEAN.data, rtol=1e-6)
    assert np.allclose(scan.probe[0] / scan.probe[0, 12, 16], CLEAN.probe / CLEAN.probe[12, 16])


def test_mask_bits_and_unused_arrays(folder):
    mask = np.zeros((24, 32), "u4")
    mask[0, :4] = 0x1000, 0x1001, 0x200, 2**31
    workload = Ptychography(input=CLEAN.cxi(folder / "scan.cxi", {f"{DETECTOR}/mask": mask, f"{SOURCE}/i0": ROWS}))
    assert np.argwhere(~workload.scan(None).valid).tolist() == [[0, 1], [0, 2], [0, 3]]
    assert f"Did not use /{SOURCE}/i0 in {workload.input}." in workload.notes()
    assert "Masked 3 pixels" in workload.notes()[-1]


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({f"{SOURCE}/energy": None}, "lacks the wavelength or the energy"),
        ({f"{SOURCE}/energy": 8.0}, "eV or keV"),
        ({f"{DETECTOR}/distance": None}, "lacks the detector's distance"),
        ({f"{DETECTOR}/distance": "far"}, "must hold real numbers"),
        ({f"{DETECTOR}/distance": 2000.0}, "cannot be in metres"),
        ({f"{DETECTOR}/x_pixel_size": None}, "pixel size.*x_pixel_size"),
        ({f"{DETECTOR}/basis_vectors": 0 * BASIS}, "do not span"),
        ({f"{DETECTOR}/mask": np.zeros((32, 24))}, "mask has shape"),
        ({TRANSLATION: None}, "lacks the scan's positions"),
        ({TRANSLATION: MOVES[1:]}, "its 48 frames need"),
        ({TRANSLATION: MOVES * np.nan}, "NaN"),
        ({TRANSLATION: 0 * MOVES}, "same place"),
        ({DATA: None, "entry_1/data_1/data": None}, "no patterns at /entry_1/data_1/data"),
        ({DATA: None}, "is a link to .* which is missing"),
        ({DATA: h5py.SoftLink("/entry_1/data_1/data")}, "circle"),
        ({f"{DETECTOR}/distance": np.repeat([1.0, 3.0], 24)}, "distance changes during the scan, from 1 to 3"),
        ({f"{SOURCE}/energy": JOULES * np.linspace(1, 1.1, 48)}, "energy changes during the scan"),
        ({"entry_1/sample_1/beam_1/incident_energy": JOULES * np.linspace(1, 2, 48)}, "incident_energy changes"),
        ({f"{DETECTOR}/x_pixel_size": np.repeat([75e-6, 150e-6], 24)}, "x_pixel_size changes"),
        ({f"{DETECTOR}/basis_vectors": [BASIS, BASIS[::-1]] * 24}, "basis_vectors changes"),
        ({f"{DETECTOR}/corner_position": [[1e-3, 1e-3, 2], [2e-3, 1e-3, 2]] * 24}, "corner_position changes"),
        ({f"{DETECTOR}/corner_position": [[1e-3, 1e-3, 2], [1e-3, 1e-3, 3]] * 24}, "z of .*corner_position changes"),
        ({f"{DETECTOR}/counts_per_joule": np.repeat([1, 2], 24) / JOULES}, "counts_per_joule changes"),
        ({ORIENTATION: [[1, 0, 0, 0, 1, 0], [0.8, 0, 0.6, 0, 1, 0]] * 24}, "orientation changes"),
        ({f"{SOURCE}/probe": stored(shape=(65000, 24, 32), dtype="c8", chunks=True)}, "probe declares 65,000 modes"),
        ({f"{SOURCE}/probe": stored(shape=(8000, 8000), dtype="c8", chunks=True)}, "probe has shape"),
        ({f"{DETECTOR}/distance": stored(shape=(2**23,), dtype="f8", chunks=True)}, "next to nothing was written"),
        ({TRANSLATION: stored(shape=(2**24, 3), dtype="f8", chunks=True)}, "translation declares the shape"),
        ({f"{DETECTOR}/data_dark": stored(shape=(10**6, 24, 32), dtype="u4", chunks=True)}, "data_dark declares"),
        ({DATA: CLEAN.data[0]}, "must have shape"),
        ({DATA: h5py.ExternalLink("gone.h5", "/all")}, "external file gone.h5, which is missing"),
        ({DATA: h5py.ExternalLink("frames.h5", "/gone")}, "frames.h5: it lacks /gone"),
        ({DATA: h5py.ExternalLink("cut.h5", "/all")}, "cut.h5 is an HDF5 file that is cut short"),
        ({DATA: virtual(("frames.h5", "first"), ("gone.h5", "second"))}, "external file gone.h5, which is missing"),
        ({DATA: virtual(("frames.h5", "first"), ("frames.h5", "gone"))}, "it lacks gone"),
        ({DATA: virtual(("frames.h5", "first"), ("frames.h5", "short"))}, "short is cut short"),
        ({DATA: stored(shape=(48, 24, 32), dtype="u4", external=[("gone.raw", 0, 2**20)])}, "gone.raw"),
        ({DATA: stored(shape=(48, 24, 32), dtype="u4", compression=32123, allow_unknown_filter=True)}, "filter 32123"),
        ({DATA: stored(shape=(48, 2**17, 2**17), dtype="u4", chunks=True)}, "3,072.0 GiB, which is more than fits"),
    ],
)
def test_a_fault_is_named_from_the_header(folder, changed, cause):
    with pytest.raises(ValueError, match=cause):
        Ptychography(input=CLEAN.cxi(folder / "bad.cxi", changed))


def test_a_file_that_is_cut_short(refused, folder):
    Path("cut.cxi").write_bytes(Path(CLEAN.cxi(folder / "scan.cxi")).read_bytes()[:-100])
    assert "cut.cxi is an HDF5 file that is cut short" in refused("workload=ptychography", "workload.input=cut.cxi")


def test_planning_reads_no_pattern(call, shell):
    name = CLEAN.cxi(shell.folder / "scan.cxi", {DATA: stored(data=CLEAN.data, compression="gzip")})
    with h5py.File(name, "r+") as file:
        file[DATA].id.write_direct_chunk((0, 0, 0), b"no gzip stream")
    assert "would run" in call("workload=ptychography", "workload.input=scan.cxi", "dry_run=true")
    with pytest.raises(ValueError, match="is damaged"):
        Ptychography(input=name).scan(None)
