"""The checkpoints of an unfinished run: the latest, the one before it, and the best epoch's."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from kg_pipeline.io.arrays import load_arrays, save_arrays
from kg_pipeline.io.atomic import write_atomically
from kg_pipeline.io.checksums import CHECKSUMS_DECLARATION, Checksums, compute_file_checksum, save_checksums
from kg_pipeline.io.errors import CorruptFileError, wrap_read_errors
from kg_pipeline.io.file_names import OPTIMIZER_STATE_FILE, WEIGHTS_FILE
from kg_pipeline.io.filesystem import remove_path
from kg_pipeline.io.json_files import load_json, save_json
from kg_pipeline.io.migrations import migrate_checkpoint_state

logger = logging.getLogger(__name__)

_STATE_FILE = "state.json"
_CHECKPOINT_NAME = re.compile("[1-9][0-9]*")

ArraysByName = Mapping[str, np.ndarray]
Record = TypeVar("Record")


def find_last_checkpoint(directory: Path) -> Path | None:
    """Return the checkpoint with the highest epoch in `directory`, which need not exist, or None if there is none."""
    epochs = [int(path.name) for path in directory.glob("*") if _CHECKPOINT_NAME.fullmatch(path.name)]
    return directory / str(max(epochs)) if epochs else None


def save_checkpoint(
    checkpoint: Path, history: Sequence[Any], weights: ArraysByName, optimizer_state: ArraysByName, best_epoch: int
) -> None:
    """Write a checkpoint atomically, with its checksums.

    Args:
        checkpoint: The new directory, named after its epoch.
        history: A dataclass instance for each epoch so far.
        weights: The model's parameters.
        optimizer_state: The optimizer's arrays.
        best_epoch: The epoch whose weights the run keeps unless a later one is better.
    """
    state = {"curve": [asdict(record) for record in history], "keep": best_epoch, **CHECKSUMS_DECLARATION}
    with write_atomically(checkpoint) as temp_directory:
        temp_directory.mkdir()
        save_json(temp_directory / _STATE_FILE, state)
        save_arrays(temp_directory / WEIGHTS_FILE, weights)
        save_arrays(temp_directory / OPTIMIZER_STATE_FILE, optimizer_state)
        save_checksums(temp_directory)


def load_history(checkpoint: Path, record_class: Callable[..., Record]) -> list[Record]:
    """Read the training history of a checkpoint.

    Args:
        checkpoint: The checkpoint's directory.
        record_class: The dataclass whose instances were saved.

    Returns:
        One record for each epoch.

    Raises:
        CorruptFileError: If the stored fields are not those of `record_class`.
    """
    with wrap_read_errors(checkpoint / _STATE_FILE, f"Delete {checkpoint}, and resume"):
        return [record_class(**fields) for fields in _load_state(checkpoint)["curve"]]


def load_weights_checksum(checkpoint: Path) -> str:
    """Read the checksum of the weights in the directory `checkpoint`, or compute it if none is recorded."""
    checksums = Checksums.from_directory(checkpoint, _load_state(checkpoint)).files
    return checksums[WEIGHTS_FILE] if checksums else compute_file_checksum(checkpoint / WEIGHTS_FILE)


def verify_checkpoint(checkpoint: Path, *array_files: str) -> None:
    """Verify a checkpoint's state file and some of its arrays.

    Args:
        checkpoint: The checkpoint's directory.
        array_files: The names of the safetensors files to verify.

    Raises:
        CorruptFileError: If one of these files is missing or has changed.
    """
    checksums = Checksums.from_directory(checkpoint, _load_state(checkpoint))
    checksums.verify(_STATE_FILE, *array_files, remedy="Train with --resume to recompute it")
    for name in array_files:
        load_arrays(checkpoint / name)  # detects truncation in a checkpoint that has no checksums


def remove_corrupt_checkpoints(directory: Path) -> set[Path]:
    """Remove the latest checkpoints until one is valid. Training from it ends in the same weight bytes.

    Args:
        directory: A run's checkpoints directory.

    Returns:
        The checkpoint to resume from and that of its best epoch. Empty if training must restart.
    """
    while checkpoint := find_last_checkpoint(directory):
        try:
            verify_checkpoint(checkpoint, WEIGHTS_FILE, OPTIMIZER_STATE_FILE)
            with wrap_read_errors(checkpoint / _STATE_FILE):
                best_epoch = int(_load_state(checkpoint)["keep"])
            best_checkpoint = directory / str(best_epoch)
            if best_checkpoint != checkpoint:
                verify_checkpoint(best_checkpoint, WEIGHTS_FILE)
            return {checkpoint, best_checkpoint}
        except CorruptFileError:
            logger.warning(f"{checkpoint} cannot be used, as it has corrupt files. Its epochs are trained again.")
            remove_path(checkpoint)
    return set()


def _load_state(checkpoint: Path) -> dict[str, Any]:
    return migrate_checkpoint_state(load_json(checkpoint / _STATE_FILE), int(checkpoint.name))
