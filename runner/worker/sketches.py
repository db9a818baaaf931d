"""A few numbers that stand for an output, so that two revisions' answers can be compared without keeping them."""

import hashlib

import numpy as np

from runner.study.schema import Sketch

_PIECES = 64
_BLOCK = 2**18  # entries at a time, which bounds the memory
# A difference beyond rounding, as a share of the values' own size, by the bytes of a real number.
_TOLERANCE = {2: 1e-2, 4: 1e-4}
_DOUBLE_TOLERANCE = 1e-9


def sketch_of(array: np.ndarray) -> Sketch:
    """Whole numbers are known by their digest. Others are cut into pieces, each with its sum under random weights."""
    flat = array.reshape(-1)
    sketch = Sketch(shape=list(array.shape), digest="", sums=[], margins=[])
    digest = hashlib.sha256()
    if flat.dtype.kind not in "fc":
        digest.update(flat.astype(np.int64 if flat.dtype.kind in "biu" else "U").tobytes())
        return {**sketch, "digest": digest.hexdigest()[:16]}
    real = np.ascontiguousarray(flat).view(flat.real.dtype)
    tolerance = _TOLERANCE.get(real.itemsize, _DOUBLE_TOLERANCE)
    rng = np.random.default_rng(0)
    largest = 0.0
    for piece in np.array_split(real, max(min(real.size, _PIECES), 1)):
        total = 0.0
        for start in range(0, piece.size, _BLOCK):
            block = piece[start : start + _BLOCK].astype(np.float64)
            finite = np.isfinite(block)
            digest.update(np.flatnonzero(~finite).tobytes() + b";")
            block[~finite] = 0
            total += float(block @ rng.standard_normal(block.size))
            largest = max(largest, float(np.abs(block).max()))
        sketch["sums"].append(total)
        sketch["margins"].append(tolerance * piece.size**0.5)
    # Rounding moves each entry by a share of the largest, and a sum of n entries by √n times that.
    sketch["margins"] = [margin * largest for margin in sketch["margins"]]
    return {**sketch, "digest": digest.hexdigest()[:16]}
