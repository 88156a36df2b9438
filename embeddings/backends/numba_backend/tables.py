"""The conversion of a registered model and its weights to the form that the kernels take."""

from functools import cache
from typing import Any

import numpy as np

from embeddings.interactions import ProjectionInteraction
from embeddings.kernels.jit import jit_callback
from embeddings.kernels.linalg import L1, L2, SQUARED_L2, pad_to_lanes
from embeddings.kernels.tables import PROJECT_BACKWARD_SIGNATURE, PROJECT_SIGNATURE, EmbeddingTables
from embeddings.settings import ModelSettings
from embeddings.weights import NamedArrays


def build_embedding_tables(settings: ModelSettings, weights: NamedArrays) -> EmbeddingTables:
    """Describe a model to the kernels, and compile its projection if that is not cached.

    Args:
        settings: A translational model.
        weights: Its C-contiguous tables.

    Returns:
        Tables that share the memory of `weights`.
    """
    interaction = settings.interaction
    translations = weights["relations"]
    projections = weights.get("projections", np.empty(0, np.float32)).reshape(len(translations), -1, settings.dim)
    projection_buffer_rows = projections.shape[1]
    if len(interaction.get_projection_shape(settings.dim)) == 2:  # `linalg` reads and writes a matrix in whole tiles
        projection_buffer_rows = pad_to_lanes(projection_buffer_rows)
    project_address = 0
    project_backward_address = 0
    if isinstance(interaction, ProjectionInteraction):
        project, project_backward = _compile_projection(interaction)
        project_address = project.address
        project_backward_address = project_backward.address
    return EmbeddingTables(
        entities=weights["entities"],
        translations=translations,
        projections=projections,
        relation_buffer_rows=1 + projection_buffer_rows,
        metric=_get_metric(settings),
        reciprocal=settings.reciprocal,
        constraints=interaction.constraints,
        has_projection=interaction.has_projection,
        project_address=project_address,
        project_backward_address=project_backward_address,
    )


def _get_metric(settings: ModelSettings) -> int:
    if settings.norm == 1:
        return L1
    return SQUARED_L2 if settings.squared else L2


@cache
def _compile_projection(interaction: ProjectionInteraction) -> tuple[Any, Any]:
    """Compile P and its gradient. The cache also keeps their addresses valid."""
    kernels = interaction.build_projection_kernels()
    return jit_callback(kernels.forward, PROJECT_SIGNATURE), jit_callback(kernels.backward, PROJECT_BACKWARD_SIGNATURE)
