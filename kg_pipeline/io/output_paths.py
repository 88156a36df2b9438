"""Validation of every output path that a user gives.

An input, or a file of a run, study or saved graph, is never replaced. Any other existing file is replaced only with
`overwrite`, or if its content shows that it is an earlier output of the same kind.
"""

import errno
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from os import PathLike
from pathlib import Path

from embeddings.utils.errors import InputError
from kg_pipeline.io.errors import wrap_output_path_errors
from kg_pipeline.io.filesystem import expand_user, find_existing_ancestor
from kg_pipeline.io.stored_files import list_stored_files


class OutputExistsError(InputError):
    """An output directory is in use."""


@dataclass(frozen=True)
class OutputKind:
    """What a writer produces.

    Attributes:
        description: A noun phrase for messages, such as "a plot".
        suffixes: The allowed suffixes, in lower case. Empty allows any.
        is_earlier_output: Whether an existing file's content is this writer's. None if it always needs `overwrite`.
        replaces_empty_file: Whether an empty file, such as one that `tempfile` made, needs no `overwrite`.
        directory_files: If the output is a directory, the relative paths of the files in it.
    """

    description: str
    suffixes: tuple[str, ...] = ()
    is_earlier_output: Callable[[Path], bool] | None = None
    replaces_empty_file: bool = True
    directory_files: tuple[str, ...] = ()


def validate_output_path(
    path: str | PathLike[str], kind: OutputKind, overwrite: bool = False, input_paths: Sequence[Path] = ()
) -> Path:
    """Refuse an output path that cannot be written, or whose content would be lost. Nothing is written.

    Args:
        path: The path as the user gave it.
        kind: What will be written there.
        overwrite: Whether the user asked to replace an existing file.
        input_paths: The files, and the directories of runs and saved graphs, that the output is computed from.

    Returns:
        `path`, with `~` expanded.

    Raises:
        InputError: If `path` has the wrong suffix, is not writable, or is a file that must not be replaced.
    """
    path = expand_user(path)
    if kind.suffixes and path.suffix.lower() not in kind.suffixes:
        raise InputError(
            f"Cannot save {kind.description} as {path}. Give a file that ends in {', '.join(kind.suffixes)}."
        )
    with wrap_output_path_errors(path):
        target = _resolve_parent(path)
        _validate_writable(target.parent)
        if not (target.exists() or target.is_symlink()):
            return path
        for file in _list_replaced_files(path, target, kind):
            _validate_not_protected(path, file, input_paths)
        if overwrite or _is_replaceable(target, kind):
            return path
    cause = f", and is not recognizable as {kind.description} that kg-pipeline wrote" if kind.is_earlier_output else ""
    raise InputError(
        f"{path} already exists{cause}. Choose another path, or add --overwrite (overwrite=True in Python)."
    )


def validate_output_directory(
    path: Path, remedy: str, is_ignored: Callable[[Path], bool] = lambda entry: False
) -> None:
    """Refuse a directory for a new run, study or saved graph unless it is absent or empty. None is ever replaced.

    Args:
        path: The directory.
        remedy: The last sentence of the error message.
        is_ignored: Whether an entry of the directory is one of the writer's temporary files.

    Raises:
        OutputExistsError: If `path` is a file, or has an entry that is not ignored.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_dir() and all(map(is_ignored, target.iterdir()))):
        raise OutputExistsError(f"{path} already exists. {remedy}")


def validate_distinct_outputs(paths: Iterable[Path]) -> None:
    """Refuse outputs that would replace each other.

    Args:
        paths: All output paths of one command.

    Raises:
        InputError: If two are the same file, or one is inside another.
    """
    for path, other_path in permutations(paths, 2):
        if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(other_path)):
            raise InputError(
                f"The outputs {path} and {other_path} would replace each other. Give them different paths."
            )


def load_prefix(path: Path, byte_count: int = 4096) -> bytes:
    """Read the start of a file, so that a large foreign file can be recognized without reading it all.

    Args:
        path: The file.
        byte_count: The maximum number of bytes.

    Returns:
        Its first bytes.
    """
    with path.open("rb") as file:
        return file.read(byte_count)


def _resolve_parent(path: Path) -> Path:
    """Return the directory entry that a write replaces. `new/../a.csv` is `a.csv` once the write has created `new`."""
    return Path(os.path.normpath(Path(os.path.realpath(path.parent), path.name)))


def _validate_writable(directory: Path) -> None:
    """Raise `OSError` unless `directory` is writable or can be created."""
    existing_ancestor = find_existing_ancestor(directory)
    if not existing_ancestor.is_dir():
        raise OSError(errno.ENOTDIR, f"{existing_ancestor} is not a directory")
    if not os.access(existing_ancestor, os.W_OK | os.X_OK):
        raise OSError(errno.EACCES, f"{existing_ancestor} is not writable")


def _list_replaced_files(path: Path, target: Path, kind: OutputKind) -> list[Path]:
    """List the files that a write to `target` would remove. Refuse a device, or a directory of other content."""
    if not target.exists():  # a dangling symbolic link
        return []
    if target.is_file():
        return [target]
    if not target.is_dir():
        raise InputError(f"{path} is not a regular file. Give a file to write.")
    if not kind.directory_files:
        raise InputError(f"{path} is a directory. Give a file to write.")
    expected_files = {target / name for name in kind.directory_files}
    files = []
    for entry in target.rglob("*"):
        if entry in expected_files:
            files.append(entry)
        elif not entry.is_dir():
            raise InputError(
                f"{path} already exists, and its {entry.name} is not part of {kind.description}. Choose another path."
            )
    return files


def _validate_not_protected(path: Path, file: Path, input_paths: Sequence[Path]) -> None:
    """Refuse the output `path` if `file`, which it would replace, is an input or belongs to a stored directory."""
    remedy = "is never replaced, even with --overwrite. Choose another path."
    for directory in (*file.parents, *file.resolve().parents):
        if any(map(file.samefile, list_stored_files(directory))):
            raise InputError(f"{path} belongs to the run, study or saved graph {directory}, and {remedy}")
    for input_path in input_paths:
        input_files = [input_path] if input_path.is_file() else list_stored_files(input_path)
        if any(map(file.samefile, input_files)):
            raise InputError(f"{path} is an input ({input_path}), and {remedy}")


def _is_replaceable(target: Path, kind: OutputKind) -> bool:
    """Return whether the existing `target` may be replaced without `overwrite`."""
    if not target.is_file():
        return False
    if not target.stat().st_size:
        return kind.replaces_empty_file
    return kind.is_earlier_output is not None and kind.is_earlier_output(target)
