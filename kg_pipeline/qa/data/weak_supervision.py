"""Weak supervision: labeling each example with a topic and weighted relation paths, inferred from its answers."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from embeddings.relation_ids import get_relation
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qa.data.examples import QAExample
from kg_pipeline.qa.data.path_enumeration import EXACT_F1, compute_answer_f1, find_consistent_paths
from kg_pipeline.qa.entity_linking import EntityLinker, Mention
from kg_pipeline.qa.search.states import Frontier, SearchState, enumerate_paths, follow_path, get_reached_entities
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.questions.relation_paths import RelationPath
from kg_pipeline.text_models.training_data import SkippedQuestions

_MAX_TOPIC_MENTIONS = 3  # tried for a question without a topic label
_MAX_TEMPLATE_PATHS = 8  # of a template's best paths so far, tried before a full search
_MAX_PATHS_PER_EXAMPLE = 8
_MAX_LOG_WEIGHT_GAP = 3.0  # below an example's best path
_LOG_WEIGHT_PER_HOP = 0.5  # the length penalty
_F1_EXPONENT = 2
_MIN_GOLD_PATH_F1 = 1e-6  # an annotated path is used even if it reaches none of the annotated answers
# The sample that decides `return_to_topic` is smaller if its paths must be searched for.
_RETURN_SAMPLE_SIZE_WITH_PATHS = 2_000
_RETURN_SAMPLE_SIZE_WITHOUT_PATHS = 100


class WeightedPath(NamedTuple):
    """A relation path that may be the meaning of a question.

    Attributes:
        path: Directed relation ids.
        candidate_relations: The relations that leave each of the `len(path) + 1` states along the path.
        log_weight: Its log prior weight, which is 0 for the question's best path.
    """

    path: RelationPath
    candidate_relations: list[np.ndarray]
    log_weight: float


@dataclass(frozen=True, eq=False)
class TrainingExample:
    """A question with its training labels.

    Attributes:
        template: The question's tokens with the topic masked.
        weighted_paths: Its gold paths, best first.
        candidate_paths: Every path from its topic for the all-paths baseline, and otherwise empty.
    """

    template: Tokens
    weighted_paths: list[WeightedPath]
    candidate_paths: list[RelationPath]

    @property
    def best_path(self) -> RelationPath:
        """The gold path of highest weight."""
        return self.weighted_paths[0].path


class TopicHypothesis(NamedTuple):
    """One possible topic of an example.

    Attributes:
        template: The question's tokens with that topic masked.
        start: The search state at that topic.
        f1_by_path: The answer F1 of each path from there that is consistent with the example.
    """

    template: Tokens
    start: SearchState
    f1_by_path: dict[RelationPath, float]

    @property
    def best_f1(self) -> float:
        """The highest F1 of a path, or 0 if there is no path."""
        return max(self.f1_by_path.values(), default=0.0)


class TemplatePathStatistics:
    """The answer F1 of each path, summed over the questions of each template."""

    def __init__(self) -> None:
        self._question_counts: Counter[Tokens] = Counter()
        self._f1_sums: dict[Tokens, Counter[RelationPath]] = defaultdict(Counter)

    def add_question(self, hypotheses: Sequence[TopicHypothesis]) -> None:
        """Count one question, which contributes each path's highest F1.

        Args:
            hypotheses: The hypotheses for the homonyms of one mention, which share a template.
        """
        if hypotheses:
            template = hypotheses[0].template
            max_f1_by_path = reduce(or_, (Counter(hypothesis.f1_by_path) for hypothesis in hypotheses))
            self._question_counts[template] += 1
            self._f1_sums[template].update(max_f1_by_path)

    def get_top_paths(self, template: Tokens) -> list[RelationPath]:
        """Return the paths with the highest F1 sums so far.

        Args:
            template: A question's tokens with the topic masked.
        """
        return [path for path, _ in self._f1_sums[template].most_common(_MAX_TEMPLATE_PATHS)]

    def compute_log_weights(self, hypothesis: TopicHypothesis) -> dict[RelationPath, float]:
        """Weight paths by their F1 on a question, their mean F1 on its template, and their length.

        Args:
            hypothesis: A hypothesis that was passed to `add_question`.

        Returns:
            The unnormalized log weight of each of its paths.
        """
        f1_sums = self._f1_sums[hypothesis.template]
        question_count = self._question_counts[hypothesis.template]
        log_weights = {}
        for path, f1 in hypothesis.f1_by_path.items():
            log_f1_product = math.log(f1 * f1_sums[path] / question_count)
            log_weights[path] = _F1_EXPONENT * log_f1_product - _LOG_WEIGHT_PER_HOP * len(path)
        return log_weights


@dataclass(frozen=True)
class PathLabeler:
    """Labels examples with relation paths: their annotated ones, or else those that reach their answers.

    Attributes:
        kb: The graph, or None if all questions have candidate paths.
        return_to_topic: Whether paths may revisit the topic entity.
        max_hops: The maximum length of an inferred path.
        include_candidate_paths: Whether to list every path from the topic, for the all-paths baseline.
    """

    kb: KnowledgeBase | None
    return_to_topic: bool
    max_hops: int
    include_candidate_paths: bool = False

    def label_examples(self, examples: Sequence[QAExample]) -> tuple[list[TrainingExample], SkippedQuestions]:
        """Select each example's topic and paths.

        Args:
            examples: The training split.

        Returns:
            The examples that can be trained on, and the other questions by the reason for skipping them.
        """
        all_hypotheses, statistics = self.build_topic_hypotheses(examples)
        training_examples = []
        skipped = defaultdict(list)
        for example, hypotheses in zip(examples, all_hypotheses, strict=True):
            usable = [hypothesis for hypothesis in hypotheses if hypothesis.f1_by_path and hypothesis.template]
            if not usable:
                skipped[_get_skip_reason(example, is_linked=bool(hypotheses))].append(example.question)
                continue
            if example.paths:
                best = max(usable, key=lambda hypothesis: hypothesis.best_f1)
                log_weights = dict.fromkeys(best.f1_by_path, 0.0)
            else:
                best = max(usable, key=lambda hypothesis: max(statistics.compute_log_weights(hypothesis).values()))
                log_weights = _prune_paths(statistics.compute_log_weights(best))
            training_examples.append(self._build_training_example(best, log_weights))
        return training_examples, dict(skipped)

    def build_topic_hypotheses(
        self, examples: Sequence[QAExample]
    ) -> tuple[list[list[TopicHypothesis]], TemplatePathStatistics]:
        """Find the consistent paths from each possible topic, because a wrong homonym can reach the answers by chance.

        Args:
            examples: The examples to search for.

        Returns:
            The hypotheses of each example, and the statistics of all of them.
        """
        all_hypotheses = []
        statistics = TemplatePathStatistics()
        with create_progress_bar("Finding paths", len(examples), "question") as progress_bar:
            for example, mentions in zip(examples, self._find_topic_mentions(examples), strict=True):
                hypotheses = []
                if example.candidate_state:
                    f1_by_path = dict.fromkeys(example.paths, 1.0)
                    hypotheses.append(TopicHypothesis(example.tokenized.tokens, example.candidate_state, f1_by_path))
                for mention in mentions:
                    mention_hypotheses = self._build_mention_hypotheses(example, mention, statistics)
                    statistics.add_question(mention_hypotheses)
                    hypotheses += mention_hypotheses
                    if _get_best_f1(mention_hypotheses) >= EXACT_F1:
                        break
                all_hypotheses.append(hypotheses)
                progress_bar.update()
        return all_hypotheses, statistics

    def _build_training_example(
        self, hypothesis: TopicHypothesis, log_weights: dict[RelationPath, float]
    ) -> TrainingExample:
        weighted_paths = []
        for path, log_weight in log_weights.items():
            candidate_relations = [state.directed_relations for state in follow_path(hypothesis.start, path)]
            weighted_paths.append(WeightedPath(path, candidate_relations, log_weight))
        candidate_paths = enumerate_paths(hypothesis.start, self.max_hops) if self.include_candidate_paths else []
        return TrainingExample(hypothesis.template, weighted_paths, candidate_paths)

    def _find_topic_mentions(self, examples: Sequence[QAExample]) -> list[list[Mention]]:
        """Return each example's labeled mention, or else its most probable ones."""
        mentions = {example: [example.mention] for example in examples if example.mention}
        unlinked = [example for example in examples if not (example.mention or example.candidate_state)]
        if unlinked and self.kb:
            # No topic is masked yet, but names are the rarest words under a model of the unmasked questions too.
            linker = EntityLinker.from_templates(example.tokenized.tokens for example in examples)
            questions = [example.tokenized for example in unlinked]
            mentions |= zip(unlinked, linker.rank_mentions(self.kb, questions, _MAX_TOPIC_MENTIONS), strict=True)
        return [mentions.get(example, []) for example in examples]

    def _build_mention_hypotheses(
        self, example: QAExample, mention: Mention, statistics: TemplatePathStatistics
    ) -> list[TopicHypothesis]:
        """Return one hypothesis for each homonym of `mention`."""
        template = example.tokenized.mask_span(mention.span)
        template_paths = statistics.get_top_paths(template)
        hypotheses = []
        for entity in mention.entities:
            assert self.kb
            start = Frontier.from_topic(self.kb.adjacency, entity, self.return_to_topic)
            if example.question.paths:
                f1_by_path = _evaluate_gold_paths(example, start)
            else:
                f1_by_path = self._infer_paths(example, start, template_paths)
            hypotheses.append(TopicHypothesis(template, start, f1_by_path))
        return hypotheses

    def _infer_paths(
        self, example: QAExample, start: Frontier, template_paths: list[RelationPath]
    ) -> dict[RelationPath, float]:
        """Return the F1 of consistent paths. The full search is skipped if one of `template_paths` is exact."""
        f1_by_path = {path: compute_answer_f1(example, get_reached_entities(start, path)) for path in template_paths}
        if max(f1_by_path.values(), default=0) >= EXACT_F1:
            return {path: f1 for path, f1 in f1_by_path.items() if f1}
        return find_consistent_paths(example, start, self.max_hops)


