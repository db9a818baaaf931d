"""A folder of pictures gives what an array of the same images gives, or a message with the cause."""

import shutil

import numpy as np
import pytest
import tifffile
from helpers import assert_close, cpu_backend, run_checked
from PIL import Image

from runner.study.inputs import changed_input, input_digests
from workloads.photonics.training import QGANTraining, run
from workloads.photonics.training.data import read_images

ROWS, COLUMNS = np.mgrid[:8, :12]
GREY = np.array([np.minimum(9 * ROWS + 12 * COLUMNS + 10 * number, 255) for number in range(12)], np.uint8)


def fill(folder, images=GREY, suffixes=(".png",)):
    folder.mkdir(parents=True)
    for number, pixels in enumerate(images):
        Image.fromarray(pixels).save(folder / f"{number}{suffixes[number % len(suffixes)]}", quality=98)
    return folder


def read(folder, digit=0, shape=None):
    return read_images(str(folder), digit, shape)


def test_a_mixed_folder_with_stray_files_gives_its_images_in_order(tmp_path):
    folder = fill(tmp_path / "pics", suffixes=(".png", ".JPG", ".bmp", ".tif"))
    for hidden in (".ipynb_checkpoints", "__MACOSX"):
        fill(folder / hidden)
    for stray in ("notes.txt", "._0.png", "Thumbs.db"):
        (folder / stray).write_text("no picture")
    (folder / "empty").mkdir()
    (folder / "again").symlink_to(folder)
    found = read(folder)
    assert_close(found.images()[:, 0], GREY / 255, 0.01)
    assert found.notes[0] == f"Did not use notes.txt in {folder}: only pictures are read."


def test_each_way_of_saving_a_picture_gives_the_same_image(tmp_path):
    pixels, white = GREY[-1], np.full_like(GREY[0], 255)
    folder = fill(
        tmp_path / "pics", [pixels, pixels * np.uint16(257), np.dstack([pixels] * 3), np.dstack([white, pixels])]
    )
    Image.fromarray(pixels).convert("P").save(folder / "palette.png")
    Image.fromarray(pixels).convert("CMYK").save(folder / "print.tif")
    tifffile.imwrite(folder / "negative.tif", ~pixels, photometric="miniswhite")
    tifffile.imwrite(folder / "turned.tif", np.rot90(pixels), extratags=[(274, "H", 1, 6)])
    assert_close(read(folder).images(), np.tile(pixels / 255, (8, 1, 1, 1)), 1e-6)


def test_colours_are_kept_unless_one_channel_is_asked_for(tmp_path):
    red = np.dstack([GREY[-1], 0 * GREY[0], 0 * GREY[0]])
    folder = fill(tmp_path / "pics", [GREY[-1], red, red, red])
    assert_close(
        read(folder).images()[:2].mean(axis=(2, 3)), GREY[-1].mean() / 255 * np.array([[1, 1, 1], [1, 0, 0]]), 1e-6
    )
    grey = read(folder, shape=(1, 8, 12))
    assert_close(grey.images()[1, 0], 0.299 * GREY[-1] / 255, 1e-6)
    assert "Made the pictures grey" in grey.notes[0]


def test_different_sizes_need_an_image_shape(tmp_path):
    folder = fill(tmp_path / "pics", [*GREY[:-1], GREY[-1].repeat(3, axis=0).repeat(3, axis=1)])
    with pytest.raises(ValueError, match=r"0.png is 8x12, but .*11.png is 24x36.*workload.image_shape"):
        read(folder)
    assert_close(read(folder, shape=(1, 8, 12)).images()[:, 0], GREY / 255, 0.02)


@pytest.mark.parametrize(("digit", "first"), [("cats", 0), ("CATS", 0), (7, 4), ("007", 4), ("\u00e9lan", 8)])
def test_a_subfolders_name_is_its_label(tmp_path, digit, first):
    for start, label in ((0, "cats"), (4, "007/deeper"), (8, "e\u0301lan")):
        fill(tmp_path / "pets" / label, GREY[start : start + 4])
    assert np.array_equal(read(tmp_path / "pets", digit).stored[:, 0], GREY[first : first + 4])
    assert len(read(tmp_path / "pets", None).stored) == 12


def test_a_folder_that_cannot_be_used_is_refused_with_the_cause(tmp_path):
    cats = fill(tmp_path / "train" / "cats")
    fill(tmp_path / "train" / "dogs", GREY[:3])
    for folder, digit, cause in [
        (cats.parent, 0, "no image with the label digit=0. Its labels are cats, dogs"),
        (cats.parent, "dogs", "only 3 images with the label dogs"),
        (tmp_path, "cats", f"set workload.input={cats.parent}"),
        (cats, "cats", "has no subfolders"),
        (fill(tmp_path / "empty", []), 0, "holds no pictures"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read(folder, digit)
    tifffile.imwrite(cats / "floats.tif", GREY[0] / 255)
    with pytest.raises(ValueError, match=r"floats\.tif have no common white"):
        read(cats)
    (cats / "3.png").write_bytes(b"")
    with pytest.raises(ValueError, match=r"3\.png is cut short"):
        read(cats)


def test_a_folder_trains_the_generator(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "SAMPLES", 16)
    fill(tmp_path / "cats", suffixes=(".png", ".jpeg"))
    workload = QGANTraining(iterations=2, input=str(tmp_path), digit="cats", kernel="reference")
    outputs, _ = run_checked(workload, cpu_backend(threads=1))
    assert outputs["images"].shape == (16, 1, 8, 12)


def test_a_folder_is_known_by_its_pictures_and_their_labels(tmp_path):
    cats = fill(tmp_path / "pets" / "cats")
    params = {"workload.input": str(cats.parent), "workload.output": str(cats)}
    case = {"params": params, "inputs": input_digests(params)}
    copy = shutil.copytree(cats.parent, tmp_path / "copy")
    (copy / "notes.txt").touch()
    assert input_digests({"workload.input": str(copy)}) == case["inputs"] != {}
    assert changed_input(case) is None
    cats.rename(cats.with_name("dogs"))
    assert "has changed" in changed_input(case)
    Image.fromarray(GREY[1]).save(copy / "cats" / "0.png")
    assert input_digests({"workload.input": str(copy)}) != case["inputs"]
