"""Directed triples with the surface names of their entities."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self
from urllib.parse import unquote

import numpy as np
import polars as pl

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.utils.chunking import split_into_chunks

CHUNK_SIZE = 1_024  # triples that are featurized at once
_MAX_NAME_LENGTH = 200  # characters; a longer text is a description

# Freebase and Wikidata ids, blank nodes, zero-padded serial numbers and hashes.
_OPAQUE_ID = re.compile(r"^/[mg]/\w+$|[/:][QP]\d+$|^_:|^0\d{4,}$|(^|[/:#])[\da-f-]{32,}$")
_ALPHANUMERIC_CODE = re.compile(r"(^|[/#])[A-Za-z]+[-_:]?\d+$")
_IRI = re.compile(r"\w+://\S*[/#]([^/#\s]+)/?")


@dataclass(frozen=True, eq=False)
class NamedTriples:
    """The triples that questions ask about, each directed from its topic entity to its answer.

    Attributes:
        indices: Integer (topic, directed relation, answer) rows of shape (num_triples, 3). An entity that is not in
            the graph is -1.
        topic_names: The surface name of each topic, or "" if it has none.
        answer_names: The surface name of each answer, or "" if it has none.
    """

    indices: np.ndarray
    topic_names: list[str]
    answer_names: list[str]

    @classmethod
    def from_graph(cls, kb: KnowledgeBase, indices: np.ndarray) -> Self:
        """Look up the entity names of directed triples.

        Args:
            kb: The graph that `indices` refers to.
            indices: Integer (topic, directed relation, answer) rows of shape (num_triples, 3).

        Returns:
            The triples with their names.
        """
        return cls(indices, get_surface_names(kb, indices[:, 0]), get_surface_names(kb, indices[:, 2]))

    @property
    def topics(self) -> np.ndarray:
        """Topic entity indices of shape (num_triples,)."""
        return self.indices[:, 0]

    @property
    def directed_relations(self) -> np.ndarray:
        """Directed relation ids of shape (num_triples,)."""
        return self.indices[:, 1]

    @property
    def answers(self) -> np.ndarray:
        """Answer entity indices of shape (num_triples,)."""
        return self.indices[:, 2]

    def __len__(self) -> int:
        return len(self.indices)

    def iter_chunks(self) -> Iterator[Self]:
        """Iterate over consecutive slices of at most `CHUNK_SIZE` triples."""
        return map(self.select_rows, split_into_chunks(range(len(self)), CHUNK_SIZE))

    def select_rows(self, triple_indices: Sequence[int]) -> Self:
        """Select a subset.

        Args:
            triple_indices: The rows to keep.

        Returns:
            Those triples, in the order of `triple_indices`.
        """
        topic_names = [self.topic_names[index] for index in triple_indices]
        answer_names = [self.answer_names[index] for index in triple_indices]
        return type(self)(self.indices[list(triple_indices)], topic_names, answer_names)


def count_prior_occurrences(values: np.ndarray) -> pl.Series:
    """Count how often each value has already occurred.

    Args:
        values: Integers of shape (num_values,).

    Returns:
        One count for each value: 0, 0, 1 for 7, 8, 7.
    """
    return pl.Series(values).to_frame().select(pl.int_range(pl.len()).over(pl.first())).to_series()


def get_surface_names(kb: KnowledgeBase, entities: np.ndarray) -> list[str]:
    """Look up the text by which a question refers to each entity.

    Args:
        kb: The graph.
        entities: Entity indices of shape (num_entities,), with -1 for one that is not in the graph.

    Returns:
        Each entity's name, or else its id if that consists of words, or else "".
    """
    entity_ids = kb.entities["id"]
    is_wikidata = bool(re.fullmatch(r"Q\d+", entity_ids[len(entity_ids) // 2]))
    # If most entities have a name, an id such as `E17` is a code and no name.
    has_code_ids = is_wikidata or 2 * kb.entities["name"].null_count() < len(entity_ids)

    def get_surface_name(entity_id: str, name: str | None) -> str:
        # The RDF reader names an IRI after its last segment, even an opaque one.
        if name and not (entity_id.endswith(name) and _OPAQUE_ID.search(entity_id)):
            return _normalize_name(name)
        return "" if has_code_ids and _ALPHANUMERIC_CODE.search(entity_id) else verbalize_id(entity_id)

    rows = kb.entities.select("id", "name")[np.maximum(entities, 0)].iter_rows()
    return ["" if entity < 0 else get_surface_name(*row) for entity, row in zip(entities.tolist(), rows, strict=True)]


def verbalize_id(entity_id: str) -> str:
    """Convert an id to a name.

    Args:
        entity_id: An id such as `Marie_Curie`, or an IRI.

    Returns:
        The words of the id, or of an IRI's last segment. "" if the id is opaque or too long.
    """
    if _OPAQUE_ID.search(entity_id):
        return ""
    iri_match = _IRI.fullmatch(entity_id)
    text = unquote(iri_match[1]) if iri_match else entity_id
    return _normalize_name(text.replace("_", " "))


def _normalize_name(text: str) -> str:
    """Collapse whitespace, or return "" for a text that is too long to be a name."""
    return " ".join(text.split()) if len(text) <= _MAX_NAME_LENGTH else ""
