"""An undirected, mutable copy of the graph that copies each node at its first access.

NetworkX calls `to_undirected()` on the whole graph even for one node's `ego_graph`.
"""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import networkx as nx

from embeddings.relation_ids import is_inverse
from kg_pipeline.kb.networkx_view.mappings import NodeMapping
from kg_pipeline.kb.networkx_view.node_index import NodeIndex


class _LazyDict(MutableMapping[str, Any]):
    """A dict with the keys of `nodes`. A value is built at its first access, and all are before any write."""

    def __init__(self, nodes: NodeMapping, build_value: Callable[[str], Any]) -> None:
        self._keys: Mapping[str, Any] = nodes
        self._build_value = build_value
        self._values: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __contains__(self, node: object) -> bool:
        return node in self._keys

    def __getitem__(self, node: str) -> Any:
        if node not in self._values and node in self._keys:
            self._values[node] = self._build_value(node)
        return self._values[node]

    def __setitem__(self, node: str, value: Any) -> None:
        self._materialize_dict()[node] = value

    def __delitem__(self, node: str) -> None:
        del self._materialize_dict()[node]

    def clear(self) -> None:
        self._keys = self._values = {}

    def __repr__(self) -> str:
        return repr(self._materialize_dict())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self._materialize_dict(),)

    def _materialize_dict(self) -> dict[str, Any]:
        """Build every remaining value. From then on, one dict holds both the keys and the values."""
        if self._keys is not self._values:
            self._keys = self._values = dict(self)
        return self._values


def build_undirected_copy(node_index: NodeIndex) -> nx.MultiGraph:
    """Build a lazy undirected copy of a graph.

    Args:
        node_index: The graph's nodes.

    Returns:
        The result of `MultiDiGraph.to_undirected`, with nodes, neighbors and keys in the same order.
    """
    # Both endpoints of an edge must hold the same dict. It waits here until the second one is accessed.
    pending_keys: dict[tuple[int, int], dict[str, Any]] = {}

    def build_neighbors(node: str) -> dict[str, Any]:
        entity = node_index.get_entity(node)
        directed_relations, neighbors = node_index.kb.adjacency.get_edges(entity)
        edges = zip(directed_relations.tolist(), neighbors.tolist(), strict=True)
        edges_by_head = sorted(edges, key=lambda edge: edge[1] if is_inverse(edge[0]) else entity)
        keys_by_neighbor: dict[int, dict[str, Any]] = {}
        for directed_relation, neighbor in edges_by_head:
            [relation_id] = node_index.edge_keys[directed_relation]
            keys_by_neighbor.setdefault(neighbor, {})[relation_id] = {}
        for neighbor, keys in keys_by_neighbor.items():
            if (neighbor, entity) in pending_keys:
                keys_by_neighbor[neighbor] = pending_keys.pop((neighbor, entity))
            else:
                pending_keys[entity, neighbor] = keys
        return {node_index.get_node(neighbor): keys for neighbor, keys in keys_by_neighbor.items()}

    nodes = NodeMapping(node_index)
    graph = nx.MultiGraph(name=node_index.kb.name)
    graph._node = _LazyDict(nodes, lambda node: nodes[node].copy())
    graph._adj = _LazyDict(nodes, build_neighbors)
    return graph
