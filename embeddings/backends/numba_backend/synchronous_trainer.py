"""The schedule for many threads: each step computes the gradients of several batches, and then applies them."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from embeddings.backends.numba_backend.base_trainer import NumbaTrainer
from embeddings.kernels.atomics import allocate_counter
from embeddings.kernels.hyperparameters import Hyperparameters
from embeddings.kernels.linalg import allocate_aligned
from embeddings.kernels.synchronous import StepBuffers, run_step_tasks
from embeddings.kernels.tables import EmbeddingTables
from embeddings.sampling import BatchSampler
from embeddings.settings import OptimizerSettings
from embeddings.triple_index import TripleIndex
from embeddings.utils.progress import ProgressCallback
from embeddings.weights import NamedArrays

_STEPS_PER_CALL = 64  # the interval of progress reports, and the delay of Ctrl-C
_SHARDS_PER_THREAD = 2


class SynchronousTrainer(NumbaTrainer):
    """Data-parallel training, whose result does not depend on the number of threads.

    Args:
        tables: The model, which is updated in place.
        settings: The loss, the optimizer, the batches and the maximum number of threads.
        train_index: The training triples.
        optimizer_state: Adagrad's accumulators, which are updated in place.
        batches_per_step: The number of batches whose gradients are computed from the same weights.
    """

    def __init__(
        self,
        tables: EmbeddingTables,
        settings: OptimizerSettings,
        train_index: TripleIndex,
        optimizer_state: NamedArrays,
        batches_per_step: int,
    ) -> None:
        thread_count = min(settings.threads, batches_per_step)
        super().__init__(tables, settings, train_index, optimizer_state, thread_count)
        self._sampler = BatchSampler(train_index, settings)
        self._batches_per_call = _STEPS_PER_CALL * batches_per_step
        num_rows = settings.max_batch_entities
        self._buffers = StepBuffers(
            entity_ids=np.zeros((batches_per_step, num_rows), np.int32),
            entity_grads=allocate_aligned(batches_per_step, num_rows, tables.entities.shape[1]),
            shard_offsets=np.zeros((batches_per_step, _SHARDS_PER_THREAD * thread_count + 1), np.int32),
            relation_rows=np.zeros(batches_per_step, np.int64),
            relation_grads=tables.allocate_relation_buffer(batches_per_step),
        )

    def _run_epoch(self, epoch: int, hyperparameters: Hyperparameters, on_progress: ProgressCallback) -> float:
        ((batches,),) = self._sampler.iter_rounds(epoch)
        losses = np.zeros(len(batches.spans))
        adjacency = self._train_index.adjacency
        run_tasks = partial(run_step_tasks, self._tables, self._state, hyperparameters, adjacency, batches)
        with ThreadPoolExecutor(len(self._workspaces)) as executor:
            for start in range(0, len(losses), self._batches_per_call):
                stop = min(start + self._batches_per_call, len(losses))
                counters = (allocate_counter(), allocate_counter())
                list(executor.map(partial(run_tasks, start, stop, self._buffers, losses, *counters), self._workspaces))
                on_progress(batches.count_triples(slice(start, stop)))
        return float(losses.sum())