def select_return_to_topic(
    kb: KnowledgeBase, max_hops: int, valid: Sequence[QAExample], train: Sequence[QAExample]
) -> bool:
    """Decide whether paths may revisit the topic entity.

    Args:
        kb: The graph.
        max_hops: The maximum length of an inferred path.
        valid: The examples that decide.
        train: The examples that break a tie.

    Returns:
        Whether revisiting gives the gold paths a higher answer F1. False on a tie, which is what `who else` means.
    """
    for examples in (valid, train):
        has_paths = all(example.paths for example in examples)
        sample_size = _RETURN_SAMPLE_SIZE_WITH_PATHS if has_paths else _RETURN_SAMPLE_SIZE_WITHOUT_PATHS
        sample = [examples[index] for index in np.random.default_rng(0).permutation(len(examples))[:sample_size]]
        f1_without_return = _sum_best_f1(PathLabeler(kb, return_to_topic=False, max_hops=max_hops), sample)
        f1_with_return = _sum_best_f1(PathLabeler(kb, return_to_topic=True, max_hops=max_hops), sample)
        if f1_with_return != f1_without_return:
            return f1_with_return > f1_without_return
    return False


def _sum_best_f1(labeler: PathLabeler, examples: Sequence[QAExample]) -> float:
    all_hypotheses, _ = labeler.build_topic_hypotheses(examples)
    return sum(map(_get_best_f1, all_hypotheses))


