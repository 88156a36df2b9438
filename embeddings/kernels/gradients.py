"""The fused forward and backward pass of one batch, which touches only the batch's rows of the tables."""

from typing import NamedTuple

import numpy as np

from embeddings.adjacency import Adjacency
from embeddings.kernels.adjacency import mask_true_triples
from embeddings.kernels.hyperparameters import Hyperparameters
from embeddings.kernels.jit import f32, jit_inline
from embeddings.kernels.linalg import (
    L1,
    L2,
    SQUARED_L2,
    add_scaled,
    clear_row,
    compute_distance,
    compute_pairwise,
    dot,
    gather_rows,
)
from embeddings.kernels.losses import (
    MARGIN,
    MASKED_DISTANCE,
    SELF_ADVERSARIAL,
    compute_loss_and_gradients,
    compute_loss_per_weight,
)
from embeddings.kernels.sampling import BucketBatches, fill_batch, sample_uniform
from embeddings.kernels.simd import LANES, load_vector, multiply_by_sign, store_block
from embeddings.kernels.tables import EmbeddingTables, call_project_backward, get_translation_sign, project_entities

_MIN_L2_DISTANCE = f32(1e-12)  # the gradient divides by it


class TrainingWorkspace(NamedTuple):
    """One thread's buffers. A batch's entity rows are its sources, then its targets, then its negatives.

    Attributes:
        entity_ids: int32, of shape (num_rows,).
        has_gradient: Whether each row has a gradient. False between batches.
        entities: The gathered vectors, of shape (num_rows, dim).
        entity_grad: Their gradient.
        projected: P(entities).
        projected_grad: Its gradient. Zero between batches.
        relation: A relation buffer.
        relation_grad: A relation buffer for the gradient of the batch's relation.
        relation_accumulators: Adagrad's state for `relation`, of shape (1 + num_projection_rows,).
        queries: Shape (batch_size, dim).
        positive_distances: The distance from each query to its target, of shape (batch_size,).
        negative_distances: Shape (batch_size, num_negatives), padded with `MASKED_DISTANCE`.
        negative_weights: One triple's negative weights, of shape (1, num_negatives).
        sampled_negatives: The indices of those that the backward pass visits, of shape (num_negatives,).
    """

    entity_ids: np.ndarray
    has_gradient: np.ndarray
    entities: np.ndarray
    entity_grad: np.ndarray
    projected: np.ndarray
    projected_grad: np.ndarray
    relation: np.ndarray
    relation_grad: np.ndarray
    relation_accumulators: np.ndarray
    queries: np.ndarray
    positive_distances: np.ndarray
    negative_distances: np.ndarray
    negative_weights: np.ndarray
    sampled_negatives: np.ndarray


@jit_inline
def compute_batch_gradients(
    tables: EmbeddingTables,
    hyperparameters: Hyperparameters,
    adjacency: Adjacency,
    batches: BucketBatches,
    batch: int,
    relation: np.ndarray,
    workspace: TrainingWorkspace,
) -> tuple[int, float]:
    """Fill the workspace's `entity_ids`, `has_gradient`, `entity_grad` and `relation_grad` for one batch.

    Args:
        tables: The model.
        hyperparameters: The loss and the negatives.
        adjacency: The training graph, which filters the negatives.
        batches: A bucket's batches.
        batch: The index of one.
        relation: A relation buffer with the weights of the batch's relation.
        workspace: The thread's buffers. The caller must reset `has_gradient` and `projected_grad` afterwards.

    Returns:
        The batch's number of entity rows, and the sum of its triples' losses.
    """
    directed_relation = batches.spans[batch, 0]
    first_triple = batches.spans[batch, 1]
    batch_size = batches.spans[batch, 2] - first_triple
    num_negative_sets = 1 if hyperparameters.shared_negatives else batch_size
    num_rows = 2 * batch_size + hyperparameters.num_negatives * num_negative_sets
    ids = workspace.entity_ids
    fill_batch(batches, batch, ids[:batch_size], ids[batch_size:], ids[2 * batch_size : num_rows])
    gather_rows(tables.entities, ids, num_rows, workspace.entities)

    entities = workspace.entities[:num_rows]
    project_entities(tables, relation, entities, workspace.projected)
    sign = get_translation_sign(tables, directed_relation)
    for i in range(batch_size):
        add_scaled(workspace.queries, i, workspace.projected, i, sign, relation, 0)
        distance = compute_distance(tables.metric, workspace.queries, i, workspace.projected, batch_size + i)
        workspace.positive_distances[i] = distance
    _compute_negative_distances(tables.metric, hyperparameters, adjacency, directed_relation, batch_size, workspace)

    loss = 0.0
    for i in range(batch_size):
        uniform_sample = sample_uniform(~batches.key, first_triple + i)  # a stream apart from that of the negatives
        loss += _backpropagate_triple(tables.metric, hyperparameters, i, batch_size, uniform_sample, workspace)

    # The translation's gradient is the sum of the queries', which are the sources' before the penalty is added.
    relation_grad = workspace.relation_grad
    clear_row(relation_grad, 0)
    for i in range(batch_size):
        if workspace.has_gradient[i]:
            add_scaled(relation_grad, 0, relation_grad, 0, sign, workspace.projected_grad, i)
    if hyperparameters.use_constraints and tables.constraints.bounded_projected_entities:
        _backpropagate_norm_penalty(num_rows, workspace)
    if tables.has_projection:
        projected_grad = workspace.projected_grad[:num_rows]
        call_project_backward(
            tables.project_backward_address,
            (relation[1:], entities, workspace.has_gradient, projected_grad, workspace.entity_grad, relation_grad[1:]),
        )
    return num_rows, loss


