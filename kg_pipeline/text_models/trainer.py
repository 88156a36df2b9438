"""The training loop of the text models: Adam with linear warm-up and decay, validation and checkpoints."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from embeddings.utils.errors import DivergenceError
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.io.arrays import load_arrays
from kg_pipeline.io.errors import wrap_read_errors
from kg_pipeline.io.file_names import HISTORY_FILE, OPTIMIZER_STATE_FILE, WEIGHTS_FILE
from kg_pipeline.runs.checkpoints import load_history, verify_checkpoint
from kg_pipeline.runs.run_directory import RunDirectory
from kg_pipeline.text_models.seeding import fork_seeded_rng
from kg_pipeline.text_models.weights import convert_to_arrays, load_weights
from kg_pipeline.utils.formatting import format_count
from kg_pipeline.visualization.plots.learning_curves import save_learning_curve

logger = logging.getLogger(__name__)

_ADAM_BETAS = (0.9, 0.98)
_WARMUP_FRACTION = 0.05
_MAX_GRADIENT_NORM = 5.0
_MAX_VALIDATION_COUNT = 10


class TrainingTask(Protocol):
    """The data, loss and validation metric of one model."""

    def build_batches(self, rng: np.random.Generator) -> Sequence[Any]:
        """Divide the training examples into one epoch's batches.

        Args:
            rng: The epoch's random number generator.

        Returns:
            The batches, equally many in every epoch.
        """

    def compute_loss(self, batch: Any, rng: np.random.Generator) -> Tensor:
        """Run the model on one batch.

        Args:
            batch: An element of the result of `build_batches`.
            rng: The epoch's random number generator.

        Returns:
            The scalar loss.
        """

    def compute_validation_score(self) -> float | None:
        """Return a score for which higher is better, or None if there are no validation examples."""


@dataclass(frozen=True)
class EpochRecord:
    """One row of the training history. The field names are stored in checkpoints and in `curve.csv`.

    Attributes:
        epoch: The one-based epoch.
        loss: The mean loss of its batches.
        seconds: Its training time, without validation.
        valid: The validation score after it, or None if that was not measured.
    """

    epoch: int
    loss: float
    seconds: float
    valid: float | None


def train_text_model(
    model: nn.Module,
    task: TrainingTask,
    learning_rates: Mapping[str, float],
    settings: Any,
    directory: RunDirectory,
    model_name: str,
    example_count: int,
) -> dict[str, Any]:
    """Train a model, from the run's last checkpoint if it has one, and save its history as a table and a plot.

    Every random draw depends only on the seed and the epoch, so a resumed run ends like an uninterrupted one.

    Args:
        model: The module to train. It is left in evaluation mode, with the weights of its best epoch.
        task: Its batches, loss and validation score.
        learning_rates: Peak learning rates by parameter name prefix. Each parameter takes the first that matches.
        settings: Provides `seed` and the resolved `epochs`, which include those of the checkpoint.
        directory: The locked run directory, which receives a checkpoint after each validation.
        model_name: The name for the log and the plot's title.
        example_count: The number of training examples, for the log.

    Returns:
        The entries of the run's results that summarize the history.

    Raises:
        DivergenceError: If the loss or its gradient is not finite.
    """
    num_epochs = settings.epochs
    logger.info(
        f"Training {model_name} on {format_count(example_count, 'question')} "
        f"for {format_count(num_epochs, 'epoch')}, into {directory.path}"
    )
    optimizer = _build_optimizer(model, learning_rates)
    checkpoint = directory.find_last_checkpoint()
    history = _restore_checkpoint(checkpoint, model, optimizer) if checkpoint else []
    steps_per_epoch = len(task.build_batches(np.random.default_rng(settings.seed)))
    num_steps = num_epochs * steps_per_epoch
    validation_interval = math.ceil(num_epochs / _MAX_VALIDATION_COUNT)

    with create_progress_bar("Training", num_steps, "batch", len(history) * steps_per_epoch) as progress_bar:
        for epoch in range(len(history) + 1, num_epochs + 1):
            rng = np.random.default_rng([settings.seed, epoch])
            start_time = time.perf_counter()
            total_loss = 0.0
            model.train()
            with fork_seeded_rng(rng):
                for step, batch in enumerate(task.build_batches(rng), start=(epoch - 1) * steps_per_epoch):
                    _set_learning_rates(optimizer, progress=(step + 0.5) / num_steps)
                    total_loss += _apply_optimizer_step(model, optimizer, task.compute_loss(batch, rng))
                    progress_bar.update()
            model.eval()
            seconds = time.perf_counter() - start_time

            should_validate = (num_epochs - epoch) % validation_interval == 0
            validation_score = task.compute_validation_score() if should_validate else None
            history.append(EpochRecord(epoch, total_loss / steps_per_epoch, seconds, validation_score))
            if should_validate:
                progress_bar.set_postfix(loss=history[-1].loss, valid=validation_score, refresh=False)
                weights = convert_to_arrays(model.state_dict())
                directory.save_checkpoint(
                    history, weights, _get_optimizer_state(optimizer), _select_best_epoch(history)
                )

    best_epoch = _select_best_epoch(history)
    best_checkpoint = directory.get_checkpoint_path(best_epoch)
    verify_checkpoint(best_checkpoint, WEIGHTS_FILE)
    load_weights(model, best_checkpoint / WEIGHTS_FILE)
    table = pl.DataFrame([asdict(record) for record in history], schema_overrides={"valid": pl.Float64})
    save_learning_curve(table, best_epoch, model_name, directory.path / HISTORY_FILE)
    return {
        "epochs": len(history),
        "kept_epoch": best_epoch,
        "valid_score": history[best_epoch - 1].valid,
        "train_seconds": sum(record.seconds for record in history),
    }


def _select_best_epoch(history: Sequence[EpochRecord]) -> int:
    """Return the epoch with the highest validation score. A tie goes to the latest, which has had the most training."""
    return max(history, key=lambda record: (-math.inf if record.valid is None else record.valid, record.epoch)).epoch


def _build_optimizer(model: nn.Module, learning_rates: Mapping[str, float]) -> Optimizer:
    """Build Adam with one parameter group, which records its `peak_lr`, for each prefix in `learning_rates`."""
    groups: dict[str, Any] = {prefix: {"params": [], "peak_lr": rate} for prefix, rate in learning_rates.items()}
    for name, parameter in model.named_parameters():
        prefix = next(filter(name.startswith, groups))
        groups[prefix]["params"].append(parameter)
    return torch.optim.Adam(groups.values(), betas=_ADAM_BETAS, fused=True)


def _set_learning_rates(optimizer: Optimizer, progress: float) -> None:
    """Apply the warm-up and decay schedule at `progress`, the completed fraction of training."""
    factor = min(progress / _WARMUP_FRACTION, (1 - progress) / (1 - _WARMUP_FRACTION))
    for parameter_group in optimizer.param_groups:
        parameter_group["lr"] = parameter_group["peak_lr"] * factor


def _apply_optimizer_step(model: nn.Module, optimizer: Optimizer, loss: Tensor) -> float:
    """Update the model with the clipped gradient of `loss`, and return the loss's value."""
    optimizer.zero_grad()
    loss.backward()
    gradient_norm = nn.utils.clip_grad_norm_(model.parameters(), _MAX_GRADIENT_NORM)
    if not (loss + gradient_norm).isfinite():
        raise DivergenceError(
            f"Training diverged: the loss is {loss.item():.3g} and the gradient norm is {gradient_norm.item():.3g}, "
            "expected finite values. Lower learning_rate."
        )
    optimizer.step()
    return loss.item()


