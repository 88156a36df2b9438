"""`facts`, `paths` and `subgraph`, against NetworkX and Python sets."""

from collections import Counter
from itertools import pairwise, product

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kg_pipeline as kg

entity_labels = st.sampled_from("abcdefghi")
triple_lists = st.lists(
    st.tuples(entity_labels, st.sampled_from("pqr"), entity_labels), min_size=2, max_size=30, unique=True
)
directions = st.sampled_from(["out", "in", "both"])


def build_reference_graph(triples, direction="out", relations=None):
    """Build a graph from the labels alone, with an edge for each direction that a traversal may take."""
    graph = nx.DiGraph()
    for head, relation, tail in triples:
        graph.add_nodes_from([head, tail])
        if relations is not None and relation not in relations:
            continue
        if direction != "in":
            graph.add_edge(head, tail)
        if direction != "out":
            graph.add_edge(tail, head)
    return graph


def list_triples(frame):
    return frame.select("head", "relation", "tail").rows()


def get_distances(subgraph):
    return dict(subgraph.entities.select("id", "hops").rows())


@given(triples=triple_lists, direction=directions)
def test_facts_lists_each_triple_once(triples, direction):
    entity = triples[0][0]
    columns = {"out": (0,), "in": (2,), "both": (0, 2)}[direction]
    expected = [triple for triple in triples if any(triple[column] == entity for column in columns)]
    assert sorted(list_triples(kg.load(triples).facts(entity, direction=direction))) == sorted(expected)


def test_facts_has_names_and_splits(write_file):
    write_file("a\tr\tb\nb\tr\tc\n", "graph/train.txt")
    write_file("c\tr\ta\n", "graph/valid.txt")
    kb = kg.load(write_file("a\tq\tz\n", "graph/test.txt").parent, names={"a": "Al"})
    assert kb.facts("al").rows() == [
        ("a", "r", "b", "Al", None, "train"),
        ("a", "q", "z", "Al", None, "test"),
        ("c", "r", "a", None, "Al", "valid"),
    ]
    assert list_triples(kb.facts("a", relations="q")) == [("a", "q", "z")]


@settings(max_examples=200)
@given(triples=triple_lists, direction=directions, max_hops=st.integers(1, 4), data=st.data())
def test_paths_match_networkx_simple_paths_and_are_sorted_by_length(triples, direction, max_hops, data):
    triples = list({*triples, ("a", "p", "b")})
    graph = build_reference_graph(triples, direction)
    source, target = data.draw(st.permutations(sorted(graph)))[:2]
    paths = kg.load(triples).paths(source, target, top=10_000, max_hops=max_hops, direction=direction)
    expected = map(tuple, nx.all_simple_paths(graph, source, target, max_hops))
    assert sorted(path.entities for path in paths) == sorted(expected)
    lengths = [len(path) for path in paths]
    assert lengths == sorted(lengths)
    for path in paths:
        hops = set(pairwise(path.entities))
        forward_triples = {triple for triple in triples if direction != "in" and triple[::2] in hops}
        inverse_triples = {triple for triple in triples if direction != "out" and triple[::-2] in hops}
        assert set(path.facts) == forward_triples | inverse_triples


def test_paths_format_as_text_and_avoid_hubs():
    triples = [(f"x{index}", "type", "Thing") for index in range(9)]
    triples += [("x1", "near", "m"), ("m", "near", "x1"), ("x2", "in", "m")]
    paths = kg.load(triples, names={"m": "Middle"}).paths("x1", "x2")
    assert [str(path) for path in paths] == ["x1 <-[near]-> Middle <-[in]- x2", "x1 -[type]-> Thing <-[type]- x2"]


def test_paths_has_no_default_length_limit():
    [path] = kg.load([(index, "next", index + 1) for index in range(50)]).paths("0", "50")
    assert len(path) == 50


@given(
    triples=triple_lists,
    direction=directions,
    hops=st.integers(0, 4),
    max_nodes=st.sampled_from([None, "all"]),
    data=st.data(),
)
def test_subgraph_within_the_limits_is_the_ego_graph(triples, direction, hops, max_nodes, data):
    relations = data.draw(st.none() | st.sets(st.sampled_from([relation for _, relation, _ in triples]), min_size=1))
    seed_entities = [triples[0][0], triples[1][2]]
    subgraph = kg.load(triples).subgraph(
        seed_entities, hops, direction=direction, relations=relations, max_nodes=max_nodes
    )
    reference_graph = build_reference_graph(triples, direction, relations)
    distances = nx.multi_source_dijkstra_path_length(reference_graph, seed_entities, hops)
    assert get_distances(subgraph) == distances
    induced_triples = set(triples).intersection(product(distances, relations or "pqr", distances))
    assert sorted(list_triples(subgraph.to_frame())) == sorted(induced_triples)
    assert not subgraph.is_capped
    assert subgraph.left_out.is_empty()


