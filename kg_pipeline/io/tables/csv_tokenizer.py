"""Splitting of lines into cells, with CSV quoting."""

import csv
from collections.abc import Generator, Iterable, Sequence
from itertools import chain

import polars as pl

DELIMITER_NAMES = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "pipes", " ": "spaces"}
CELL_DELIMITER = "\0"  # for cells that are already split, as it occurs in no text file
QUOTING_DELIMITERS = (",", ";", " ")  # with tabs and pipes, a quote is part of the cell
MAX_ROW_LINES = 1_000

RowSample = dict[int, list[str]]  # cells by line number


def tokenize_blocks(blocks: Iterable[pl.DataFrame], delimiter: str) -> Generator[pl.DataFrame]:
    """Split the lines of a table into cells. A line break inside quotes is read as a space.

    Args:
        blocks: Line blocks, as from `read_lines`.
        delimiter: The character between cells.

    Yields:
        Frames of `line`, `text` and `cells`, which is a list of strings, or null if a quote is not closed.
    """
    pending_rows = None  # from an unclosed quote onwards, which the next block may close
    for block in blocks:
        lines = block if pending_rows is None else pl.concat([pending_rows.drop("cells"), block])
        rows = _tokenize_block(lines, delimiter)
        unclosed_indices = rows["cells"].is_null().arg_true()
        pending_rows = None
        if len(unclosed_indices) and len(rows) - unclosed_indices[0] < MAX_ROW_LINES:
            pending_rows = rows[unclosed_indices[0] :]
            rows = rows[: unclosed_indices[0]]
        yield rows
    if pending_rows is not None:
        yield pending_rows


def tokenize_sample(lines: pl.DataFrame, delimiter: str) -> RowSample:
    """Split a few lines into stripped cells. A line with an unclosed quote is split at every delimiter.

    Args:
        lines: A line block.
        delimiter: The character between cells.

    Returns:
        The rows that have a non-empty cell.
    """
    sample = {}
    for line, text, cells in _tokenize_block(lines, delimiter).iter_rows():
        stripped_cells = [cell.strip() for cell in cells or text.split(delimiter)]
        if any(stripped_cells):
            sample[line] = stripped_cells
    return sample


def find_nonempty_indices(cells: Sequence[str]) -> list[int]:
    """Find the cells of a row that are not padding.

    Args:
        cells: Stripped cells.

    Returns:
        The indices of the non-empty ones, in ascending order.
    """
    return [index for index, cell in enumerate(cells) if cell]


def _tokenize_block(lines: pl.DataFrame, delimiter: str) -> pl.DataFrame:
    """Add `cells` to a line block, and join the lines of each row that spans several."""
    rows = lines.with_columns(cells=_split_cells(lines["text"], delimiter))
    if not rows["cells"].has_nulls():
        return rows
    texts = lines["text"].to_list()
    end = 0
    for start in rows["cells"].is_null().arg_true():
        if start < end:
            continue
        line_count = _count_row_lines(texts, start, delimiter)
        if line_count == 0:
            break
        end = start + line_count
        texts[start] = " ".join(map(str.strip, texts[start:end]))
        texts[start + 1 : end] = [None] * (line_count - 1)
    lines = lines.with_columns(text=pl.Series(texts, dtype=pl.String)).drop_nulls()
    return lines.with_columns(cells=_split_cells(lines["text"], delimiter))


def _split_cells(texts: pl.Series, delimiter: str) -> pl.Series:
    """Return the cells of each line, or null if it has an unclosed quote."""
    if delimiter not in QUOTING_DELIMITERS:
        return texts.str.split(delimiter)
    has_quote = texts.str.contains('"', literal=True)
    if delimiter == " ":  # consecutive spaces align columns, and enclose no empty cell
        texts = texts.str.strip_chars()
        texts = texts.zip_with(has_quote, texts.str.replace_all(" {2,}", " "))

    # polars' CSV parser lets an unclosed quote consume the rows below it, and fails on `a, "b"`.
    def unquote_line(text: str) -> str | None:
        cells, _ = _parse_first_row([text + "\n"], delimiter)
        return CELL_DELIMITER.join(cells) if cells else None

    quoted_indices = has_quote.arg_true()
    unquoted_texts = pl.Series([unquote_line(text) for text in texts[quoted_indices].to_list()], dtype=pl.String)
    texts = texts.str.replace_all(delimiter, CELL_DELIMITER, literal=True)
    return texts.scatter(quoted_indices, unquoted_texts).str.split(CELL_DELIMITER)


def _count_row_lines(texts: list[str], start: int, delimiter: str) -> int:
    """Count the lines of the row at `start`. Return 0 if it has no end, or may be whole rows between stray quotes."""
    indices = range(start, min(start + MAX_ROW_LINES, len(texts)))
    cells, line_count = _parse_first_row((texts[index] + "\n" for index in indices), delimiter)
    if not cells:
        return 0
    full_width_lines = [text for text in texts[start : start + line_count] if text.count(delimiter) >= len(cells) - 1]
    if len(full_width_lines) == line_count or any('"' not in text for text in full_width_lines):
        return 0
    return line_count


def _parse_first_row(lines: Iterable[str], delimiter: str) -> tuple[list[str], int]:
    """Return the first row's cells, or none if a quote is not closed, and the number of its lines."""
    sentinel = "\0"  # no text contains it, and only an unclosed quote reads on into it
    reader = csv.reader(chain(lines, [sentinel]), delimiter=delimiter, skipinitialspace=True)
    try:
        cells = next(reader)
    except csv.Error:
        return [], 0
    if cells[-1].endswith(sentinel):
        return [], 0
    return cells, reader.line_num