def _get_optimizer_state(optimizer: Optimizer) -> dict[str, np.ndarray]:
    """Flatten the optimizer's state into arrays named `PARAMETER_INDEX.NAME`."""
    tensors = {}
    for parameter_index, parameter_state in optimizer.state_dict()["state"].items():
        for name, tensor in parameter_state.items():
            tensors[f"{parameter_index}.{name}"] = tensor
    return convert_to_arrays(tensors)


def _restore_checkpoint(checkpoint: Path, model: nn.Module, optimizer: Optimizer) -> list[EpochRecord]:
    """Load a checkpoint into `model` and `optimizer`, and return its history."""
    load_weights(model, checkpoint / WEIGHTS_FILE)
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, Tensor]] = {}
    with wrap_read_errors(checkpoint / OPTIMIZER_STATE_FILE, f"Delete {checkpoint}, and resume"):
        for key, array in load_arrays(checkpoint / OPTIMIZER_STATE_FILE).items():
            parameter_index, name = key.split(".")
            # Reshaping validates the size, as fused Adam does no bounds checks.
            shape = () if name == "step" else parameters[int(parameter_index)].shape
            state.setdefault(int(parameter_index), {})[name] = torch.tensor(array).reshape(shape)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    return load_history(checkpoint, EpochRecord)
