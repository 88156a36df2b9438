"""Inference: entity linking, batched path search, and disambiguation of homonyms."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import torch

from embeddings.relation_ids import count_directed_relations
from embeddings.utils.devices import disable_tf32
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qa.data.examples import QAExample
from kg_pipeline.qa.entity_linking import EntityLinker, Mention
from kg_pipeline.qa.models import RelationScorer
from kg_pipeline.qa.search.beam_search import NULL_HYPOTHESIS, Hypothesis, PathSearch
from kg_pipeline.qa.search.missing_relations import MissingRelationPolicy
from kg_pipeline.qa.search.states import Frontier, SearchState
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.utils.chunking import split_into_chunks

_BATCH_SIZE = 256
_HOMONYM_LOGIT_TOLERANCE = 1.0  # a homonym must outscore a more probable one by more than this to replace it


class Prediction(NamedTuple):
    """The pipeline's result for one example.

    Attributes:
        example: The input.
        topic: The selected topic entity. None if none was found, or if the question has candidate paths.
        hypothesis: The best path from that topic, or `NULL_HYPOTHESIS` if there was no state to start from.
        candidate_count: The number of candidates that were scored, from all homonyms.
        homonyms: Other topic entities whose best paths score about as well.
    """

    example: QAExample
    topic: int | None = None
    hypothesis: Hypothesis = NULL_HYPOTHESIS
    candidate_count: int = 0
    homonyms: tuple[int, ...] = ()

    @property
    def is_linked(self) -> bool:
        """Whether the search had a start, which is the labeled topic if the example has one."""
        gold_mention = self.example.mention
        return self.hypothesis is not NULL_HYPOTHESIS and (gold_mention is None or self.topic in gold_mention.entities)


class _SearchInput(NamedTuple):
    example: QAExample
    template: Tokens
    topic: int | None
    start: SearchState


@dataclass(frozen=True)
class QAPipeline:
    """Predicts a topic and a relation path for each question.

    Attributes:
        kb: The graph, or None if all questions have candidate paths.
        relations: The id of each relation index.
        scorer: The relation scorer, in evaluation mode.
        linker: The entity linker.
        missing_relation_policy: The treatment of missing relations. If None, they are no candidates.
    """

    kb: KnowledgeBase | None
    relations: list[str]
    scorer: RelationScorer
    linker: EntityLinker
    missing_relation_policy: MissingRelationPolicy | None = None

    def predict_examples(
        self, examples: Sequence[QAExample], settings: QASettings, ignore_topic_labels: bool = False
    ) -> Iterator[Prediction]:
        """Search from each example's labeled topic, or else from the one that entity linking finds.

        Args:
            examples: The questions, grounded in `kb` and `relations`.
            settings: The search settings.
            ignore_topic_labels: Whether to apply entity linking to every example.

        Yields:
            One prediction for each example, in order.
        """
        search = PathSearch(self.scorer, self._relation_table, settings)
        with create_progress_bar("Answering", len(examples), "question") as progress_bar:
            for batch in split_into_chunks(examples, _BATCH_SIZE):
                yield from self._predict_batch(batch, search, ignore_topic_labels)
                progress_bar.update(len(batch))

    def build_topic_frontier(self, topic: int, settings: QASettings) -> Frontier:
        """Return the initial frontier of a search that follows only the graph's edges.

        Args:
            topic: The index of the topic entity.
            settings: Provides `return_to_topic`.
        """
        assert self.kb
        return Frontier.from_topic(self.kb.adjacency, topic, bool(settings.return_to_topic))

    @cached_property
    def _relation_table(self) -> Any:
        directed_relations = torch.arange(count_directed_relations(len(self.relations)), device=self.scorer.device)
        with torch.inference_mode(), disable_tf32():
            return self.scorer.encode_relations(directed_relations)

    def _predict_batch(
        self, examples: Sequence[QAExample], search: PathSearch, ignore_topic_labels: bool
    ) -> Iterator[Prediction]:
        search_inputs = []
        for example, mention in self._find_topic_mentions(examples, ignore_topic_labels).items():
            search_inputs += self._build_search_inputs(example, mention, search.settings)
        predictions_by_example = defaultdict(list)
        if search_inputs:
            searched_examples, templates, topics, starts = zip(*search_inputs, strict=True)
            with torch.inference_mode(), disable_tf32():
                hypotheses, candidate_counts = search.find_best_paths(self.scorer.init_state(templates), starts)
            for prediction in map(Prediction, searched_examples, topics, hypotheses, candidate_counts):
                predictions_by_example[prediction.example].append(prediction)
        for example in examples:
            yield _select_topic(predictions_by_example[example] or [Prediction(example)], search.settings)

    def _find_topic_mentions(
        self, examples: Sequence[QAExample], ignore_topic_labels: bool
    ) -> dict[QAExample, Mention | None]:
        mentions = {example: example.mention for example in examples}
        graph_examples = [example for example in examples if not example.candidate_state]
        unlinked = [example for example in graph_examples if ignore_topic_labels or not example.mention]
        if self.kb and unlinked:
            questions = [example.tokenized for example in unlinked]
            mentions |= zip(unlinked, self.linker.link_topics(self.kb, questions), strict=True)
        return mentions

    def _build_search_inputs(
        self, example: QAExample, mention: Mention | None, settings: QASettings
    ) -> list[_SearchInput]:
        """Return one input for each homonym of `mention`, or one for the example's candidate paths."""
        if example.candidate_state:
            return [_SearchInput(example, example.tokenized.tokens, None, example.candidate_state)]
        if mention is None:
            return []
        policy = self.missing_relation_policy
        if policy and not settings.predict_missing:
            policy = replace(policy, link_predictor=None)
        template = example.tokenized.mask_span(mention.span)
        search_inputs = []
        for topic in mention.entities:
            start = self.build_topic_frontier(topic, settings)
            if policy:
                start = policy.wrap_frontier(start, template)
            search_inputs.append(_SearchInput(example, template, topic, start))
        return search_inputs


def _select_topic(predictions: list[Prediction], settings: QASettings) -> Prediction:
    """Select the prediction of the first homonym whose path scores within the tolerance of the best."""
    logits = [result.hypothesis.score * settings.logit_scale - result.hypothesis.penalty for result in predictions]
    min_logit = max(logits) - _HOMONYM_LOGIT_TOLERANCE
    selected, *alternatives = compress(predictions, [logit >= min_logit for logit in logits])
    return selected._replace(
        candidate_count=sum(prediction.candidate_count for prediction in predictions),
        homonyms=tuple(prediction.topic for prediction in alternatives if prediction.topic is not None),
    )