@settings(max_examples=400)
@given(triples=triple_lists, hops=st.integers(1, 3), max_nodes=st.integers(1, 8), max_facts=st.integers(1, 12))
def test_truncated_subgraph_is_connected_and_counts_the_excluded_triples(triples, hops, max_nodes, max_facts):
    seed_entity = triples[0][0]
    subgraph = kg.load(triples).subgraph(seed_entity, hops, max_nodes=max_nodes, max_facts=max_facts)
    included = list_triples(subgraph.to_frame())
    distances = get_distances(subgraph)
    assert len(distances) <= max_nodes
    assert len(included) == len({*included} & {*triples})
    assert len({min(triple, triple[::-1]) for triple in included}) <= max_facts
    assert {triple[::-1] for triple in included} & {*triples} <= {*included}
    assert distances == nx.shortest_path_length(build_reference_graph(triples, "both").subgraph(distances), seed_entity)
    assert nx.is_weakly_connected(subgraph.to_networkx())
    excluded = {*triples} - {*included}
    expected = Counter((head, relation, "out") for head, relation, _ in excluded if distances.get(head, hops) < hops)
    expected += Counter((tail, relation, "in") for _, relation, tail in excluded if distances.get(tail, hops) < hops)
    assert {row[:3]: row[3] for row in subgraph.left_out.drop("name").rows()} == expected
    assert len(subgraph.dropped_triples) == sum(head in distances and tail in distances for head, _, tail in excluded)


def test_subgraph_of_a_hub_includes_every_relation_and_the_second_hop():
    triples = [(f"fan{index}", "likes", "hub") for index in range(5000)]
    triples += [("hub", f"r{index}", f"n{index}") for index in range(60)]
    triples += [(f"n{index}", "next", f"far{index}") for index in range(60)]
    subgraph = kg.load(triples).subgraph("hub", hops=2)
    relation_counts = Counter(subgraph.to_frame()["relation"])
    assert relation_counts.keys() == {relation for _, relation, _ in triples}
    assert len(subgraph.entities) < 130
    excluded_rows = subgraph.left_out.filter(id="hub").select("relation", "direction", "facts").rows()
    assert excluded_rows == [("likes", "in", 5000 - relation_counts["likes"])]


def test_default_subgraph_is_drawable_for_a_hub_with_many_relations(tmp_path):
    kb = kg.load([("hub", f"r{relation}", f"e{relation}-{index}") for relation, index in product(range(700), range(2))])
    assert "more" in kb.subgraph("hub", hops=2).save(tmp_path / "hub.svg").read_text()


def test_truncated_subgraph_keeps_the_common_neighbors_of_the_seeds():
    triples = [("a", "likes", "obscure"), ("b", "likes", "obscure")]
    for seed_entity, index in product("ab", range(50)):
        neighbor = f"{seed_entity}{index}"
        triples.append((seed_entity, "likes", neighbor))
        triples += [(neighbor, "is", kind) for kind in "xyz"]
    assert "obscure" in kg.load(triples).subgraph(["a", "b"], max_nodes=6).entities["id"]


@pytest.mark.parametrize(
    ("run_query", "message"),
    [
        (lambda kb: kb.subgraph("Detriot"), "Did you mean Detroit"),
        (lambda kb: kb.subgraph("Cambridge"), "Cambridge_England.*Cambridge_Mass|Cambridge_Mass.*Cambridge_England"),
        (lambda kb: kb.subgraph(kb.search("Paris")), "entity must be an id or a name, got Series"),
        (lambda kb: kb.subgraph([]), "No entity was given"),
        (lambda kb: kb.subgraph("Paris", hops=-1), "hops is -1"),
        (lambda kb: kb.subgraph("Paris", hops=1.5), "Give an integer"),
        (lambda kb: kb.subgraph(["Paris", "France"], max_nodes=1), "at least 2"),
        (lambda kb: kb.subgraph("Paris", direction="up"), "Choose from out, in, both"),
        (lambda kb: kb.subgraph("Paris", relations=["capitol"]), "Did you mean capital"),
        (lambda kb: kb.subgraph("Paris").highlight(["Paris", "Beijing"]), "No triple links"),
        (lambda kb: kb.subgraph("Paris").highlight("Paris"), "is not a path"),
        (lambda kb: kb.subgraph("Paris").save("paris.jpg"), r"ends in \.svg"),
        (lambda kb: kb.paths("Paris", "paris"), "the same entity"),
        (lambda kb: kb.paths("Paris", "France", top=0), "top is 0"),
    ],
)
def test_queries_reject_invalid_arguments(run_query, message):
    with pytest.raises(kg.InputError, match=message):
        run_query(kg.load("sample"))
