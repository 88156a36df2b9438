"""Link prediction for one query, and nearest neighbors, by label."""

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.split_files import SPLITS
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.store import get_relation_triples
from kg_pipeline.kge.model import TrainedEmbeddings, compute_norms, validate_finite_scores
from kg_pipeline.kge.relation_properties import RelationProperties
from kg_pipeline.kge.selection import select_top_k

_HEAD_COLUMN = 0
_RELATION_COLUMN = 1
_TAIL_COLUMN = 2
_UNKNOWN_SPLIT_INDEX = len(SPLITS)


def predict_completions(
    model: TrainedEmbeddings, query: tuple[str | None, str | None, str | None], top_k: int, exclude_known: bool
) -> pl.DataFrame:
    """Rank the completions of a partial triple.

    Args:
        model: The embeddings.
        query: The labels of the head, the relation and the tail, with None for the one to predict.
        top_k: The maximum number of results.
        exclude_known: Omit the completions that some split contains.

    Returns:
        The frame that `EmbeddingRun.predict` documents.

    Raises:
        InputError: If `query` does not have exactly one None, or a label has no vector.
    """
    label_count = len(query) - query.count(None)
    if label_count != 2:
        raise InputError(f"Specify exactly two of head, relation and tail, got {label_count}. The third is predicted.")
    target_column = query.index(None)
    labels = model.get_labels("relations" if target_column == _RELATION_COLUMN else "entities")
    candidate_count = len(labels)

    candidates = np.empty((candidate_count, 3), np.int32)
    for column, label in enumerate(query):
        resolve_label = model.resolve_relation if column == _RELATION_COLUMN else model.resolve_entity
        candidates[:, column] = np.arange(candidate_count) if label is None else resolve_label(label)
    scores = model.score_rows(candidates, backward=target_column == _HEAD_COLUMN)

    split_indices = _find_split_indices(model.kb, candidates[0], target_column)[:candidate_count]
    is_known = split_indices != _UNKNOWN_SPLIT_INDEX
    is_excluded = _find_excluded_self_loops(model.kb, candidates) | (is_known & exclude_known)
    top_indices = select_top_k(scores, top_k, is_excluded)
    splits = pl.Series([*SPLITS, None])[split_indices[top_indices]]
    return labels[top_indices].with_columns(score=scores[top_indices], known=is_known[top_indices], split=splits)


def find_similar_entities(model: TrainedEmbeddings, entity: int, top_k: int) -> pl.DataFrame:
    """Find an entity's nearest neighbors by cosine similarity.

    Args:
        model: The embeddings.
        entity: The index of the entity, which is excluded from the results.
        top_k: The maximum number of results.

    Returns:
        The columns `id`, `name` and `score`, in descending order of score.
    """
    vectors = model.entity_vectors
    norms = compute_norms(vectors)
    cosines = vectors @ vectors[entity] / (norms * norms[entity])
    validate_finite_scores(cosines)
    top_indices = select_top_k(cosines, top_k, is_excluded=np.arange(len(vectors)) == entity)
    return model.kb.entities[top_indices].select("id", "name", score=cosines[top_indices])


def _find_excluded_self_loops(kb: KnowledgeBase, triples: np.ndarray) -> np.ndarray:
    """Return a mask of the self-loops among `triples` whose relation has no self-loop in train."""
    is_excluded = triples[:, _HEAD_COLUMN] == triples[:, _TAIL_COLUMN]
    for index in np.flatnonzero(is_excluded):
        is_excluded[index] = not RelationProperties(kb, triples[index, _RELATION_COLUMN]).has_self_loops
    return is_excluded


def _find_split_indices(kb: KnowledgeBase, query: np.ndarray, target_column: int) -> np.ndarray:
    """Return, for each value of `query[target_column]`, the index in `SPLITS` of the split that has that triple.

    A triple of a symmetric relation that is stored only in reverse gets the reverse's split.
    """
    split_indices = _find_stored_split_indices(kb, query, target_column)
    reverse_split_indices = _find_stored_split_indices(kb, query[::-1], _TAIL_COLUMN - target_column)
    is_reverse_only = (split_indices == _UNKNOWN_SPLIT_INDEX) & (reverse_split_indices != _UNKNOWN_SPLIT_INDEX)
    candidates = np.flatnonzero(is_reverse_only)
    relations = candidates if target_column == _RELATION_COLUMN else np.full(len(candidates), query[_RELATION_COLUMN])
    for relation in np.unique(relations):
        if RelationProperties(kb, relation).is_symmetric:
            implied = candidates[relations == relation]
            split_indices[implied] = reverse_split_indices[implied]
    return split_indices


def _find_stored_split_indices(kb: KnowledgeBase, query: np.ndarray, target_column: int) -> np.ndarray:
    """Do the same as `_find_split_indices`, without regard to symmetry."""
    predicts_relation = target_column == _RELATION_COLUMN
    split_indices = np.full(kb.num_relations if predicts_relation else kb.num_entities, _UNKNOWN_SPLIT_INDEX, np.int8)
    for split_index, triples in enumerate((kb.train, kb.valid, kb.test)):
        if not predicts_relation:
            triples = get_relation_triples(triples, query[_RELATION_COLUMN])
        for column in {_HEAD_COLUMN, _TAIL_COLUMN} - {target_column}:
            triples = triples[triples[:, column] == query[column]]
        split_indices[triples[:, target_column]] = split_index
    return split_indices
