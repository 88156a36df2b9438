"""Grounding: looking up the labels of questions in a graph. Question answering and generation both start from it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.questions.mentions import TokenizedText, find_bracketed_names, tokenize_texts
from kg_pipeline.questions.question import Question, RelationLabelPath
from kg_pipeline.questions.relation_paths import RelationPath, encode_relation_paths


class GroundedQuestion(NamedTuple):
    """A question whose labels are resolved to indices. A label can denote several entities, or none.

    Attributes:
        question: The question as it was read.
        tokenized: Its tokenized text.
        topic_matches: The entities of `question.topic` or, without one, of each bracketed name in the text. Labels
            that denote no entity are omitted.
        answer_matches: The entities of each of `question.answers`.
        paths: The gold paths, without those that have an unknown relation.
        candidate_paths: The candidate paths, likewise.
    """

    question: Question
    tokenized: TokenizedText
    topic_matches: list[list[int]]
    answer_matches: list[list[int]]
    paths: list[RelationPath]
    candidate_paths: list[RelationPath]

    @property
    def has_topic_label(self) -> bool:
        """Whether the topic is annotated, or is a bracketed name of the graph. Otherwise it needs entity linking."""
        return bool(self.question.topic or self.topic_matches)


def ground_questions(
    questions: Sequence[Question], kb: KnowledgeBase | None, relations: Sequence[str]
) -> list[GroundedQuestion]:
    """Tokenize questions and look up their topics, answers and paths, in one batch.

    Args:
        questions: The questions to ground.
        kb: The graph. If None, no label denotes an entity.
        relations: The id of each relation index: the graph's, and then any others.

    Returns:
        One result for each question.
    """
    topic_labels = [
        [question.topic] if question.topic else find_bracketed_names(question.text) for question in questions
    ]
    entity_labels = set(chain.from_iterable(topic_labels))
    label_paths: set[RelationLabelPath] = set()
    for question in questions:
        entity_labels.update(question.answers)
        label_paths.update(question.paths + question.candidate_paths)
    entities_by_label: dict[str, list[int]] = defaultdict(list)
    if kb:
        entities_by_label.update(zip(entity_labels, kb.entity_lookup.find_all(list(entity_labels)), strict=True))
    encoded_paths = encode_relation_paths(label_paths, kb, relations)
    tokenized_texts = tokenize_texts(question.text for question in questions)

    grounded_questions = []
    for question, tokenized, labels in zip(questions, tokenized_texts, topic_labels, strict=True):
        grounded = GroundedQuestion(
            question,
            tokenized,
            topic_matches=[entities_by_label[label] for label in labels if entities_by_label[label]],
            answer_matches=[entities_by_label[answer] for answer in question.answers],
            paths=[encoded_paths[path] for path in question.paths if path in encoded_paths],
            candidate_paths=[encoded_paths[path] for path in question.candidate_paths if path in encoded_paths],
        )
        grounded_questions.append(grounded)
    return grounded_questions
