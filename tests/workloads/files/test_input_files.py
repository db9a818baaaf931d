import bz2
import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import pytest
import scipy.io
import tifffile
from helpers import DATA, WORKLOADS, assert_close, cpu_backend, run_checked

from workloads.files.arrays import ArrayFile
from workloads.imaging import CodedDiffraction, Ptychography


def save_changed(path, name, change):
    """A workload's sample file, with the arrays that `change` returns put in, or dropped where they are None."""
    arrays = dict(np.load(DATA / "imaging" / f"{name}.input.npz"))
    np.savez(path, **{key: value for key, value in (arrays | change(arrays)).items() if value is not None})
    return str(path)


@pytest.fixture(scope="module")
def scan():
    problem = Ptychography(image_shape=64, scans=12).problem(np.random.default_rng(0))
    amplitudes = 30 * np.abs(problem.amplitudes)
    counts = np.fft.ifftshift(amplitudes**2, axes=(1, 2))
    arrays = {"data": counts[None], "scan": problem.positions[None] - 40.3, "probe": 0.01 * problem.masks[None, None]}
    return arrays, amplitudes, problem.positions


@pytest.mark.parametrize("pack", [bytes, bz2.compress, gzip.compress])
@pytest.mark.parametrize("place", ["corner", "centre"])
def test_measured_counts(tmp_path, scan, pack, place):
    arrays, amplitudes, positions = scan
    np.savez(content := io.BytesIO(), **arrays | ({"data": amplitudes**2} if place == "centre" else {}))
    (file := tmp_path / "measured").write_bytes(pack(content.getvalue()))
    workload = Ptychography(input=str(file), iterations=2)
    problem = run_checked(workload, cpu_backend())[1].problem
    assert f"in the {place}" in workload.notes()[0]
    assert (workload.scans, workload.noise_variance) == (12, 0.25)
    assert_close(problem.amplitudes, amplitudes, 1e-6)
    assert np.array_equal(problem.positions, positions - positions.min(axis=0))
    assert np.sum(np.abs(problem.masks) ** 2) == pytest.approx(np.sum(amplitudes**2) / 12, rel=1e-5)
    forced = Ptychography(input=str(file), zero_frequency="centre" if place == "corner" else "corner")
    assert_close(forced.problem(np.random.default_rng(0)).amplitudes, np.fft.fftshift(amplitudes, (1, 2)), 1e-6)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("cdp", lambda a: {"masks": a["masks"][:, :32]}, "'masks' has shape"),
        ("cdp", lambda a: {"masks": None}, "needs an array 'masks'"),
        ("cdp", lambda a: {"amplitudes": a["amplitudes"] * np.nan}, "NaN"),
        ("cdp", lambda a: {"amplitudes": a["masks"]}, "real numbers"),
        ("cdp", lambda a: {"amplitudes": None, "data": -np.abs(a["amplitudes"])}, "negative photon count"),
        ("cdp", lambda a: {"extra": np.array([{}], object)}, "pickled"),
        ("cdp", lambda a: {"noise_variance": -1.0}, "negative"),
        ("cdp", lambda a: {"Masks": a["masks"]}, "'masks' and 'Masks' both stand for"),
        ("cdp", lambda a: {"amplitudes": 1e30 * a["amplitudes"]}, "square does not fit float32"),
        ("holography", lambda a: {"support": a["support"] & False}, "zero everywhere"),
        ("holography", lambda a: {"truth": a["truth"][1:]}, "'truth' has shape"),
        ("random_cdi", lambda a: {"masks": 2 * a["masks"]}, "modulus 1"),
        ("ptychography", lambda a: {"positions": a["positions"] + 20}, "outside the object"),
        ("ptychography", lambda a: {"positions": a["positions"][1:]}, "'positions' has shape"),
    ],
)
def test_bad_problems_are_refused(refused, shell, name, change, cause):
    save_changed(shell.folder / "bad.npz", name, change)
    assert cause in refused(f"workload={name}", "workload.input=bad.npz")


def test_missing_damaged_and_oversized_files_are_refused(refused, shell):
    assert "does not exist" in refused("workload=cdp", "workload.input=gone.npz")
    shell.write("cut.npz", (DATA / "imaging" / "cdp.input.npz").read_bytes()[:5000])
    assert "cut short" in refused("workload=cdp", "workload.input=cut.npz")
    with zipfile.ZipFile(shell.folder / "huge.npz", "w") as archive, archive.open("amplitudes.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**5, 10**5)})
    shell.write("huge.npz.bz2", bz2.compress((shell.folder / "huge.npz").read_bytes()))
    for name in ("huge.npz", "huge.npz.bz2"):
        assert "limit of 4 GiB" in refused("workload=cdp", f"workload.input={name}")


def test_a_file_never_quietly_replaces_a_size_that_was_asked_for(refused):
    file = DATA / "photonics" / "qgan_8m4p_fock.input.npz"
    assert "workload.heads=2, but 4" in refused(f"workload.input='{file}'", "workload.heads=4")


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda file: file.write(b"\x89HDF\r\n\x1a\n".ljust(512)), ("HDF5", "h5py")),
        (lambda file: file.write(gzip.compress(b"\x89HDF\r\n\x1a\n".ljust(512))), ("HDF5", "h5py")),
        (lambda file: file.write(b"MATLAB 7.3 MAT-file".ljust(512)), ("MATLAB 7.3", "h5py")),
        (lambda file: scipy.io.savemat(file, {"data": np.ones(3)}), ("MATLAB", "loadmat")),
        (lambda file: tifffile.imwrite(file, np.ones((8, 8))), ("TIFF", "imread")),
        (lambda file: np.savetxt(file, np.ones(3)), ("not a NumPy file",)),
        (lambda file: zipfile.ZipFile(file, "w").close(), ("not a NumPy file",)),
    ],
)
def test_a_foreign_format_is_named_with_the_way_to_convert_it(refused, write, words):
    with open("foreign", "wb") as file:
        write(file)
    message = refused("workload=ptychography", "workload.input=foreign")
    assert all(word in message for word in (*words, ".npz", "numpy.savez"))
    assert "cut short" not in message


