import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kg_pipeline as kg
from embeddings.relation_ids import invert_relation, to_directed_relation
from kg_pipeline.qg.data.examples import (
    SKIP_MULTI_HOP,
    SKIP_NO_MENTION,
    SKIP_NO_TOPIC,
    SKIP_NO_TRIPLE,
    SKIP_TOO_LONG,
    SKIP_UNKNOWN_RELATION,
    build_qg_examples,
)
from kg_pipeline.qg.data.neighbors import sample_neighbors
from kg_pipeline.questions.loading import read_question_list
from kg_pipeline.questions.relation_paths import decode_relation_path

FILM_TRIPLES = [
    ("Jaws", "directed_by", "Spielberg"),
    ("Jaws", "written_by", "Benchley"),
    ("Annie Hall", "directed_by", "Allen"),
    ("Annie Hall", "written_by", "Allen"),
    ("Annie", "sequel", "Allen"),
]
TRIPLE_SETS = st.sets(st.tuples(st.sampled_from("abcde"), st.sampled_from("rs"), st.sampled_from("abcde")), min_size=1)


@pytest.fixture(scope="module")
def film_kb():
    return kg.load(FILM_TRIPLES)


def build_examples(kb, *rows):
    records = [dict(zip(("question", "answers", "topic", "path"), row, strict=False)) for row in rows]
    return build_qg_examples(read_question_list(records), kb)


def describe_examples(kb, examples):
    """Return the topic, the relation and the template of each example."""
    relations = decode_relation_path(kb.relations["id"], tuple(examples.triples.directed_relations.tolist()))
    return list(zip(examples.triples.topic_names, relations, map(" ".join, examples.templates), strict=True))


def test_build_qg_examples_infers_topic_and_relation_from_the_answer(film_kb):
    examples = build_examples(
        film_kb,
        ("Who wrote Annie Hall?", "Allen"),
        ("Who wrote JAWS", "Benchley"),
        ("What did [Spielberg] direct?", "Jaws"),
    )
    assert describe_examples(film_kb, examples) == [
        ("Annie Hall", "written_by", "who wrote <e>"),  # the next question's vote excludes directed_by
        ("Jaws", "written_by", "who wrote <e>"),
        ("Spielberg", "^directed_by", "what did <e> direct"),
    ]


def test_build_qg_examples_finds_a_chinese_topic_without_spaces():
    examples = build_examples(kg.load([("北京", "国家", "中国")]), ("北京属于哪个国家", "中国"))
    assert examples.templates == [("<e>", *"属于哪个国家")]


@pytest.mark.parametrize("name", ["<b>Bold</b>", "=SUM(1)", "C++", "C#", "C", "AC/DC", "St. Louis", "Up [film]"])
def test_build_qg_examples_finds_a_topic_with_punctuation(name):
    kb = kg.load([(topic, "made_by", "Ann") for topic in ("C", "C#", "C++", name)])
    examples = build_examples(kb, (f"Who made {name}?", "Ann"))
    assert (examples.triples.topic_names, examples.templates) == ([name], [("who", "made", "<e>")])


def test_build_qg_examples_keeps_an_annotated_triple_that_the_graph_lacks(film_kb):
    examples = build_examples(film_kb, ("Who wrote Emma?", "Austen", "Emma", "written_by"))
    assert describe_examples(film_kb, examples) == [("Emma", "written_by", "who wrote <e>")]
    assert (examples.triples.indices[0, 0], examples.triples.answer_names) == (-1, ["Austen"])


def test_filter_trainable_gives_a_reason_for_each_skipped_question(film_kb):
    rows_by_reason = {
        SKIP_MULTI_HOP: ("What else did the director of Jaws make?", "Jaws", "Jaws", "directed_by|^directed_by"),
        SKIP_UNKNOWN_RELATION: ("Who scored Jaws?", "Williams", "Jaws", "scored_by"),
        SKIP_NO_TRIPLE: ("Who wrote Jaws?", "Allen"),
        SKIP_NO_MENTION: ("Who wrote it?", "Benchley", "Jaws"),
        SKIP_TOO_LONG: ("So " * 50 + "who wrote Jaws?", "Benchley", "Jaws"),
        SKIP_NO_TOPIC: ("Who wrote Emma?", "Allen"),
    }
    examples = build_examples(film_kb, *rows_by_reason.values())
    skipped_lines = {}
    for reason, questions in examples.filter_trainable().skipped.items():
        skipped_lines[reason] = [question.line for question in questions]
    assert skipped_lines == {reason: [line] for line, reason in enumerate(rows_by_reason, 1)}
    assert examples.question_indices == [3, 4]  # not trainable, but still references for evaluation


@given(TRIPLE_SETS, st.integers(0, 4), st.booleans())
def test_sample_neighbors_returns_other_edges_of_both_entities(triple_set, max_count, is_random):
    kb = kg.load(sorted(triple_set))
    triples = kb.triples.astype(np.int64)
    triples[:, 1] = to_directed_relation(triples[:, 1])
    rng = np.random.default_rng(0) if is_random else None
    source_nodes, directed_relations, entities = sample_neighbors(kb.adjacency, triples, max_count, rng)
    sampled_edges = np.column_stack([directed_relations, entities])
    edges = []  # one for each source node: a triple from its head, and then from its tail
    for head, relation, tail in triples.tolist():
        edges += [(head, relation, tail), (tail, invert_relation(relation), head)]
    for source_node, edge in enumerate(edges):
        other_edges = {other[1:] for other in edges if other[0] == edge[0] and other != edge}
        node_edges = list(map(tuple, sampled_edges[source_nodes == source_node].tolist()))
        assert set(node_edges) <= other_edges
        assert len(set(node_edges)) == len(node_edges) == min(max_count, len(other_edges))
