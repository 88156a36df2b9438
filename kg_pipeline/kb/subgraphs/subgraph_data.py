"""The contents of a subgraph, and their views as frames."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from embeddings.relation_ids import get_direction, get_relation
from kg_pipeline.kb.frames import build_triple_frame
from kg_pipeline.kb.store import TripleStore
from kg_pipeline.kb.subgraphs.traversal import EdgeGroup, Triple, get_edge_groups, to_triple_array, to_triple_list
from kg_pipeline.utils.forking import guard_class


@guard_class
@dataclass(frozen=True, eq=False, repr=False)
class SubgraphData:
    """Entities and triples of a graph, by their integer ids. `Subgraph` adds highlighting, conversion and drawing.

    Attributes:
        kb: The whole graph.
        radius: The requested number of hops.
        entity_hops: Each entity's distance from the nearest seed entity, with the seeds first. None for an entity that
            only a highlighted path added.
        triples: int32 rows of shape (num_triples, 3).
        edge_counts: The size in the whole graph of each edge group that could be expanded.
        dropped_triples: The triples among the entities that exceeded the limit.
        highlighted_triples: The triples of the highlighted paths.
        plausibility: A run's plausibility of the triples and the predictions.
        splits: Each triple's split in that run.
        predictions: Predicted triples, which are not in the graph.
    """

    kb: TripleStore
    radius: int
    entity_hops: Mapping[int, int | None]
    triples: np.ndarray
    edge_counts: Counter[EdgeGroup] = field(default_factory=Counter)
    dropped_triples: frozenset[Triple] = frozenset()
    highlighted_triples: frozenset[Triple] = frozenset()
    plausibility: dict[Triple, float] = field(default_factory=dict)
    splits: dict[Triple, str] = field(default_factory=dict)
    predictions: tuple[Triple, ...] = ()

    @property
    def entities(self) -> pl.DataFrame:
        """Columns `id`, `name` and `hops` from the nearest seed entity. Row i is node i of `to_pyg`."""
        hops = pl.Series(list(self.entity_hops.values()), dtype=pl.Int32)
        return self.kb.entities[list(self.entity_hops)].select("id", "name", hops=hops)

    @property
    def depth(self) -> int:
        """The largest distance of an entity from the seed entities."""
        return max(hops or 0 for hops in self.entity_hops.values())

    @property
    def is_capped(self) -> bool:
        """Whether a limit excluded any triple."""
        return bool(self.truncated_edge_counts or self.dropped_triples)

    @cached_property
    def truncated_edge_counts(self) -> Counter[EdgeGroup]:
        """The number of excluded triples in each edge group that has any."""
        if not self.edge_counts:
            return Counter()
        included_counts: Counter[EdgeGroup] = Counter()
        for triple in to_triple_list(self.triples):
            included_counts.update(get_edge_groups(triple))
        return self.edge_counts - included_counts

    @property
    def left_out(self) -> pl.DataFrame:
        """The excluded triples: an entity's `id` and `name`, a `relation`, a `direction`, and the count of `facts`."""
        entities, directed_relations = np.array(list(self.truncated_edge_counts), np.int32).reshape(-1, 2).T
        return self.kb.entities[entities].select(
            "id",
            "name",
            relation=self.kb.relations["id"][get_relation(directed_relations)],
            direction=pl.Series(["out", "in"])[get_direction(directed_relations)],
            facts=pl.Series(list(self.truncated_edge_counts.values()), dtype=pl.Int64),
        )

    @property
    def predicted(self) -> pl.DataFrame:
        """The missing triples that a run predicts. Diagrams draw them dashed, and conversions omit them."""
        return self._build_frame(to_triple_array(self.predictions)).drop("split")

    def to_frame(self) -> pl.DataFrame:
        """Return the triples: `head`, `relation`, `tail`, their names, `split` and, from a run, `plausibility`."""
        return self._build_frame(self.triples)

    def _build_frame(self, triples: np.ndarray) -> pl.DataFrame:
        frame = build_triple_frame(self.kb, triples)
        if not self.plausibility:
            return frame
        keys = to_triple_list(triples)
        return frame.with_columns(
            split=pl.Series([self.splits.get(key) for key in keys], dtype=pl.String),
            plausibility=pl.Series([self.plausibility.get(key) for key in keys], dtype=pl.Float64),
        )
