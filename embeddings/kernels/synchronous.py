"""Synchronous data-parallel training, whose batches stay full for any number of threads.

A step has two phases. First the gradients of its batches are computed against read-only tables, and buffered by
shard. Then each shard of the tables receives its gradients in batch order. Threads claim these tasks from a counter,
and the result depends neither on their timing nor on their number.
"""

from typing import NamedTuple

import numpy as np

from embeddings.adjacency import Adjacency
from embeddings.kernels.atomics import increment_counter, wait_until_count
from embeddings.kernels.gradients import TrainingWorkspace, compute_batch_gradients
from embeddings.kernels.hyperparameters import Hyperparameters
from embeddings.kernels.jit import f32, i64, jit_inline, jit_kernel
from embeddings.kernels.linalg import add_scaled, clear_row, prefetch_row, scale_row
from embeddings.kernels.optimizer import (
    AdagradState,
    load_relation_accumulators,
    store_relation_accumulators,
    update_entity,
    update_relation,
)
from embeddings.kernels.sampling import BucketBatches
from embeddings.kernels.simd import copy_floats
from embeddings.kernels.tables import EmbeddingTables, get_relation_row, load_relation, store_relation

_ENTITIES_PER_BLOCK = 16  # the Adagrad accumulators of one cache line, which belong to one shard


class StepBuffers(NamedTuple):
    """The gradients of one step. The first axis is the slot: a batch's index within the step.

    Attributes:
        entity_ids: The entities that have a gradient, sorted by shard. Shape (num_slots, num_rows).
        entity_grads: Their gradients, of shape (num_slots, num_rows, dim).
        shard_offsets: The bounds of each shard's rows, of shape (num_slots, num_shards + 1).
        relation_rows: Each batch's row in the relation tables, of shape (num_slots,).
        relation_grads: One relation buffer for each slot.
    """

    entity_ids: np.ndarray
    entity_grads: np.ndarray
    shard_offsets: np.ndarray
    relation_rows: np.ndarray
    relation_grads: np.ndarray


@jit_kernel
def run_step_tasks(
    tables: EmbeddingTables,
    state: AdagradState,
    hyperparameters: Hyperparameters,
    adjacency: Adjacency,
    batches: BucketBatches,
    start: int,
    stop: int,
    buffers: StepBuffers,
    losses: np.ndarray,
    claimed_count: np.ndarray,
    completed_count: np.ndarray,
    workspace: TrainingWorkspace,
) -> None:
    """Train on a range of batches, together with any other threads that have the same two counters.

    Args:
        tables: The model, which is updated.
        state: The optimizer state, which is updated.
        hyperparameters: The epoch's settings.
        adjacency: The training graph, which filters the negatives.
        batches: All batches of the epoch.
        start: The first batch.
        stop: The index after the last.
        buffers: The gradient buffers, which all threads share.
        losses: Receives each batch's loss at the batch's index.
        claimed_count: A zeroed counter of the tasks that were started.
        completed_count: A zeroed counter of the tasks that were finished.
        workspace: This thread's buffers.
    """
    batches_per_step = len(buffers.relation_rows)
    num_shards = buffers.shard_offsets.shape[1] - 1
    tasks_per_step = batches_per_step + num_shards
    while True:
        step_index, task_index = divmod(increment_counter(claimed_count), tasks_per_step)
        first_batch = start + step_index * batches_per_step
        if first_batch >= stop:
            return
        num_batches = min(batches_per_step, stop - first_batch)
        if task_index < batches_per_step:
            wait_until_count(completed_count, step_index * tasks_per_step)
            if task_index < num_batches:
                batch = first_batch + task_index
                relation_row = get_relation_row(tables, batches.spans[batch, 0])
                load_relation(tables, relation_row, workspace.relation)
                num_rows, loss = compute_batch_gradients(
                    tables, hyperparameters, adjacency, batches, batch, workspace.relation, workspace
                )
                losses[batch] = loss
                _buffer_gradients(relation_row, num_rows, workspace, buffers, task_index)
        else:
            wait_until_count(completed_count, step_index * tasks_per_step + batches_per_step)
            shard = task_index - batches_per_step
            _update_entity_shard(tables, state, hyperparameters, buffers, num_batches, shard, workspace)
            _update_relation_shard(tables, state, hyperparameters, buffers, num_batches, shard, workspace)
        increment_counter(completed_count)


