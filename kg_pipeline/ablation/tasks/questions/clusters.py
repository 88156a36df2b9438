"""Clusters of QA test questions whose scores are correlated: those of one relation, and those of one template.

They are computed from a study's inputs alone, so they are the same for every variant and are not stored by any job.
"""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
import polars as pl

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qa.data.examples import QAExample, build_qa_examples
from kg_pipeline.qa.entity_linking import MAX_HOMONYMS
from kg_pipeline.questions.mentions import NameMatch, Span, find_name_matches, rank_homonyms
from kg_pipeline.questions.question import Question
from kg_pipeline.questions.relation_paths import RelationPath


def cluster_questions(kb: KnowledgeBase, questions: Sequence[Question]) -> pl.DataFrame:
    """Assign each question a template id and a relation id.

    A template is a question's tokens with its topic mention masked. Without a gold topic, the longest entity name is
    masked. A relation is the gold path, or else the directed relation from the topic entity to the answers. If there
    is neither, the question's template is used instead.

    Args:
        kb: The graph that the questions are about.
        questions: A test split.

    Returns:
        The integer columns `item` (an index into `questions`), `relation` and `template`.
    """
    examples = build_qa_examples(questions, kb, kb.relations["id"].to_list())
    unlinked_examples = [example for example in examples if not (example.mention and example.mention.entities)]
    unlinked_texts = [example.tokenized for example in unlinked_examples]
    name_matches = find_name_matches(kb, unlinked_texts) if unlinked_texts else []
    matches_by_example = dict(zip(unlinked_examples, name_matches, strict=True))
    templates = []
    relations = []
    for example in examples:
        span, topic_entities = _locate_topic(kb, example, matches_by_example.get(example, []))
        template = example.tokenized.mask_span(span)
        templates.append(template)
        relations.append(find_relation_path(kb, example, topic_entities) or template)
    return pl.DataFrame(
        {"item": np.arange(len(examples)), "relation": _encode_keys(relations), "template": _encode_keys(templates)}
    )


def find_relation_path(kb: KnowledgeBase, example: QAExample, topic_entities: Iterable[int]) -> RelationPath | None:
    """Return a question's gold path, or else the one-hop path that leads to the most answers, or else None.

    Args:
        kb: The graph that the question is about.
        example: The grounded question.
        topic_entities: Entity indices. A one-hop path starts at the first that has an edge to an answer.
    """
    if example.paths:
        return example.paths[0]
    for topic_entity in topic_entities:
        directed_relations, neighbors = kb.adjacency.get_edges(topic_entity)
        matches = directed_relations[np.isin(neighbors, example.answer_entities)]
        if len(matches):
            return (int(np.bincount(matches).argmax()),)
    return None


def _locate_topic(kb: KnowledgeBase, example: QAExample, matches: Sequence[NameMatch]) -> tuple[Span | None, list[int]]:
    """Return the span of the topic mention, and the entities that it may denote."""
    if example.mention and example.mention.entities:
        return example.mention.span or example.tokenized.bracket_span, example.mention.entities
    if example.tokenized.bracket_span or not matches:
        return example.tokenized.bracket_span, []
    longest_match = max(matches, key=lambda match: len(example.tokenized.get_span_text(match.span)))
    return longest_match.span, rank_homonyms(kb, example.question.text, longest_match, MAX_HOMONYMS)


def _encode_keys(keys: Iterable[Hashable]) -> list[int]:
    """Replace each key with an integer id, in order of first occurrence."""
    ids_by_key: dict[Hashable, int] = {}
    return [ids_by_key.setdefault(key, len(ids_by_key)) for key in keys]
