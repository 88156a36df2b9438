"""TransR: Lin et al. (2015), Learning Entity and Relation Embeddings for Knowledge Graph Completion."""

from typing import ClassVar

import numpy as np

from embeddings.constraints import Constraints
from embeddings.interactions.array_ops import Array, multiply_by_matrix
from embeddings.interactions.initializers import Shape
from embeddings.interactions.registry import register_interaction
from embeddings.interactions.translational import ProjectionInteraction, ProjectionKernels


@register_interaction
class TransR(ProjectionInteraction):
    """score = -||hM + d - tM||. Training starts from TransE's vectors and M = I."""

    name = "transr"
    constraints = Constraints(bounded_translations=True, bounded_projected_entities=True)
    default_settings: ClassVar = {
        **ProjectionInteraction.default_settings,
        "dim": 128,
        "learning_rate": 0.025,
        "pretrain_rate": 4,
        "projection_rate": 0.2,
    }
    epoch_divisor = 2
    paper_epoch_divisor = 2
    pretrain_epoch_ratio = 2

    def get_projection_shape(self, dim: int) -> Shape:
        return (dim, dim)

    def initialize_projections(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        return np.tile(np.eye(shape[1], dtype=np.float32), (shape[0], 1, 1))

    def project_entities(self, entities: Array, projections: Array) -> Array:
        return multiply_by_matrix(entities, projections)

    def estimate_projection_cost(self, dim: int) -> float:
        return dim / 2

    def build_projection_kernels(self) -> ProjectionKernels:
        from embeddings.kernels import linalg

        def forward(dim: int, matrix: np.ndarray, entities: np.ndarray, projected: np.ndarray) -> None:
            linalg.matmul(entities, matrix[:dim], projected)

        def backward(
            matrix: np.ndarray,
            entities: np.ndarray,
            has_gradient: np.ndarray,
            projected_grad: np.ndarray,
            entity_grad: np.ndarray,
            matrix_grad: np.ndarray,
        ) -> None:
            linalg.matmul(entities.T, projected_grad, matrix_grad)
            linalg.compute_pairwise(linalg.DOT, projected_grad, matrix, entity_grad)

        return ProjectionKernels(forward, backward)
