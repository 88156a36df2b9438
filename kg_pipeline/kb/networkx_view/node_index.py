"""Conversion between NetworkX nodes, which are entity ids, and entity indices."""

from bisect import bisect_right
from collections.abc import Hashable
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from embeddings.relation_ids import count_directed_relations, get_relation
from kg_pipeline.kb.networkx_view.readonly import SharedDict
from kg_pipeline.kb.store import TripleStore

MAX_SMALL_GRAPH_TRIPLES = 500_000
LARGE_GRAPH_CACHE_SIZE = 4096  # nodes
SAMPLING_STRIDE = 16  # one id in this many is kept as a Python string, to narrow a binary search

_NO_ATTRIBUTES = SharedDict()

_SortedRun = tuple[int, int, list[str]]  # the start and the stop of a run of ascending ids, and its sampled ids


class NodeIndex:
    """A sparse index of the entity ids. A dict of all ids would take more memory than the adjacency.

    Args:
        kb: The graph.
        sorted_runs: The runs of an earlier instance. By default, they are computed.

    Attributes:
        is_small: Whether every node's dicts are cached. A large graph caches only those of recently used nodes.
        cache_size: The number of nodes that each cache holds.
        get_node: Maps an entity index to its id.
        find_entity: Maps a node to its entity index, or to None if the graph does not have it.
        edge_keys: For each directed relation, the dict from relation id to edge attributes.
    """

    def __init__(self, kb: TripleStore, sorted_runs: list[_SortedRun] | None = None) -> None:
        self.kb = kb
        self._ids = kb.entities["id"]
        self.is_small = len(kb.triples) <= MAX_SMALL_GRAPH_TRIPLES
        self.cache_size = kb.num_entities if self.is_small else LARGE_GRAPH_CACHE_SIZE
        self.get_node = self._ids.to_list().__getitem__ if self.is_small else self._ids.item
        self.find_entity = lru_cache(self.cache_size)(self._search_ids)
        keys_by_relation = [SharedDict({relation_id: _NO_ATTRIBUTES}) for relation_id in kb.relations["id"]]
        relations = get_relation(np.arange(count_directed_relations(kb.num_relations)))
        self.edge_keys = [keys_by_relation[relation] for relation in relations.tolist()]
        if sorted_runs is None:
            bounds = pairwise(kb.entity_terms.sorted_run_bounds)
            sorted_runs = [(start, stop, self._ids[start:stop:SAMPLING_STRIDE].to_list()) for start, stop in bounds]
        self._sorted_runs = sorted_runs

    def __reduce__(self) -> tuple[Any, ...]:
        """Include the runs and the adjacency: computing them needs Polars' threads, which a forked worker lacks."""
        return NodeIndex, (self.kb, self._sorted_runs)

    def get_entity(self, node: Hashable) -> int:
        """Look up a node.

        Args:
            node: An entity id.

        Returns:
            Its entity index.

        Raises:
            KeyError: If the graph does not have it.
        """
        entity = self.find_entity(node)
        if entity is None:
            raise KeyError(node)
        return entity

    def _search_ids(self, node: Hashable) -> int | None:
        if not isinstance(node, str):
            return None
        for start, stop, sampled_ids in self._sorted_runs:
            preceding_count = bisect_right(sampled_ids, node)
            if preceding_count:
                block_start = start + (preceding_count - 1) * SAMPLING_STRIDE
                entity = bisect_right(self._ids, node, block_start + 1, min(block_start + SAMPLING_STRIDE, stop)) - 1
                if self.get_node(entity) == node:
                    return entity
        return None
