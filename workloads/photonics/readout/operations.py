"""The few array operations that the stages need, and that NumPy, CuPy and torch spell differently."""

from backends import Array, Backend
from workloads.base import complex_of


def as_complex(pairs: Array, backend: Backend) -> Array:
    """Views reals `(..., 2)` as complex numbers `(...)`."""
    if backend.library == "torch":
        torch = backend.xp
        return torch.view_as_complex(pairs)
    return pairs.view(complex_of(pairs.dtype))[..., 0]


def as_pairs(numbers: Array, backend: Backend) -> Array:
    """Views contiguous complex numbers `(...)` as reals `(..., 2)`."""
    if backend.library == "torch":
        torch = backend.xp
        return torch.view_as_real(numbers)
    return numbers.view(numbers.real.dtype).reshape(*numbers.shape, 2)


def contiguous(array: Array) -> Array:
    """The array in one piece, row by row, as kernels take it. It is copied only if it is not so already."""
    return array.ravel().reshape(array.shape)


def zero_columns(like: Array, columns: int, backend: Backend) -> Array:
    """Zeros with the rows, type and device of `like`."""
    shape = (*like.shape[:-1], columns)
    return like.new_zeros(shape) if backend.library == "torch" else backend.xp.zeros(shape, like.dtype)


def add_by_index(values: Array, index: Array, size: int, backend: Backend) -> Array:
    """`size` columns, where column `i` of `values` is added to column `index[i]`."""
    sums = zero_columns(values, size, backend)
    if backend.library == "torch":
        return sums.index_add(-1, index, values)
    if backend.on_gpu:
        backend.xp.add.at(sums.T, index, values.T)
        return sums
    # NumPy has a fast loop only for one-dimensional arrays.
    for row_sums, row in zip(sums.reshape(-1, size), values.reshape(-1, len(index)), strict=True):
        backend.xp.add.at(row_sums, index, row)
    return sums
