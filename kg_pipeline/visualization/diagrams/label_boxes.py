"""The text, colors and sizes of the boxes of nodes and edge labels. Sizes are in pixels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kg_pipeline.utils.formatting import estimate_char_width, truncate_label
from kg_pipeline.visualization.colors import BLUE, MUTED_COLOR, ORANGE, PURPLE, TEXT_COLOR
from kg_pipeline.visualization.diagrams.diagram import Edge, Node, Style


class _NodeStyle(NamedTuple):
    fill: str | None
    outline: str | None
    label_color: str = TEXT_COLOR
    note_color: str = MUTED_COLOR
    font_size: float = 13
    is_bold: bool = False
    padding: tuple[float, float] = (8, 4)  # horizontal, vertical


_NODE_STYLES: dict[Style, _NodeStyle] = {
    "plain": _NodeStyle("#f1f5f9", "#b6c2d2"),
    "seed": _NodeStyle(BLUE, BLUE, label_color="#ffffff", note_color="#dbeafe", is_bold=True),
    "highlighted": _NodeStyle("#ffedd5", ORANGE),
    "overflow": _NodeStyle(None, None, label_color=MUTED_COLOR, font_size=12, padding=(2, 1)),
}
_EDGE_LABEL_COLORS: dict[Style, str] = {
    "plain": "#334155",
    "secondary": "#738196",
    "highlighted": "#c2410c",
    "predicted": PURPLE,
}
_NOTE_FONT_SIZE = 10
_EDGE_FONT_SIZE = 11.5
_BOLD_WIDTH_FACTOR = 1.08
_LINE_HEIGHT_EMS = 1.15
_SCORE_STOPS = (0.2, 0.55, 0.9)
_SCORE_COLORS = np.array([(252, 165, 165), (254, 240, 190), (200, 240, 225)])  # red, amber and green, in RGB


@dataclass(frozen=True)
class TextLine:
    """One line of text.

    Attributes:
        text: Printable characters.
        font_size: In pixels.
        color: A CSS color.
        is_bold: Whether the font weight is bold.
    """

    text: str
    font_size: float
    color: str
    is_bold: bool = False

    @property
    def width(self) -> float:
        """An estimate, since the viewer's machine selects the font."""
        weight_factor = _BOLD_WIDTH_FACTOR if self.is_bold else 1
        return self.font_size * weight_factor * sum(map(estimate_char_width, self.text))

    @property
    def height(self) -> float:
        """The distance to the next line."""
        return _LINE_HEIGHT_EMS * self.font_size


@dataclass(frozen=True)
class LabelBox:
    """Lines of text, centered in a box.

    Attributes:
        lines: From top to bottom.
        width: Including the padding.
        height: Including the padding.
        fill: A CSS color, or None for a transparent box.
        outline: A CSS color, or None for no border.
    """

    lines: list[TextLine]
    width: float
    height: float
    fill: str | None
    outline: str | None


EMPTY_BOX = LabelBox([], 0, 0, None, None)


def build_node_box(node: Node) -> LabelBox:
    """Style and measure a node.

    Args:
        node: A node of a diagram.

    Returns:
        A box with its truncated label and notes.
    """
    style = _NODE_STYLES[node.style]
    lines = [TextLine(truncate_label(node.label), style.font_size, style.label_color, style.is_bold)]
    lines += [TextLine(truncate_label(note), _NOTE_FONT_SIZE, style.note_color) for note in node.notes]
    return _build_box(lines, style.padding, style.fill, style.outline)


def build_edge_box(edge: Edge) -> LabelBox:
    """Style and measure an edge's label.

    Args:
        edge: An edge of a diagram.

    Returns:
        A box with one line, which is filled only if the edge has a score.
    """
    text = f"{truncate_label(edge.label, keep_end=True)} {edge.note}".rstrip()
    line = TextLine(text, _EDGE_FONT_SIZE, _EDGE_LABEL_COLORS[edge.style], is_bold=edge.style == "highlighted")
    if edge.score is None:
        return _build_box([line], padding=(2, 0))
    red, green, blue = (round(np.interp(edge.score, _SCORE_STOPS, channel)) for channel in _SCORE_COLORS.T)
    return _build_box([line], padding=(4, 1), fill=f"#{red:02x}{green:02x}{blue:02x}")


def _build_box(
    lines: list[TextLine], padding: tuple[float, float], fill: str | None = None, outline: str | None = None
) -> LabelBox:
    horizontal_padding, vertical_padding = padding
    width = max(line.width for line in lines) + 2 * horizontal_padding
    height = sum(line.height for line in lines) + 2 * vertical_padding
    return LabelBox(lines, width, height, fill, outline)
