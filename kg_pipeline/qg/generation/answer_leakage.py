"""Detection of questions that contain one of their answers."""

from collections.abc import Callable, Sequence
from itertools import chain, combinations

import numpy as np

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qg.data.triples import get_surface_names
from kg_pipeline.questions.mentions import Tokens, tokenize_text_groups
from kg_pipeline.questions.question import TOPIC_TOKEN

_MIN_PLURAL_LENGTH = 4  # characters


def tokenize_answer_names(
    kb: KnowledgeBase, answer_sets: Sequence[np.ndarray], split_tokens: Callable[[Tokens], Tokens] = tuple
) -> list[set[Tokens]]:
    """Prepare the `answer_names` of `leaks_answer`.

    Args:
        kb: The graph.
        answer_sets: At least one array of entity indices. All have the same dtype.
        split_tokens: Splits the tokens of each name further. By default they are unchanged.

    Returns:
        The normalized names and aliases of each answer set. Equal answer sets share one object.
    """
    distinct_sets = {answers.tobytes(): answers for answers in answer_sets}  # many questions may share a hub's set
    entities = np.unique(np.concatenate(list(distinct_sets.values())))
    surface_names = get_surface_names(kb, entities)
    alias_lists = kb.entities["aliases"].gather(entities).to_list()
    labels = [[name, *(aliases or ())] for name, aliases in zip(surface_names, alias_lists, strict=True)]
    names_by_entity = {}
    for entity, names in zip(entities.tolist(), tokenize_text_groups(labels), strict=True):
        names_by_entity[entity] = [split_tokens(_strip_inflections(name)) for name in names]
    names_by_set = {}
    for key, answers in distinct_sets.items():
        names_by_set[key] = set(chain.from_iterable(names_by_entity[answer] for answer in answers.tolist()))
    return [names_by_set[answers.tobytes()] for answers in answer_sets]


def leaks_answer(template: Tokens, topic_name: Tokens, answer_names: set[Tokens]) -> bool:
    """Check a question for answer leakage.

    Args:
        template: The question. It may lack the topic placeholder.
        topic_name: The tokens that replace the placeholder.
        answer_names: An item of `tokenize_answer_names`.

    Returns:
        Whether the question contains an answer name, other than entirely inside the topic name.
    """
    has_topic = TOPIC_TOKEN in template
    topic_index = template.index(TOPIC_TOKEN) if has_topic else len(template)
    prefix = _strip_inflections(template[:topic_index])
    topic = _strip_inflections(topic_name) if has_topic else ()
    tokens = prefix + topic + _strip_inflections(template[topic_index + 1 :])
    topic_start = len(prefix)
    topic_stop = topic_start + len(topic)
    for start, stop in combinations(range(len(tokens) + 1), 2):
        if (start < topic_start or stop > topic_stop) and tokens[start:stop] in answer_names:
            return True
    return False


def _strip_inflections(tokens: Tokens) -> Tokens:
    """Remove plural and possessive endings, because an inflected name leaks an answer too."""
    return tuple(
        token.removesuffix("s") if len(token) >= _MIN_PLURAL_LENGTH else token for token in tokens if token != "'s"
    )
