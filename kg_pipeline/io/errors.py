"""Context managers that turn low-level I/O failures into errors with a cause and a remedy."""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from embeddings.utils.errors import InputError

logger = logging.getLogger(__name__)

DEFAULT_REMEDY = "Restore it from a backup, or create it again"
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class CorruptFileError(InputError):
    """A file that this package wrote is missing, or has changed since."""


@contextmanager
def wrap_read_errors(path: Path, remedy: str = DEFAULT_REMEDY) -> Iterator[None]:
    """Attribute any failure in the block to a corrupt file, as libraries raise arbitrary exceptions on one.

    Args:
        path: The stored file or directory that the block reads.
        remedy: The last sentence of the error message, without its period.

    Raises:
        CorruptFileError: For any exception other than `InputError`, `PermissionError` and `MemoryError`.
    """
    try:
        yield
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).strip().partition("\n")[0]
        raise CorruptFileError(f"{path} is corrupt or missing ({cause:.200}). {remedy}.") from error


@contextmanager
def wrap_disk_full_errors(path: Path) -> Iterator[None]:
    """Report a full disk uniformly, as libraries wrap it in their own exception types.

    Args:
        path: The file or directory that the block writes.

    Raises:
        OSError: With `path` as its file name, if an exception's message describes a full disk.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        for error_number in _DISK_FULL_ERRNOS:
            if os.strerror(error_number) in str(error):
                raise OSError(error_number, os.strerror(error_number), str(path)) from error
        raise


@contextmanager
def wrap_output_path_errors(path: Path) -> Iterator[None]:
    """Report an unwritable output path as the user's mistake.

    Args:
        path: The output path, as the user gave it.

    Raises:
        InputError: For any `OSError` in the block other than a full disk.
    """
    try:
        yield
    except OSError as error:
        if error.errno in _DISK_FULL_ERRNOS:
            raise
        raise InputError(f"{path} cannot be written ({error.strerror}). Choose another path.") from error


@contextmanager
def add_recovery_hint(hint: str) -> Iterator[None]:
    """Tell the user how to continue if the block is interrupted.

    Args:
        hint: A sentence that is logged on `KeyboardInterrupt`, and attached to an `OSError` as a note.
    """
    try:
        yield
    except KeyboardInterrupt:
        logger.warning(f"Stopped. {hint}")
        raise
    except OSError as error:
        error.add_note(hint)
        raise


def format_os_error(error: OSError) -> str:
    """Format an operating system error for the user.

    Args:
        error: The error.

    Returns:
        Its cause and a remedy.
    """
    if error.errno in _DISK_FULL_ERRNOS:
        return f"{error.filename or 'A file'} cannot be written ({error.strerror}). Free some disk space."
    return f"{error}. Check the path, its permissions and the free disk space."
