"""The input text of a triple, as a fixed sequence of segments."""

from typing import NamedTuple

import numpy as np

from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.data.triples import NamedTriples
from kg_pipeline.questions.mentions import Tokens, tokenize_texts
from kg_pipeline.questions.question import TOPIC_TOKEN

MAX_SEGMENT_LENGTH = 10  # words
_MAX_RELATION_SEPARATORS = 2  # between the domain, type and property of a Freebase id


class Segments(NamedTuple):
    """The segments in input order. Each field has the words of that segment for every triple."""

    topic_name: list[Tokens]
    topic_type: list[Tokens]
    relation: list[Tokens]
    answer_name: list[Tokens]
    answer_type: list[Tokens]


NUM_SEGMENTS = len(Segments._fields)
ANSWER_NAME_SEGMENT = Segments._fields.index("answer_name")


def build_segments(
    triples: NamedTriples, context: GraphContext, include_types: bool, include_separators: bool = False
) -> Segments:
    """Tokenize the input text of triples.

    Args:
        triples: Triples of `context.kb`.
        context: The source of relation text and entity types.
        include_types: If False, both type segments are empty.
        include_separators: Whether to put commas between the phrases of a Freebase relation.

    Returns:
        The segments. A long name keeps its first words, and a long relation its last.
    """
    names = list({*triples.topic_names, *triples.answer_names})
    name_tokens = {}
    for name, tokenized in zip(names, tokenize_texts(names), strict=True):
        name_tokens[name] = tuple(token for token in tokenized.tokens if token != TOPIC_TOKEN)[:MAX_SEGMENT_LENGTH]

    separator = (",",) if include_separators else ()
    max_relation_length = MAX_SEGMENT_LENGTH + _MAX_RELATION_SEPARATORS * len(separator)
    relation_tokens = {
        directed_relation: context.get_relation_tokens(directed_relation, separator)[-max_relation_length:]
        for directed_relation in np.unique(triples.directed_relations).tolist()
    }
    empty_types: list[Tokens] = [()] * len(triples)
    return Segments(
        topic_name=[name_tokens[name] for name in triples.topic_names],
        topic_type=context.get_entity_types(triples.topics) if include_types else empty_types,
        relation=[relation_tokens[directed_relation] for directed_relation in triples.directed_relations.tolist()],
        answer_name=[name_tokens[name] for name in triples.answer_names],
        answer_type=context.get_entity_types(triples.answers) if include_types else empty_types,
    )
