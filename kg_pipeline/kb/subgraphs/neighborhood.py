"""Sampling a k-hop neighborhood within size limits, so that no hub takes the whole budget."""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from embeddings.relation_ids import get_relation
from kg_pipeline.kb.subgraphs.traversal import (
    EdgeGroup,
    FilteredAdjacency,
    Triple,
    get_edge_groups,
    to_triple_array,
    to_triple_list,
)

_MIN_DEFAULT_NODES = 30  # about what fits a page
_MAX_DEFAULT_NODES = 400  # the largest diagram still has capacity for a highlighted path
_NON_SEED_EDGE_COST = 3  # a seed entity's edge costs 1, so it gets three edges for each one that its neighbors get
_SHARED_NEIGHBOR_BONUS = 2**30  # exceeds any degree
_ENTITY_BITS = 32


class Neighborhood(NamedTuple):
    """The result of `sample_neighborhood`.

    Attributes:
        entity_hops: Each entity's distance from the nearest seed entity, through these entities. Seeds come first.
        triples: int32 rows of shape (num_triples, 3).
        edge_counts: The size in the whole graph of each edge group that could be expanded. Empty without limits.
        dropped_triples: The triples among the entities that exceeded the limit.
    """

    entity_hops: dict[int, int]
    triples: np.ndarray
    edge_counts: Counter[EdgeGroup]
    dropped_triples: frozenset[Triple]


def compute_default_max_nodes(graph: FilteredAdjacency, seed_entities: list[int], hops: int) -> int:
    """Compute a node limit with capacity for one neighbor per edge group of the seeds, and as many for further hops.

    Args:
        graph: The edges to follow.
        seed_entities: Distinct entity indices.
        hops: The neighborhood's radius.

    Returns:
        A limit from 30 to 400, or the number of seed entities if that is higher.
    """
    group_count = sum(len(graph.group_neighbors(entity)) for entity in seed_entities)
    required_nodes = len(seed_entities) + min(hops, 2) * group_count
    return max(_MIN_DEFAULT_NODES, min(required_nodes, _MAX_DEFAULT_NODES), len(seed_entities))


def sample_neighborhood(
    graph: FilteredAdjacency, seed_entities: list[int], hops: int, max_nodes: float, max_triples: float
) -> Neighborhood:
    """Select the entities within `hops` of the seeds and the triples among them, deterministically.

    Args:
        graph: The edges to follow.
        seed_entities: Distinct entity indices.
        hops: The maximum distance from a seed entity.
        max_nodes: The maximum number of entities, or infinity.
        max_triples: The maximum number of triples, or infinity. A triple and its reverse count as one and are kept
            together, since either alone would suggest an asymmetric relation.

    Returns:
        The whole neighborhood if it fits the limits. Otherwise a part that is connected to the seed entities.
    """
    if max_nodes == max_triples == math.inf:
        distances = _compute_distances(graph, seed_entities, hops)
        return Neighborhood(distances, graph.get_induced_triples(list(distances)), Counter(), frozenset())

    distances, traversed_edges = _expand_best_first(graph, seed_entities, hops, max_nodes, max_triples)
    triples = to_triple_list(graph.get_induced_triples(list(distances)))
    _relax_distances(graph, triples, distances)

    other_edges = [edge for edge in dict.fromkeys(map(_to_undirected, triples)) if edge not in traversed_edges]
    edges = [*traversed_edges, *_sort_by_priority(other_edges, distances)]
    edge_ranks = {edge: rank for rank, edge in enumerate(edges) if rank < max_triples}
    kept_triples = [triple for triple in triples if _to_undirected(triple) in edge_ranks]
    kept_triples.sort(key=lambda triple: edge_ranks[_to_undirected(triple)])

    edge_counts: Counter[EdgeGroup] = Counter()
    for entity, distance in distances.items():
        if distance < hops:
            for directed_relation, neighbors in graph.group_neighbors(entity).items():
                edge_counts[entity, directed_relation] = len(neighbors)
    dropped_triples = frozenset(triples).difference(kept_triples)
    return Neighborhood(distances, to_triple_array(kept_triples), edge_counts, dropped_triples)


def _to_undirected(triple: Triple) -> Triple:
    """Map a triple and its reverse to the same key."""
    return min(triple, triple[::-1])


def _compute_distances(graph: FilteredAdjacency, seed_entities: list[int], hops: int) -> dict[int, int]:
    """Find every entity within `hops` by breadth-first search."""
    distances = dict.fromkeys(seed_entities, 0)
    frontier = np.array(seed_entities)
    is_unvisited = ~graph.build_entity_mask(seed_entities)
    for distance in range(1, hops + 1):
        frontier = graph.expand_frontier(frontier, is_unvisited)
        if not len(frontier):
            break
        distances |= dict.fromkeys(frontier.tolist(), distance)
    return distances


