"""JSON, workbooks, RDF/XML and JSON-LD, and several files as one graph."""

import bz2
import datetime
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import networkx as nx
import pandas as pd
import pyoxigraph as ox
import pytest
import xlsxwriter

from embeddings.utils.errors import InputError
from kg_pipeline import read_questions
from kg_pipeline.kb import load

CASES_DIRECTORY = Path(__file__).with_name("cases")
HEADER = ["head", "relation", "tail"]
ROWS = [["007", "lives in", "北京, 中国"], ["Zoë", "knows", "007"], ["NA", "age", 7]]
TRIPLES = {tuple(map(str, row)) for row in ROWS}
OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FRAME = pd.DataFrame(OBJECTS)
NAMESPACE = "http://e.org/"
RDF_XML = """<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="http://e.org/">
<rdf:Description rdf:about="http://e.org/a"><e:p>{}</e:p></rdf:Description>
</rdf:RDF>"""


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def write_workbook(tmp_path):
    def write_worksheets(worksheets, first_row=0, first_column=0):
        path = tmp_path / "book.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
            for name, rows in worksheets.items():
                worksheet = workbook.add_worksheet(name)
                for index, row in enumerate(rows, first_row):
                    worksheet.write_row(index, first_column, row)
        return path

    return write_worksheets


JSON_FILES = {
    "arrays.json": json.dumps(ROWS, indent=1),
    "header.json": json.dumps([HEADER[::-1], *(row[::-1] for row in ROWS)]),
    "wrapped.json": json.dumps({"version": 2, "triples": OBJECTS}),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{f"{orient}.json": FRAME.to_json(orient=orient) for orient in ("columns", "records", "index", "split", "table")},
    "objects.NDJSON": "\ufeff" + format_json_lines(OBJECTS).replace("\n", "\r\n\r\n"),
    "lines.json": format_json_lines(ROWS),
    "arrays.txt": format_json_lines(ROWS),
    "tuples.txt": "".join(f"{tuple(row)},\n" for row in ROWS),
    "printed.txt": str([tuple(row) for row in ROWS]),
    "node_link.json": json.dumps(
        nx.node_link_data(nx.MultiDiGraph((head, tail, relation) for head, relation, tail in ROWS), edges="links")
    ),
    "objects.jsonl.gz": gzip.compress(format_json_lines(OBJECTS).encode()),
}


@pytest.mark.parametrize("name", JSON_FILES)
def test_load_reads_json_triples(write_file, get_labeled_triples, name):
    assert get_labeled_triples(load(write_file(JSON_FILES[name], name))) == TRIPLES


@pytest.mark.parametrize("name", ["arrays.jsonl", "python_tuples.txt"])
def test_load_excludes_brackets_and_quotes_from_labels(get_labeled_triples, name):
    assert get_labeled_triples(load(CASES_DIRECTORY / name)) == {
        ("Ada", "born_in", "London"),
        ("London", "capital_of", "UK"),
    }