@jit_inline
def _get_shard(entity: int, num_shards: int) -> int:
    return i64(np.uint32(entity // _ENTITIES_PER_BLOCK) % np.uint32(num_shards))


@jit_inline
def _buffer_gradients(
    relation_row: int, num_rows: int, workspace: TrainingWorkspace, buffers: StepBuffers, slot: int
) -> None:
    """Move a batch's gradients from `workspace` to `buffers`, with a stable counting sort by shard."""
    offsets = buffers.shard_offsets[slot]
    num_shards = len(offsets) - 1
    dim = workspace.entity_grad.shape[1]
    for shard in range(len(offsets)):
        offsets[shard] = 0
    for i in range(num_rows):
        offsets[_get_shard(workspace.entity_ids[i], num_shards)] += workspace.has_gradient[i]
    for shard in range(num_shards):
        offsets[shard + 1] += offsets[shard]
    for i in range(num_rows - 1, -1, -1):
        if workspace.has_gradient[i]:
            shard = _get_shard(workspace.entity_ids[i], num_shards)
            offsets[shard] -= 1
            buffers.entity_ids[slot, offsets[shard]] = workspace.entity_ids[i]
            copy_floats(buffers.entity_grads[slot, offsets[shard]], workspace.entity_grad[i], dim)
            clear_row(workspace.projected_grad, i)
            workspace.has_gradient[i] = False
    buffers.relation_rows[slot] = relation_row
    for i in range(len(workspace.relation_grad)):
        copy_floats(buffers.relation_grads[slot, i], workspace.relation_grad[i], dim)


@jit_inline
def _update_entity_shard(
    tables: EmbeddingTables,
    state: AdagradState,
    hyperparameters: Hyperparameters,
    buffers: StepBuffers,
    num_batches: int,
    shard: int,
    workspace: TrainingWorkspace,
) -> None:
    """Apply the shard's entity gradients one by one, in batch order."""
    ids = buffers.entity_ids
    offsets = buffers.shard_offsets
    for slot in range(num_batches):
        # Another core wrote the gradients, and the rows are scattered, so both are prefetched a batch ahead.
        next_slot = min(slot + 1, num_batches - 1)
        for i in range(offsets[next_slot, shard], offsets[next_slot, shard + 1]):
            prefetch_row(tables.entities, i64(ids[next_slot, i]))
            prefetch_row(buffers.entity_grads[next_slot], i64(i))
        for i in range(offsets[slot, shard], offsets[slot, shard + 1]):
            gradient = buffers.entity_grads[slot, i:]
            update_entity(tables, hyperparameters, state.entities, i64(ids[slot, i]), workspace.entities, gradient)


@jit_inline
def _update_relation_shard(
    tables: EmbeddingTables,
    state: AdagradState,
    hyperparameters: Hyperparameters,
    buffers: StepBuffers,
    num_batches: int,
    shard: int,
    workspace: TrainingWorkspace,
) -> None:
    """Update each relation of the shard once, with the mean gradient of the step's batches that have it."""
    num_shards = buffers.shard_offsets.shape[1] - 1
    rows = buffers.relation_rows
    accumulators = workspace.relation_accumulators
    for slot in range(num_batches):
        row = rows[slot]
        if row % num_shards != shard or _find_first_index(rows, row) < slot:
            continue
        gradient = buffers.relation_grads[slot]
        occurrence_count = 1
        for later_slot in range(slot + 1, num_batches):
            if rows[later_slot] == row:
                occurrence_count += 1
                for i in range(len(accumulators)):
                    add_scaled(gradient, i, gradient, i, f32(1), buffers.relation_grads[later_slot], i)
        for i in range(len(accumulators)):
            scale_row(gradient, i, f32(1 / occurrence_count))

        load_relation(tables, row, workspace.relation)
        load_relation_accumulators(state, row, accumulators)
        update_relation(tables, hyperparameters, workspace.relation, accumulators, gradient)
        store_relation(tables, row, workspace.relation)
        store_relation_accumulators(state, row, accumulators)


@jit_inline
def _find_first_index(values: np.ndarray, value: int) -> int:
    """Return the first index of `value`, which must occur in `values`."""
    index = 0
    while values[index] != value:
        index += 1
    return index
