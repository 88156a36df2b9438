"""Feature coverage of each split. If it differs, scores on one split may not transfer to another."""

import logging
from collections.abc import Mapping

import numpy as np

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qg.data.examples import QGExamples
from kg_pipeline.qg.data.graph_vectors import GraphVectors
from kg_pipeline.qg.data.neighbors import get_degrees_or_zero
from kg_pipeline.questions.question import TOPIC_TOKEN, format_question_locations

logger = logging.getLogger(__name__)

_MAX_COVERAGE_DIFFERENCE = 0.1
_MIN_COMPARED_QUESTIONS = 200  # in a smaller split, that difference can be sampling noise
_MAX_LISTED_LOCATIONS = 3


def compute_coverage(
    splits: Mapping[str, QGExamples], kb: KnowledgeBase, vectors: GraphVectors | None
) -> dict[str, dict[str, float]]:
    """Measure which features the examples have, and warn of missing entities and of differences between splits.

    Args:
        splits: The examples of each split.
        kb: The graph that they refer to.
        vectors: The graph encoder's input vectors, if it has any.

    Returns:
        For each nonempty split, the fraction of its examples that have each feature, such as `topic_names`.
    """
    coverage = {}
    for split, examples in splits.items():
        if len(examples):
            feature_masks = _compute_feature_masks(examples, kb, vectors)
            _warn_of_missing_entities(split, examples, feature_masks)
            coverage[split] = {feature: float(mask.mean()) for feature, mask in feature_masks.items()}

    large_splits = [split for split in coverage if len(splits[split]) >= _MIN_COMPARED_QUESTIONS]
    if "train" in large_splits:
        for feature in coverage["train"]:
            fractions = {split: coverage[split][feature] for split in large_splits}
            if np.ptp(list(fractions.values())) > _MAX_COVERAGE_DIFFERENCE:
                details = ", ".join(f"{fraction:.0%} of {split}" for split, fraction in fractions.items())
                logger.warning(f"The splits differ in {feature.replace('_', ' ')}: {details}.")
    return coverage


def _compute_feature_masks(
    examples: QGExamples, kb: KnowledgeBase, vectors: GraphVectors | None
) -> dict[str, np.ndarray]:
    """Return a Boolean mask over the examples for each feature. The keys are stored in metrics.json."""
    triples = examples.triples
    masks = {"topic_mentions": np.array([TOPIC_TOKEN in template for template in examples.templates])}
    roles = [("topic", triples.topics, triples.topic_names), ("answer", triples.answers, triples.answer_names)]
    for role, entities, names in roles:
        masks[f"{role}_names"] = np.array([bool(name) for name in names])
        masks[f"{role}_neighbours"] = get_degrees_or_zero(kb.adjacency, entities) > 1
        if vectors:
            masks[f"{role}_vectors"] = (entities >= 0) & vectors["entities"][entities].any(1)
    return masks


def _warn_of_missing_entities(split: str, examples: QGExamples, feature_masks: Mapping[str, np.ndarray]) -> None:
    problem_masks = {
        "a topic with no name": ~feature_masks["topic_names"],
        "an answer with no name": ~feature_masks["answer_names"],
        "an entity that is not in the graph": (examples.triples.indices < 0).any(1),
    }
    for problem, mask in problem_masks.items():
        questions = [examples.questions[index] for index in np.flatnonzero(mask)]
        if questions:
            locations = format_question_locations(questions, _MAX_LISTED_LOCATIONS)
            verb = "has" if len(questions) == 1 else "have"
            logger.warning(
                f"Of the {split} questions ({len(examples):,}), {len(questions):,} {verb} {problem} ({locations})."
            )
