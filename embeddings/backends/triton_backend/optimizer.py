"""The row-sparse update of SGD and row-wise Adagrad: deterministic, with no atomics and no host synchronization."""

from collections.abc import Sequence

import triton
import triton.language as tl
from torch import Tensor

from embeddings.backends.triton_backend.distances import get_row_options
from embeddings.kernels.hyperparameters import ADAGRAD_EPSILON

DUPLICATES_PER_ITERATION = 4
_ADAGRAD_EPSILON = tl.constexpr(ADAGRAD_EPSILON)


@triton.jit
def _load_gradients(
    gradient_parts: tl.tuple,
    row_counts: tl.tuple,
    rows: tl.tensor,
    offsets: tl.tensor,
    mask: tl.tensor,
    row_size: tl.constexpr,
) -> tl.tensor:
    """Index the concatenation of `gradient_parts` by `rows`, without building it. Masked elements are 0."""
    values = tl.zeros(mask.shape, tl.float32)
    for part in tl.static_range(len(gradient_parts)):
        is_in_part = (rows >= 0) & (rows < row_counts[part])
        values += tl.load(gradient_parts[part] + rows * row_size + offsets, mask & is_in_part, 0.0)
        rows -= row_counts[part]
    return values


@triton.jit
def update_rows_kernel(
    table: tl.tensor,
    accumulators: tl.tensor,
    gradient_parts: tl.tuple,
    row_counts: tl.tuple,
    sorted_ids: tl.tensor,
    sort_order: tl.tensor,
    id_count: tl.tensor,
    learning_rate: tl.tensor,
    rate_multiplier: tl.tensor,
    use_adagrad: tl.constexpr,
    average: tl.constexpr,
    vectors_per_row: tl.constexpr,
    width: tl.constexpr,
    padded_width: tl.constexpr,
    block_size: tl.constexpr,
) -> None:
    """The program at the first occurrence of each id sums all of the id's gradients, in a fixed order.

    Args:
        table: The weights, of shape (num_rows, vectors_per_row, width).
        accumulators: Adagrad's sums, of shape (num_rows, vectors_per_row).
        gradient_parts: Tensors whose concatenated rows are the gradients.
        row_counts: The number of rows of each part.
        sorted_ids: The table row of each gradient, in ascending order.
        sort_order: The gradient row of each element of `sorted_ids`.
        id_count: The length of `sorted_ids`.
        learning_rate: A pointer to the learning rate.
        rate_multiplier: This table's factor of `learning_rate`.
        use_adagrad: Whether to use row-wise Adagrad instead of SGD.
        average: Whether the gradients of one id are averaged instead of summed.
        vectors_per_row: 1, or the number of rows of a matrix. The grid's second axis has this size.
        width: The number of features of a vector.
        padded_width: `width`, rounded up to a power of two.
        block_size: The number of duplicates in one iteration.
    """
    index = tl.program_id(0)
    row = tl.load(sorted_ids + index)
    if row != tl.load(sorted_ids + index - 1, index > 0, -1):  # also skips the padding, which is sorted first
        row_size: tl.constexpr = vectors_per_row * width
        features = tl.arange(0, padded_width)
        is_feature = features < width
        offsets = tl.program_id(1) * width + features
        gradient = _load_gradients(
            gradient_parts, row_counts, tl.load(sort_order + index), offsets, is_feature, row_size
        )
        occurrence_count = 1
        index += 1
        while tl.load(sorted_ids + index, index < id_count, -1) == row:
            indices = index + tl.arange(0, block_size)[:, None]
            is_duplicate = tl.load(sorted_ids + indices, indices < id_count, -1) == row
            gradient_rows = tl.load(sort_order + indices, is_duplicate, 0)
            mask = is_duplicate & is_feature[None, :]
            block = _load_gradients(gradient_parts, row_counts, gradient_rows, offsets[None, :], mask, row_size)
            gradient += tl.sum(block, 0)
            occurrence_count += tl.sum(is_duplicate.to(tl.int32))
            index += block_size
        if average:
            gradient /= occurrence_count

        step_size = tl.load(learning_rate) * rate_multiplier
        if use_adagrad:
            accumulator = accumulators + row.to(tl.int64) * vectors_per_row + tl.program_id(1)
            squared_sum = tl.load(accumulator) + tl.sum(gradient * gradient) / width
            tl.debug_barrier()  # every warp reads the accumulator before one of them overwrites it
            tl.store(accumulator, squared_sum)
            step_size /= tl.sqrt(squared_sum) + _ADAGRAD_EPSILON
        weights = table + row.to(tl.int64) * row_size + offsets
        tl.store(weights, tl.load(weights, is_feature) - step_size * gradient, is_feature)


def update_rows(
    table: Tensor,
    accumulators: Tensor,
    ids: Tensor,
    gradients: Sequence[Tensor],
    learning_rate: Tensor,
    rate_multiplier: float,
    *,
    use_adagrad: bool,
    average: bool,
) -> None:
    """Take one optimizer step on some rows of a table, in place.

    Args:
        table: Contiguous weights of shape (num_rows, row_size).
        accumulators: Adagrad's sums, of shape (num_rows,), or (num_rows, vectors_per_row) if a row is a matrix.
        ids: The table row of each gradient row, or -1 for padding. An id may occur many times.
        gradients: Tensors of shape (..., row_size), whose rows in order correspond to `ids`.
        learning_rate: A scalar tensor, so that a CUDA graph can be replayed with another value.
        rate_multiplier: This table's factor of `learning_rate`.
        use_adagrad: Whether to use row-wise Adagrad instead of SGD.
        average: Whether the gradients of one id are averaged instead of summed.
    """
    sorted_ids, sort_order = ids.sort(stable=True)
    row_size = table.shape[1]
    vectors_per_row = accumulators[0].numel()
    update_rows_kernel[len(ids), vectors_per_row](
        table,
        accumulators,
        tuple(gradient.contiguous() for gradient in gradients),
        tuple(gradient.numel() // row_size for gradient in gradients),
        sorted_ids,
        sort_order,
        len(ids),
        learning_rate,
        float(rate_multiplier),
        use_adagrad,
        average,
        vectors_per_row,
        block_size=DUPLICATES_PER_ITERATION,
        **get_row_options(row_size // vectors_per_row),
    )
