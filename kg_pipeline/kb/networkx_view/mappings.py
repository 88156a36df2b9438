"""The nested dicts of a NetworkX graph, built lazily from the adjacency."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from embeddings.relation_ids import invert_relation
from kg_pipeline.kb.directions import Direction, build_direction_mask
from kg_pipeline.kb.networkx_view.node_index import NodeIndex
from kg_pipeline.kb.networkx_view.readonly import ReadOnlyDict, SharedDict

HUB_DEGREE = 256  # above this degree, a large graph builds no dict of a node's neighbors


class _StreamingMapping(Mapping[str, Any]):
    """A mapping that iterates over its items faster than it could look up each key."""

    def iter_items(self) -> Iterator[tuple[str, Any]]:
        """Iterate over the (key, value) pairs."""
        raise NotImplementedError

    def items(self) -> ItemsView[str, Any]:
        return _StreamingItems(self)

    def values(self) -> ValuesView[Any]:
        return _StreamingValues(self)

    def __repr__(self) -> str:
        return repr(dict(self.iter_items()))


class _StreamingItems(ItemsView[str, Any]):
    _mapping: _StreamingMapping

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return self._mapping.iter_items()


class _StreamingValues(ValuesView[Any]):
    _mapping: _StreamingMapping

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping.iter_items())


class _EntityMapping(_StreamingMapping):
    """A mapping whose keys are all entity ids, in the order of their indices."""

    def __init__(self, node_index: NodeIndex) -> None:
        self.node_index = node_index
        self._num_nodes = node_index.kb.num_entities

    def __len__(self) -> int:
        return self._num_nodes

    def __iter__(self) -> Iterator[str]:
        return map(self.node_index.get_node, range(self._num_nodes))

    def __contains__(self, node: object) -> bool:
        return self.node_index.find_entity(node) is not None


class NodeMapping(_EntityMapping):
    """NetworkX's `_node`: node -> attributes.

    Args:
        node_index: The graph's nodes.
    """

    def __init__(self, node_index: NodeIndex) -> None:
        super().__init__(node_index)
        self._names = node_index.kb.entities["name"]

    def __getitem__(self, node: str) -> ReadOnlyDict:
        return ReadOnlyDict(name=self._names.item(self.node_index.get_entity(node)) or node)

    def iter_items(self) -> Iterator[tuple[str, ReadOnlyDict]]:
        return ((node, ReadOnlyDict(name=name or node)) for node, name in zip(self, self._names, strict=True))


class AdjacencyMapping(_EntityMapping):
    """NetworkX's `_succ`, `_pred` or `_adj`: node -> neighbor -> relation -> attributes.

    Args:
        node_index: The graph's nodes.
        direction: Which of a node's edges to include.
    """

    def __init__(self, node_index: NodeIndex, direction: Direction) -> None:
        super().__init__(node_index)
        self._direction = direction
        self.adjacency = node_index.kb.adjacency
        self.relation_mask = build_direction_mask(node_index.kb.num_relations, direction)
        self._edge_keys = [
            keys if is_included else None
            for keys, is_included in zip(node_index.edge_keys, self.relation_mask.tolist(), strict=True)
        ]
        # A memoryview yields Python integers, several times faster than an array yields NumPy scalars.
        self._offsets = self.adjacency.offsets.data
        self._directed_relations = self.adjacency.directed_relations.data
        self._neighbors = self.adjacency.neighbors.data
        self._get_cached_neighbors = lru_cache(node_index.cache_size)(self._build_neighbors)
        self._get_hub_neighbors = cache(lambda entity: _HubNeighbors(self, entity))

    def __reduce__(self) -> tuple[Any, ...]:
        return AdjacencyMapping, (self.node_index, self._direction)

    def __getitem__(self, node: str) -> Mapping[str, SharedDict]:
        entity = self.node_index.find_entity(node)  # `get_entity` would add a Python call to the hottest path
        if entity is None:
            raise KeyError(node)
        return self._get_cached_neighbors(entity)

    def iter_items(self) -> Iterator[tuple[str, Mapping[str, SharedDict]]]:
        get_neighbors = self._get_cached_neighbors if self.node_index.is_small else self._build_neighbors
        return zip(self, map(get_neighbors, range(len(self))), strict=True)

    def group_edges(self, directed_relations: Iterable[int], neighbors: Iterable[int]) -> ReadOnlyDict:
        """Group one node's edges by neighbor, and omit those in the other direction.

        Args:
            directed_relations: Each edge's directed relation.
            neighbors: Each edge's target entity index.

        Returns:
            Neighbor -> relation -> attributes.
        """
        get_node = self.node_index.get_node
        edge_keys = self._edge_keys
        keys_by_node: dict[str, SharedDict] = {}
        # The `strict` keyword would cost a tenth of a traversal's time.
        for directed_relation, neighbor in zip(directed_relations, neighbors):  # noqa: B905
            keys = edge_keys[directed_relation]
            if keys is not None:
                node = get_node(neighbor)
                keys_by_node[node] = SharedDict(keys_by_node[node] | keys) if node in keys_by_node else keys
        return ReadOnlyDict(keys_by_node)

    def _build_neighbors(self, entity: int) -> Mapping[str, SharedDict]:
        start = self._offsets[entity]
        stop = self._offsets[entity + 1]
        if stop - start > HUB_DEGREE and not self.node_index.is_small:
            return self._get_hub_neighbors(entity)
        return self.group_edges(self._directed_relations[start:stop], self._neighbors[start:stop])


class _HubNeighbors(_StreamingMapping):
    """Neighbor -> relation -> attributes, for a node with too many neighbors to build a dict for each lookup."""

    def __init__(self, parent: AdjacencyMapping, hub: int) -> None:
        self._parent = parent
        self._hub = hub

    def __len__(self) -> int:
        return len(self._distinct_neighbors)

    def __iter__(self) -> Iterator[str]:
        return map(self._parent.node_index.get_node, self._distinct_neighbors.data)

    def __getitem__(self, node: str) -> SharedDict:
        neighbor = self._parent.node_index.get_entity(node)
        hub_relations, hub_targets = self._parent.adjacency.get_edges(self._hub)
        neighbor_relations, neighbor_targets = self._parent.adjacency.get_edges(neighbor)
        # Both endpoints list an edge, so scan the one of lower degree.
        if len(hub_relations) < len(neighbor_relations):
            directed_relations = hub_relations[hub_targets == neighbor]
        else:
            directed_relations = invert_relation(neighbor_relations[neighbor_targets == self._hub])
        return self._parent.group_edges(directed_relations.tolist(), [neighbor] * len(directed_relations))[node]

    def iter_items(self) -> Iterator[tuple[str, SharedDict]]:
        directed_relations, neighbors = self._get_edges()
        return iter(self._parent.group_edges(directed_relations.data, neighbors.data).items())

    @cached_property
    def _distinct_neighbors(self) -> np.ndarray:
        """The neighbors in order of first occurrence, which is the order of a dict."""
        _, neighbors = self._get_edges()
        _, first_indices = np.unique(neighbors, return_index=True)
        return neighbors[np.sort(first_indices)]

    def _get_edges(self) -> tuple[np.ndarray, np.ndarray]:
        directed_relations, neighbors = self._parent.adjacency.get_edges(self._hub)
        is_included = self._parent.relation_mask[directed_relations]
        return directed_relations[is_included], neighbors[is_included]
