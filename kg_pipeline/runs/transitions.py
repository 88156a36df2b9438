"""The state transitions of a run directory: create, resume, finish and delete. None overwrites another run.

A run is started once its manifest exists, and finished once its weights exist. Each appears by an atomic rename, so
a kill at any moment leaves an unused directory, a resumable run or a finished one.
"""

import itertools
import logging
import platform
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from kg_pipeline.io.arrays import save_arrays
from kg_pipeline.io.atomic import write_atomically
from kg_pipeline.io.checksums import (
    CHECKSUMS_DECLARATION,
    Checksums,
    compute_checksums,
    compute_file_checksum,
    save_checksums,
)
from kg_pipeline.io.errors import add_recovery_hint, wrap_disk_full_errors
from kg_pipeline.io.file_names import (
    CHECKPOINTS_DIRECTORY,
    CHECKSUMS_FILE,
    MANIFEST_FILE,
    OUTPUT_FILES,
    RESULTS_FILE,
    SKIPPED_FILE,
    STAGING_DIRECTORY,
    WEIGHTS_FILE,
)
from kg_pipeline.io.filesystem import fsync_path, remove_path
from kg_pipeline.io.json_files import save_json
from kg_pipeline.io.output_paths import OutputExistsError
from kg_pipeline.runs.checkpoints import ArraysByName, load_weights_checksum
from kg_pipeline.runs.run_directory import (
    FORMAT_VERSION,
    LOCK_FILE,
    InputWriters,
    RunDirectory,
    sanitize_directory_name,
)

logger = logging.getLogger(__name__)

_RECORDED_LIBRARIES = ("kg-pipeline", "numba", "numpy", "polars", "pykeen", "torch")


def select_default_path(name: str, resume: bool) -> Path:
    """Select one of `runs/NAME`, `runs/NAME-2` and so on.

    Args:
        name: The base name.
        resume: Whether to select the last path that exists, rather than the first that does not.

    Returns:
        The path. For a new run it is provisional: `create_run` takes the first one that is unused by then.
    """
    existing_paths = list(itertools.takewhile(Path.exists, _iter_default_paths(name)))
    if resume and existing_paths:
        return existing_paths[-1]
    return next(itertools.filterfalse(Path.exists, _iter_default_paths(name)))


@contextmanager
def create_run(
    directory: RunDirectory, manifest: Mapping[str, Any], input_writers: InputWriters, default_name: str | None = None
) -> Iterator[None]:
    """Write a new run's manifest and inputs atomically, and hold its lock for the block.

    Args:
        directory: The new run's directory.
        manifest: The entries of `run.json`. The format version and library versions are added.
        input_writers: For each file or subdirectory name, a function that writes it to a path.
        default_name: If set, `directory.path` becomes the first unused default path with this base name.

    Raises:
        OutputExistsError: If the directory is in use, and there is no `default_name`.
    """
    manifest = {"format": FORMAT_VERSION, **manifest, "versions": _get_library_versions(), **CHECKSUMS_DECLARATION}
    with _lock_default_path(directory, default_name) if default_name else _lock_unused_directory(directory):
        staging_directory = directory.path / STAGING_DIRECTORY
        with wrap_disk_full_errors(directory.path), write_atomically(staging_directory) as temp_directory:
            temp_directory.mkdir()
            for name, write_input in input_writers.items():
                write_input(temp_directory / name)
            save_json(temp_directory / MANIFEST_FILE, manifest)
            save_checksums(temp_directory)
        (staging_directory / MANIFEST_FILE).replace(directory.path / MANIFEST_FILE)  # makes the run resumable
        with _manage_training_files(directory):
            yield


