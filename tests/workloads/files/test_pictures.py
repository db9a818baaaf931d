import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import assert_close, cpu_backend, run_checked
from PIL import Image, ImageOps

from workloads.files.pictures import Picture
from workloads.imaging import CodedDiffraction

RAMP = np.linspace(0, 1, 24 * 32).reshape(24, 32)
BYTES, WORDS = np.rint(255 * RAMP).astype(np.uint8), np.rint(65535 * RAMP).astype(np.uint16)
TEN_BITS = np.rint(1023 * RAMP).astype(np.uint16)
WHITE, NOISE = np.full_like(WORDS, 65535), np.random.default_rng(0).permuted(WORDS)
REVERSED_GREYS = np.tile(257 * np.arange(256, dtype=np.uint16)[::-1], (3, 1))
RGB, GREY = {"photometric": "rgb"}, {"photometric": "minisblack"}


def rgb(pixels, *extras):
    return np.dstack([pixels] * 3 + list(extras))


def assert_shows(path, expected, tolerance):
    assert_close(Picture(str(path)).resized(expected.shape), expected, tolerance)


@pytest.mark.parametrize(
    ("name", "pixels", "tolerance"),
    [
        ("grey.png", BYTES, 3e-3),
        ("deep.png", WORDS, 1e-4),
        ("colour.PNG", rgb(BYTES), 3e-3),
        ("alpha.png", rgb(BYTES * 0 + 255, BYTES), 3e-3),
        ("grey_alpha.png", np.dstack([BYTES * 0 + 255, BYTES]), 3e-3),
        ("photo.jpg", rgb(BYTES), 3e-2),
    ],
)
def test_everyday_pictures(tmp_path, name, pixels, tolerance):
    Image.fromarray(pixels).save(tmp_path / name)
    assert_shows(tmp_path / name, RAMP, tolerance)


@pytest.mark.parametrize("pixels", [rgb(TEN_BITS), rgb(WHITE, TEN_BITS), np.dstack([TEN_BITS, WHITE])])
def test_a_16_bit_png_keeps_its_low_byte(tmp_path, pixels):
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(pixels))
    assert_shows(tmp_path / "deep.png", RAMP, 1e-3)


TIFFS = {
    "16-bit colour": (rgb(TEN_BITS), RGB),
    "planar": (np.stack([TEN_BITS] * 3), RGB | {"planarconfig": "separate"}),
    "tiled, big-endian BigTIFF": (WORDS, {"tile": (16, 16), "byteorder": ">", "bigtiff": True}),
    "white is zero": (~WORDS, {"photometric": "miniswhite"}),
    "palette": (~BYTES, {"photometric": "palette", "colormap": REVERSED_GREYS}),
    "CMYK": (rgb(0 * WORDS, ~WORDS), {"photometric": "separated"}),
    "straight alpha": (rgb(WHITE, WORDS), RGB | {"extrasamples": ["unassalpha"]}),
    "premultiplied alpha": (rgb(WORDS, WORDS), RGB | {"extrasamples": ["assocalpha"]}),
    "a channel that is not alpha": (rgb(WORDS, NOISE), RGB | {"extrasamples": ["unspecified"]}),
    "grey with two more channels": (np.dstack([WORDS, NOISE, NOISE]), GREY | {"planarconfig": "contig"}),
    "signed bytes": ((BYTES.astype(int) - 128).astype(np.int8), {}),
    "signed words": ((WORDS.astype(int) - 32768).astype(np.int16), {}),
    "the top bit of 32": (WORDS.astype(np.uint32) << 16, {}),
    "half floats": (RAMP.astype(np.float16), {}),
    "beyond float32": (1e60 * RAMP, {}),
    "several pages": (np.stack([WORDS, NOISE]), GREY),
    "LZW with a predictor": (rgb(TEN_BITS), RGB | {"compression": "lzw", "predictor": True}),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_a_tiffs_tags_are_honoured(tmp_path, kind):
    pixels, tags = TIFFS[kind]
    tifffile.imwrite(file := tmp_path / "ramp.tif", pixels, **tags)
    assert_shows(file, RAMP, 3e-3)
    assert len(Picture(str(file)).notes) == any(word in kind for word in ("channel", "signed", "pages"))


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *(("1", name) for name in ("raw", "tiff_ccitt", "group3", "group4")),
        *(("RGB", name) for name in ("tiff_lzw", "packbits", "tiff_adobe_deflate", "jpeg")),
        *((mode, "jpeg") for mode in ("L", "YCbCr", "CMYK")),
        *((mode, "tiff_lzw") for mode in ("P", "LA", "YCbCr", "CMYK")),
    ],
)
def test_tiffs_that_libtiff_compressed(tmp_path, mode, compression):
    picture = Image.fromarray(BYTES).convert(mode)
    picture.save(file := tmp_path / "ramp.tif", compression=compression)
    assert_shows(file, np.asarray(picture.convert("L")) / 255, 3e-2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_upright(tmp_path, orientation):
    picture = Image.fromarray(BYTES)
    picture.getexif()[274] = orientation
    tifffile.imwrite(file := tmp_path / "turned.tif", BYTES, extratags=[(274, "H", 1, orientation)])
    assert_shows(file, np.asarray(ImageOps.exif_transpose(picture)) / 255, 1e-6)


def test_a_thumbnail_before_the_picture_is_passed_over(tmp_path):
    with tifffile.TiffWriter(file := tmp_path / "both.tif") as tiff:
        tiff.write(NOISE[:4, :4], subfiletype=1, **GREY)
        tiff.write(WORDS)
    assert_shows(file, RAMP, 1e-4)


@pytest.mark.parametrize(
    ("pixels", "tags", "cause"),
    [
        (RAMP + 1j, {}, "complex numbers"),
        (RAMP * np.nan, {}, "NaN"),
        (0 * BYTES, {}, "black"),
        (BYTES, {"photometric": "cfa"}, "CFA samples"),
    ],
)
def test_tiffs_without_a_brightness_are_refused(refused, pixels, tags, cause):
    tifffile.imwrite("odd.tif", pixels, **tags)
    assert cause in refused("workload=cdp", "workload.object=odd.tif")


@pytest.mark.parametrize("name", ["cut.png", "cut.tif"])
@pytest.mark.parametrize("kept", [0, 6, 20, 60, 600])
def test_a_picture_that_is_cut_short_is_refused(tmp_path, name, kept):
    Image.fromarray(NOISE).save(file := tmp_path / name)
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(ValueError, match="cut short"):
        Picture(str(file))


def test_a_palette_without_its_colours_is_refused(tmp_path):
    tifffile.imwrite(file := tmp_path / "damaged.tif", BYTES)
    with tifffile.TiffFile(file, mode="r+") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.PALETTE)
    with pytest.raises(ValueError, match="not a picture"):
        Picture(str(file))


@pytest.mark.slow
def test_pictures_become_the_object(tmp_path):
    Image.fromarray(WORDS).save(file := tmp_path / "ramp.png")
    workload = CodedDiffraction(image_shape=RAMP.shape, object=str(file), object_phase=str(file), iterations=2)
    _, trial = run_checked(workload, cpu_backend())
    assert_close(trial.problem.truth, RAMP * np.exp(1j * np.pi * (RAMP - 0.5)), 1e-3)
