"""L1 distances with their gradients, as autograd functions. `torch.cdist` is tens of times slower for p=1."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from embeddings.backends.torch_backend.tables import compute_distances as compute_torch_distances
from embeddings.backends.triton_backend.tiles import L1, TileShape, compute_distance_tile, get_block_indices

PAIRWISE_TILE = TileShape(16, 128, 1)
GRADIENT_TILE = TileShape(8, 128, 1)


@triton.jit
def pairwise_l1_kernel(
    left: tl.tensor,
    transposed_right: tl.tensor,
    distances: tl.tensor,
    left_count: tl.constexpr,
    right_count: tl.constexpr,
    width: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_columns: tl.constexpr,
) -> None:
    """Compute distances[g, i, j] = sum(abs(left[g, i, :] - transposed_right[g, :, j])).

    Args:
        left: Shape (groups, left_count, width).
        transposed_right: Shape (groups, width, right_count).
        distances: The output, of shape (groups, left_count, right_count).
        left_count: The number of left vectors in a group.
        right_count: The number of right vectors in a group.
        width: The number of features.
        tile_rows: The number of left vectors of one program.
        tile_columns: The number of right vectors of one program.
    """
    group = tl.program_id(0).to(tl.int64)
    rows = get_block_indices(tl.program_id(1), tile_rows, left_count)[:, None]
    columns = get_block_indices(tl.program_id(2), tile_columns, right_count)[None, :]
    left += group * left_count * width
    transposed_right += group * width * right_count
    distances += group * left_count * right_count
    tile = compute_distance_tile(left + rows * width, transposed_right + columns, right_count, width, L1)
    tl.store(distances + rows * right_count + columns, tile)


@triton.jit
def pairwise_l1_gradient_kernel(
    left: tl.tensor,
    right: tl.tensor,
    weights: tl.tensor,
    gradients: tl.tensor,
    weight_left_stride: tl.constexpr,
    weight_right_stride: tl.constexpr,
    left_count: tl.constexpr,
    right_count: tl.constexpr,
    width: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_columns: tl.constexpr,
) -> None:
    """Compute gradients[g, i] = sum over j of weights[g, i, j] * sign(left[g, i] - right[g, j]), with sign(0) = -1.

    Args:
        left: Shape (groups, left_count, width).
        right: Shape (groups, right_count, width).
        weights: The gradient of the distances, of shape (groups, left_count, right_count). It may be transposed.
        gradients: The output, with the shape of `left`.
        weight_left_stride: The stride of axis 1 of `weights`.
        weight_right_stride: The stride of its axis 2.
        left_count: The number of left vectors in a group.
        right_count: The number of right vectors in a group.
        width: The number of features.
        tile_rows: The number of left vectors of one program.
        tile_columns: The number of features of one program.
    """
    row_tile_count: tl.constexpr = (left_count + tile_rows - 1) // tile_rows
    group = (tl.program_id(0) // row_tile_count).to(tl.int64)
    rows = get_block_indices(tl.program_id(0) % row_tile_count, tile_rows, left_count)[:, None]
    features = get_block_indices(tl.program_id(1), tile_columns, width)[None, :]
    offsets = group * left_count * width + rows * width + features
    left_values = tl.load(left + offsets)
    right += group * right_count * width + features
    weights += group * left_count * right_count + rows * weight_left_stride

    # A comparison and a predicated addition for each element: sum(w * sign) = 2 * sum(w where positive) - sum(w).
    positive_sums = tl.zeros((tile_rows, tile_columns), tl.float32)
    weight_sums = tl.zeros((tile_rows, 1), tl.float32)
    for _ in tl.range(right_count, loop_unroll_factor=4):
        weight = tl.load(weights)
        positive_sums = tl.where(left_values > tl.load(right), positive_sums + weight, positive_sums)
        weight_sums += weight
        right += width
        weights += weight_right_stride
    tl.store(gradients + offsets, 2 * positive_sums - weight_sums)


@triton.jit
def paired_l1_kernel(
    left: tl.tensor,
    right: tl.tensor,
    distances: tl.tensor,
    right_count: tl.constexpr,
    width: tl.constexpr,
    padded_width: tl.constexpr,
) -> None:
    """Compute distances[i, j] = sum(abs(left[i] - right[i, j])), with one program for each.

    Args:
        left: Shape (num_rows, width).
        right: Shape (num_rows, right_count, width).
        distances: The output, of shape (num_rows, right_count).
        right_count: The number of right vectors for each left one.
        width: The number of features.
        padded_width: `width`, rounded up to a power of two.
    """
    pair = tl.program_id(0).to(tl.int64)
    features = tl.arange(0, padded_width)
    left_values = tl.load(left + pair // right_count * width + features, features < width, 0.0)
    right_values = tl.load(right + pair * width + features, features < width, 0.0)
    tl.store(distances + pair, tl.sum(tl.abs(left_values - right_values)))


@triton.jit
def paired_l1_gradient_kernel(
    left: tl.tensor,
    right: tl.tensor,
    weights: tl.tensor,
    left_gradients: tl.tensor,
    right_gradients: tl.tensor,
    right_count: tl.constexpr,
    width: tl.constexpr,
    padded_width: tl.constexpr,
) -> None:
    """Compute the gradients of sum(weights * distances) for the distances of `paired_l1_kernel`.

    Args:
        left: Shape (num_rows, width). There is one program for each row.
        right: Shape (num_rows, right_count, width).
        weights: The gradient of the distances, of shape (num_rows, right_count).
        left_gradients: The output for `left`, with its shape.
        right_gradients: The output for `right`, with its shape.
        right_count: The number of right vectors for each left one.
        width: The number of features.
        padded_width: `width`, rounded up to a power of two.
    """
    row = tl.program_id(0).to(tl.int64)
    features = tl.arange(0, padded_width)
    left_values = tl.load(left + row * width + features, features < width)
    left_gradient = tl.zeros((padded_width,), tl.float32)
    for index in range(right_count):
        pair = row * right_count + index
        right_values = tl.load(right + pair * width + features, features < width)
        signs = (left_values > right_values).to(tl.float32) - (left_values < right_values).to(tl.float32)
        gradient = tl.load(weights + pair) * signs
        tl.store(right_gradients + pair * width + features, -gradient, features < width)
        left_gradient += gradient
    tl.store(left_gradients + row * width + features, left_gradient, features < width)


class PairwiseL1(torch.autograd.Function):
    """(groups, m, n) distances between contiguous (groups, m, width) and (groups, n, width) tensors."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        group_count, left_count, width = left.shape
        right_count = right.shape[1]
        distances = left.new_empty(group_count, left_count, right_count)
        tile_rows, tile_columns, warp_count = PAIRWISE_TILE
        grid = (group_count, triton.cdiv(left_count, tile_rows), triton.cdiv(right_count, tile_columns))
        pairwise_l1_kernel[grid](
            left,
            right.mT.contiguous(),
            distances,
            left_count,
            right_count,
            width,
            tile_rows,
            tile_columns,
            num_warps=warp_count,
        )
        return distances

    @staticmethod
    def backward(context: Any, weights: Tensor) -> tuple[Tensor, Tensor]:
        left, right = context.saved_tensors
        weights = weights.contiguous()
        return _compute_pairwise_gradient(left, right, weights), _compute_pairwise_gradient(right, left, weights.mT)


