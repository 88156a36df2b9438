"""The CSR adjacency that serves graph traversal, negative filtering and filtered ranking."""

from typing import NamedTuple

import numpy as np

from embeddings.relation_ids import count_directed_relations, to_directed_relation


class Adjacency(NamedTuple):
    """Each triple as two directed edges. An entity's edges are sorted by directed relation, then by neighbor.

    Attributes:
        offsets: Shape (num_entities + 1,). The edges of entity `e` are `offsets[e]:offsets[e + 1]`.
        directed_relations: The int32 directed relation of each edge, of shape (2 * num_triples,).
        neighbors: The int32 target of each edge, of the same shape.
        relation_bitmasks: Shape (num_entities,). Bit `directed_relation % 64` is set for each of an entity's edges,
            which rules out most absent relations without a search.
    """

    offsets: np.ndarray
    directed_relations: np.ndarray
    neighbors: np.ndarray
    relation_bitmasks: np.ndarray

    @classmethod
    def from_triples(cls, triples: np.ndarray, num_entities: int, num_relations: int) -> "Adjacency":
        """Build the adjacency of a graph.

        Args:
            triples: Distinct int32 (head, relation, tail) rows in any order, of shape (num_triples, 3).
            num_entities: The exclusive upper bound of the entity ids.
            num_relations: The exclusive upper bound of the relation ids.
        """
        # An edge is packed into one integer, which sorts far faster than a row. All steps work in place.
        entity_radix = np.uint64(num_entities)
        relation_radix = np.uint64(count_directed_relations(num_relations))
        heads, relations, tails = triples.view(np.uint32).T
        keys_by_direction = np.empty((2, len(triples)), np.uint64)
        for direction, (sources, targets) in enumerate([(heads, tails), (tails, heads)]):
            direction_keys = keys_by_direction[direction]
            np.multiply(sources, relation_radix, out=direction_keys)
            direction_keys += to_directed_relation(relations, direction)
            direction_keys *= entity_radix
            direction_keys += targets
        keys = keys_by_direction.ravel()
        keys.sort()

        directed_relations, neighbors = np.empty((2, len(keys)), np.int32)
        np.divmod(keys, entity_radix, out=(keys, neighbors), casting="unsafe")
        np.divmod(keys, relation_radix, out=(keys, directed_relations), casting="unsafe")
        offsets = np.searchsorted(keys, np.arange(num_entities + 1, dtype=np.uint64))
        relation_bitmasks = _compute_relation_bitmasks(offsets, directed_relations, buffer=keys.view(np.int64))
        return cls(offsets, directed_relations, neighbors, relation_bitmasks)

    def get_edges(self, entity: int) -> tuple[np.ndarray, np.ndarray]:
        """Return views of the directed relations and the neighbors of the edges that leave `entity`."""
        edge_range = slice(self.offsets[entity], self.offsets[entity + 1])
        return self.directed_relations[edge_range], self.neighbors[edge_range]

    def get_neighbors(self, source: int, directed_relation: int) -> np.ndarray:
        """Return a view of the sorted entities that `directed_relation` reaches from `source`."""
        directed_relations, neighbors = self.get_edges(source)
        start, stop = directed_relations.searchsorted(np.array([directed_relation, directed_relation + 1], np.int32))
        return neighbors[start:stop]

    def has_edge(self, source: int, directed_relation: int, target: int) -> bool:
        """Return whether `directed_relation` leads from `source` to `target`, by binary search."""
        neighbors = self.get_neighbors(source, directed_relation)
        index = neighbors.searchsorted(np.int32(target))
        return bool(index < len(neighbors) and neighbors[index] == target)

    def get_degrees(self, entities: np.ndarray) -> np.ndarray:
        """Return the number of edges of each id in `entities`. A self-loop counts twice."""
        return self.offsets[entities + 1] - self.offsets[entities]


def _compute_relation_bitmasks(offsets: np.ndarray, directed_relations: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    """Compute `Adjacency.relation_bitmasks`, overwriting `buffer`, which has an int64 for each edge."""
    edge_bits = np.bitwise_and(directed_relations, 63, out=buffer)
    np.left_shift(1, edge_bits, out=edge_bits)
    bitmasks = np.zeros(len(offsets) - 1, np.int64)
    connected_entities = np.flatnonzero(np.diff(offsets))
    bitmasks[connected_entities] = np.bitwise_or.reduceat(edge_bits, offsets[connected_entities])
    return bitmasks
