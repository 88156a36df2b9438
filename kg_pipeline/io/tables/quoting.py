"""Removal of quotes from the tab-separated files in which they are syntax. In most, they are part of the cell."""

from collections.abc import Generator
from itertools import chain

import polars as pl

from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.tables.dialect import SAMPLE_LINES
from kg_pipeline.io.text_files import detect_file_encoding, read_nonblank_lines

_QUOTED_CELL = r'"(?:[^"\t]|"")*"'
_QUOTED_OR_NUMERIC_CELL = rf"(?:{_QUOTED_CELL}|[-+.\de]*)"
_QUOTED_ROW = rf"^{_QUOTED_OR_NUMERIC_CELL}(?:\t{_QUOTED_OR_NUMERIC_CELL})+$"
_EXCEL_ENCODINGS = ("utf-16", "cp1252")  # of "Unicode Text" and "Text (Tab delimited)"


def read_table_lines(file: InputFile) -> Generator[pl.DataFrame]:
    """Read a table's lines, without the quotes that R or Excel put in a tab-separated file.

    R quotes all text. Excel quotes the cells that have a comma, semicolon or quote.

    Args:
        file: A text file.

    Yields:
        Line blocks, as from `read_nonblank_lines`.
    """
    blocks = read_nonblank_lines(file)
    first_block = next(blocks, None)
    if first_block is None:
        return
    sample = first_block["text"].head(SAMPLE_LINES)
    is_all_quoted = sample.str.contains(_QUOTED_ROW).all() and sample.str.contains('"', literal=True).any()
    is_excel_text = detect_file_encoding(file) in _EXCEL_ENCODINGS and sample.str.contains("\t", literal=True).any()
    for block in chain([first_block], blocks):
        yield _unquote_cells(block) if is_all_quoted or is_excel_text else block


def _unquote_cells(block: pl.DataFrame) -> pl.DataFrame:
    cell = pl.element()
    content = cell.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
    unquoted_cell = pl.when(cell.str.contains(f"^{_QUOTED_CELL}$")).then(content).otherwise(cell)
    return block.with_columns(pl.col("text").str.split("\t").list.eval(unquoted_cell).list.join("\t"))
