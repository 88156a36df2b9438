"""Freebase ids have one canonical form, and grouped lines are expanded."""

import pytest

from kg_pipeline.kb import load

ENTITY_FORMS = [
    "www.freebase.com/m/0a",
    "/m/0a",
    "m.0a",
    "fb:m.0a",
    "<fb:m.0a>",
    "<http://rdf.freebase.com/ns/m.0a>",
]
RELATION_FORMS = {
    "/people/person/gender": [
        "www.freebase.com/people/person/gender",
        "people.person.gender",
        "<fb:people.person.gender>",
    ],
    "/film/actor/film./film/performance/film": ["film.actor.film..film.performance.film"],
}


def test_load_canonicalizes_entity_ids(get_labeled_triples):
    kb = load([(form, "r", "1.5 m") for form in ENTITY_FORMS])
    assert get_labeled_triples(kb) == {("/m/0a", "r", "1.5 m")}
    assert {kb.entity_index(form) for form in ENTITY_FORMS} == {0}


@pytest.mark.parametrize("canonical", RELATION_FORMS)
def test_load_canonicalizes_relation_ids(get_labeled_triples, canonical):
    forms = [canonical, *RELATION_FORMS[canonical]]
    kb = load([("m.0a", form, "m.0b") for form in forms])
    assert get_labeled_triples(kb) == {("/m/0a", canonical, "/m/0b")}
    assert {kb.relation_index(form) for form in forms} == {0}


def test_load_preserves_labels_of_other_graphs(get_labeled_triples):
    triples = {("m.smith", "a.b.c", "/m/smith"), ("j.doe", "/a/b/c", "m.01"), ("j.doe", "a.b.c", "/m/01 /m/02")}
    kb = load(triples)
    assert get_labeled_triples(kb) == triples
    assert kb.relations["id"][kb.relation_index("a.b.c")] == "a.b.c"


def test_load_expands_only_lists_of_freebase_ids(write_file, get_labeled_triples):
    text = "@m/0a\t@a/b/c\t@m/0b @m/0c  @m/0d\n@m/0a\t@a/b/d\tLos Angeles\n".replace("@", "www.freebase.com/")
    grouped = {("/m/0a", "/a/b/c", f"/m/0{letter}") for letter in "bcd"}
    assert get_labeled_triples(load(write_file(text))) == grouped | {("/m/0a", "/a/b/d", "Los Angeles")}


def test_load_reads_fb2m_slice(shared_data_directory):
    stats = load(
        shared_data_directory / "fb2m" / "freebase-slice.txt", names=shared_data_directory / "fb2m" / "names.tsv"
    ).stats()
    counts = [stats[key] for key in ("triples", "entities", "relations", "named_entities")]
    assert counts == [183_111, 109_541, 1_629, 94_458]
