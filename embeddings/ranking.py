"""Filtered link prediction: the ranks of triples among all entities, and rank-based metrics."""

import numpy as np

from embeddings.backends.base import Ranker
from embeddings.relation_ids import get_direction
from embeddings.settings import ModelSettings
from embeddings.triple_index import TripleIndex, to_directed_triples
from embeddings.utils.progress import ProgressCallback, create_progress_bar

RELATION_CATEGORIES = ("1-1", "1-N", "N-1", "N-N")

_HITS_AT_K = (1, 3, 10)
_MIN_TO_MANY_CARDINALITY = 1.5  # mean targets per source (Bordes et al. 2013)
_MIN_EVAL_TRIPLES = 200
_Z_95 = 1.96


def compute_rank_counts(
    ranker: Ranker,
    directed_triples: np.ndarray,
    filter_index: TripleIndex,
    on_progress: ProgressCallback | None = None,
) -> np.ndarray:
    """Compare each query's target with all candidates: the entities that are not true targets of the query.

    Args:
        ranker: The backend that computes the counts.
        directed_triples: int32 (source, directed relation, target) rows of shape (num_queries, 3), in any order.
        filter_index: The true triples.
        on_progress: Receives the number of queries in each finished chunk. The default shows a progress bar.

    Returns:
        Shape (num_queries, 3): the candidates that score higher than the target, those that score at least as high,
        and all candidates.
    """
    if on_progress is None:
        with create_progress_bar("Ranking", len(directed_triples), "query") as progress_bar:
            return compute_rank_counts(ranker, directed_triples, filter_index, progress_bar.update)

    directed_relations = directed_triples[:, 1]
    order = np.lexsort([directed_relations, get_direction(directed_relations)])
    counts = np.empty((len(directed_triples), 3), np.int64)
    start = 0
    for chunk_counts in ranker.compute_rank_counts(directed_triples[order], filter_index):
        stop = start + len(chunk_counts)
        counts[order[start:stop]] = chunk_counts
        on_progress(len(chunk_counts))
        start = stop
    return counts


def compute_filtered_ranks(ranker: Ranker, triples: np.ndarray, filter_index: TripleIndex) -> np.ndarray:
    """Rank the head and the tail of each triple among all entities.

    Ties get the realistic rank: the mean of the optimistic and the pessimistic rank.

    Args:
        ranker: The backend that compares each true entity with the candidates.
        triples: Integer (head, relation, tail) rows of shape (num_triples, 3).
        filter_index: True triples to exclude from the candidates.

    Returns:
        One-based ranks of shape (num_triples, 2): head ranks in column 0, tail ranks in column 1.
    """
    head_queries = to_directed_triples(triples, inverse=True)
    tail_queries = to_directed_triples(triples, inverse=False)
    counts = compute_rank_counts(ranker, np.concatenate([head_queries, tail_queries]), filter_index)
    realistic_ranks = 1 + counts[:, :2].mean(axis=1)
    return realistic_ranks.reshape(2, -1).T


def compute_per_triple_metrics(ranks: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the terms that the rank-based metrics average.

    Args:
        ranks: Shape (num_triples, 2) for both sides, or (num_triples,) for one.

    Returns:
        For MRR, each Hits@k and the mean rank, the mean over each triple's sides, of shape (num_triples,).
    """
    terms = {"mrr": 1 / ranks}
    for k in _HITS_AT_K:
        terms[f"hits_at_{k}"] = ranks <= k
    terms["mean_rank"] = ranks
    return {name: values.reshape(len(ranks), -1).mean(axis=1) for name, values in terms.items()}


def compute_rank_metrics(ranks: np.ndarray) -> dict[str, float]:
    """Compute MRR, each Hits@k and the mean rank from `ranks` of shape (num_triples, 2) or (num_triples,)."""
    return {name: float(values.mean()) for name, values in compute_per_triple_metrics(ranks).items()}


def compute_confidence_intervals(ranks: np.ndarray, population_size: int) -> dict[str, list[float]]:
    """Compute normal 95% intervals, with the finite population correction, for metrics estimated from a sample.

    Args:
        ranks: The ranks of triples sampled without replacement, of shape (sample_size, 2) or (sample_size,).
        population_size: The number of triples that they were sampled from.

    Returns:
        The [lower, upper] bounds of each metric.
    """
    sample_size = len(ranks)
    standard_error_factor = np.sqrt((1 - sample_size / population_size) / sample_size)
    intervals = {}
    for name, values in compute_per_triple_metrics(ranks).items():
        half_width = _Z_95 * values.std(ddof=1) * standard_error_factor
        bounds = [values.mean() - half_width, values.mean() + half_width]
        valid_range = (1, None) if name == "mean_rank" else (0, 1)
        intervals[name] = np.clip(bounds, *valid_range).tolist()
    return intervals


def categorize_relations(triple_index: TripleIndex) -> np.ndarray:
    """Return the index in `RELATION_CATEGORIES` of each relation of `triple_index`, of shape (num_relations,)."""
    has_many_tails, has_many_heads = (triple_index.mean_cardinalities >= _MIN_TO_MANY_CARDINALITY).T
    return has_many_tails + 2 * has_many_heads


def sample_triples(triples: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Sample rows without replacement.

    Args:
        triples: An array whose first axis is sampled.
        size: The maximum number of rows.
        seed: The random seed. With the same seed, a smaller sample is a prefix of a larger one.
    """
    return triples[np.random.default_rng(seed).permutation(len(triples))[:size]]


def estimate_max_eval_triples(settings: ModelSettings, num_entities: int, triples: np.ndarray, budget: float) -> int:
    """Estimate the largest `sample_triples(triples, size, seed=0)` that can be ranked within a budget.

    Args:
        settings: The model and its dimension.
        num_entities: The number of candidates of each query.
        triples: (head, relation, tail) rows of shape (num_triples, 3).
        budget: The number of multiply-adds.

    Returns:
        The sample's size. It is at least 200 if there are that many triples.
    """
    shuffled_relations = sample_triples(triples, len(triples), seed=0)[:, 1]
    _, first_occurrences = np.unique(shuffled_relations, return_index=True)
    costs = np.ones(len(triples))  # in distance computations for each entity and side
    costs[first_occurrences] += settings.interaction.estimate_projection_cost(settings.dim)
    cumulative_multiply_adds = 2 * costs.cumsum() * num_entities * settings.dim
    sample_size = int(np.searchsorted(cumulative_multiply_adds, budget))
    return min(len(triples), max(_MIN_EVAL_TRIPLES, sample_size))
