"""Predictions exclude the query entity and treat the reverse of a symmetric relation's triple as known."""

import itertools

import networkx as nx
import numpy as np
import pytest

import kg_pipeline as kg
from embeddings.relation_ids import to_directed_relation
from kg_pipeline.kge.analysis.plausibility import compute_plausibility, predict_missing_triples
from kg_pipeline.kge.relation_properties import RelationProperties
from kg_pipeline.qa.search.link_predictor import LinkPredictor
from kg_pipeline.qa.search.states import NO_ENTITY

SPLITS = ("train", "valid", "test")
SYMMETRIC_RELATIONS = {"both_ways", "most_ways", "once"}


def build_triples(edges, relation="r"):
    return [(f"n{head}", relation, f"n{tail}") for head, tail in edges]


def build_similarity_edges(seed):
    """Each edge once, from the lower id to the higher. The ids are independent of the positions."""
    return list(nx.random_geometric_graph(80, 0.18, seed=seed).edges)


def reverse_edges(edges):
    return [edge[::-1] for edge in edges]


def orient_randomly(edges, seed):
    rng = np.random.default_rng(seed)
    return [rng.permutation(edge) for edge in edges]


def is_symmetric(edges):
    return RelationProperties(kg.load(build_triples(edges)), 0).is_symmetric


def get_splits_by_triple(kb):
    ids = kb.entities["id"].to_list()
    splits = {}
    for split in SPLITS:
        for head, relation, tail in getattr(kb, split).tolist():
            splits[ids[head], kb.relations["id"][relation], ids[tail]] = split
    return splits


def train_on_splits(directory, **splits):
    (directory / "graph").mkdir()
    for split, triples in splits.items():
        (directory / "graph" / f"{split}.tsv").write_text("".join("\t".join(triple) + "\n" for triple in triples))
    return kg.train(directory / "graph", dim=4, epochs=1, out=directory / "run")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    edges = build_similarity_edges(0)
    chain = list(itertools.pairwise(range(80)))
    triples = build_triples(edges, "once")
    triples += build_triples(edges + reverse_edges(edges), "both_ways")
    triples += build_triples(edges + reverse_edges(edges[40:]), "most_ways")
    triples += build_triples(chain, "next")
    triples += build_triples(chain + [(entity, entity) for entity in range(0, 80, 4)], "loops")
    return kg.train(triples, dim=16, epochs=30, out=tmp_path_factory.mktemp("run"))


