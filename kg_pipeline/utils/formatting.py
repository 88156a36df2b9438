"""Formatting of values and tables for terminals, notebooks and reports. Labels are escaped for every target."""

import base64
import html
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any, Literal

Rows = Sequence[Mapping[str, Any]]
TableFormat = Literal["text", "html", "markdown", "latex"]

_LAST_CYRILLIC_CHARACTER = "\u052f"  # later scripts are assumed to be full width
_MAX_LISTED_ITEMS = 3
# "html" and "latex_booktabs" would escape the cells again.
_TABULATE_FORMATS = {"html": "unsafehtml", "markdown": "pipe", "latex": "latex_raw"}
_LATEX_REPLACEMENTS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "-": "$-$",
    # At the start of a row, these would be arguments of the previous row's \\.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def escape_control_characters(text: str) -> str:
    """Replace the control characters of `text`, which can drive a terminal or invalidate SVG, with Python escapes."""
    if text.isprintable():  # much faster than the search
        return text
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", lambda match: repr(match[0])[1:-1], text)


def escape_markdown(text: str) -> str:
    """Escape `text` so that Markdown shows it literally, in a paragraph or a table cell."""
    return re.sub(r"[\\`*\[\]<>|#&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", escape_control_characters(text))


def escape_latex(text: str) -> str:
    """Escape `text` so that LaTeX shows it literally. A negative number gets a minus sign."""
    return re.sub(
        r"[\\~^<>|`\[\]*&%$#_{}]|(?<!\S)-(?=\d)",
        lambda match: _LATEX_REPLACEMENTS.get(match[0], f"\\{match[0]}"),
        escape_control_characters(text),
    )


def _escape_html(text: str) -> str:
    # Notebooks typeset the text between two dollar signs as math, unless a tag separates them.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", html.escape(escape_control_characters(text)))


def estimate_char_width(character: str) -> float:
    """Return a high estimate of the width of `character` in em. The viewer selects the font, so none is measured."""
    if character in " !'(),-./:;I[\\]fijlrt|":
        return 0.3
    if character in "%@MWmw" or (character > _LAST_CYRILLIC_CHARACTER and not unicodedata.combining(character)):
        return 1.0
    return 0.72 if character.isupper() or character == "&" else 0.57


def truncate_label(text: str, width: float = 22, keep_end: bool = False) -> str:
    """Convert a label to one printable line of limited width.

    Args:
        text: The label.
        width: The approximate maximum width, in em.
        keep_end: Put the ellipsis in the middle instead of at the end.

    Returns:
        The line, with an ellipsis if it was truncated.
    """
    line = escape_control_characters(re.sub(r"[\t\r\n]+", " ", text))
    if _count_fitting_characters(line, width) >= len(line) - 1:
        return line
    suffix = ""
    if keep_end:
        width /= 2
        suffix = line[len(line) - _count_fitting_characters(line[::-1], width) :]
    prefix = line[: _count_fitting_characters(line, width)].rstrip()
    return f"{prefix}…{suffix}"


