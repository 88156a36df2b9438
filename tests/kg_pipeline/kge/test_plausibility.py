"""Plausibility, the prediction of missing triples, and error detection."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import rankdata

import kg_pipeline as kg
from embeddings.interactions import get_model_names, get_translational_model_names
from kg_pipeline.kb.frames import build_label_frame
from kg_pipeline.kge.analysis import error_detection, plausibility
from kg_pipeline.kge.analysis.plausibility import compute_plausibility, predict_missing_triples

SAMPLE_DIRECTORY = Path(__file__).parents[3] / "data" / "sample"
VARIANTS = [{"model": model} for model in get_model_names()]
VARIANTS += [{"model": model, "reciprocal": False} for model in get_translational_model_names()]
REMOVED_TRIPLES = {
    ("Kenya", "capital", "Nairobi"),
    ("Marie_Curie", "instance_of", "Person"),
    ("Stockholm", "located_in", "Sweden"),
}
INJECTED_ERRORS = {
    ("Germany", "born_in", "Paris"),
    ("Danube", "nationality", "Spain"),
    ("Albert_Einstein", "born_in", "Euro"),
    ("Japan", "capital", "Physics"),
    ("Vienna", "located_in", "Max_Planck"),
    ("Brazil", "currency", "Rhine"),
}


def list_triples(frame):
    return frame.select("head", "relation", "tail").rows()


def load_sample_triples():
    kb = kg.load(SAMPLE_DIRECTORY)
    return set(list_triples(build_label_frame(kb, kb.triples)))


@pytest.fixture(scope="module")
def kb_with_unseen_labels(tmp_path_factory):
    """A graph whose test split has an entity and a relation with no vector."""
    directory = tmp_path_factory.mktemp("graph")
    triples = np.random.default_rng(0).integers([20, 3, 20], size=(150, 3))
    lines = [f"e{head}\tr{relation}\te{tail}\n" for head, relation, tail in triples]
    (directory / "train.tsv").write_text("".join(lines[:130]))
    (directory / "valid.tsv").write_text("".join(lines[130:140]))
    (directory / "test.tsv").write_text("".join([*lines[140:], "e0\tr0\tnew\n", "new\tr1\te1\n", "e0\tunseen\te1\n"]))
    return kg.load(directory)


@pytest.fixture(scope="module", params=VARIANTS, ids=lambda variant: "-".join(map(str, variant.values())))
def run(request, kb_with_unseen_labels, tmp_path_factory):
    return kg.train(
        kb_with_unseen_labels, dim=8, epochs=3, threads=1, out=tmp_path_factory.mktemp("run"), **request.param
    )


def compute_plausibility_by_brute_force(run, triple, candidates):
    known_triples = set(map(tuple, run.kb.triples.tolist()))
    side_values = []
    for column in (0, 2):
        rows = [triple]
        for candidate in candidates:
            corrupted = (*triple[:column], candidate, *triple[column + 1 :])
            if candidate not in triple[::2] and corrupted not in known_triples:
                rows.append(corrupted)
        rank = rankdata(-run.score_rows(np.array(rows), backward=column == 0))[0]
        side_values.append(1 - np.log(rank) / np.log(len(rows)))
    return np.mean(side_values)


@pytest.mark.parametrize("candidate_count", [20, 12])
def test_plausibility_matches_brute_force_and_is_independent_of_the_batch(run, candidate_count, monkeypatch):
    monkeypatch.setattr(plausibility, "MAX_CANDIDATES", candidate_count)
    triples = np.concatenate([run.kb.train[::12], [[0, 0, tail] for tail in range(20)]])
    candidates = np.random.default_rng(0).choice(20, candidate_count, replace=False).tolist()
    expected = [compute_plausibility_by_brute_force(run, triple, candidates) for triple in triples.tolist()]
    assert compute_plausibility(run, triples) == pytest.approx(expected)
    assert compute_plausibility(run, triples[:1]) == pytest.approx(expected[:1])
    assert compute_plausibility(run, triples[:0]).shape == (0,)
    with pytest.raises(kg.InputError, match="beyond"):
        compute_plausibility(run, run.kb.test)


def test_predicted_triples_are_unknown_and_have_vectors(run, monkeypatch):
    monkeypatch.setattr(plausibility, "_MIN_CONFIDENCE", 0.1)
    triples, plausibilities = predict_missing_triples(
        run, np.arange(run.kb.num_entities), np.arange(run.kb.num_relations), 30
    )
    assert len(triples) == 30
    assert not set(map(tuple, triples.tolist())) & set(map(tuple, run.kb.triples.tolist()))
    assert (triples[:, 0] != triples[:, 2]).all()
    assert plausibilities == pytest.approx(sorted(compute_plausibility(run, triples), reverse=True))
    assert predict_missing_triples(run, np.arange(5), [], 3)[0].shape == (0, 3)


def test_predicted_triples_include_removed_ones_and_respect_types(tmp_path):
    stored_triples = load_sample_triples()
    assert stored_triples >= REMOVED_TRIPLES
    run = kg.train(sorted(stored_triples - REMOVED_TRIPLES), all_facts=True, threads=1, out=tmp_path)
    triples, _ = predict_missing_triples(run, np.arange(run.kb.num_entities), np.arange(run.kb.num_relations), 500)
    predicted = list_triples(build_label_frame(run.kb, triples))
    assert set(predicted) >= REMOVED_TRIPLES
    entity_types = {head: tail for head, relation, tail in stored_triples if relation == "instance_of"}
    type_signatures = {(entity_types[head], relation, entity_types[tail]) for head, relation, tail in stored_triples}
    assert {(entity_types[head], relation, entity_types[tail]) for head, relation, tail in predicted} <= type_signatures
    assert {triple for triple in predicted if triple[1] in ("born_in", "capital", "instance_of")} <= REMOVED_TRIPLES


def test_suspects_ranks_injected_training_errors_first(tmp_path):
    run = kg.train(sorted(load_sample_triples() | INJECTED_ERRORS), all_facts=True, threads=1, out=tmp_path)
    suspects = run.suspects(12)
    assert len(INJECTED_ERRORS & set(list_triples(suspects))) >= 5
    birthplace_suspects = run.suspects(3, "born_in")
    assert birthplace_suspects["relation"].to_list() == ["born_in"] * 3
    assert birthplace_suspects.filter(head="Germany")["reason"].item() == "odd head"


def test_suspects_covers_every_evaluable_triple_for_any_block_size(run, monkeypatch):
    suspects = run.suspects(1_000)
    assert suspects["suspicion"].is_sorted(descending=True)
    for split in ("train", "valid", "test"):
        stored_triples = list_triples(build_label_frame(run.kb, getattr(run.kb, split)))
        expected = {triple for triple in stored_triples if not {"new", "unseen"} & set(triple)}
        assert sorted(list_triples(suspects.filter(split=split))) == sorted(expected)
    top_suspect = suspects.row(0, named=True)
    assert run.score(top_suspect["head"], top_suspect["relation"], top_suspect["expected_tail"]) >= run.score(
        *suspects.row(0)[:3]
    )
    monkeypatch.setattr(error_detection, "_ROWS_PER_BLOCK", 7)
    assert run.suspects(30)["suspicion"].to_list() == pytest.approx(suspects["suspicion"][:30].to_list(), abs=1e-3)


@pytest.mark.parametrize("dim", [1, 4])
def test_analyses_handle_a_graph_of_three_entities(dim, tmp_path):
    run = kg.train([("a", "r", "b"), ("b", "s", "c"), ("c", "r", "c")], dim=dim, epochs=3, out=tmp_path)
    suspects = run.suspects()
    assert len(suspects) == 3
    assert suspects.select(pl.col("suspicion").is_finite() & pl.col("plausibility").is_between(0, 1)).to_series().all()
    assert predict_missing_triples(run, np.arange(3), np.arange(2), 5)[0].shape[1] == 3
    with pytest.raises(kg.InputError, match="top is 0"):
        run.suspects(0)
