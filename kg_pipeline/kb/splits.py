"""Splitting triples into train, valid and test.

The sampling unit is an entity pair with all of its triples. Otherwise a held-out triple's reverse, inverse or duplicate
stays in train, and a model scores well by memorizing it. Every entity and relation keeps at least one triple in train.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from kg_pipeline.kb.entity_pairs import compute_pair_keys, count_pairs_per_entity, find_linked_indices
from kg_pipeline.kb.store import Store, TripleStore

logger = logging.getLogger(__name__)

MAX_HELD_OUT_TRIPLES = 5_000  # per split; ranking one triple costs a pass over all entities
_OVERSAMPLING_FACTOR = 20  # most candidates can be removed; the excess is for graphs in which few can
_MIN_FRACTION_WITHOUT_WARNING = 0.9  # of the target size; whole pairs seldom add up to it exactly

PairGroup = list[int]  # the row indices of all the train triples of one entity pair


def compute_degrees(triples: np.ndarray, num_entities: int) -> np.ndarray:
    """Count how often each entity is a head or a tail.

    Args:
        triples: Integer (head, relation, tail) rows.
        num_entities: An upper bound on their entity ids.

    Returns:
        Counts of shape (num_entities,).
    """
    return np.bincount(triples[:, 0], minlength=num_entities) + np.bincount(triples[:, 2], minlength=num_entities)


def fill_missing_splits(kb: Store, seed: int) -> Store:
    """Sample whichever of valid and test is empty from train, and warn if it falls short of the target size.

    Args:
        kb: The graph.
        seed: Seeds the sample.

    Returns:
        A graph with the same ids.
    """
    held_out = {"test": kb.test, "valid": kb.valid}  # test comes first, so that it gets a single removable pair
    missing_splits = [split for split, triples in held_out.items() if not len(triples)]
    if not missing_splits:
        return kb
    target_size = min(len(kb.train) // 10, MAX_HELD_OUT_TRIPLES)
    if not target_size:
        logger.warning(f"Nothing can be held out: a tenth of {len(kb.train)} triples is less than one.")
        return kb
    split_indices = _sample_holdout_indices(kb, len(missing_splits), target_size, seed)
    for split, indices in zip(missing_splits, split_indices, strict=True):
        held_out[split] = kb.train[indices]
    removed_indices = np.sort(np.concatenate(split_indices))
    _warn_about_small_split(len(removed_indices), target_size * len(missing_splits))
    # Concatenating views copies train once, whereas np.delete would add a second copy.
    first_block, *later_blocks = np.split(kb.train, removed_indices)
    train_blocks = [first_block, *(block[1:] for block in later_blocks)]
    triples = np.concatenate([*train_blocks, held_out["valid"], held_out["test"]])
    return replace(kb, triples=triples, num_valid=len(held_out["valid"]), num_test=len(held_out["test"]))


def _warn_about_small_split(size: int, target_size: int) -> None:
    reason = (
        "an entity or a relation that would then never be seen in training, "
        "since all the triples between two entities are held out together"
    )
    if not size:
        logger.warning(f"Nothing can be held out: every triple has {reason}.")
    elif size < _MIN_FRACTION_WITHOUT_WARNING * target_size:
        logger.warning(f"Only {size:,} of {target_size:,} triples can be held out: the rest have {reason}.")


def _sample_holdout_indices(kb: TripleStore, split_count: int, target_size: int, seed: int) -> list[np.ndarray]:
    """Sample whole entity pairs from train, uniformly, for one or two new splits.

    Args:
        kb: The graph. The pairs of its existing valid or test split are used only if the other pairs fill less than
            half of `target_size`, as in a dense graph.
        split_count: 1 or 2. If only one pair can be removed, the first split gets it.
        target_size: The maximum number of triples in each split. If no removable pair is that small, a split gets the
            smallest removable pair.
        seed: Seeds the sample.

    Returns:
        For each split, ascending row indices into `kb.train`. They can all be removed together.
    """
    train = kb.train
    selection = _HoldoutSelection(train, kb.num_entities, split_count)
    groups = _sample_groups(train, selection.pair_counts, _OVERSAMPLING_FACTOR * split_count * target_size, seed)
    overlapping_indices = set(find_linked_indices(train, kb.triples[len(train) :], kb.num_entities).tolist())
    selection.fill_splits((group for group in groups if group[0] not in overlapping_indices), target_size)
    if 2 * sum(selection.sizes) < target_size:
        selection.fill_splits((group for group in groups if group[0] in overlapping_indices), target_size)
    selection.balance_splits()
    if not all(selection.sizes):
        selection.fill_empty_splits(sorted(groups, key=len))
    return [np.sort(np.concatenate([np.empty(0, np.intp), *split])) for split in selection.splits]


def _sample_groups(train: np.ndarray, pair_counts: np.ndarray, sample_size: int, seed: int) -> list[PairGroup]:
    """Sample pairs, in random order, among those whose entities both have another pair."""
    num_entities = len(pair_counts)
    has_other_pair = pair_counts > 1
    eligible = np.flatnonzero(has_other_pair[train[:, 0]] & has_other_pair[train[:, 2]])
    sampled = np.random.default_rng(seed).choice(eligible, min(len(eligible), sample_size), replace=False)
    sampled_triples = train[sampled]

    indices = find_linked_indices(train, sampled_triples, num_entities)
    keys = compute_pair_keys(train[indices], num_entities)
    order = np.argsort(keys, kind="stable")
    indices = indices[order]
    keys = keys[order]
    sampled_keys = compute_pair_keys(sampled_triples, num_entities)
    starts = keys.searchsorted(sampled_keys, "left")
    stops = keys.searchsorted(sampled_keys, "right")
    # Only a pair's first row selects it, or pairs with many triples would be over-represented.
    is_first = indices[starts] == sampled
    return [indices[start:stop].tolist() for start, stop in zip(starts[is_first], stops[is_first], strict=True)]


class _HoldoutSelection:
    """The groups assigned to each split so far, and the counts of what remains in train."""

    def __init__(self, train: np.ndarray, num_entities: int, split_count: int) -> None:
        self.splits: list[list[PairGroup]] = [[] for _ in range(split_count)]
        self.sizes = [0] * split_count
        self.pair_counts = count_pairs_per_entity(train, num_entities)
        self._relation_counts = np.bincount(train[:, 1])
        self._train = train
        self._removed_first_indices: set[int] = set()

    def fill_splits(self, groups: Iterable[PairGroup], max_size: int) -> None:
        """Assign each removable group to the first split that has capacity for it.

        Args:
            groups: The candidates, in order of preference.
            max_size: The maximum number of triples in a split.
        """
        for group in groups:
            for split_index, size in enumerate(self.sizes):
                if size + len(group) <= max_size:
                    self._try_assign(group, split_index)
                    break
            if min(self.sizes) == max_size:
                return

    def balance_splits(self) -> None:
        """Move groups from the first split to the last while the first stays at least as large."""
        first_split = self.splits[0]
        while first_split and self.sizes[0] - self.sizes[-1] >= 2 * len(first_split[-1]):
            group = first_split.pop()
            self.sizes[0] -= len(group)
            self.splits[-1].append(group)
            self.sizes[-1] += len(group)

    def fill_empty_splits(self, groups: Sequence[PairGroup]) -> None:
        """Assign the first removable group, whatever its size, to each split that has none.

        Args:
            groups: The candidates, in order of preference.
        """
        for group in groups:
            if all(self.sizes):
                return
            self._try_assign(group, self.sizes.index(0))

    def _try_assign(self, group: PairGroup, split_index: int) -> None:
        """Assign the group, unless it is already assigned or has the last train triple of an entity or a relation."""
        entities = set(self._train[group[0], ::2].tolist())
        if group[0] in self._removed_first_indices or any(self.pair_counts[entity] == 1 for entity in entities):
            return
        group_relation_counts = Counter(self._train[group, 1].tolist())
        if any(self._relation_counts[relation] == count for relation, count in group_relation_counts.items()):
            return
        for entity in entities:
            self.pair_counts[entity] -= 1
        for relation, count in group_relation_counts.items():
            self._relation_counts[relation] -= count
        self._removed_first_indices.add(group[0])
        self.splits[split_index].append(group)
        self.sizes[split_index] += len(group)
