"""Examples for question answering: grounded questions with their topic mentions located."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qa.entity_linking import MAX_HOMONYMS, Mention
from kg_pipeline.qa.search.states import CandidatePathState
from kg_pipeline.questions.grounding import GroundedQuestion, ground_questions
from kg_pipeline.questions.mentions import TokenizedText, Tokens, find_mention_span, get_surface_forms
from kg_pipeline.questions.question import Question
from kg_pipeline.questions.relation_paths import RelationPath


@dataclass(frozen=True, eq=False)
class QAExample:
    """A question to train on, evaluate or answer.

    Attributes:
        question: The question as it was read.
        tokenized: Its tokenized text.
        mention: The mention of its annotated or bracketed topic, which has no entities if the graph lacks that topic.
            None if the topic needs entity linking, or if the question has candidate paths.
        paths: The gold paths, without those that have an unknown relation.
        answer_entities: Every entity that a gold answer can denote, of shape (num_entities,).
        answer_indices: The index in `question.answers` of each of those entities.
        candidate_state: The initial search state if the question has candidate paths, or else None.
    """

    question: Question
    tokenized: TokenizedText
    mention: Mention | None
    paths: list[RelationPath]
    answer_entities: np.ndarray
    answer_indices: np.ndarray
    candidate_state: CandidatePathState | None

    def compute_f1_and_recall(self, entities: np.ndarray) -> tuple[float, float]:
        """Compare predicted entities with the gold answers.

        The homonyms of an answer count as one answer for recall, and an answer that the graph lacks counts as missed.

        Args:
            entities: Sorted, distinct entity indices.

        Returns:
            The F1 and the recall.
        """
        # This runs for every enumerated path, and `find_in_sorted` takes twice as long on such short arrays.
        is_found = entities.searchsorted(self.answer_entities, "right") > entities.searchsorted(self.answer_entities)
        if not is_found.any():
            return 0.0, 0.0
        precision = len(set(self.answer_entities[is_found].tolist())) / len(entities)
        recall = len(set(self.answer_indices[is_found].tolist())) / len(self.question.answers)
        return 2 * precision * recall / (precision + recall), recall


def collect_relations(kb: KnowledgeBase | None, questions: Iterable[Question]) -> list[str]:
    """List the relations that a scorer must know.

    Args:
        kb: The graph, if there is one.
        questions: The questions of all splits.

    Returns:
        The ids of the graph's relations, and then the sorted ids that only candidate paths have.
    """
    graph_relations = kb.relations["id"].to_list() if kb else []
    candidate_paths = set(chain.from_iterable(question.candidate_paths for question in questions))
    candidate_relations = set(chain.from_iterable(candidate_paths))
    return graph_relations + sorted(candidate_relations.difference(graph_relations))


def build_qa_examples(
    questions: Sequence[Question], kb: KnowledgeBase | None, relations: Sequence[str]
) -> list[QAExample]:
    """Ground questions, and locate the mentions of their topics.

    Args:
        questions: The questions of one split.
        kb: The graph, or None if all questions have candidate paths.
        relations: The id of each relation index, as `collect_relations` lists them.

    Returns:
        One example for each question.
    """
    grounded_questions = ground_questions(questions, kb, relations)
    topics = [grounded.topic_matches[0][0] for grounded in grounded_questions if grounded.topic_matches]
    surface_forms = get_surface_forms(kb, topics) if kb else {}
    return [_build_example(kb, grounded, surface_forms) for grounded in grounded_questions]


def _build_example(
    kb: KnowledgeBase | None, grounded: GroundedQuestion, surface_forms: dict[int, list[Tokens]]
) -> QAExample:
    answer_entities = []
    answer_indices = []
    for answer_index, entities in enumerate(grounded.answer_matches):
        answer_entities += entities
        answer_indices += [answer_index] * len(entities)
    mention = None
    candidate_state = None
    if grounded.question.candidate_paths:
        candidate_state = CandidatePathState(tuple(grounded.candidate_paths))
    elif grounded.has_topic_label:
        mention = _locate_topic(kb, grounded, surface_forms)
    return QAExample(
        grounded.question,
        grounded.tokenized,
        mention,
        grounded.paths,
        np.array(answer_entities, np.int32),
        np.array(answer_indices, np.int32),
        candidate_state,
    )


def _locate_topic(
    kb: KnowledgeBase | None, grounded: GroundedQuestion, surface_forms: dict[int, list[Tokens]]
) -> Mention:
    """Return the mention of the first topic label that the graph has, with its homonyms by descending degree."""
    if not (kb and grounded.topic_matches):
        return Mention(None, [])
    homonyms = grounded.topic_matches[0]
    span = find_mention_span(grounded.tokenized, surface_forms[homonyms[0]])
    if len(homonyms) > 1:
        degrees = kb.adjacency.get_degrees(np.array(homonyms))
        homonyms = [homonyms[index] for index in np.argsort(-degrees, kind="stable")]
    return Mention(span, homonyms[:MAX_HOMONYMS])
