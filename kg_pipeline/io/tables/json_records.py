"""Parsing of JSON, JSON Lines and printed Python tuples into records."""

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.tables.column_names import make_names_unique
from kg_pipeline.io.tables.column_schema import ColumnSchema
from kg_pipeline.io.tables.dialect import MAX_TITLE_LINES
from kg_pipeline.io.text_files import get_format_suffix, read_nonblank_lines, read_utf8

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
# The start of an object, a single bracket, or the start of an array or tuple. Their commas would be read as delimiters.
_RECORD_START = re.compile(
    rf"""(?:[\[(]\s*)*(?:\{{\s*{_STRING}\s*:[^\t]*|[\[{{]|[\[(]\s*(?:{_STRING}|-?\d+)\s*,[^\t]*[\])],?)"""
)
_OPENING_BRACKETS = ("[", "{", "(")
_MAX_LITERAL_CHARACTERS = 10_000_000  # Python's parser needs about 100 bytes for each

NumberedRecords = Iterator[tuple[int, Any]]


@dataclass(frozen=True)
class JsonFile:
    """A parsed file.

    Attributes:
        document: The file's value, if it is one document.
        lines: Each line's number and value, if it is JSON Lines.
    """

    document: Any = None
    lines: NumberedRecords | None = None


def is_json(file: InputFile, first_lines: list[str]) -> bool:
    """Check for JSON by a file's suffix, or else by its content.

    Args:
        file: A text file.
        first_lines: Its first non-blank lines.

    Returns:
        True if the suffix is one of `JSON_SUFFIXES`, or a record starts at the top, below at most a title.
    """
    if get_format_suffix(file) in JSON_SUFFIXES:
        return True
    return any(_RECORD_START.fullmatch(text.strip()) for text in first_lines[: MAX_TITLE_LINES + 1])


def read_json(file: InputFile) -> JsonFile:
    """Parse one document, or stream JSON Lines, which are recognized by a first line that is a complete value.

    Args:
        file: A file of JSON or Python literals.

    Returns:
        The document or the lines.

    Raises:
        InputError: If the file is empty or has a syntax error.
    """
    lines = _read_stripped_lines(file)
    first_line = next(lines, None)
    second_line = next(lines, None)
    if first_line is None:
        raise InputError(f"{file} is empty. It needs a JSON array or object.")
    if second_line and not _is_document_start(first_line[1], second_line[1]):
        return JsonFile(lines=_parse_lines(file, chain([first_line, second_line], lines)))
    text = read_utf8(file).decode()
    try:
        return JsonFile(document=_parse_value(text))
    except ValueError as error:
        raise InputError(
            f"{file} cannot be read as JSON ({error}). Correct it, or write one object per line."
        ) from error


def extract_records(file: InputFile, document: Any, schema: ColumnSchema) -> list[Any]:
    """Find the rows of a document.

    Args:
        file: The document's file, for messages.
        document: An array of rows, one row, an object with one array of rows, or a frame as pandas writes it.
        schema: The kind of table.

    Returns:
        The rows, as objects or arrays.

    Raises:
        InputError: If the document is a scalar, has several arrays of rows, or has columns of different lengths.
    """
    if isinstance(document, list | tuple):
        is_single_row = bool(document) and not _is_record(document[0])
        return [document] if is_single_row else list(document)
    if not isinstance(document, dict):
        raise InputError(f"{file} holds {document!r:.80}. Give an array of objects with the keys {schema}.")
    if isinstance(document.get("columns"), list) and _is_record_array(document.get("data")):  # pandas' orient="split"
        keys = make_names_unique(document["columns"])
        return [dict(zip(keys, row, strict=False)) for row in document["data"]]
    keys = [str(key) for key in document]
    header = schema.match_header(keys)
    has_only_objects = all(isinstance(value, dict) for value in document.values())
    are_keys_row_numbers = has_only_objects and "".join(keys).isdecimal()
    if header and (header.is_certain or not are_keys_row_numbers):
        return _transpose_columns(file, document)
    array_keys = [key for key, value in document.items() if _is_record_array(value)]
    if len(array_keys) > 1:
        raise InputError(f"{file} holds several arrays of rows: {array_keys!r:.200}. Save each as a separate file.")
    if array_keys:
        return document[array_keys[0]]
    if has_only_objects:  # pandas' orient="index"
        return list(document.values())
    return [document]


def _read_stripped_lines(file: InputFile) -> Iterator[tuple[int, str]]:
    for block in read_nonblank_lines(file):
        yield from block.with_columns(block["text"].str.strip_chars()).iter_rows()


def _is_document_start(first_text: str, second_text: str) -> bool:
    """Check whether the first line opens a value that continues on the second."""
    try:
        _parse_value(first_text)
    except ValueError:
        is_invalid_record = first_text.startswith("{") and second_text.startswith("{")
        return first_text.startswith(_OPENING_BRACKETS) and not is_invalid_record
    return False


def _parse_value(text: str) -> Any:
    """Parse JSON, or else a Python literal such as `('a', 'b')`. If both fail, raise the JSON parser's `ValueError`."""
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError as json_error:
        if len(text) > _MAX_LITERAL_CHARACTERS or not text.lstrip().startswith(_OPENING_BRACKETS):
            raise
        try:
            return ast.literal_eval(text.strip().removesuffix(","))
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise json_error from None


def _parse_lines(file: InputFile, lines: Iterator[tuple[int, str]]) -> NumberedRecords:
    for line, text in lines:
        try:
            yield line, _parse_value(text)
        except ValueError as error:
            raise InputError(
                f"{file}, line {line}: not JSON ({error}). Write one complete object per line, "
                "or rename the file to .csv if it is a table."
            ) from error


def _is_record(value: Any) -> bool:
    return isinstance(value, dict | list | tuple)


def _is_record_array(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_record, value))


def _transpose_columns(file: InputFile, document: dict[str, Any]) -> list[Any]:
    """Convert an object of columns to rows. An object with a scalar value is a single row."""
    if not all(map(_is_record, document.values())):
        return [document]
    columns = {key: cells if isinstance(cells, dict) else dict(enumerate(cells)) for key, cells in document.items()}
    row_indices = next(iter(columns.values())).keys()
    if any(cells.keys() != row_indices for cells in columns.values()):
        raise InputError(
            f"{file}: the columns {list(document)!r:.200} differ in length. Give each a cell for each row."
        )
    rows = []
    for index in row_indices:
        rows.append({key: cells[index] for key, cells in columns.items()})
    return rows
