"""A path together with the options for reading it."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from embeddings.utils.errors import InputError
from kg_pipeline.io.filesystem import expand_user

ColumnSelection = str | Sequence[str | int | None] | Mapping[str, str | int]


@dataclass(frozen=True)
class InputFile(PathLike[str]):
    """A file, directory or dataset name. It is path-like, so its options pass through any function that takes a path.

    Attributes:
        source: The path or dataset name, as the user gave it.
        columns: The columns to read from a table. None detects them.
        encoding: The encoding of text that is not UTF-8 or UTF-16. None detects it.
        worksheet: The worksheet to read from a workbook that has several.
    """

    source: str
    columns: ColumnSelection | None = None
    encoding: str | None = None
    worksheet: str | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"Unknown text encoding {self.encoding!r}. Give a Python codec name, such as cp1252, gbk or utf-16-le."
            ) from None

    def __fspath__(self) -> str:
        return self.source

    def __str__(self) -> str:
        return self.source

    @classmethod
    def from_source(cls, source: str | PathLike[str], **options: Any) -> Self:
        """Wrap a path, or copy an `InputFile` with other options.

        Args:
            source: A path, dataset name or `InputFile`.
            options: `columns`, `encoding` and `worksheet`. Each that is not None overrides the one of `source`.

        Returns:
            The file with its options.

        Raises:
            InputError: If `encoding` is not a Python codec name.
        """
        file = source if isinstance(source, cls) else cls(os.fspath(source))
        return replace(file, **{name: value for name, value in options.items() if value is not None})

    @property
    def path(self) -> Path:
        """`source` as a path, with `~` expanded if it names a home directory."""
        return expand_user(self.source)

    def with_path(self, path: str | Path) -> Self:
        """Apply this file's options to another file.

        Args:
            path: The other file.

        Returns:
            A copy whose `source` is `path`.
        """
        return replace(self, source=str(path))


def list_input_files(source: Any, **options: Any) -> list[InputFile]:
    """List the files that a source names.

    Args:
        source: A path, a glob pattern, or a list of them. Any other object names no file.
        options: `columns`, `encoding` and `worksheet`, for every file.

    Returns:
        The files in the given order, with each pattern's matches sorted. Empty for an in-memory source.
    """
    items = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(item, str | PathLike) for item in items):
        return []
    files = []
    for item in items:
        files += _expand_pattern(InputFile.from_source(item, **options))
    return files


def _expand_pattern(file: InputFile) -> list[InputFile]:
    """Return the sorted matches of a glob pattern, or `file` itself if it exists or matches nothing."""
    if os.path.lexists(file.path):
        return [file]
    matches = sorted(glob.glob(str(file.path)))  # noqa: PTH207  Path.glob takes no absolute pattern
    return [file.with_path(match) for match in matches] or [file]
