"""Atomic writes: a file or directory appears complete or not at all."""

import os
import platform
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kg_pipeline.io.errors import wrap_disk_full_errors, wrap_output_path_errors
from kg_pipeline.io.filesystem import fsync_path

PARTIAL_SUFFIX = ".partial"
# Includes a hash of the host name, as the process id that follows it is valid only on one machine.
_TEMP_DIRECTORY_PREFIX = f".kg-{zlib.crc32(os.fsencode(platform.node())):08x}-"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Write a file or directory under a temporary name, and rename it if the block succeeds.

    The temporary path lies in a private directory, which also receives any files that a library creates beside it.
    If the process is killed, the next write beside `path` deletes that directory.

    Args:
        path: The destination. Its parent directories are created.

    Yields:
        The temporary path, which does not exist yet.
    """
    _remove_stale_temp_directories(path.parent)
    temp_directory = path.with_name(f"{_TEMP_DIRECTORY_PREFIX}{os.getpid()}-{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    temp_path = temp_directory / path.name
    try:
        with wrap_disk_full_errors(path):
            temp_directory.mkdir(parents=True)
            yield temp_path
            for written_path in [temp_path, *temp_path.rglob("*")]:
                fsync_path(written_path)
            temp_path.replace(path)
            fsync_path(path.parent)
    finally:
        shutil.rmtree(temp_directory, ignore_errors=True)


def save_bytes(path: Path, content: bytes) -> Path:
    """Write a file atomically, replacing any existing one.

    Args:
        path: The destination.
        content: The file's content.

    Returns:
        `path`.

    Raises:
        InputError: If `path` cannot be written for a reason other than a full disk.
    """
    with wrap_output_path_errors(path), write_atomically(path) as temp_path:
        temp_path.write_bytes(content)
    return path


def _remove_stale_temp_directories(directory: Path) -> None:
    """Delete the temporary directories that dead processes of this machine left in `directory`."""
    for temp_directory in directory.glob(f"{_TEMP_DIRECTORY_PREFIX}*{PARTIAL_SUFFIX}"):
        import psutil  # needed only if another write is in progress or was killed

        process_id = temp_directory.name.removeprefix(_TEMP_DIRECTORY_PREFIX).partition("-")[0]
        with suppress(ValueError, OverflowError):  # the name has no valid process id
            if not psutil.pid_exists(int(process_id)):
                shutil.rmtree(temp_directory, ignore_errors=True)
