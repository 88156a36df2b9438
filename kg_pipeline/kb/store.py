"""The data of a knowledge base: labels in frames, triples in one integer array, and the indexes over both."""

import hashlib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import polars as pl

from embeddings.adjacency import Adjacency
from kg_pipeline.io.cache import build_arrays_with_cache
from kg_pipeline.kb import freebase
from kg_pipeline.kb.canonical_order import sort_labels, sort_triples
from kg_pipeline.kb.entity_pairs import find_linked_indices
from kg_pipeline.kb.relation_names import build_relation_aliases
from kg_pipeline.kb.search.homonyms import get_distinguishing_triples
from kg_pipeline.kb.search.lookup import LabelLookup
from kg_pipeline.kb.search.term_index import TermIndex
from kg_pipeline.kb.source_paths import KB_SOURCE_PATHS
from kg_pipeline.utils.forking import fork_safe, guard_class

Store = TypeVar("Store", bound="TripleStore")


@guard_class
@dataclass(frozen=True, eq=False, repr=False)
class TripleStore:
    """Immutable triples with their labels and splits. `KnowledgeBase` adds the queries and the I/O.

    A label's integer id is its row index. Labels that occur in train come first, and each group is sorted by `id`.

    Attributes:
        name: The graph's name in messages and reports.
        entities: Columns `id`, `name` and `aliases`.
        relations: Columns `id` and `name`. The name is null unless the id is a code such as P19.
        triples: Read-only int32 (head, relation, tail) rows of shape (num_triples, 3): train, valid, then test, each
            sorted by relation, head and tail.
        num_valid: The number of valid triples.
        num_test: The number of test triples.
        duplicate_count: The number of input rows that were dropped because their split already had the triple.
        leak_count: The number of triples that were dropped because an earlier split had them.
        input_paths: The paths that `load` read, which no output of this graph may replace.
    """

    name: str
    entities: pl.DataFrame
    relations: pl.DataFrame
    triples: np.ndarray
    num_valid: int = 0
    num_test: int = 0
    duplicate_count: int = 0
    leak_count: int = 0
    input_paths: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        self.triples.flags.writeable = False

    @classmethod
    def from_splits(
        cls, name: str, entities: pl.DataFrame, relations: pl.DataFrame, splits: Sequence[np.ndarray]
    ) -> Self:
        """Build a graph in canonical order, without duplicate labels or triples.

        Args:
            name: The graph's name.
            entities: Entity labels in any order. Rows with equal `id` are merged.
            relations: Relation labels, likewise.
            splits: The train, valid and test triples, as row indices into the two frames, each of shape (n, 3).

        Returns:
            The graph, whose integer ids generally differ from those in `splits`.
        """
        train = splits[0]
        entities, new_entity_indices = sort_labels(entities, train[:, ::2])
        relations, new_relation_indices = sort_labels(relations, train[:, 1])
        return cls(name, entities, relations, *sort_triples(splits, new_entity_indices, new_relation_indices))

    @property
    @fork_safe
    def train(self) -> np.ndarray:
        """The training triples, as a view of `triples`."""
        return self.triples[: len(self.triples) - self.num_valid - self.num_test]

    @property
    @fork_safe
    def valid(self) -> np.ndarray:
        """The validation triples, as a view of `triples`."""
        return self.triples[len(self.train) :][: self.num_valid]

    @property
    @fork_safe
    def test(self) -> np.ndarray:
        """The test triples, as a view of `triples`."""
        return self.triples[len(self.triples) - self.num_test :]

    @property
    @fork_safe
    def num_entities(self) -> int:
        """The number of entities in all splits."""
        return len(self.entities)

    @property
    @fork_safe
    def num_relations(self) -> int:
        """The number of relations in all splits."""
        return len(self.relations)

    @cached_property
    @fork_safe
    def num_train_entities(self) -> int:
        """The number of entities in train, which have the lowest ids. A triple with a higher id cannot be ranked."""
        return int(max(self.train[:, 0].max(), self.train[:, 2].max())) + 1

    @property
    @fork_safe
    def num_train_relations(self) -> int:
        """The number of relations in train, which have the lowest ids."""
        return int(self.train[-1, 1]) + 1

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 digest of the ids, the triples and the splits. It does not depend on names."""
        sizes = [self.num_entities, self.num_relations, len(self.train), self.num_valid, self.num_test]
        digest = hashlib.sha256(np.array(sizes, "<i8").data)
        for ids in (self.entities["id"], self.relations["id"]):
            digest.update(ids.str.len_bytes().to_numpy().astype("<u4").data)
            digest.update(ids.str.join("").item().encode())
        digest.update(self.triples.data)
        return digest.hexdigest()

    @cached_property
    def adjacency(self) -> Adjacency:
        """The CSR adjacency of the triples of all splits."""

        def build_arrays() -> dict[str, np.ndarray]:
            return Adjacency.from_triples(self.triples, self.num_entities, self.num_relations)._asdict()

        arrays = build_arrays_with_cache(
            "facts", self.triples.nbytes, lambda: self.fingerprint, build_arrays, KB_SOURCE_PATHS
        )
        return Adjacency(**arrays)

    @cached_property
    def entity_terms(self) -> TermIndex:
        """The index of the entities' ids, names and aliases."""
        return TermIndex(self.entities)

    @cached_property
    def relation_terms(self) -> TermIndex:
        """The index of the relations' ids, names and abbreviations."""
        return TermIndex(self.relations.with_columns(aliases=build_relation_aliases(self.relations["id"])))

    @property
    def entity_lookup(self) -> LabelLookup:
        """The resolver from user input to entity indices."""
        # The callbacks defer `self.adjacency`, which a successful lookup never builds.
        return LabelLookup(
            "entity",
            self.entity_terms,
            freebase.canonicalize_entities,
            get_popularity=lambda indices: self.adjacency.get_degrees(indices),
            get_descriptions=lambda indices: get_distinguishing_triples(
                self.entities, self.relations, self.adjacency, indices
            ),
        )

    @property
    def relation_lookup(self) -> LabelLookup:
        """The resolver from user input to relation indices."""
        return LabelLookup("relation", self.relation_terms, freebase.canonicalize_relations)

    def entity_index(self, text: str) -> int:
        """Look up an entity.

        Args:
            text: Its id, name or alias.

        Returns:
            Its integer id.

        Raises:
            InputError: If no entity matches, or several match equally well.
        """
        return self.entity_lookup.find_label(text)

    def relation_index(self, text: str) -> int:
        """Look up a relation.

        Args:
            text: Its id or name or, for a Freebase path or an IRI, the abbreviation that diagrams show.

        Returns:
            Its integer id.

        Raises:
            InputError: If no relation matches, or several match equally well.
        """
        index = TermIndex(self.relations).find_id(str(text))  # avoids building the abbreviations, which is slow
        return self.relation_lookup.find_label(text) if index is None else index

    def count_linked_triples(self, held_out: np.ndarray) -> int:
        """Count the triples whose two entities are linked in train, by any relation in either direction.

        Args:
            held_out: Integer (head, relation, tail) rows, such as `kb.test`.

        Returns:
            The count, which is 0 for a split that `KnowledgeBase.split` sampled.
        """
        linking_triples = self.train[find_linked_indices(self.train, held_out, self.num_entities)]
        return len(find_linked_indices(held_out, linking_triples, self.num_entities))

    def get_display_names(self, entity_indices: Sequence[int] | np.ndarray) -> list[str]:
        """Get the text that represents each entity to a user.

        Args:
            entity_indices: Integer entity ids.

        Returns:
            Each entity's `name`, or its `id` if it has no name.
        """
        labels = self.entities.select("id", "name")[list(entity_indices)]
        return labels["name"].fill_null(labels["id"]).to_list()


def get_relation_triples(triples: np.ndarray, relation: int) -> np.ndarray:
    """Get the triples of one relation by binary search.

    Args:
        triples: Rows of shape (num_triples, 3) that are sorted by relation, such as one split of a graph.
        relation: The relation's integer id.

    Returns:
        A view of `triples`.
    """
    relations = triples[:, 1]  # np.searchsorted would copy this strided column
    return triples[bisect_left(relations, relation) : bisect_left(relations, relation + 1)]


def get_relation_triples_all_splits(kb: TripleStore, relation: int) -> np.ndarray:
    """Get the train, valid and test triples of one relation.

    Args:
        kb: The graph.
        relation: The relation's integer id.

    Returns:
        A new array of shape (num_triples, 3), in that order of splits.
    """
    return np.concatenate([get_relation_triples(split, relation) for split in (kb.train, kb.valid, kb.test)])
