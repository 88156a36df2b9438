"""Traversal of the adjacency along a subset of the directed relations."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from embeddings.adjacency import Adjacency
from embeddings.relation_ids import get_relation, invert_relation, is_inverse, to_directed_relation
from kg_pipeline.utils.ragged import find_run_starts, gather_ragged_indices
from kg_pipeline.utils.sorted_arrays import drop_sorted_duplicates

Triple = tuple[int, int, int]  # head, relation, tail
EdgeGroup = tuple[int, int]  # entity, directed relation: the edges that leave the entity by that relation


@dataclass(frozen=True)
class FilteredAdjacency:
    """An adjacency that is restricted to some directed relations.

    Attributes:
        adjacency: The whole graph's adjacency.
        relation_mask: Whether each directed relation may be followed.
    """

    adjacency: Adjacency
    relation_mask: np.ndarray

    def reverse(self) -> "FilteredAdjacency":
        """Return the adjacency with every edge reversed."""
        directed_relations = np.arange(len(self.relation_mask))
        return FilteredAdjacency(self.adjacency, self.relation_mask[invert_relation(directed_relations)])

    def get_induced_triples(self, entities: list[int]) -> np.ndarray:
        """Get the triples among some entities whose relation may be followed in either direction.

        Args:
            entities: Distinct entity indices.

        Returns:
            int32 (head, relation, tail) rows, in the order of their heads in `entities`.
        """
        either_direction = self.relation_mask | self.reverse().relation_mask
        forward = FilteredAdjacency(self.adjacency, either_direction & ~is_inverse(np.arange(len(either_direction))))
        return to_triples(forward.get_edges(np.array(entities), self.build_entity_mask(entities)))

    def get_edges(self, sources: np.ndarray, target_mask: np.ndarray | None = None) -> np.ndarray:
        """Get the edges that leave some entities.

        Args:
            sources: Entity indices.
            target_mask: Boolean, of shape (num_entities,). If present, only edges to these entities are returned.

        Returns:
            int32 (source, directed relation, target) rows, in the order of `sources`.
        """
        adjacency = self.adjacency
        edge_indices, degrees = gather_ragged_indices(adjacency.offsets, sources)
        selected = np.flatnonzero(self.relation_mask[adjacency.directed_relations[edge_indices]])
        if target_mask is not None:
            selected = selected[target_mask[adjacency.neighbors[edge_indices[selected]]]]
        edge_sources = sources[degrees.cumsum().searchsorted(selected, "right")]
        edge_indices = edge_indices[selected]
        columns = [edge_sources, adjacency.directed_relations[edge_indices], adjacency.neighbors[edge_indices]]
        return np.column_stack(columns).astype(np.int32)

    def get_incident_triples(self, entity: int) -> np.ndarray:
        """Get the triples of one entity, each once.

        Args:
            entity: An entity index.

        Returns:
            int32 (head, relation, tail) rows, with outgoing triples first.
        """
        edges = self.get_edges(np.array([entity]))
        _, directed_relations, targets = edges.T
        is_incoming = is_inverse(directed_relations)
        is_also_outgoing = (targets == entity) & self.relation_mask[invert_relation(directed_relations)]  # self-loops
        return to_triples(np.concatenate([edges[~is_incoming], edges[is_incoming & ~is_also_outgoing]]))

    def expand_frontier(self, frontier: np.ndarray, is_unvisited: np.ndarray) -> np.ndarray:
        """Run one level of breadth-first search.

        Args:
            frontier: Entity indices.
            is_unvisited: Boolean, of shape (num_entities,). The returned entities are cleared in place.

        Returns:
            The distinct unvisited neighbors of `frontier`, ascending.
        """
        targets = np.sort(self.get_edges(frontier, is_unvisited)[:, 2])
        is_unvisited[targets] = False
        return drop_sorted_duplicates(targets)

    def group_neighbors(self, entity: int) -> dict[int, np.ndarray]:
        """Group an entity's neighbors by directed relation.

        Args:
            entity: An entity index.

        Returns:
            The ascending neighbors for each directed relation that has any, in ascending order of the relations.
        """
        directed_relations, neighbors = self.adjacency.get_edges(entity)
        starts = find_run_starts(directed_relations)
        ranges = pairwise([*starts.tolist(), len(neighbors)])
        return {
            directed_relation: neighbors[start:stop]
            for directed_relation, (start, stop) in zip(directed_relations[starts].tolist(), ranges, strict=True)
            if self.relation_mask[directed_relation]
        }

    def build_entity_mask(self, entities: np.ndarray | Sequence[int]) -> np.ndarray:
        """Convert entity indices to a mask.

        Args:
            entities: Entity indices, possibly none.

        Returns:
            A Boolean array of shape (num_entities,).
        """
        mask = np.zeros(len(self.adjacency.offsets) - 1, bool)
        mask[np.asarray(entities, np.intp)] = True
        return mask


def to_triples(edges: np.ndarray) -> np.ndarray:
    """Convert directed edges to the triples that they come from.

    Args:
        edges: Integer (source, directed relation, target) rows.

    Returns:
        A new array of (head, relation, tail) rows.
    """
    triples = np.where(is_inverse(edges[:, 1:2]), edges[:, ::-1], edges)
    triples[:, 1] = get_relation(triples[:, 1])
    return triples


def to_triple_list(triples: np.ndarray) -> list[Triple]:
    """Convert triples to hashable tuples.

    Args:
        triples: Integer rows of shape (num_triples, 3).

    Returns:
        One tuple of Python integers for each row.
    """
    return list(map(tuple, triples.tolist()))


def to_triple_array(triples: Sequence[Triple]) -> np.ndarray:
    """Convert tuples to an array.

    Args:
        triples: Any number of triples, possibly none.

    Returns:
        int32 rows of shape (num_triples, 3).
    """
    return np.array(triples, np.int32).reshape(-1, 3)


def get_edge_groups(triple: Triple) -> tuple[EdgeGroup, EdgeGroup]:
    """Get the two edge groups that contain a triple.

    Args:
        triple: Integer head, relation and tail.

    Returns:
        The head's outgoing group and the tail's incoming group.
    """
    head, relation, tail = triple
    return (head, to_directed_relation(relation)), (tail, to_directed_relation(relation, inverse=True))
