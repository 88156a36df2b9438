"""The plausibility of triples, on one scale for all relations and models, and the prediction of missing triples."""

import numpy as np

from embeddings import ranking
from embeddings.backends.registry import build_ranker
from embeddings.relation_ids import get_relation, is_inverse
from embeddings.triple_index import TripleIndex, to_directed_triples, validate_ids
from embeddings.utils.resources import get_available_threads
from embeddings.weights import validate_weights_bounded
from kg_pipeline.kb.store import get_relation_triples
from kg_pipeline.kge.analysis.relation_statistics import RelationStatistics
from kg_pipeline.kge.model import TrainedEmbeddings
from kg_pipeline.kge.relation_properties import RelationProperties
from kg_pipeline.kge.selection import select_top_k

MAX_CANDIDATES = 1 << 14  # entities that a head or a tail is ranked against
_MIN_CONFIDENCE = 0.7  # of a predicted triple
_MAX_SCORED_TRIPLES = 1_000_000  # candidates for missing triples, over all relations
_SHORTLIST_SIZE = 1_000
_CALIBRATION_SAMPLE_SIZE = 300


def compute_plausibility(model: TrainedEmbeddings, triples: np.ndarray) -> np.ndarray:
    """Compute 1 - log(filtered rank) / log(number of candidates), averaged over head and tail prediction.

    Self-loops and the reverses of a symmetric relation's triples are not candidates. With more than `MAX_CANDIDATES`
    entities, the candidates are a fixed sample.

    Args:
        model: The embeddings.
        triples: Integer (head, relation, tail) rows of shape (num_triples, 3).

    Returns:
        Floats of shape (num_triples,): 1 if no unknown head or tail scores higher, and 0 if all do.

    Raises:
        InputError: If an index has no vector.
    """
    triples = np.asarray(triples, np.int32).reshape(-1, 3)
    validate_ids(triples, len(model.entity_vectors), len(model.relation_vectors))
    if not len(triples):
        return np.empty(0)
    directed_triples = np.concatenate([to_directed_triples(triples, inverse) for inverse in (True, False)])
    optimistic_counts, pessimistic_counts, candidate_counts = _compute_sampled_rank_counts(model, directed_triples).T
    ranks = 1 + (optimistic_counts + pessimistic_counts) / 2
    relative_log_ranks = np.log(ranks) / np.log(1 + np.maximum(candidate_counts, 1))
    return 1 - relative_log_ranks.reshape(2, -1).mean(axis=0)


def _compute_sampled_rank_counts(model: TrainedEmbeddings, directed_triples: np.ndarray) -> np.ndarray:
    """Do `ranking.compute_rank_counts` among the sampled candidates only, so that no row depends on the others.

    A ranker compares with a whole entity table. So it gets a table of the query entities followed by the candidates,
    and the counts for a table of the query entities alone are subtracted.
    """
    adjacency = model.kb.adjacency
    entity_count = len(model.entity_vectors)
    rng = np.random.default_rng(0)
    candidates = np.sort(rng.choice(entity_count, min(entity_count, MAX_CANDIDATES), replace=False))
    query_entities, inverse_indices = np.unique(directed_triples[:, ::2], return_inverse=True)
    local_triples = directed_triples.copy()
    local_triples[:, ::2] = inverse_indices
    candidate_rows = np.full(model.kb.num_entities, -1, np.int32)
    candidate_rows[candidates] = len(query_entities) + np.arange(len(candidates))

    relations = np.unique(get_relation(directed_triples[:, 1]))
    properties = {relation: RelationProperties(model.kb, relation) for relation in relations}

    def find_implied_targets(source: int, directed_relation: int) -> np.ndarray:
        return properties[get_relation(directed_relation)].find_implied_targets(source, is_inverse(directed_relation))

    filtered_triples = []
    for local_source, directed_relation in np.unique(local_triples[:, :2], axis=0):
        source = query_entities[local_source]
        stored_targets = adjacency.get_neighbors(source, directed_relation)
        # A symmetric relation hardly moves its source, which would outrank every target unless it were filtered.
        targets = np.concatenate([stored_targets, find_implied_targets(source, directed_relation), [source]])
        local_targets = candidate_rows[targets]
        local_targets = local_targets[local_targets >= 0]
        rows = np.column_stack(np.broadcast_arrays(local_source, get_relation(directed_relation), local_targets))
        filtered_triples.append(rows[:, ::-1] if is_inverse(directed_relation) else rows)

    all_entities = np.concatenate([query_entities, candidates])
    counts = _compute_rank_counts(model, all_entities, local_triples, np.concatenate(filtered_triples))
    counts -= _compute_rank_counts(model, query_entities, local_triples, local_triples[:0])

    # An unfiltered target that is also a candidate has tied with itself.
    for index, (source, directed_relation, target) in enumerate(directed_triples):
        if source == target or candidate_rows[target] < 0 or adjacency.has_edge(source, directed_relation, target):
            continue
        if target not in find_implied_targets(source, directed_relation):
            counts[index, 1:] -= 1
    return counts