@jit_inline
def _compute_negative_distances(
    metric: int,
    hyperparameters: Hyperparameters,
    adjacency: Adjacency,
    directed_relation: int,
    batch_size: int,
    workspace: TrainingWorkspace,
) -> None:
    """Fill `workspace.negative_distances`, with `MASKED_DISTANCE` for the negatives that form training triples."""
    num_negatives = hyperparameters.num_negatives
    negatives = workspace.projected[2 * batch_size :]
    negative_ids = workspace.entity_ids[2 * batch_size :]
    source_ids = workspace.entity_ids[:batch_size]
    distances = workspace.negative_distances
    if hyperparameters.shared_negatives:
        compute_pairwise(metric, workspace.queries[:batch_size], negatives[:num_negatives], distances)
        for i in range(batch_size):
            for j in range(num_negatives, distances.shape[1]):
                distances[i, j] = MASKED_DISTANCE
        for j in range(num_negatives):
            column = distances[:, j]
            mask_true_triples(adjacency, directed_relation, source_ids, negative_ids[j], column, MASKED_DISTANCE)
        return
    for i in range(batch_size):
        source_id = source_ids[i : i + 1]
        for j in range(num_negatives):
            row = i * num_negatives + j
            distances[i, j] = compute_distance(metric, workspace.queries, i, negatives, row)
            # Outside the margin, a negative has no effect on the margin loss, so it needs no lookup.
            is_within_margin = distances[i, j] < workspace.positive_distances[i] + hyperparameters.margin
            if is_within_margin or hyperparameters.loss_id != MARGIN:
                column = distances[i:, j]
                mask_true_triples(adjacency, directed_relation, source_id, negative_ids[row], column, MASKED_DISTANCE)


@jit_inline
def _backpropagate_triple(
    metric: int,
    hyperparameters: Hyperparameters,
    triple: int,
    batch_size: int,
    uniform_sample: float,
    workspace: TrainingWorkspace,
) -> float:
    """Add one triple's gradient to `workspace.projected_grad`, and return its loss."""
    num_negatives = hyperparameters.num_negatives
    positive_distance = workspace.positive_distances[triple]
    loss, positive_grad = compute_loss_and_gradients(
        hyperparameters.loss_id,
        hyperparameters.margin,
        hyperparameters.inverse_temperature,
        positive_distance,
        workspace.negative_distances,
        triple,
        num_negatives,
        workspace.negative_weights,
    )
    if positive_grad > 0:
        _backpropagate_distance(metric, triple, batch_size + triple, positive_distance, positive_grad, workspace)

    # Importance sampling: a negative with weight w < threshold is kept with probability w / threshold and then has
    # weight `threshold`. The gradient stays unbiased, and most negatives need no backward pass.
    threshold = hyperparameters.sampling_threshold
    num_sampled = 0
    for j in range(num_negatives):
        workspace.sampled_negatives[num_sampled] = j
        num_sampled += workspace.negative_weights[0, j] > uniform_sample * threshold
    first_negative_row = 2 * batch_size + (0 if hyperparameters.shared_negatives else triple * num_negatives)
    for j in workspace.sampled_negatives[:num_sampled]:
        distance = workspace.negative_distances[triple, j]
        weight = max(workspace.negative_weights[0, j], threshold)
        if distance < MASKED_DISTANCE:
            _backpropagate_distance(metric, triple, first_negative_row + j, distance, -weight, workspace)
            if hyperparameters.loss_id == SELF_ADVERSARIAL:
                loss += weight * compute_loss_per_weight(hyperparameters.margin - distance)
    return loss


@jit_inline
def _backpropagate_distance(
    metric: int, query_row: int, target_row: int, distance: float, grad_scale: float, workspace: TrainingWorkspace
) -> None:
    """Add `grad_scale` times the gradient of the distance between a query and a projected entity."""
    workspace.has_gradient[query_row] = True
    workspace.has_gradient[target_row] = True
    if metric == L2:
        grad_scale *= f32(1) / max(distance, _MIN_L2_DISTANCE)
    elif metric == SQUARED_L2:
        grad_scale *= f32(2)
    projected = workspace.projected
    projected_grad = workspace.projected_grad
    for column in range(0, workspace.queries.shape[1], LANES):
        difference = load_vector(workspace.queries, query_row, column) - load_vector(projected, target_row, column)
        gradient = multiply_by_sign(grad_scale, difference) if metric == L1 else grad_scale * difference
        store_block(projected_grad, query_row, column, load_vector(projected_grad, query_row, column) + gradient)
        store_block(projected_grad, target_row, column, load_vector(projected_grad, target_row, column) - gradient)


@jit_inline
def _backpropagate_norm_penalty(num_rows: int, workspace: TrainingWorkspace) -> None:
    """Add the gradient of max(0, ||P(e)||^2 - 1) / 2 for each entity row."""
    for i in range(num_rows):
        if dot(workspace.projected, i, workspace.projected, i) > 1:
            workspace.has_gradient[i] = True
            add_scaled(workspace.projected_grad, i, workspace.projected_grad, i, f32(1), workspace.projected, i)
