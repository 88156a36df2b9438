"""The options of `QGRun.generate`, and the selection of triples that they determine."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from embeddings.utils.errors import InputError, build_choice_error, validate_integer
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.subgraphs.queries import Labels, build_filtered_adjacency, to_label_list
from kg_pipeline.qg.data.triples import CHUNK_SIZE, count_prior_occurrences, get_surface_names
from kg_pipeline.utils.chunking import split_into_chunks

_MAX_QUESTIONS_PER_TRIPLE = 20
_EDGE_DIRECTIONS = {"object": "out", "subject": "in", "both": "both"}


@dataclass(frozen=True)
class GenerationRequest:
    """Which questions to generate.

    Attributes:
        num: The maximum number of distinct questions for each triple.
        ask: The role that questions ask for: `object`, `subject` or `both`.
        topics: If not None, the only topic entities.
        relations: If not None, the only relations.
        limit: If not None, the size of a random sample of the triples.
        per_relation: If not None, the maximum number of triples for each directed relation, sampled at random.
        max_answers: A question with more answers is skipped.
        seed: The seed of both samples.

    Raises:
        InputError: If a number is out of range, or `ask` is unknown.
    """

    num: int = 3
    ask: str = "both"
    topics: Labels | None = None
    relations: Labels | None = None
    limit: int | None = None
    per_relation: int | None = None
    max_answers: int = 10_000
    seed: int = 0

    def __post_init__(self) -> None:
        validate_integer("num", self.num, 1, _MAX_QUESTIONS_PER_TRIPLE)
        validate_integer("max_answers", self.max_answers, 1)
        validate_integer("seed", self.seed, 0)
        if self.limit is not None:
            validate_integer("limit", self.limit, 1)
        if self.per_relation is not None:
            validate_integer("per_relation", self.per_relation, 1)
        if self.ask not in _EDGE_DIRECTIONS:
            raise build_choice_error("choice for ask", self.ask, _EDGE_DIRECTIONS)

    def select_edges(self, kb: KnowledgeBase) -> np.ndarray:
        """Select the (topic, directed relation) pairs to generate questions for.

        Triples that differ only in their answer have the same question, so their first edge represents them all.

        Args:
            kb: The graph.

        Returns:
            Ascending edge indices into `kb.adjacency`.

        Raises:
            InputError: If a topic or a relation is unknown, or no triple matches.
        """
        directed_relations = kb.adjacency.directed_relations
        is_group_start = np.ones(len(directed_relations) + 1, bool)
        is_group_start[1:-1] = directed_relations[1:] != directed_relations[:-1]
        is_group_start[kb.adjacency.offsets] = True
        relation_mask = build_filtered_adjacency(kb, _EDGE_DIRECTIONS[self.ask], self.relations).relation_mask
        edges = np.flatnonzero(is_group_start[:-1] & relation_mask[directed_relations])
        if self.topics is not None:
            topics = [kb.entity_index(label) for label in to_label_list(self.topics, "topic")]
            edges = edges[np.isin(get_edge_sources(kb, edges), topics)]
        if not len(edges):
            raise InputError(f"No triple of {kb.name} matches topics, relations and ask={self.ask!r}. Relax one.")
        if not self.per_relation and (self.limit is None or self.limit >= len(edges)):
            return edges

        edges = np.random.default_rng(self.seed).permutation(edges)
        if self.per_relation:
            # In round-robin order over the relations, `limit` truncates the most frequent ones first.
            ranks = count_prior_occurrences(directed_relations[edges])
            edges = edges[ranks.arg_sort()[: int((ranks < self.per_relation).sum())]]
        return np.sort(_take_edges_with_named_topics(kb, edges, self.limit or len(edges)))


def get_edge_sources(kb: KnowledgeBase, edges: np.ndarray) -> np.ndarray:
    """Find the entities at which edges start.

    Args:
        kb: The graph.
        edges: Edge indices into `kb.adjacency`, of shape (num_edges,).

    Returns:
        Entity indices of the same shape.
    """
    return kb.adjacency.offsets.searchsorted(edges, "right") - 1


def _take_edges_with_named_topics(kb: KnowledgeBase, edges: np.ndarray, max_count: int) -> np.ndarray:
    """Return the first `max_count`. If no topic has a name, ignore names, so that generation reports the cause."""
    named_edges: list[int] = []
    for chunk in split_into_chunks(edges, CHUNK_SIZE):
        named_edges += compress(chunk, get_surface_names(kb, get_edge_sources(kb, chunk)))
        if len(named_edges) >= max_count:
            break
    return np.array(named_edges[:max_count]) if named_edges else edges[:max_count]
