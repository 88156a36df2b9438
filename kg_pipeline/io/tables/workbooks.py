"""Conversion of Excel worksheets to line blocks, so that the rules of delimited tables apply to them."""

import io
import logging
import re
import zipfile
from collections.abc import Mapping

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.tables.column_schema import ColumnSchema
from kg_pipeline.io.tables.csv_tokenizer import CELL_DELIMITER, tokenize_sample
from kg_pipeline.io.tables.dialect import SAMPLE_LINES
from kg_pipeline.io.tables.frames import wrap_polars_errors
from kg_pipeline.io.text_files import open_binary, validate_expansion

logger = logging.getLogger(__name__)

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
MAX_WORKSHEET_CELLS = 100_000_000  # the parser allocates the whole used range, empty cells included

_BLOCK_BYTES = 1 << 22
_DIMENSION = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d+)"')
_DIMENSION_SEARCH_BYTES = 4096
_COLUMN_LETTER_COUNT = 26


def read_worksheet(file: InputFile, schema: ColumnSchema) -> pl.DataFrame:
    """Read one worksheet of a workbook.

    Args:
        file: The workbook. Its `worksheet` selects among several.
        schema: The kind of table. Without a selection, the only worksheet with such a header is read.

    Returns:
        A line block of the non-empty rows, whose cells are joined by `CELL_DELIMITER`.

    Raises:
        InputError: If the workbook is corrupt, empty or too large, or not exactly one worksheet matches.
    """
    worksheets = {name: _join_cells(frame) for name, frame in _read_workbook(file).items() if frame.width}
    worksheets = {name: lines for name, lines in worksheets.items() if len(lines)}
    if not worksheets:
        raise InputError(f"{file} is empty. It needs rows of {schema}.")
    if len(worksheets) == 1:
        return next(iter(worksheets.values()))
    name = _select_worksheet(file, worksheets, schema)
    logger.info(f"{file}: reading the worksheet {name!r} of {list(worksheets)}. --worksheet selects another.")
    return worksheets[name]


def _read_workbook(file: InputFile) -> dict[str, pl.DataFrame]:
    """Return the cells of each worksheet."""
    from fastexcel import FastExcelError  # other formats do not need this import

    with open_binary(file.path) as (stream, _):
        content = io.BytesIO()
        while block := stream.read(_BLOCK_BYTES):
            content.write(block)
            validate_expansion(file, content.tell(), file.path.stat().st_size)
        if not zipfile.is_zipfile(content):
            raise InputError(
                f"{file} is not an Excel workbook, or is truncated or has a password. Save it again as .xlsx or CSV."
            )
        _validate_size(file, zipfile.ZipFile(content))
    with wrap_polars_errors(file, "Save it again as .xlsx or CSV", FastExcelError):
        return pl.read_excel(
            content.getvalue(),
            sheet_id=0,  # all worksheets
            has_header=False,
            infer_schema_length=0,  # every cell as text, so that 007 stays 007
            drop_empty_rows=False,
            drop_empty_cols=False,
            raise_if_empty=False,
            read_options={"skip_rows": 0},  # keeps the row numbers
        )


def _validate_size(file: InputFile, archive: zipfile.ZipFile) -> None:
    """Raise if the workbook expands past the limit, or a worksheet declares more than `MAX_WORKSHEET_CELLS`."""
    validate_expansion(file, sum(member.file_size for member in archive.infolist()), file.path.stat().st_size)
    for member in archive.infolist():
        with archive.open(member) as stream:
            dimension = _DIMENSION.search(stream.read(_DIMENSION_SEARCH_BYTES))
        if dimension is None:
            continue
        last_column, last_row = dimension.groups()
        column_count = 0
        for letter in last_column:
            column_count = _COLUMN_LETTER_COUNT * column_count + letter - ord("A") + 1
        if column_count * int(last_row) > MAX_WORKSHEET_CELLS:
            raise InputError(
                f"{file} has a worksheet that extends to {(last_column + last_row).decode()}, past the "
                f"limit of {MAX_WORKSHEET_CELLS:,} cells. Delete the rows and columns beyond the table."
            )


def _join_cells(frame: pl.DataFrame) -> pl.DataFrame:
    """Convert a worksheet to a line block of its non-empty rows."""
    # Excel stores a date as a time at midnight.
    cells = pl.all().cast(pl.String).fill_null("").str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    # A line break is read as a space, as it is inside CSV quotes.
    text = pl.concat_str(cells, separator=CELL_DELIMITER).str.replace_all(r"\s*[\r\n]\s*", " ")
    lines = frame.select(text=text).with_row_index("line", 1)
    return lines.filter(pl.col("text").str.contains(r"[^\s\x00]"))


def _select_worksheet(file: InputFile, worksheets: Mapping[str, pl.DataFrame], schema: ColumnSchema) -> str:
    """Return the name of the worksheet that the user selected, or else of the only one with a header of `schema`."""
    if file.worksheet is None:
        matches = [name for name, lines in worksheets.items() if _has_certain_header(lines, schema)]
        cause = f"and {len(matches)} of them have the header {schema}"
    else:
        matches = [name for name in worksheets if name.casefold() == file.worksheet.casefold()]
        cause = f"but not {file.worksheet!r}"
    if len(matches) != 1:
        raise InputError(
            f"{file} has the worksheets {list(worksheets)}, {cause}. "
            "Select one with --worksheet (worksheet= in Python)."
        )
    return matches[0]


def _has_certain_header(lines: pl.DataFrame, schema: ColumnSchema) -> bool:
    headers = map(schema.match_header, tokenize_sample(lines.head(SAMPLE_LINES), CELL_DELIMITER).values())
    return any(header and header.is_certain for header in headers)
