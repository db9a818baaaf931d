"""Many images as one picture, for the report."""

import numpy as np

from workloads.base import Host


def _picture(channels: Host) -> Host:
    """Three channels are drawn as colours, and any other number side by side."""
    return np.moveaxis(channels, 0, -1) if len(channels) == 3 else np.hstack(list(channels))


def sheet(images: Host, columns: int) -> Host:
    """Lays `(count, channels, height, width)` out in rows of `columns` images, with blank gaps."""
    pictures = np.array([_picture(image) for image in images])
    gap = max(pictures.shape[1] // 8, 1)
    columns = min(len(pictures), columns)
    missing = -len(pictures) % columns  # in the last row
    margins = [(0, missing), (0, gap), (0, gap), (0, 0)][: pictures.ndim]
    framed = np.pad(pictures, margins, constant_values=np.nan)  # NaN is drawn blank
    rows = [np.hstack(list(framed[i : i + columns])) for i in range(0, len(framed), columns)]
    return np.vstack(rows)[:-gap, :-gap]