@pytest.mark.parametrize("seed", range(5))
def test_symmetry_is_inferred_however_the_pairs_are_stored(seed):
    edges = build_similarity_edges(seed)
    assert is_symmetric(edges + reverse_edges(edges))
    assert is_symmetric(edges + reverse_edges(edges[len(edges) // 4 :]))
    assert is_symmetric(edges)
    assert is_symmetric(orient_randomly(edges, seed))


@pytest.mark.parametrize("seed", range(5))
def test_directed_relations_are_not_symmetric(seed):
    tree = nx.gn_graph(200, seed=seed)
    edges = build_similarity_edges(seed)
    citations = [sorted(edge, reverse=True) for edge in nx.powerlaw_cluster_graph(300, 3, 0.8, seed=seed).edges]
    graphs = {
        "hierarchy": tree.edges,
        "ancestors": nx.transitive_closure(tree).edges,
        "total order": itertools.combinations(range(20), 2),
        "tournament": orient_randomly(itertools.combinations(range(20), 2), seed),
        "random": orient_randomly(nx.gnp_random_graph(60, 0.2, seed=seed).edges, seed),
        "citations": citations,
        "partly reciprocated": edges + reverse_edges(edges[::3]),
        "self-loops": [(0, 0), (1, 1), (2, 2), (0, 1)],
    }
    assert [name for name, graph_edges in graphs.items() if is_symmetric(graph_edges)] == []


@pytest.mark.parametrize("relation", ["both_ways", "most_ways", "once", "next", "loops"])
@pytest.mark.parametrize("source_side", ["head", "tail"])
def test_entity_predictions_match_the_stored_triples(run, relation, source_side):
    splits = get_splits_by_triple(run.kb)
    ids = run.kb.entities["id"].to_list()
    for entity in ids[::3]:
        expected = {}
        for candidate in ids:
            triple = (entity, relation, candidate) if source_side == "head" else (candidate, relation, entity)
            reverse_split = splits.get(triple[::-1]) if relation in SYMMETRIC_RELATIONS else None
            expected[candidate] = splits.get(triple, reverse_split)
        if relation != "loops":
            del expected[entity]
        query = {source_side: entity, "relation": relation, "top": 100}
        results = run.predict(**query)
        assert dict(results["id", "split"].rows()) == expected
        assert results["known"].equals(results["split"].is_not_null())
        assert run.predict(**query, exclude_known=True).equals(results.filter(~results["known"]))


def test_relation_predictions_follow_the_same_rules(run):
    assert run.predict(head="n1", tail="n1")["id"].to_list() == ["loops"]
    for (head, relation, tail), split in get_splits_by_triple(run.kb).items():
        if relation in ("once", "next") and split == "test":
            splits = dict(run.predict(head=tail, tail=head)["id", "split"].rows())
            assert splits[relation] == ("test" if relation == "once" else None)


def test_triple_keeps_its_split_if_its_reverse_is_in_another(tmp_path):
    train = build_triples([(0, 1), (1, 0), (1, 2), (2, 3)])
    run = train_on_splits(tmp_path, train=train, valid=build_triples([(3, 2)]), test=build_triples([(2, 1)]))
    assert dict(run.predict("n2", "r")["id", "split"].rows()) == {"n0": None, "n1": "test", "n3": "train"}


def test_held_out_self_loop_is_never_predicted_but_is_evaluated(tmp_path):
    run = train_on_splits(tmp_path, train=build_triples([(0, 1)]), test=build_triples([(0, 0), (1, 1)]))
    assert run.predict("n0", "r")["id"].to_list() == ["n1"]
    expected_tails = run.suspects().filter(split="test")["head", "expected_tail"]
    assert dict(expected_tails.rows()) == {"n0": "n1", "n1": None}
    assert run.evaluate().ranked == 2


def test_expected_tail_is_the_head_only_with_self_loops_in_train(run):
    suspects = run.suspects(top=2_000)
    assert set(suspects.filter(suspects["head"] == suspects["expected_tail"])["relation"]) == {"loops"}


@pytest.mark.parametrize("relation", sorted(SYMMETRIC_RELATIONS))
def test_known_reverse_is_not_predicted_as_missing(run, relation):
    triples, _ = predict_missing_triples(run, np.arange(80), np.array([run.kb.relation_index(relation)]), 200)
    assert triples.tolist() == []


def test_plausibility_is_the_same_whether_or_not_the_reverses_are_stored(run):
    relation = run.kb.relation_index("once")
    triples = run.kb.triples[run.kb.triples[:, 1] == relation]
    completed_run = kg.load_run(run.path)
    splits = [np.concatenate([run.kb.triples, triples[:, ::-1]]), triples[:0], triples[:0]]
    completed_run.kb = kg.KnowledgeBase.from_splits("completed", run.kb.entities, run.kb.relations, splits)
    rated_triples = np.concatenate([triples, triples[:, ::-1]])
    assert compute_plausibility(run, rated_triples) == pytest.approx(compute_plausibility(completed_run, rated_triples))


def test_qa_answers_from_the_reverse_of_a_symmetric_relation(run):
    kb = run.kb.unsplit()
    triples = kb.triples[kb.triples[:, 1] == kb.relation_index("once")]
    predictor = LinkPredictor(kb, run.path)
    only_tails = np.setdiff1d(triples[:, 2], triples[:, 0])
    assert len(only_tails) > 5
    for entity in only_tails:
        targets = predictor.predict_targets(np.array([entity]), to_directed_relation(int(triples[0, 1])), NO_ENTITY)
        assert targets[entity] in triples[triples[:, 2] == entity, 0]


@pytest.mark.parametrize("has_self_loops", [False, True])
def test_qa_predicts_the_query_entity_only_with_self_loops(has_self_loops, tmp_path):
    triples = build_triples([(0, 1), (1, 2), (2, 0), (3, 0), (0, 3)], "other") + build_triples([(1, 0), (2, 1), (3, 2)])
    triples += build_triples([(3, 3)] * has_self_loops)
    run = kg.train(triples, dim=4, epochs=1, all_facts=True, out=tmp_path / "run")
    predictor = LinkPredictor(run.kb, run.path)
    predictor._run.weights["relations"] = np.zeros_like(run.weights["relations"])  # a self-loop has distance 0
    answers = predictor.predict_targets(np.array([0]), to_directed_relation(run.kb.relation_index("r")), NO_ENTITY)
    assert (answers[0] == 0) == has_self_loops
