"""Lookups in a graph's adjacency lists."""

import numpy as np

from embeddings.adjacency import Adjacency
from embeddings.kernels.jit import jit_inline, jit_kernel
from embeddings.kernels.relation_ids import invert_relation

_MAX_LINEAR_SEARCH_NEIGHBORS = 32  # up to here, vectorized comparisons are faster than binary search
_BIT_INDEX_MASK = 63  # `Adjacency.relation_bitmasks` has 64 bits for each entity


@jit_inline
def _bisect_left(values: np.ndarray, start: int, stop: int, value: int) -> int:
    """Return the first index in the sorted values[start:stop] whose element is not below `value`."""
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < value:
            start = middle + 1
        else:
            stop = middle
    return start


@jit_inline
def _find_neighbor_range(adjacency: Adjacency, source: int, directed_relation: int) -> tuple[int, int]:
    """Return the start and stop, in `adjacency.neighbors`, of the targets of `source` and `directed_relation`."""
    stop = adjacency.offsets[source + 1]
    start = _bisect_left(adjacency.directed_relations, adjacency.offsets[source], stop, directed_relation)
    return start, _bisect_left(adjacency.directed_relations, start, stop, directed_relation + 1)


@jit_inline
def mask_true_triples(
    adjacency: Adjacency, directed_relation: int, sources: np.ndarray, negative: int, out: np.ndarray, mask_value: float
) -> None:
    """Set out[i] = mask_value wherever (sources[i], directed_relation, negative) is in the graph.

    The search starts from the negative, which is seldom a hub and seldom has this relation at all.

    Args:
        adjacency: The graph.
        directed_relation: The relation from the sources to the negative.
        sources: Entity ids of shape (num_sources,).
        negative: An entity id.
        out: Distances or flags, of length at least num_sources.
        mask_value: The value to write.
    """
    inverse_relation = invert_relation(directed_relation)
    if not (adjacency.relation_bitmasks[negative] >> (inverse_relation & _BIT_INDEX_MASK)) & 1:
        return
    start, stop = _find_neighbor_range(adjacency, negative, inverse_relation)
    if stop - start > _MAX_LINEAR_SEARCH_NEIGHBORS:
        for i in range(len(sources)):
            index = _bisect_left(adjacency.neighbors, start, stop, sources[i])
            if index < stop and adjacency.neighbors[index] == sources[i]:
                out[i] = mask_value
        return
    for neighbor in adjacency.neighbors[start:stop]:
        match_count = 0
        for i in range(len(sources)):  # with no branch, so that it is vectorized
            match_count += sources[i] == neighbor
        if match_count:
            for i in range(len(sources)):
                if sources[i] == neighbor:
                    out[i] = mask_value


@jit_kernel
def find_neighbor_ranges(
    adjacency: Adjacency, sources: np.ndarray, directed_relations: np.ndarray, ranges: np.ndarray
) -> None:
    """Locate the targets of each query in `adjacency.neighbors`.

    Args:
        adjacency: The graph.
        sources: Entity ids of shape (num_queries,).
        directed_relations: Directed relation ids of shape (num_queries,).
        ranges: Receives each query's start and stop. Shape (num_queries, 2).
    """
    for i in range(len(sources)):
        ranges[i, 0], ranges[i, 1] = _find_neighbor_range(adjacency, sources[i], directed_relations[i])
