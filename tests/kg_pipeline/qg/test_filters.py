import pytest

import kg_pipeline as kg
from embeddings.relation_ids import invert_relation, to_directed_relation
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.decoding.detokenizer import Detokenizer
from kg_pipeline.qg.generation.answer_leakage import leaks_answer
from kg_pipeline.qg.generation.filters import MIN_RELATIONS_FOR_NOVEL_TEMPLATES, TemplateFilter
from kg_pipeline.qg.generation.generator import QuestionGenerator
from kg_pipeline.qg.generation.template_table import TemplateTable
from kg_pipeline.qg.settings import QGSettings


def split_tokens(text):
    return tuple(text.split())


@pytest.mark.parametrize(("example_count", "rare_word"), [(3, "Indian"), (10, "coastal")])
def test_filter_rejects_word_that_describes_only_one_example(example_count, rare_word):
    triples = [(f"Person {index}", "born_in", f"Town {index}") for index in range(example_count)]
    questions = [{"question": f"Where was {head} born?", "answers": tail} for head, _, tail in triples]
    questions[0]["question"] = f"Which {rare_word} city was Person 0 born in?"
    run = kg.train_qg(questions, triples, valid=questions, test=questions, model="template")
    assert run.generate(topics="Person 1", num=2)["made_by"].to_list() == ["examples", "words"]


def test_filter_accepts_novel_template_only_if_it_matches_relation():
    trained_names = [f"a{index:03}" for index in range(MIN_RELATIONS_FOR_NOVEL_TEMPLATES)]
    kb = kg.load([("a", name, "b") for name in [*trained_names, "directed_by"]])
    trained_relations = [to_directed_relation(kb.relation_index(name)) for name in trained_names]
    texts = ["who directed <e>", "who directed by <e>", *(f"what is the {name} of <e>" for name in trained_names[2:])]
    table = TemplateTable.from_examples(trained_relations, map(split_tokens, texts))
    template_filter = TemplateFilter(QuestionGenerator(QGSettings.resolve({}), GraphContext(kb), table, Detokenizer()))
    unseen_relation = to_directed_relation(kb.relation_index("directed_by"))

    def is_acceptable(text, directed_relation=unseen_relation, type_tokens=(), allow_novel=True):
        return template_filter.is_acceptable(split_tokens(text), directed_relation, type_tokens, allow_novel)

    assert is_acceptable("who directed <e>")
    assert is_acceptable("who directed film <e>", type_tokens=("film",))
    assert not is_acceptable("who directed <e>", allow_novel=False)
    assert not is_acceptable("who directed by <e>")  # asks for the head
    for text in ["who directed film <e>", "what is the a002 of <e>", "what is the <e>", "the who directed <e>"]:
        assert not is_acceptable(text)
    assert not is_acceptable("who directed <e>", invert_relation(unseen_relation))  # no inverse relation was trained


@pytest.mark.parametrize(
    ("template", "topic_name", "answer_name", "expected"),
    [
        ("which albums are by <e>", "queen", "album", True),
        ("who made <e>", "queen live", "queen", False),
        ("where is <e> county", "cork", "cork county", True),
        ("what is the article on <e>", "x", "art", False),
    ],
)
def test_leaks_answer_matches_whole_tokens_outside_topic(template, topic_name, answer_name, expected):
    assert leaks_answer(split_tokens(template), split_tokens(topic_name), {split_tokens(answer_name)}) == expected
