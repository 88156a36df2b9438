"""Detection of stored triples that may be errors.

A model memorizes its training triples, including the wrong ones, and on a small graph it ranks them all first. So the
score is only one of three signals. The other two hardly depend on the triple itself: the type anomaly, which is how
little each entity resembles the relation's other heads or tails, and the cardinality anomaly, which is how unusual its
number of triples of that relation is.
"""

from itertools import pairwise

import numpy as np
import polars as pl
from tqdm import tqdm

from embeddings import ranking
from embeddings.utils.errors import validate_integer
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.io.split_files import SPLITS
from kg_pipeline.kb.frames import build_label_frame
from kg_pipeline.kb.store import get_relation_triples
from kg_pipeline.kge.analysis.plausibility import compute_bidirectional_scores, compute_plausibility
from kg_pipeline.kge.evaluation import get_evaluable_triples
from kg_pipeline.kge.model import TrainedEmbeddings, compute_norms
from kg_pipeline.kge.relation_properties import RelationProperties
from kg_pipeline.kge.selection import select_top_k
from kg_pipeline.utils.chunking import split_into_chunks

# The columns of the anomaly scores, by their released value of `reason`.
_REASONS = ("low score", "odd head", "odd tail", "odd number of tails", "odd number of heads")
_SCORE_COLUMN = 0
_TYPE_COLUMNS = slice(1, 3)
_CARDINALITY_COLUMNS = slice(3, 5)

_MAX_TOP_K = 10_000
_ROWS_PER_BLOCK = 1 << 14
_MAX_REPRESENTATIVE_ENTITIES = 1_000  # of a relation's heads or tails
_PRIOR_COUNT = 5  # pseudo-observations, so that a single held-out triple can still be an outlier
_MIN_STANDARD_DEVIATION = 1e-4  # smaller differences are rounding errors
_MIN_SQUARED_NORM = 1e-3


def detect_errors(model: TrainedEmbeddings, top_k: int, relation: int | None) -> pl.DataFrame:
    """Rank the evaluable triples of all splits by anomaly score.

    Args:
        model: The embeddings.
        top_k: The maximum number of results.
        relation: The index of the only relation to examine, or None for all.

    Returns:
        The frame that `EmbeddingRun.suspects` documents.

    Raises:
        InputError: If `top_k` is out of range.
    """
    validate_integer("top", top_k, 1, _MAX_TOP_K)
    splits = [get_evaluable_triples(model.kb, split) for split in SPLITS]
    relations = range(len(model.relation_vectors)) if relation is None else [relation]
    groups = []
    for relation_index in relations:
        groups += [get_relation_triples(split, relation_index) for split in splits]
    triples = np.concatenate(groups)
    group_sizes = np.array([len(group) for group in groups])
    split_indices = np.repeat(np.tile(np.arange(len(SPLITS), dtype=np.int8), len(relations)), group_sizes)
    relation_ends = group_sizes.reshape(len(relations), len(SPLITS)).sum(axis=1).cumsum()

    anomaly_scores = np.empty((len(triples), len(_REASONS)), np.float32)
    with create_progress_bar("Screening", len(triples), "triple") as progress_bar:
        for start, end in pairwise([0, *relation_ends]):
            anomaly_scores[start:end] = _compute_anomaly_scores(model, triples[start:end], progress_bar)
    # Standardized together, held-out triples would rank first only because they were not memorized.
    is_train = split_indices == SPLITS.index("train")
    for mask in (is_train, ~is_train):
        anomaly_scores[mask, _SCORE_COLUMN] = _standardize(anomaly_scores[mask, _SCORE_COLUMN], _PRIOR_COUNT)
    total_scores = (
        anomaly_scores[:, _SCORE_COLUMN]
        + anomaly_scores[:, _TYPE_COLUMNS].max(axis=1)
        + anomaly_scores[:, _CARDINALITY_COLUMNS].sum(axis=1)
    )

    top_indices = select_top_k(total_scores, top_k, is_excluded=np.zeros(len(triples), bool))
    top_triples = triples[top_indices]
    tail_indices = pl.Series(_predict_tails(model, top_triples)).replace(-1, None)
    expected_tails = model.kb.entities.select(pl.col("id", "name").gather(tail_indices))
    return build_label_frame(model.kb, top_triples).with_columns(
        suspicion=total_scores[top_indices],
        reason=pl.Series(_REASONS)[anomaly_scores[top_indices].argmax(axis=1)],
        plausibility=compute_plausibility(model, top_triples),
        split=pl.Series(SPLITS)[split_indices[top_indices]],
        expected_tail=expected_tails["id"],
        expected_tail_name=expected_tails["name"],
    )


