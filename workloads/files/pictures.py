"""Pictures as arrays of brightness."""

import warnings
from pathlib import Path

import numpy as np

from workloads.base import Host
from workloads.files.arrays import check_unpacked_size, existing_file

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


def _pixels(path: Path) -> Host:
    """`(height, width, channels)` at the file's own depth."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as opened:
            check_unpacked_size(path, 4 * opened.width * opened.height * len(opened.getbands()))
            picture = ImageOps.exif_transpose(opened)
            deep = picture.mode.startswith(("I", "F"))
            return np.atleast_3d(np.asarray(picture if deep else picture.convert("RGBA")))
    except Image.DecompressionBombError:
        raise ValueError(f"{path} has over {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels. Scale it down") from None
    except UnidentifiedImageError:
        import tifffile  # for the sample formats that Pillow lacks

        try:
            with tifffile.TiffFile(path) as tiff:
                page = tiff.pages.first
                check_unpacked_size(path, page.nbytes)
                pixels = page.asarray()
                return np.atleast_3d(np.moveaxis(pixels, 0, -1) if page.axes == "SYX" else pixels)
        except tifffile.TiffFileError as error:
            raise OSError from error


def read_picture(name: str, shape: tuple[int, ...]) -> Host:
    """Brightness resized to `shape`, with the brightest pixel at 1. What is transparent is dark."""
    from PIL import Image

    try:
        pixels = _pixels(existing_file(name))
    except (OSError, SyntaxError):
        raise ValueError(f"{name} is cut short or is not a picture. Save it as PNG, TIFF or JPEG") from None
    grey = pixels[..., :3] @ np.array(_LUMA, np.float32) if pixels.shape[-1] >= 3 else pixels[..., 0].astype(np.float32)
    if pixels.shape[-1] in (2, 4):
        grey *= pixels[..., -1]
    if not np.isfinite(grey).all():
        raise ValueError(f"{name} holds NaN or infinity. Replace those pixels")
    grey = (grey - min(grey.min(), 0)).astype(np.float32)
    resized = np.asarray(Image.fromarray(grey).resize((shape[1], shape[0]), Image.Resampling.BILINEAR), float)
    return resized / max(resized.max(), 1e-30)