@pytest.mark.parametrize(
    ("key", "stored", "asked", "used"),
    [
        ("amplitudes", None, None, 1e-4),
        ("data", None, None, 0.25),
        ("data", None, 1e-4, 1e-4),
        ("data", 0.5, None, 0.5),
        ("data", 0.0, None, 0.0),
        ("data", 0.5, 1e-4, 1e-4),
        ("amplitudes", 0.5, 0.0, 0.0),
    ],
)
def test_the_noise_variance_asked_for_wins_over_the_files(tmp_path, key, stored, asked, used):
    change = {"amplitudes": None, "noise_variance": stored}
    file = save_changed(tmp_path / "noise.npz", "cdp", lambda a: change | {key: np.abs(a["amplitudes"])})
    workload = CodedDiffraction(input=file, noise_variance=asked)
    assert workload.noise_variance == workload.problem(np.random.default_rng(0)).noise_variance == used
    assert any("as asked" in note for note in workload.notes()) == (None not in (stored, asked))


def test_the_command_line_takes_the_usual_noise_variance_with_counts(plan, scan):
    np.savez("counts.npz", **scan[0])
    (case,) = plan("workload=ptychography", "workload.input=counts.npz", "workload.noise_variance=1e-4").cases
    assert (case["params"]["workload.noise_variance"], case["skip"]) == (1e-4, None)


@pytest.mark.parametrize(
    ("name", "change", "fields", "note"),
    [
        ("cdp", lambda a: {"data": a["amplitudes"], "Mask": 1}, {}, "Did not use 'data', 'Mask'"),
        ("cdp", lambda a: {}, {"measurements": 9}, "in place of 9"),
        ("cdp", lambda a: {}, {"image_shape": 10}, "in place of 10x10"),
        ("holography", lambda a: {"support": a["support"] * np.arange(a["support"].shape[1])}, {}, "graded"),
        ("ptychography", lambda a: {"positions": a["positions"] + 0.25}, {}, "by up to 0.25"),
    ],
)
def test_what_is_left_out_or_changed_gets_a_note(tmp_path, name, change, fields, note):
    assert len(WORKLOADS[name](input=str(DATA / "imaging" / f"{name}.input.npz")).notes()) == 1
    _, added = WORKLOADS[name](input=save_changed(tmp_path / "changed.npz", name, change), **fields).notes()
    assert note in added


def test_a_mask_serves_the_other_workloads_too(tmp_path):
    gap = np.broadcast_to(np.arange(64) == 5, (64, 64))
    file = save_changed(
        tmp_path / "gap.npz", "cdp", lambda a: {"amplitudes": np.where(gap, np.nan, a["amplitudes"]), "mask": gap}
    )
    workload = CodedDiffraction(input=file, iterations=2, kernel="reference")
    outputs, trial = run_checked(workload, cpu_backend())
    assert np.array_equal(trial.problem.bad_pixels, gap)
    assert np.isfinite(outputs["object"]).all()
    assert "Masked 64 pixels" in workload.notes()[0]


def test_zero_frequency_without_a_file_gets_a_note():
    assert CodedDiffraction().notes() == []
    assert "zero_frequency=corner has no effect" in CodedDiffraction(zero_frequency="corner").notes()[0]


def test_an_array_far_larger_than_its_file_is_checked_before_it_is_read(tmp_path, scan):
    file, blank = tmp_path / "scan.npz", np.zeros((4096, 32, 32), "c8")
    for changed, cause in (({"probe": blank}, "declares 4,096 modes"), ({"scan": blank}, "'scan' has shape")):
        np.savez_compressed(file, **scan[0] | changed)
        tracemalloc.start()
        with pytest.raises(ValueError, match=cause):
            Ptychography(input=str(file))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < blank.nbytes / 4
    assert ArrayFile(str(file)).get("scan", blank.shape, complex_ok=True).shape == blank.shape


def test_the_other_workloads_leave_out_clipped_counts_and_warn_of_an_inverted_mask(tmp_path):
    counts = np.random.default_rng(0).poisson(100 * np.load(DATA / "imaging" / "cdp.input.npz")["amplitudes"] ** 2)
    limit = int(np.quantile(counts, 0.99))
    mask = np.broadcast_to(np.arange(64) > 20, (64, 64))
    changed = {"amplitudes": None, "data": np.minimum(counts, limit), "mask": mask}
    file = save_changed(tmp_path / "a.npz", "cdp", lambda a: changed)
    workload = CodedDiffraction(input=file, iterations=2, kernel="reference", zero_frequency="centre")
    backend = cpu_backend()
    outputs, trial = run_checked(workload, backend)
    assert np.array_equal(trial.problem.bad_pixels, mask | (counts >= limit))
    assert "may be inverted" in workload.metrics(outputs, trial, backend, {"solve": 1})["warning_mask"]