def _compute_anomaly_scores(model: TrainedEmbeddings, triples: np.ndarray, progress_bar: tqdm) -> np.ndarray:
    """Return an array of shape (num_triples, len(_REASONS)) for one relation's triples. Higher is more anomalous."""
    scores = []
    for block in split_into_chunks(triples, _ROWS_PER_BLOCK):
        scores.append(compute_bidirectional_scores(model, block))
        progress_bar.update(len(block))
    type_anomalies = []
    cardinality_anomalies = []
    for arguments in (triples[:, 0], triples[:, 2]):
        entities, inverse_indices, counts = np.unique(arguments, return_inverse=True, return_counts=True)
        similarities = _compute_centroid_similarities(model.entity_vectors, entities)
        type_anomalies.append(-_standardize(similarities[inverse_indices]))
        has_multiple = counts[inverse_indices] > 1
        multiple_rate = has_multiple.mean()
        cardinality_anomalies.append(-np.log(np.where(has_multiple, multiple_rate, 1 - multiple_rate)))
    return np.column_stack([-_standardize(np.concatenate(scores)), *type_anomalies, *cardinality_anomalies])


def _compute_centroid_similarities(vectors: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """Return the cosine of each of `entities` with the mean direction of the others."""
    sampled_entities = ranking.sample_triples(entities, _MAX_REPRESENTATIVE_ENTITIES, seed=0)
    direction_sum = len(entities) * _normalize_l2(vectors[sampled_entities]).mean(axis=0, dtype=np.float64)
    dot_products = np.concatenate(
        [
            _normalize_l2(vectors[block]) @ direction_sum.astype(np.float32)
            for block in split_into_chunks(entities, _ROWS_PER_BLOCK)
        ]
    )
    squared_norms = direction_sum @ direction_sum - 2 * dot_products + 1  # of the sum without each entity's direction
    return (dot_products - 1) / np.sqrt(np.maximum(squared_norms, _MIN_SQUARED_NORM))


def _predict_tails(model: TrainedEmbeddings, triples: np.ndarray) -> np.ndarray:
    """Return each triple's highest-scoring tail, among its stored tail and its relation's most frequent ones.

    The head is a candidate only if the relation has self-loops in train. If no candidate is left, the result is -1.
    """
    predicted_tails = np.full(len(triples), -1)
    with create_progress_bar("Predicting", len(triples), "triple") as progress_bar:
        for relation in np.unique(triples[:, 1]):
            tails, counts = np.unique(get_relation_triples(model.kb.train, relation)[:, 2], return_counts=True)
            frequent_tails = tails[np.argsort(-counts, kind="stable")[:_MAX_REPRESENTATIVE_ENTITIES]]
            has_self_loops = RelationProperties(model.kb, relation).has_self_loops
            for index in np.flatnonzero(triples[:, 1] == relation):
                head, _, tail = triples[index]
                candidates = np.append(tail, frequent_tails)
                candidates = candidates[(candidates != head) | has_self_loops]
                if len(candidates):
                    scores = model.score_rows(np.column_stack(np.broadcast_arrays(head, relation, candidates)))
                    predicted_tails[index] = candidates[scores.argmax()]
                progress_bar.update()
    return predicted_tails


def _standardize(values: np.ndarray, prior_count: float = 0) -> np.ndarray:
    """Return z-scores, as if `prior_count` further values had mean 0 and variance 1."""
    centered = values - values.sum() / (len(values) + prior_count)
    standard_deviation = np.sqrt((np.square(centered).sum() + prior_count) / (len(values) + prior_count))
    return centered / max(standard_deviation, _MIN_STANDARD_DEVIATION)


def _normalize_l2(vectors: np.ndarray) -> np.ndarray:
    return vectors / compute_norms(vectors)[:, None]
