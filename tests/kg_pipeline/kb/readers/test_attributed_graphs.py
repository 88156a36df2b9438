"""NetworkX graphs and GraphML files."""

import gzip

import networkx as nx
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from embeddings.utils.errors import InputError
from kg_pipeline.kb import load

SYMMETRIC_TRIPLES = {("a", "r", "b"), ("b", "r", "a")}
DEFAULT_RELATION_TRIPLES = {("a", "related_to", "b"), ("b", "related_to", "c")}


def format_graphml(body, keys="", graph='id="G" edgedefault="directed"'):
    root = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml/graphml">'
    return f"{root}{keys}\n<graph {graph}>\n{body}\n</graph></graphml>"


@pytest.fixture(params=["object", "file"])
def load_graph(request, tmp_path):
    """Load a NetworkX graph directly, or through NetworkX's GraphML."""

    def load_through_file(graph, **options):
        nx.write_graphml(graph, tmp_path / "a.graphml")
        return load(tmp_path / "a.graphml", **options)

    return load if request.param == "object" else load_through_file


@pytest.mark.parametrize(
    ("graph", "triples"),
    [
        (nx.DiGraph([("a", "b", {"Edge Type": "r", "weight": 2})]), {("a", "r", "b")}),
        (nx.DiGraph([(1, (2, 3), {"label": "drawn", "PREDICATE": 7})]), {("1", "7", "(2, 3)")}),
        (nx.Graph([("a", "b", {"type": "r"}), ("a", "a", {"type": "r"})]), {*SYMMETRIC_TRIPLES, ("a", "r", "a")}),
        (nx.MultiGraph([("a", "b", "r", {})]), SYMMETRIC_TRIPLES),
        (
            nx.MultiDiGraph([("a", "b", {"relation": relation}) for relation in "rq"]),
            {("a", "r", "b"), ("a", "q", "b")},
        ),
        (nx.MultiDiGraph([("a", "b", "k", {"rel": "r"}), ("b", "a", "r", {})]), SYMMETRIC_TRIPLES),
        (nx.DiGraph([("a", "b", {"r": 255, "p": 0.5}), ("b", "c")]), DEFAULT_RELATION_TRIPLES),
        (nx.MultiDiGraph([("a", "b", {"weight": 1}), ("b", "c", {"weight": 2})]), DEFAULT_RELATION_TRIPLES),
        (nx.MultiDiGraph([("a", "b", "e0", {}), ("b", "c", "e1", {})]), DEFAULT_RELATION_TRIPLES),
    ],
)
def test_load_reads_edge_relations_and_directions(load_graph, get_labeled_triples, caplog, graph, triples):
    kb = load_graph(graph)
    assert (get_labeled_triples(kb), kb.duplicate_count) == (triples, 0)
    assert ("no edge names its relation" in caplog.text) == (triples == DEFAULT_RELATION_TRIPLES)


def test_load_reads_node_names_and_drops_isolated_nodes(load_graph, caplog):
    graph = nx.path_graph("abcd", nx.DiGraph)
    graph.add_nodes_from([("a", {"label": "Person", "Name": "Al"}), ("b", {"label": "北京"}), ("c", {"name": "c"})])
    graph.add_nodes_from([("d", {"label": 3}), ("isolated", {"name": "Lo"}), "unnamed"])
    assert load_graph(graph).entities["name"].to_list() == ["Al", "北京", None, None]
    assert "no edges cannot be an entity; 2 dropped" in caplog.text
    assert load_graph(graph, names={"d": "Di"}).entities["name"].to_list() == [None, None, None, "Di"]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.DiGraph([("a", "b", {"relation": "r"}), ("b", "c", {"type": "x"})]), r"'b' to 'c' has no relation.*1 of 2"),
        (nx.MultiDiGraph([("a", "b", {"relation": "r"}), ("b", "c", {})]), "'b' to 'c' has no relation"),
        (nx.DiGraph([("a", " a")]), "'a' and ' a' would both be the entity 'a'"),
        (nx.DiGraph([("a", "")]), "the tail is empty"),
        (nx.empty_graph(3), "has no edges"),
    ],
)
def test_load_rejects_invalid_graphs(load_graph, graph, message):
    with pytest.raises(InputError, match=message):
        load_graph(graph)


