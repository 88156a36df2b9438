"""Conversion of JSON records to a `Table`."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.tables.column_schema import ColumnSchema
from kg_pipeline.io.tables.csv_tokenizer import CELL_DELIMITER, tokenize_sample
from kg_pipeline.io.tables.dialect import SAMPLE_LINES, detect_dialect
from kg_pipeline.io.tables.header_detection import resolve_keys
from kg_pipeline.io.tables.json_records import NumberedRecords
from kg_pipeline.io.tables.table import Table, batch_rows, build_nonblank_filter, convert_cell, validate_label


def read_records(location_prefix: str, records: NumberedRecords, schema: ColumnSchema) -> Table:
    """Read objects by their keys, or arrays by the rules of delimited tables.

    The last of `schema.roles` may hold an array, which gives one row for each of its values.

    Args:
        location_prefix: The start of a message, which a record's number follows.
        records: The records with their numbers. The first decides whether they are objects or arrays.
        schema: The columns to read.

    Returns:
        The table, without its blank rows.

    Raises:
        InputError: If the columns are not found or, during iteration, a record has another shape than the first.
    """
    sample = dict(islice(records, SAMPLE_LINES))
    if not sample:
        raise InputError(f"{location_prefix} 1: there are no records. Add objects with the keys {schema}.")
    records = chain(sample.items(), records)
    if isinstance(sample[min(sample)], dict):
        return _read_objects(location_prefix, sample, records, schema)
    return _read_arrays(location_prefix, sample, records, schema)


def convert_json_cell(location_prefix: str, line: int, role: str, cell: Any) -> str:
    """Convert a JSON scalar to a label.

    Args:
        location_prefix: The start of a message, which `line` follows.
        line: The record's number.
        role: What the value is, for messages.
        cell: The value.

    Returns:
        Its text, as from `convert_cell`.

    Raises:
        InputError: If it is not a scalar, or not valid Unicode.
    """
    if type(cell) is str:
        if not cell.isascii():  # an escape can encode a lone surrogate
            validate_label(f"{location_prefix} {line}", role, cell)
        return cell
    if isinstance(cell, dict | list | tuple | set):
        raise InputError(f"{location_prefix} {line}: the {role} is {cell!r:.80}. Give a string or a number.")
    return convert_cell(cell)


def to_sequence(value: Any) -> Sequence[Any]:
    """Treat a single value as an array of one.

    Args:
        value: Any value.

    Returns:
        `value` if it is a list or tuple, and otherwise `[value]`.
    """
    return value if isinstance(value, list | tuple) else [value]


def _read_objects(
    location_prefix: str, sample: dict[int, Any], records: NumberedRecords, schema: ColumnSchema
) -> Table:
    """Read `records` by the keys that occur in `sample`."""
    objects = [record for record in sample.values() if isinstance(record, dict)]
    keys = list(dict.fromkeys(chain.from_iterable(objects)))
    rows = [list(map(convert_cell, map(record.get, keys))) for record in objects]
    column_indices = resolve_keys(f"{location_prefix} {min(sample)}", list(map(str, keys)), rows, schema)
    selected_keys = [keys[index] for index in column_indices.values()]

    def select_cells() -> NumberedRecords:
        for line, record in records:
            if not isinstance(record, dict):
                raise InputError(
                    f"{location_prefix} {line}: expected an object like the first, found {record!r:.80}. Correct it."
                )
            yield line, [record.get(key) for key in selected_keys]

    return Table(location_prefix, _build_batches(location_prefix, select_cells(), list(column_indices), schema))


def _read_arrays(location_prefix: str, sample: dict[int, Any], records: NumberedRecords, schema: ColumnSchema) -> Table:
    """Read `records` by the dialect of `sample`."""
    texts = {line: CELL_DELIMITER.join(map(convert_cell, to_sequence(record))) for line, record in sample.items()}
    for line, text in texts.items():
        validate_label(f"{location_prefix} {line}", "row", text)
    lines = pl.DataFrame({"line": list(texts), "text": list(texts.values())})
    dialect = detect_dialect(location_prefix, lines, schema, CELL_DELIMITER)
    width = dialect.column_count
    if dialect.header_line:  # in an array, the header's empty last cells are columns and not padding
        width = len(tokenize_sample(lines, CELL_DELIMITER)[dialect.header_line])

    def select_cells() -> NumberedRecords:
        for line, record in records:
            if line < dialect.first_line or record == []:
                continue
            if not isinstance(record, list | tuple) or len(record) != width:
                raise InputError(
                    f"{location_prefix} {line}: expected an array of {width} values, found {record!r:.80}. "
                    f"Correct it, or {schema.selection_hint}."
                )
            yield line, [record[index] for index in dialect.column_indices.values()]

    has_header = dialect.header is not None
    batches = _build_batches(location_prefix, select_cells(), list(dialect.column_indices), schema)
    return Table(location_prefix, batches, has_header, is_order_assumed=not (has_header or schema.selection))


def _build_batches(
    location_prefix: str, records: NumberedRecords, roles: list[str], schema: ColumnSchema
) -> Iterator[pl.DataFrame]:
    """Convert records, each a list with one cell for each of `roles`, to the batches of a `Table`."""
    array_index = roles.index(schema.roles[-1])

    def flatten_records() -> Iterator[tuple[Any, ...]]:
        for line, cells in records:
            for value in to_sequence(cells[array_index]):
                cells[array_index] = value
                pairs = zip(roles, cells, strict=True)
                yield line, *[convert_json_cell(location_prefix, line, role, cell) for role, cell in pairs]

    dtypes = pl.Schema({"line": pl.UInt32} | dict.fromkeys(roles, pl.String))
    for batch in batch_rows(flatten_records(), dtypes):
        yield batch.with_columns(pl.col(roles).str.strip_chars()).filter(build_nonblank_filter())
