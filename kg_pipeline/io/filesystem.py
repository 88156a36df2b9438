"""File system operations that the standard library lacks."""

import os
import platform
import shutil
from pathlib import Path


def expand_user(path: str | os.PathLike[str]) -> Path:
    """Expand a leading `~` or `~user`. Unlike `Path.expanduser`, this accepts a file name such as `~$data.xlsx`.

    Args:
        path: A path that the user gave.

    Returns:
        The expanded path, or `path` itself if its first component names no home directory.
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111


def fsync_path(path: Path) -> None:
    """Flush a file's data, or a directory's entries, to disk.

    Args:
        path: An existing file or directory.
    """
    is_windows = platform.system() == "Windows"
    if is_windows and path.is_dir():  # os.open cannot open a directory there
        return
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)  # Windows syncs only with write access
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_path(path: Path) -> None:
    """Delete a file or a directory tree, if it exists.

    Args:
        path: What to delete. A symbolic link is deleted, and its target is kept.
    """
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def find_existing_ancestor(path: Path) -> Path:
    """Find the entry under which a path would be created.

    Args:
        path: A path that need not exist.

    Returns:
        The absolute form of `path` or of its nearest ancestor that exists. A dangling symbolic link exists.
    """
    path = path.absolute()
    return next(filter(os.path.lexists, (path, *path.parents)))
