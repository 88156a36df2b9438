"""N-Triples, Turtle, N-Quads and TriG."""

import gzip

import pyoxigraph as ox
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embeddings.utils.errors import InputError
from kg_pipeline.kb import load

NAMESPACE = "http://e.org/"
PREFIXES = """\
@prefix : <http://e.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> . PREFIX schema: <https://schema.org/>
"""
N_TRIPLES = (
    f'<{NAMESPACE}a> <{NAMESPACE}r> <{NAMESPACE}b> .\n# a comment\n\n<{NAMESPACE}b> <{NAMESPACE}q> "x, y; z"@en .\n'
)
TRIPLES = {(f"{NAMESPACE}a", f"{NAMESPACE}r", f"{NAMESPACE}b"), (f"{NAMESPACE}b", f"{NAMESPACE}q", "x, y; z")}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.nt", N_TRIPLES),
        ("a.NT", "\ufeff" + N_TRIPLES.replace("\n", "\r\n").rstrip()),
        ("a.nt", N_TRIPLES.replace("> ", ">\t").replace(" .", "\t.")),
        ("a.nt", N_TRIPLES.replace("> <", ">\t<").replace(" .", ".")),
        ("a.Nt.GZ", gzip.compress(N_TRIPLES.encode(), mtime=0)),
        ("a.ttl", PREFIXES + ':a :r :b . :b :q """x, y; z""" .'),
        ("a.nq", N_TRIPLES.replace(" .", f" <{NAMESPACE}g> .")),
        ("a.trig", PREFIXES + ':g { :a :r :b } :b :q "x, y; z" .'),
    ],
)
def test_load_reads_turtle_and_related_syntaxes(write_file, get_labeled_triples, name, content):
    kb = load(write_file(content, name))
    assert (kb.name, get_labeled_triples(kb)) == ("a", TRIPLES)


@pytest.mark.parametrize("suffix", ["nt", "ttl", "graphml"])
@pytest.mark.parametrize(
    "text", ["a\tr\tJr.\n", "<http://a>\t<http://r>\t<http://b>\n", "Title\nhead,relation,tail\na,r,b .\n", "a;r;b;\n"]
)
def test_load_reads_table_with_graph_suffix(write_file, text, suffix):
    assert load(write_file(text, f"a.{suffix}")).fingerprint == load(write_file(text)).fingerprint


iri_strategy = st.text("ab北", min_size=1, max_size=2).map(lambda name: ox.NamedNode(NAMESPACE + name))
literal_strategy = st.text('a7 "\\\t\n,é#', min_size=1, max_size=5).map(str.strip).filter(bool).map(ox.Literal)


@settings(max_examples=40)
@given(
    st.lists(st.builds(ox.Triple, iri_strategy, iri_strategy, iri_strategy | literal_strategy), min_size=1),
    st.sampled_from(["nt", "ttl"]),
)
def test_load_round_trips_any_triples(tmp_path_factory, get_labeled_triples, triples, suffix):
    path = tmp_path_factory.getbasetemp() / f"any.{suffix}"
    ox.serialize(triples, path)
    assert get_labeled_triples(load(path)) == {
        (triple.subject.value, triple.predicate.value, triple.object.value) for triple in triples
    }


def test_load_reads_labels_as_names(write_file, get_labeled_triples):
    text = """:Q1 skos:altLabel "Big Apple"@en ; rdfs:label "纽约"@zh, "New York"@en-US ; :near :Q2, :S%C3%A3o_Paulo .
        :Q2 schema:name "北京"@zh ; :near <urn:city:lima>, <http://e.org/ns#Category:Ports> ; rdfs:label :Q1 .
        :near rdfs:label "near" ."""
    kb = load(write_file(PREFIXES + text, "a.ttl"))
    assert kb.entities.rows() == [
        (f"{NAMESPACE}Q1", "New York", ["纽约", "Big Apple", "Q1"]),
        (f"{NAMESPACE}Q2", "北京", ["Q2"]),
        (f"{NAMESPACE}S%C3%A3o_Paulo", "São Paulo", []),
        (f"{NAMESPACE}ns#Category:Ports", "Category:Ports", []),
        ("urn:city:lima", "lima", []),
    ]
    assert len(get_labeled_triples(kb)) == 5
    assert kb.entity_index("sao_paulo") == 2


def test_load_reads_freebase_rdf_dump(write_file):
    text = """<@m.0a>\t<@people.person.spouse>\t<@m.0b>\t.
<@m.0a>\t<@common.topic.alias>\t"Al"@en\t.\n<@m.0a>\t<@type.object.name>\t"Alan"@en\t.\n"""
    kb = load(write_file(text.replace("<@", "<http://rdf.freebase.com/ns/"), "a.nt"))
    assert kb.entities.rows() == [("/m/0a", "Alan", ["Al"]), ("/m/0b", None, [])]
    assert kb.relations["id"].to_list() == ["/people/person/spouse"]


