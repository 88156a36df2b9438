"""Format detection for question files."""

from collections.abc import Iterable, Iterator
from itertools import chain

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.tables.column_selection import select_columns
from kg_pipeline.io.tables.csv_tokenizer import CELL_DELIMITER
from kg_pipeline.io.tables.delimited import read_delimited
from kg_pipeline.io.tables.dialect import tokenize_by_delimiter
from kg_pipeline.io.tables.frames import is_parquet, scan_parquet
from kg_pipeline.io.tables.json_records import extract_records, is_json, read_json
from kg_pipeline.io.tables.quoting import read_table_lines
from kg_pipeline.io.tables.workbooks import WORKBOOK_SUFFIXES, read_worksheet
from kg_pipeline.io.text_files import DECOMPRESSORS, get_format_suffix, read_text
from kg_pipeline.questions.question import Question
from kg_pipeline.questions.readers.published_formats import detect_line_format, match_rows, parse_webqsp
from kg_pipeline.questions.readers.records import QUESTION_COLUMNS, convert_records, convert_table

_FORMAT_DETECTION_LINES = 20


def read_question_file(file: InputFile, merge_answers: bool) -> tuple[Iterable[Question], bool]:
    """Detect the format of a question file and parse it.

    Args:
        file: A table, a workbook, a Parquet or JSON file, or a file of a published question set.
        merge_answers: Whether rows that give one question different answers become one question.

    Returns:
        The questions, which may be parsed lazily, and whether the format is split in file order.

    Raises:
        InputError: If the file is empty or malformed.
    """
    if is_parquet(file):
        return _read_parquet(file, merge_answers), False
    is_workbook = get_format_suffix(file) in WORKBOOK_SUFFIXES
    schema = select_columns(QUESTION_COLUMNS, file.columns)
    blocks = iter([read_worksheet(file, schema)]) if is_workbook else _read_text_blocks(file)
    first_block = next(blocks, None)
    if first_block is None:
        raise InputError(f"{file} is empty. It needs lines of {QUESTION_COLUMNS}.")
    blocks = chain([first_block], blocks)
    first_lines = first_block.head(_FORMAT_DETECTION_LINES)
    if not is_workbook and is_json(file, first_lines["text"].to_list()):
        return _read_json(file, merge_answers), False

    known_delimiter = CELL_DELIMITER if is_workbook else None
    if file.columns is None:
        for delimiter, sample in tokenize_by_delimiter(first_lines, known_delimiter).items():
            if delimiter != " " and (line_format := detect_line_format(sample)):
                rows = match_rows(line_format.pattern, file.path, blocks, delimiter, sample)
                return line_format.parse_rows(file.path, rows), line_format.is_split_in_file_order
    location_prefix = f"{file}, {'row' if is_workbook else 'line'}"
    table = read_delimited(location_prefix, blocks, schema, known_delimiter)
    return convert_table(table, file.path.name, merge_answers), False


def _read_text_blocks(file: InputFile) -> Iterator[pl.DataFrame]:
    if file.path.suffix.lower() in DECOMPRESSORS:
        # A parsed question takes far more memory than its text, so enforce the decompression limit before parsing.
        for _ in read_text(file):
            pass
    return read_table_lines(file)


def _read_parquet(file: InputFile, merge_answers: bool) -> list[Question]:
    try:
        rows = scan_parquet(file.path).collect().iter_rows(named=True)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{file} cannot be read ({str(error).splitlines()[0]}). Restore it from a copy.") from error
    return convert_records(enumerate(rows, 1), file.path.name, file.columns, merge_answers)


def _read_json(file: InputFile, merge_answers: bool) -> Iterable[Question]:
    parsed = read_json(file)
    if isinstance(parsed.document, dict) and "Questions" in parsed.document:
        return parse_webqsp(file.path, parsed.document["Questions"])
    schema = select_columns(QUESTION_COLUMNS, file.columns)
    records = parsed.lines or enumerate(extract_records(file, parsed.document, schema), 1)
    return convert_records(records, file.path.name, file.columns, merge_answers)
