"""Filtered link prediction on a split, for heads and tails. Ties get the realistic rank."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from embeddings import ranking
from embeddings.backends.registry import build_ranker, validate_device
from embeddings.settings import ModelSettings
from embeddings.triple_index import TripleIndex
from embeddings.utils.errors import InputError, build_choice_error
from embeddings.weights import NamedArrays, validate_weights_bounded
from kg_pipeline.io.split_files import SPLITS
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.utils.formatting import Rows, render_html_summary

logger = logging.getLogger(__name__)

_DEFAULT_MULTIPLY_ADD_BUDGET = 2e13  # about three minutes on two cores
_MIN_SAMPLE_SIZE = 2  # for a confidence interval
_METRIC_HEADINGS = {
    "mrr": "MRR",
    "hits_at_1": "Hits@1",
    "hits_at_3": "Hits@3",
    "hits_at_10": "Hits@10",
    "mean_rank": "mean rank",
}

Metrics = dict[str, float]


class RankedTriples(NamedTuple):
    """The ranks of a split's triples. The field names are the keys of a run's `test-ranks.safetensors`.

    Attributes:
        triples: (head, relation, tail) rows of shape (num_triples, 3).
        ranks: One-based ranks of shape (num_triples, 2): of the head in column 0, and of the tail in column 1.
        categories: The index in `ranking.RELATION_CATEGORIES` of each triple's relation, of shape (num_triples,).
    """

    triples: np.ndarray
    ranks: np.ndarray
    categories: np.ndarray


@dataclass(frozen=True)
class Evaluation:
    """The link prediction metrics of one split. The field names are keys of `metrics.json` and of the JSON output.

    Attributes:
        split: train, valid or test.
        facts: The number of triples in the split.
        unrankable: The number of triples that are excluded, because an entity or the relation is not in train.
        ranked: The number of ranked triples. If it is below `facts - unrankable`, the metrics are estimates.
        metrics: MRR, Hits@k and mean rank, over heads and tails. Empty if no triple can be ranked.
        intervals: The 95% confidence interval of each estimated metric. None if the metrics are exact.
        sides: The metrics of `head` prediction and of `tail` prediction.
        categories: The `facts`, `metrics` and `sides` of each relation category, such as N-1.
        linked: The number of triples whose two entities are adjacent in train. None for train, or if not recorded.
        linked_share: `linked` as a fraction of `facts`.
    """

    split: str
    facts: int
    unrankable: int
    ranked: int
    metrics: Metrics = field(default_factory=dict)
    intervals: dict[str, list[float]] | None = None
    sides: dict[str, Metrics] = field(default_factory=dict)
    categories: dict[str, dict[str, Any]] = field(default_factory=dict)
    linked: int | None = None
    linked_share: float | None = None

    def build_table(self, by_category: bool = True) -> Rows:
        """Return the metrics as rows for display, with those of each relation category if `by_category`."""
        if not self.metrics:
            return []
        rows = [self._build_row("both sides", self.ranked, self.metrics)]
        if self.intervals:
            for index, label in enumerate(("  95% CI lower", "  95% CI upper")):
                bounds = {name: interval[index] for name, interval in self.intervals.items()}
                rows.append(self._build_row(label, None, bounds))
        for side, metrics in self.sides.items():
            rows.append(self._build_row(f"{side}s", None, metrics))
        if by_category:
            for name, category in self.categories.items():
                for side, metrics in category["sides"].items():
                    rows.append(self._build_row(f"{name} {side}s", category["facts"], metrics))
        return rows

    def build_notes(self) -> list[str]:
        """Return the caveats to show beside the table, as sentences."""
        notes = []
        if self.intervals:
            notes.append(f"These are estimates, from a random {self.ranked:,} of {self.facts:,} triples.")
        if not self.facts:
            notes.append("No triples were held out, so there are no metrics.")
        if self.unrankable:
            notes.append(
                f"{self.unrankable:,} of {self.facts:,} triples cannot be ranked, and are excluded: "
                "they contain an entity or a relation that is not in the train split."
            )
        if self.linked:
            notes.append(describe_linked_triples(self.linked, self.facts, self.split))
        return notes

    def _build_row(self, label: str, triple_count: int | None, metrics: Metrics) -> dict[str, Any]:
        values = {heading: metrics[name] for name, heading in _METRIC_HEADINGS.items()}
        return {self.split: label, "triples": triple_count, **values}

    def _repr_html_(self) -> str:
        summary = " ".join(["filtered ranks among all entities.", *self.build_notes()])
        return render_html_summary("Link prediction", summary, self.build_table())


def describe_linked_triples(linked_count: int, triple_count: int, split: str) -> str:
    """Return the caveat for a `split` of `triple_count` triples, of which `linked_count` are linked in train."""
    return (
        f"{linked_count:,} of {triple_count:,} {split} triples ({linked_count / triple_count:.1%}) are between two "
        "entities that train already links, by some relation in either direction, which can inflate the metrics."
    )


def get_split_triples(kb: KnowledgeBase, split: str) -> np.ndarray:
    """Return the triples of `kb` in `split`. Raise `InputError` unless it is one of `SPLITS`."""
    if split not in SPLITS:
        raise build_choice_error("split", split, SPLITS)
    return getattr(kb, split)


def get_evaluable_triples(kb: KnowledgeBase, split: str) -> np.ndarray:
    """Return the triples of `kb` in `split` whose head, relation and tail all occur in train, and so have vectors."""
    triples = get_split_triples(kb, split)
    if split == "train":
        return triples
    index_limits = [kb.num_train_entities, kb.num_train_relations, kb.num_train_entities]
    return triples[(triples < index_limits).all(axis=1)]


def estimate_default_sample_size(kb: KnowledgeBase, settings: ModelSettings, split: str) -> int:
    """Return how many triples of `kb` in `split` a model with `settings` can rank within the default budget."""
    triples = get_evaluable_triples(kb, split)
    return ranking.estimate_max_eval_triples(settings, kb.num_train_entities, triples, _DEFAULT_MULTIPLY_ADD_BUDGET)


def rank_split(
    kb: KnowledgeBase,
    settings: ModelSettings,
    weights: NamedArrays,
    split: str,
    sample_size: int | Literal["all"] | None,
    device: str,
    threads: int,
) -> RankedTriples:
    """Rank the heads and tails of a split's evaluable triples, with the triples of all splits filtered out.

    Args:
        kb: The graph.
        settings: The model's settings.
        weights: The model's tables.
        split: train, valid or test.
        sample_size: The number of triples to sample, "all", or None for `estimate_default_sample_size`.
        device: cpu or cuda.
        threads: The number of CPU threads.

    Returns:
        The ranked triples and their ranks.

    Raises:
        InputError: If `split`, `sample_size` or `device` is invalid.
        DivergenceError: If the weights have diverged.
    """
    triples = get_evaluable_triples(kb, split)
    if sample_size is None:
        sample_size = estimate_default_sample_size(kb, settings, split)
    elif sample_size == "all":
        sample_size = len(triples)
    elif not isinstance(sample_size, int) or sample_size < _MIN_SAMPLE_SIZE:
        raise InputError(f"sample must be an integer of at least {_MIN_SAMPLE_SIZE}, or all, got {sample_size!r}.")
    if not len(triples):
        return RankedTriples(triples, np.empty((0, 2)), np.empty(0, np.int64))
    validate_device(device)
    validate_weights_bounded(weights)

    if sample_size < len(triples):
        logger.info(
            f"Estimating from {sample_size:,} of {len(triples):,} triples. `evaluate --sample all` ranks them all."
        )
        triples = ranking.sample_triples(triples, sample_size, seed=0)
    filter_index = TripleIndex(
        np.concatenate([get_evaluable_triples(kb, name) for name in SPLITS]),
        kb.num_train_entities,
        kb.num_train_relations,
    )
    ranks = ranking.compute_filtered_ranks(build_ranker(settings, weights, device, threads), triples, filter_index)
    return RankedTriples(triples, ranks, ranking.categorize_relations(filter_index)[triples[:, 1]])


def summarize_ranks(kb: KnowledgeBase, split: str, ranked: RankedTriples) -> Evaluation:
    """Compute the metrics of a split.

    Args:
        kb: The graph.
        split: train, valid or test.
        ranked: The result of `rank_split` for that split.

    Returns:
        The evaluation, with confidence intervals if only a sample was ranked.
    """
    triples = get_split_triples(kb, split)
    evaluable_count = len(get_evaluable_triples(kb, split))
    ranks = ranked.ranks
    evaluation = Evaluation(split, len(triples), unrankable=len(triples) - evaluable_count, ranked=len(ranks))
    if split != "train":
        linked_count = kb.count_linked_triples(triples)
        evaluation = replace(evaluation, linked=linked_count, linked_share=linked_count / max(len(triples), 1))
    if not len(ranks):
        return evaluation

    categories = {}
    for index, name in enumerate(ranking.RELATION_CATEGORIES):
        category_ranks = ranks[ranked.categories == index]
        if len(category_ranks):
            categories[name] = {"facts": len(category_ranks), **_compute_metrics(category_ranks)}
    intervals = ranking.compute_confidence_intervals(ranks, evaluable_count) if len(ranks) < evaluable_count else None
    return replace(evaluation, intervals=intervals, categories=categories, **_compute_metrics(ranks))


def _compute_metrics(ranks: np.ndarray) -> dict[str, Any]:
    """Return the `metrics` and `sides` of ranks of shape (num_triples, 2)."""
    sides = {"head": ranking.compute_rank_metrics(ranks[:, 0]), "tail": ranking.compute_rank_metrics(ranks[:, 1])}
    return {"metrics": ranking.compute_rank_metrics(ranks), "sides": sides}