def test_name_file_replaces_rdf_labels(write_file):
    triples = write_file(PREFIXES + ':a :r :b ; rdfs:label "Old" .', "a.ttl")
    names = write_file(PREFIXES + ':a rdfs:label "New" .', "labels.ttl")
    assert load(triples, names=names).entities["name"][0] == "New"


def test_load_reads_other_literals_as_entities(write_file, get_labeled_triples, caplog):
    text = f':a :r 007, 7, "7"@en, "{NAMESPACE}page", "", " ", "{"x" * 100_001}", <<( :a :r :b )>> .'
    kb = load(write_file(PREFIXES + text, "a.ttl"))
    assert {tail for _, _, tail in get_labeled_triples(kb)} == {"007", "7", f"{NAMESPACE}page"}
    assert kb.entities["name"].drop_nulls().to_list() == ["a"]
    assert "cannot be an entity; 4 dropped" in caplog.text


def test_blank_nodes_and_relative_iris_do_not_depend_on_path(write_file, get_labeled_triples):
    text = "<> <r> <#me> . <people/al> <r> [ <r> _:x ], [] ."
    assert get_labeled_triples(load(write_file(text, "one/a.ttl"))) == get_labeled_triples(
        load(write_file(text, "two/b.ttl"))
    )
    assert load(write_file(text, "a.nt")).entities["id"].to_list() == ["#me", "<>", "_:#1", "_:#2", "_:x", "people/al"]


def test_splits_share_iris_and_labels_but_no_blank_nodes(write_file, get_labeled_triples):
    write_file(PREFIXES + ":a :r _:x, [] .", "graph/train.ttl")
    write_file(f"{NAMESPACE}a\t{NAMESPACE}q\t{NAMESPACE}a\n", "graph/valid.tsv")
    kb = load(write_file(PREFIXES + ':a :r _:x, [] ; rdfs:label "Al" .', "graph/test.TTL").parent)
    assert {tail for _, _, tail in get_labeled_triples(kb, "test")} == {"_:test/x", "_:test/#1"}
    assert (len(kb.train), len(kb.valid), kb.entities["name"].drop_nulls().to_list()) == (2, 1, ["Al"])


def test_load_prefers_table_to_rdf_in_directory(write_file, get_labeled_triples):
    write_file(N_TRIPLES, "graph/train.nt")
    assert get_labeled_triples(load(write_file("x\tr\ty\n", "graph/train.txt").parent)) == {("x", "r", "y")}


def test_block_size_and_cache_do_not_change_graph(write_file, cache_directory, monkeypatch):
    text = PREFIXES + "".join(
        f':e{index} :r [ :q """é\n\n{index}""" ] ; rdfs:label "n{index}" .\n' for index in range(30)
    )
    expected = load(write_file(text, "a.ttl"))
    monkeypatch.setattr("kg_pipeline.io.text_files.BLOCK_CHARACTERS", 20)
    monkeypatch.setattr("kg_pipeline.io.tables.table.PYTHON_BATCH_ROWS", 7)
    with pytest.raises(InputError, match="line 93: not valid RDF"):
        load(write_file(text + ":a :r ? .", "c.ttl"))
    path = write_file(text, "b.ttl")
    parsed = load(path)
    monkeypatch.delattr("kg_pipeline.kb.loading.encode_tables")
    for kb in (parsed, load(path)):
        assert (kb.fingerprint, kb.entities.rows()) == (expected.fingerprint, expected.entities.rows())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (N_TRIPLES + f"<{NAMESPACE}a> <{NAMESPACE}r> .\n", r"a\.ttl, line 5: not valid RDF at column 35 .* Correct"),
        (N_TRIPLES + f"<{NAMESPACE}a b> <{NAMESPACE}r> <{NAMESPACE}c> .\n", "line 5: not valid RDF"),
        (N_TRIPLES + f'<{NAMESPACE}a> <{NAMESPACE}r> "open .\n' + N_TRIPLES, "line 5: not valid RDF"),
        ("ex:a ex:r ex:b, ex:c, ex:d .", "line 1: .*prefix ex: has not been declared"),
        (N_TRIPLES.encode() + b'<\xc3\xa9> <r> "\xe9" .', "line 5: not UTF-8"),
        ('<a> <r> "' + "x" * 17_000_000 + '" .', "a term of over 16 MiB"),
        (PREFIXES + ':a rdfs:label "only a name" .', "there are no triples"),
        ("", "there are no triples"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_load_rejects_invalid_turtle(write_file, content, message):
    with pytest.raises(InputError, match=message):
        load(write_file(content, "a.ttl"))
