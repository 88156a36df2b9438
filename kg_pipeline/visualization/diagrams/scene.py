"""A diagram as geometric primitives, which the SVG and the HTML renderers share.

Coordinates are in pixels, and y increases downward. `view.js` reads the fields of these classes by name.
"""

from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

from kg_pipeline.utils.formatting import truncate_label
from kg_pipeline.visualization.colors import MUTED_COLOR, ORANGE, PURPLE
from kg_pipeline.visualization.diagrams.diagram import Diagram, Style
from kg_pipeline.visualization.diagrams.label_boxes import TextLine
from kg_pipeline.visualization.diagrams.layered_graph import U_TURN_OFFSET, EdgeSegment, LayoutNode, build_layered_graph
from kg_pipeline.visualization.diagrams.layout import assign_coordinates

Point = tuple[float, float]


class _LineStyle(NamedTuple):
    color: str
    width: float
    dashes: tuple[int, ...] = ()


_LINE_STYLES: dict[Style, _LineStyle] = {  # in drawing order, so that highlighted lines are on top
    "secondary": _LineStyle("#c7d0dc", 1.0),
    "overflow": _LineStyle(MUTED_COLOR, 1.2, dashes=(1, 3)),
    "plain": _LineStyle(MUTED_COLOR, 1.3),
    "predicted": _LineStyle(PURPLE, 1.5, dashes=(5, 4)),
    "highlighted": _LineStyle(ORANGE, 2.4),
}
_MARGIN = 14  # part of the SVG signature in `signatures`
_CAPTION_FONT_SIZE = 11.5
_CAPTION_LINE_HEIGHT = 16
_CAPTION_GAP = 8  # added to the height if there are captions
_FIRST_CAPTION_OFFSET = 18  # from the bottom of the graph to the caption's center
_MAX_CAPTION_WIDTH_EMS = 90
_MAX_TITLE_WIDTH_EMS = 60
_MAX_TOOLTIP_WIDTH_EMS = 120
_MAX_TOOLTIP_LINES = 12
_STRAIGHT_APPROACH_LENGTH = 8  # of a line before the column of a diagram node
_LABEL_ARROWHEAD_LENGTH = 6.5
_ARROWHEAD_HALF_WIDTH_RATIO = 0.42  # to its length


@dataclass(frozen=True)
class Box:
    """The rectangle of a node or an edge label.

    Attributes:
        x: The horizontal coordinate of its center.
        y: The vertical coordinate of its center.
        width: Its width.
        height: Its height.
        fill: A CSS color, or None for a transparent box.
        outline: A CSS color, or None for no border.
        tooltip_lines: The text that is shown on hover.
        search_text: The text that the page's search matches.
        related_box_indices: Itself, and the other boxes of the edges that it is part of.
    """

    x: float
    y: float
    width: float
    height: float
    fill: str | None
    outline: str | None
    tooltip_lines: list[str]
    search_text: str
    related_box_indices: list[int]


@dataclass(frozen=True, kw_only=True)
class Text(TextLine):
    """A line of text with a position.

    Attributes:
        x: The horizontal coordinate of its center or, for a caption, of its start.
        y: The vertical coordinate of its center.
        box_index: The box that contains it, or None for a caption.
    """

    x: float
    y: float
    box_index: int | None


@dataclass(frozen=True)
class Curve:
    """The line of one edge segment.

    Attributes:
        points: A start point, and then two control points and an end point for each cubic Bézier curve.
        arrowhead: The vertices of the triangle at its end, or none.
        label_arrowhead: The vertices of an additional triangle beside the label, or none.
        color: A CSS color.
        width: The line width.
        dashes: The lengths of a dash and a gap, or none for a solid line.
        box_indices: The boxes of the edges that run along it.
    """

    points: list[Point]
    arrowhead: list[Point]
    label_arrowhead: list[Point]
    color: str
    width: float
    dashes: tuple[int, ...]
    box_indices: list[int]


@dataclass(frozen=True)
class Scene:
    """Everything that a renderer draws.

    Attributes:
        title: Printable characters.
        left: The x coordinate of the viewport's left edge.
        top: The y coordinate of the viewport's top edge.
        width: The viewport's width.
        height: The viewport's height.
        boxes: The diagram's nodes in order, and then the edge labels.
        texts: The lines of the boxes, and then the captions.
        curves: In drawing order.
    """

    title: str
    left: int
    top: int
    width: int
    height: int
    boxes: list[Box] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)


