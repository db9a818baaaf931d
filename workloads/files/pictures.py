"""Pictures as arrays of colours or of brightness. The libraries that decode them are imported only when one is read."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from workloads.base import Host
from workloads.files.arrays import TIFF_MAGICS, FileTooLarge, check_unpacked_size, existing_file

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_PHOTOMETRIC_TAG = 262
_ORIENTATION_TAG = 274
_WHITE_8_BITS = 255
_WHITE_16_BITS = 65535
_PNG_DEPTH_AT = 24  # the byte of a PNG file that gives the bits of a sample


class _Decoded(NamedTuple):
    colours: Host  # (height, width, 1 or 3), at the file's own depth
    alpha: Host | None = None
    orientation: int = 1
    frames: int = 1
    unused_channels: int = 0
    white: float | None = None  # the largest value of that depth; floats and signed numbers have none
    opaque: float = 1  # the largest value of alpha


class _UnsupportedPicture(Exception):
    """A sound picture of a kind that has no brightness."""


def _split_alpha(pixels: Host) -> tuple[Host, Host | None]:
    pixels = np.atleast_3d(pixels)
    return (pixels[..., :-1], pixels[..., -1]) if pixels.shape[-1] in (2, 4) else (pixels, None)


def _decode_with_pillow(path: Path, start: bytes) -> _Decoded:
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as picture:
            check_unpacked_size(path, 4 * picture.width * picture.height * len(picture.getbands()))
            frames = getattr(picture, "n_frames", 1)
            if picture.format == "PNG" and start[_PNG_DEPTH_AT] == 16:  # Pillow would cut its colours to 8 bits
                from imagecodecs import png_decode

                orientation = picture.getexif().get(_ORIENTATION_TAG, 1)
                colours, alpha = _split_alpha(png_decode(path.read_bytes()))
                return _Decoded(colours, alpha, orientation, frames, white=_WHITE_16_BITS, opaque=_WHITE_16_BITS)
            upright = ImageOps.exif_transpose(picture)
            if upright.mode.startswith(("I", "F")):  # grey, with more than 8 bits
                white = _WHITE_16_BITS if upright.mode.startswith("I;16") else None
                return _Decoded(np.atleast_3d(np.asarray(upright)), frames=frames, white=white)
            colours, alpha = _split_alpha(np.asarray(upright.convert("RGBA")))
            return _Decoded(colours, alpha, frames=frames, white=_WHITE_8_BITS, opaque=_WHITE_8_BITS)
    except Image.DecompressionBombError:
        raise _UnsupportedPicture(f"has over {2 * (Image.MAX_IMAGE_PIXELS or 0):,} pixels. Scale it down") from None


def _tiff_colours(page: Any, samples: Host) -> tuple[Host, int]:
    """Grey or RGB by the page's photometric interpretation, and the number of samples that it took."""
    from tifffile import COMPRESSION, PHOTOMETRIC

    def complement(values: Host) -> Host:
        full = 2**page.bitspersample - 1 if values.dtype.kind in "bu" else values.max()
        return full - values.astype(np.result_type(values, np.float32))

    kind = page.photometric if _PHOTOMETRIC_TAG in page.tags or page.bitspersample == 1 else PHOTOMETRIC.MINISBLACK
    match kind:
        case PHOTOMETRIC.MINISBLACK:
            return samples[..., :1], 1
        case PHOTOMETRIC.MINISWHITE:
            return complement(samples[..., :1]), 1
        case PHOTOMETRIC.PALETTE:
            return page.colormap.T[samples[..., 0].astype(np.uint16)], 1
        case PHOTOMETRIC.RGB:
            return samples[..., :3], 3
        case PHOTOMETRIC.YCBCR if page.compression == COMPRESSION.JPEG and page.planarconfig == 1:
            return samples[..., :3], 3  # the decoder gives RGB
        case PHOTOMETRIC.YCBCR | PHOTOMETRIC.CIELAB | PHOTOMETRIC.ICCLAB:
            return samples[..., :1], 3  # the first sample is the brightness
        case PHOTOMETRIC.SEPARATED if samples.shape[-1] - len(page.extrasamples) == 4:
            return complement(samples[..., :3]) * complement(samples[..., 3:4]), 4  # from CMYK
    raise _UnsupportedPicture(f"has {getattr(kind, 'name', kind)} samples. Save it as grey or RGB")


def _tiff_white(page: Any, largest: int | None) -> float | None:
    """The value that `_tiff_colours` gives to white, if `largest` is the largest value of a sample."""
    from tifffile import PHOTOMETRIC

    if page.photometric == PHOTOMETRIC.PALETTE:
        return _WHITE_16_BITS
    if page.photometric == PHOTOMETRIC.SEPARATED and largest:
        return largest**2
    return largest


