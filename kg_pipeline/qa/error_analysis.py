"""Classification of incorrect predictions by their cause."""

from collections.abc import Sequence

from kg_pipeline.qa.data.path_enumeration import EXACT_F1, compute_answer_f1, find_consistent_paths
from kg_pipeline.qa.pipeline import Prediction, QAPipeline
from kg_pipeline.qa.search.beam_search import Hypothesis
from kg_pipeline.qa.search.states import Frontier, get_reached_entities
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.relation_paths import RelationPath

ERROR_TYPES = ("linking", "wrong_relation", "early_stop", "late_stop", "not_in_graph")


def classify_error(pipeline: QAPipeline, prediction: Prediction, settings: QASettings) -> str:
    """Determine why a prediction is incorrect.

    Args:
        pipeline: The pipeline that made the prediction.
        prediction: A prediction whose path or, without a gold path, whose first answer is incorrect.
        settings: The search settings that were used.

    Returns:
        One of `ERROR_TYPES`.
    """
    example = prediction.example
    hypothesis = prediction.hypothesis
    if not prediction.is_linked:
        return "linking"
    if pipeline.kb is None or prediction.topic is None:
        return _classify_path_error(hypothesis, example.paths)
    if example.question.paths:
        start = Frontier.from_topic(pipeline.kb.adjacency, prediction.topic, return_to_topic=True)
        executable_paths = [path for path in example.paths if len(get_reached_entities(start, path))]
        return _classify_path_error(hypothesis, executable_paths)

    for homonym in prediction.homonyms:
        entities = get_reached_entities(pipeline.build_topic_frontier(homonym, settings), hypothesis.path)
        if compute_answer_f1(example, entities):
            return "linking"
    start = pipeline.build_topic_frontier(prediction.topic, settings)
    f1_by_path = find_consistent_paths(example, start, settings.path_hops)
    best_f1 = max(f1_by_path.values(), default=0)
    best_paths = [path for path, f1 in f1_by_path.items() if f1 == best_f1]
    min_length = min(map(len, best_paths), default=0)
    inferred_paths = [path for path in best_paths if len(path) == min_length]
    if hypothesis.path in inferred_paths or (hypothesis.penalty and best_f1 < EXACT_F1):
        return "not_in_graph"
    if not inferred_paths and example.mention is None and len(example.answer_entities):
        return "linking"  # the answers are in the graph, but not near the linked topic
    return _classify_path_error(hypothesis, inferred_paths)


def _classify_path_error(hypothesis: Hypothesis, gold_paths: Sequence[RelationPath]) -> str:
    if not gold_paths:
        return "not_in_graph"
    if any(_is_proper_prefix(hypothesis.path, gold_path) for gold_path in gold_paths):
        return "early_stop"
    extends_gold_path = any(_is_proper_prefix(gold_path, hypothesis.path) for gold_path in gold_paths)
    if extends_gold_path or (hypothesis.is_truncated and hypothesis.path in gold_paths):
        return "late_stop"
    return "wrong_relation"


def _is_proper_prefix(prefix: RelationPath, path: RelationPath) -> bool:
    return len(prefix) < len(path) and path[: len(prefix)] == prefix
