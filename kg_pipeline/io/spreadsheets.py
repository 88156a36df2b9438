"""Tables that users may open in a spreadsheet. Polars does the CSV quoting; this module prevents formula injection."""

from pathlib import Path

import polars as pl

from kg_pipeline.io.output_paths import load_prefix

TABLE_SUFFIXES = (".jsonl", ".csv", ".tsv")
_FORMULA_PREFIX = r"\s*[=+\-@]"
_JOIN_LISTS = pl.col(pl.List(pl.String)).list.join("|")


def encode_csv(table: pl.DataFrame, separator: str = ",", include_header: bool = True) -> bytes:
    """Serialize a table as CSV in which no text cell is evaluated as a formula.

    Args:
        table: The table. Lists of strings are joined by `|`.
        separator: The field delimiter.
        include_header: Whether to start with the column names and a byte-order mark, without which Excel misreads
            non-ASCII characters.

    Returns:
        UTF-8 text, with `'` before each cell that starts like a formula.
    """
    table = table.with_columns(_JOIN_LISTS)
    table = table.with_columns(pl.col(pl.String).str.replace(f"^{_FORMULA_PREFIX}", "'$0"))
    return table.write_csv(separator=separator, include_header=include_header, include_bom=include_header).encode()


def encode_table(table: pl.DataFrame, suffix: str, include_header: bool = True) -> bytes:
    """Serialize a table in the format of a file suffix.

    Args:
        table: The table.
        suffix: One of `TABLE_SUFFIXES`.
        include_header: As in `encode_csv`. JSON Lines has no header.

    Returns:
        The file's content.
    """
    if suffix == ".jsonl":
        return table.write_ndjson().encode()
    return encode_csv(table, _get_separator(suffix), include_header)


def unescape_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Undo the formula escaping of `encode_csv`.

    Args:
        table: A table that was read from a CSV file.

    Returns:
        The table without the `'` before cells that start like a formula.
    """
    return table.with_columns(pl.col(pl.String).str.replace(f"^'({_FORMULA_PREFIX})", "$1"))


def is_unedited_table(path: Path, schema: pl.Schema) -> bool:
    """Check whether a file is exactly what `encode_table` writes.

    Args:
        path: An existing file with one of `TABLE_SUFFIXES`.
        schema: The schema of the table that would have been written.

    Returns:
        False for a foreign file, and once a column or a note has been added or a spreadsheet has saved it.
    """
    suffix = path.suffix.lower()
    first_json_key = f'{{"{schema.names()[0]}":'.encode()
    expected_prefix = first_json_key if suffix == ".jsonl" else encode_table(schema.to_frame(), suffix)
    if load_prefix(path, len(expected_prefix)) != expected_prefix:
        return False
    content = path.read_bytes()
    try:
        if suffix == ".jsonl":
            table = pl.read_ndjson(content, schema=schema)
        else:
            csv_schema = schema.to_frame().with_columns(_JOIN_LISTS).schema
            table = pl.read_csv(content, separator=_get_separator(suffix), schema=csv_schema)
    except pl.exceptions.PolarsError:
        return False
    return encode_table(table, suffix) == content


def _get_separator(suffix: str) -> str:
    return "\t" if suffix == ".tsv" else ","
