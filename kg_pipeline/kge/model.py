"""Embedding weights together with their graph and settings: the input of prediction, analysis and export."""

from typing import Literal

import numpy as np
import polars as pl

from embeddings.relation_ids import count_directed_relations
from embeddings.scoring import score_triples
from embeddings.settings import EmbeddingSettings
from embeddings.triple_index import to_directed_triples, validate_ids
from embeddings.utils.errors import DivergenceError, InputError
from embeddings.weights import NamedArrays
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.utils.forking import fork_safe, guard_class

TableName = Literal["entities", "relations"]

_MIN_NORM = np.float32(1e-12)


@guard_class
class TrainedEmbeddings:
    """The vectors of a graph's entities and relations, and the score function that they were trained for.

    Attributes:
        kb: The graph, split as it was for training. Only labels that occur in its train split have vectors.
        settings: The model's settings.
        weights: The float32 tables by name. With reciprocal relations, each relation has two rows.
    """

    def __init__(self, kb: KnowledgeBase, settings: EmbeddingSettings, weights: NamedArrays) -> None:
        self.kb = kb
        self.settings = settings
        self.weights = weights

    @property
    @fork_safe
    def entity_vectors(self) -> np.ndarray:
        """Row i belongs to `kb.entities[i]`. Entities that occur only in held-out triples are last, and have no row."""
        return self.weights["entities"]

    @property
    @fork_safe
    def relation_vectors(self) -> np.ndarray:
        """Row i belongs to `kb.relations[i]`, in the direction from head to tail."""
        rows_per_relation = count_directed_relations(1) if self.settings.reciprocal else 1
        return self.weights["relations"][::rows_per_relation]

    def resolve_entity(self, text: str) -> int:
        """Return the index of the entity whose id, name or alias is `text`. Raise `InputError` if it has no vector."""
        return _validate_has_vector(text, self.kb.entity_index(text), self.entity_vectors)

    def resolve_relation(self, text: str) -> int:
        """Return the index of the relation named `text`. Raise `InputError` if it has no vector."""
        return _validate_has_vector(text, self.kb.relation_index(text), self.relation_vectors)

    def get_vectors(self, table: str) -> np.ndarray:
        """Return the vectors of `table`, which is "entities" or "relations"."""
        return self.entity_vectors if table == "entities" else self.relation_vectors

    def get_labels(self, table: str) -> pl.DataFrame:
        """Return the `id` and `name` of each vector of `table`."""
        return getattr(self.kb, table).select("id", "name").head(len(self.get_vectors(table)))

    def get_vector_indices(self, ids: pl.Series, table: TableName) -> np.ndarray:
        """Look up many ids, which may come from another copy of the graph.

        Args:
            ids: Exact ids, as strings.
            table: Whether they are those of entities or of relations.

        Returns:
            The int32 row of each id in `entity_vectors` or `relation_vectors`, or -1 if it has none.
        """
        term_index = self.kb.entity_terms if table == "entities" else self.kb.relation_terms
        indices = term_index.find_ids(ids).cast(pl.Int32).fill_null(-1).to_numpy()
        return np.where(indices < len(self.get_vectors(table)), indices, -1)

    @fork_safe
    def score_rows(self, triples: np.ndarray, backward: bool = False) -> np.ndarray:
        """Score integer triples.

        Args:
            triples: (head, relation, tail) rows of shape (num_triples, 3).
            backward: Score as in head prediction instead of tail prediction. They differ with reciprocal relations.

        Returns:
            Scores of shape (num_triples,). Higher is more plausible.

        Raises:
            InputError: If an index has no vector.
            DivergenceError: If a score is not finite.
        """
        validate_ids(triples, len(self.entity_vectors), len(self.relation_vectors))
        scores = score_triples(self.settings, self.weights, to_directed_triples(triples, backward))
        validate_finite_scores(scores)
        return scores


def compute_norms(vectors: np.ndarray) -> np.ndarray:
    """Return the L2 norm of each row of `vectors`, clamped above zero. Unlike `np.linalg.norm`, it copies no table."""
    return np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), _MIN_NORM)


def validate_finite_scores(scores: np.ndarray) -> None:
    """Raise `DivergenceError` if one of `scores` is NaN or infinite."""
    if not np.isfinite(scores).all():
        raise DivergenceError("Some scores are NaN or infinite, so the weights are corrupt. Train the run again.")


def _validate_has_vector(text: str, index: int, vectors: np.ndarray) -> int:
    if index >= len(vectors):
        raise InputError(f"{text!r} occurs only in held-out triples, so it has no vector. Train with --all-facts.")
    return index