@pytest.mark.parametrize(
    "text",
    [
        '{"007": ["Bond", "James"], "7": "Seven"}',
        '[["007", "Bond"], ["007", "James"], [7, "Seven"]]',
        '{"id": "007", "label": ["Bond", "James"]}\n{"id": 7, "label": "Seven"}\n{"id": "NA"}',
    ],
)
def test_load_reads_json_names(write_file, text):
    entities = load(ROWS, names=write_file(text, "names.json")).entities
    assert entities.drop_nulls().rows() == [("007", "Bond", ["James"]), ("7", "Seven", [])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_json_lines(ROWS) + '["a", "r"]', "line 4: expected an array of 3 values"),
        (format_json_lines(OBJECTS) + '{"head": "a", "tail": "b"}', "line 4: the relation is empty"),
        (format_json_lines([*OBJECTS, ROWS[0]]), "line 4: expected an object like the first"),
        (format_json_lines(OBJECTS)[:-5], "line 3: not JSON"),
        (json.dumps(OBJECTS, indent=1)[:-5], "cannot be read as JSON"),
        ('[{"head": {"id": 1}, "relation": "r", "tail": "b"}]', "item 1: the head is .* Give a string"),
        ('[{"head": "\\ud800", "relation": "r", "tail": "b"}]', "half of a Unicode character"),
        (json.dumps({"train": ROWS, "test": ROWS}), "several arrays of rows"),
        ('{"head": ["a"], "relation": ["r"], "tail": []}', "differ in length"),
        ("a,r,b\nb,r,c\n", "line 1: not JSON"),
        ("[]", "there are no records"),
        ("7", "holds 7"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[-24:],
)
def test_load_rejects_invalid_json(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load(write_file(text, "a.json"))


@pytest.mark.parametrize("preamble", [[], [HEADER], [["My graph"], [], ["Subject", "Predicate", "Object", "Note"]]])
def test_load_reads_workbook_triples(write_workbook, get_labeled_triples, preamble):
    path = write_workbook({"Empty": [], "Data": [*preamble, *ROWS]}, first_row=2, first_column=1)
    assert get_labeled_triples(load(path)) == TRIPLES


def test_workbook_cells_are_read_as_displayed(write_workbook, get_labeled_triples):
    rows = [HEADER, ["a\nb", "on", datetime.date(2020, 1, 2)], [2.0, "r", 1.5]]
    assert get_labeled_triples(load(write_workbook({"Data": rows}))) == {("a b", "on", "2020-01-02"), ("2", "r", "1.5")}


def test_one_workbook_holds_triples_names_and_questions(write_workbook, get_labeled_triples):
    questions = [["Question", "Answer"], ["Who?", "007"], ["Who?", 7]]
    path = write_workbook({"Q": questions, "Names": [["ID", "Name"], [7, "Seven"]], "Graph": [HEADER, *ROWS]})
    kb = load(path, names=path)
    assert get_labeled_triples(kb) == TRIPLES
    assert kb.entities["name"].drop_nulls().to_list() == ["Seven"]
    assert [question[:2] for question in read_questions(path)["train"]] == [("Who?", ("007", "7"))]


def test_load_requires_selection_among_ambiguous_worksheets(write_workbook, get_labeled_triples):
    path = write_workbook({"Old": [HEADER, ROWS[0]], "New": [HEADER, *ROWS]})
    for worksheet in (None, "Other"):
        with pytest.raises(InputError, match=r"has the worksheets \['Old', 'New'\].* --worksheet"):
            load(path, worksheet=worksheet)
    assert get_labeled_triples(load(path, worksheet="new")) == TRIPLES


def test_load_rejects_invalid_workbooks(write_workbook, write_file):
    path = write_workbook({"Data": [HEADER, ["a", None, "b"]]}, first_row=3)
    with pytest.raises(InputError, match="row 5: the relation is empty"):
        load(path)
    with pytest.raises(InputError, match="is not an Excel workbook, or is truncated"):
        load(write_file(path.read_bytes()[:-30], "truncated.xlsx"))
    with pytest.raises(InputError, match="is empty"):
        load(write_workbook({"Data": []}))
    with pytest.raises(InputError, match="extends to ZZ1000001, past the limit"):
        load(write_workbook({"Data": [["x"]]}, first_row=1_000_000, first_column=701))


@pytest.mark.parametrize(
    ("suffix", "syntax"),
    [
        *[(suffix, ox.RdfFormat.RDF_XML) for suffix in ("rdf", "owl", "xml")],
        *[(suffix, ox.RdfFormat.JSON_LD) for suffix in ("jsonld", "json")],
        ("owl", ox.RdfFormat.TURTLE),
    ],
)
def test_rdf_syntaxes_agree_with_turtle(write_file, suffix, syntax):
    turtle = f'@prefix : <{NAMESPACE}> . :a :p :b, "x & <y>"; <http://www.w3.org/2000/01/rdf-schema#label> "Zoë"@en .'
    expected = load(write_file(turtle, "a.ttl"))
    kb = load(write_file(ox.serialize(ox.parse(turtle, ox.RdfFormat.TURTLE), format=syntax), f"a.{suffix}"))
    assert (kb.fingerprint, kb.entities.rows()) == (expected.fingerprint, expected.entities.rows())


def test_load_does_not_read_one_line_rdf_as_table(write_file, get_labeled_triples):
    assert get_labeled_triples(load(CASES_DIRECTORY / "one_line.trig")) == {
        (f"{NAMESPACE}a", f"{NAMESPACE}p", NAMESPACE + tail) for tail in "bcd"
    }
    assert get_labeled_triples(load(CASES_DIRECTORY / "rdf_xml.owl")) == {
        (f"{NAMESPACE}a", f"{NAMESPACE}p", f"{NAMESPACE}b")
    }
    with pytest.raises(InputError, match="not valid RDF"):
        load(write_file("<a> <p> <b>, <c>, <d>", "unfinished.ttl"))


def test_load_applies_xml_entities_and_declared_encoding(write_file, get_labeled_triples):
    prolog = '<?xml version="1.0" encoding="KOI8-R"?><!DOCTYPE rdf:RDF [<!ENTITY city "Москва">]>'
    path = write_file((prolog + RDF_XML.format("&city;")).encode("koi8-r"), "a.rdf")
    assert get_labeled_triples(load(path)) == {(f"{NAMESPACE}a", f"{NAMESPACE}p", "Москва")}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.rdf", RDF_XML.format("x").removesuffix("</rdf:RDF>"), "line 3: not valid XML"),
        ("a.rdf", f'<!DOCTYPE r [<!ENTITY a "{"x" * 99}"><!ENTITY b "{"&a;" * 99}">]><r/>', "expands past the limit"),
        ("a.owl", '<Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "is OWL/XML"),
        ("a.xml", '<?xml version="1.0"?><table><row>a</row></table>', "is not valid RDF"),
        ("a.jsonld", '{"@id":\n', "line 2: not JSON"),
        ("a.jsonld", "[" * 100_000, "nests its objects too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_load_rejects_invalid_rdf(write_file, name, text, message):
    with pytest.raises(InputError, match=message):
        load(write_file(text, name))


def test_remote_contexts_and_entities_are_not_fetched(write_file):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/context"
        try:
            with pytest.raises(InputError, match="refers to the remote context"):
                load(write_file(json.dumps({"@context": [url], "@id": "a", "p": "b"}), "a.jsonld"))
            with pytest.raises(InputError, match="the entity 'x' is external"):
                load(write_file(f'<!DOCTYPE r [<!ENTITY x SYSTEM "{url}">]>' + RDF_XML.format("&x;"), "a.rdf"))
        finally:
            server.shutdown()
    assert requests == []


def test_load_reads_fb5m_name_dump(write_file, caplog):
    content = (CASES_DIRECTORY / "fb5m_names/FB5M.name.txt").read_bytes() + b'continued"\t.\n'
    kb = load(CASES_DIRECTORY / "fb5m_names/graph.txt", names=write_file(bz2.compress(content), "FB5M.name.txt.bz2"))
    expected = [("/m/0a", "alder", ["al"]), ("/m/0b", "birchtown", []), ("/m/0c", 'cedar "ced" x', [])]
    assert kb.entities.drop_nulls().rows() == expected
    assert "line 5: expected an id, a relation and a name" in caplog.text


def test_load_combines_several_files(write_file, get_labeled_triples, tmp_path):
    files = [
        write_file("a,r,b\n", "part1.csv"),
        write_file('[["b", "r", "c"]]', "part2.json"),
        write_file("c r a", "part3.txt"),
    ]
    names = [write_file("a,Al\n", "names1.csv"), write_file('{"b": "Bo"}', "names2.json")]
    for source in (files, tmp_path / "part*"):
        kb = load(source, names=names)
        assert get_labeled_triples(kb, "train") == {("a", "r", "b"), ("b", "r", "c"), ("c", "r", "a")}
        assert kb.entities["name"].to_list() == ["Al", "Bo", None]


def test_load_keeps_splits_and_blank_nodes_of_several_files_distinct(write_file, get_labeled_triples):
    kb = load([write_file("<a> <r> _:x .", name) for name in ("test.nt", "train.nt", "more.nt")])
    assert get_labeled_triples(kb, "train") == {("a", "r", "_:x"), ("a", "r", "_:2/x")}
    assert get_labeled_triples(kb, "test") == {("a", "r", "_:test/x")}


def test_load_prefers_text_to_workbook_in_directory(write_file, get_labeled_triples):
    write_file("not read", "graph/train.xlsx")
    write_file('[["b", "r", "a"]]', "graph/test.json")
    kb = load(write_file("a,r,b\n", "graph/train.csv").parent)
    assert (get_labeled_triples(kb, "train"), get_labeled_triples(kb, "test")) == ({("a", "r", "b")}, {("b", "r", "a")})


def test_cache_key_includes_reading_options(cache_directory, write_file, write_workbook, get_labeled_triples):
    path = write_file(b"a,r,\xe4\n")
    assert get_labeled_triples(load(path, encoding="cp1251")) == {("a", "r", "д")}
    assert get_labeled_triples(load(path, encoding="cp1253")) == {("a", "r", "δ")}
    assert get_labeled_triples(load(path, encoding="cp1253", columns="3,2,1")) == {("δ", "r", "a")}
    path = write_workbook({"A": [["a", "r", "b"]], "B": [["b", "r", "a"]]})
    assert get_labeled_triples(load(path, worksheet="A")) == {("a", "r", "b")}
    assert get_labeled_triples(load(path, worksheet="B")) == {("b", "r", "a")}
