"""The register-tiled distance computation that the training and ranking kernels share."""

from typing import NamedTuple

import triton
import triton.language as tl

L1 = tl.constexpr(0)
SQUARED_L2 = tl.constexpr(1)
NEGATED_DOT = tl.constexpr(2)


class TileShape(NamedTuple):
    """The part of an output matrix that one program computes."""

    row_count: int
    column_count: int
    warp_count: int


@triton.jit
def compute_distance_tile(
    left: tl.tensor,
    right: tl.tensor,
    right_stride: tl.tensor,
    width: tl.constexpr,
    metric: tl.constexpr,
) -> tl.tensor:
    """Compute the distances of two blocks of vectors.

    Features are accumulated in index order, so a pair of vectors has the same distance in every kernel and tile.

    Args:
        left: Pointers to the first feature of each vector, of shape (rows, 1).
        right: Likewise, of shape (1, columns).
        right_stride: The offset between consecutive features of a right vector. Those of a left one are contiguous.
        width: The number of features.
        metric: `L1`, `SQUARED_L2` or `NEGATED_DOT`.

    Returns:
        Distances of shape (rows, columns).
    """
    distances = tl.zeros((left.shape[0], right.shape[1]), tl.float32)
    for _ in tl.range(width, loop_unroll_factor=8):
        left_values, right_values = tl.broadcast(tl.load(left), tl.load(right))
        if metric == L1:
            distances += tl.abs(left_values - right_values)
        elif metric == SQUARED_L2:
            differences = left_values - right_values
            distances = tl.fma(differences, differences, distances)
        else:
            distances = tl.fma(-left_values, right_values, distances)
        left += 1
        right += right_stride
    return distances


@triton.jit
def get_block_indices(block_index: tl.tensor, block_size: tl.constexpr, size: tl.constexpr) -> tl.tensor:
    """Return the `block_size` indices of the block `block_index`, clamped below `size` so that no mask is needed."""
    indices = block_index * block_size + tl.arange(0, block_size)
    if size % block_size != 0:
        indices = tl.minimum(indices, size - 1)
    return indices