def _get_best_f1(hypotheses: list[TopicHypothesis]) -> float:
    return max((hypothesis.best_f1 for hypothesis in hypotheses), default=0)


def _evaluate_gold_paths(example: QAExample, start: Frontier) -> dict[RelationPath, float]:
    """Return the F1 of each annotated path that reaches any entity."""
    f1_by_path = {}
    for path in example.paths:
        entities = get_reached_entities(start, path)
        if len(entities):
            f1, _ = example.compute_f1_and_recall(entities)
            f1_by_path[path] = max(f1, _MIN_GOLD_PATH_F1)
    return f1_by_path


def _prune_paths(log_weights: dict[RelationPath, float]) -> dict[RelationPath, float]:
    """Keep the paths whose weights are close to the best, best first, with weights relative to the best.

    Of paths that have equal weights and differ only in direction, as with a symmetric relation, the forward one stays.
    """
    distinct_paths: dict[tuple[RelationPath, float], RelationPath] = {}
    for path in sorted(log_weights):
        undirected_path = tuple(map(get_relation, path))
        distinct_paths.setdefault((undirected_path, log_weights[path]), path)
    top_paths = sorted(distinct_paths.values(), key=log_weights.__getitem__, reverse=True)[:_MAX_PATHS_PER_EXAMPLE]
    relative_weights = {path: log_weights[path] - log_weights[top_paths[0]] for path in top_paths}
    return {path: weight for path, weight in relative_weights.items() if weight > -_MAX_LOG_WEIGHT_GAP}


def _get_skip_reason(example: QAExample, is_linked: bool) -> str:
    """Return why an example has no usable hypothesis. The reasons are keys in metrics.json, and must not change."""
    if not example.tokenized.tokens:
        return "the question has no words"
    if not is_linked:
        return "the topic is not in the graph" if example.mention else "the question names no entity of the graph"
    if example.question.paths:
        return "the path cannot be walked from the topic" if example.paths else "the path has an unknown relation"
    if not example.question.answers:
        return "there is neither an answer nor a path"
    if not len(example.answer_entities):
        return "no answer is in the graph; several are joined by |"
    return "no path within path_hops reaches half of the answers"
