import numpy as np
import pytest
import torch
from pykeen.models import ERModel
from pykeen.triples import KGInfo

from embeddings.interactions import get_model_names, get_translational_model_names
from embeddings.model_conversion import build_model, find_interaction
from embeddings.models import TransE, TransH, TransR
from embeddings.scoring import score_triples
from embeddings.settings import ModelSettings
from embeddings.triple_index import to_directed_triples

NORMS = [{"norm": 1}, {"norm": 2}, {"norm": 2, "squared": True}]
TOLERANCE = {"rtol": 1e-4, "atol": 1e-6}


@torch.no_grad()
def score_with_every_method(settings, weights, triples, device):
    """Return the triples' scores from each method that predicts tails, and from each that predicts heads."""
    model = build_model(settings, weights, device)
    hrt_batch = torch.tensor(triples, device=device).long()
    heads, relations, tails = hrt_batch.T[..., None]
    tail_tensors = [
        model.score_hrt(hrt_batch),
        model.predict_hrt(hrt_batch),
        model.score_t(hrt_batch[:, :2]).gather(1, tails),
        model.predict_t(hrt_batch[:, :2], slice_size=2).gather(1, tails),
        model.score_r(hrt_batch[:, ::2]).gather(1, relations),
    ]
    head_tensors = [
        model.score_h(hrt_batch[:, 1:]).gather(1, heads),
        model.predict_h(hrt_batch[:, 1:], slice_size=2).gather(1, heads),
    ]
    tail_scores = [scores.cpu().numpy().ravel() for scores in tail_tensors]
    tail_scores.append(score_triples(settings, weights, to_directed_triples(triples, inverse=False)))
    head_scores = [scores.cpu().numpy().ravel() for scores in head_tensors]
    head_scores.append(score_triples(settings, weights, to_directed_triples(triples, inverse=True)))
    return tail_scores, head_scores


def assert_scoring_methods_agree(settings, weights, triples, device):
    tail_scores, head_scores = score_with_every_method(settings, weights, triples, device)
    groups = [tail_scores, head_scores] if settings.reciprocal else [tail_scores + head_scores]
    for expected, *others in groups:
        for scores in others:
            np.testing.assert_allclose(scores, expected, **TOLERANCE)
    assert settings.reciprocal != np.allclose(tail_scores[0], head_scores[0], **TOLERANCE)


@pytest.mark.parametrize("model", get_model_names())
def test_scoring_methods_agree_with_default_settings(random_graph, random_model, model, device):
    graph = random_graph(30, 3, 90)
    assert_scoring_methods_agree(*random_model(graph, model=model), graph.triples, device)


@pytest.mark.parametrize("norm", NORMS, ids=str)
@pytest.mark.parametrize("model", get_translational_model_names())
def test_scoring_methods_agree_without_reciprocal_relations(random_graph, random_model, model, norm, device):
    graph = random_graph(30, 3, 90)
    assert_scoring_methods_agree(*random_model(graph, model=model, reciprocal=False, **norm), graph.triples, device)


@pytest.mark.parametrize(
    ("model_values", "projection", "expected"),
    [
        ({"model": "transe"}, None, -8),  # (1, 5) + (1, 0) - (2, -3) = (0, 8)
        ({"model": "transh"}, [0, 1], 0),
        ({"model": "transh", "norm": 2}, [0, 1], 0),
        ({"model": "transr"}, [[2, 0], [0.5, 0.5]], -7),  # (-1, 8) M + (1, 0) = (3, 4), with no clamping
        ({"model": "transr", "norm": 2}, [[2, 0], [0.5, 0.5]], -5),
        ({"model": "transr", "norm": 2, "squared": True}, [[2, 0], [0.5, 0.5]], -25),
    ],
)
def test_scores_equal_worked_examples(model_values, projection, expected, device):
    weights = {"entities": np.float32([[1, 5], [2, -3], [0, 0]]), "relations": np.float32([[1, 0]])}
    if projection is not None:
        weights["projections"] = np.float32([projection])
    settings = ModelSettings(dim=2, **model_values)
    tail_scores, head_scores = score_with_every_method(settings, weights, np.array([[0, 0, 1]]), device)
    assert np.ravel(tail_scores + head_scores) == pytest.approx(expected, abs=1e-6)


def test_score_triples_is_independent_of_threads_and_block_size(random_graph, random_model, monkeypatch):
    graph = random_graph(30, 3, 90)
    settings, weights = random_model(graph, model="transh")
    directed_triples = to_directed_triples(graph.triples, inverse=True)
    expected = score_triples(settings, weights, directed_triples)
    monkeypatch.setattr("embeddings.scoring._MIN_TRIPLES_PER_THREAD", 10)
    monkeypatch.setattr("embeddings.scoring._FLOATS_PER_BLOCK", 50)
    assert score_triples(settings, weights, directed_triples).tolist() == expected.tolist()


@pytest.mark.parametrize("model", get_model_names())
def test_find_interaction_identifies_built_models(random_graph, random_model, model):
    settings, weights = random_model(random_graph(5, 1, 5), model=model)
    assert find_interaction(build_model(settings, weights)).name == model


def initialize_constrained_tables(model_class):
    model = model_class(triples_factory=KGInfo(20, 3, False), embedding_dim=8, random_seed=0, constraints=True)
    assert isinstance(model, ERModel)
    return [embedding().detach() for embedding in (*model.entity_representations, *model.relation_representations)]


def test_new_models_satisfy_their_constraints():
    entities, _ = initialize_constrained_tables(TransE)
    torch.testing.assert_close(entities.norm(dim=1), torch.ones(20))

    entities, translations, normals = initialize_constrained_tables(TransH)
    torch.testing.assert_close(normals.norm(dim=1), torch.ones(3))
    torch.testing.assert_close((translations * normals).sum(1), torch.zeros(3))
    assert entities.norm(dim=1).max() <= 1 + 1e-6

    _, translations, matrices = initialize_constrained_tables(TransR)
    torch.testing.assert_close(matrices, torch.eye(8).expand(3, 8, 8))
    assert translations.norm(dim=1).max() <= 1 + 1e-6
