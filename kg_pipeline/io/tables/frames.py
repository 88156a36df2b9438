"""Conversion of data frames and Parquet files to a `Table`."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.tables.column_schema import ColumnSchema
from kg_pipeline.io.tables.dialect import SAMPLE_LINES
from kg_pipeline.io.tables.header_detection import resolve_header, resolve_keys
from kg_pipeline.io.tables.table import Table, build_nonblank_filter, convert_cell
from kg_pipeline.io.text_files import validate_expansion

logger = logging.getLogger(__name__)

PARQUET_SUFFIXES = (".parquet", ".pq")
FRAME_BATCH_ROWS = 500_000


def read_frame(frame: pl.LazyFrame, schema: ColumnSchema, source_name: str) -> Table:
    """Read a frame's columns by name or, if it has no other columns, by position.

    Args:
        frame: The frame.
        schema: The columns to read.
        source_name: The start of a message about the frame.

    Returns:
        The table, without its blank rows. A missing value is an empty string.

    Raises:
        InputError: If the columns are not found or cannot be converted to text.
    """
    remedy = f"It needs text in {schema}"
    with wrap_polars_errors(source_name, remedy):
        # A missing value turns a column of integers into floats, and 2.0 must stay the label 2.
        frame = frame.with_columns(pl.selectors.float().fill_nan(None).cast(pl.String).str.strip_suffix(".0"))
        named_indices, first_row = _find_frame_columns(frame, schema, source_name)
    column_indices = named_indices or {role: index for index, role in enumerate(schema.roles)}
    columns = {
        role: pl.nth(index).cast(pl.String).fill_null("").str.strip_chars() for role, index in column_indices.items()
    }

    def read_batches() -> Iterator[pl.DataFrame]:
        with wrap_polars_errors(source_name, remedy):
            row_count = frame.select(pl.len()).collect().item()
            for start in range(first_row, row_count, FRAME_BATCH_ROWS):
                batch = frame.slice(start, FRAME_BATCH_ROWS).select(**columns).with_row_index("line", start + 1)
                yield batch.filter(build_nonblank_filter()).collect()

    return Table(f"{source_name}, row", read_batches(), is_order_assumed=named_indices is None)


def is_parquet(path: PathLike[str]) -> bool:
    """Check for a Parquet file by its suffix.

    Args:
        path: Any file's path.

    Returns:
        True if the last suffix, in any case, is one of `PARQUET_SUFFIXES`.
    """
    return Path(path).suffix.lower() in PARQUET_SUFFIXES


def scan_parquet(path: Path) -> pl.LazyFrame:
    """Open a Parquet file after validating its metadata.

    Args:
        path: The file. It is not a glob pattern.

    Returns:
        The lazy frame.

    Raises:
        InputError: If the file is corrupt, or has too many cells for its size.
    """
    with wrap_polars_errors(path, "Restore it from a backup"):
        frame = pl.scan_parquet(path, glob=False)
        cell_count = frame.select(pl.len()).collect().item() * len(frame.collect_schema())
    validate_expansion(path, cell_count, path.stat().st_size)
    return frame


@contextmanager
def wrap_polars_errors(source: object, remedy: str, *error_types: type[Exception]) -> Iterator[None]:
    """Report a failure of polars in the block as invalid input.

    Args:
        source: The file or frame that the block reads, for the message.
        remedy: The last sentence of the message, without its period.
        error_types: Further exception types to report, such as those of the library that polars calls.

    Raises:
        InputError: With the first line of the original message.
    """
    error_types += (pl.exceptions.PolarsError, OSError)
    try:
        yield
    except error_types as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{source} cannot be read ({cause}). {remedy}.") from error


def _find_frame_columns(
    frame: pl.LazyFrame, schema: ColumnSchema, source_name: str
) -> tuple[dict[str, int] | None, int]:
    """Return the index of each role, or None if the columns go by position, and the index of the first data row."""
    names = frame.collect_schema().names()
    rows = [list(map(convert_cell, row)) for row in frame.head(SAMPLE_LINES).collect().rows()]
    if schema.selection:
        return resolve_keys(source_name, names, rows, schema), 0
    header = schema.match_header(names)
    has_expected_width = len(names) == len(schema.roles)
    if rows and has_expected_width:  # the frame may come from a file that was read as if it had no header
        row_header = schema.match_header(rows[0])
        if row_header and row_header.is_certain and (rows[0] == names or not (header and header.is_certain)):
            logger.warning(f"{source_name}, row 1: this is read as a header.")
            return resolve_header(source_name, rows[0], rows[1:], row_header, schema), 1
    has_default_names = all(re.fullmatch(r"(?:column_)?\d", name) for name in names)  # of pandas and polars
    is_positional = has_default_names if header else has_expected_width
    if is_positional:
        return None, 0
    return resolve_keys(source_name, names, rows, schema), 0