def _compute_rank_counts(
    model: TrainedEmbeddings, entities: np.ndarray, directed_triples: np.ndarray, filtered_triples: np.ndarray
) -> np.ndarray:
    """Rank among `entities` only. The entity columns of both arrays of triples are indices into `entities`."""
    entity_table = {"entities": model.entity_vectors[entities]}
    validate_weights_bounded(entity_table)
    ranker = build_ranker(model.settings, model.weights | entity_table, "cpu", get_available_threads())
    filter_index = TripleIndex(filtered_triples, len(entities), len(model.relation_vectors))
    return ranking.compute_rank_counts(ranker, directed_triples, filter_index)


def predict_missing_triples(
    model: TrainedEmbeddings, entities: np.ndarray, relations: np.ndarray, top_k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Predict triples that no split contains.

    A prediction must agree with `RelationStatistics`, rank near the top, and score nearly as high as training triples:
    some unknown triple ranks first however implausible they all are.

    Args:
        model: The embeddings.
        entities: The indices of the possible heads and tails. Those without a vector are ignored.
        relations: The indices of the possible relations, likewise.
        top_k: The maximum number of predictions.

    Returns:
        Int32 triples of shape (num_predictions, 3), and their plausibilities in descending order.
    """
    entities = np.unique(entities).astype(np.int32)
    entities = entities[entities < len(model.entity_vectors)]
    relations = np.unique(relations).astype(np.int32)
    relations = relations[relations < len(model.relation_vectors)]
    if not (len(entities) and len(relations) and top_k > 0):
        return np.empty((0, 3), np.int32), np.empty(0)

    statistics = RelationStatistics(model.kb)
    candidate_groups = []
    for relation in relations:
        candidates = statistics.generate_candidate_triples(entities, relation)
        candidate_groups.append(ranking.sample_triples(candidates, _MAX_SCORED_TRIPLES // len(relations), seed=0))
    scores = np.concatenate([_compute_calibrated_scores(model, group) for group in candidate_groups])
    shortlist_size = max(top_k, _SHORTLIST_SIZE)
    shortlist = select_top_k(scores, shortlist_size, is_excluded=scores < _MIN_CONFIDENCE)
    triples = np.concatenate(candidate_groups)[shortlist]
    plausibilities = compute_plausibility(model, triples)

    confidences = plausibilities * scores[shortlist]
    is_excluded = np.minimum(plausibilities, confidences) < _MIN_CONFIDENCE
    indices = select_top_k(confidences, shortlist_size, is_excluded)
    indices = indices[statistics.find_compatible_triples(triples[indices])][:top_k]
    indices = indices[np.argsort(-plausibilities[indices], kind="stable")]
    return triples[indices], plausibilities[indices]


def _compute_calibrated_scores(model: TrainedEmbeddings, triples: np.ndarray) -> np.ndarray:
    """Score one relation's triples, on a scale where a random tail gets 0 and the median training triple 1."""
    if not len(triples):
        return np.empty(0)
    rng = np.random.default_rng(0)
    positives = rng.choice(get_relation_triples(model.kb.train, triples[0, 1]), _CALIBRATION_SAMPLE_SIZE)
    random_tails = rng.integers(len(model.entity_vectors), size=_CALIBRATION_SAMPLE_SIZE)
    negatives = np.column_stack([positives[:, :2], random_tails])
    negative_score = compute_bidirectional_scores(model, negatives).mean()
    positive_score = np.median(compute_bidirectional_scores(model, positives))
    if positive_score <= negative_score:
        return np.zeros(len(triples))
    return (compute_bidirectional_scores(model, triples) - negative_score) / (positive_score - negative_score)


def compute_bidirectional_scores(model: TrainedEmbeddings, triples: np.ndarray) -> np.ndarray:
    """Return the mean of the head and tail prediction scores that `model` gives each row of `triples`."""
    scores = model.score_rows(triples)
    if not model.settings.reciprocal:  # the two are equal
        return scores
    return (scores + model.score_rows(triples, backward=True)) / 2
