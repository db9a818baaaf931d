"""Each intrinsic against NumPy. Compiling is slow, so one kernel applies them all."""

import ctypes
import mmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from backends import simd
from backends.jit import inline, serial, share

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])
MOST_LANES = 32
counts = st.integers(-3, 20)


@inline
def as_row(rows, row, vector):
    simd.store(rows, row * MOST_LANES, simd.widen(vector))
    return row + 1


@serial
def apply_all(first, second, start, count, number, rows):
    like, four = simd.line(first), simd.sized(first, (0, 0, 0, 0))
    a, b = simd.load(like, first, start), simd.load(like, second, start)
    row = as_row(rows, 0, like)
    row = as_row(rows, row, four)
    row = as_row(rows, row, simd.times(four, 3))
    row = as_row(rows, row, a)
    row = as_row(rows, row, simd.keep(a, count))
    row = as_row(rows, row, simd.tile(four, a))
    row = as_row(rows, row, simd.tile(simd.times(like, 2), a))
    row = as_row(rows, row, simd.even(a))
    row = as_row(rows, row, simd.odd(a))
    row = as_row(rows, row, simd.swap(a))
    row = as_row(rows, row, simd.conj(a))
    row = as_row(rows, row, simd.weave(a, b))
    row = as_row(rows, row, simd.transpose(simd.weave(a, b), four))
    row = as_row(rows, row, simd.sqrt(a))
    row = as_row(rows, row, simd.maximum(a, b))
    row = as_row(rows, row, simd.minimum(a, number))
    row = as_row(rows, row, a + b)
    row = as_row(rows, row, number - a)
    row = as_row(rows, row, a * number)
    row = as_row(rows, row, a / b)
    a += 2
    a -= b
    a *= b
    as_row(rows, row, a)
    return simd.lanes(like), simd.item(first, start)


def expected_rows(a, b, count, number):
    woven = np.column_stack([a, b]).ravel()
    return {
        "line": np.zeros(len(a)),
        "sized": np.zeros(4),
        "times": np.zeros(12),
        "load, store and widen": a,
        "keep": np.where(np.arange(len(a)) < count, a, 0),
        "tile, shorter": a[:4],
        "tile, longer": np.tile(a, 2),
        "even": a[::2],
        "odd": a[1::2],
        "swap": a.reshape(-1, 2)[:, ::-1].ravel(),
        "conj": a.view(np.result_type(a, np.complex64)).conj().view(a.dtype),
        "weave": woven,
        "transpose": woven.reshape(-1, 4).T.ravel(),
        "sqrt": np.sqrt(a),
        "maximum": np.where(np.isnan(b), a, np.maximum(a, b)),
        "minimum": np.minimum(a, number),
        "+": a + b,
        "-": number - a,  # NumPy, too, gives a Python number the array's precision
        "*": a * number,
        "/": a / b,
        "+=, -= and *=": (a + 2 - b) * b,
    }


@DTYPES
@given(data=st.data(), start=st.integers(0, 8), count=counts, number=st.floats(-1e6, 1e6))
def test_lanewise_intrinsics_equal_numpy_to_the_bit(dtype, data, start, count, number):
    first, second = data.draw(arrays(dtype, (2, 24), fill=st.nothing()))  # infinities and NaN included
    lanes = 64 // first.itemsize
    with np.errstate(all="ignore"):
        expected = expected_rows(first[start : start + lanes], second[start : start + lanes], count, number)
    rows = np.full((len(expected), MOST_LANES), 7.0)
    np.testing.assert_equal(apply_all(first, second, start, count, number, rows), (lanes, first[start]))
    for (name, values), row in zip(expected.items(), rows, strict=True):
        np.testing.assert_array_equal(row[: len(values)], values, err_msg=name)
        assert np.all(row[len(values) :] == 7), f"{name} has too many lanes"


@serial
def add_up(values, folded):
    vector = simd.load(simd.line(values), values, 0)
    simd.store(folded, 0, simd.fold(simd.sized(values, (0, 0)), vector))
    return simd.total(vector)


@DTYPES
@given(values=st.lists(st.integers(-(2**19), 2**19), min_size=16, max_size=16))
def test_sums_of_whole_numbers_are_exact_in_any_order(dtype, values):
    values, folded = np.array(values, dtype), np.zeros(2, dtype)
    vector = values[: 64 // values.itemsize]
    assert add_up(values, folded) == vector.sum()
    assert np.array_equal(folded, vector.reshape(-1, 2).sum(axis=0))


@serial
def rearrange(values, row, results):
    """Four cache lines, so that `transpose` works in stages."""
    one, short = simd.line(values), simd.sized(values, row)
    two = simd.times(one, 2)
    four = simd.join(simd.load(two, values, 0), simd.load(two, values, simd.lanes(two)))
    simd.prefetch(values, 2**40)
    simd.prefetch_vector(four, values, 2**40)
    simd.claim_vector(four, values, -(2**40))
    simd.store(results[0], 0, simd.transpose(four, short))
    simd.store(results[1], 0, simd.add_pieces(simd.load(one, values, 0), four))
    simd.store(results[2], 0, simd.add_pieces(four, simd.load(short, values, 0)))
    return simd.lanes(simd.outer(short, one))


@pytest.mark.parametrize(("dtype", "row"), [(np.float32, 4), (np.float32, 16), (np.float64, 2), (np.float64, 8)])
def test_vectors_of_several_lines(dtype, row):
    lanes = 64 // dtype().itemsize
    values, results = np.arange(4 * lanes, dtype=dtype) ** 2, np.zeros((3, 4 * lanes), dtype)
    assert rearrange(values, (0,) * row, results) == row * lanes
    assert np.array_equal(results[0], values.reshape(-1, row).T.ravel())
    assert np.array_equal(results[1, :lanes], values[:lanes] + values.reshape(4, lanes).sum(axis=0))
    assert np.array_equal(results[2], values + np.pad(values[:row], (0, len(values) - row)))


@serial
def move_some(source, target, start, count, loaded):
    vector = simd.load_some(simd.line(source), source, start, count)
    simd.store(loaded, 0, vector)
    simd.store_some(target, start, vector + 1, count)


@DTYPES
@given(start=st.integers(0, 8), count=counts | st.just(2**32))
def test_partial_moves_take_only_their_lanes(dtype, start, count):
    source, target = np.arange(1, 25, dtype=dtype), np.zeros(24, dtype)
    loaded = np.full(64 // source.itemsize, np.nan, dtype)
    move_some(source, target, start, count, loaded)
    moved = source[start : start + np.clip(count, 0, len(loaded))]
    assert np.array_equal(loaded, np.pad(moved, (0, len(loaded) - len(moved))))
    assert np.array_equal(target, np.pad(moved + 1, (start, 24 - start - len(moved))))


@DTYPES
def test_partial_moves_stop_short_of_a_forbidden_page(dtype):
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE), dtype)
    allowed, forbidden = np.split(pages, 2)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(forbidden.ctypes.data), mmap.PAGESIZE, 0) == 0
    move_some(allowed, allowed, len(allowed) - 3, 3, np.zeros(16, dtype))
    assert allowed[-4:].tolist() == [0, 1, 1, 1]


@given(count=st.integers(0, 1000), parts=st.integers(1, 70))
def test_shares_are_even_and_cover_the_range(count, parts):
    shares = [range(*share.py_func(count, part, parts)) for part in range(parts)]
    assert [i for one in shares for i in one] == list(range(count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
