"""Graphs, questions and query arguments normalize labels in the same way."""

from dataclasses import replace

import polars as pl
import pytest

from kg_pipeline import read_questions
from kg_pipeline.kb import load
from kg_pipeline.questions.mentions import find_name_matches, tokenize_texts

LABEL_VARIANTS = [
    ("Cafe\u0301", "Café"),
    ("Ca\u00adfé", "Café"),
    ("Ca\u200bfe\u0301", "Café"),
    ("Le\u00a0Café", "Le Café"),
]


@pytest.mark.parametrize(("raw_label", "label"), LABEL_VARIANTS)
def test_lookup_accepts_raw_and_normalized_labels(raw_label, label):
    kb = load([("A", "r", raw_label), ("A", "r", "Le Cafe"), ("A", "r", "Cafe")])
    expected = kb.entities["id"].index_of(label)
    unnormalized_kb = replace(kb, entities=kb.entities.with_columns(pl.col("id").replace(label, raw_label)))
    for graph in (kb, unnormalized_kb):
        for query in (raw_label, label):
            assert graph.entity_index(query) == expected
            assert graph.entities["id"][expected] in graph.search(query, exact=True)["id"]
            assert find_name_matches(graph, tokenize_texts([f"Where is {query}?"]))[0]


@pytest.mark.parametrize(("raw_label", "label"), LABEL_VARIANTS)
def test_published_questions_are_normalized(write_file, raw_label, label):
    path = write_file(f"who owns {raw_label} ?\tb(b/)\t{raw_label}#owner#b\n")
    question = read_questions(path)["train"][0]
    assert question.topic == label
    assert question.text == f"who owns {label} ?"
