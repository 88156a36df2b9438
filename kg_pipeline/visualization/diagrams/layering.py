"""Layer assignment: the first seed is in the middle column, and each hop is one column further left or right."""

from collections import Counter, defaultdict
from typing import NamedTuple

from kg_pipeline.visualization.diagrams.diagram import Diagram, Edge

LEFT = -1
RIGHT = 1

_EDGE_STYLE_PRECEDENCE = ("highlighted", "plain", "predicted")
_MAX_ONE_SIDED_NODES = 16  # a branch with more nodes, and with over half of all nodes, is split between both sides
_FORWARD_ARROW_BONUS = 4  # in nodes of imbalance between the sides

_NeighborEdges = list[dict[int, Edge]]  # for each node, one edge to each of its neighbors


class _BranchKey(NamedTuple):
    """The property that the root's subtrees on one side share."""

    leads_to_marked_node: bool
    edge_key: str
    forward_side: int  # the side on which the root's edge points to the right
    is_remainder: bool  # the second part of a branch that is split


def assign_columns(diagram: Diagram) -> list[int]:
    """Assign each node to a column, by a breadth-first spanning tree of each connected component.

    Args:
        diagram: The graph to lay out.

    Returns:
        Each node's column: 0 for the first node of a component, negative to its left and positive to its right.
    """
    neighbor_edges: _NeighborEdges = [{} for _ in diagram.nodes]
    for edge in sorted(diagram.edges, key=lambda edge: _EDGE_STYLE_PRECEDENCE.index(edge.style)):
        if edge.source != edge.target:
            neighbor_edges[edge.source].setdefault(edge.target, edge)
            neighbor_edges[edge.target].setdefault(edge.source, edge)

    columns: dict[int, int] = {}
    for root in range(len(diagram.nodes)):
        if root in columns:
            continue
        columns[root] = 0
        parents = _build_spanning_tree(root, neighbor_edges)
        sides = _assign_sides(_group_branches(diagram, root, parents, neighbor_edges), neighbor_edges)
        for node, parent in parents.items():
            columns[node] = columns[parent] + sides[node]
    _align_overflow_nodes(diagram, columns)
    return [columns[node] for node in range(len(diagram.nodes))]


def _build_spanning_tree(root: int, neighbor_edges: _NeighborEdges) -> dict[int, int]:
    """Map each other node of the root's component to its parent, in breadth-first order."""
    parents: dict[int, int] = {}
    queue = [root]
    for node in queue:
        children = [neighbor for neighbor in neighbor_edges[node] if neighbor != root and neighbor not in parents]
        parents |= dict.fromkeys(children, node)
        queue += children
    return parents


def _group_branches(
    diagram: Diagram, root: int, parents: dict[int, int], neighbor_edges: _NeighborEdges
) -> dict[_BranchKey, list[int]]:
    """Group the nodes into branches: the subtrees that the root reaches by edges of one key and direction."""
    subtrees: dict[int, list[int]] = defaultdict(list)  # by the child of the root that they descend from
    ancestors: dict[int, int] = {}
    marked_nodes: set[int] = set()
    for node, parent in parents.items():
        ancestors[node] = ancestors.get(parent, node)
        subtrees[ancestors[node]].append(node)
        if diagram.nodes[node].style in ("seed", "highlighted"):
            marked_nodes.add(node)
        if diagram.nodes[node].style == "seed":
            marked_nodes.update(neighbor_edges[node])

    branches: dict[_BranchKey, list[int]] = defaultdict(list)
    for child, subtree in subtrees.items():
        edge = neighbor_edges[root][child]
        forward_side = RIGHT if edge.source == root else LEFT
        key = _BranchKey(not marked_nodes.isdisjoint(subtree), edge.key, forward_side, is_remainder=False)
        if len(branches[key]) > max(_MAX_ONE_SIDED_NODES, len(parents) / 2):
            key = key._replace(is_remainder=True)
        branches[key] += subtree
    return branches


def _assign_sides(branches: dict[_BranchKey, list[int]], neighbor_edges: _NeighborEdges) -> dict[int, int]:
    """Map each node to LEFT or RIGHT, greedily by branch. A branch to another seed or along a path goes right."""
    max_edge_bonus = sum(map(len, branches.values())) / 4 + 8
    sides: dict[int, int] = {}
    node_counts: Counter[int] = Counter()
    for key in sorted(branches, key=lambda key: (not key.leads_to_marked_node, -len(branches[key]))):
        edge_counts: Counter[int | None] = Counter()
        for node in branches[key]:
            edge_counts.update(sides.get(neighbor) for neighbor in neighbor_edges[node])
        # The cost trades balanced sides against edges across the middle, and against arrows that point left.
        costs = {side: node_counts[side] - min(2 * edge_counts[side], max_edge_bonus) for side in (RIGHT, LEFT)}
        costs[key.forward_side] -= _FORWARD_ARROW_BONUS
        side = RIGHT if key.leads_to_marked_node else min(costs, key=costs.__getitem__)
        sides |= dict.fromkeys(branches[key], side)
        node_counts[side] += len(branches[key])
    return sides


def _align_overflow_nodes(diagram: Diagram, columns: dict[int, int]) -> None:
    """Move each overflow node to the column of the drawn neighbors of its edge group."""
    group_columns = {}
    overflow_groups = {}
    for edge in diagram.edges:
        for node, neighbor in ((edge.source, edge.target), (edge.target, edge.source)):
            is_outgoing = edge.is_bidirectional or node == edge.source
            group = (node, edge.key, edge.is_bidirectional, is_outgoing)
            if diagram.nodes[neighbor].style == "overflow":
                overflow_groups[neighbor] = group
            elif neighbor != node:
                group_columns[group] = columns[neighbor]
    for node, group in overflow_groups.items():
        columns[node] = group_columns.get(group, columns[node])