def build_scene(diagram: Diagram) -> Scene:
    """Lay out a diagram, and convert it to primitives.

    Args:
        diagram: The graph to draw.

    Returns:
        The scene, with the captions below the graph.
    """
    graph = build_layered_graph(diagram)
    port_heights = assign_coordinates(graph)
    graph_width = max(node.column_bounds[1] for node in graph.nodes)
    graph_height = max(node.y + node.height / 2 for node in graph.nodes)
    captions = [
        TextLine(truncate_label(caption, _MAX_CAPTION_WIDTH_EMS), _CAPTION_FONT_SIZE, MUTED_COLOR)
        for caption in diagram.captions
    ]
    width = ceil(max([graph_width, *(line.width for line in captions)]))
    height = ceil(graph_height)
    if captions:
        height += _CAPTION_GAP + _CAPTION_LINE_HEIGHT * len(captions)
    title = truncate_label(diagram.title, _MAX_TITLE_WIDTH_EMS)
    scene = Scene(title, -_MARGIN, -_MARGIN, width + 2 * _MARGIN, height + 2 * _MARGIN)

    visible_nodes = [node for node in graph.nodes if node.box.lines]
    box_indices = {node: index for index, node in enumerate(visible_nodes)}
    related_indices = {node: {index} for node, index in box_indices.items()}
    for route in graph.edge_routes:
        for node in route:
            related_indices[node].update(box_indices[route_node] for route_node in route)
    for node in visible_nodes:
        _add_box(scene, node, sorted(related_indices[node]))
    for row, line in enumerate(captions):
        caption_y = graph_height + _FIRST_CAPTION_OFFSET + _CAPTION_LINE_HEIGHT * row
        scene.texts.append(Text(**vars(line), x=0, y=caption_y, box_index=None))
    drawing_order = list(_LINE_STYLES)
    for segment in sorted(graph.segments, key=lambda segment: drawing_order.index(segment.style)):
        segment_box_indices = sorted(box_indices[node] for node in graph.segments[segment])
        end_y = port_heights.get(segment.port, segment.end.y)
        scene.curves.append(_build_curve(segment, end_y, segment_box_indices))
    return scene


def _add_box(scene: Scene, node: LayoutNode, related_box_indices: list[int]) -> None:
    box_index = len(scene.boxes)
    tooltip_lines = list(node.tooltip_lines)
    if len(tooltip_lines) > _MAX_TOOLTIP_LINES:
        shown_count = _MAX_TOOLTIP_LINES - 1
        tooltip_lines[shown_count:] = [f"and {len(tooltip_lines) - shown_count:,} more"]
    tooltip_lines = [truncate_label(line, _MAX_TOOLTIP_WIDTH_EMS) for line in tooltip_lines]
    box = node.box
    scene.boxes.append(
        Box(
            node.x,
            node.y,
            box.width,
            box.height,
            box.fill,
            box.outline,
            tooltip_lines,
            node.search_text,
            related_box_indices,
        )
    )
    line_top = node.y - sum(line.height for line in box.lines) / 2
    for line in box.lines:
        scene.texts.append(Text(**vars(line), x=node.x, y=line_top + line.height / 2, box_index=box_index))
        line_top += line.height


def _build_curve(segment: EdgeSegment, end_y: float, box_indices: list[int]) -> Curve:
    """Route a segment horizontally out of its column, in an S-curve across the gap, and horizontally to its end."""
    style = _LINE_STYLES[segment.style]
    start = segment.start
    end = segment.end
    if end.column > start.column:
        sign = 1
        _, gap_start_x = start.column_bounds
        gap_end_x, _ = end.column_bounds
    else:
        sign = -1
        gap_start_x, _ = start.column_bounds
        _, gap_end_x = end.column_bounds
    if end.is_diagram_node:
        gap_end_x -= sign * _STRAIGHT_APPROACH_LENGTH
    arrowhead_length = 5.5 + 1.5 * style.width if segment.has_arrowhead and end.is_diagram_node else 0
    end_x = end.x - sign * end.width / 2 - sign * arrowhead_length
    if sign * (end_x - gap_end_x) <= 0:  # the arrowhead extends into the gap
        gap_end_x = end_x

    points = _route_label_exit(segment, sign)
    exit_x, exit_y = points[-1]
    for point in [(gap_start_x, exit_y), (gap_end_x, end_y), (end_x, end_y)]:
        points += _build_s_curve(points[-1], point)
    arrowhead = _build_arrowhead(end_x, end_y, sign * arrowhead_length) if arrowhead_length else []
    label_arrowhead = []
    if start.has_arrowhead and segment.has_arrowhead:
        label_arrowhead = _build_arrowhead(exit_x, exit_y, sign * _LABEL_ARROWHEAD_LENGTH)
    return Curve(points, arrowhead, label_arrowhead, style.color, style.width, style.dashes, box_indices)


def _route_label_exit(segment: EdgeSegment, sign: int) -> list[Point]:
    """Return the first point of a segment or, for a return segment, the Bézier curve of its U-turn."""
    start = segment.start
    if not segment.is_return:
        return [(start.x + sign * start.width / 2, start.y)]
    rear_x = start.x - sign * start.width / 2
    control_x = rear_x - sign * U_TURN_OFFSET
    return_y = start.y + start.return_offset
    return [(rear_x, start.y), (control_x, start.y), (control_x, return_y), (rear_x, return_y)]


def _build_arrowhead(base_x: float, base_y: float, signed_length: float) -> list[Point]:
    half_width = _ARROWHEAD_HALF_WIDTH_RATIO * signed_length
    return [(base_x + signed_length, base_y), (base_x, base_y - half_width), (base_x, base_y + half_width)]


def _build_s_curve(start: Point, end: Point) -> list[Point]:
    """Return the control points and the end point of a Bézier curve that is horizontal at both ends."""
    if start == end:
        return []
    middle_x = (start[0] + end[0]) / 2
    return [(middle_x, start[1]), (middle_x, end[1]), end]
