"""A model's weights as named float32 arrays: their shapes, initial values and validity.

The tables are "entities", "relations" and, for some models, "projections". Complex numbers are stored as PyKEEN stores
them, with real and imaginary parts interleaved. With reciprocal relations, the relation tables have a row for each
directed relation.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from embeddings.interactions.initializers import InitializerOptions, Shape
from embeddings.relation_ids import count_directed_relations
from embeddings.settings import EmbeddingSettings, ModelSettings
from embeddings.utils.errors import DivergenceError

NamedArrays = dict[str, np.ndarray]

_MAX_WEIGHT_MAGNITUDE = 1e4  # trained weights are below 10


def compute_weight_shapes(settings: ModelSettings, num_entities: int, num_relations: int) -> dict[str, Shape]:
    """Compute the shape of each of a model's tables.

    Args:
        settings: The model and its dimension.
        num_entities: The number of entities.
        num_relations: The number of relations, without inverses.

    Returns:
        Shapes by table name, in the order entities, relations, projections.
    """
    interaction = settings.interaction
    num_relation_rows = count_directed_relations(num_relations) if settings.reciprocal else num_relations
    vector_size = 2 * settings.dim if interaction.is_complex else settings.dim
    shapes: dict[str, Shape] = {"entities": (num_entities, vector_size), "relations": (num_relation_rows, vector_size)}
    if interaction.has_projection:
        shapes["projections"] = (num_relation_rows, *interaction.get_projection_shape(settings.dim))
    return shapes


def initialize_weights(
    settings: EmbeddingSettings, num_entities: int, num_relations: int, pretrained: NamedArrays
) -> NamedArrays:
    """Create the weights that training starts from. Each table has a separate random stream.

    Args:
        settings: The model, the seed, and the settings that the initial scale depends on.
        num_entities: The number of entities.
        num_relations: The number of relations, without inverses.
        pretrained: Tables to reuse, without copying them.

    Returns:
        The tables of `pretrained`, and new ones for those that it lacks.
    """
    interaction = settings.interaction
    options = InitializerOptions(settings.norm, settings.squared, settings.margin, settings.constraints)
    initializers: dict[str, Callable] = {
        "entities": partial(interaction.initialize_entities, options=options),
        "relations": partial(interaction.initialize_relations, options=options),
        "projections": interaction.initialize_projections,
    }
    weights = dict(pretrained)
    for stream, (name, shape) in enumerate(compute_weight_shapes(settings, num_entities, num_relations).items()):
        if name not in weights:
            weights[name] = initializers[name](shape, np.random.default_rng([stream, 1, settings.seed]))
    return weights


def initialize_optimizer_state(weights: NamedArrays) -> NamedArrays:
    """Return row-wise Adagrad's zeroed accumulators for `weights`: one for each vector, and each row of a matrix."""
    return {name: np.zeros(table.shape[:-1], np.float32) for name, table in weights.items()}


def validate_weights_bounded(weights: NamedArrays) -> None:
    """Check that training has not diverged.

    Args:
        weights: Non-empty arrays by table name.

    Raises:
        DivergenceError: If a table has a NaN, or a magnitude of 1e4 or more.
    """
    for name, table in weights.items():
        max_magnitude = np.maximum(-table.min(), table.max())  # `abs` would copy the table
        if not max_magnitude < _MAX_WEIGHT_MAGNITUDE:  # also for NaN
            raise DivergenceError(
                f"The model has diverged: the largest magnitude in its {name} is {max_magnitude:.3g}, expected a "
                f"finite value below {_MAX_WEIGHT_MAGNITUDE:g}. Lower learning_rate."
            )
