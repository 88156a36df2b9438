"""The result of every table reader: batches of rows, whose cells are validated labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from embeddings.utils.errors import InputError

PYTHON_BATCH_ROWS = 50_000  # of rows that are held as Python objects
MAX_LABEL_BYTES = 100_000  # enough for a description


@dataclass(frozen=True)
class Table:
    """A stream of rows.

    Attributes:
        location_prefix: The start of a message about a row, which the row's `line` follows.
        batches: Frames of `line` and one column of stripped strings for each role. They may be iterated only once.
        has_header: False if the first row could be an unrecognized header.
        is_order_assumed: True if neither a header nor the user says which column has which role.
    """

    location_prefix: str
    batches: Iterable[pl.DataFrame]
    has_header: bool = True
    is_order_assumed: bool = False


def batch_rows(rows: Iterator[tuple[Any, ...]], dtypes: pl.Schema) -> Iterator[pl.DataFrame]:
    """Collect Python rows into frames.

    Args:
        rows: Tuples with one value for each column.
        dtypes: The names and types of the columns.

    Yields:
        Frames of at most `PYTHON_BATCH_ROWS` rows.
    """
    while batch := list(islice(rows, PYTHON_BATCH_ROWS)):
        yield pl.DataFrame(batch, dtypes, orient="row")


def build_nonblank_filter() -> pl.Expr:
    """Return the predicate for the rows of a `Table`'s batch that have a non-empty cell."""
    return pl.any_horizontal(pl.exclude("line") != "")


def convert_cell(cell: Any) -> str:
    """Convert a Python value to a label.

    Args:
        cell: Any value.

    Returns:
        Its text, which is empty for a missing value, and `2` for the float 2.0.
    """
    try:
        if cell is None or cell != cell:  # NaN differs from itself
            return ""
    except TypeError:  # a comparison with pandas.NA has no truth value
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def validate_label(location: str, description: str, label: str) -> None:
    """Check that a label can be stored.

    Args:
        location: The file and line, for the message.
        description: What the label is, such as its role, for the message.
        label: The text.

    Raises:
        InputError: If it has a lone surrogate, which JSON's escapes allow, or exceeds `MAX_LABEL_BYTES`.
    """
    try:
        byte_count = len(label.encode())
    except UnicodeEncodeError:
        raise InputError(
            f"{location}: the {description} has a lone surrogate, which is half of a Unicode character. "
            f"Correct {label!r:.80}."
        ) from None
    if byte_count > MAX_LABEL_BYTES:
        raise InputError(
            f"{location}: the {description} is longer than the limit of {MAX_LABEL_BYTES:,} bytes. Shorten it."
        )


def validate_label_lengths(location_prefix: str, batch: pl.DataFrame, role: str) -> None:
    """Check that every label of a column can be stored.

    Args:
        location_prefix: The start of the message, which a line number follows.
        batch: A batch of a `Table`.
        role: The column's name.

    Raises:
        InputError: At the first label that exceeds `MAX_LABEL_BYTES`.
    """
    indices = (batch[role].str.len_bytes() > MAX_LABEL_BYTES).arg_true()
    if len(indices):
        row = batch.row(indices[0], named=True)
        validate_label(f"{location_prefix} {row['line']}", role, row[role])
