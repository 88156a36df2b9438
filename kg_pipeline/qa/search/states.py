"""Search states: a set of entities in a graph, or the suffixes of a question's candidate paths."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self, TypeVar

import numpy as np

from embeddings.adjacency import Adjacency
from kg_pipeline.questions.relation_paths import RelationPath
from kg_pipeline.utils.ragged import find_run_starts, gather_ragged_indices

MAX_ENUMERATED_PATHS = 20_000
NO_ENTITY = -1
EMPTY_IDS = np.empty(0, np.int64)


class SearchState(ABC):
    """The result of following a relation path, which determines the relations that can extend it."""

    @property
    @abstractmethod
    def directed_relations(self) -> np.ndarray:
        """The sorted, distinct ids of the relations that leave this state."""

    @property
    def missing_relations(self) -> np.ndarray:
        """The ids of further candidate relations, which have no edge here."""
        return EMPTY_IDS

    @property
    def missing_relation_penalty(self) -> float:
        """The penalty on the logit of each missing relation."""
        return 0

    @abstractmethod
    def follow_relation(self, directed_relation: int) -> Self:
        """Return the state after `directed_relation`, which is empty if that relation does not leave this state."""


State = TypeVar("State", bound=SearchState)


@dataclass(frozen=True, eq=False, repr=False)
class Frontier(SearchState):
    """All entities that a relation path reaches from a topic entity.

    Attributes:
        adjacency: The graph.
        entities: Sorted entity indices.
        path_counts: The number of entity paths from the topic to each entity, as floats.
        excluded_entity: The topic if paths may not return to it, or else `NO_ENTITY`.
        ancestors: The frontier before each hop so far, starting with the topic's.
        predicted_targets: The target that was predicted for each source, or None if the last hop followed edges.
    """

    adjacency: Adjacency
    entities: np.ndarray
    path_counts: np.ndarray
    excluded_entity: int
    ancestors: tuple["Frontier", ...] = ()
    predicted_targets: dict[int, int] | None = None

    @classmethod
    def from_topic(cls, adjacency: Adjacency, topic: int, return_to_topic: bool) -> Self:
        """Return the frontier of the empty path.

        Args:
            adjacency: The graph.
            topic: The index of the topic entity.
            return_to_topic: Whether later frontiers may contain the topic.
        """
        return cls(adjacency, np.array([topic]), np.ones(1), NO_ENTITY if return_to_topic else topic)

    @cached_property
    def directed_relations(self) -> np.ndarray:
        """The sorted, distinct relations that lead to any entity but the excluded one."""
        return get_outgoing_relations(self.adjacency, self.entities, self.excluded_entity)

    def follow_relation(self, directed_relation: int) -> Self:
        if len(self.entities) == 1:
            targets = self.adjacency.get_neighbors(self.entities[0], directed_relation)
            return self._build_successor(targets, self.path_counts.repeat(len(targets)))
        edge_indices, degrees = gather_ragged_indices(self.adjacency.offsets, self.entities)
        matches = np.flatnonzero(self.adjacency.directed_relations[edge_indices] == directed_relation)
        targets, inverse_indices = np.unique(self.adjacency.neighbors[edge_indices[matches]], return_inverse=True)
        source_indices = degrees.cumsum().searchsorted(matches, "right")
        return self._build_successor(targets, np.bincount(inverse_indices, self.path_counts[source_indices]))

    def rank_entities(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the entities and their path counts, sorted by descending path count and then by index."""
        order = np.argsort(-self.path_counts, kind="stable")
        return self.entities[order], self.path_counts[order]

    def _build_successor(
        self, entities: np.ndarray, path_counts: np.ndarray, predicted_targets: dict[int, int] | None = None
    ) -> Self:
        is_allowed = entities != self.excluded_entity
        return replace(
            self,
            entities=entities[is_allowed],
            path_counts=path_counts[is_allowed],
            ancestors=(*self.ancestors, self),
            predicted_targets=predicted_targets,
        )


@dataclass(frozen=True, eq=False)
class CandidatePathState(SearchState):
    """The state of a question that has candidate paths instead of a graph.

    Attributes:
        suffixes: The remainder of each candidate path that starts with the relations followed so far.
    """

    suffixes: tuple[RelationPath, ...]

    @cached_property
    def directed_relations(self) -> np.ndarray:
        """The sorted, distinct first relations of the suffixes."""
        return np.array(sorted({suffix[0] for suffix in self.suffixes if suffix}), np.int64)

    def follow_relation(self, directed_relation: int) -> Self:
        return type(self)(tuple(suffix[1:] for suffix in self.suffixes if suffix and suffix[0] == directed_relation))


def get_outgoing_relations(adjacency: Adjacency, entities: np.ndarray, excluded_entity: int = NO_ENTITY) -> np.ndarray:
    """Return the sorted, distinct directed relations that leave some entities.

    Args:
        adjacency: The graph.
        entities: Entity indices of shape (num_entities,).
        excluded_entity: Edges to this entity are ignored.
    """
    is_single_entity = len(entities) == 1
    edge_indices: slice | np.ndarray
    if is_single_entity:
        edge_indices = slice(adjacency.offsets[entities[0]], adjacency.offsets[entities[0] + 1])
    else:
        edge_indices, _ = gather_ragged_indices(adjacency.offsets, entities)
    directed_relations = adjacency.directed_relations[edge_indices]
    if excluded_entity != NO_ENTITY:
        directed_relations = directed_relations[adjacency.neighbors[edge_indices] != excluded_entity]
    if is_single_entity:  # its edges are already sorted by relation
        return directed_relations[find_run_starts(directed_relations)]
    return np.flatnonzero(np.bincount(directed_relations))


def follow_path(start: State, path: RelationPath) -> list[State]:
    """Return the states along a path, including the first and the last.

    Args:
        start: The initial state.
        path: The directed relations to follow.
    """
    states = [start]
    for directed_relation in path:
        states.append(states[-1].follow_relation(directed_relation))
    return states


def get_reached_entities(start: Frontier, path: RelationPath) -> np.ndarray:
    """Return the sorted entities at the end of a path.

    Args:
        start: The initial frontier.
        path: The directed relations to follow.
    """
    return follow_path(start, path)[-1].entities


def enumerate_paths(start: SearchState, max_hops: int) -> list[RelationPath]:
    """List relation paths in breadth-first order.

    Args:
        start: The initial state.
        max_hops: The maximum length of a path.

    Returns:
        The first `MAX_ENUMERATED_PATHS` non-empty paths, shortest first.
    """
    return list(islice(_iter_paths(start, max_hops), MAX_ENUMERATED_PATHS))


def _iter_paths(start: SearchState, max_hops: int) -> Iterator[RelationPath]:
    """Yield paths breadth-first. A path's state is computed only when that path is extended."""
    level: Iterable[tuple[RelationPath, SearchState]] = [((), start)]
    for _ in range(max_hops):
        extensions = []
        for prefix, state in level:
            for directed_relation in state.directed_relations.tolist():
                path = (*prefix, directed_relation)
                yield path
                extensions.append((path, state))
        level = ((path, parent_state.follow_relation(path[-1])) for path, parent_state in extensions)
