"""Examples for question generation: each pairs a question with the one triple that it asks about."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qg.data.triples import NamedTriples, verbalize_id
from kg_pipeline.questions.grounding import GroundedQuestion, ground_questions
from kg_pipeline.questions.mentions import (
    Tokens,
    find_mention_span,
    find_name_matches,
    get_surface_forms,
    rank_homonyms,
    tokenize_texts,
)
from kg_pipeline.questions.question import TOPIC_TOKEN, Question
from kg_pipeline.text_models.training_data import SkippedQuestions

MAX_TEMPLATE_TOKENS = 40
_UNKNOWN_ENTITY = -1

# The reasons for skipping a question. They are keys in metrics.json, so their text must not change.
SKIP_MULTI_HOP = "the path has several steps"
SKIP_UNKNOWN_RELATION = "the relation is not in the graph"
SKIP_NO_TOPIC = "no topic was found in the graph"
SKIP_NO_TRIPLE = "no one fact of the graph leads from a topic to the answers"
SKIP_NO_MENTION = "the topic's name is not in the question"
SKIP_TOO_LONG = f"the question has over {MAX_TEMPLATE_TOKENS} words"
_SKIP_DESCRIPTIONS = {
    SKIP_MULTI_HOP: "the path has several hops",
    SKIP_NO_TRIPLE: "no single triple links a topic entity to the answers",
}


@dataclass(frozen=True, eq=False)
class QGExamples:
    """The single-hop questions of a split, with their triples and templates.

    Attributes:
        question_indices: The index of each example among the input questions.
        questions: The question of each example.
        triples: The triple of each example, directed from the topic to an answer.
        templates: The tokens of each question, with the topic's mention masked if it was found.
        skipped: The other input questions, by the reason for skipping them.
    """

    question_indices: list[int]
    questions: list[Question]
    triples: NamedTriples
    templates: list[Tokens]
    skipped: SkippedQuestions

    def __len__(self) -> int:
        return len(self.question_indices)

    @property
    def num_input_questions(self) -> int:
        """The number of examples and skipped questions."""
        return len(self) + sum(map(len, self.skipped.values()))

    @property
    def texts(self) -> list[str]:
        """The text of each example's question."""
        return [question.text for question in self.questions]

    def filter_trainable(self) -> Self:
        """Return a copy that also skips the templates that are too long or do not have exactly one topic token."""
        skipped = defaultdict(list, {reason: list(questions) for reason, questions in self.skipped.items()})
        selected_indices = []
        for index, template in enumerate(self.templates):
            if len(template) > MAX_TEMPLATE_TOKENS:
                skipped[SKIP_TOO_LONG].append(self.questions[index])
            elif template.count(TOPIC_TOKEN) != 1:
                skipped[SKIP_NO_MENTION].append(self.questions[index])
            else:
                selected_indices.append(index)
        return self._select_examples(selected_indices, dict(skipped))

    def sample_subset(self, max_count: int) -> Self:
        """Sample examples with a fixed seed.

        Args:
            max_count: The maximum number of examples to keep.

        Returns:
            The sample in its original order, with no skipped questions.
        """
        permutation = np.random.default_rng(0).permutation(len(self))
        return self._select_examples(np.sort(permutation[:max_count]).tolist(), {})

    def _select_examples(self, indices: list[int], skipped: SkippedQuestions) -> Self:
        return type(self)(
            question_indices=[self.question_indices[index] for index in indices],
            questions=[self.questions[index] for index in indices],
            triples=self.triples.select_rows(indices),
            templates=[self.templates[index] for index in indices],
            skipped=skipped,
        )


class _DirectedTriple(NamedTuple):
    topic: int
    directed_relation: int
    answer: int


def build_qg_examples(questions: Sequence[Question], kb: KnowledgeBase) -> QGExamples:
    """Pair each question with a triple. A missing topic or relation is inferred from the edges to the answers.

    Args:
        questions: The questions of one split.
        kb: The graph that they are about.

    Returns:
        The examples, and the questions that are not about a single triple.
    """
    grounded_questions = ground_questions(questions, kb, kb.relations["id"].to_list())
    linked_topics = _link_topics(kb, grounded_questions)
    question_indices = []
    candidate_triples = []
    skipped = defaultdict(list)
    for index, grounded in enumerate(grounded_questions):
        question = grounded.question
        topics = linked_topics.get(index) or list(chain.from_iterable(grounded.topic_matches))
        gold_relations = [path[0] for path in grounded.paths if len(path) == 1]
        if question.paths and not gold_relations:
            skipped[SKIP_MULTI_HOP if len(question.paths[0]) > 1 else SKIP_UNKNOWN_RELATION].append(question)
        elif candidates := _find_candidate_triples(kb, grounded, topics, gold_relations):
            question_indices.append(index)
            candidate_triples.append(candidates)
        else:
            skipped[SKIP_NO_TRIPLE if topics else SKIP_NO_TOPIC].append(question)

    selected_topics = [candidates[0].topic for candidates in candidate_triples]
    surface_forms = get_surface_forms(kb, set(selected_topics) - {_UNKNOWN_ENTITY})
    templates = []
    for index, topic in zip(question_indices, selected_topics, strict=True):
        templates.append(_build_template(grounded_questions[index], surface_forms.get(topic)))
    selected_questions = [questions[index] for index in question_indices]
    triples = _name_triples(kb, _select_triples_by_vote(candidate_triples, templates), selected_questions)
    return QGExamples(question_indices, selected_questions, triples, templates, dict(skipped))


