"""The schedule for few threads: each trains on a bucket of entities that no other thread uses in that round."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

import numpy as np

from embeddings.backends.numba_backend.base_trainer import NumbaTrainer
from embeddings.kernels.hyperparameters import Hyperparameters
from embeddings.kernels.partitioned import NO_SLOT, RelationCopies, merge_relations, train_batches
from embeddings.sampling import BatchSampler
from embeddings.utils.progress import ProgressCallback

_MAX_RELATION_COPY_BYTES = 32 << 20  # for each thread
_MAX_TRIPLES_PER_MERGE = 1 << 16  # for each thread


class PartitionedTrainer(NumbaTrainer):
    """Threads update entities in place. Their copies of the relations are averaged periodically, in a fixed order."""

    @cached_property
    def _sampler(self) -> BatchSampler:
        return BatchSampler(self._train_index, self._settings, len(self._workspaces))

    @cached_property
    def _relation_copies(self) -> list[RelationCopies]:
        return [self._allocate_relation_copies() for _ in self._workspaces]

    def _run_epoch(self, epoch: int, hyperparameters: Hyperparameters, on_progress: ProgressCallback) -> float:
        train_range = partial(train_batches, self._tables, self._state, hyperparameters, self._train_index.adjacency)
        merge_copies = partial(merge_relations, self._tables, self._state, hyperparameters.use_constraints)
        workspaces = self._workspaces
        loss_sum = 0.0
        with ThreadPoolExecutor(len(workspaces)) as executor:
            for buckets in self._sampler.iter_rounds(epoch):
                starts = [0] * len(buckets)
                batch_counts = [len(bucket.spans) for bucket in buckets]
                while starts != batch_counts:
                    stops = self._compute_merge_points(starts, batch_counts)
                    results = list(executor.map(train_range, buckets, starts, stops, self._relation_copies, workspaces))
                    merge_counts = np.zeros(len(self._tables.translations), np.int32)
                    for thread, (next_batch, loss) in enumerate(results):
                        merge_copies(merge_counts, self._relation_copies[thread], workspaces[thread])
                        on_progress(buckets[thread].count_triples(slice(starts[thread], next_batch)))
                        starts[thread] = next_batch
                        loss_sum += loss
        return loss_sum

    def _compute_merge_points(self, starts: list[int], batch_counts: list[int]) -> list[int]:
        """Return each thread's stop: after the same fraction of its remaining batches, so that all finish together."""
        remaining_counts = [count - start for start, count in zip(starts, batch_counts, strict=True)]
        num_merges = 1 + max(remaining_counts) * self._settings.batch_size // _MAX_TRIPLES_PER_MERGE
        return [start + math.ceil(count / num_merges) for start, count in zip(starts, remaining_counts, strict=True)]

    def _allocate_relation_copies(self) -> RelationCopies:
        num_relation_rows, num_projection_rows, _ = self._tables.projections.shape
        max_slots = _MAX_RELATION_COPY_BYTES // self._workspaces[0].relation.nbytes
        num_slots = min(num_relation_rows, max(1, max_slots))
        return RelationCopies(
            slots=np.full(num_relation_rows, NO_SLOT, np.int32),
            relations=self._tables.allocate_relation_buffer(num_slots),
            accumulators=np.zeros((num_slots, 1 + num_projection_rows), np.float32),
        )
