"""The training loop: pretraining, the learning rate schedule, validation and early stopping.

Each decision depends only on the settings and the history of epochs, so a run resumes from any checkpoint.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from embeddings import ranking
from embeddings.backends.registry import build_trainer
from embeddings.kernels.jit import time_excluding_compilation
from embeddings.settings import MAX_VALIDATION_TRIPLES, EmbeddingSettings
from embeddings.triple_index import TripleIndex
from embeddings.utils.errors import DivergenceError
from embeddings.utils.progress import create_progress_bar
from embeddings.weights import NamedArrays, initialize_optimizer_state, initialize_weights, validate_weights_bounded

_VALIDATION_MULTIPLY_ADDS = 4e11  # a few seconds
_CHECKPOINT_INTERVAL_SECONDS = 60
_MAX_LOSS_TO_MARGIN_RATIO = 1_000
_EPOCHS_PER_COOLDOWN_EPOCH = 3


@dataclass(frozen=True)
class EpochRecord:
    """One row of the training history. The fields are the columns of a run's `curve.csv`.

    Attributes:
        epoch: The one-based number of the epoch, counting pretraining epochs.
        model: The model that was trained, which is transe during pretraining.
        learning_rate: The rate after decay.
        loss: The mean loss of a triple.
        seconds: The time of training, without compilation and validation.
        valid_mrr: The filtered MRR on the validation sample, or None if the epoch had no validation.
    """

    epoch: int
    model: str
    learning_rate: float
    loss: float
    seconds: float
    valid_mrr: float | None


@dataclass(frozen=True)
class TrainingState:
    """The content of a checkpoint. The default is the state before the first epoch.

    Attributes:
        history: A record of each finished epoch.
        weights: The weight tables after the last of them.
        optimizer_state: Adagrad's accumulators for each table.
    """

    history: Sequence[EpochRecord] = ()
    weights: NamedArrays = field(default_factory=dict)
    optimizer_state: NamedArrays = field(default_factory=dict)


def train_embeddings(
    settings: EmbeddingSettings, train_index: TripleIndex, valid_triples: np.ndarray, state: TrainingState
) -> Iterator[TrainingState]:
    """Train a model, or continue its training.

    Args:
        settings: The model, the optimizer and the schedule.
        train_index: The training triples.
        valid_triples: (head, relation, tail) rows of shape (num_valid, 3). With none, there is no early stopping.
        state: The checkpoint to continue from. Its arrays are updated in place.

    Yields:
        Each state to save as a checkpoint. Its arrays are valid until the generator is advanced.

    Raises:
        DivergenceError: If the loss or a weight is too large or NaN.
    """
    history = list(state.history)
    weights = state.weights
    optimizer_state = state.optimizer_state
    filter_index = _build_filter_index(train_index, valid_triples)
    valid_sample = _sample_validation_triples(settings, train_index.num_entities, valid_triples)
    num_triples = len(train_index.triples)
    total_triples = (settings.pretrain_epochs + settings.epochs) * num_triples
    last_checkpoint_time = time.monotonic()

    with create_progress_bar("Training", total_triples, "triple", initial=len(history) * num_triples) as progress_bar:
        for epoch_offset, stage_settings in _iter_stages(settings):
            schedule = _StageSchedule(stage_settings)
            for record in history[epoch_offset:]:
                schedule.record_validation(record.epoch - epoch_offset, record.valid_mrr)
            if len(history) >= epoch_offset + schedule.last_epoch:
                continue
            if len(history) == epoch_offset:
                weights = initialize_weights(
                    stage_settings, train_index.num_entities, train_index.num_relations, pretrained=weights
                )
                optimizer_state = initialize_optimizer_state(weights)
            trainer = build_trainer(stage_settings, train_index, weights, optimizer_state)

            while len(history) < epoch_offset + schedule.last_epoch:
                epoch = len(history) + 1
                stage_epoch = epoch - epoch_offset
                learning_rate = schedule.get_learning_rate(stage_epoch)
                with time_excluding_compilation() as seconds:
                    loss = trainer.train_epoch(epoch, learning_rate, progress_bar.update)
                validate_loss(loss, stage_settings.margin, epoch)

                should_validate = schedule.should_validate(stage_epoch)
                should_save = should_validate or time.monotonic() > last_checkpoint_time + _CHECKPOINT_INTERVAL_SECONDS
                if should_save:
                    trainer.sync_to_host()
                    validate_weights_bounded(weights)
                valid_mrr = None
                if should_validate and len(valid_sample):
                    ranks = ranking.compute_filtered_ranks(trainer.build_ranker(), valid_sample, filter_index)
                    valid_mrr = ranking.compute_rank_metrics(ranks)["mrr"]
                    progress_bar.set_postfix_str(f"epoch {epoch}, valid MRR {valid_mrr:.3f}", refresh=False)
                schedule.record_validation(stage_epoch, valid_mrr)
                history.append(EpochRecord(epoch, stage_settings.model, learning_rate, loss, sum(seconds), valid_mrr))
                if should_save:
                    yield TrainingState(tuple(history), weights, optimizer_state)
                    last_checkpoint_time = time.monotonic()


def select_best_epoch(settings: EmbeddingSettings, history: Sequence[EpochRecord]) -> int:
    """Select the epoch whose weights a run keeps.

    Args:
        settings: The source of the number of pretraining epochs, which are not eligible.
        history: A record of each finished epoch.

    Returns:
        The latest epoch with the highest validation MRR, or the last epoch if none was validated.
    """
    validated_records = [record for record in history[settings.pretrain_epochs :] if record.valid_mrr is not None]
    if not validated_records:
        return len(history)
    return max(validated_records, key=lambda record: (record.valid_mrr, record.epoch)).epoch


def validate_loss(loss: float, margin: float, epoch: int) -> None:
    """Detect divergence from an epoch's loss.

    Args:
        loss: The mean loss of a triple.
        margin: The loss function's margin, which sets the scale of a normal loss.
        epoch: The epoch's number, for the message.

    Raises:
        DivergenceError: If `loss` is far above that scale, or NaN.
    """
    if not loss < _MAX_LOSS_TO_MARGIN_RATIO * (1 + margin):  # the comparison is false for NaN
        raise DivergenceError(f"Training diverged: the loss is {loss:.3g} in epoch {epoch}. Lower learning_rate.")


class _StageSchedule:
    """The linear learning rate decay and the early stopping of one stage, whose epochs count from 1.

    Much of the MRR is gained at low learning rates. So when validation reaches a plateau, training does not stop at
    once: the remaining decay is compressed into a short cooldown.
    """

    def __init__(self, settings: EmbeddingSettings) -> None:
        self._settings = settings
        self.last_epoch = settings.epochs
        self._plateau_epoch: int | None = None
        self._best_mrr = -math.inf
        self._validations_without_gain = 0

    def get_learning_rate(self, epoch: int) -> float:
        settings = self._settings
        if not settings.decay:
            return settings.learning_rate
        if self._plateau_epoch is None:
            return settings.learning_rate * (1 - (epoch - 1) / settings.epochs)
        plateau_factor = 1 - self._plateau_epoch / settings.epochs
        cooldown_factor = (self.last_epoch - epoch + 1) / (self.last_epoch - self._plateau_epoch)
        return settings.learning_rate * (plateau_factor * cooldown_factor)

    def should_validate(self, epoch: int) -> bool:
        interval = math.ceil(self._settings.epochs / self._settings.validations)
        return epoch == self.last_epoch or epoch % interval == 0

    def record_validation(self, epoch: int, mrr: float | None) -> None:
        if mrr is None or self._plateau_epoch is not None:
            return
        if mrr > self._best_mrr:
            self._best_mrr = mrr
            self._validations_without_gain = 0
            return
        self._validations_without_gain += 1
        if self._validations_without_gain == self._settings.patience:
            self._plateau_epoch = epoch
            cooldown_epochs = math.ceil(epoch / _EPOCHS_PER_COOLDOWN_EPOCH) if self._settings.decay else 0
            self.last_epoch = min(self.last_epoch, epoch + cooldown_epochs)


def _iter_stages(settings: EmbeddingSettings) -> Iterator[tuple[int, EmbeddingSettings]]:
    """Yield the number of preceding epochs and the settings of the TransE pretraining, if any, and the main stage."""
    if settings.pretrain_epochs:
        overrides = {
            "model": "transe",
            "epochs": settings.pretrain_epochs,
            "learning_rate": settings.learning_rate * settings.pretrain_rate,
            "patience": 0,
        }
        yield 0, settings.model_copy(update=overrides)
    yield settings.pretrain_epochs, settings


def _build_filter_index(train_index: TripleIndex, valid_triples: np.ndarray) -> TripleIndex:
    if not len(valid_triples):
        return train_index
    triples = np.concatenate([train_index.triples, valid_triples])
    return TripleIndex(triples, train_index.num_entities, train_index.num_relations)


def _sample_validation_triples(settings: EmbeddingSettings, num_entities: int, triples: np.ndarray) -> np.ndarray:
    max_size = ranking.estimate_max_eval_triples(settings, num_entities, triples, _VALIDATION_MULTIPLY_ADDS)
    return ranking.sample_triples(triples, min(MAX_VALIDATION_TRIPLES, max_size), seed=0)