def describe_skip_reason(reason: str) -> str:
    """Return the text that messages show for `reason`, a key of `QGExamples.skipped`."""
    return _SKIP_DESCRIPTIONS.get(reason, reason)


def _link_topics(kb: KnowledgeBase, grounded_questions: Sequence[GroundedQuestion]) -> dict[int, list[int]]:
    """Return the entities named in each question without a topic label, longest name first, by question index."""
    unlinked = {index: grounded for index, grounded in enumerate(grounded_questions) if not grounded.has_topic_label}
    name_matches = find_name_matches(kb, [grounded.tokenized for grounded in unlinked.values()])
    topics: dict[int, list[int]] = defaultdict(list)
    for (index, grounded), matches in zip(unlinked.items(), name_matches, strict=True):
        name_lengths = {match: len(grounded.tokenized.get_span_text(match.span)) for match in matches}
        for match in sorted(matches, key=name_lengths.__getitem__, reverse=True):
            topics[index] += rank_homonyms(kb, grounded.question.text, match)
    return dict(topics)


def _find_candidate_triples(
    kb: KnowledgeBase, grounded: GroundedQuestion, topics: list[int], gold_relations: list[int]
) -> list[_DirectedTriple]:
    """Return the triples that a question may ask about, which all have the same topic."""
    question = grounded.question
    answers = list(chain.from_iterable(grounded.answer_matches))
    is_annotated = bool(gold_relations and question.topic)
    is_unambiguous = is_annotated and len(topics) <= 1 and len(answers) == 1
    if not is_unambiguous:
        triples = _find_best_matching_triples(kb, topics, gold_relations, answers, len(question.answers))
        if triples or not is_annotated:
            return triples
    # An annotated triple is used even if the graph lacks it: it still shows how its relation is asked about.
    topic = topics[0] if topics else _UNKNOWN_ENTITY
    answer = answers[0] if answers else _UNKNOWN_ENTITY
    return [_DirectedTriple(topic, gold_relations[0], answer)]


def _find_best_matching_triples(
    kb: KnowledgeBase, topics: list[int], gold_relations: list[int], answers: list[int], answer_count: int
) -> list[_DirectedTriple]:
    """Return one triple for each relation of highest answer F1, from the first topic that attains it.

    A relation must be one of `gold_relations` or, if there are none, reach at least half of the answers.
    """
    best_f1 = 0.0
    best_triples: list[_DirectedTriple] = []
    for topic in topics:
        directed_relations, neighbors = kb.adjacency.get_edges(topic)
        is_answer = np.isin(neighbors, answers) if answer_count else np.full(len(neighbors), bool(gold_relations))
        for directed_relation in np.unique(directed_relations[is_answer]).tolist():
            has_relation = directed_relations == directed_relation
            reached_answers = neighbors[is_answer & has_relation]
            f1 = 2 * len(reached_answers) / (answer_count + np.count_nonzero(has_relation))
            if gold_relations:
                is_eligible = directed_relation in gold_relations
            else:
                is_eligible = len(reached_answers) >= answer_count / 2
            if not is_eligible or f1 < best_f1:
                continue
            if f1 > best_f1:
                best_f1 = f1
                best_triples = []
            if not best_triples or best_triples[0].topic == topic:
                best_triples.append(_DirectedTriple(topic, directed_relation, int(reached_answers[0])))
    return best_triples


def _build_template(grounded: GroundedQuestion, surface_forms: list[Tokens] | None) -> Tokens:
    """Mask the topic's mention. `surface_forms` is None for a topic that the graph lacks."""
    tokenized = grounded.tokenized
    if TOPIC_TOKEN in tokenized.tokens:
        return tokenized.tokens
    surface_forms = surface_forms or [tokenize_texts([grounded.question.topic or ""])[0].tokens]
    return tokenized.mask_span(find_mention_span(tokenized, surface_forms) or tokenized.bracket_span)


def _select_triples_by_vote(
    candidate_triples: list[list[_DirectedTriple]], templates: list[Tokens]
) -> list[_DirectedTriple]:
    """Select each question's candidate whose relation is most frequent among the questions of the same template.

    If one person both wrote and directed a film, only those other questions show which relation is meant.
    """
    votes: dict[Tokens, Counter[int]] = defaultdict(Counter)
    for template, candidates in zip(templates, candidate_triples, strict=True):
        votes[template].update(triple.directed_relation for triple in candidates)
    selected_triples = []
    for template, candidates in zip(templates, candidate_triples, strict=True):
        selected_triples.append(max(candidates, key=lambda triple: votes[template][triple.directed_relation]))
    return selected_triples


def _name_triples(kb: KnowledgeBase, triples: list[_DirectedTriple], questions: list[Question]) -> NamedTriples:
    """Name each entity as the graph does or, if the graph lacks it, as its question does."""
    named_triples = NamedTriples.from_graph(kb, np.array(triples, np.int64).reshape(-1, 3))
    for index, (triple, question) in enumerate(zip(triples, questions, strict=True)):
        if triple.topic == _UNKNOWN_ENTITY:
            named_triples.topic_names[index] = verbalize_id(question.topic or "")
        if triple.answer == _UNKNOWN_ENTITY:
            named_triples.answer_names[index] = verbalize_id(question.answers[0] if question.answers else "")
    return named_triples
