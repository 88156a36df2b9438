"""Selecting the triples that distinguish entities with the same name."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from embeddings.adjacency import Adjacency
from embeddings.relation_ids import get_relation, is_inverse
from kg_pipeline.kb.relation_names import list_abbreviations
from kg_pipeline.utils.formatting import truncate_label

_MAX_TRIPLES_SHOWN = 3
_MAX_LABEL_WIDTH_EMS = 22
# These two bound the candidates of one entity, so that a hub costs no more than any other.
_MAX_DIRECTED_RELATIONS = 32
_MAX_NEIGHBORS_PER_RELATION = 8


class _IncidentEdge(NamedTuple):
    """A triple relative to one of its entities. The more informative of two sorts first."""

    is_neighbor_unnamed: bool  # an id is less informative than a name
    is_incoming: bool
    neighbor_count: int  # the only birthplace is more informative than one of many films
    relation: str
    neighbor: str

    @property
    def text(self) -> str:
        """The edge as `born_in Warsaw`, with an arrow in front if it is incoming."""
        return f"{'← ' if self.is_incoming else ''}{self.relation} {self.neighbor}"


def get_distinguishing_triples(
    entities: pl.DataFrame, relations: pl.DataFrame, adjacency: Adjacency, entity_indices: list[int]
) -> list[list[str]]:
    """Describe each entity by triples that its homonyms, and secondarily the other entities, do not share.

    Args:
        entities: The graph's entity labels.
        relations: The graph's relation labels.
        adjacency: The graph's adjacency.
        entity_indices: The entities to distinguish from each other.

    Returns:
        Up to three texts for each entity, such as `born_in Warsaw`.
    """
    edges_by_entity = []
    total_counts: Counter[str] = Counter()
    counts_by_name: dict[str, Counter[str]] = defaultdict(Counter)
    names = [(entities["name"][entity] or "").casefold() for entity in entity_indices]
    for entity, name in zip(entity_indices, names, strict=True):
        edges = {edge.text: edge for edge in _iter_incident_edges(entities, relations, adjacency, entity)}
        edges_by_entity.append(edges)
        total_counts.update(edges.keys())
        counts_by_name[name].update(edges.keys())

    descriptions = []
    for edges, name in zip(edges_by_entity, names, strict=True):
        sort_keys = {
            text: (counts_by_name[name][text], edge.is_neighbor_unnamed, total_counts[text], edge)
            for text, edge in edges.items()
        }
        ranked_texts = sorted(edges, key=sort_keys.__getitem__)
        best_by_relation: dict[str, str] = {}  # each relation gets one text before any gets two
        for text in ranked_texts:
            best_by_relation.setdefault(edges[text].relation, text)
        descriptions.append(list(dict.fromkeys([*best_by_relation.values(), *ranked_texts]))[:_MAX_TRIPLES_SHOWN])
    return descriptions


def _iter_incident_edges(
    entities: pl.DataFrame, relations: pl.DataFrame, adjacency: Adjacency, entity: int
) -> Iterator[_IncidentEdge]:
    entity_ids = entities["id"]
    entity_names = entities["name"]
    relation_ids = relations["id"]
    directed_relations, neighbors = adjacency.get_edges(entity)
    start = 0
    for _ in range(_MAX_DIRECTED_RELATIONS):
        if start == len(directed_relations):
            return
        directed_relation = int(directed_relations[start])
        stop = int(directed_relations.searchsorted(np.int32(directed_relation), "right"))
        relation_id = relation_ids[get_relation(directed_relation)]
        relation_label = next(iter(list_abbreviations(relation_id)), relation_id)
        relation_label = truncate_label(relation_label, _MAX_LABEL_WIDTH_EMS)
        for neighbor in neighbors[start:stop][:_MAX_NEIGHBORS_PER_RELATION].tolist():
            name = entity_names[neighbor]
            yield _IncidentEdge(
                is_neighbor_unnamed=name is None,
                is_incoming=is_inverse(directed_relation),
                neighbor_count=stop - start,
                relation=relation_label,
                neighbor=truncate_label(name or entity_ids[neighbor], _MAX_LABEL_WIDTH_EMS),
            )
        start = stop
