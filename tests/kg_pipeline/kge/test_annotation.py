from xml.etree import ElementTree

import polars as pl
import pytest

import kg_pipeline as kg

REMOVED_TRIPLE = ("Vienna", "located_in", "Austria")


def list_triples(frame):
    return frame.select("head", "relation", "tail").rows()


@pytest.fixture(scope="module")
def triples():
    return [(head, relation, tail) for head, tail, relation in kg.load("sample").graph.edges(keys=True)]


@pytest.fixture(scope="module")
def run(triples, tmp_path_factory):
    return kg.train(
        [triple for triple in triples if triple != REMOVED_TRIPLE], all_facts=True, out=tmp_path_factory.mktemp("run")
    )


def build_austria_subgraph(kb):
    return kb.subgraph(["Austria", "Italy"], relations=["located_in", "capital"])


def test_annotate_predicts_a_removed_triple_that_is_drawn_but_not_exported(run, tmp_path):
    annotated = run.annotate(build_austria_subgraph(run.kb))
    assert list_triples(annotated.predicted) == [REMOVED_TRIPLE]
    assert annotated.to_frame()["plausibility"].is_between(0.8, 1).all()
    assert REMOVED_TRIPLE not in list_triples(annotated.to_frame())
    assert (
        kg.load(annotated.save(tmp_path / "part.graphml")).fingerprint
        == kg.load(list_triples(annotated.to_frame())).fingerprint
    )

    svg = ElementTree.parse(annotated.save(tmp_path / "part.svg"))
    assert f"located_in {annotated.predicted['plausibility'].item():.2f}" in [*svg.getroot().itertext()]
    assert svg.findall(".//{*}path[@stroke-dasharray]")
    assert run.annotate(build_austria_subgraph(run.kb), predictions=0).predicted.is_empty()


def test_annotate_matches_another_copy_of_the_graph_by_id(run, triples, caplog):
    false_triple = ("Italy", "capital", "Beijing")
    unseen_triple = ("Austria", "capital", "AAA shifts every index")
    annotated = run.annotate(build_austria_subgraph(kg.load([*triples, false_triple, unseen_triple])))
    plausibilities = dict(zip(list_triples(annotated.to_frame()), annotated.to_frame()["plausibility"], strict=True))
    assert plausibilities[unseen_triple] is None
    assert set(list_triples(annotated.to_frame().filter(pl.col("split").is_null()))) == {
        false_triple,
        unseen_triple,
        REMOVED_TRIPLE,
    }
    assert plausibilities[false_triple] < 0.7 < plausibilities["Italy", "capital", "Rome"]
    assert "triples get no plausibility" in caplog.text
    assert annotated.predicted.is_empty()  # this copy has the removed triple


def test_annotate_rejects_a_subgraph_of_another_graph(run):
    with pytest.raises(kg.InputError, match="vectors for none"):
        run.annotate(kg.load("umls").subgraph("virus"))