def _count_fitting_characters(text: str, width: float) -> int:
    for count, cumulative_width in enumerate(accumulate(map(estimate_char_width, text))):
        if cumulative_width >= width:
            return count
    return len(text)


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular `noun` or its plural: `1 entity`, `2,000 entities`."""
    if count != 1:
        noun = re.sub("y$", "ie", noun) + "s"
    return f"{count:,} {noun}"


def format_truncated_list(names: Sequence[str]) -> str:
    """Join the first three of `names` and count the others: `a; b; c; 2 more`."""
    items = list(names[:_MAX_LISTED_ITEMS])
    if len(names) > _MAX_LISTED_ITEMS:
        items.append(f"{len(names) - _MAX_LISTED_ITEMS:,} more")
    return "; ".join(items)


def format_cell(value: Any) -> str:
    """Format `value`, which is a number, a string, None or a list of them, as one printable line."""
    if isinstance(value, list):
        return "; ".join(map(format_cell, value))
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3f}"
    if isinstance(value, int):
        return f"{value:,}"
    return escape_control_characters(value or "")


def find_nonempty_columns(rows: Rows) -> list[str]:
    """Return the keys of `rows` whose value is not None in at least one row."""
    return [column for column in rows[0] if _has_value(rows, column)] if rows else []


def _has_value(rows: Rows, column: str) -> bool:
    return any(row[column] is not None for row in rows)


def _has_number(rows: Rows, column: str) -> bool:
    return any(isinstance(row[column], int | float) for row in rows)


_ESCAPE_FUNCTIONS = {"html": _escape_html, "markdown": escape_markdown, "latex": escape_latex}


def render_table(rows: Rows, table_format: TableFormat, numeric_columns: Collection[str] | None = None) -> str:
    """Render a table, without its empty columns.

    Args:
        rows: The keys are the headings, and the values are formatted by `format_cell`.
        table_format: The target. "latex" gives a `tabular` environment that needs the booktabs package.
        numeric_columns: The right-aligned columns. By default, those that contain an int or a float.

    Returns:
        The table, without a final newline. It is empty if `rows` has no value.
    """
    headings = find_nonempty_columns(rows)
    if not headings:
        return ""
    if numeric_columns is None:
        numeric_columns = [heading for heading in headings if _has_number(rows, heading)]
    alignments = ["right" if heading in numeric_columns else "left" for heading in headings]
    columns = [_format_column(rows, heading) for heading in headings]
    if table_format != "text":
        return _render_markup_table(columns, alignments, table_format)
    # With tabulate, a command would start 20 ms later, and print a long table several times more slowly.
    lines = zip(*map(_pad_cells, columns, alignments), strict=True)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)


def _format_column(rows: Rows, heading: str) -> list[str]:
    return [format_cell(heading), *(format_cell(row[heading]) for row in rows)]


def _pad_cells(cells: list[str], alignment: str) -> list[str]:
    """Pad `cells` to the same width in a terminal."""
    widths = [len(cell) if cell.isascii() else _measure_terminal_width(cell) for cell in cells]
    column_width = max(widths)
    pad = str.rjust if alignment == "right" else str.ljust
    return [pad(cell, len(cell) + column_width - width) for cell, width in zip(cells, widths, strict=True)]


def _measure_terminal_width(text: str) -> int:
    from wcwidth import wcswidth  # slow to import

    return wcswidth(text)


def _render_markup_table(columns: list[list[str]], alignments: list[str], table_format: str) -> str:
    """Escape `columns`, each of which starts with its heading, and render them as HTML, Markdown or LaTeX."""
    from tabulate import tabulate  # slow to import

    escape = _ESCAPE_FUNCTIONS[table_format]
    table = tabulate(
        [list(map(escape, cells)) for cells in zip(*columns, strict=True)],
        headers="firstrow",
        tablefmt=_TABULATE_FORMATS[table_format],
        colalign=alignments,
        disable_numparse=True,  # labels such as 007 and 1e5 are text
        preserve_whitespace=True,
    )
    if table_format == "html":
        return re.sub("<(t[hd])>", r'<\1 style="text-align: left;">', table)  # notebooks right-align by default
    if table_format == "latex":
        for rule in (r"\toprule", r"\midrule", r"\bottomrule"):
            table = table.replace(r"\hline", rule, 1)
    return table


def render_html_summary(title: str, summary: str, *tables: Rows) -> str:
    """Render a notebook output: one line of text above tables that lie side by side.

    Args:
        title: Plain text, shown in bold.
        summary: Plain text that follows the title.
        tables: The rows of each table. Empty tables are omitted.

    Returns:
        An HTML fragment.
    """
    heading = f"<p><b>{_escape_html(title)}</b>: {_escape_html(summary)}</p>"
    body = "".join(f'<div style="margin-right: 2em">{render_table(rows, "html")}</div>' for rows in tables if rows)
    return f'<div>{heading}<div style="display: flex; flex-wrap: wrap">{body}</div></div>'


def render_html_image(png: bytes, description: str) -> str:
    """Return an `<img>` element that embeds `png`, with `description` as its alternative text."""
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img alt="{html.escape(description)}" src="{source}" style="max-height: 260px">'


def render_iframe(page: str, title: str, height: float, fallback_html: str, permissions: str = "") -> str:
    """Embed a page in a notebook output.

    Args:
        page: A complete HTML document.
        title: The frame's accessible name.
        height: The frame's height, in pixels.
        fallback_html: One element, shown where frames and styles are removed: on GitHub and in untrusted notebooks.
        permissions: The value of the frame's `sandbox` attribute.

    Returns:
        An HTML fragment.
    """
    border = "box-sizing: border-box; border: 1px solid #e2e8f0; border-radius: 6px"
    return (
        "<style>iframe.kg-page + * { display: none !important }</style>"
        f'<iframe class="kg-page" title="{html.escape(title)}" sandbox="{permissions}" srcdoc="{html.escape(page)}" '
        f'style="width: 100%; height: {height:.0f}px; {border}"></iframe>{fallback_html}'
    )
