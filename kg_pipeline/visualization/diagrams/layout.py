"""Coordinate assignment, in pixels.

Graphviz orders and spaces the nodes of each column. Segments bend only in the gaps between columns, so none crosses a
label.
"""

from collections import defaultdict

import pygraphviz

from kg_pipeline.visualization.diagrams.layered_graph import U_TURN_OFFSET, LayeredGraph, LayoutNode, Port

_ROW_GAP = 6
_MIN_COLUMN_GAP = 22
_MAX_PORT_SPACING = 8
_PORT_MARGIN = 2  # at the top and the bottom of a node
_MAX_TRACEABLE_SEGMENTS = 6  # of mixed directions, at one side of a node
_POINTS_PER_INCH = 72
_MAX_FULL_EFFORT_NODES = 300  # above this, Graphviz's iteration limits shrink in proportion
# Graphviz keeps an edge of higher weight straighter. Other styles have weight 1.
_STRAIGHTNESS_WEIGHTS = {"highlighted": 12, "plain": 8, "overflow": 8}
_DUMMY_WEIGHT_FACTOR = 3  # for a segment between two dummy nodes


def assign_coordinates(graph: LayeredGraph) -> dict[Port, float]:
    """Position the nodes so that no two boxes overlap. The origin is at the top left.

    Args:
        graph: The graph, whose nodes are modified in place.

    Returns:
        The y coordinate of each port of a diagram node.
    """
    _assign_y_coordinates(graph)
    _assign_x_coordinates(graph)
    port_heights = _compute_port_heights(graph)
    _orient_u_turns(graph, port_heights)
    _add_label_arrowheads(graph)
    return port_heights


def _assign_y_coordinates(graph: LayeredGraph) -> None:
    dot_graph = pygraphviz.AGraph(string=_format_dot_source(graph))
    dot_graph.layout("dot")
    for dot_node in dot_graph:
        graph.nodes[int(dot_node)].y = float(dot_node.attr["pos"].split(",")[0])
    top = min(node.y - node.height / 2 for node in graph.nodes)
    for node in graph.nodes:
        node.y -= top


def _format_dot_source(graph: LayeredGraph) -> str:
    """Format the transposed graph, whose ranks are the columns. It has no label text, so none can inject DOT syntax."""
    node_indices = {node: index for index, node in enumerate(graph.nodes)}
    ranks = defaultdict(list)
    for node, index in node_indices.items():
        ranks[node.column].append(f"{index} [width={(node.height + _ROW_GAP) / _POINTS_PER_INCH:.3f}];")
    statements = [f"{{rank=same; {' '.join(ranks[column])}}}" for column in sorted(ranks)]
    for segment in graph.segments:
        left, right = sorted((segment.start, segment.end), key=lambda node: node.column)
        weight = _STRAIGHTNESS_WEIGHTS.get(segment.style, 1)
        if not (left.box.lines or right.box.lines):
            weight *= _DUMMY_WEIGHT_FACTOR
        statements.append(f"{node_indices[left]} -> {node_indices[right]} [weight={weight}];")
    effort = min(1, _MAX_FULL_EFFORT_NODES / len(graph.nodes))
    options = f'splines=none; nodesep=0.02; mclimit={effort:.2f}; nslimit={8 * effort:.2f}; node [shape=box, label=""];'
    return f"strict digraph {{{options} {' '.join(statements)}}}"


def _assign_x_coordinates(graph: LayeredGraph) -> None:
    """Align diagram nodes with the edge of their column that faces the middle, and center all others."""
    column_widths: dict[int, float] = defaultdict(float)
    for node in graph.nodes:
        column_widths[node.column] = max(column_widths[node.column], node.width + node.u_turn_padding)
    max_rises: dict[int, float] = defaultdict(float)  # of the segments in the gap to the right of each column
    for segment in graph.segments:
        column = min(segment.start.column, segment.end.column)
        max_rises[column] = max(max_rises[column], abs(segment.start.y - segment.end.y))

    column_bounds = {}
    left = 0.0
    for column in sorted(column_widths):
        column_bounds[column] = (left, left + column_widths[column])
        steepness_gap = 1.6 * max_rises[column] ** 0.55  # steep segments need a wider gap to be distinguishable
        left += column_widths[column] + _MIN_COLUMN_GAP + steepness_gap
    for node in graph.nodes:
        node.column_bounds = column_bounds[node.column]
        left, right = node.column_bounds
        if not node.is_diagram_node or node.column == 0:
            node.x = (left + right) / 2
        elif node.column > 0:
            node.x = left + node.width / 2
        else:
            node.x = right - node.width / 2


def _compute_port_heights(graph: LayeredGraph) -> dict[Port, float]:
    """Spread the ports of each side of a diagram node, ordered by the mean height of their segments' starts."""
    start_heights: dict[Port, list[float]] = defaultdict(list)
    for segment in graph.segments:
        if segment.end.is_diagram_node:
            start_heights[segment.port].append(segment.start.y + (U_TURN_OFFSET if segment.is_return else 0))
    ports_by_side: dict[tuple[LayoutNode, int], list[Port]] = defaultdict(list)
    for port in sorted(start_heights, key=lambda port: sum(start_heights[port]) / len(start_heights[port])):
        ports_by_side[port.node, port.side].append(port)
    port_heights = {}
    for (node, _), ports in ports_by_side.items():
        spacing = min(_MAX_PORT_SPACING, (node.height - 2 * _PORT_MARGIN) / len(ports))
        for index, port in enumerate(ports):
            port_heights[port] = node.y + spacing * (index - (len(ports) - 1) / 2)
    return port_heights


def _orient_u_turns(graph: LayeredGraph, port_heights: dict[Port, float]) -> None:
    """Route a returning line above its label if its ports are higher on average, so that the two do not cross."""
    departure_heights = {
        segment.start: port_heights[segment.port]
        for segment in graph.segments
        if segment.start.has_u_turn and not segment.is_return
    }
    total_descents: dict[LayoutNode, float] = defaultdict(float)
    for segment in graph.segments:
        if segment.is_return:
            total_descents[segment.start] += port_heights[segment.port] - departure_heights[segment.start]
    for label, total_descent in total_descents.items():
        label.return_offset = U_TURN_OFFSET if total_descent >= 0 else -U_TURN_OFFSET


def _add_label_arrowheads(graph: LayeredGraph) -> None:
    """Add an arrowhead to a label if incoming and outgoing lines are hard to trace at the sides of its nodes."""
    arrowheads_by_side: dict[tuple[LayoutNode, bool], list[bool]] = defaultdict(list)
    for segment in graph.segments:
        arrowheads_by_side[segment.end, segment.start.column > segment.end.column].append(segment.has_arrowhead)
    for near, label, far in graph.edge_routes:
        sides = [arrowheads_by_side[node, label.column > node.column] for node in {near, far}]
        mixed_side_sizes = [len(arrowheads) for arrowheads in sides if len(set(arrowheads)) > 1]
        label.has_arrowhead |= len(mixed_side_sizes) == 2 or sum(mixed_side_sizes) > _MAX_TRACEABLE_SEGMENTS
