"""Shuffling and negative sampling. Each random number is a hash of a key and a counter, so threads share no state."""

from typing import NamedTuple

import numpy as np

from embeddings.adjacency import Adjacency
from embeddings.kernels.adjacency import mask_true_triples
from embeddings.kernels.jit import f32, i64, jit_inline, jit_kernel
from embeddings.kernels.relation_ids import count_directed_relations, get_direction, to_directed_relation

_FLOAT32_PRECISION_BITS = 24
_COUNTER_BITS_PER_BATCH = 32


class BucketBatches(NamedTuple):
    """The batches of one bucket. The triples of a batch share a directed relation.

    Attributes:
        pairs: int32 (head, tail) rows of all buckets, grouped by bucket and directed relation.
        spans: (directed relation, start, stop) rows, one for each batch. Start and stop index `pairs`.
        entities: The bucket's int32 entity ids, from which negatives are sampled.
        key: The key of the bucket's random numbers.
    """

    pairs: np.ndarray
    spans: np.ndarray
    entities: np.ndarray
    key: int

    def count_triples(self, batch_indices: slice | np.ndarray) -> int:
        """Return the number of triples in the batches at `batch_indices`."""
        return int(np.diff(self.spans[batch_indices, 1:]).sum())


@jit_inline
def _sample_integer(key: int, counter: int, bound: int) -> int:
    """Return a uniform integer below `bound`, from SplitMix64."""
    state = np.uint64(key) + np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return i64(((state >> np.uint64(32)) * np.uint64(bound)) >> np.uint64(32))


@jit_inline
def sample_uniform(key: int, counter: int) -> float:
    """Return the float32 in [0, 1) at position `counter` of the random stream `key`."""
    numerator = _sample_integer(key, counter, i64(1 << _FLOAT32_PRECISION_BITS))
    return f32(numerator) * f32(2.0**-_FLOAT32_PRECISION_BITS)


@jit_kernel
def assign_groups(
    triples: np.ndarray,
    partitions: np.ndarray,
    buckets: np.ndarray,
    inverse_probabilities: np.ndarray,
    key: int,
    groups: np.ndarray,
    group_sizes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Sample a direction for each triple, which determines its group: a pair of a bucket and a directed relation.

    Args:
        triples: (head, relation, tail) rows of shape (num_triples, 3).
        partitions: Each entity's partition, of shape (num_entities,).
        buckets: The bucket of each pair of partitions, of shape (num_partitions, num_partitions).
        inverse_probabilities: Each relation's probability of the inverse direction, of shape (num_relations,).
        key: The key of the random stream.
        groups: Receives each triple's group. Shape (num_triples,).
        group_sizes: Is incremented for each triple. Shape (num_buckets * num_directed_relations,).
        start: The first triple to process.
        stop: The index after the last.
    """
    num_directed_relations = count_directed_relations(len(inverse_probabilities))
    for i in range(start, stop):
        relation = triples[i, 1]
        is_inverse = sample_uniform(key, i) < inverse_probabilities[relation]
        bucket = buckets[partitions[triples[i, 0]], partitions[triples[i, 2]]]
        groups[i] = bucket * num_directed_relations + to_directed_relation(relation, is_inverse)
        group_sizes[groups[i]] += 1


@jit_kernel
def shuffle_into_groups(
    triples: np.ndarray,
    groups: np.ndarray,
    group_starts: np.ndarray,
    group_stops: np.ndarray,
    key: int,
    pairs: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Sort triples by group with a counting sort, and shuffle each group with an inside-out Fisher-Yates shuffle.

    Args:
        triples: (head, relation, tail) rows of shape (num_triples, 3).
        groups: Each triple's group, of shape (num_triples,).
        group_starts: Each group's first index in `pairs`, of shape (num_groups,).
        group_stops: A copy of `group_starts`, which is incremented for each triple.
        key: The key of the random stream.
        pairs: Receives the (head, tail) rows. Shape (num_triples, 2).
        start: The first triple to process.
        stop: The index after the last.
    """
    for i in range(start, stop):
        group_start = group_starts[groups[i]]
        group_stop = group_stops[groups[i]]
        index = group_start + _sample_integer(key, i, group_stop - group_start + 1)
        pairs[group_stop, 0] = pairs[index, 0]
        pairs[group_stop, 1] = pairs[index, 1]
        pairs[index, 0] = triples[i, 0]
        pairs[index, 1] = triples[i, 2]
        group_stops[groups[i]] = group_stop + 1


@jit_inline
def fill_batch(
    batches: BucketBatches, batch: int, sources: np.ndarray, targets: np.ndarray, negatives: np.ndarray
) -> None:
    """Write the entity ids of one batch.

    Args:
        batches: A bucket's batches.
        batch: The index of one.
        sources: Receives the source of each triple.
        targets: Receives the target of each triple.
        negatives: Is filled with uniform samples of the bucket's entities.
    """
    source_column = get_direction(batches.spans[batch, 0])
    start = batches.spans[batch, 1]
    for i in range(batches.spans[batch, 2] - start):
        sources[i] = batches.pairs[start + i, source_column]
        targets[i] = batches.pairs[start + i, 1 - source_column]
    first_counter = batch << _COUNTER_BITS_PER_BATCH
    for j in range(len(negatives)):
        negatives[j] = batches.entities[_sample_integer(batches.key, first_counter + j, len(batches.entities))]


@jit_kernel
def fill_batches(
    batches: BucketBatches,
    batch_indices: np.ndarray,
    adjacency: Adjacency,
    sources: np.ndarray,
    targets: np.ndarray,
    negatives: np.ndarray,
    is_known: np.ndarray,
) -> None:
    """Write the entity ids of several batches, and flag the negatives that form training triples.

    Args:
        batches: A bucket's batches.
        batch_indices: The batches to write, of shape (num_batches,).
        adjacency: The training graph.
        sources: int32, of shape (num_batches, batch_size). Entries beyond a batch's size are left as they are.
        targets: Like `sources`.
        negatives: int32, of shape (num_batches, num_negatives) if a batch shares them, and otherwise
            (num_batches, batch_size * num_negatives).
        is_known: False, of shape (num_batches, batch_size, num_negatives).
    """
    num_negatives = is_known.shape[2]
    is_shared = negatives.shape[1] == num_negatives
    for row, batch in enumerate(batch_indices):
        directed_relation = batches.spans[batch, 0]
        batch_size = batches.spans[batch, 2] - batches.spans[batch, 1]
        fill_batch(batches, batch, sources[row], targets[row], negatives[row])
        for j in range(num_negatives if is_shared else batch_size * num_negatives):
            start, column = divmod(j, num_negatives)
            stop = batch_size if is_shared else start + 1
            flags = is_known[row, start:, column]
            mask_true_triples(adjacency, directed_relation, sources[row, start:stop], negatives[row, j], flags, True)