def _compute_pairwise_gradient(left: Tensor, right: Tensor, weights: Tensor) -> Tensor:
    group_count, left_count, width = left.shape
    gradients = torch.empty_like(left)
    tile_rows, tile_columns, warp_count = GRADIENT_TILE
    tile_columns = min(tile_columns, triton.next_power_of_2(width))
    grid = (group_count * triton.cdiv(left_count, tile_rows), triton.cdiv(width, tile_columns))
    pairwise_l1_gradient_kernel[grid](
        left,
        right,
        weights,
        gradients,
        weights.stride(1),
        weights.stride(2),
        left_count,
        right.shape[1],
        width,
        tile_rows,
        tile_columns,
        num_warps=warp_count,
    )
    return gradients


class PairedL1(torch.autograd.Function):
    """(groups, m, n) distances between contiguous (groups, m, width) and (groups, m, n, width) tensors."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        distances = left.new_empty(right.shape[:-1])
        paired_l1_kernel[(distances.numel(),)](left, right, distances, right.shape[2], **get_row_options(left.shape[2]))
        return distances

    @staticmethod
    def backward(context: Any, weights: Tensor) -> tuple[Tensor, Tensor]:
        left, right = context.saved_tensors
        group_count, left_count, right_count, width = right.shape
        left_gradients = torch.empty_like(left)
        right_gradients = torch.empty_like(right)
        paired_l1_gradient_kernel[(group_count * left_count,)](
            left, right, weights.contiguous(), left_gradients, right_gradients, right_count, **get_row_options(width)
        )
        return left_gradients, right_gradients


def get_row_options(width: int) -> dict[str, int]:
    """Return the launch options of a kernel whose programs each hold a whole vector of `width` features."""
    padded_width = triton.next_power_of_2(width)
    return {"width": width, "padded_width": padded_width, "num_warps": min(16, triton.cdiv(padded_width, 256))}


def compute_distances(queries: Tensor, candidates: Tensor, p: float) -> Tensor:
    """Replace `tables.compute_distances`, with the same `queries`, `candidates`, `p` and result."""
    if p != 1:
        return compute_torch_distances(queries, candidates, p)
    function = PairedL1 if candidates.dim() == 4 else PairwiseL1
    return function.apply(queries.contiguous(), candidates.contiguous())