def test_load_rejects_distinct_nodes_with_equal_labels():
    with pytest.raises(InputError, match="nodes 1 and '1' would both be"):
        load(nx.Graph([(1, 2), ("1", 3)]))


label_strategy = st.sampled_from(["0", "1", "007", "7", "1.0", "NA", "a b", '<北 & "京">'])


@settings(max_examples=30)
@given(
    st.lists(st.tuples(label_strategy, label_strategy, label_strategy), min_size=1, max_size=6),
    st.dictionaries(label_strategy, label_strategy.map("{}!".format)),
)
@example([("a", "0", "b"), ("b", "1", "c")], {})
def test_knowledge_base_round_trips_through_networkx_and_graphml(tmp_path_factory, triples, names):
    assume(not {"1", "1.0"} <= names.keys())  # both can name one entity, and `kb.graph` has no aliases
    kb = load(triples, names=names)
    path = tmp_path_factory.getbasetemp() / "any.graphml"
    nx.write_graphml(kb.graph, path)
    for reloaded_kb in map(load, (kb.graph, kb.graph.copy(), path)):
        assert (reloaded_kb.fingerprint, reloaded_kb.entities.rows()) == (kb.fingerprint, kb.entities.rows())


GEPHI = format_graphml(
    """<node id="a"><data key="label">Al</data></node><node id="b"/>
    <edge id="0" source="a" target="b"><data key="edgelabel">r</data><data key="edgeid">9</data></edge>""",
    '<key attr.name="label" for="node" id="label"/><key attr.name="Edge Label" for="edge" id="edgelabel"/>'
    '<key attr.name="Edge Id" for="edge" id="edgeid"/>',
    'edgedefault="directed"',
)
YED = format_graphml(
    """<node id="group"><graph edgedefault="directed"><node id="a"><data key="d1"><y:ShapeNode>
    <y:NodeLabel>Al<y:LabelModel> <y:Smart/> </y:LabelModel></y:NodeLabel></y:ShapeNode></data></node></graph></node>
    <node id="b"><data key="d1"><y:ShapeNode><y:NodeLabel hasText="false"/></y:ShapeNode></data></node>
    <edge id="e0" source="a" target="b"><data key="d2"><y:Arc><y:EdgeLabel>r</y:EdgeLabel></y:Arc></data></edge>""",
    '<key for="node" id="d1" yfiles.type="nodegraphics"/><key for="edge" id="d2" yfiles.type="edgegraphics"/>',
)
NEO4J = format_graphml(
    """<node id="a" labels=":Person"><data key="labels">:Person</data><data key="name">Al</data></node>
    <node id="b"><data key="labels">:Person</data></node><edge id="e0" source="a" target="b" label="r"/>"""
)
IGRAPH = format_graphml(
    '<node id="a"><data key="v_name">Al</data></node><node id="b"/><edge source="a" target="b"/>',
    '<key id="v_name" for="node" attr.name="name"/>'
    '<key id="e_type" for="edge" attr.name="type"><default>r</default></key>',
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("gephi.graphml", GEPHI),
        ("yed.graphml", YED),
        ("neo4j.graphml", NEO4J),
        ("igraph.graphml", IGRAPH),
        ("windows.GraphML", '\ufeff<?xml version="1.0"?>\r\n' + YED.replace("\n", "\r\n")),
        ("latin.graphml", f'<?xml version="1.0" encoding="ISO-8859-1"?><!-- é -->{NEO4J}'.encode("latin-1")),
        ("a.graphml.gz", gzip.compress(GEPHI.encode(), mtime=0)),
    ],
    ids=lambda value: value[:16],
)
def test_load_reads_graphml_of_other_programs(write_file, get_labeled_triples, monkeypatch, name, content):
    monkeypatch.setattr("kg_pipeline.io.text_files.BLOCK_CHARACTERS", 30)
    kb = load(write_file(content, name))
    assert (get_labeled_triples(kb), kb.entities["name"].to_list()) == ({("a", "r", "b")}, ["Al", None])


