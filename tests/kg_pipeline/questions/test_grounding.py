import pytest

import kg_pipeline as kg
from kg_pipeline.questions.grounding import ground_questions
from kg_pipeline.questions.question import Question
from kg_pipeline.questions.relation_paths import decode_relation_path

RELATIONS = ["located_in"]


@pytest.fixture(scope="module")
def kb():
    return kg.load(
        [("p1", "located_in", "France"), ("p2", "located_in", "Texas")], names={"p1": "Paris", "p2": "Paris"}
    )


def test_ground_questions_resolves_homonyms_answers_and_paths(kb):
    question = Question("Where is it?", ("France", "Atlantis"), "Paris", (("^located_in",), ("unknown",)))
    (grounded,) = ground_questions([question], kb, RELATIONS)
    assert list(map(sorted, grounded.topic_matches)) == [[kb.entity_index("p1"), kb.entity_index("p2")]]
    assert grounded.answer_matches == [[kb.entity_index("France")], []]
    assert [decode_relation_path(RELATIONS, path) for path in grounded.paths] == [("^located_in",)]


@pytest.mark.parametrize(
    ("question", "has_topic_label", "expected_topics"),
    [
        (Question("What is in [Texas] [1]?"), True, ["Texas"]),
        (Question("What is in [Texas]?", topic="Atlantis"), True, []),
        (Question("What is in [Atlantis]?"), False, []),
        (Question("What is in Texas?"), False, []),
    ],
)
def test_topic_label_is_the_annotation_or_a_known_bracketed_name(kb, question, has_topic_label, expected_topics):
    (grounded,) = ground_questions([question], kb, RELATIONS)
    assert grounded.has_topic_label is has_topic_label
    assert grounded.topic_matches == [[kb.entity_index(topic)] for topic in expected_topics]


def test_ground_questions_encodes_candidate_paths_without_a_graph():
    question = Question("Where is <e>?", ("France",), candidate_paths=(("located_in",), ("unknown",)))
    (grounded,) = ground_questions([question], None, RELATIONS)
    assert grounded.answer_matches == [[]]
    assert [decode_relation_path(RELATIONS, path) for path in grounded.candidate_paths] == [("located_in",)]