def _decode_tiff(path: Path, start: bytes) -> _Decoded:
    from tifffile import COMPRESSION, EXTRASAMPLE, TIFF, TiffFile

    with TiffFile(path) as tiff:
        pages = [page for page in tiff.pages if not (page.keyframe.is_reduced or page.keyframe.is_mask)]
        page = (pages or tiff.pages)[0].aspage()
        if page.compression == COMPRESSION.OJPEG or (page.is_subsampled and page.compression != COMPRESSION.JPEG):
            return _decode_with_pillow(path, start)  # old 8-bit YCbCr layouts, which tifffile does not decode
        if page.compression not in TIFF.DECOMPRESSORS:
            name = getattr(page.compression, "name", page.compression)
            raise _UnsupportedPicture(f"has compression {name}, which is not read. Save it uncompressed, or with LZW")
        check_unpacked_size(path, page.nbytes)
        _, depth, height, width, _ = page.shaped  # the samples come first if they are planar, and else last
        samples = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1).reshape(height, width, -1)
        if samples.dtype.kind == "c":
            raise _UnsupportedPicture("holds complex numbers. Save their amplitude and their phase as two pictures")
        colours, taken = _tiff_colours(page, samples)
        extras = samples.shape[-1] - taken
        # One extra sample that no tag explains is alpha. Associated alpha is in the colours already.
        meanings = page.extrasamples
        if not meanings and extras == 1:
            meanings = [EXTRASAMPLE.UNASSALPHA]
        alpha = None
        if EXTRASAMPLE.UNASSALPHA in meanings:
            alpha = samples[..., taken + meanings.index(EXTRASAMPLE.UNASSALPHA)]
        has_alpha = alpha is not None or EXTRASAMPLE.ASSOCALPHA in meanings
        largest = 2 ** int(np.max(page.bitspersample)) - 1 if samples.dtype.kind in "bu" else None
        return _Decoded(
            colours,
            alpha=alpha,
            orientation=int(page.tags.valueof(_ORIENTATION_TAG, 1)),
            frames=len(pages) * depth,
            unused_channels=extras - 1 if has_alpha else extras,
            white=_tiff_white(page, largest),
            opaque=largest or 1,
        )


def _decode(name: str) -> _Decoded:
    path = existing_file(name)
    try:
        with path.open("rb") as file:
            start = file.read(_PNG_DEPTH_AT + 1)
        decode = _decode_tiff if start.startswith(TIFF_MAGICS) else _decode_with_pillow
        return decode(path, start)
    except _UnsupportedPicture as error:
        raise ValueError(f"{name} {error}") from None
    except (FileTooLarge, ImportError, MemoryError):
        raise
    except PermissionError:
        raise ValueError(f"{name} may not be read. Check its permissions") from None
    except Exception as error:  # on a damaged header, the decoders raise errors of every kind
        raise ValueError(f"{name} is cut short or is not a picture. Save it as PNG, TIFF or JPEG") from error


def _upright(image: Host, orientation: int) -> Host:
    """Undo the orientation tag of TIFF and Exif. 1 is upright, and from 5 on the stored rows are the columns."""
    if orientation in (5, 6, 7, 8):
        image = image.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        image = image[:, ::-1]
    if orientation in (3, 4, 7, 8):
        image = image[::-1]
    return image


def _notes_on_omissions(name: str, decoded: _Decoded) -> list[str]:
    notes = []
    if decoded.frames > 1:
        notes.append(f"{name} holds {decoded.frames} pictures; took the first.")
    if decoded.unused_channels > 0:
        notes.append(f"Did not use the last {decoded.unused_channels} of the channels in {name}.")
    return notes


def _require_finite(name: str, pixels: Host) -> None:
    if not np.isfinite(pixels).all():
        raise ValueError(f"{name} holds NaN or infinity. Replace those pixels")


def resized_plane(plane: Host, height: int, width: int) -> Host:
    """Resize a two-dimensional array bilinearly, in float32."""
    from PIL import Image

    picture = Image.fromarray(np.ascontiguousarray(plane, np.float32))
    return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))


class ColourPicture:
    """A picture's colours, upright and at its own size. What is transparent is dark.

    Attributes:
        planes: `(channels, height, width)`, with one channel if the picture is grey, and else three.
        white: The largest value that the file's depth allows, or None for floats and signed numbers.
        notes: What was left out.
    """

    def __init__(self, name: str) -> None:
        decoded = _decode(name)
        colours = decoded.colours
        if (colours == colours[..., :1]).all():
            colours = colours[..., :1]
        colours = colours.astype(np.float32)
        if decoded.alpha is not None:
            colours *= decoded.alpha[..., None] / np.float32(decoded.opaque)
        _require_finite(name, colours)
        self.planes = np.moveaxis(_upright(colours, decoded.orientation), -1, 0)
        self.white = decoded.white
        self.notes = _notes_on_omissions(name, decoded)


class Picture:
    """A picture's `brightness` at its own size, from 0. What is transparent is dark; `notes` say what was left out."""

    def __init__(self, name: str) -> None:
        decoded = _decode(name)
        colours = decoded.colours
        grey = colours @ LUMA if colours.shape[-1] == 3 else colours[..., 0].astype(np.result_type(colours, "f4"))
        # At the peak of reading, the samples are there twice, beside the colours and the brightness as floats.
        self.reading_bytes = 2 * colours.nbytes + (colours.shape[-1] + 1) * grey.nbytes
        self.notes = _notes_on_omissions(name, decoded)
        darkest = grey.min()
        if darkest < 0:
            self.notes.append(f"{name} has negative values; took the lowest, {darkest:g}, as black.")
            grey -= darkest
        if decoded.alpha is not None:
            grey *= decoded.alpha
        _require_finite(name, grey)
        _, exponent = np.frexp(grey.max())  # a power of two brings any range into float32's, and rounds nothing
        self.brightness = _upright(np.ldexp(grey, -exponent, out=grey), decoded.orientation)

    def resized(self, shape: tuple[int, ...]) -> Host:
        """The brightness at another size, with the brightest pixel at 1."""
        resized = resized_plane(self.brightness, *shape).astype(float)
        return resized / max(resized.max(), 1e-30)
