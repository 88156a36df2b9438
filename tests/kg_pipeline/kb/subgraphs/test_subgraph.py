import networkx as nx

import kg_pipeline as kg


def test_highlight_adds_the_path_to_a_copy():
    kb = kg.load([("a", "r", "b"), ("b", "r", "c"), ("d", "r", "c"), ("a", "r", "e")])
    subgraph = kb.subgraph("a")
    for path in (kb.paths("a", "d")[0], kb.paths("a", "d"), ["a", "b", "c", "d"]):
        highlighted = subgraph.highlight(path)
        entity_rows = highlighted.entities.select("id", "hops").rows()
        assert entity_rows == [("a", 0), ("b", 1), ("e", 1), ("c", None), ("d", None)]
        assert (len(highlighted.highlighted_triples), len(highlighted.triples)) == (3, 4)
    assert (len(subgraph.highlighted_triples), len(subgraph.triples)) == (0, 2)


def test_conversions_preserve_the_triples(tmp_path):
    kb = kg.load("sample")
    subgraph = kb.subgraph(["Marie Curie", "Type"], hops=2)
    triples = sorted(subgraph.to_frame().select("head", "relation", "tail").rows())
    data = subgraph.to_pyg()
    assert data.validate()
    entity_ids = kb.entities["id"][data.n_id.numpy()]
    assert entity_ids.equals(subgraph.entities["id"])
    heads, tails = data.edge_index.numpy()
    relation_ids = kb.relations["id"][data.edge_type.numpy()]
    assert sorted(zip(entity_ids[heads], relation_ids, entity_ids[tails], strict=True)) == triples
    assert sorted((head, relation, tail) for head, tail, relation in subgraph.to_networkx().edges(keys=True)) == triples

    path = subgraph.save(tmp_path / "new directory" / "subgraph.GraphML")
    graph = nx.read_graphml(path, force_multigraph=True)
    assert sorted((head, relation, tail) for head, tail, relation in graph.edges(data="relation")) == triples
    assert len({key for _, _, key in graph.edges(keys=True)}) == len(triples)
    assert graph.nodes["Marie_Curie"]["name"] == "Marie Curie"
    assert kg.load(path).fingerprint == kg.load(triples).fingerprint


def test_conversions_accept_a_subgraph_without_triples():
    subgraph = kg.load([("a", "r", "b")]).subgraph("a", hops=0)
    assert subgraph.to_pyg().edge_index.shape == (2, 0)
    assert subgraph.to_frame().height == 0
    assert list(subgraph.to_networkx()) == ["a"]
