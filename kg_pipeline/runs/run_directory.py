"""A run directory: its state, manifest, lock and checkpoints."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.io.atomic import PARTIAL_SUFFIX
from kg_pipeline.io.errors import wrap_read_errors
from kg_pipeline.io.file_names import (
    CHECKPOINTS_DIRECTORY,
    HISTORY_FILE,
    MANIFEST_FILE,
    STAGING_DIRECTORY,
    WEIGHTS_FILE,
)
from kg_pipeline.io.filesystem import expand_user, remove_path
from kg_pipeline.io.json_files import load_json
from kg_pipeline.io.locking import acquire_file_lock
from kg_pipeline.io.output_paths import OutputExistsError, validate_output_directory
from kg_pipeline.runs import checkpoints
from kg_pipeline.runs.checkpoints import ArraysByName

FORMAT_VERSION = 1
LOCK_FILE = ".lock"
_KIND_DESCRIPTIONS = {"embeddings": "an embedding run", "qa": "a QA run", "qg": "a QG run", "study": "a study"}

InputWriters = Mapping[str, Callable[[Path], object]]


class RunDirectory:
    """The directory of a run or study, which need not exist yet.

    Args:
        path: Its location. `~` is expanded.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = expand_user(path)
        self._required_checkpoints: set[Path] = set()  # the latest, and that of its best epoch

    @property
    def is_started(self) -> bool:
        """Whether the manifest exists."""
        return (self.path / MANIFEST_FILE).is_file()

    @property
    def is_trained(self) -> bool:
        """Whether the history exists, which is written after the last epoch and before the final evaluation."""
        return (self.path / HISTORY_FILE).is_file()

    @property
    def is_finished(self) -> bool:
        """Whether the final weights exist."""
        return (self.path / WEIGHTS_FILE).is_file()

    def validate_unused(self) -> None:
        """Raise `OutputExistsError` unless the directory is absent, empty or holds only stale temporary files."""
        if self.is_started and not self.is_finished:
            raise OutputExistsError(f"{self.path} holds an unfinished run. Add --resume, or choose another --out.")
        # The content may be the user's data, so the remedy must not be to delete it.
        validate_output_directory(
            self.path, "Choose another --out.", lambda path: path.name == LOCK_FILE or self._is_temporary(path)
        )

    def validate_no_symlinks(self) -> None:
        """Raise `InputError` for a symbolic link, through which an untrusted run could reach files elsewhere."""
        symlink = next(filter(Path.is_symlink, self.path.rglob("*")), None)
        if symlink:
            raise InputError(f"{symlink} is a link. Replace it with a copy of its target, or remove it.")

    def load_manifest(self, kind: str | None = None) -> dict[str, Any]:
        """Read and validate the manifest.

        Args:
            kind: The required kind of run, or None for any.

        Returns:
            The content of `run.json`. Unless it is a study's, it has the dictionaries `settings` and `data`.

        Raises:
            InputError: If the manifest is missing or corrupt, or has another format version or kind.
        """
        if not self.is_started:
            raise InputError(
                f"{self.path} is not a run directory: it has no {MANIFEST_FILE}. Give the --out directory of a run."
            )
        manifest = load_json(self.path / MANIFEST_FILE)
        with wrap_read_errors(self.path / MANIFEST_FILE):
            if manifest["format"] != FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has format {manifest['format']}, not {FORMAT_VERSION}. Upgrade kg-pipeline."
                )
            if kind and manifest["kind"] != kind:
                description = _KIND_DESCRIPTIONS.get(manifest["kind"], "another kind of run")
                raise InputError(f"{self.path} is {description}. Give {_KIND_DESCRIPTIONS[kind]}.")
            if manifest["kind"] != "study" and not all(isinstance(manifest[key], dict) for key in ("settings", "data")):
                raise ValueError("'settings' and 'data' must be JSON objects")
        return manifest

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other training processes for the block, and delete the temporary files of a killed one."""
        contention_error = OutputExistsError(f"Another process is training {self.path}. Wait for it, or stop it.")
        with acquire_file_lock(self.path / LOCK_FILE, contention_error):
            self.validate_no_symlinks()
            hidden_paths = [*self.path.glob(".*"), *self._checkpoints_directory.glob(".*")]
            for path in filter(self._is_temporary, hidden_paths):
                remove_path(path)
            yield

    def get_checkpoint_path(self, epoch: int) -> Path:
        """Return the directory of the checkpoint of the one-based `epoch`. It need not exist."""
        return self._checkpoints_directory / str(epoch)

    def find_last_checkpoint(self) -> Path | None:
        """Return the directory of the checkpoint with the highest epoch, or None if there is none."""
        return checkpoints.find_last_checkpoint(self._checkpoints_directory)

    def save_checkpoint(
        self, history: Sequence[Any], weights: ArraysByName, optimizer_state: ArraysByName, best_epoch: int
    ) -> None:
        """Save the state after the last epoch of `history`.

        The previous checkpoint stays as a fallback. Older ones are removed first, so at most three exist at a time.

        Args:
            history: A dataclass instance for each epoch so far.
            weights: The model's parameters.
            optimizer_state: The optimizer's arrays.
            best_epoch: The epoch with the best validation score so far.
        """
        for obsolete_checkpoint in set(self._checkpoints_directory.glob("*")) - self._required_checkpoints:
            remove_path(obsolete_checkpoint)
        checkpoint = self.get_checkpoint_path(len(history))
        checkpoints.save_checkpoint(checkpoint, history, weights, optimizer_state, best_epoch)
        self._required_checkpoints = {checkpoint, self.get_checkpoint_path(best_epoch)}

    def remove_corrupt_checkpoints(self) -> None:
        """Remove the latest checkpoints until one is valid, so that training can resume from it."""
        self._required_checkpoints = checkpoints.remove_corrupt_checkpoints(self._checkpoints_directory)

    @property
    def _checkpoints_directory(self) -> Path:
        return self.path / CHECKPOINTS_DIRECTORY

    def _is_temporary(self, path: Path) -> bool:
        """Return whether `path` belongs to a write that never completed."""
        return path.match(f".*{PARTIAL_SUFFIX}") or (path.name == STAGING_DIRECTORY and not self.is_started)


def sanitize_directory_name(name: str) -> str:
    """Make `name` one path component, by replacing all but word characters, periods and hyphens with hyphens."""
    return re.sub(r"[^\w.-]+", "-", name)
