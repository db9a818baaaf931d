"""The user's images, as they are really saved, give what the built-in digits give, or a message with the cause."""

import numpy as np
import pytest
from helpers import assert_close, cpu_backend, run_checked
from sklearn.datasets import load_digits

from workloads.photonics.training import QGANTraining, run
from workloads.photonics.training.data import read_images

DIGITS = load_digits()
ZEROS = DIGITS.images[DIGITS.target == 0]
PHOTO = np.add.outer(np.sin(np.arange(48) / 5), np.cos(np.arange(64) / 7))


def saved(folder, content):
    if isinstance(content, dict):
        np.savez(folder / "images.npz", **content)
        return str(folder / "images.npz")
    np.save(folder / "images.npy", content)
    return str(folder / "images.npy")


def real_images(**fields):
    return QGANTraining(**fields).prepare(cpu_backend(threads=1), np.random.default_rng(0)).real


@pytest.fixture(scope="module")
def built_in():
    return real_images()


VARIANTS = {
    "0 to 1": ZEROS / 16,
    "0 to 16": ZEROS,
    "bytes": np.round(ZEROS * 255 / 16).astype(np.uint8),
    "12 bits, big-endian": (ZEROS * 255).astype(">u2"),
    "signed bytes": (ZEROS * 15 - 120).astype(np.int8),
    "-1 to 1": (ZEROS / 8 - 1).astype(np.float16),
    "too dim": ZEROS / 255,
    "rows": ZEROS.reshape(-1, 64),
    "channel first": ZEROS[:, None],
    "channel last": np.asfortranarray(ZEROS[..., None]),
    "unnamed": {"arr_0": ZEROS},
    "labelled": {"Images": DIGITS.images, "labels": DIGITS.target[:, None].astype(float)},
    "scikit-learn's names": {"data": DIGITS.data, "target": DIGITS.target},
    "torchvision's names": {"data": DIGITS.images, "targets": DIGITS.target, "classes": list("abcdefghij")},
    "singular names": {"image": DIGITS.images, "Label": DIGITS.target},
    "MedMNIST's names": {"train_images": DIGITS.images, "train_labels": DIGITS.target, "test_labels": [1, 2]},
    "labels as text": {"digits": DIGITS.images, "labels": DIGITS.target.astype("S1")},
    "targets that are no classes": {"images": ZEROS, "targets": np.linspace(0, 1, len(ZEROS))},
    "Keras's names": {"x_train": DIGITS.images, "y_train": DIGITS.target, "x_test": ZEROS, "y_test": ZEROS},
}


@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_each_way_of_saving_gives_the_same_images(content, tmp_path, built_in):
    for actual, expected in zip(real_images(input=saved(tmp_path, content)), built_in, strict=True):
        assert_close(actual, expected, 0.002)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ZEROS[:3], "only 3 images. Give at least 4"),
        (ZEROS[0], "could be one picture"),
        (np.tile(ZEROS[0], (2, 2)), "could be one picture"),
        (np.column_stack([DIGITS.data, DIGITS.target]), "1797 images of 65 pixels"),
        (np.moveaxis(ZEROS, 0, -1), "last axis counts the images"),
        (np.moveaxis(ZEROS[:, :6], 0, -1), "last axis counts the images"),
        (np.dstack([PHOTO] * 3), "colours of one"),
        (np.dstack([PHOTO] * 4), "colours of one"),
        (PHOTO, "could be one picture"),
        ({"images": DIGITS.images, "label": DIGITS.target, "targets": DIGITS.target % 2}, "'label' or 'targets'"),
        (ZEROS.ravel(), "must have shape"),
        (np.zeros((9, 2, 8, 8)), "1 or 3 channels"),
        (np.zeros((9, 8, 8)), "every pixel is 0"),
        (np.zeros((0, 8, 8)), "is empty"),
        (np.where(ZEROS == 16, np.nan, ZEROS), "NaN"),
        (ZEROS * 1j, "real numbers"),
        ({"a": ZEROS, "b": ZEROS}, "needs an array 'images'"),
        ({"images": DIGITS.images, "labels": DIGITS.target + 1}, "no image with the label digit=0"),
        ({"images": DIGITS.images, "labels": np.eye(10)[DIGITS.target]}, "a number for each of 1797 images"),
        ({"images": DIGITS.images[:12], "labels": DIGITS.target[:12]}, "only 2 images with the label 0"),
    ],
)
def test_a_file_that_cannot_be_read_in_one_way_is_refused(content, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        QGANTraining(input=saved(tmp_path, content))


def test_what_was_assumed_is_noted(tmp_path):
    file = saved(tmp_path, {"images": np.tile(ZEROS, (3, 4, 4)), "names": np.arange(3)})
    notes = " ".join(QGANTraining(input=file, digit=3).notes())
    for part in ("digit=3 had no effect", "16 as white", "500 of the 534", "Did not use 'names'", "stay black"):
        assert part in notes
    notes = " ".join(QGANTraining(input=file, image_shape=6).notes())
    assert "from 1x32x32 to 1x6x6" in notes
    assert "window of 5x5" in notes


def test_larger_images_are_resized(tmp_path):
    ramp = np.broadcast_to(np.linspace(0, 1, 32), (5, 16, 32))
    rows = real_images(input=saved(tmp_path, ramp), image_shape="4x8").scored
    assert rows.shape == (5, 1, 4, 8)
    assert_close(rows[..., 1:-1], ramp.reshape(5, 1, 4, 4, 8, 4).mean(axis=(3, 5))[..., 1:-1], 1e-6)


@pytest.mark.parametrize(("shape", "picture"), [((4, 6, 10, 3), (27, 91, 3)), ((20, 9, 4), (39, 40))])
def test_other_sizes_and_colours_train_and_pass_the_check(shape, picture, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "SAMPLES", 16)
    workload = QGANTraining(iterations=2, input=saved(tmp_path, np.random.default_rng(0).random(shape)))
    outputs, trial = run_checked(workload, cpu_backend(threads=1))
    assert [sheet.shape for sheet in workload.images(outputs, trial).values()] == [picture]


def test_a_label_may_be_a_name_or_null(tmp_path):
    names = np.array(["cats", "dogs"])
    parity = DIGITS.target % 2
    for labels in ({"labels": names[parity]}, {"target": parity, "target_names": names}):
        file = saved(tmp_path, {"images": DIGITS.images} | labels)
        assert np.array_equal(read_images(file, "Dogs", None).stored[:, 0], DIGITS.images[parity == 1])
        assert len(read_images(file, None, None).stored) == len(parity)
        with pytest.raises(ValueError, match="Its labels are cats, dogs"):
            read_images(file, "birds", None)
    with pytest.raises(ValueError, match="labels could be 'kind'"):
        read_images(saved(tmp_path, {"images": DIGITS.images, "kind": parity}), 1, None)
    with pytest.raises(ValueError, match="unless input gives your own images"):
        QGANTraining(digit="cats")


def test_the_pixels_or_image_shape_settle_which_axis_counts_the_images(tmp_path):
    wide = np.array([PHOTO[:12] + number % 2 for number in range(8)])
    assert np.array_equal(read_images(saved(tmp_path, wide), 0, None).stored[:, 0], wide)
    last = saved(tmp_path, np.moveaxis(ZEROS[:, :6], 0, -1))
    assert np.array_equal(read_images(last, 0, (1, 6, 8)).stored[:, 0], ZEROS[:, :6])
