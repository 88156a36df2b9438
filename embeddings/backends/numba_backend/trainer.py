"""The choice between the two multithreaded training schedules of the fused kernels."""

from embeddings.backends.numba_backend.base_trainer import NumbaTrainer
from embeddings.backends.numba_backend.partitioned_trainer import PartitionedTrainer
from embeddings.backends.numba_backend.synchronous_trainer import SynchronousTrainer
from embeddings.backends.numba_backend.tables import build_embedding_tables
from embeddings.sampling import compute_worker_count
from embeddings.settings import ModelSettings, OptimizerSettings
from embeddings.triple_index import TripleIndex
from embeddings.weights import NamedArrays

# Partitioning copies no gradients, but its batches shrink with the square of the thread count.
_MIN_SYNCHRONOUS_THREADS = 5
_MIN_STEPS_PER_EPOCH = 32
_MIN_BATCHES_PER_STEP = 16
_MAX_BATCHES_PER_STEP = 128
_MAX_STEP_BUFFER_BYTES = 256 << 20


def build_numba_trainer(
    model_settings: ModelSettings,
    settings: OptimizerSettings,
    train_index: TripleIndex,
    weights: NamedArrays,
    optimizer_state: NamedArrays,
) -> NumbaTrainer:
    """Build a trainer with the faster schedule for this graph and thread count.

    Args:
        model_settings: A translational model.
        settings: The loss, the optimizer, the batches and the maximum number of threads.
        train_index: The training triples.
        weights: The model's tables, which are updated in place.
        optimizer_state: Adagrad's accumulators, which are updated in place.

    Returns:
        A synchronous or a partitioned trainer.
    """
    tables = build_embedding_tables(model_settings, weights)
    entity_bytes = settings.max_batch_entities * tables.entities[0].nbytes
    relation_bytes = tables.allocate_relation_buffer().nbytes
    batches_per_step = _compute_batches_per_step(settings, train_index, entity_bytes + relation_bytes)
    if batches_per_step:
        return SynchronousTrainer(tables, settings, train_index, optimizer_state, batches_per_step)
    thread_count = compute_worker_count(train_index, settings.threads)
    return PartitionedTrainer(tables, settings, train_index, optimizer_state, thread_count)


def _compute_batches_per_step(settings: OptimizerSettings, train_index: TripleIndex, batch_gradient_bytes: int) -> int:
    """Return the size of a synchronous step, or 0 if the partitioned schedule is faster."""
    # With unshared negatives, small batches cost nothing extra, so buffering the gradients gains nothing.
    if not settings.shared_negatives or settings.threads < _MIN_SYNCHRONOUS_THREADS:
        return 0
    num_batches = len(train_index.triples) // settings.batch_size
    batches_per_step = min(
        _MAX_BATCHES_PER_STEP, num_batches // _MIN_STEPS_PER_EPOCH, _MAX_STEP_BUFFER_BYTES // batch_gradient_bytes
    )
    return batches_per_step if batches_per_step >= _MIN_BATCHES_PER_STEP else 0
