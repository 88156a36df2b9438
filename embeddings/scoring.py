"""Triple scores in NumPy. Importing Numba or torch takes longer than scoring millions of entities here."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np

from embeddings.relation_ids import get_relation, is_inverse
from embeddings.settings import ModelSettings
from embeddings.utils.resources import get_available_threads
from embeddings.weights import NamedArrays

_FLOATS_PER_BLOCK = 1 << 18  # a block stays in the CPU cache
_MIN_TRIPLES_PER_THREAD = 1 << 18


def score_triples(settings: ModelSettings, weights: NamedArrays, directed_triples: np.ndarray) -> np.ndarray:
    """Score triples. It is fastest when rows with the same directed relation are consecutive.

    Args:
        settings: The model.
        weights: Its tables.
        directed_triples: Integer (source, directed relation, target) rows of shape (num_triples, 3).

    Returns:
        float32 scores of shape (num_triples,). Higher is more plausible.
    """
    max_threads = len(directed_triples) // _MIN_TRIPLES_PER_THREAD
    has_matrices = len(settings.interaction.get_projection_shape(settings.dim)) == 2
    if max_threads < 2 or has_matrices:  # BLAS already multiplies matrices on several threads
        return _score_chunk(settings, weights, directed_triples)
    thread_count = min(get_available_threads(), max_threads)
    chunks = np.array_split(directed_triples, thread_count)
    with ThreadPoolExecutor(thread_count) as executor:
        return np.concatenate(list(executor.map(partial(_score_chunk, settings, weights), chunks)))


def project_entities(
    settings: ModelSettings, weights: NamedArrays, directed_relation: int, vectors: np.ndarray
) -> np.ndarray:
    """Map entity vectors to the space in which a relation applies.

    Args:
        settings: The model.
        weights: Its tables.
        directed_relation: The relation, with its direction.
        vectors: float32 entity vectors of shape (..., dim).

    Returns:
        Vectors of the same shape: `vectors` itself if the model has no projection.
    """
    interaction = settings.interaction
    if not interaction.has_projection:
        return vectors
    return interaction.project_entities(vectors, weights["projections"][_get_relation_row(settings, directed_relation)])


def _score_chunk(settings: ModelSettings, weights: NamedArrays, directed_triples: np.ndarray) -> np.ndarray:
    """Score each run of rows that share a directed relation."""
    scores = np.empty(len(directed_triples), np.float32)
    run_starts = np.flatnonzero(np.diff(directed_triples[:, 1], prepend=-1))
    for start, stop in pairwise([*run_starts, len(directed_triples)]):
        _score_relation(settings, weights, directed_triples[start:stop], scores[start:stop])
    return scores


def _score_relation(
    settings: ModelSettings, weights: NamedArrays, directed_triples: np.ndarray, scores: np.ndarray
) -> None:
    """Fill `scores` for triples of one directed relation, a block at a time."""
    entities = weights["entities"]
    directed_relation = int(directed_triples[0, 1])
    sources = directed_triples[:, 0]
    targets = directed_triples[:, 2]
    has_one_source = np.ptp(sources) == 0
    block_size = 1 + _FLOATS_PER_BLOCK // entities.shape[1]
    queries = None
    for start in range(0, len(scores), block_size):
        block = slice(start, start + block_size)
        if queries is None or not has_one_source:
            block_sources = sources[:1] if has_one_source else sources[block]
            queries = _compute_queries(settings, weights, directed_relation, entities[block_sources])
        target_vectors = project_entities(settings, weights, directed_relation, entities.take(targets[block], axis=0))
        scores[block] = _compare_vectors(settings, queries, target_vectors)


def _get_relation_row(settings: ModelSettings, directed_relation: int) -> int:
    return directed_relation if settings.reciprocal else get_relation(directed_relation)


def _compute_queries(
    settings: ModelSettings, weights: NamedArrays, directed_relation: int, source_vectors: np.ndarray
) -> np.ndarray:
    """Return, as real vectors, the point at which each source's target should lie."""
    interaction = settings.interaction
    dtype = np.complex64 if interaction.is_complex else np.float32
    relation = weights["relations"][_get_relation_row(settings, directed_relation)].view(dtype)
    sources = project_entities(settings, weights, directed_relation, source_vectors).view(dtype)
    inverts_relation = is_inverse(directed_relation) and not settings.reciprocal
    return interaction.apply_relation(sources, relation, inverts_relation).view(np.float32)


def _compare_vectors(settings: ModelSettings, queries: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the dot product or the negative distance of each pair of rows. This overwrites `targets`."""
    if not settings.interaction.is_distance:
        return np.einsum("...d,...d", queries, targets)
    differences = np.subtract(targets, queries, out=targets)
    if settings.norm == 1:
        return -np.einsum("id->i", np.abs(differences, out=differences))
    squared_distances = np.einsum("id,id->i", differences, differences)
    return -(squared_distances if settings.squared else np.sqrt(squared_distances))