@contextmanager
def resume_run(directory: RunDirectory, kind: str) -> Iterator[dict[str, Any]]:
    """Verify a started run's inputs, discard its corrupt checkpoints, and hold its lock for the block.

    Args:
        directory: The run's directory.
        kind: The required kind of run.

    Yields:
        The manifest.

    Raises:
        InputError: If the run is locked, is of another kind, or has a corrupt input.
    """
    manifest = directory.load_manifest(kind)
    with directory.acquire_lock(), _manage_training_files(directory):
        checksums = Checksums.from_directory(directory.path, manifest)
        input_files = [name for name in checksums.files or () if name not in (*OUTPUT_FILES, SKIPPED_FILE)]
        checksums.verify(*input_files)
        was_finished = directory.is_finished
        if not was_finished:
            directory.remove_corrupt_checkpoints()
        yield manifest
    if was_finished:
        logger.info(f"{directory.path} has already finished. These are its results.")


def finish_run(directory: RunDirectory, results: Mapping[str, Any], weights: ArraysByName | None) -> None:
    """Write the results, the checksums of all outputs and, last, the weights.

    Args:
        directory: The run's directory.
        results: The content of `metrics.json`.
        weights: The final weights, or None to move those of the checkpoint of `results["kept_epoch"]`.
    """
    save_json(directory.path / RESULTS_FILE, results)
    weights_path = directory.path / WEIGHTS_FILE
    if weights is None:
        checkpoint = directory.get_checkpoint_path(results["kept_epoch"])
        _save_output_checksums(directory, load_weights_checksum(checkpoint))
        (checkpoint / WEIGHTS_FILE).replace(weights_path)
        fsync_path(directory.path)
    else:
        with write_atomically(weights_path) as temp_path:
            save_arrays(temp_path, weights)
            _save_output_checksums(directory, compute_file_checksum(temp_path))


def delete_run(path: Path, input_names: Iterable[str]) -> None:
    """Delete an unfinished run, and its directory unless that holds other files.

    Args:
        path: The run's directory.
        input_names: The files and subdirectories that `create_run` wrote.
    """
    for name in (MANIFEST_FILE, CHECKSUMS_FILE, CHECKPOINTS_DIRECTORY, *input_names):
        remove_path(path / name)
    with suppress(OSError):  # the user has added a file, or Windows cannot delete the open lock file
        remove_path(path / LOCK_FILE)
        path.rmdir()


def _iter_default_paths(name: str) -> Iterator[Path]:
    for number in itertools.count(1):
        yield Path("runs", sanitize_directory_name(name if number == 1 else f"{name}-{number}"))


def _lock_default_path(directory: RunDirectory, name: str) -> ExitStack:
    """Lock the first unused default path. Another process may have taken the one that was selected."""
    candidate_paths = _iter_default_paths(name)
    while True:
        directory.path = next(candidate_paths)
        with suppress(OutputExistsError):
            return _lock_unused_directory(directory)


def _lock_unused_directory(directory: RunDirectory) -> ExitStack:
    with ExitStack() as stack:
        directory.validate_unused()  # before locking, so that no lock file is left in a foreign directory
        stack.enter_context(directory.acquire_lock())
        directory.validate_unused()
        return stack.pop_all()


@contextmanager
def _manage_training_files(directory: RunDirectory) -> Iterator[None]:
    """Move staged inputs into place before the block, and delete a finished run's checkpoints after it."""
    with add_recovery_hint(f"To continue, train with --out {directory.path} --resume."):
        staging_directory = directory.path / STAGING_DIRECTORY
        for staged_path in staging_directory.glob("*"):
            staged_path.replace(directory.path / staged_path.name)
        remove_path(staging_directory)
        yield
        if directory.is_finished:
            remove_path(directory.path / CHECKPOINTS_DIRECTORY)


def _save_output_checksums(directory: RunDirectory, weights_checksum: str) -> None:
    """Record the outputs' checksums before the weights are in place, so that a finished run never lacks them."""
    recorded_checksums = Checksums.from_directory(directory.path, directory.load_manifest()).files
    if recorded_checksums is not None:
        output_checksums = compute_checksums(directory.path, OUTPUT_FILES)
        save_checksums(directory.path, {**recorded_checksums, **output_checksums, WEIGHTS_FILE: weights_checksum})


def _get_library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _RECORDED_LIBRARIES:
        with suppress(PackageNotFoundError):  # default training does not need torch to be installed
            versions[library] = version(library)
    return versions
