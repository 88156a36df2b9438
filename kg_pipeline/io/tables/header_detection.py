"""Deterministic rules for which row is a header, and which columns it names.

DuckDB's and Python's sniffers misread ordinary files. These rules raise an error where two readings are plausible.
"""

import logging
from collections.abc import Sequence

from embeddings.utils.errors import InputError
from kg_pipeline.io.tables.column_names import INDEX_COLUMN_NAMES, normalize_column_name
from kg_pipeline.io.tables.column_schema import ColumnSchema, Header
from kg_pipeline.io.tables.csv_tokenizer import RowSample, find_nonempty_indices

logger = logging.getLogger(__name__)


def find_header_candidate(sample: RowSample, schema: ColumnSchema) -> tuple[int, Header] | None:
    """Find the first row whose cells could name the columns.

    Args:
        sample: The first rows of the table.
        schema: The kind of table.

    Returns:
        The row's line number and its header, or None.
    """
    for line, cells in sample.items():
        header = schema.match_header(cells)
        if header and not _is_numeric_data(sample, line, header):
            return line, header
    return None


def confirm_header(location_prefix: str, sample: RowSample, line: int, header: Header, schema: ColumnSchema) -> bool:
    """Decide whether the result of `find_header_candidate` is a header.

    Args:
        location_prefix: The start of an error message, which a line number follows.
        sample: The first rows of the table.
        line: The candidate's line number.
        header: The candidate's columns.
        schema: The kind of table.

    Returns:
        True for a header, and False for data.

    Raises:
        InputError: If the row could be either, or a row above it could be data or a title.
    """
    cells = sample[line]
    cell_counts = {number: len(find_nonempty_indices(row)) for number, row in sample.items()}
    data_lines_above = [number for number in sample if number < line and cell_counts[number] >= cell_counts[line]]
    if header.is_certain and data_lines_above:
        raise InputError(
            f"{location_prefix} {data_lines_above[0]}: this could be data or a title, as line {line} looks like a "
            "header. Make the header the first line, and delete any title."
        )
    if header.is_certain or data_lines_above:
        return header.is_certain
    values = _collect_values([row for row in sample.values() if row != cells], header)
    row_kind = schema.classify_uncertain_header(cells, header, values)
    if row_kind == "ambiguous":
        raise InputError(
            f"{location_prefix} {line}: this could be a header or data, as its words or ids like them occur again "
            f"below. If it is a header, name the columns {schema}; if not, put that header above it. "
            f"Or {schema.selection_hint}."
        )
    return row_kind == "header"


def is_recognized_header(cells: Sequence[str], rows: Sequence[Sequence[str]], schema: ColumnSchema) -> bool:
    """Decide whether a table whose columns are selected by number starts with a header.

    Args:
        cells: The first row.
        rows: The sampled rows below it.
        schema: The kind of table.

    Returns:
        True if the row is certainly a header, or could be one and shares no value with `rows`.
    """
    header = schema.match_header(cells)
    if header is None:
        return False
    names = set(filter(None, cells))
    return header.is_certain or all(names.isdisjoint(row) for row in rows)


def resolve_header(
    location: str, cells: Sequence[str], rows: Sequence[Sequence[str]], header: Header, schema: ColumnSchema
) -> dict[str, int]:
    """Validate a header, and log which columns are read and which are ignored.

    Args:
        location: The file and line, for messages.
        cells: The header's cells.
        rows: The first rows below it.
        header: The columns according to the names alone.
        schema: The kind of table.

    Returns:
        The index of the column of each role.
    """
    column_indices = schema.resolve_columns(location, cells, rows, header.column_indices)
    if any(cells[index] != role for role, index in column_indices.items()):
        mapping = ", ".join(f"{cells[index]!r} as {role}" for role, index in column_indices.items())
        level = logging.INFO if header.is_certain else logging.WARNING
        logger.log(level, f"{location} is a header; reading {mapping}.")
    ignored_names = [cell for index, cell in enumerate(cells) if cell and index not in column_indices.values()]
    if ignored_names:
        ignores_data = any(normalize_column_name(name) not in INDEX_COLUMN_NAMES for name in ignored_names)
        should_warn = schema.warns_about_ignored_columns and ignores_data and not schema.selection
        names = ", ".join(f"{name!r:.80}" for name in ignored_names)
        message = f"{location}: ignoring the columns {names}. {schema.selection_option} selects others."
        logger.log(logging.WARNING if should_warn else logging.INFO, message)
    return column_indices


def resolve_keys(
    location: str, keys: Sequence[str], rows: Sequence[Sequence[str]], schema: ColumnSchema
) -> dict[str, int]:
    """Apply `resolve_header` to names that cannot be data.

    Args:
        location: The source, for messages.
        keys: The column names of a frame, or the keys of JSON objects.
        rows: The first rows.
        schema: The kind of table.

    Returns:
        The index in `keys` of each role.

    Raises:
        InputError: If `keys` lack a column that is needed.
    """
    if schema.selection:
        column_indices = schema.locate_selection(keys)
        header = None if column_indices is None else Header(column_indices, is_certain=True)
    else:
        header = schema.match_header(keys)
    if header is None:
        raise build_missing_column_error(location, keys, schema)
    return resolve_header(location, keys, rows, header, schema)


def build_missing_column_error(location: str, cells: Sequence[str], schema: ColumnSchema) -> InputError:
    """Build the error for a table that lacks a required or selected column.

    Args:
        location: The file and line.
        cells: The table's first row, or its keys.
        schema: The kind of table.

    Returns:
        The error, which lists `cells`.
    """
    cause = f"{location} has the columns {list(cells)!r:.300}"
    if not schema.selection:
        return InputError(f"{cause}. Name those to read {schema}, or {schema.selection_hint}.")
    requested = [column + 1 if isinstance(column, int) else column for column in schema.selection.values()]
    return InputError(f"{cause}, which do not include all of {requested}. Correct {schema.selection_option}.")


def _is_numeric_data(sample: RowSample, line: int, header: Header) -> bool:
    """Check for a row such as `0, 1, 2` that is the only row, or lies among other integers."""
    if not "".join(sample[line]).isdecimal():
        return False
    other_rows = [row for number, row in sample.items() if number != line]
    return not other_rows or any(map(str.isdecimal, _collect_values(other_rows, header)))


def _collect_values(rows: Sequence[Sequence[str]], header: Header) -> set[str]:
    """Return the distinct cells of `rows` in the columns that `header` reads."""
    values: set[str] = set()
    for row in rows:
        values.update(row[index] for index in header.column_indices.values() if index < len(row))
    return values
