"""A translational model as the kernels see it: weights, a metric, constraints, and pointers to its projection P.

A triple's distance is ||P(source) + translation - P(target)||, and the *query* is P(source) + translation. Kernels
hold a relation in one *relation buffer*: row 0 is the translation, and the other rows are the weights of P.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from embeddings.constraints import Constraints
from embeddings.kernels.jit import build_callback_caller, f32, jit_inline
from embeddings.kernels.linalg import allocate_aligned
from embeddings.kernels.relation_ids import get_direction, get_relation
from embeddings.kernels.simd import copy_floats

# The signatures of `interactions.ProjectionKernels`.
_MATRIX = types.float32[:, ::1]
PROJECT_SIGNATURE = types.void(types.int64, _MATRIX, _MATRIX, _MATRIX)
PROJECT_BACKWARD_SIGNATURE = types.void(_MATRIX, _MATRIX, types.boolean[::1], _MATRIX, _MATRIX, _MATRIX)
_call_project = build_callback_caller(PROJECT_SIGNATURE)
call_project_backward = build_callback_caller(PROJECT_BACKWARD_SIGNATURE)


class EmbeddingTables(NamedTuple):
    """A model. The arrays share the memory of its weights.

    Attributes:
        entities: Shape (num_entities, dim).
        translations: Shape (num_relation_rows, dim).
        projections: Shape (num_relation_rows, num_projection_rows, dim). It has no rows if P is the identity.
        relation_buffer_rows: The number of rows of a relation buffer, with padding.
        metric: `linalg.L1`, `L2` or `SQUARED_L2`.
        reciprocal: Whether each direction of a relation has its own row.
        constraints: The model's norm constraints.
        has_projection: False if P is the identity.
        project_address: The address of P, compiled with `PROJECT_SIGNATURE`, or 0 for the identity.
        project_backward_address: That of its gradient, compiled with `PROJECT_BACKWARD_SIGNATURE`.
    """

    entities: np.ndarray
    translations: np.ndarray
    projections: np.ndarray
    relation_buffer_rows: int
    metric: int
    reciprocal: bool
    constraints: Constraints
    has_projection: bool
    project_address: int
    project_backward_address: int

    def allocate_relation_buffer(self, *leading_shape: int) -> np.ndarray:
        """Return a zeroed relation buffer, or an array of them of `leading_shape`."""
        return allocate_aligned(*leading_shape, self.relation_buffer_rows, self.translations.shape[1])

    def allocate_projected_buffer(self, entities: np.ndarray) -> np.ndarray:
        """Return a buffer for P(entities). For the identity it is `entities` itself, which saves a copy."""
        return allocate_aligned(*entities.shape) if self.has_projection else entities


@jit_inline
def get_relation_row(tables: EmbeddingTables, directed_relation: int) -> int:
    """Return the row of `directed_relation` in the relation arrays of `tables`."""
    return directed_relation if tables.reciprocal else get_relation(directed_relation)


@jit_inline
def get_translation_sign(tables: EmbeddingTables, directed_relation: int) -> float:
    """Return -1 if `directed_relation` subtracts its translation in `tables`, and 1 if it adds it."""
    return f32(-1 if get_direction(directed_relation) and not tables.reciprocal else 1)


@jit_inline
def load_relation(tables: EmbeddingTables, row: int, relation: np.ndarray) -> None:
    """Copy relation row `row` of `tables` to the relation buffer `relation`."""
    dim = tables.translations.shape[1]
    copy_floats(relation[0], tables.translations[row], dim)
    for i in range(tables.projections.shape[1]):
        copy_floats(relation[1 + i], tables.projections[row, i], dim)


@jit_inline
def store_relation(tables: EmbeddingTables, row: int, relation: np.ndarray) -> None:
    """Copy the relation buffer `relation` to relation row `row` of `tables`."""
    dim = tables.translations.shape[1]
    copy_floats(tables.translations[row], relation[0], dim)
    for i in range(tables.projections.shape[1]):
        copy_floats(tables.projections[row, i], relation[1 + i], dim)


@jit_inline
def project_entities(tables: EmbeddingTables, relation: np.ndarray, entities: np.ndarray, out: np.ndarray) -> None:
    """Set out = P(entities).

    Args:
        tables: The model.
        relation: The relation buffer that has the weights of P.
        entities: The first rows of a buffer.
        out: What `allocate_projected_buffer` returned for that buffer.
    """
    if tables.has_projection:
        _call_project(tables.project_address, (tables.entities.shape[1], relation[1:], entities, out))
