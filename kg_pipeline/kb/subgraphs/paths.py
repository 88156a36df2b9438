"""The k shortest simple paths between two entities."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from kg_pipeline.kb.frames import build_triple_frame
from kg_pipeline.kb.store import TripleStore
from kg_pipeline.kb.subgraphs.traversal import FilteredAdjacency, to_triples

EntityPath = tuple[int, ...]  # entity indices


@dataclass(frozen=True, repr=False)
class GraphPath:
    """A simple path, with every triple that links one of its entities to the next. Its length is its number of hops.

    Attributes:
        entities: The entity ids, from source to target.
        facts: The (head, relation, tail) ids of the triples, hop by hop.
        text: The path as `Warsaw <-[born_in]- Marie Curie -[field (test)]-> Physics`.
        splits: "train", "valid" or "test", for each of `facts`.
    """

    entities: tuple[str, ...]
    facts: tuple[tuple[str, str, str], ...]
    text: str
    splits: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.entities) - 1

    def __repr__(self) -> str:
        return self.text


def build_graph_path(kb: TripleStore, graph: FilteredAdjacency, path: EntityPath) -> GraphPath:
    """Add the labels and the linking triples to a path.

    Args:
        kb: The graph.
        graph: The edges that the path may follow.
        path: At least two entity indices.

    Returns:
        The labeled path.
    """
    entity_ids = tuple(kb.entities["id"][list(path)])
    names = kb.get_display_names(path)
    hop_triples = [find_linking_triples(graph, source, target) for source, target in pairwise(path)]
    frame = build_triple_frame(kb, np.concatenate(hop_triples))
    rows = frame.iter_rows(named=True)
    parts = [names[0]]
    for source_id, triples, target_name in zip(entity_ids[:-1], hop_triples, names[1:], strict=True):
        parts.append(_format_hop(source_id, islice(rows, len(triples))))
        parts.append(target_name)
    labeled_triples = tuple(frame["head", "relation", "tail"].rows())
    return GraphPath(entity_ids, labeled_triples, " ".join(parts), tuple(frame["split"]))


def format_split_suffix(split: str | None) -> str:
    """Format the suffix that marks the label of a held-out edge.

    Args:
        split: The split of the edge's triple, if known.

    Returns:
        " (valid)" or " (test)", or an empty string for any other split.
    """
    return f" ({split})" if split in ("valid", "test") else ""


def find_linking_triples(graph: FilteredAdjacency, source: int, target: int) -> np.ndarray:
    """Find the triples that lead from one entity to another in one hop.

    Args:
        graph: The edges to follow.
        source: An entity index.
        target: An entity index.

    Returns:
        int32 (head, relation, tail) rows.
    """
    return to_triples(graph.get_edges(np.array([source]), graph.build_entity_mask([target])))


class _Candidate(NamedTuple):
    """A heap entry of Yen's algorithm. The first two fields are its priority."""

    length: int
    log_degree_sum: float  # a path through a hub is uninformative
    path: EntityPath
    root_length: int  # of the prefix that it shares with the path that it deviates from
    excluded_successors: EntityPath  # the entities that earlier paths with this prefix visit next


def iter_shortest_paths(graph: FilteredAdjacency, source: int, target: int, max_hops: int) -> Iterator[EntityPath]:
    """Enumerate simple paths lazily, by Yen's algorithm with Lawler's modification.

    Args:
        graph: The edges to follow.
        source: The first entity's index.
        target: The last entity's index, which differs from `source`.
        max_hops: The maximum length of a path.

    Yields:
        Every simple path, shortest first.
    """
    candidates: list[_Candidate] = []
    reverse_graph = graph.reverse()

    def push_deviation(root: EntityPath, excluded_successors: EntityPath) -> None:
        path = _find_shortest_path(graph, reverse_graph, root, excluded_successors, target, max_hops)
        if path is not None:
            log_degree_sum = np.log(graph.adjacency.get_degrees(np.array(path))).sum()
            heapq.heappush(candidates, _Candidate(len(path), log_degree_sum, path, len(root), excluded_successors))

    push_deviation((source,), ())
    while candidates:
        best = heapq.heappop(candidates)
        yield best.path
        for root_length in range(best.root_length, best.length):
            inherited_exclusions = best.excluded_successors if root_length == best.root_length else ()
            push_deviation(best.path[:root_length], (*inherited_exclusions, best.path[root_length]))


def _find_shortest_path(
    graph: FilteredAdjacency,
    reverse_graph: FilteredAdjacency,
    root: EntityPath,
    excluded_successors: EntityPath,
    target: int,
    max_hops: int,
) -> EntityPath | None:
    """Extend `root` to `target` by bidirectional breadth-first search, with no first hop to `excluded_successors`."""
    forward_unvisited = ~graph.build_entity_mask((*root, *excluded_successors))
    forward_levels = [graph.expand_frontier(np.array(root[-1:]), forward_unvisited)]
    forward_unvisited[list(excluded_successors)] = True  # later hops may reach them
    reverse_unvisited = ~graph.build_entity_mask((*root, target))
    reverse_levels = [np.array([target])]

    get_degrees = graph.adjacency.get_degrees
    for hops in range(len(root), max_hops + 1):
        if hops > len(root):
            if get_degrees(forward_levels[-1]).sum() <= get_degrees(reverse_levels[-1]).sum():
                forward_levels.append(graph.expand_frontier(forward_levels[-1], forward_unvisited))
            else:
                reverse_levels.append(reverse_graph.expand_frontier(reverse_levels[-1], reverse_unvisited))
        if not (len(forward_levels[-1]) and len(reverse_levels[-1])):
            break
        intersection = np.intersect1d(forward_levels[-1], reverse_levels[-1], assume_unique=True)
        if len(intersection):
            midpoint = _select_lowest_degree(graph, intersection)
            predecessors = _backtrack_levels(reverse_graph, midpoint, forward_levels[:-1])
            successors = _backtrack_levels(graph, midpoint, reverse_levels[:-1])
            return (*root, *predecessors[::-1], midpoint, *successors)
    return None


def _backtrack_levels(graph: FilteredAdjacency, entity: int, levels: list[np.ndarray]) -> list[int]:
    """Follow one edge from `entity` into each level, from the last level to the first."""
    path = []
    for level in reversed(levels):
        neighbors = graph.get_edges(np.array([entity]), graph.build_entity_mask(level))[:, 2]
        entity = _select_lowest_degree(graph, neighbors)
        path.append(entity)
    return path


def _select_lowest_degree(graph: FilteredAdjacency, entities: np.ndarray) -> int:
    return int(entities[graph.adjacency.get_degrees(entities).argmin()])


def _format_hop(source_id: str, triple_rows: Iterator[dict[str, Any]]) -> str:
    """Format the triples between `source_id` and the next entity as up to three arrows."""
    forward_labels: set[str] = set()
    inverse_labels: set[str] = set()
    for row in triple_rows:
        labels = forward_labels if row["head"] == source_id else inverse_labels
        labels.add(row["relation"] + format_split_suffix(row["split"]))
    labels_by_arrow = {
        "-[{}]->": forward_labels - inverse_labels,
        "<-[{}]->": forward_labels & inverse_labels,
        "<-[{}]-": inverse_labels - forward_labels,
    }
    return " ".join(arrow.format("|".join(sorted(labels))) for arrow, labels in labels_by_arrow.items() if labels)
