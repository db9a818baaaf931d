import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scans import measure

from workloads.imaging import Ptychography

CLEAN = measure()
SAMPLES = {
    "smooth": None,
    "empty": lambda y, x: np.ones(y.shape),
    "grating": lambda y, x: np.exp(1j * np.sin(np.pi * x / 2) + 1j * np.sin(np.pi * y / 4)),
    "half opaque": lambda y, x: 1.0 * (x < 34),
    "opaque disc": lambda y, x: 1.0 * (np.hypot(y - 30, x - 34) > 12),
    "pinhole": lambda y, x: 1.0 * (np.hypot(y - 30, x - 34) < 6),
    "noise": lambda y, x: np.exp(2j * np.pi * np.random.default_rng(1).random(y.shape)),
}


def screened(folder, **changed):
    workload = Ptychography(input=CLEAN.npz(folder / "scan.npz", **changed))
    return workload.scan(None), [note for note in workload.notes() if note.startswith(("Masked", "Left", "Raised"))]


def spoilt(where, value, dtype="u4"):
    data = CLEAN.data.astype(dtype)
    data[where] = value
    return data


@given(
    sample=st.sampled_from(list(SAMPLES)),
    brightness=st.sampled_from([1, 10, 100, 3000]),
    width=st.sampled_from([20, 60, 200]),
    curvature=st.sampled_from([0, 0.04, 0.1]),
    frame=st.sampled_from([(32, 32), (24, 41)]),
    seed=st.integers(0, 99),
)
@example(sample="half opaque", brightness=100, width=20, curvature=0.04, frame=(32, 32), seed=0)
@example(sample="grating", brightness=3000, width=200, curvature=0, frame=(32, 32), seed=0)
def test_clean_scans_raise_no_alarm(tmp_path_factory, sample, **options):
    clean = measure(sample=SAMPLES[sample], **options)
    scan, notes = screened(tmp_path_factory.mktemp("clean"), data=clean.data, scan=clean.scan, probe=clean.probe)
    assert (notes, scan.valid, scan.views) == ([], None, 48)


@pytest.mark.parametrize("in_corner", [False, True])
@pytest.mark.parametrize(
    ("where", "value", "dtype", "words"),
    [
        (np.s_[:, 6], 65535, "u2", "65535, the largest uint16"),
        (np.s_[:, :, 14:17], 2**32 - 1, "u4", "gaps"),
        (np.s_[:, 6], 2**32 - 1, "f4", "stuck"),
        (np.s_[:, 15], -1, "i4", "negative"),
        (np.s_[:, 3, 4], -2, "f8", "negative"),
        (np.s_[:, 17:19], np.nan, "f4", "NaN"),
        (np.s_[:, 5, 20], 5000, "u4", "hot"),
        (np.s_[:, 14, 15], 10**6, "u4", "hot"),
        (np.s_[:, 5:7, 20:22], np.random.default_rng(0).poisson(300, (48, 2, 2)), "u4", "hot"),
        (np.s_[:, 1, 2], np.random.default_rng(0).integers(0, 10**7, 48), "u4", "hot"),
        (np.s_[:, 15, 17], 0, "u4", "dead"),
        (np.s_[:, 14:16], 0, "u4", "dead"),
        (np.s_[[3, 9], 16, 16], 65535, "u2", "in frames 3, 9 only"),
        (np.s_[7, 2, 2], np.inf, "f8", "in frame 7 only"),
    ],
)
def test_bad_pixels_are_masked_and_named(tmp_path, where, value, dtype, words, in_corner):
    data, bad = spoilt(where, value, dtype), np.zeros(CLEAN.data.shape, bool)
    bad[where] = True
    scan, (note,) = screened(tmp_path, data=np.fft.ifftshift(data, axes=(1, 2)) if in_corner else data)
    assert words in note
    assert np.array_equal(np.broadcast_to(scan.valid, bad.shape), ~bad)
    assert np.allclose(scan.amplitudes**2, np.where(bad, 0, CLEAN.data), rtol=1e-6)


