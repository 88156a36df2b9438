"""`kb.graph`, against a plain `MultiDiGraph` with the same edges."""

import copy
import io
import json
import operator
import pickle
import tracemalloc
from collections.abc import Mapping
from itertools import product

import networkx as nx
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embeddings.utils.errors import InputError
from kg_pipeline.kb import KnowledgeBase, load
from kg_pipeline.kb.networkx_view import mappings, node_index

IDS = ["", "007", "7", "NA", "Z", "a", "a b", "a<b>&", "é", "北京", "\uff5e", "😀"]
RANDOM_TRIPLE = st.tuples(st.sampled_from(IDS[1:]), st.sampled_from(["r", "s", "t"]), st.sampled_from(IDS[1:]))
NAMES = {"a": "Ann", "7": "Ann", "北京": "Beijing"}
TRIPLES = [("a", "r", "b"), ("a", "s", "b"), ("b", "r", "a"), ("b", "r", "c"), ("c", "t", "c"), ("d", "r", "b")]


@pytest.fixture(autouse=True, scope="module", params=["small", "large"])
def _size_limits(request):
    """Lower the limits, so that tiny graphs have hubs, cache evictions and searches between sampled ids."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "large":
            patch.setattr(node_index, "MAX_SMALL_GRAPH_TRIPLES", 0)
            patch.setattr(node_index, "LARGE_GRAPH_CACHE_SIZE", 2)
            patch.setattr(node_index, "SAMPLING_STRIDE", 3)
            patch.setattr(mappings, "HUB_DEGREE", 3)
        yield


def list_entities(triples):
    entities = []
    for head, _, tail in triples:
        entities += [head, tail]
    return entities


def list_relations(triples):
    return [relation for _, relation, _ in triples]


def sort_train_first(train_labels, test_labels):
    return sorted(set(train_labels)) + sorted(set(test_labels) - set(train_labels))


def build_view_and_reference(train, test=()):
    """Build the view, and a plain graph from the labels alone."""
    triples = [*train, *test]
    entities = pl.DataFrame({"id": list_entities(triples)})
    entities = entities.with_columns(name=pl.col("id").replace_strict(NAMES, default=None))
    indices = np.array([(2 * row, row, 2 * row + 1) for row in range(len(triples))])
    splits = [indices[: len(train)], indices[:0], indices[len(train) :]]
    kb = KnowledgeBase.from_splits("tiny", entities, pl.DataFrame({"id": list_relations(triples)}), splits)

    nodes = sort_train_first(list_entities(train), list_entities(test))
    relations = sort_train_first(list_relations(train), list_relations(test))

    def get_sort_key(triple):
        head, relation, tail = triple
        return relations.index(relation), nodes.index(head), nodes.index(tail)

    reference = nx.MultiDiGraph(name="tiny")
    reference.add_nodes_from((node, {"name": NAMES.get(node, node)}) for node in nodes)
    for head, relation, tail in sorted(triples, key=get_sort_key):
        reference.add_edge(head, tail, relation)
    return kb.graph, reference


GRAPH_PAIRS = st.builds(
    build_view_and_reference, st.lists(RANDOM_TRIPLE, min_size=1, max_size=25), st.lists(RANDOM_TRIPLE, max_size=6)
)


def list_nested_items(mapping):
    """Convert nested mappings to nested lists, whose comparison is sensitive to order."""
    return [(key, list_nested_items(value) if isinstance(value, Mapping) else value) for key, value in mapping.items()]


def get_ordered_content(graph):
    adjacencies = [graph.succ, graph.pred] if graph.is_directed() else [graph.adj]
    return dict(graph.graph), list(graph.nodes(data=True)), [list_nested_items(adjacency) for adjacency in adjacencies]


def get_unordered_content(graph):
    return dict(graph.graph), dict(graph.nodes(data=True)), graph.adj.copy(), dict(graph.degree), graph.size()


def get_result_or_error(function, *arguments):
    try:
        return function(*arguments)
    except (nx.NetworkXException, KeyError, TypeError) as error:
        return type(error)


def write_to_bytes(write_graph, graph):
    file = io.BytesIO()
    write_graph(graph, file)
    return file.getvalue()


def list_degrees(graph):
    degree_views = (graph.degree, graph.in_degree, graph.out_degree)
    return [list(degree_view(weight=weight)) for degree_view, weight in product(degree_views, (None, "weight"))]


def assert_equal_results(queries, view, reference, *arguments):
    for name, query in queries.items():
        assert get_result_or_error(query, view, *arguments) == get_result_or_error(query, reference, *arguments), name


LOOKUPS = {
    "in": lambda graph, source, target: (source in graph, graph.has_node(source)),
    "attributes": lambda graph, source, target: graph.nodes[source],
    "neighbors": lambda graph, source, target: (
        list(graph[source]),
        len(graph[source]),
        list(graph.predecessors(source)),
        len(graph.pred[source]),
    ),
    "values": lambda graph, source, target: list(graph._succ[source].values()),
    "in neighbors": lambda graph, source, target: (target in graph[source], target in graph.pred[source]),
    "keys": lambda graph, source, target: list(graph[source][target]),
    "has_edge": lambda graph, source, target: (
        graph.has_edge(source, target),
        graph.has_edge(source, target, "r"),
        (source, target, "s") in graph.in_edges,
    ),
    "edge data": lambda graph, source, target: (
        graph.get_edge_data(source, target),
        graph.get_edge_data(source, target, "s", "none"),
    ),
    "number_of_edges": lambda graph, source, target: graph.number_of_edges(source, target),
    "degree": lambda graph, source, target: (
        graph.degree[source],
        graph.in_degree[source],
        graph.out_degree(source),
        graph.degree(source, "weight"),
    ),
    "degrees": lambda graph, source, target: (
        list(graph.degree([source, target])),
        list(graph.in_degree([target, source, target], weight="weight")),
    ),
    "edges": lambda graph, source, target: (
        len(graph.edges([source, target, source])),
        list(graph.out_edges([source, target], keys=True)),
        list(graph.in_edges([source])),
    ),
    "undirected": lambda graph, source, target: graph.to_undirected(as_view=True).get_edge_data(source, target),
}


@settings(max_examples=20)
@given(GRAPH_PAIRS)
def test_lookups_match_the_reference_for_present_missing_and_unhashable_nodes(graphs):
    for source in [*IDS, "b", 5, None, ("a",), ["a"]]:
        for target in [*IDS[::2], source, 5, ["a"]]:
            assert_equal_results(LOOKUPS, *graphs, source, target)


ALGORITHMS = {
    "content": get_ordered_content,
    "sizes": lambda graph: repr(
        [len(graph), graph.number_of_edges(), graph.size("weight"), len(graph.edges), len(graph.edges(data=True))]
    ),
    "degrees": list_degrees,
    "paths": lambda graph: dict(nx.all_pairs_shortest_path(graph)),
    "dijkstra": lambda graph: dict(nx.all_pairs_dijkstra(graph)),
    "bellman-ford": lambda graph: dict(nx.all_pairs_bellman_ford_path_length(graph)),
    "pairs": lambda graph: [
        get_result_or_error(nx.shortest_path, graph, source, target) for source, target in product(graph, graph)
    ],
    "simple paths": lambda graph: list(nx.all_simple_edge_paths(graph, min(graph), max(graph), 3)),
    "pagerank": nx.pagerank,
    "betweenness": nx.betweenness_centrality,
    "closeness": nx.closeness_centrality,
    "weak": lambda graph: list(nx.weakly_connected_components(graph)),
    "strong": lambda graph: list(nx.strongly_connected_components(graph)),
    "topological": lambda graph: list(nx.topological_sort(graph)),
    "cycle": nx.find_cycle,
    "depth first": lambda graph: list(nx.edge_dfs(graph, orientation="ignore")),
    "loops": lambda graph: list(nx.selfloop_edges(graph, keys=True)),
    "louvain": lambda graph: nx.community.louvain_communities(graph, seed=0),
    "reciprocity": nx.overall_reciprocity,
    "scipy": lambda graph: nx.to_scipy_sparse_array(graph).toarray().tolist(),
    "pandas": lambda graph: nx.to_pandas_edgelist(graph, edge_key="relation").to_dict(),
    "json": lambda graph: json.dumps([nx.node_link_data(graph), nx.adjacency_data(graph), nx.cytoscape_data(graph)]),
    "graphml": lambda graph: write_to_bytes(nx.write_graphml, graph),
    "graphml without lxml": lambda graph: write_to_bytes(nx.write_graphml_xml, graph),
    "gexf": lambda graph: write_to_bytes(nx.write_gexf, graph).partition(b"</meta>")[2],
    "gml": lambda graph: write_to_bytes(nx.write_gml, graph),
    "edgelist": lambda graph: write_to_bytes(nx.write_edgelist, graph),
}


@settings(max_examples=25)
@given(GRAPH_PAIRS)
def test_algorithms_and_writers_match_the_reference_including_ties(graphs):
    assert_equal_results(ALGORITHMS, *graphs)


def test_hits_matches_the_reference():
    view, reference = build_view_and_reference(TRIPLES)
    for actual, expected in zip(nx.hits(view), nx.hits(reference), strict=True):
        assert actual == pytest.approx(expected, abs=1e-9)


VIEWS = {
    "subgraph": lambda graph: graph.subgraph(list(graph)[::2]),
    "edge_subgraph": lambda graph: graph.edge_subgraph(list(graph.edges)[::2]),
    "reverse": lambda graph: graph.reverse(copy=False),
    "undirected": lambda graph: graph.to_undirected(as_view=True),
    "undirected subgraph": lambda graph: graph.to_undirected(as_view=True).subgraph(list(graph)[:3]),
    "directed": lambda graph: graph.to_directed(as_view=True),
    "copy.copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda graph: pickle.loads(pickle.dumps(graph)),
    "pickled reverse": lambda graph: pickle.loads(pickle.dumps(graph.reverse(copy=False))),
}
COPIES = {
    "copy": lambda graph: graph.copy(),
    "constructor": nx.MultiDiGraph,
    "reverse": lambda graph: graph.reverse(),
    "directed": lambda graph: graph.to_directed(),
    "undirected": lambda graph: graph.to_undirected(),
    "pickled undirected": lambda graph: pickle.loads(pickle.dumps(graph.to_undirected())),
    "reciprocal": lambda graph: graph.to_undirected(reciprocal=True),
    "subgraph": lambda graph: graph.subgraph(list(graph)[::2]).copy(),
    "ego": lambda graph: nx.ego_graph(graph, min(graph), 2),
    "undirected ego": lambda graph: nx.ego_graph(graph, min(graph), 2, undirected=True),
    "compose": lambda graph: nx.compose(graph, nx.MultiDiGraph([("a", "new")])),
    "relabel": lambda graph: nx.relabel_nodes(graph, str.upper),
    "contract": lambda graph: nx.contracted_nodes(graph, min(graph), max(graph)) if len(graph) > 1 else graph.copy(),
}


@settings(max_examples=25)
@given(GRAPH_PAIRS)
def test_derived_views_match_the_reference_and_are_frozen(graphs):
    view, reference = graphs
    for name, derive_graph in VIEWS.items():
        assert get_unordered_content(derive_graph(view)) == get_unordered_content(derive_graph(reference)), name
        assert nx.is_frozen(derive_graph(view)), name


@settings(max_examples=25)
@given(GRAPH_PAIRS)
def test_copies_are_plain_mutable_graphs(graphs):
    view, reference = graphs
    for name, derive_graph in COPIES.items():
        actual = derive_graph(view)
        expected = derive_graph(reference)
        assert type(actual) is type(expected), name
        for graph in (actual, expected):
            nx.set_edge_attributes(graph, {edge: index for index, edge in enumerate(graph.edges)}, "weight")
            nx.set_node_attributes(graph, "red", "color")
            graph.add_edge("a", "new", "r")
            graph.name = "changed"
        assert get_ordered_content(actual) == get_ordered_content(expected), name
    assert get_ordered_content(view) == get_ordered_content(reference)


EDITS = [
    lambda graph, source, key, target: graph.add_edge(source, target, key, weight=2),
    lambda graph, source, key, target: graph.remove_edge(source, target),
    lambda graph, source, key, target: graph.remove_node(source),
    lambda graph, source, key, target: graph.nodes[source].update(seen=target),
    lambda graph, source, key, target: [data.update(seen=key) for *_, data in graph.edges(source, data=True)],
    lambda graph, source, key, target: graph.clear() if source == target else graph.clear_edges(),
]


@given(GRAPH_PAIRS, st.lists(st.tuples(st.sampled_from(EDITS), RANDOM_TRIPLE), max_size=6))
def test_lazy_undirected_copy_accepts_edits_before_any_read(graphs, edits):
    actual, expected = (graph.to_undirected() for graph in graphs)
    for edit, triple in edits:
        assert get_result_or_error(edit, actual, *triple) == get_result_or_error(edit, expected, *triple)
    assert get_ordered_content(actual) == get_ordered_content(expected)


WRITES = [
    lambda graph: graph.add_node("x"),
    lambda graph: graph.add_nodes_from(["x"]),
    lambda graph: graph.add_edge("a", "c"),
    lambda graph: graph.add_edges_from([("a", "c")]),
    lambda graph: graph.add_weighted_edges_from([("a", "c", 1)]),
    lambda graph: graph.remove_node("a"),
    lambda graph: graph.remove_nodes_from(["a"]),
    lambda graph: graph.remove_edge("a", "b"),
    lambda graph: graph.remove_edges_from([("a", "b")]),
    lambda graph: graph.clear(),
    lambda graph: graph.clear_edges(),
    lambda graph: graph.update(nodes=["x"]),
    lambda graph: setattr(graph, "name", "x"),
    lambda graph: setattr(graph, "graph", {}),
    lambda graph: graph.graph.pop("name"),
    lambda graph: graph.nodes["a"].clear(),
    lambda graph: graph.nodes["a"].popitem(),
    lambda graph: graph.edges["a", "b", "r"].setdefault("weight", 1),
    lambda graph: graph.get_edge_data("b", "c").update(s={}),
    lambda graph: operator.ior(graph["a"]["b"]["r"], {"weight": 1}),
    lambda graph: nx.set_node_attributes(graph, 1, "x"),
    lambda graph: nx.set_node_attributes(graph.subgraph("ab"), {"a": {"x": 1}}),
    lambda graph: nx.set_edge_attributes(graph, 1, "weight"),
    lambda graph: nx.set_edge_attributes(graph.to_undirected(as_view=True), {("b", "a", "s"): 1}, "weight"),
    lambda graph: nx.remove_node_attributes(graph, "name"),
    lambda graph: nx.relabel_nodes(graph, {"a": "x"}, copy=False),
    # These edges would share one dict, so a write to one would reach them all.
    lambda graph: copy.deepcopy(list(graph.edges(data=True)))[0][2].update(weight=1),
    lambda graph: pickle.loads(pickle.dumps(list(graph.edges(data=True))))[0][2].update(weight=1),
]


def test_view_rejects_every_write():
    view, reference = build_view_and_reference(TRIPLES)
    for write in WRITES:
        with pytest.raises(nx.NetworkXError, match=r"\.copy\(\)") as error:
            write(view)
        assert isinstance(error.value, InputError)
    assert get_ordered_content(view) == get_ordered_content(reference)


def test_copied_attributes_are_plain_dicts():
    view, _ = build_view_and_reference(TRIPLES)
    node = view.nodes["a"]
    edge = view.edges["a", "b", "r"]
    copies = [
        node.copy(),
        copy.copy(node),
        copy.deepcopy(node),
        copy.deepcopy(view.graph),
        edge.copy(),
        copy.copy(edge),
    ]
    assert {type(attributes) for attributes in copies} == {dict}


def test_knowledge_base_pickles_after_its_view_is_built():
    kb = load(TRIPLES, names={"a": "Ann"})
    expected = get_ordered_content(kb.graph)
    assert get_ordered_content(pickle.loads(pickle.dumps(kb)).graph) == expected


def test_local_queries_do_not_read_the_whole_graph(monkeypatch):
    monkeypatch.setattr(node_index, "MAX_SMALL_GRAPH_TRIPLES", 0)
    leaves = [f"leaf{index}" for index in range(50_000)]
    graph = load(pl.DataFrame({"head": "hub", "relation": "r", "tail": leaves})).graph

    def run_local_queries(leaf):
        assert graph.has_edge("hub", leaf)
        assert len(graph["hub"]) == graph.out_degree("hub") == len(graph.edges("hub")) == graph.size() == len(leaves)
        assert list(graph.subgraph(["hub", leaf]).edges) == [("hub", leaf, "r")]
        assert list(graph.to_undirected(as_view=True)[leaf]) == ["hub"]
        assert set(nx.ego_graph(graph, leaf, undirected=True)) == {"hub", leaf}

    run_local_queries("leaf1")
    tracemalloc.start()
    try:
        run_local_queries("leaf2")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 4 * len(leaves)  # half of what a list of the nodes would take
