"""Detection of a delimited table's dialect: its delimiter, its header, and the title lines above it."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.tables.column_names import QUESTION_MARKS
from kg_pipeline.io.tables.column_schema import ColumnSchema, Header
from kg_pipeline.io.tables.csv_tokenizer import DELIMITER_NAMES, RowSample, find_nonempty_indices, tokenize_sample
from kg_pipeline.io.tables.header_detection import (
    build_missing_column_error,
    confirm_header,
    find_header_candidate,
    is_recognized_header,
    resolve_header,
)

logger = logging.getLogger(__name__)

SAMPLE_LINES = 100  # the dialect is detected from these
MAX_TITLE_LINES = 3  # if no header marks their end
_MAX_SAMPLE_LINE_CHARACTERS = 50_000  # so that a huge line is rejected quickly
_CLOSING_BRACKETS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_DELIMITER_DECLARATION = re.compile(r'(?i) *"?sep=([\t,;|])"?[\s,;|]*')  # Excel's `sep=;`
_ALIGNMENT_TAB = r"\S\s*[,;|] *\t|\t *[,;|]"  # a tab beside another delimiter


@dataclass(frozen=True)
class TableDialect:
    """The layout of a delimited table.

    Attributes:
        delimiter: The character between cells.
        column_indices: The index of the column of each role.
        column_count: The number of cells in a row, without empty cells at its end.
        first_line: The line number at which the data start.
        optional_column_count: The number of last columns that a row may omit.
        header: The header's cells, if there is one.
        header_line: The header's line number, if there is one.
    """

    delimiter: str
    column_indices: dict[str, int]
    column_count: int
    first_line: int
    optional_column_count: int = 0
    header: list[str] | None = None
    header_line: int | None = None


class _DelimiterScore(NamedTuple):
    """The evidence for a delimiter, strongest first. Scores compare lexicographically."""

    is_tab_in_most_rows: bool  # cells often contain the other delimiters, but hardly ever a tab
    has_header: bool
    ends_sentences: bool
    expected_width_count: int
    split_row_count: int
    is_semicolon_among_prose_commas: bool


def detect_dialect(
    location_prefix: str, lines: pl.DataFrame, schema: ColumnSchema, delimiter: str | None = None
) -> TableDialect:
    """Detect a table's dialect from its first `SAMPLE_LINES` lines.

    Args:
        location_prefix: The start of an error message, which a line number follows.
        lines: The first line block, which is not empty.
        schema: The columns to find.
        delimiter: The character between cells. None detects it.

    Returns:
        The dialect.

    Raises:
        InputError: If the columns are not found, or two readings are equally plausible.
    """
    delimiter, sample = _detect_delimiter(location_prefix, lines, schema, delimiter)
    candidate = find_header_candidate(sample, schema)
    if schema.selection and not (candidate and schema.has_named_selection):
        dialect = _build_selected_dialect(location_prefix, delimiter, sample, schema)
    elif candidate and (schema.selection or confirm_header(location_prefix, sample, *candidate, schema)):
        dialect = _build_header_dialect(location_prefix, delimiter, sample, *candidate, schema)
    else:
        dialect = _build_headerless_dialect(location_prefix, delimiter, sample, schema)
    warn_about_skipped_title(location_prefix, sample, dialect.header_line or dialect.first_line)
    return dialect


def tokenize_by_delimiter(lines: pl.DataFrame, delimiter: str | None = None) -> dict[str, RowSample]:
    """Split the first `SAMPLE_LINES` lines of a table by each candidate delimiter.

    Args:
        lines: The first line block, which is not empty.
        delimiter: The only candidate, if it is known. Excel's `sep=;` line also leaves only one.

    Returns:
        The rows for each candidate.
    """
    lines = lines.head(SAMPLE_LINES).with_columns(pl.col("text").str.head(_MAX_SAMPLE_LINE_CHARACTERS))
    if delimiter:
        return {delimiter: tokenize_sample(lines, delimiter)}
    if declaration := _DELIMITER_DECLARATION.fullmatch(lines["text"][0]):
        return {declaration[1]: tokenize_sample(lines[1:], declaration[1])}
    candidates = list(DELIMITER_NAMES)
    if lines["text"].str.contains(_ALIGNMENT_TAB).all():
        candidates.remove("\t")
    return {candidate: tokenize_sample(lines, candidate) for candidate in candidates}


def is_title(cells: list[str]) -> bool:
    """Check whether a row could be a title above the table.

    Args:
        cells: Stripped cells, of which at least one is not empty.

    Returns:
        True for a single non-empty cell that is not a row count, a question or the start of a quoted cell.
    """
    text, *other_cells = filter(None, cells)
    has_unclosed_quote = text.count('"') % 2 == 1
    return not (other_cells or text.isdecimal() or text.endswith(QUESTION_MARKS) or has_unclosed_quote)


def warn_about_skipped_title(location_prefix: str, sample: RowSample, first_line: int) -> None:
    """Log a warning if any row lies above the table.

    Args:
        location_prefix: The start of the message, which a line number follows.
        sample: The first rows of the file.
        first_line: The line number of the first row that is read.
    """
    line = min(sample)
    if line < first_line:
        title = ", ".join(filter(None, sample[line]))
        logger.warning(f"{location_prefix} {line}: skipped the title {title[:80]!r}, and read from line {first_line}.")


def _build_header_dialect(
    location_prefix: str, delimiter: str, sample: RowSample, line: int, header: Header, schema: ColumnSchema
) -> TableDialect:
    """Build the dialect of a table whose `header` is at `line`."""
    cells = sample[line]
    rows = [row for number, row in sample.items() if number > line and row != cells]
    column_indices = resolve_header(f"{location_prefix} {line}", cells, rows, header, schema)
    first_line = line + 1
    if delimiter == "|" and first_line in sample and set("".join(sample[first_line])) <= set("-:"):
        first_line += 1  # Markdown's delimiter row
    column_count = max(find_nonempty_indices(cells)[-1], *column_indices.values()) + 1
    optional_indices = {column_indices.get(role) for role in schema.optional_aliases}
    optional_count = 0
    while column_count - optional_count - 1 in optional_indices:
        optional_count += 1
    return TableDialect(delimiter, column_indices, column_count, first_line, optional_count, cells, line)


def _build_selected_dialect(
    location_prefix: str, delimiter: str, sample: RowSample, schema: ColumnSchema
) -> TableDialect:
    """Build the dialect for columns that are selected by number. Only a header of known names is skipped."""
    line, rows = _skip_titles(sample)
    cells = rows[0]
    column_indices = schema.locate_selection(cells)
    if column_indices is None:
        raise build_missing_column_error(f"{location_prefix} {line}", cells, schema)
    if is_recognized_header(cells, rows[1:], schema):
        header = Header(column_indices, is_certain=True)
        return _build_header_dialect(location_prefix, delimiter, sample, line, header, schema)
    padding_count = len(cells) - find_nonempty_indices(cells)[-1] - 1
    return TableDialect(delimiter, column_indices, len(cells), line, optional_column_count=padding_count)


def _build_headerless_dialect(
    location_prefix: str, delimiter: str, sample: RowSample, schema: ColumnSchema
) -> TableDialect:
    """Build the dialect of a table whose columns are in the order of `schema.roles`."""
    line, rows = _skip_titles(sample)
    if missing_roles := schema.find_missing_roles(rows[0]):
        raise InputError(
            f"{location_prefix} {line}: this looks like a header, but no column is the "
            f"{' or the '.join(missing_roles)}. Name the columns {schema}, or {schema.selection_hint}."
        )
    if all(map(_is_bracketed, rows)):
        raise InputError(
            f"{location_prefix} {line}: every row is in brackets, which would become part of the labels. "
            f"Remove them, or put each label in quotes. To keep them, {schema.selection_hint}."
        )
    first_index = min(find_nonempty_indices(row)[0] for row in rows)  # a spreadsheet's first columns may be empty
    column_indices = {role: index for index, role in enumerate(schema.roles, first_index)}
    return TableDialect(delimiter, column_indices, first_index + len(column_indices), line)


def _skip_titles(sample: RowSample) -> tuple[int, list[list[str]]]:
    """Return the line number of the first row below any titles, and the rows from there on."""
    rows = list(sample.values())
    title_count = len(list(takewhile(is_title, rows)))
    if title_count > MAX_TITLE_LINES or title_count == len(rows):
        title_count = 0
    return list(sample)[title_count], rows[title_count:]


def _is_bracketed(cells: list[str]) -> bool:
    """Check whether a bracket opens in the first cell and closes in the last, as in `(a, b, c)`."""
    first_cell, *other_cells = filter(None, cells)
    bracket = _CLOSING_BRACKETS.get(first_cell[0])
    return bool(bracket and other_cells and bracket not in first_cell and bracket in other_cells[-1])


def _detect_delimiter(
    location_prefix: str, lines: pl.DataFrame, schema: ColumnSchema, known_delimiter: str | None
) -> tuple[str, RowSample]:
    """Return the delimiter with the best score, and the first rows as it splits them."""
    location = f"{location_prefix} {lines['line'][0]}"
    samples = tokenize_by_delimiter(lines, known_delimiter)
    if not any(samples.values()):
        raise InputError(f"{location}: there are no cells. Add rows of {schema}.")
    space_sample = samples.pop(" ", None)
    if space_sample and _is_space_delimited(space_sample, samples.values(), schema):
        return " ", space_sample
    are_commas_prose = not lines["text"].head(SAMPLE_LINES).str.contains(r",\S|; ").any()
    scores = {
        delimiter: _score_delimiter(delimiter, sample, schema, are_commas_prose)
        for delimiter, sample in samples.items()
    }
    best_score = max(scores.values())
    if not any(best_score):
        if known_delimiter:
            raise InputError(f"{location}: found 1 column. Put {schema} in separate cells.")
        raise InputError(f"{location}: found 1 column. Separate {schema} by tabs, commas, semicolons or pipes.")
    best_delimiter, *tied_delimiters = [delimiter for delimiter, score in scores.items() if score == best_score]
    if tied_delimiters:
        raise InputError(
            f"{location}: either {DELIMITER_NAMES[best_delimiter]} or {DELIMITER_NAMES[tied_delimiters[0]]} could "
            f"separate the columns. Add a header: {schema}."
        )
    return best_delimiter, samples[best_delimiter]


def _score_delimiter(
    delimiter: str, sample: RowSample, schema: ColumnSchema, are_commas_prose: bool
) -> _DelimiterScore:
    rows = [list(filter(None, cells)) for cells in sample.values()]
    split_rows = [row for row in rows if len(row) > 1]
    sentence_end_count = sum(map(_has_inner_sentence_end, split_rows))
    return _DelimiterScore(
        is_tab_in_most_rows=delimiter == "\t" and len(split_rows) > len(rows) / 2,
        has_header=find_header_candidate(sample, schema) is not None,
        ends_sentences=schema.has_sentences and sentence_end_count > len(rows) / 2,
        expected_width_count=sum(_has_expected_width(row, schema) for row in rows),
        split_row_count=len(split_rows),
        is_semicolon_among_prose_commas=delimiter == ";" and are_commas_prose and bool(split_rows),
    )


def _has_inner_sentence_end(cells: list[str]) -> bool:
    """Check whether a cell other than the last ends with a question mark."""
    return any(cell.endswith(QUESTION_MARKS) for cell in cells[:-1])


def _has_expected_width(cells: list[str], schema: ColumnSchema) -> bool:
    if schema.selection and not schema.has_named_selection:
        return schema.locate_selection(cells) is not None
    return len(cells) == len(schema.roles)


def _is_space_delimited(sample: RowSample, other_samples: Iterable[RowSample], schema: ColumnSchema) -> bool:
    """Accept spaces only if no other delimiter splits most rows, as cells often contain spaces."""
    if schema.has_sentences:
        return False
    for other_sample in other_samples:
        split_row_count = sum(len(find_nonempty_indices(cells)) > 1 for cells in other_sample.values())
        if split_row_count > len(other_sample) / 2:
            return False
    candidate = find_header_candidate(sample, schema)
    if candidate and candidate[1].is_certain:
        return True
    return sum(_has_expected_width(cells, schema) for cells in sample.values()) > len(sample) / 2
