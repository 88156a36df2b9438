"""The base classes of the models that score a triple as -||P(h) + d - P(t)||."""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, final

import numpy as np

from embeddings.interactions.array_ops import Array
from embeddings.interactions.base import Interaction
from embeddings.interactions.initializers import InitializerOptions, Shape, normalize_rows

_CONSTRAINED_INITIAL_WIDTH = 4  # divided by dim


class ProjectionKernels(NamedTuple):
    """P and its gradient for one batch, as Python functions that the Numba backend compiles.

    Matrices are float32, with rows zero-padded from `dim` to whole SIMD vectors, as `kernels.linalg` takes them.
    The padding must stay zero. The functions write to their last arguments, and allocate nothing.

    Attributes:
        forward: `(dim, projection, entities, projected)` sets `projected[i] = P(entities[i])` for each row of
            `entities`. The rows of `projection` are the relation's weights of P.
        backward: `(projection, entities, has_gradient, projected_grad, entity_grad, projection_grad)` overwrites
            `projection_grad`, and `entity_grad[i]` wherever `has_gradient[i]`. Elsewhere `projected_grad[i]` is zero.
    """

    forward: Callable[..., None]
    backward: Callable[..., None]


class TranslationalInteraction(Interaction):
    """A translational model whose P is the identity."""

    is_translational = True
    is_distance = True
    default_settings: ClassVar = {"dim": 250, "reciprocal": True}

    @final  # the fused kernels add the translation themselves
    def apply_relation(self, sources: Array, relations: Array, is_inverse: bool) -> Array:
        return sources - relations if is_inverse else sources + relations

    def initialize_entities(self, shape: Shape, rng: np.random.Generator, options: InitializerOptions) -> np.ndarray:
        table = super().initialize_entities(shape, rng, options)
        if options.constraints and self.constraints.unit_entities:  # close together, but on the unit sphere
            table += shape[1] ** -0.5
            normalize_rows(table)
        return table

    def _compute_initial_width(self, vector_size: int, options: InitializerOptions) -> float:
        if options.constraints:
            # The margin loss stops at the first point that satisfies it, so a wide initialization would stay as noise.
            return _CONSTRAINED_INITIAL_WIDTH / vector_size
        return super()._compute_initial_width(vector_size, options)


class ProjectionInteraction(TranslationalInteraction):
    """A translational model with a separate projection P for each relation."""

    has_projection = True
    projection_caption = "in the relation's space"

    @abstractmethod
    def get_projection_shape(self, dim: int) -> Shape: ...

    @abstractmethod
    def initialize_projections(self, shape: Shape, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def project_entities(self, entities: Array, projections: Array) -> Array: ...

    @abstractmethod
    def build_projection_kernels(self) -> ProjectionKernels:
        """Return P and its gradient for the Numba backend.

        Import `embeddings.kernels.linalg` in this method, as it imports Numba. Call its functions through the module:
        Numba's disk cache misses for a closure over a compiled function.
        """
