"""Partitioned training: threads update disjoint entities in place, and private copies of the relations they share."""

from typing import NamedTuple

import numpy as np

from embeddings.adjacency import Adjacency
from embeddings.kernels.gradients import TrainingWorkspace, compute_batch_gradients
from embeddings.kernels.hyperparameters import Hyperparameters
from embeddings.kernels.jit import f32, i64, jit_kernel
from embeddings.kernels.linalg import add_scaled, clear_row, scale_row
from embeddings.kernels.optimizer import (
    AdagradState,
    constrain_relation,
    load_relation_accumulators,
    store_relation_accumulators,
    update_entity,
    update_relation,
)
from embeddings.kernels.sampling import BucketBatches
from embeddings.kernels.tables import EmbeddingTables, get_relation_row, load_relation, store_relation

NO_SLOT = -1


class RelationCopies(NamedTuple):
    """The relations that one thread has trained since the last merge.

    Attributes:
        slots: The index of each relation row's copy, or `NO_SLOT`. Shape (num_relation_rows,).
        relations: One relation buffer for each slot.
        accumulators: Their Adagrad state, of shape (num_slots, 1 + num_projection_rows).
    """

    slots: np.ndarray
    relations: np.ndarray
    accumulators: np.ndarray


@jit_kernel
def train_batches(
    tables: EmbeddingTables,
    state: AdagradState,
    hyperparameters: Hyperparameters,
    adjacency: Adjacency,
    batches: BucketBatches,
    start: int,
    stop: int,
    copies: RelationCopies,
    workspace: TrainingWorkspace,
) -> tuple[int, float]:
    """Train on a range of batches in order, or until a relation finds no free slot.

    Args:
        tables: The model. Its entities are updated.
        state: The optimizer state. That of the entities is updated.
        hyperparameters: The epoch's settings.
        adjacency: The training graph, which filters the negatives.
        batches: A bucket whose entities no other thread uses.
        start: The first batch.
        stop: The index after the last.
        copies: Receives the updated relations. All of its slots must be free.
        workspace: The thread's buffers.

    Returns:
        The first batch that was not trained on, and the sum of the triples' losses.
    """
    loss = 0.0
    used_slot_count = 0
    for batch in range(start, stop):
        row = get_relation_row(tables, batches.spans[batch, 0])
        if copies.slots[row] == NO_SLOT:
            if used_slot_count == len(copies.relations):
                return batch, loss
            copies.slots[row] = used_slot_count
            load_relation(tables, row, copies.relations[used_slot_count])
            load_relation_accumulators(state, row, copies.accumulators[used_slot_count])
            used_slot_count += 1
        slot = copies.slots[row]
        relation = copies.relations[slot]

        num_rows, batch_loss = compute_batch_gradients(
            tables, hyperparameters, adjacency, batches, batch, relation, workspace
        )
        loss += batch_loss
        update_relation(tables, hyperparameters, relation, copies.accumulators[slot], workspace.relation_grad)
        for i in range(num_rows):
            if workspace.has_gradient[i]:
                entity = i64(workspace.entity_ids[i])
                gradient = workspace.entity_grad[i:]
                update_entity(tables, hyperparameters, state.entities, entity, workspace.entities[i:], gradient)
                clear_row(workspace.projected_grad, i)
                workspace.has_gradient[i] = False
    return stop, loss


@jit_kernel
def merge_relations(
    tables: EmbeddingTables,
    state: AdagradState,
    use_constraints: bool,
    merge_counts: np.ndarray,
    copies: RelationCopies,
    workspace: TrainingWorkspace,
) -> None:
    """Add one thread's relations to the running mean of all threads' relations, and free its slots.

    Args:
        tables: The model, whose relations hold the mean.
        state: The optimizer state, which is averaged likewise.
        use_constraints: The setting `constraints`.
        merge_counts: The number of copies in each relation row's mean, which is updated. Shape (num_relation_rows,).
        copies: The thread's relations.
        workspace: Any thread's buffers.
    """
    mean_relation = workspace.relation
    mean_accumulators = workspace.relation_accumulators
    for row in range(len(copies.slots)):
        slot = copies.slots[row]
        if slot == NO_SLOT:
            continue
        copies.slots[row] = NO_SLOT
        merge_counts[row] += 1
        weight = f32(1 / merge_counts[row])
        load_relation(tables, row, mean_relation)
        load_relation_accumulators(state, row, mean_accumulators)
        for i in range(len(mean_accumulators)):
            mean_accumulators[i] += weight * (copies.accumulators[slot, i] - mean_accumulators[i])
            scale_row(mean_relation, i, f32(1) - weight)
            add_scaled(mean_relation, i, mean_relation, i, weight, copies.relations[slot], i)
        constrain_relation(tables, use_constraints, mean_relation)
        store_relation(tables, row, mean_relation)
        store_relation_accumulators(state, row, mean_accumulators)
