"""Sampling of the edges around a triple."""

from typing import NamedTuple

import numpy as np

from embeddings.adjacency import Adjacency
from embeddings.relation_ids import invert_relation

ENTITY_COLUMNS = [0, 2]  # of a directed triple: the topic and the answer


class NeighborSample(NamedTuple):
    """Sampled edges, as integer arrays of shape (num_edges,).

    Attributes:
        source_nodes: Where each edge starts: 2i at the topic of triple i, and 2i + 1 at its answer.
        directed_relations: The directed relation of each edge.
        entities: The entity at which each edge ends.
    """

    source_nodes: np.ndarray
    directed_relations: np.ndarray
    entities: np.ndarray

    @property
    def triple_indices(self) -> np.ndarray:
        """The triple that each edge was sampled for."""
        return self.source_nodes // len(ENTITY_COLUMNS)


def get_degrees_or_zero(adjacency: Adjacency, entities: np.ndarray) -> np.ndarray:
    """Count the edges of entities that may be missing from the graph.

    Args:
        adjacency: The graph's adjacency.
        entities: Entity indices of shape (num_entities,), with -1 for a missing one.

    Returns:
        Degrees of the same shape, with 0 for a missing entity.
    """
    return np.where(entities < 0, 0, adjacency.get_degrees(np.maximum(entities, 0)))


def sample_neighbors(
    adjacency: Adjacency, directed_triples: np.ndarray, max_neighbors: int, rng: np.random.Generator | None = None
) -> NeighborSample:
    """Sample other edges of each topic and each answer, at a cost that does not depend on their degrees.

    Sampling is systematic: evenly spaced over an entity's edges, which are sorted by relation, so that the sample
    covers its relations.

    Args:
        adjacency: The graph's adjacency.
        directed_triples: Integer (topic, directed relation, answer) rows of shape (num_triples, 3).
        max_neighbors: The maximum number of edges for each entity.
        rng: Draws the offset of each entity's sample. If None, the sample depends only on the triple.

    Returns:
        The edges, which never include the triple itself.
    """
    sources = directed_triples[:, ENTITY_COLUMNS].ravel()
    excluded_targets = directed_triples[:, ENTITY_COLUMNS[::-1]].reshape(-1, 1)
    triple_relations = directed_triples[:, 1]
    excluded_relations = np.stack([triple_relations, invert_relation(triple_relations)], 1).reshape(-1, 1)

    degrees = get_degrees_or_zero(adjacency, sources)[:, None]
    slots = np.arange(max_neighbors + 1)  # one more, because the triple itself may be sampled
    phases = rng.random((len(sources), 1)) if rng else 0.5
    spaced_positions = ((slots + phases) * degrees / len(slots)).astype(np.int64)
    positions = np.where(degrees > len(slots), spaced_positions, slots)
    is_kept = slots < degrees
    edges = np.where(is_kept, adjacency.offsets[sources][:, None] + positions, 0)

    directed_relations = adjacency.directed_relations[edges]
    entities = adjacency.neighbors[edges]
    is_kept &= (directed_relations != excluded_relations) | (entities != excluded_targets)
    is_kept &= is_kept.cumsum(1) <= max_neighbors
    return NeighborSample(is_kept.nonzero()[0], directed_relations[is_kept], entities[is_kept])
