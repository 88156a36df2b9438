"""Inter-process file locks. A lock is released when its process ends."""

import errno
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from embeddings.utils.errors import InputError
from kg_pipeline.io.errors import wrap_output_path_errors

_LOCKING_UNSUPPORTED_ERRNOS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def acquire_file_lock(lock_path: Path, contention_error: InputError) -> AbstractContextManager[object]:
    """Acquire an exclusive lock without blocking.

    Args:
        lock_path: The lock file. It and its parent directories are created.
        contention_error: What to raise if the lock is already held.

    Returns:
        A context manager that releases the lock on exit.
    """
    from filelock import FileLock, Timeout  # commands that only read do not pay for this import

    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(lock_path).acquire(blocking=False)
    except Timeout:
        raise contention_error from None


@contextmanager
def lock_output_file(path: Path) -> Iterator[None]:
    """Exclude other writers of an output file, if its file system supports locks.

    Args:
        path: The output file. A hidden lock file exists beside it until the block ends.

    Raises:
        InputError: If another process holds the lock, or the directory is not writable.
    """
    lock_path = path.with_name(f".{path.name}.kg-lock")
    contention_error = InputError(f"Another process is writing {path}. Wait for it, or stop it.")
    with ExitStack() as stack:
        with wrap_output_path_errors(path):
            try:
                stack.enter_context(acquire_file_lock(lock_path, contention_error))
            except OSError as error:
                if error.errno not in _LOCKING_UNSUPPORTED_ERRNOS:
                    raise
        try:
            yield
        finally:
            # Unlink before releasing, or the file could be another writer's lock. Windows unlinks it on release.
            with suppress(OSError):
                lock_path.unlink()
