"""A diagram as a proper layered graph, in which every edge segment joins two adjacent columns.

Columns of diagram nodes alternate with columns of edge labels. An edge that spans more columns passes through dummy
nodes. An edge within one column leaves it for its label, and makes a U-turn there.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from kg_pipeline.visualization.diagrams.diagram import Diagram, Edge, Style
from kg_pipeline.visualization.diagrams.label_boxes import EMPTY_BOX, LabelBox, build_edge_box, build_node_box
from kg_pipeline.visualization.diagrams.layering import LEFT, RIGHT, assign_columns

U_TURN_OFFSET = 12  # pixels from a label to the line that returns from its U-turn
_COLUMNS_PER_HOP = 2  # one for labels and one for nodes


@dataclass(eq=False)
class LayoutNode:
    """A diagram node, an edge label, or a dummy node. The layout sets the attributes from `x` on.

    Attributes:
        column: Its layer, which increases to the right.
        box: Its text, which is empty for a dummy node.
        search_text: The text that the page's search matches.
        tooltip_lines: The text that is shown on hover. A label has the lines of all of its edges.
        is_diagram_node: Whether it stands for a node of the diagram.
        has_u_turn: Whether it labels edges whose endpoints are in one column.
        x: The horizontal coordinate of its center.
        y: The vertical coordinate of its center.
        column_bounds: The left and right coordinates of its column.
        return_offset: The signed vertical distance to the line that returns from its U-turn.
        has_arrowhead: Whether this label gets an additional arrowhead.
    """

    column: int
    box: LabelBox = EMPTY_BOX
    search_text: str = ""
    tooltip_lines: tuple[str, ...] = ()
    is_diagram_node: bool = False
    has_u_turn: bool = False
    x: float = 0
    y: float = 0
    column_bounds: tuple[float, float] = (0, 0)
    return_offset: float = 0
    has_arrowhead: bool = False

    @property
    def width(self) -> float:
        """The width of its box."""
        return self.box.width

    @property
    def height(self) -> float:
        """The height of its box, plus the space for a U-turn."""
        return self.box.height + self.u_turn_padding

    @property
    def u_turn_padding(self) -> float:
        """The additional space that a U-turn needs along each axis."""
        return 2 * U_TURN_OFFSET if self.has_u_turn else 0


class Port(NamedTuple):
    """The point at which segments of one kind meet one side of a node.

    Attributes:
        node: The node at which they end.
        side: LEFT or RIGHT.
        style: Their style.
        has_arrowhead: Whether they have an arrowhead.
    """

    node: LayoutNode
    side: int
    style: Style
    has_arrowhead: bool


@dataclass(frozen=True)
class EdgeSegment:
    """The part of one or more edges between two adjacent columns, directed from a label toward a diagram node.

    Attributes:
        start: A label or a dummy node.
        end: A dummy node or a diagram node.
        style: The style of its line.
        has_arrowhead: Whether the edges have an arrowhead at the diagram node that it leads to.
        is_return: Whether it follows a U-turn at `start`.
    """

    start: LayoutNode
    end: LayoutNode
    style: Style
    has_arrowhead: bool
    is_return: bool = False

    @property
    def port(self) -> Port:
        """The port at which it meets `end`."""
        return Port(self.end, self.start.column - self.end.column, self.style, self.has_arrowhead)


class LayeredGraph(NamedTuple):
    """The result of `build_layered_graph`.

    Attributes:
        nodes: The diagram's nodes in order, and then the labels and the dummy nodes.
        segments: Each segment, with the diagram nodes and the labels of the edges that run along it.
        edge_routes: The label of each edge, between its two diagram nodes.
    """

    nodes: list[LayoutNode]
    segments: dict[EdgeSegment, set[LayoutNode]]
    edge_routes: list[tuple[LayoutNode, LayoutNode, LayoutNode]]


class _Endpoint(NamedTuple):
    """An edge relative to one of its nodes. Edges with an equal endpoint can share a label."""

    node: int
    side: int
    has_arrowhead: bool
    has_u_turn: bool
    appearance: Hashable


def build_layered_graph(diagram: Diagram) -> LayeredGraph:
    """Assign columns, and split the edges into segments.

    Edges are bundled: those of one kind that leave a node share a label, and those of one kind that lead to a node
    share dummy nodes.

    Args:
        diagram: The graph to lay out.

    Returns:
        The layered graph, without coordinates.
    """
    columns = [_COLUMNS_PER_HOP * column for column in assign_columns(diagram)]
    nodes = [
        LayoutNode(column, build_node_box(node), node.search_text, node.tooltip_lines, is_diagram_node=True)
        for column, node in zip(columns, diagram.nodes, strict=True)
    ]
    edges = [_restyle_secondary_edge(edge, diagram, columns) for edge in diagram.edges]
    bundle_sizes: Counter[_Endpoint] = Counter()
    for edge in edges:
        bundle_sizes.update(_get_endpoints(edge, columns))

    def get_label_priority(endpoint: _Endpoint) -> tuple[bool, int, int]:
        return diagram.nodes[endpoint.node].style == "seed", bundle_sizes[endpoint], -abs(columns[endpoint.node])

    shared_nodes: dict[Hashable, LayoutNode] = {}
    segments: dict[EdgeSegment, set[LayoutNode]] = defaultdict(set)
    edge_routes = []
    for edge in edges:
        near, far = sorted(_get_endpoints(edge, columns), key=get_label_priority, reverse=True)  # from the label
        if near not in shared_nodes:
            label_column = columns[near.node] + near.side
            shared_nodes[near] = LayoutNode(label_column, build_edge_box(edge), edge.key, has_u_turn=near.has_u_turn)
        label = shared_nodes[near]
        label.tooltip_lines += edge.tooltip_lines
        route = (nodes[near.node], label, nodes[far.node])
        edge_routes.append(route)

        far_style = "overflow" if diagram.nodes[far.node].style == "overflow" else edge.style
        dummy_nodes = [
            shared_nodes.setdefault((far.node, column, far_style, far.has_arrowhead), LayoutNode(column))
            for column in range(label.column + near.side, columns[far.node], near.side)
        ]
        edge_segments = [EdgeSegment(label, nodes[near.node], edge.style, near.has_arrowhead)]
        for start, end in pairwise([label, *dummy_nodes, nodes[far.node]]):
            edge_segments.append(EdgeSegment(start, end, far_style, far.has_arrowhead, is_return=far.has_u_turn))
        for segment in edge_segments:
            segments[segment].update(route)
    return LayeredGraph([*nodes, *shared_nodes.values()], segments, edge_routes)


def _get_endpoints(edge: Edge, columns: list[int]) -> tuple[_Endpoint, _Endpoint]:
    source_column = columns[edge.source]
    target_column = columns[edge.target]
    has_u_turn = source_column == target_column
    if has_u_turn:
        source_side = RIGHT if source_column >= 0 else LEFT
        target_side = source_side
    else:
        source_side = RIGHT if target_column > source_column else LEFT
        target_side = -source_side
    appearance = (edge.key, edge.note, edge.style, edge.is_bidirectional)
    return (
        _Endpoint(edge.source, source_side, edge.is_bidirectional, has_u_turn, appearance),
        _Endpoint(edge.target, target_side, True, has_u_turn, appearance),
    )


def _restyle_secondary_edge(edge: Edge, diagram: Diagram, columns: list[int]) -> Edge:
    """Lighten an edge within a column or across the middle, which would otherwise obscure the tree structure."""
    is_outward = abs(columns[edge.source] - columns[edge.target]) == _COLUMNS_PER_HOP or edge.source == edge.target
    has_seed = "seed" in (diagram.nodes[edge.source].style, diagram.nodes[edge.target].style)
    if is_outward or has_seed or edge.style != "plain":
        return edge
    return replace(edge, style="secondary")
