"""Prediction and analysis on hand-written weights, without a run directory."""

import numpy as np
import polars as pl
import pytest

import kg_pipeline as kg
from embeddings.presets import resolve_settings
from kg_pipeline.kge.analysis.plausibility import compute_plausibility
from kg_pipeline.kge.model import TrainedEmbeddings
from kg_pipeline.kge.prediction import find_similar_entities, predict_completions

VECTORS = {"a": [0, 1], "b": [1, 1], "c": [2, 1], "d": [3, 1]}


@pytest.fixture
def model():
    """TransE with the L1 norm, on a chain whose relation is the translation (1, 0)."""
    kb = kg.load([("a", "next", "b"), ("b", "next", "c"), ("d", "next", "a")])
    settings = resolve_settings(3, 1, "default", {"dim": 2, "norm": 1, "reciprocal": False})
    weights = {
        "entities": np.array([VECTORS[entity] for entity in kb.entities["id"]], np.float32),
        "relations": np.array([[1, 0]], np.float32),
    }
    return TrainedEmbeddings(kb, settings, weights)


def test_predict_completions_ranks_by_negative_distance(model):
    tails = predict_completions(model, ("b", "next", None), top_k=3, exclude_known=False)
    assert tails["id", "score", "split"].rows() == [("c", 0, "train"), ("d", -1, None), ("a", -2, None)]


def test_find_similar_entities_ranks_by_cosine(model):
    neighbors = find_similar_entities(model, model.resolve_entity("a"), top_k=2)
    assert neighbors["id"].to_list() == ["b", "c"]
    assert neighbors["score"].to_list() == pytest.approx([2**-0.5, 5**-0.5])


def test_plausibility_is_1_for_the_best_triple_and_0_for_the_worst(model):
    first, third, last = map(model.resolve_entity, "acd")
    assert compute_plausibility(model, np.array([[third, 0, last], [last, 0, first]])) == pytest.approx([1, 0])


def test_get_vector_indices_marks_unknown_ids(model):
    indices = model.get_vector_indices(pl.Series(["c", "unknown"]), "entities")
    assert indices.tolist() == [model.resolve_entity("c"), -1]


def test_score_rows_rejects_non_finite_weights(model):
    model.weights["relations"][0] = np.nan
    with pytest.raises(kg.DivergenceError, match="NaN or infinite"):
        model.score_rows(model.kb.train)
