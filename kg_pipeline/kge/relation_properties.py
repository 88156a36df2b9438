"""Whether a relation has self-loops and whether it is symmetric, inferred from its triples.

Every source of predictions uses these rules. They read the sorted triples: `kb.adjacency` is too slow to build for a
query.
"""

from functools import cached_property

import numpy as np

from embeddings.relation_ids import to_directed_relation
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.store import get_relation_triples, get_relation_triples_all_splits
from kg_pipeline.utils.sorted_arrays import find_in_sorted

MIN_SYMMETRIC_RECIPROCITY = 0.75  # real graphs lack some reverses: Freebase's spouse has about 0.8
MAX_STORED_ONCE_RECIPROCITY = 0.01
_MAX_SAMPLED_EDGES = 5_000
_MAX_SAMPLED_WEDGES = 2_000  # of each type
_MIN_CLOSED_WEDGES = 30  # ten triangles
_MIN_CLUSTERING = 0.1
_MIN_CLUSTERING_TO_DENSITY_RATIO = 2
_MIN_CLOSURE_RATIO = 0.6  # of the lowest closure rate to the highest
_MIN_TRANSITIVE_CLOSURE = 0.8


class RelationProperties:
    """The properties of the relation with index `relation` in `kb`, each computed at its first use."""

    def __init__(self, kb: KnowledgeBase, relation: int) -> None:
        self._kb = kb
        self._relation = relation

    @cached_property
    def has_self_loops(self) -> bool:
        """Whether some train triple has the same head and tail."""
        triples = get_relation_triples(self._kb.train, self._relation)
        return bool((triples[:, 0] == triples[:, 2]).any())

    @cached_property
    def reciprocity(self) -> float:
        """The fraction of the triples, excluding self-loops, whose reverse is stored too.

        All splits count, since a user's split may separate a triple from its reverse.
        """
        if not len(self._edges.keys):
            return 0.0
        keys = self._edges.keys
        sampled_keys = np.random.default_rng(0).choice(keys, min(len(keys), _MAX_SAMPLED_EDGES), replace=False)
        heads, tails = np.divmod(sampled_keys, self._kb.num_entities)
        return float(self._edges.has_edges(tails, heads).mean())

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether a triple implies its reverse: most pairs are stored both ways, or once in an arbitrary direction."""
        if self.reciprocity <= MAX_STORED_ONCE_RECIPROCITY:
            return _has_arbitrary_direction(self._edges)
        return self.reciprocity >= MIN_SYMMETRIC_RECIPROCITY

    def find_implied_targets(self, source: int, inverse: bool) -> np.ndarray:
        """Find the targets of a query that are known from triples in the other direction. It uses `kb.adjacency`.

        Args:
            source: The index of the query's entity.
            inverse: Whether `source` is the tail, and the targets are heads.

        Returns:
            Entity indices. There are none unless the relation is symmetric.
        """
        targets = self._kb.adjacency.get_neighbors(source, to_directed_relation(self._relation, not inverse))
        return targets if len(targets) and self.is_symmetric else targets[:0]

    @cached_property
    def _edges(self) -> "_EdgeSet":
        return _EdgeSet(get_relation_triples_all_splits(self._kb, self._relation), self._kb.num_entities)


class _EdgeSet:
    """The directed edges of one relation, without self-loops, as sorted keys `head * num_entities + tail`."""

    def __init__(self, triples: np.ndarray, num_entities: int) -> None:
        self.num_entities = num_entities
        keys = triples[:, 0].astype(np.int64) * num_entities + triples[:, 2]
        self.keys = np.sort(keys[triples[:, 0] != triples[:, 2]], kind="stable")  # linear: each split is sorted

    def has_edges(self, heads: np.ndarray, tails: np.ndarray) -> np.ndarray:
        """Return whether each (head, tail) pair of the int64 arrays `heads` and `tails` is an edge."""
        keys = heads * self.num_entities + tails
        return find_in_sorted(keys, self.keys) >= 0


def _has_arbitrary_direction(edges: _EdgeSet) -> bool:
    """Whether `edges` look like an undirected, clustered graph, such as one of neighbors or of similar items.

    A wedge is two edges at one entity: both outgoing, both incoming, or one of each. It is closed if its endpoints
    are linked. If the direction is arbitrary, the three types are closed equally often. In a hierarchy, a flow or a
    citation graph they are not. A transitive relation, or one without triangles, is undecidable and gives False.
    """
    heads = edges.keys // edges.num_entities
    tails = edges.keys - heads * edges.num_entities
    out_degrees = np.bincount(heads, minlength=edges.num_entities)
    outgoing = (out_degrees, tails)
    outgoing_rate = _estimate_closure_rate(edges, outgoing, outgoing)
    if outgoing_rate < _MIN_CLOSURE_RATIO * _MIN_CLUSTERING:  # implied by the conditions below, and saves a sort
        return False

    in_degrees = np.bincount(tails, minlength=edges.num_entities)
    incoming = (in_degrees, np.sort(tails * edges.num_entities + heads) % edges.num_entities)
    incoming_rate = _estimate_closure_rate(edges, incoming, incoming)
    mixed_rate = _estimate_closure_rate(edges, incoming, outgoing)
    closure_rates = np.array([outgoing_rate, incoming_rate, mixed_rate])
    wedge_counts = np.array(
        [out_degrees @ (out_degrees - 1) / 2, in_degrees @ (in_degrees - 1) / 2, in_degrees @ out_degrees]
    )
    entity_count = np.count_nonzero(out_degrees + in_degrees)
    closed_count = closure_rates @ wedge_counts
    density = 2 * len(edges.keys) / (entity_count * (entity_count - 1))
    return bool(
        closed_count >= _MIN_CLOSED_WEDGES
        and closed_count / wedge_counts.sum() >= max(_MIN_CLUSTERING, _MIN_CLUSTERING_TO_DENSITY_RATIO * density)
        and closure_rates.min() >= _MIN_CLOSURE_RATIO * closure_rates.max()
        and mixed_rate < _MIN_TRANSITIVE_CLOSURE
    )


def _estimate_closure_rate(edges: _EdgeSet, *sides: tuple[np.ndarray, np.ndarray]) -> float:
    """Return the closed fraction of a uniform sample of wedges. Each of two `sides` is (degrees, all neighbors)."""
    rng = np.random.default_rng(0)
    wedge_counts = sides[0][0] * sides[1][0]
    if not wedge_counts.any():
        return 0.0
    cumulative_counts = wedge_counts.cumsum()
    centers = cumulative_counts.searchsorted(rng.integers(cumulative_counts[-1], size=_MAX_SAMPLED_WEDGES), "right")
    endpoints = []
    for degrees, neighbors in sides:
        offsets = degrees.cumsum() - degrees
        endpoints.append(neighbors[offsets[centers] + rng.integers(degrees[centers])])
    is_closed = edges.has_edges(endpoints[0], endpoints[1]) | edges.has_edges(endpoints[1], endpoints[0])
    return float(is_closed.sum() / max(np.count_nonzero(endpoints[0] != endpoints[1]), 1))
