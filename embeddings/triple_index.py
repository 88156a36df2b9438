"""Triples as the backends take them: validated, deduplicated, sorted and indexed."""

from functools import cached_property

import numpy as np

from embeddings.adjacency import Adjacency
from embeddings.relation_ids import count_directed_relations, to_directed_relation
from embeddings.utils.errors import InputError


def to_directed_triples(triples: np.ndarray, inverse: bool) -> np.ndarray:
    """Convert triples to link prediction queries with their targets.

    Args:
        triples: (head, relation, tail) rows of shape (num_triples, 3).
        inverse: Whether the tail is the source and the head is the target.

    Returns:
        New int32 (source, directed relation, target) rows of the same shape.
    """
    directed_triples = np.array(triples[:, ::-1] if inverse else triples, np.int32, order="C")
    directed_triples[:, 1] = to_directed_relation(directed_triples[:, 1], inverse)
    return directed_triples


def validate_ids(triples: np.ndarray, num_entities: int, num_relations: int) -> None:
    """Check that all ids are in range, as the kernels have no bounds checks.

    Args:
        triples: (head, relation, tail) rows of shape (num_triples, 3).
        num_entities: The exclusive upper bound of the entity ids.
        num_relations: The exclusive upper bound of the relation ids.

    Raises:
        InputError: If an id is negative or too large.
    """
    if len(triples):
        heads, relations, tails = triples.T
        _validate_id_range(heads, num_entities, "entities")
        _validate_id_range(relations, num_relations, "relations")
        _validate_id_range(tails, num_entities, "entities")


class TripleIndex:
    """A set of triples with its adjacency, which is built on first use.

    Args:
        triples: Integer (head, relation, tail) rows of shape (num_triples, 3). Duplicates are dropped.
        num_entities: The exclusive upper bound of the entity ids.
        num_relations: The exclusive upper bound of the relation ids.

    Attributes:
        triples: Read-only int32 rows, sorted by relation, head and tail.
    """

    def __init__(self, triples: np.ndarray, num_entities: int, num_relations: int) -> None:
        self.num_entities = num_entities
        self.num_relations = num_relations
        triples = np.ascontiguousarray(triples, np.int32).reshape(-1, 3)
        validate_ids(triples, num_entities, num_relations)
        self.triples = _sort_and_deduplicate(triples, num_entities, num_relations).view()
        # Numba would compile each kernel twice for a mixture of read-only and writable arrays.
        self.triples.flags.writeable = False

    @cached_property
    def adjacency(self) -> Adjacency:
        """The CSR adjacency of `triples`."""
        return Adjacency.from_triples(self.triples, self.num_entities, self.num_relations)

    def get_neighbor_ranges(self, queries: np.ndarray) -> np.ndarray:
        """Look up the known targets of many queries.

        Args:
            queries: Rows whose first two columns are the source and the directed relation.

        Returns:
            The (start, stop) of each query's targets in `adjacency.neighbors`, of shape (num_queries, 2).
        """
        from embeddings.kernels.adjacency import find_neighbor_ranges  # imports Numba

        sources = queries[:, 0].astype(np.int32)
        directed_relations = queries[:, 1].astype(np.int32)
        ranges = np.empty((len(queries), 2), np.int64)
        find_neighbor_ranges(self.adjacency, sources, directed_relations, ranges)
        return ranges

    @cached_property
    def mean_cardinalities(self) -> np.ndarray:
        """Each relation's mean number of tails per head, and of heads per tail, of shape (num_relations, 2)."""
        directed_relations = self.adjacency.directed_relations
        is_first_edge = np.ones(len(directed_relations) + 1, bool)  # of its source and directed relation
        is_first_edge[1:-1] = directed_relations[1:] != directed_relations[:-1]
        is_first_edge[self.adjacency.offsets] = True
        num_directed_relations = count_directed_relations(self.num_relations)
        source_counts = np.bincount(directed_relations[is_first_edge[:-1]], minlength=num_directed_relations)
        relations = np.arange(self.num_relations)[:, None]
        source_counts = source_counts[to_directed_relation(relations, inverse=[False, True])]
        triple_counts = np.bincount(self.triples[:, 1], minlength=self.num_relations)
        return np.maximum(triple_counts, 1)[:, None] / np.maximum(source_counts, 1)


def _validate_id_range(ids: np.ndarray, count: int, table_name: str) -> None:
    if ids.min() < 0 or ids.max() >= count:
        raise InputError(
            f"The triples have ids from {ids.min():,} to {ids.max():,}, beyond the model's {count:,} {table_name}. "
            "Use the ids that the model was trained with."
        )


def _sort_and_deduplicate(triples: np.ndarray, num_entities: int, num_relations: int) -> np.ndarray:
    heads, relations, tails = triples.T
    keys = np.asarray(np.ravel_multi_index((relations, heads, tails), (num_relations, num_entities, num_entities)))
    if (keys[1:] > keys[:-1]).all():
        return triples
    order = np.argsort(keys, kind="stable")  # nearly linear on a concatenation of sorted splits
    keys = keys[order]
    is_first_occurrence = np.append(True, keys[1:] != keys[:-1])
    return triples[order[is_first_occurrence]]
