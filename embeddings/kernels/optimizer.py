"""Row-sparse SGD and row-wise Adagrad, followed by the model's norm constraints."""

from typing import NamedTuple

import numpy as np

from embeddings.kernels.hyperparameters import ADAGRAD_EPSILON, Hyperparameters
from embeddings.kernels.jit import f32, i64, jit_inline
from embeddings.kernels.linalg import add_scaled, dot, remove_component, scale_row
from embeddings.kernels.simd import copy_floats
from embeddings.kernels.tables import EmbeddingTables

_ADAGRAD_EPSILON = f32(ADAGRAD_EPSILON)


class AdagradState(NamedTuple):
    """Row-wise Adagrad's accumulators: for each row of weights, the sum of its mean squared gradients.

    Attributes:
        entities: Shape (num_entities,).
        translations: Shape (num_relation_rows,).
        projections: Shape (num_relation_rows, num_projection_rows).
    """

    entities: np.ndarray
    translations: np.ndarray
    projections: np.ndarray


@jit_inline
def load_relation_accumulators(state: AdagradState, row: int, accumulators: np.ndarray) -> None:
    """Copy relation row `row` of `state` to `accumulators`, in the order of a relation buffer's rows."""
    accumulators[0] = state.translations[row]
    copy_floats(accumulators[1:], state.projections[row], len(accumulators) - 1)


@jit_inline
def store_relation_accumulators(state: AdagradState, row: int, accumulators: np.ndarray) -> None:
    """Copy `accumulators`, in the order of a relation buffer's rows, to relation row `row` of `state`."""
    state.translations[row] = accumulators[0]
    copy_floats(state.projections[row], accumulators[1:], len(accumulators) - 1)


@jit_inline
def _apply_optimizer_step(
    use_adagrad: bool,
    learning_rate: float,
    dim: int,
    weights: np.ndarray,
    gradients: np.ndarray,
    row: int,
    accumulators: np.ndarray,
    accumulator_index: int,
) -> None:
    """Update weights[row] from gradients[row]."""
    if use_adagrad:
        accumulators[accumulator_index] += dot(gradients, row, gradients, row) / f32(dim)
        learning_rate /= np.sqrt(accumulators[accumulator_index]) + _ADAGRAD_EPSILON
    add_scaled(weights, row, weights, row, -learning_rate, gradients, row)


@jit_inline
def _constrain_norm(vectors: np.ndarray, row: int, to_unit_norm: bool) -> None:
    """Clamp the L2 norm of vectors[row] to 1. With `to_unit_norm`, also scale a shorter, nonzero vector up."""
    squared_norm = dot(vectors, row, vectors, row)
    if squared_norm > 1 or (to_unit_norm and squared_norm > 0):
        scale_row(vectors, row, f32(1) / np.sqrt(squared_norm))


@jit_inline
def update_entity(
    tables: EmbeddingTables,
    hyperparameters: Hyperparameters,
    accumulators: np.ndarray,
    entity: int,
    buffer: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Take an optimizer step on one entity's current weights.

    Args:
        tables: The model, which is updated.
        hyperparameters: The optimizer and its learning rate.
        accumulators: `AdagradState.entities`.
        entity: The entity's id.
        buffer: A buffer whose row 0 is overwritten.
        gradient: A buffer whose row 0 is the gradient.
    """
    dim = tables.entities.shape[1]
    copy_floats(buffer[0], tables.entities[entity], dim)
    _apply_optimizer_step(
        hyperparameters.use_adagrad, hyperparameters.learning_rate, dim, buffer, gradient, i64(0), accumulators, entity
    )
    if hyperparameters.use_constraints:
        _constrain_norm(buffer, i64(0), tables.constraints.unit_entities)
    copy_floats(tables.entities[entity], buffer[0], dim)


@jit_inline
def update_relation(
    tables: EmbeddingTables,
    hyperparameters: Hyperparameters,
    relation: np.ndarray,
    accumulators: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Take an optimizer step on a relation buffer.

    Args:
        tables: The model, which is only read.
        hyperparameters: The optimizer and its learning rates.
        relation: The relation buffer to update.
        accumulators: Its Adagrad state, of shape (1 + num_projection_rows,).
        gradient: A relation buffer with its gradient.
    """
    dim = tables.entities.shape[1]
    for i in range(len(accumulators)):
        multiplier = hyperparameters.projection_rate_multiplier if i else hyperparameters.translation_rate_multiplier
        learning_rate = hyperparameters.learning_rate * multiplier
        _apply_optimizer_step(hyperparameters.use_adagrad, learning_rate, dim, relation, gradient, i, accumulators, i)
    constrain_relation(tables, hyperparameters.use_constraints, relation)


@jit_inline
def constrain_relation(tables: EmbeddingTables, use_constraints: bool, relation: np.ndarray) -> None:
    """Apply a model's constraints to a relation buffer.

    Args:
        tables: The model.
        use_constraints: The setting `constraints`.
        relation: The relation buffer to update.
    """
    translation_row = i64(0)
    projection_row = i64(1)
    if tables.constraints.unit_projections:
        _constrain_norm(relation, projection_row, True)
    if use_constraints and tables.constraints.orthogonal_translations:
        remove_component(relation, translation_row, relation, translation_row, relation, projection_row)
    if use_constraints and tables.constraints.bounded_translations:
        _constrain_norm(relation, translation_row, False)