def _relax_distances(graph: FilteredAdjacency, triples: list[Triple], distances: dict[int, int]) -> None:
    """Lower `distances` in place, since the expansion may stop before it reaches the shortest path to an entity."""
    successors: dict[int, list[int]] = defaultdict(list)
    for triple in triples:
        head, _, tail = triple
        for (source, directed_relation), target in zip(get_edge_groups(triple), (tail, head), strict=True):
            if graph.relation_mask[directed_relation]:
                successors[source].append(target)
    queue = sorted(distances, key=distances.__getitem__)
    for source in queue:
        for target in successors[source]:
            if distances[source] + 1 < distances[target]:
                distances[target] = distances[source] + 1
                queue.append(target)


def _expand_best_first(
    graph: FilteredAdjacency, seed_entities: list[int], hops: int, max_nodes: float, max_triples: float
) -> tuple[dict[int, int], dict[Triple, None]]:
    """Add the cheapest edges until a limit is reached. Return the distances, and the undirected edges in order.

    An edge's cost grows with its rank in its group, so the groups are served round-robin: each group of a seed entity
    gets one edge before any gets two. Other entities' small groups come first, as they are more informative.
    """
    distances = dict.fromkeys(seed_entities, 0)
    traversed_edges: dict[Triple, None] = {}
    heap: list[tuple[float, int, int, int, Iterator[int]]] = []  # cost, tie breaker, source, directed relation, targets
    tie_breakers = itertools.count()
    expansion_distances: dict[int, int] = {}
    is_shared = _find_shared_neighbors(graph, seed_entities)

    def push_edge_groups(entity: int, base_cost: float) -> None:
        # An entity is expanded again after a shorter path to it is found, since more hops then remain.
        if distances[entity] >= expansion_distances.get(entity, hops):
            return
        expansion_distances[entity] = distances[entity]
        groups = sorted(graph.group_neighbors(entity).items(), key=lambda group: len(group[1]))
        for rank, (directed_relation, neighbors) in enumerate(groups, start=1):
            group_cost = _NON_SEED_EDGE_COST * rank + math.log2(len(neighbors)) if distances[entity] else 0
            targets = _iter_best_neighbors(graph, neighbors, is_shared, max_nodes)
            heapq.heappush(heap, (base_cost + group_cost, next(tie_breakers), entity, directed_relation, targets))

    for entity in seed_entities:
        push_edge_groups(entity, 0)
    while heap:
        cost, _, source, directed_relation, targets = heapq.heappop(heap)
        target = next(targets, None)
        if target is None:
            continue
        if target not in distances and len(distances) >= max_nodes:
            break
        is_seed = distances[source] == 0
        if is_seed or distances[source] + 1 < distances.get(target, math.inf):
            edge = _to_undirected((source, get_relation(directed_relation), target))
            if edge not in traversed_edges and len(traversed_edges) >= max_triples:
                break
            traversed_edges[edge] = None
            distances[target] = min(distances.get(target, hops), distances[source] + 1)
        next_cost = cost + (1 if is_seed else _NON_SEED_EDGE_COST)
        heapq.heappush(heap, (next_cost, next(tie_breakers), source, directed_relation, targets))
        push_edge_groups(target, cost)
    return distances, traversed_edges


def _find_shared_neighbors(graph: FilteredAdjacency, seed_entities: list[int]) -> np.ndarray:
    """Build the mask of the common neighbors of any two seeds, which a query with several seeds must show."""
    is_shared = graph.build_entity_mask([])
    if len(seed_entities) > 1:
        is_neighbor = graph.build_entity_mask([])
        for entity in seed_entities:
            neighbors = graph.get_edges(np.array([entity]))[:, 2]
            is_shared[neighbors] |= is_neighbor[neighbors]
            is_neighbor[neighbors] = True
    return is_shared


def _iter_best_neighbors(
    graph: FilteredAdjacency, neighbors: np.ndarray, is_shared: np.ndarray, max_nodes: float
) -> Iterator[int]:
    """Yield shared neighbors first, then by descending degree, then by ascending index."""
    priorities = graph.adjacency.get_degrees(neighbors) + _SHARED_NEIGHBOR_BONUS * is_shared[neighbors]
    keys = neighbors - (priorities << _ENTITY_BITS)
    if max_nodes < len(keys) - 1:  # `max_nodes` + 1 neighbors end the expansion, so a hub's others need no sorting
        keys = np.partition(keys, int(max_nodes))[: int(max_nodes) + 1]
    yield from (np.sort(keys) & (2**_ENTITY_BITS - 1)).tolist()


def _sort_by_priority(edges: Iterable[Triple], distances: dict[int, int]) -> list[Triple]:
    """Sort edges between levels before edges within a level; then by distance; then round-robin by relation."""
    occurrence_counts: Counter[tuple[int, int]] = Counter()
    priorities = {}
    for edge in edges:
        head, relation, tail = edge
        min_distance, max_distance = sorted((distances[head], distances[tail]))
        occurrence_counts[min_distance, relation] += 1
        is_within_level = min_distance == max_distance > 0
        priorities[edge] = (is_within_level, min_distance, occurrence_counts[min_distance, relation])
    return sorted(priorities, key=priorities.__getitem__)
