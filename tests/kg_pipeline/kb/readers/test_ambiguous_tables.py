"""Tables whose first row, column order or numeric column could be misread."""

import pytest

from embeddings.utils.errors import InputError
from kg_pipeline.kb import load


@pytest.mark.parametrize(("prefix", "relation"), [("e", "r"), ("node", "links"), ("entity", "p")])
def test_load_reads_serial_ids_as_data(write_file, get_labeled_triples, prefix, relation):
    rows = [(f"{prefix}{head}", relation, f"{prefix}{tail}") for head, tail in [(1, 2), (2, 3), (3, 1), (2, 1)]]
    lines = ["\t".join(row) + "\n" for row in rows]
    kb = load([write_file("".join(lines[:3]), "train.tsv"), write_file(lines[3], "test.tsv")])
    assert get_labeled_triples(kb) == set(rows)
    assert len(kb.test) == 1


def test_load_rejects_serial_ids_with_unique_relation(write_file):
    with pytest.raises(InputError, match="line 1: this could be a header or data"):
        load(write_file("e2\tr\te1\ne5\tq\te7\n"))


@pytest.mark.parametrize("text", ["e1,r,e2\na,likes,b\n", "e1,e2,rel\ne5,e7,likes\n"])
def test_load_detects_header_with_numbered_entity_columns(write_file, text):
    assert load(write_file(text)).relations["id"].to_list() == ["likes"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("source,target,strength\na,b,0.5\n", "source,target"),
        ("from,to,year\na,b,1990\n", "from,to"),
        ("source,value,target\na,-1.5,b\n", "source,target"),
    ],
)
def test_load_rejects_numeric_attribute_as_relation(write_file, get_labeled_triples, text, columns):
    path = write_file(text)
    with pytest.raises(InputError, match="no column is the relation"):
        load(path)
    assert get_labeled_triples(load(path, columns=columns)) == {("a", "related_to", "b")}


@pytest.mark.parametrize("text", ["head,link,tail\na,7,b\n", "head,tail,rel_code\na,b,7\n"])
def test_load_accepts_integer_relation_ids(write_file, get_labeled_triples, text):
    assert get_labeled_triples(load(write_file(text))) == {("a", "7", "b")}


@pytest.mark.parametrize(
    "text", ["source,interaction,target,weight\na,r,b,1\n", "head,relation,tail,is_valid\na,r,b,1\na,r,c,0\n"]
)
def test_load_recognizes_interaction_and_truth_columns(write_file, get_labeled_triples, text):
    assert get_labeled_triples(load(write_file(text))) == {("a", "r", "b")}


@pytest.mark.parametrize(
    ("order", "train", "test"),
    [("head,tail,relation", "a,b,likes", "b,a,likes"), ("relation,head,tail", "likes,a,b", "likes,b,a")],
)
def test_load_rejects_split_that_lacks_reordered_header(write_file, get_labeled_triples, order, train, test):
    paths = [write_file(f"{order}\n{train}\n", "train.csv"), write_file(f"{test}\n", "test.csv")]
    with pytest.raises(InputError, match=f"test.csv, line 1: .* --columns {order} "):
        load(paths)
    assert get_labeled_triples(load(paths, columns=order)) == {("a", "likes", "b"), ("b", "likes", "a")}


def test_load_skips_snap_header(write_file, get_labeled_triples):
    path = write_file("# Directed graph\n# Nodes: 2 Edges: 1\n# FromNodeId\tToNodeId\n0\t1\n")
    assert get_labeled_triples(load(path)) == {("0", "related_to", "1")}


def test_load_rejects_colliding_neo4j_id_spaces(write_file):
    with pytest.raises(InputError, match="the id '1' occurs in two ID spaces"):
        load(write_file(":START_ID(Person),:END_ID(Movie),:TYPE\n2,1,ACTED_IN\n1,1,DIRECTED\n"))
