"""Conversion of delimited text to a `Table`."""

import csv
from collections.abc import Iterator
from itertools import chain

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.tables.column_schema import ColumnSchema
from kg_pipeline.io.tables.csv_tokenizer import CELL_DELIMITER, DELIMITER_NAMES, QUOTING_DELIMITERS, tokenize_blocks
from kg_pipeline.io.tables.dialect import TableDialect, detect_dialect
from kg_pipeline.io.tables.table import Table, build_nonblank_filter
from kg_pipeline.io.text_files import prefetch_blocks

DELIMITED_SUFFIXES = ("", ".txt", ".tsv", ".csv", ".psv", ".tab")


def read_delimited(
    location_prefix: str, blocks: Iterator[pl.DataFrame], schema: ColumnSchema, delimiter: str | None = None
) -> Table:
    """Read a delimited table.

    Args:
        location_prefix: The start of a message, which a line number follows.
        blocks: At least one line block, as from `read_nonblank_lines`.
        schema: The columns to read.
        delimiter: The character between cells. None detects it.

    Returns:
        The table, without its blank rows.

    Raises:
        InputError: If the dialect is ambiguous or, during iteration, a row has the wrong number of cells.
    """
    first_block = next(blocks)
    dialect = detect_dialect(location_prefix, first_block, schema, delimiter)
    data_blocks = chain([first_block.filter(pl.col("line") >= dialect.first_line)], blocks)
    row_blocks = tokenize_blocks(data_blocks, dialect.delimiter)
    batches = prefetch_blocks(_extract_columns(location_prefix, rows, dialect, schema) for rows in row_blocks)
    has_header = dialect.header is not None
    return Table(location_prefix, batches, has_header, is_order_assumed=not (has_header or schema.selection))


def _extract_columns(
    location_prefix: str, rows: pl.DataFrame, dialect: TableDialect, schema: ColumnSchema
) -> pl.DataFrame:
    """Convert a frame of `tokenize_blocks` to a batch of a `Table`."""
    _validate_row_widths(location_prefix, rows, dialect, schema)
    columns = {
        role: pl.col("cells").list.get(index, null_on_oob=True).str.strip_chars()
        for role, index in dialect.column_indices.items()
    }
    is_data = build_nonblank_filter()
    if dialect.header:  # concatenated files repeat it
        differences = [pl.col(role) != dialect.header[index] for role, index in dialect.column_indices.items()]
        is_data &= pl.any_horizontal(differences)
    return rows.select("line", **columns).filter(is_data)


def _validate_row_widths(location_prefix: str, rows: pl.DataFrame, dialect: TableDialect, schema: ColumnSchema) -> None:
    """Raise at the first row with an unclosed quote, or missing or extra cells. Empty cells at its end are padding."""
    cells = pl.col("cells")
    irregular_rows = rows.filter(cells.list.len().ne_missing(dialect.column_count))
    if irregular_rows.is_empty():
        return
    is_nonblank = cells.list.join("").str.strip_chars() != ""
    has_missing_cells = cells.list.len() < dialect.column_count - dialect.optional_column_count
    has_extra_cells = cells.list.slice(dialect.column_count).list.join("").str.strip_chars() != ""
    invalid_rows = irregular_rows.filter(cells.is_null() | has_extra_cells | (is_nonblank & has_missing_cells))
    if invalid_rows.is_empty():
        return
    line, text, row_cells = invalid_rows.row(0)
    if row_cells is None:
        raise _build_quote_error(f"{location_prefix} {line}", text)
    raise _build_width_error(f"{location_prefix} {line}", text, len(row_cells), dialect, schema)


def _build_quote_error(location: str, text: str) -> InputError:
    if len(text) > csv.field_size_limit():
        return InputError(
            f"{location}: a quote is not closed within the limit of {csv.field_size_limit():,} characters. "
            "Shorten the cell."
        )
    return InputError(f"{location}: a quote is not closed in {text[:80]!r}. Close it, or put its cell on one line.")


def _build_width_error(
    location: str, text: str, cell_count: int, dialect: TableDialect, schema: ColumnSchema
) -> InputError:
    delimiter_name = DELIMITER_NAMES.get(dialect.delimiter)
    if cell_count < dialect.column_count:
        remedy = "Complete the line, or delete it"
    elif dialect.delimiter in QUOTING_DELIMITERS:
        remedy = f"Put quotes around labels that contain {delimiter_name}"
    else:
        remedy = "Remove the extra cells"
    if not (dialect.header or schema.selection):
        remedy += f", or add the header {schema}, or {schema.selection_hint}"
    expected = f"{dialect.column_count} columns"
    if delimiter_name:
        expected += f" separated by {delimiter_name}"
    excerpt = text[:80].replace(CELL_DELIMITER, ", ")
    return InputError(f"{location}: expected {expected}, found {cell_count} in {excerpt!r}. {remedy}.")
