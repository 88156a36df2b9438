"""Question-answering metrics: path accuracy, Hits@1 and answer F1."""

import numpy as np

from kg_pipeline.qa.pipeline import Prediction

METRICS = ("path_accuracy", "hits_at_1", "f1")


def compute_example_metrics(prediction: Prediction) -> dict[str, float]:
    """Compare one prediction with its example's annotations.

    Args:
        prediction: The pipeline's result.

    Returns:
        `path_accuracy` if the question has gold paths; `hits_at_1` and `f1` unless it has paths but no answers.
        A path that was tied with another action or truncated counts as incorrect.
    """
    example = prediction.example
    hypothesis = prediction.hypothesis
    entities, _ = hypothesis.rank_answers()
    metrics = {}
    if example.question.paths:
        is_gold_path = prediction.is_linked and hypothesis.path in example.paths
        is_executable = example.candidate_state is not None or len(entities) > 0
        is_unresolved = hypothesis.is_tied or hypothesis.is_truncated
        metrics["path_accuracy"] = float(is_gold_path and is_executable and not is_unresolved)
    if example.question.answers or not example.question.paths:
        metrics["hits_at_1"] = float(len(entities) > 0 and entities[0] in example.answer_entities)
        metrics["f1"], _ = example.compute_f1_and_recall(np.sort(entities))
    return metrics
