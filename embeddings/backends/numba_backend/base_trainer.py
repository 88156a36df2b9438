"""The base class of the two multithreaded training schedules."""

from abc import ABC, abstractmethod

import numpy as np

from embeddings.backends.numba_backend.ranker import NumbaRanker
from embeddings.kernels.gradients import TrainingWorkspace
from embeddings.kernels.hyperparameters import Hyperparameters
from embeddings.kernels.jit import f32
from embeddings.kernels.linalg import allocate_aligned
from embeddings.kernels.losses import LOSS_IDS, MASKED_DISTANCE
from embeddings.kernels.optimizer import AdagradState
from embeddings.kernels.simd import TILE_ROWS
from embeddings.kernels.tables import EmbeddingTables
from embeddings.settings import OptimizerSettings
from embeddings.triple_index import TripleIndex
from embeddings.utils.progress import ProgressCallback
from embeddings.weights import NamedArrays


class NumbaTrainer(ABC):
    """The Numba backend's `Trainer`. A subclass distributes the batches of an epoch over the threads.

    Args:
        tables: The model, which is updated in place.
        settings: The loss, the optimizer and the batches.
        train_index: The training triples.
        optimizer_state: Adagrad's accumulators, which are updated in place.
        thread_count: The number of training threads.
    """

    def __init__(
        self,
        tables: EmbeddingTables,
        settings: OptimizerSettings,
        train_index: TripleIndex,
        optimizer_state: NamedArrays,
        thread_count: int,
    ) -> None:
        self._tables = tables
        self._settings = settings
        self._train_index = train_index
        projection_accumulators = optimizer_state.get("projections", np.empty(0, np.float32))
        self._state = AdagradState(
            entities=optimizer_state["entities"],
            translations=optimizer_state["relations"],
            projections=projection_accumulators.reshape(tables.projections.shape[:2]),
        )
        self._workspaces = [self._allocate_workspace() for _ in range(thread_count)]

    def train_epoch(self, epoch: int, learning_rate: float, on_progress: ProgressCallback) -> float:
        """See `Trainer.train_epoch`."""
        loss_sum = self._run_epoch(epoch, self._build_hyperparameters(learning_rate), on_progress)
        return loss_sum / len(self._train_index.triples)

    def sync_to_host(self) -> None:  # noqa: B027
        """Do nothing, as the kernels write directly to the host arrays."""

    def build_ranker(self) -> NumbaRanker:
        """Return a ranker that shares this trainer's weights."""
        return NumbaRanker(self._tables, self._settings.threads)

    @abstractmethod
    def _run_epoch(self, epoch: int, hyperparameters: Hyperparameters, on_progress: ProgressCallback) -> float:
        """Train on each triple once, and return the sum of their losses."""

    def _build_hyperparameters(self, learning_rate: float) -> Hyperparameters:
        settings = self._settings
        return Hyperparameters(
            loss_id=LOSS_IDS[settings.loss],
            margin=f32(settings.margin),
            inverse_temperature=f32(settings.temperature),
            num_negatives=settings.negatives,
            shared_negatives=settings.shared_negatives,
            sampling_threshold=f32(settings.negligible_push),
            use_adagrad=settings.optimizer == "adagrad",
            learning_rate=f32(learning_rate),
            translation_rate_multiplier=f32(settings.relation_rate),
            projection_rate_multiplier=f32(settings.projection_rate),
            use_constraints=settings.constraints,
        )

    def _allocate_workspace(self) -> TrainingWorkspace:
        settings = self._settings
        tables = self._tables
        _, num_projection_rows, dim = tables.projections.shape
        num_rows = settings.max_batch_entities + TILE_ROWS  # `linalg` reads and writes up to a whole tile
        entities = allocate_aligned(num_rows, dim)
        entity_grad = allocate_aligned(num_rows, dim)
        negative_distances = allocate_aligned(settings.batch_size, settings.negatives)
        negative_distances[:] = MASKED_DISTANCE
        return TrainingWorkspace(
            entity_ids=np.zeros(num_rows, np.int32),
            has_gradient=np.zeros(num_rows, bool),
            entities=entities,
            entity_grad=entity_grad,
            projected=tables.allocate_projected_buffer(entities),
            projected_grad=tables.allocate_projected_buffer(entity_grad),
            relation=tables.allocate_relation_buffer(),
            relation_grad=tables.allocate_relation_buffer(),
            relation_accumulators=np.zeros(1 + num_projection_rows, np.float32),
            queries=allocate_aligned(settings.batch_size, dim),
            positive_distances=np.zeros(settings.batch_size, np.float32),
            negative_distances=negative_distances,
            negative_weights=allocate_aligned(1, settings.negatives),
            sampled_negatives=np.zeros(settings.negatives, np.int64),
        )
