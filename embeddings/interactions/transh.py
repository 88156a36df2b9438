"""TransH: Wang et al. (2014), Knowledge Graph Embedding by Translating on Hyperplanes."""

import numpy as np

from embeddings.constraints import Constraints
from embeddings.interactions.array_ops import Array, remove_component
from embeddings.interactions.initializers import Shape, normalize_rows, sample_uniform
from embeddings.interactions.registry import register_interaction
from embeddings.interactions.translational import ProjectionInteraction, ProjectionKernels


@register_interaction
class TransH(ProjectionInteraction):
    """score = -||P(h) + d - P(t)||, with P(e) = e - (e . w) w for the unit normal w of the relation's hyperplane."""

    name = "transh"
    constraints = Constraints(orthogonal_translations=True, unit_projections=True)
    projection_caption = "on the relation's hyperplane"

    def get_projection_shape(self, dim: int) -> Shape:
        return (dim,)

    def initialize_projections(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        return normalize_rows(sample_uniform(shape, rng))

    def project_entities(self, entities: Array, projections: Array) -> Array:
        return remove_component(entities, projections)

    def estimate_projection_cost(self, dim: int) -> float:
        return 4

    def build_projection_kernels(self) -> ProjectionKernels:
        from embeddings.kernels import linalg

        def forward(dim: int, normal: np.ndarray, entities: np.ndarray, projected: np.ndarray) -> None:
            for i in range(len(entities)):
                linalg.remove_component(projected, i, entities, i, normal, 0)

        def backward(
            normal: np.ndarray,
            entities: np.ndarray,
            has_gradient: np.ndarray,
            projected_grad: np.ndarray,
            entity_grad: np.ndarray,
            normal_grad: np.ndarray,
        ) -> None:
            linalg.clear_row(normal_grad, 0)
            for i in range(len(entities)):
                if has_gradient[i]:
                    grad_component = linalg.dot(projected_grad, i, normal, 0)
                    entity_component = linalg.dot(entities, i, normal, 0)
                    linalg.add_scaled(normal_grad, 0, normal_grad, 0, -grad_component, entities, i)
                    linalg.add_scaled(normal_grad, 0, normal_grad, 0, -entity_component, projected_grad, i)
                    linalg.add_scaled(entity_grad, i, projected_grad, i, -grad_component, normal, 0)

        return ProjectionKernels(forward, backward)