@pytest.mark.parametrize(
    ("frames", "value", "dtype", "words"),
    [
        ([20], 0, "u4", "frame 20 (counting from 0) as blank"),
        ([0, 1, 2, 47], np.random.default_rng(0).poisson(0.3, (4, 32, 32)), "u4", "frames 0 to 2, 47"),
        (list(range(18, 48)), 0, "u4", "frames 18 to 47"),
        ([20], 60000, "u4", "as flooded"),
        ([20], 65535, "u2", "saturated"),
        ([5], np.nan, "f4", "NaN"),
        ([5], -1, "i4", "negative"),
    ],
)
def test_bad_frames_are_left_out_and_named(tmp_path, frames, value, dtype, words):
    scan, (note,) = screened(tmp_path, data=spoilt(frames, value, dtype))
    assert words in note
    assert scan.valid is None
    assert np.array_equal(scan.positions, np.delete(CLEAN.scan, frames, axis=0))
    assert np.allclose(scan.amplitudes**2, np.delete(CLEAN.data, frames, axis=0), rtol=1e-6)


def test_faults_do_not_hide_each_other(tmp_path):
    data = spoilt(20, 0)
    data[30] = 60000
    data[:, 6], data[:, 3, 3], data[:, 15, 17] = 2**32 - 1, 10**7, 0
    scan, notes = screened(tmp_path, data=data)
    assert (scan.views, np.count_nonzero(~scan.valid)) == (46, 34)
    assert all(words in " ".join(notes) for words in ("frame 20", "frame 30", "row 6", "(3, 3)", "(15, 17)"))


def test_a_mask_hides_any_value_and_keeps_the_probes_scale(tmp_path):
    mask = np.zeros((32, 32), int)
    mask[14:16] = 4096  # only CXI gives that bit a meaning
    scan, notes = screened(tmp_path, data=spoilt(np.s_[:, 14:16], 1e38, "f8"), mask=mask)
    assert notes == ["Masked 64 pixels by the file's mask: rows 14 to 15."]
    assert np.array_equal(scan.valid, mask == 0)
    assert np.linalg.norm(scan.probe) == pytest.approx(np.linalg.norm(screened(tmp_path)[0].probe), rel=0.05)


def test_noise_about_a_subtracted_background_is_no_gap(tmp_path):
    data = CLEAN.data + np.random.default_rng(0).normal(0, 0.5, CLEAN.data.shape)
    scan, (note,) = screened(tmp_path, data=data)
    assert "Raised negative counts" in note
    assert scan.valid is None


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ({"mask": np.ones((32, 32))}, "mask leaves no pixel"),
        ({"mask": np.zeros((5, 32, 32))}, "5 planes"),
        ({"mask": np.zeros((32, 31))}, "'mask' has shape"),
        ({"data": 0 * CLEAN.data}, "all its measurements are zero"),
        ({"data": np.nan * CLEAN.data}, "NaN"),
        ({"data": 1e80 * CLEAN.data}, "does not fit float32"),
    ],
)
def test_a_scan_with_nothing_to_use_is_refused(tmp_path, changed, cause):
    with pytest.raises(ValueError, match=cause):
        screened(tmp_path, **changed)


@pytest.mark.parametrize(("share", "dtype", "dark"), [(0.001, "u4", 0), (0.01, "f4", 0), (0.05, "i4", 7)])
def test_counts_that_are_clipped_at_a_limit_are_left_out(tmp_path, share, dtype, dark):
    recorded = CLEAN.data + dark * (np.arange(32) % 2)
    limit = int(np.quantile(recorded, 1 - share))
    data = np.minimum(recorded, limit).astype(dtype)
    scan, notes = screened(tmp_path, data=data, dark=(recorded - CLEAN.data)[0] if dark else None)
    assert f"clipped at the detector's limit of {limit}" in notes[-1]
    assert np.array_equal(np.broadcast_to(scan.valid, data.shape), recorded < limit)


def test_frames_without_noise_that_repeat_are_not_taken_for_clipped(tmp_path):
    data = CLEAN.data.copy()
    data[::2] = data[data.max(axis=(1, 2)).argmax()]
    assert screened(tmp_path, data=data)[0].valid is None