@pytest.mark.parametrize("ids", [("e0", "e1"), ("0", "1"), ("a|b", "b|c")])
def test_load_does_not_read_edge_ids_as_relations(write_file, get_labeled_triples, ids):
    body = '<edge id="{}" source="a" target="b"/><edge id="{}" source="b" target="c"/>'.format(*ids)
    assert (
        get_labeled_triples(load(write_file(format_graphml(body, graph='edgedefault="directed"'), "a.graphml")))
        == DEFAULT_RELATION_TRIPLES
    )


def test_load_reads_mixed_edge_directions(write_file, get_labeled_triples):
    body = '<edge source="a" target="b" label="r"/><edge source="b" target="c" label="r" directed="true"/>'
    kb = load(write_file(format_graphml(body, graph='edgedefault="undirected"'), "a.graphml"))
    assert get_labeled_triples(kb) == {*SYMMETRIC_TRIPLES, ("b", "r", "c")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (format_graphml('<node id="a & b"/>'), r"a\.graphml, line 3: not valid XML"),
        (GEPHI[:-12], "line 5: not valid XML"),
        ("", "line 1: not valid XML"),
        (format_graphml('<edge source="a"/>'), "line 3: this <edge> has no target"),
        (
            format_graphml('<edge source="a" target="b" label="r"/>\n<edge source="b" target="c"/>'),
            "line 4: the edge from",
        ),
        (format_graphml("<hyperedge/>"), "line 3: a hyperedge"),
        ("<gexf/>", "expected <graphml>, found <gexf>"),
        ('<?xml version="1.0" encoding="nope"?><graphml/>', "encoding cannot be read"),
        ('<!DOCTYPE graphml [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>' + GEPHI, "line 1: a DOCTYPE's declarations"),
    ],
    ids=lambda value: value[-30:],
)
def test_load_rejects_invalid_graphml(write_file, content, message):
    with pytest.raises(InputError, match=message):
        load(write_file(content, "a.graphml"))


def test_load_does_not_read_external_dtd(write_file):
    declarations = write_file("<!ENTITY other 'text'>", "a.dtd")
    doctype = f'<!DOCTYPE graphml SYSTEM "{declarations}">'
    assert len(load(write_file(doctype + GEPHI, "a.graphml")).triples) == 1
    with pytest.raises(InputError, match="&other; is not defined"):
        load(write_file(doctype + GEPHI.replace("Al", "&other;"), "a.graphml"))


def test_load_does_not_read_generated_keys_as_relations(tmp_path):
    nx.write_graphml(nx.MultiDiGraph([("a", "b"), ("a", "b"), ("b", "c")]), tmp_path / "keys.graphml")
    numbered = nx.DiGraph((index, index + 1, {"id": f"x{index}"}) for index in range(30))
    nx.write_graphml(numbered, tmp_path / "ids.graphml", edge_id_from_attribute="id")
    assert [load(path).relations["id"].to_list() for path in tmp_path.iterdir()] == [["related_to"]] * 2


def test_load_prefers_keys_to_type_that_would_merge_triples():
    graph = nx.MultiDiGraph([("a", "b", key, {"type": "fact"}) for key in ("born_in", "died_in")])
    assert load(graph).relations["id"].to_list() == ["born_in", "died_in"]


def test_load_ignores_rdf_beside_train_table(write_file):
    write_file("<a> <r> <z> .\n", "graph/shapes-test.ttl")
    assert load(write_file("a\tr\tb\n", "graph/train.txt").parent).num_test == 0
