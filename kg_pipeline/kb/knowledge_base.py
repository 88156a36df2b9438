"""The public interface of a knowledge base. The data are in `store`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError, validate_integer
from kg_pipeline.kb import serialization, splits, summary
from kg_pipeline.kb.directions import Direction
from kg_pipeline.kb.frames import build_triple_frame
from kg_pipeline.kb.store import TripleStore
from kg_pipeline.kb.subgraphs.neighborhood import compute_default_max_nodes, sample_neighborhood
from kg_pipeline.kb.subgraphs.paths import GraphPath, build_graph_path, iter_shortest_paths
from kg_pipeline.kb.subgraphs.queries import Labels, Limit, build_filtered_adjacency, parse_limit, to_label_list
from kg_pipeline.kb.subgraphs.subgraph import Subgraph
from kg_pipeline.utils.forking import guard_class

if TYPE_CHECKING:
    import networkx as nx


@guard_class
@dataclass(frozen=True, eq=False, repr=False)
class KnowledgeBase(TripleStore):
    """An immutable knowledge graph, as `load` returns it. `TripleStore` documents its attributes."""

    def __getstate__(self) -> dict[str, Any]:
        """Omit the cached NetworkX view, which is rebuilt at its first use."""
        return {name: value for name, value in vars(self).items() if name != "graph"}

    def __repr__(self) -> str:
        return f"<KnowledgeBase {self.name!r}: {summary.format_sizes(self)}>"

    def _repr_html_(self) -> str:
        return summary.render_summary(self)

    @cached_property
    def graph(self) -> "nx.MultiDiGraph":
        """A read-only NetworkX view of all splits. Nodes are entity ids with a `name`; edge keys are relation ids."""
        from kg_pipeline.kb.networkx_view.graph import build_graph_view  # NetworkX is slow to import
        from kg_pipeline.kb.networkx_view.node_index import NodeIndex

        return build_graph_view(NodeIndex(self))

    def stats(self) -> dict[str, Any]:
        """Return the graph's sizes, leakage counts and degree statistics, as JSON values."""
        return summary.compute_statistics(self)

    def search(self, text: str, top: int = 10, *, exact: bool = False) -> pl.DataFrame:
        """Search the entities' ids, names and aliases, tolerating case, accents, typos and word order.

        Args:
            text: The query.
            top: The maximum number of entities.
            exact: Return only matches that score 1, which is much faster.

        Returns:
            One row per entity, best first: `id`, `name`, the term that `matched`, a `score` that is 1 for an exact
            match, the number of `facts`, which breaks ties, and `about`, a few triples that distinguish the entity.

        Raises:
            InputError: If `text` is too long for a fuzzy search and has no exact match.
        """
        return self.entity_lookup.search_labels(text, top, exact)

    def facts(self, entity: str, *, direction: Direction = "both", relations: Labels | None = None) -> pl.DataFrame:
        """List the triples of one entity.

        Args:
            entity: Its id, name or alias.
            direction: "out" for the triples with it as head, "in" for those with it as tail, or "both".
            relations: Only the triples of these relations. By default, all.

        Returns:
            Columns `head`, `relation`, `tail`, `head_name`, `tail_name` and `split`, with outgoing triples first.
        """
        graph = build_filtered_adjacency(self, direction, relations)
        return build_triple_frame(self, graph.get_incident_triples(self.entity_index(entity)))

    def paths(
        self,
        source: str,
        target: str,
        *,
        top: int = 10,
        max_hops: int | None = None,
        direction: Direction = "both",
        relations: Labels | None = None,
    ) -> list[GraphPath]:
        """Find the shortest simple paths between two entities.

        Args:
            source: The first entity's id, name or alias.
            target: The last entity's id, name or alias.
            top: The maximum number of paths.
            max_hops: The maximum length of a path. By default, unlimited.
            direction: Follow triples "out" from head to tail, "in" from tail to head, or "both" ways.
            relations: Follow only these relations. By default, all.

        Returns:
            The paths, shortest first. Among equally long ones, those that avoid hubs tend to come first.

        Raises:
            InputError: If `source` and `target` are the same entity.
        """
        graph = build_filtered_adjacency(self, direction, relations)
        source_index = self.entity_index(source)
        target_index = self.entity_index(target)
        if source_index == target_index:
            raise InputError(
                f"source {source!r} and target {target!r} are the same entity. Give two different entities."
            )
        max_hops = self.num_entities if max_hops is None else validate_integer("max_hops", max_hops, 1)
        paths = iter_shortest_paths(graph, source_index, target_index, max_hops)
        return [build_graph_path(self, graph, path) for path in islice(paths, validate_integer("top", top, 1))]

    def subgraph(
        self,
        entities: Labels,
        hops: int = 1,
        *,
        direction: Direction = "both",
        relations: Labels | None = None,
        max_nodes: Limit = None,
        max_facts: Limit = None,
    ) -> Subgraph:
        """Extract the k-hop neighborhood of some entities.

        Args:
            entities: One seed entity or several, each by id, name or alias.
            hops: The maximum distance from a seed entity.
            direction: Follow triples "out" from head to tail, "in" from tail to head, or "both" ways.
            relations: Follow only these relations. By default, all.
            max_nodes: A number, or "all". By default 30, or more if the seed entities have many relations.
            max_facts: A number, or "all". By default 1.5 times `max_nodes`. A triple and its reverse count as one.

        Returns:
            The entities and the triples among them. A notebook displays it as a diagram.
        """
        graph = build_filtered_adjacency(self, direction, relations)
        seed_entities = list(dict.fromkeys(map(self.entity_index, to_label_list(entities, "entity"))))
        hops = validate_integer("hops", hops, 0)
        if max_nodes is None:
            max_nodes = compute_default_max_nodes(graph, seed_entities, hops)
        node_limit = parse_limit("max_nodes", max_nodes, minimum=len(seed_entities))
        if max_facts is None:
            triple_limit = math.inf if max_nodes == "all" else 3 * node_limit // 2
        else:
            triple_limit = parse_limit("max_facts", max_facts, minimum=1)
        return Subgraph(self, hops, *sample_neighborhood(graph, seed_entities, hops, node_limit, triple_limit))

    def split(self, seed: int = 0) -> Self:
        """Sample whichever of valid and test is missing from train: about a tenth each, at most 5,000 triples.

        All the triples between two entities go to one split, so no sampled triple's entities are linked in train.
        Every entity and relation of train stays in train, so ids do not change. See docs/splits.md.

        Args:
            seed: Seeds the sample.

        Returns:
            The graph with its existing splits unchanged, and the missing ones filled as far as that is possible.
        """
        return splits.fill_missing_splits(self, seed)

    def unsplit(self) -> Self:
        """Return the graph with all triples in train. Ids change if some label occurred only in valid or test."""
        if not (self.num_valid or self.num_test):
            return self
        empty = self.triples[:0]
        merged = self.from_splits(self.name, self.entities, self.relations, [self.triples, empty, empty])
        return replace(
            merged, duplicate_count=self.duplicate_count, leak_count=self.leak_count, input_paths=self.input_paths
        )

    def is_split_of(self, source: "KnowledgeBase") -> bool:
        """Check whether this graph is `source` with its missing valid or test split taken from train, by any method.

        Args:
            source: A graph as it was loaded, before `split`.

        Returns:
            True if both have the same ids and triples, and every split that `source` holds out is unchanged here.
        """
        if self.fingerprint == source.fingerprint:
            return True
        # Undo the split: move each split that `source` lacks back to train.
        arrays = [self.train, self.valid, self.test]
        for index, source_size in ((1, source.num_valid), (2, source.num_test)):
            if not source_size:
                arrays[0] = np.concatenate([arrays[0], arrays[index]])
                arrays[index] = self.triples[:0]
        return self.from_splits(self.name, self.entities, self.relations, arrays).fingerprint == source.fingerprint

    def with_names_from(self, other: "KnowledgeBase") -> Self:
        """Copy names from another graph, since a file of newer triples usually comes without them.

        Args:
            other: A graph whose labels are matched by `id`.

        Returns:
            This graph if any of its entities has a name. Otherwise a copy with the names and aliases of `other`, in
            which a relation that has a name keeps it.
        """
        if self.entities["name"].count():
            return self
        entities = self.entities.select("id").join(other.entities, "id", "left", maintain_order="left")
        entities = entities.with_columns(pl.col("aliases").fill_null([]))
        relations = self.relations.update(other.relations, "id").update(self.relations)
        return replace(self, entities=entities, relations=relations)

    def save(self, folder: str | PathLike[str]) -> None:
        """Save the graph atomically.

        Args:
            folder: The output directory.

        Raises:
            InputError: If it already exists and is not empty, or cannot be written.
        """
        serialization.save_store(self, Path(folder))

    @classmethod
    def open(cls, folder: str | PathLike[str]) -> Self:
        """Load a saved graph, and verify its checksums and its fingerprint.

        Args:
            folder: A directory that `save` wrote.

        Returns:
            The graph, with memory-mapped triples.

        Raises:
            InputError: If a file is missing or corrupt, or a later release wrote the directory.
        """
        return serialization.load_store(cls, Path(folder))
