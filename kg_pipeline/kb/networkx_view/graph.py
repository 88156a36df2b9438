"""A knowledge base as a read-only `networkx.MultiDiGraph`."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import networkx as nx
import numpy as np
from networkx.classes import reportviews

from embeddings.relation_ids import get_direction
from kg_pipeline.kb.directions import Direction
from kg_pipeline.kb.networkx_view.mappings import AdjacencyMapping, NodeMapping
from kg_pipeline.kb.networkx_view.node_index import NodeIndex
from kg_pipeline.kb.networkx_view.readonly import ReadOnlyDict, reject_write
from kg_pipeline.kb.networkx_view.undirected import build_undirected_copy

_DEGREE_BLOCK_SIZE = 1 << 16  # entities; a single block would need as much memory as the adjacency


def build_graph_view(node_index: NodeIndex) -> "GraphView":
    """Wrap a graph for NetworkX, without copying its edges.

    Args:
        node_index: The graph's nodes.

    Returns:
        A read-only view of all splits. Nodes are entity ids with a `name`, and edge keys are relation ids.
    """
    graph = object.__new__(GraphView)  # `GraphView()` returns a plain graph
    graph._node_index = node_index
    graph._attributes = ReadOnlyDict(name=node_index.kb.name)
    graph._node = NodeMapping(node_index)
    graph._succ = AdjacencyMapping(node_index, "out")
    graph._pred = AdjacencyMapping(node_index, "in")
    graph.__networkx_cache__ = {}
    return graph


class GraphView(nx.MultiDiGraph):
    """The result of `build_graph_view`. It overrides the members that NetworkX computes by visiting every edge."""

    _node_index: NodeIndex
    frozen = True
    graph = property(lambda self: self._attributes, reject_write)
    add_node = add_nodes_from = remove_node = remove_nodes_from = clear = update = reject_write
    add_edge = add_edges_from = add_weighted_edges_from = remove_edge = remove_edges_from = clear_edges = reject_write

    def __new__(cls, *arguments: Any, **attributes: Any) -> nx.MultiDiGraph:
        """Return a plain, mutable graph, since NetworkX calls `G.__class__()` to create each copy and result."""
        return nx.MultiDiGraph(*arguments, **attributes)

    def __reduce__(self) -> tuple[Any, ...]:
        return build_graph_view, (self._node_index,)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def size(self, weight: str | None = None) -> float:
        num_triples = len(self._node_index.kb.triples)
        return num_triples if weight is None else float(num_triples)

    def to_undirected(self, reciprocal: bool = False, as_view: bool = False) -> nx.MultiGraph:
        if not as_view:
            return super().to_undirected(reciprocal) if reciprocal else build_undirected_copy(self._node_index)
        view = nx.freeze(nx.MultiGraph())  # NetworkX's undirected view would first build two sets of all nodes
        view._graph = self
        view.graph = self.graph
        view._node = self._node
        view._adj = self._undirected_adjacency
        return view

    @cached_property
    def edges(self) -> "EdgeView":
        return EdgeView(self)

    @property
    def out_edges(self) -> "EdgeView":
        return self.edges

    @cached_property
    def degree(self) -> "DegreeView":
        return DegreeView(self)

    @cached_property
    def in_degree(self) -> "InDegreeView":
        return InDegreeView(self)

    @cached_property
    def out_degree(self) -> "OutDegreeView":
        return OutDegreeView(self)

    @cached_property
    def _undirected_adjacency(self) -> AdjacencyMapping:
        return AdjacencyMapping(self._node_index, "both")

    @cached_property
    def _degrees(self) -> dict[Direction, np.ndarray]:
        adjacency = self._node_index.kb.adjacency
        degrees = np.diff(adjacency.offsets).astype(np.int32)
        blocks = []
        for start in range(0, len(degrees), _DEGREE_BLOCK_SIZE):
            offsets = adjacency.offsets[start : start + _DEGREE_BLOCK_SIZE + 1]
            is_incoming = get_direction(adjacency.directed_relations[offsets[0] : offsets[-1]])
            blocks.append(np.add.reduceat(is_incoming, offsets[:-1] - offsets[0], dtype=np.int32))
        in_degrees = np.concatenate(blocks)
        return {"both": degrees, "out": degrees - in_degrees, "in": in_degrees}


class DegreeView(reportviews.DiMultiDegreeView):
    """Degrees from a precomputed array. No edge has attributes, so each has weight 1 for any `weight` argument."""

    direction: Direction = "both"

    def __getitem__(self, node: str) -> int:
        return self._graph._degrees[self.direction].item(self._graph._node_index.get_entity(node))

    def __iter__(self) -> Iterator[tuple[str, int]]:
        if self._nodes is self._succ:  # not restricted to some nodes
            return zip(self._nodes, self._graph._degrees[self.direction].data, strict=True)
        return ((node, self[node]) for node in self._nodes)


class InDegreeView(DegreeView):
    """The number of triples with each node as tail."""

    direction = "in"


class OutDegreeView(DegreeView):
    """The number of triples with each node as head."""

    direction = "out"


class EdgeDataView(reportviews.OutMultiEdgeDataView):
    """The result of `edges(...)`, whose length is computed from degrees."""

    def __len__(self) -> int:
        graph = self._viewer._graph
        return graph.size() if self._nbunch is None else sum(graph.out_degree[node] for node in self._nbunch)


class EdgeView(reportviews.OutMultiEdgeView):
    """The edges, whose length takes constant time."""

    dataview = EdgeDataView

    def __len__(self) -> int:
        return self._graph.size()
