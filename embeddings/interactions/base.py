"""The interface between one embedding model and the code that all models share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from embeddings.constraints import Constraints
from embeddings.interactions.array_ops import Array
from embeddings.interactions.initializers import InitializerOptions, Shape, sample_uniform

_DOT_PRODUCT_INITIAL_WIDTH = 0.2


class Interaction(ABC):
    """A score function, with the shapes, initial values, constraints and tuned settings of its weights.

    A score compares a query, `apply_relation(P(source), relation)`, with `P(target)`. P is `project_entities`.

    Attributes:
        name: The lowercase value of the setting `model`.
        is_translational: Whether a relation is added to the source. Such a model takes the settings `norm`, `squared`,
            `reciprocal`, `constraints` and `pretrain_epochs`, and has a paper preset and fused kernels.
            The others take `n3`.
        is_distance: Whether the score is a negative distance, and not a dot product.
        is_complex: Whether vectors are complex. They are stored as interleaved real and imaginary parts.
        has_projection: Whether P has weights, the table "projections". If not, P is the identity.
        constraints: The norm constraints of the model's paper.
        projection_caption: The phrase that says, in a plot's caption, where P puts the entities. Empty without a P.
        pykeen_name: The name of PyKEEN's model and interaction with the same score, if PyKEEN has them. A subclass
            that changes the score must reset it.
        pykeen_kwargs: Arguments of that model.
        default_settings: The default preset's overrides of `presets.DEFAULT_OPTIMIZER_SETTINGS`. It must set `dim`.
        best_settings: The overrides that only the best preset has.
        epoch_divisor: Divides the number of epochs of the default and best presets.
        paper_epoch_divisor: Divides the number of epochs of the paper preset.
        paper_squares_distance: Whether the paper preset squares an L2 distance.
        pretrain_epoch_ratio: The default number of TransE pretraining epochs for each training epoch.
    """

    name: ClassVar[str]
    is_translational: ClassVar[bool] = False
    is_distance: ClassVar[bool] = False
    is_complex: ClassVar[bool] = False
    has_projection: ClassVar[bool] = False
    constraints: ClassVar[Constraints] = Constraints()
    projection_caption: ClassVar[str] = ""

    pykeen_name: ClassVar[str | None] = None
    pykeen_kwargs: ClassVar[Mapping[str, Any]] = {}

    default_settings: ClassVar[Mapping[str, Any]]
    best_settings: ClassVar[Mapping[str, Any]] = {}
    epoch_divisor: ClassVar[int] = 1
    paper_epoch_divisor: ClassVar[int] = 1
    paper_squares_distance: ClassVar[bool] = True
    pretrain_epoch_ratio: ClassVar[int] = 0

    @abstractmethod
    def apply_relation(self, sources: Array, relations: Array, is_inverse: bool) -> Array:
        """Compute queries, in NumPy or torch.

        Args:
            sources: Projected entities of shape (..., dim), with a complex dtype if `is_complex`.
            relations: Relation vectors of the same dtype, which broadcast against `sources`.
            is_inverse: Whether the sources are tails and `relations` lead from heads. A triple must have the same score
                in both directions.

        Returns:
            The vectors to compare with the projected targets, of shape (..., dim).
        """

    def project_entities(self, entities: Array, projections: Array) -> Array:
        """Compute P(entities), in NumPy or torch.

        Args:
            entities: Vectors of shape (..., dim).
            projections: One relation's weights of P, of shape `get_projection_shape(dim)`. Torch adds leading axes,
                which broadcast against those of `entities`.

        Returns:
            Vectors of shape (..., dim).
        """
        return entities

    def get_projection_shape(self, dim: int) -> Shape:
        """Return the shape of one relation's weights of P: (dim,) or (num_rows, dim), or () if it has none."""
        return ()

    def estimate_projection_cost(self, dim: int) -> float:
        """Return the time to project one entity, as a multiple of the time for one distance in `dim` dimensions."""
        return 0

    def initialize_entities(self, shape: Shape, rng: np.random.Generator, options: InitializerOptions) -> np.ndarray:
        """Sample the initial entity table.

        Args:
            shape: (num_entities, floats per vector).
            rng: The table's random stream.
            options: The settings that the scale depends on.

        Returns:
            A float32 array of that shape.
        """
        return sample_uniform(shape, rng, self._compute_initial_width(shape[1], options))

    def initialize_relations(self, shape: Shape, rng: np.random.Generator, options: InitializerOptions) -> np.ndarray:
        """Sample the initial relation table.

        Args:
            shape: (relation rows, floats per vector).
            rng: The table's random stream.
            options: The settings that the scale depends on.

        Returns:
            A float32 array of that shape.
        """
        return sample_uniform(shape, rng, self._compute_initial_width(shape[1], options))

    def initialize_projections(self, shape: Shape, rng: np.random.Generator) -> np.ndarray:
        """Build the initial weights of P, for a model that `has_projection`.

        Args:
            shape: (relation rows, *get_projection_shape(dim)).
            rng: The table's random stream.

        Returns:
            A float32 array of that shape.
        """
        raise NotImplementedError(f"{self.name} has no projection.")

    def _compute_initial_width(self, vector_size: int, options: InitializerOptions) -> float:
        """Return the length of the interval of initial coordinates. Distances start near the margin."""
        if not self.is_distance:
            return _DOT_PRODUCT_INITIAL_WIDTH
        distance = max(options.margin, 1) ** (0.5 if options.squared else 1)
        return 2 * distance / vector_size ** (1 / options.norm)


class MultiplicativeInteraction(Interaction):
    """A model whose query is the elementwise product of the source and the relation."""

    default_settings: ClassVar = {
        "dim": 128,
        "norm": 2,
        "loss": "softmax",
        "margin": 0,
        "negligible_push": 0,
        "learning_rate": 0.3,
        "relation_rate": 1,
        "n3": 0.03,
    }
    epoch_divisor = 2

    def apply_relation(self, sources: Array, relations: Array, is_inverse: bool) -> Array:
        return sources * (relations.conj() if is_inverse else relations)
