"""Estimates of the host memory, GPU memory and disk space of training, to reject a model that does not fit."""

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from embeddings.backends.torch_backend.step_size import compute_step_size
from embeddings.backends.triton_backend.backend import is_triton_enabled
from embeddings.settings import EmbeddingSettings
from embeddings.utils.errors import InputError
from embeddings.utils.resources import get_available_memory
from embeddings.weights import compute_weight_shapes

_BYTES_PER_FLOAT = 4
_HOST_BYTES_PER_TRIPLE = 80  # the indexes, and the shuffled order of an epoch
_ENTITY_BUFFERS_PER_THREAD = 4  # a batch's entities, their projections, and the gradients of both
_GPU_BYTES_PER_TRIPLE = 200  # the sampler's and the ranker's indexes, and the temporaries of sorting them
_GPU_BYTES_PER_STEP_FLOAT = 32  # autograd's intermediates take several times the gathered rows
_MAX_CHECKPOINTS = 3  # the best, the previous and the one being written


class GraphSize(NamedTuple):
    """The numbers of entities, relations and triples that a model trains on."""

    num_entities: int
    num_relations: int
    num_triples: int


def estimate_host_bytes(settings: EmbeddingSettings, graph_size: GraphSize) -> int:
    """Estimate the host memory of training with `settings` on a graph of `graph_size`: weights, buffers and indexes."""
    entity_width, *_ = _compute_row_widths(settings)
    entity_floats = _ENTITY_BUFFERS_PER_THREAD * settings.max_batch_entities * entity_width
    distance_floats = settings.batch_size * settings.negatives
    workspace_bytes = _BYTES_PER_FLOAT * settings.threads * (entity_floats + distance_floats)
    return _count_weight_bytes(settings, graph_size) + workspace_bytes + _HOST_BYTES_PER_TRIPLE * graph_size.num_triples


def estimate_gpu_bytes(settings: EmbeddingSettings, graph_size: GraphSize) -> int:
    """Estimate the peak GPU memory of training and validating with `settings` on a graph of `graph_size`."""
    row_widths = _compute_row_widths(settings)
    step_size = compute_step_size(settings, "cuda", graph_size.num_triples, row_widths)
    training_bytes = _count_weight_bytes(settings, graph_size) + _GPU_BYTES_PER_STEP_FLOAT * step_size.float_count
    if not is_triton_enabled():  # the torch backend keeps its indexes on the host, and ranks in blocks
        return training_bytes
    ranking_copy_count = 2 if settings.interaction.has_projection else 1  # transposed, and projected
    ranking_bytes = _BYTES_PER_FLOAT * ranking_copy_count * graph_size.num_entities * row_widths[0]
    return training_bytes + ranking_bytes + _GPU_BYTES_PER_TRIPLE * graph_size.num_triples


def validate_host_memory(settings: EmbeddingSettings, graph_size: GraphSize) -> None:
    """Check that training would neither swap nor run out of memory.

    Args:
        settings: The model, the batch sizes and the thread count.
        graph_size: The size of the training graph.

    Raises:
        InputError: If `estimate_host_bytes` exceeds the available memory.
    """
    required_bytes = estimate_host_bytes(settings, graph_size)
    free_bytes = get_available_memory()
    if required_bytes > free_bytes:
        raise InputError(
            f"{settings.model} of dimension {settings.dim:,} on {graph_size.num_entities:,} entities and "
            f"{graph_size.num_relations:,} relations needs about {required_bytes / 1e9:,.1f} GB of memory, and "
            f"{free_bytes / 1e9:,.1f} GB is free. Lower dim (or negatives and batch_size), or free some memory."
        )


def validate_gpu_memory(settings: EmbeddingSettings, graph_size: GraphSize, free_bytes: int) -> None:
    """Check that training fits in GPU memory.

    Args:
        settings: The model, the batch sizes and the device.
        graph_size: The size of the training graph.
        free_bytes: The free memory of that device.

    Raises:
        InputError: If it does not. The message gives the largest `dim` that fits.
    """
    resource = f"memory on {settings.device}"
    _validate_capacity(estimate_gpu_bytes, settings, graph_size, free_bytes, resource, "use --device cpu")


def validate_disk_space(settings: EmbeddingSettings, graph_size: GraphSize, free_bytes: int) -> None:
    """Check that the checkpoints fit on disk.

    Args:
        settings: The model and the number of validations.
        graph_size: The size of the training graph.
        free_bytes: The free space of the run directory's file system.

    Raises:
        InputError: If they do not. The message gives the largest `dim` that fits.
    """
    resource = "disk space for checkpoints"
    alternative = "choose --out on another disk"
    _validate_capacity(_count_checkpoint_bytes, settings, graph_size, free_bytes, resource, alternative)


def _compute_row_widths(settings: EmbeddingSettings) -> list[int]:
    """Return the number of floats in a row of each weight table."""
    shapes = compute_weight_shapes(settings, num_entities=1, num_relations=1)
    return [math.prod(shape[1:]) for shape in shapes.values()]


def _count_weight_bytes(settings: EmbeddingSettings, graph_size: GraphSize) -> int:
    shapes = compute_weight_shapes(settings, graph_size.num_entities, graph_size.num_relations)
    return _BYTES_PER_FLOAT * sum(map(math.prod, shapes.values()))


def _count_checkpoint_bytes(settings: EmbeddingSettings, graph_size: GraphSize) -> int:
    checkpoint_count = min(_MAX_CHECKPOINTS, settings.validations, settings.epochs)
    return checkpoint_count * _count_weight_bytes(settings, graph_size)


def _validate_capacity(
    estimate_bytes: Callable[[EmbeddingSettings, GraphSize], int],
    settings: EmbeddingSettings,
    graph_size: GraphSize,
    free_bytes: int,
    resource: str,
    alternative: str,
) -> None:
    required_bytes = estimate_bytes(settings, graph_size)
    if required_bytes <= free_bytes:
        return
    max_dim = bisect_right(
        range(1, settings.dim),
        free_bytes,
        key=lambda dim: estimate_bytes(settings.model_copy(update={"dim": dim}), graph_size),
    )
    remedy = f"Set dim to at most {max_dim}" if max_dim else "Free some of it"
    raise InputError(
        f"{settings.model} of dimension {settings.dim:,} on {graph_size.num_entities:,} entities needs about "
        f"{required_bytes / 1e9:,.2f} GB of {resource}, and {free_bytes / 1e9:,.2f} GB is free. "
        f"{remedy}, or {alternative}."
    )
