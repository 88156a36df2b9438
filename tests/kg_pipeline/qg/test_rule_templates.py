import pytest
from hypothesis import given
from hypothesis import strategies as st

import kg_pipeline as kg
from embeddings.relation_ids import to_directed_relation
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.decoding.detokenizer import Detokenizer
from kg_pipeline.qg.rules.rule_templates import build_rule_templates

NAME_WORDS = "has is a of in by this here born borders died films x 7 co may been part or place written"


def build_best_templates(triples):
    """Return the best templates that ask for the tail and for the head of the first relation."""
    context = GraphContext(kg.load(triples))
    return [context.get_rule_templates(to_directed_relation(0, inverse))[0] for inverse in (False, True)]


@pytest.mark.parametrize(
    ("relation", "tail_question", "head_question"),
    [
        ("capital", "What is the capital of X?", "What has X as its capital?"),
        ("hasGenre", "What is the genre of X?", "What has X as its genre?"),
        ("starred_actors", "Who are the starred actors of X?", "What has X as one of its starred actors?"),
        ("DIRECTED_BY", "Who was X directed by?", "What was directed by X?"),
        ("born in", "Where was X born?", "Who was born in X?"),
        ("died_in", "Where did X die?", "Who died in X?"),
        ("takes", "What does X take?", "What takes X?"),
        ("borders", "What does X border?", "What borders X?"),
        ("interacts_with", "What does X interact with?", "What interacts with X?"),
        ("wrote", "What did X write?", "Who wrote X?"),
        ("purchased", "X purchased what?", "What purchased X?"),
        ("upregulates", "What does X upregulate?", "What upregulates X?"),
        ("may_treat", "What may X treat?", "What may treat X?"),
        ("has_been_cited_by", "What is X cited by?", "What is cited by X?"),
        ("co-occurs_with", "What does X co occur with?", "What co occurs with X?"),
        ("REPORTS_TO", "Who does X report to?", "Who reports to X?"),
        ("located in time zone", "Which time zone is X located in?", "What is located in the time zone X?"),
        ("/base/x/star/job./base/x/job/title", "What is the job title of X?", "Which star has X as its job title?"),
        (
            "located in or next to body of water",
            "Which body of water is X located in or next to?",
            "What is located in or next to the body of water X?",
        ),
        ("works_written", "What are the works written by X?", "Who was X written by?"),
        ("place_founded", "Where was X founded?", "What was founded in X?"),
        ("firstPublished", "When was X first published?", "What was first published in X?"),
        ("part_of", "What is X part of?", "What is part of X?"),
        ("http://example.org/is_member_of", "What is X a member of?", "What is a member of X?"),
        ("in_language", "Which language is X in?", "What is in the language X?"),
        ("/film/film/country", "What is the country of X?", "Which film has X as its country?"),
        (
            "/people/place/people_born_here",
            "What are the people born in X?",
            "X is among the people born in which place?",
        ),
        ("首都", "X的首都是什么\uff1f", "什么的首都是X\uff1f"),
    ],
)
def test_rule_templates_ask_for_tail_and_head(relation, tail_question, head_question):
    questions = [Detokenizer().detokenize(template, "X") for template in build_best_templates([("a", relation, "b")])]
    assert questions == [tail_question, head_question]


@given(st.lists(st.sampled_from(NAME_WORDS.split()), min_size=1))
def test_rule_templates_have_one_placeholder_for_any_name(name):
    for inverse in (False, True):
        templates = build_rule_templates(tuple(name), inverse, has_date_tails=len(name) % 2 == 1)
        assert {template.count("<e>") for template in templates} == {1}


def test_rule_templates_ask_for_year_with_when():
    templates = build_best_templates([("Acme", "founded", "1999")])
    assert list(map(" ".join, templates)) == ["when was <e> founded", "what was founded in <e>"]


def test_rule_templates_state_type_only_if_answers_share_it():
    triples = [
        ("Nile", "crosses", "Egypt"),
        ("Nile", "instance_of", "river"),
        ("Egypt", "instance_of", "country"),
        ("Route 1", "crosses", "Egypt"),
        ("Route 1", "instance_of", "road"),
    ]
    assert list(map(" ".join, build_best_templates(triples))) == ["which country does <e> cross", "what crosses <e>"]
