"""Names and aliases of entities and relations, from every kind of source."""

import logging

import pandas as pd
import polars as pl
import pytest

from embeddings.utils.errors import InputError
from kg_pipeline.kb import KnowledgeBase, load

TRIPLES = [("/m/0a", "/people/person/place_of_birth", "/m/0b"), ("/m/0c", "/a/b/c", "/m/0d")]
EXPECTED_ENTITIES = [("/m/0a", "Zoë, Jr.", ["Z"]), ("/m/0b", "北京", []), ("/m/0c", None, []), ("/m/0d", None, [])]
ROWS = [
    ("m.0a", "Zoë, Jr."),
    ("/m/0b", "北京"),
    ("/m/0a", "Z"),
    ("m.0a", "Z"),
    ("m.0c", ""),
    ("m.0z", "Other"),
]


@pytest.mark.parametrize(
    "names",
    [
        "".join(f"{key}\t{name}\n" for key, name in ROWS),
        '\ufeffPeople\r\nName,ID\r\n"Zoë, Jr.",m.0a\r\n北京,m.0b\r\nZ,m.0a\r\n',
        '<fb:m.0a>\t<fb:common.topic.alias>\t"Z"\n<fb:m.0a>\t<fb:type.object.name>\t"Zoë, Jr."\n'
        '<fb:m.0b>\t<fb:type.object.name>\t"北京"@zh\n',
        {"m.0a": ["Zoë, Jr.", "Z"], "m.0b": "北京", "m.0c": None},
        pl.DataFrame(ROWS, ["id", "name"], orient="row").select("name", "id"),
        pd.DataFrame(ROWS),
    ],
)
def test_load_reads_every_source_of_names(write_file, caplog, names):
    caplog.set_level(logging.INFO)
    kb = load(TRIPLES, names=write_file(names) if isinstance(names, str) else names)
    assert kb.entities.rows() == EXPECTED_ENTITIES
    assert kb.fingerprint == load(TRIPLES).fingerprint
    assert "2 of 4 entities have a name (50%)" in caplog.text


def test_load_reports_unmatched_and_missing_names(caplog, tmp_path):
    assert load(TRIPLES, names={"Q1": "Universe"}).entities.equals(load(TRIPLES).entities)
    assert "No entity has a name" in caplog.text
    with pytest.raises(InputError, match="There is no names file"):
        load(TRIPLES, names=tmp_path / "absent.tsv")


def test_load_names_only_relations_that_are_codes(tmp_path):
    triples = [("Ann", "P19", "Rome"), ("Ann", "P20", "capital"), ("7", "capital", "Rome"), ("Ann", "7", "7")]
    kb = load(triples, names={"P19": ["place of birth", "born in"], "capital": "Das Kapital", "7": "Seven"})
    assert kb.relations.rows() == [("7", None), ("P19", "place of birth"), ("P20", None), ("capital", None)]
    assert kb.relation_index("Place of Birth") == kb.relation_index("P19")
    kb.subgraph("Ann").save(tmp_path / "ann.svg")
    assert "place of birth" in (tmp_path / "ann.svg").read_text()
    kb.save(tmp_path / "kb")
    assert KnowledgeBase.open(tmp_path / "kb").relations.equals(kb.relations)


def test_directory_names_may_cover_only_relations(tmp_path, caplog):
    (tmp_path / "train.tsv").write_text("Ann\tP19\tRome\nBob\tP19\tRome\n")
    (tmp_path / "names.tsv").write_text("P19\tplace of birth\n")
    assert load(tmp_path).relations["name"].to_list() == ["place of birth"]
    assert not caplog.text


def test_rdf_labels_name_properties_that_are_codes(tmp_path):
    (tmp_path / "graph.ttl").write_text("""
        @prefix wd: <http://www.wikidata.org/entity/> . @prefix wdt: <http://www.wikidata.org/prop/direct/> .
        @prefix obo: <http://purl.obolibrary.org/obo/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        wd:Q1 wdt:P19 wd:Q2 ; wdt:P20 wd:Q2 ; obo:RO_0002211 wd:P20 .
        wd:P19 rdfs:label "lieu de naissance"@fr, "place of birth"@en . obo:RO_0002211 rdfs:label "regulates" .
    """)
    assert load(tmp_path / "graph.ttl").relations["name"].to_list() == ["regulates", "place of birth", None]
