"""The order of an epoch's batches, and their assignment to threads. The Numba and torch backends both use it.

Each epoch splits the entities at random into two partitions for each worker, as PyTorch-BigGraph does. A *bucket* is a
pair of partitions, with the triples between them. The pairs are scheduled round-robin, so the buckets of one round
share no entity: threads need no locks, and the result does not depend on their timing.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from embeddings.kernels.sampling import BucketBatches, assign_groups, shuffle_into_groups
from embeddings.relation_ids import count_directed_relations
from embeddings.settings import OptimizerSettings
from embeddings.triple_index import TripleIndex

_MIN_BUCKET_TRIPLES = 8_000  # fewer would leave most batches nearly empty
_MIN_BUCKET_TRIPLES_PER_RELATION = 8  # likewise; it also keeps the table of groups smaller than the graph
_MIN_BUCKET_ENTITIES = 500  # fewer would leave too few distinct negatives
_MIN_TRIPLES_PER_SHUFFLE_THREAD = 1 << 16


def compute_worker_count(train_index: TripleIndex, max_workers: int) -> int:
    """Compute how many workers a graph can keep busy.

    Args:
        train_index: The training triples.
        max_workers: The number of available threads.

    Returns:
        The largest number, from 1 to `max_workers`, whose buckets have enough entities and triples.
    """
    num_workers = min(max_workers, max(1, train_index.num_entities // _MIN_BUCKET_ENTITIES))
    min_bucket_triples = max(_MIN_BUCKET_TRIPLES, _MIN_BUCKET_TRIPLES_PER_RELATION * train_index.num_relations)
    max_buckets = len(train_index.triples) // min_bucket_triples
    while num_workers > 1 and num_workers * (2 * num_workers - 1) > max_buckets:
        num_workers -= 1
    return num_workers


def build_round_robin_schedule(num_workers: int) -> np.ndarray:
    """Schedule the pairs of 2 * num_workers partitions by the circle method.

    Args:
        num_workers: The number of pairs in a round.

    Returns:
        Partition indices of shape (num_rounds, num_workers, 2). Each pair occurs once, and each partition once a round.
    """
    num_rounds = 2 * num_workers - 1
    rounds, workers = np.ogrid[:num_rounds, :num_workers]
    schedule = np.stack([(rounds + workers) % num_rounds, (rounds - workers) % num_rounds], axis=-1)
    schedule[:, 0, 1] = num_rounds
    return schedule


def compute_inverse_probabilities(train_index: TripleIndex, settings: OptimizerSettings) -> np.ndarray:
    """Compute the probability that a triple's head is corrupted, and not its tail.

    Args:
        train_index: The training triples.
        settings: Whether sampling is `bernoulli`.

    Returns:
        float32 probabilities of shape (num_relations,).
    """
    probabilities = np.full(train_index.num_relations, 0.5, np.float32)
    if settings.bernoulli:  # prefer the side with fewer true entities (Wang et al. 2014)
        cardinalities = train_index.mean_cardinalities
        probabilities[:] = cardinalities[:, 0] / cardinalities.sum(axis=1)
    return probabilities


def split_into_batches(starts: np.ndarray, stops: np.ndarray, batch_size: int, rng: np.random.Generator) -> np.ndarray:
    """Split the triples of each directed relation into batches of nearly equal size.

    Args:
        starts: The index of each directed relation's first triple, of shape (num_directed_relations,).
        stops: The index after its last.
        batch_size: The maximum number of triples in a batch.
        rng: Shuffles the batches.

    Returns:
        (directed relation, start, stop) for each batch, in random order.
    """
    sizes = stops - starts
    batch_counts = (sizes + batch_size - 1) // batch_size
    relations = np.repeat(np.arange(len(starts)), batch_counts)
    first_batches = batch_counts.cumsum() - batch_counts
    positions = np.arange(len(relations)) - first_batches[relations]  # of each batch within its directed relation
    batch_starts = starts[relations] + sizes[relations] * positions // batch_counts[relations]
    batch_stops = starts[relations] + sizes[relations] * (positions + 1) // batch_counts[relations]
    return np.column_stack([relations, batch_starts, batch_stops]).take(rng.permutation(len(relations)), axis=0)


class BatchSampler:
    """Visits every triple once an epoch, and corrupts either its head or its tail.

    Args:
        train_index: The training triples.
        settings: The seed, the batch size, whether sampling is `bernoulli`, and the threads for shuffling.
        num_workers: The number of buckets in a round. With one worker, an epoch is one round of one bucket.
    """

    def __init__(self, train_index: TripleIndex, settings: OptimizerSettings, num_workers: int = 1) -> None:
        self._train_index = train_index
        self._settings = settings
        self._num_workers = num_workers
        self._bucket_partitions = build_round_robin_schedule(num_workers).reshape(-1, 2)
        self._bucket_table = _build_bucket_table(self._bucket_partitions, num_workers)
        self._inverse_probabilities = compute_inverse_probabilities(train_index, settings)
        self._chunk_bounds = _split_at_relations(train_index, settings.threads)

    def iter_rounds(self, epoch: int) -> Iterator[list[BucketBatches]]:
        """Shuffle the triples for one epoch.

        Args:
            epoch: The epoch's number. With the seed, it determines all random choices.

        Yields:
            For each round, the batches of each worker.
        """
        rng = np.random.default_rng([self._settings.seed, epoch])
        shuffled_entities = rng.permutation(self._train_index.num_entities).astype(np.int32)
        partition_entities = np.array_split(shuffled_entities, 2 * self._num_workers)
        pairs, starts, stops = self._group_triples(partition_entities, rng)

        round_buckets = np.arange(len(self._bucket_partitions)).reshape(-1, self._num_workers)
        for round_index in rng.permutation(len(round_buckets)):
            worker_batches = []
            for bucket in round_buckets[round_index]:
                spans = split_into_batches(starts[bucket], stops[bucket], self._settings.batch_size, rng)
                first, second = self._bucket_partitions[bucket]
                entities = np.concatenate([partition_entities[first], partition_entities[second]])
                worker_batches.append(BucketBatches(pairs, spans, entities, _sample_key(rng)))
            yield worker_batches

    def _group_triples(
        self, partition_entities: list[np.ndarray], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `BucketBatches.pairs`, and each group's start and stop, of shape (buckets, directed relations)."""
        triples = self._train_index.triples
        partitions = np.empty(self._train_index.num_entities, np.int16)
        for partition, entities in enumerate(partition_entities):
            partitions[entities] = partition
        shape = (len(self._bucket_partitions), count_directed_relations(self._train_index.num_relations))

        groups = np.empty(len(triples), np.int32)
        sizes = np.zeros(shape, np.int64).ravel()
        assign_chunk = partial(assign_groups, triples, partitions, self._bucket_table, self._inverse_probabilities)
        self._run_on_chunks(partial(assign_chunk, _sample_key(rng), groups, sizes))

        starts = sizes.cumsum() - sizes
        stops = starts.copy()
        pairs = np.empty((len(triples), 2), np.int32)
        self._run_on_chunks(partial(shuffle_into_groups, triples, groups, starts, stops, _sample_key(rng), pairs))
        return pairs, starts.reshape(shape), stops.reshape(shape)

    def _run_on_chunks(self, function: Callable[[int, int], None]) -> None:
        """Call `function(start, stop)` on each chunk of triples, in parallel.

        A group has one relation, so chunks write to disjoint memory and the result does not depend on their number.
        """
        bounds = self._chunk_bounds
        if len(bounds) == 2:
            function(*bounds)
            return
        with ThreadPoolExecutor(len(bounds) - 1) as executor:
            list(executor.map(function, bounds[:-1], bounds[1:]))


def _build_bucket_table(bucket_partitions: np.ndarray, num_workers: int) -> np.ndarray:
    """Return the bucket of the triples between each two partitions, as a symmetric matrix."""
    table = np.empty((2 * num_workers, 2 * num_workers), np.int32)
    for bucket, (first, second) in enumerate(bucket_partitions):
        table[first, second] = bucket
        table[second, first] = bucket
        if bucket < num_workers:  # the triples within one partition belong to its bucket in round 0
            table[first, first] = bucket
            table[second, second] = bucket
    return table


def _split_at_relations(train_index: TripleIndex, thread_count: int) -> list[int]:
    """Return the bounds of up to `thread_count` ranges of triples, of similar size, that share no relation."""
    relations = train_index.triples[:, 1]
    num_chunks = max(1, min(thread_count, len(relations) // _MIN_TRIPLES_PER_SHUFFLE_THREAD))
    first_relations = relations[np.arange(num_chunks) * len(relations) // num_chunks]
    return [*np.unique(relations.searchsorted(first_relations)).tolist(), len(relations)]


def _sample_key(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
