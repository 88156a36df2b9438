"""Arithmetic on the rows of buffers: float32 matrices that are aligned, and zero-padded to whole SIMD vectors.

A row is passed as a matrix and an index, which is cheaper than a view. Each docstring's formula defines its parameters.
"""

import math

import numpy as np

from embeddings.kernels.jit import i64, jit_inline
from embeddings.kernels.simd import (
    FLOAT_BYTES,
    LANES,
    TILE_ROWS,
    absolute,
    copy_floats,
    load_column,
    load_tile,
    load_vector,
    multiply_add,
    prefetch,
    reduce_sum,
    store_block,
    store_row_sums,
    zero_tile,
    zero_vector,
)

L1, L2, SQUARED_L2, DOT = range(4)  # the values of a `metric`

_FLOATS_PER_CACHE_LINE = 16
_PREFETCH_DISTANCE_ROWS = 4


def pad_to_lanes(size: int) -> int:
    """Return `size` rounded up to a whole number of SIMD vectors."""
    return math.ceil(size / LANES) * LANES


def allocate_aligned(*shape: int) -> np.ndarray:
    """Return float32 zeros of `shape` that start on a cache line, with the last axis padded to whole SIMD vectors."""
    padded_shape = (*shape[:-1], pad_to_lanes(shape[-1]))
    size = math.prod(padded_shape)
    memory = np.zeros(size + _FLOATS_PER_CACHE_LINE, np.float32)
    start = -memory.ctypes.data // FLOAT_BYTES % _FLOATS_PER_CACHE_LINE
    return memory[start : start + size].reshape(padded_shape)


@jit_inline
def prefetch_row(table: np.ndarray, row: int) -> None:
    """Request the cache lines of table[row] ahead of their use."""
    for column in range(0, table.shape[1], _FLOATS_PER_CACHE_LINE):
        prefetch(table, row, column)


@jit_inline
def gather_rows(table: np.ndarray, ids: np.ndarray, count: int, out: np.ndarray) -> None:
    """Set out[i] = table[ids[i]] for i < count. `table` need not be padded."""
    for i in range(count):
        prefetch_row(table, i64(ids[min(i + _PREFETCH_DISTANCE_ROWS, count - 1)]))
        copy_floats(out[i], table[ids[i]], table.shape[1])


@jit_inline
def dot(left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> float:
    """Return left[left_row] . right[right_row]."""
    sums = zero_vector()
    for column in range(0, left.shape[1], LANES):
        sums = multiply_add(load_vector(left, left_row, column), load_vector(right, right_row, column), sums)
    return reduce_sum(sums)


@jit_inline
def add_scaled(
    out: np.ndarray, out_row: int, left: np.ndarray, left_row: int, scale: float, right: np.ndarray, right_row: int
) -> None:
    """Set out[out_row] = left[left_row] + scale * right[right_row]. The rows may be the same."""
    for column in range(0, out.shape[1], LANES):
        values = multiply_add(scale, load_vector(right, right_row, column), load_vector(left, left_row, column))
        store_block(out, out_row, column, values)


@jit_inline
def remove_component(
    out: np.ndarray, out_row: int, vectors: np.ndarray, vector_row: int, units: np.ndarray, unit_row: int
) -> None:
    """Set out[out_row] = v - (v . u) u, for v = vectors[vector_row] and u = units[unit_row]."""
    add_scaled(out, out_row, vectors, vector_row, -dot(vectors, vector_row, units, unit_row), units, unit_row)


@jit_inline
def scale_row(matrix: np.ndarray, row: int, scale: float) -> None:
    """Set matrix[row] *= scale."""
    for column in range(0, matrix.shape[1], LANES):
        store_block(matrix, row, column, scale * load_vector(matrix, row, column))


@jit_inline
def clear_row(matrix: np.ndarray, row: int) -> None:
    """Set matrix[row] = 0."""
    for column in range(0, matrix.shape[1], LANES):
        store_block(matrix, row, column, zero_vector())


@jit_inline
def _accumulate_metric(metric: int, sums: float, left: float, right: float) -> float:
    """Add the terms of one vector or tile of coordinates to `sums`."""
    if metric == L1:
        return sums + absolute(left - right)
    if metric == DOT:
        return multiply_add(left, right, sums)
    return multiply_add(left - right, left - right, sums)


@jit_inline
def compute_distance(metric: int, left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> float:
    """Return metric(left[left_row], right[right_row]), with the same bits as `compute_pairwise` gives."""
    sums = zero_vector()
    for column in range(0, left.shape[1], LANES):
        left_values = load_vector(left, left_row, column)
        sums = _accumulate_metric(metric, sums, left_values, load_vector(right, right_row, column))
    return np.sqrt(reduce_sum(sums)) if metric == L2 else reduce_sum(sums)


@jit_inline
def compute_pairwise(metric: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Set out[i, j] = metric(left[i], right[j]). It reads `right` and writes `out` up to a whole tile of j."""
    for j in range(0, len(right), TILE_ROWS):
        for i in range(len(left)):
            sums = zero_tile()
            for column in range(0, left.shape[1], LANES):
                sums = _accumulate_metric(metric, sums, load_vector(left, i, column), load_tile(right, j, column))
            store_row_sums(out, i, j, sums)
    if metric == L2:
        for i in range(len(left)):
            for j in range(len(right)):
                out[i, j] = np.sqrt(out[i, j])


@jit_inline
def matmul(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Set out = left @ right, for `left` of any strides. It reads `left` and writes `out` in whole tiles of rows."""
    for i in range(0, len(left), TILE_ROWS):
        for j in range(0, right.shape[1], LANES):
            sums = zero_tile()
            for k in range(len(right)):
                sums = multiply_add(load_column(left, i, k), load_vector(right, k, j), sums)
            store_block(out, i, j, sums)
