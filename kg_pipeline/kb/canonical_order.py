"""The canonical order of labels and triples, which makes a graph independent of its file format and row order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.utils.sorted_arrays import drop_sorted_duplicates, find_in_sorted


class SortedTriples(NamedTuple):
    """The triples of all splits in canonical order. The fields are in the order of those of `TripleStore`.

    Attributes:
        triples: int32 rows of shape (num_triples, 3): split by split, each sorted by relation, head and tail.
        num_valid: The number of valid triples.
        num_test: The number of test triples.
        duplicate_count: The number of rows that were dropped because their split already had the triple.
        leak_count: The number of triples that were dropped because an earlier split had them.
    """

    triples: np.ndarray
    num_valid: int
    num_test: int
    duplicate_count: int
    leak_count: int


def sort_labels(labels: pl.DataFrame, train_indices: np.ndarray) -> tuple[pl.DataFrame, np.ndarray]:
    """Merge the rows with equal `id` and sort them by `id`, with the labels that occur in train first.

    Args:
        labels: A frame with an `id` column.
        train_indices: The row indices that occur in train, in an array of any shape.

    Returns:
        The sorted frame, and the new int32 index of each old row.
    """
    ranks = labels["id"].rank("dense").to_numpy() - 1
    is_in_train = np.zeros(len(labels), bool)
    is_in_train[train_indices] = True
    num_distinct = ranks.max() + 1
    is_held_out = np.ones(num_distinct, bool)
    is_held_out[ranks[is_in_train]] = False
    index_by_rank = np.empty(num_distinct, np.int32)
    index_by_rank[np.argsort(is_held_out, kind="stable")] = np.arange(num_distinct)
    new_indices = index_by_rank[ranks]
    old_indices = np.empty(num_distinct, np.int32)
    old_indices[new_indices] = np.arange(len(labels))
    return labels[old_indices], new_indices


def sort_triples(
    splits: Sequence[np.ndarray], new_entity_indices: np.ndarray, new_relation_indices: np.ndarray
) -> SortedTriples:
    """Reindex and sort each split, and keep each triple only in the first split that has it.

    Args:
        splits: Integer (head, relation, tail) rows for train, valid and test.
        new_entity_indices: The new index of each entity index in `splits`.
        new_relation_indices: The new index of each relation index in `splits`.

    Returns:
        The triples, with the sizes of the splits and the counts of dropped rows.

    Raises:
        InputError: If there are too many labels to pack a triple into one int64.
    """
    num_entities = int(new_entity_indices.max()) + 1
    num_relations = int(new_relation_indices.max()) + 1
    if num_relations * num_entities**2 >= 2**63:
        raise InputError(
            f"{num_entities:,} entities and {num_relations:,} relations exceed the limit: "
            "num_relations * num_entities^2 must be below 2^63. Load a part of the graph."
        )
    split_keys: list[np.ndarray] = []
    duplicate_count = 0
    leak_count = 0
    for split in splits:
        # One integer key per triple sorts ten times faster than rows do.
        keys = new_relation_indices[split[:, 1]].astype(np.int64)
        for column in (0, 2):
            keys *= num_entities
            keys += new_entity_indices[split[:, column]]
        keys.sort()
        keys = drop_sorted_duplicates(keys)
        duplicate_count += len(split) - len(keys)
        for earlier_keys in split_keys:
            is_leaked = find_in_sorted(keys, earlier_keys) >= 0
            leak_count += int(is_leaked.sum())
            keys = keys[~is_leaked]
        split_keys.append(keys)

    split_sizes = [len(keys) for keys in split_keys]
    triples = np.empty((sum(split_sizes), 3), np.int32)
    for keys, split in zip(split_keys, np.split(triples, np.cumsum(split_sizes)[:-1]), strict=True):
        np.divmod(keys, num_entities, out=(keys, split[:, 2]), casting="unsafe")
        np.divmod(keys, num_entities, out=(split[:, 1], split[:, 0]), casting="unsafe")
    _, num_valid, num_test = split_sizes
    return SortedTriples(triples, num_valid, num_test, duplicate_count, leak_count)
