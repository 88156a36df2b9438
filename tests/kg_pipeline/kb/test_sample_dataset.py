"""The consistency of the bundled sample graph and its questions."""

import csv
from collections import Counter, defaultdict
from itertools import chain, combinations

import pytest

from kg_pipeline.kb import load
from kg_pipeline.kb.datasets import locate_dataset

SPLITS = ("train", "valid", "test")
RELATION_SIGNATURES = {
    "award": {("Person", "Award")},
    "borders": {("Country", "Country")},
    "born_in": {("Person", "City")},
    "capital": {("Country", "City")},
    "child": {("Person", "Person")},
    "currency": {("Country", "Currency")},
    "died_in": {("Person", "City")},
    "field": {("Person", "Field")},
    "flows_through": {("River", "Country")},
    "located_in": {("City", "Country"), ("Country", "Continent")},
    "nationality": {("Person", "Country")},
    "notable_work": {("Person", "Work")},
    "official_language": {("Country", "Language")},
    "on_river": {("City", "River")},
    "spouse": {("Person", "Person")},
}


def read_rows(file_name):
    with (locate_dataset("sample") / file_name).open(encoding="utf-8", newline="") as file:
        return [tuple(row) for row in csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)][1:]


TRIPLES = set(read_rows("train.tsv"))
ENTITIES = {head for head, _, _ in TRIPLES} | {tail for _, _, tail in TRIPLES}
NAMES = dict(reversed(read_rows("names.tsv")))  # the first row of an id has its name
QUESTIONS = {split: read_rows(f"questions/{split}.tsv") for split in SPLITS}


def get_edges(directed_relation):
    """Return the (source, target) pairs of a relation, or of its inverse if it starts with `^`."""
    if directed_relation.startswith("^"):
        return {(tail, head) for head, tail in get_edges(directed_relation[1:])}
    return {(head, tail) for head, relation, tail in TRIPLES if relation == directed_relation}


def test_sample_loads_by_name_from_any_working_directory(tmp_path, monkeypatch, get_labeled_triples):
    monkeypatch.chdir(tmp_path)
    kb = load("sample")
    assert (kb.name, kb.duplicate_count, get_labeled_triples(kb)) == ("sample", 0, TRIPLES)


def test_every_entity_has_a_name_and_one_type():
    assert set(NAMES) == ENTITIES
    assert all(NAMES.values())
    assert Counter(entity for entity, _ in get_edges("instance_of")) == Counter(ENTITIES)


def test_relations_have_the_expected_domain_and_range():
    entity_types = dict(get_edges("instance_of"))
    signatures = defaultdict(set)
    for head, relation, tail in TRIPLES:
        if relation != "instance_of":
            signatures[relation].add((entity_types[head], entity_types[tail]))
    assert signatures == RELATION_SIGNATURES


@pytest.mark.parametrize("relation", ["borders", "spouse"])
def test_symmetric_relations_have_both_directions(relation):
    assert get_edges(relation) == get_edges(f"^{relation}")


def test_geographic_relations_are_consistent():
    locations = dict(get_edges("located_in"))
    assert get_edges("capital") <= get_edges("^located_in")
    assert {(river, locations[city]) for city, river in get_edges("on_river")} <= get_edges("flows_through")


@pytest.mark.parametrize("split", SPLITS)
def test_answers_are_the_targets_of_a_path_that_does_not_revisit_the_topic(split):
    for question, topic, path, answers in QUESTIONS[split]:
        frontier = {topic}
        for directed_relation in path.split("|"):
            frontier = {target for source, target in get_edges(directed_relation) if source in frontier}
            assert topic not in frontier, question
        assert sorted(frontier) == answers.split("|"), question


@pytest.mark.parametrize("split", SPLITS)
def test_questions_mention_their_topic(split):
    for question, topic, _, _ in QUESTIONS[split]:
        assert NAMES[topic].casefold() in question.casefold()


def test_question_splits_are_disjoint_and_train_covers_every_path():
    for first_rows, second_rows in combinations(QUESTIONS.values(), 2):
        first_queries = {(topic, path) for _, topic, path, _ in first_rows}
        assert first_queries.isdisjoint((topic, path) for _, topic, path, _ in second_rows)
    all_rows = list(chain.from_iterable(QUESTIONS.values()))
    assert len({question for question, *_ in all_rows}) == len(all_rows)
    assert {path for _, _, path, _ in QUESTIONS["train"]} == {path for _, _, path, _ in all_rows}
