"""Models that only this file defines, through the whole product, against their formulas in float64."""

import copy
import pickle
from typing import ClassVar
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import kg_pipeline as kg
from embeddings.backends.numba_backend import trainer as numba_trainer
from embeddings.backends.torch_backend.trainer import TorchTrainer
from embeddings.interactions import (
    Interaction,
    MultiplicativeInteraction,
    ProjectionInteraction,
    ProjectionKernels,
    register_interaction,
    registry,
)
from embeddings.interactions.rotate import RotatE
from embeddings.model_conversion import build_model
from embeddings.presets import resolve_settings
from embeddings.pykeen_tables import get_weights
from embeddings.scoring import score_triples
from embeddings.triple_index import TripleIndex, to_directed_triples
from embeddings.utils.errors import InputError
from embeddings.weights import initialize_optimizer_state, initialize_weights


class TransDiag(ProjectionInteraction):
    """score = -||h * w + d - t * w||: TransR with a diagonal matrix."""

    name = "transdiag"
    default_settings: ClassVar = {"dim": 21, "reciprocal": False, "projection_rate": 0.5}

    def get_projection_shape(self, dim):
        return (dim,)

    def initialize_projections(self, shape, rng):
        return np.ones(shape, np.float32)

    def project_entities(self, entities, projections):
        return entities * projections

    def build_projection_kernels(self):
        def forward(dim, scales, entities, projected):
            for i in range(len(entities)):
                for k in range(dim):
                    projected[i, k] = entities[i, k] * scales[0, k]

        def backward(scales, entities, has_gradient, projected_grad, entity_grad, scale_grad):
            for k in range(entities.shape[1]):
                scale_grad[0, k] = 0
                for i in range(len(entities)):
                    scale_grad[0, k] += projected_grad[i, k] * entities[i, k]
                    entity_grad[i, k] = projected_grad[i, k] * scales[0, k]

        return ProjectionKernels(forward, backward)


class CanonicalPolyadic(Interaction):
    """score = sum(h * r * reversed(t)): asymmetric, and not among PyKEEN's interactions."""

    name = "cp"
    default_settings = MultiplicativeInteraction.default_settings

    def apply_relation(self, sources, relations, is_inverse):
        order = list(reversed(range(sources.shape[-1])))
        return sources[..., order] * relations if is_inverse else (sources * relations)[..., order]


class ComplexDistance(RotatE):
    """RotatE's score, without its PyKEEN model."""

    name = "complex-distance"
    pykeen_name = None


@pytest.fixture(scope="module", autouse=True)
def _register_models():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_INTERACTIONS", dict(registry._INTERACTIONS))
        for interaction_class in (TransDiag, CanonicalPolyadic, ComplexDistance):
            register_interaction(interaction_class)
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run of the Numba backend, reopened from its directory."""
    rng = np.random.default_rng(0)
    heads = rng.integers(150, size=3_000)
    relations = rng.integers(1, 4, size=3_000)
    tails = (heads // 10 + relations) * 10 + rng.integers(10, size=3_000)  # each relation shifts a cluster of 10
    directory = tmp_path_factory.mktemp("custom_model")
    lines = [f"e{head}\tr{relation}\te{tail}\n" for head, relation, tail in zip(heads, relations, tails, strict=True)]
    (directory / "graph.tsv").write_text("".join(lines))

    with pytest.MonkeyPatch.context() as patch:
        build_trainer = Mock(wraps=numba_trainer.build_numba_trainer)
        patch.setattr(numba_trainer, "build_numba_trainer", build_trainer)
        kg.train(directory / "graph.tsv", model="transdiag", epochs=30, threads=1, out=directory / "run")
    build_trainer.assert_called_once()
    return kg.load_run(directory / "run")


def compute_reference_scores(run, heads, relations, tails):
    entities = run.weights["entities"].astype(np.float64)
    differences = (entities[heads] - entities[tails]) * run.weights["projections"][relations]
    return -np.abs(differences + run.weights["relations"][relations]).sum(axis=-1)


def compute_reference_ranks(run):
    """Return the filtered rank of the head and of the tail of each test triple."""
    true_triples = set(map(tuple, run.kb.triples.tolist()))
    entities = range(len(run.entity_vectors))
    ranks = []
    for head, relation, tail in run.kb.test.tolist():
        true_score = compute_reference_scores(run, head, relation, tail)
        head_corruptions = {(entity, relation, tail) for entity in entities}
        tail_corruptions = {(head, relation, entity) for entity in entities}
        for corruptions in (head_corruptions, tail_corruptions):
            candidates = np.array(list(corruptions - true_triples))
            ranks.append(1 + (compute_reference_scores(run, *candidates.T) > true_score).sum())
    return np.array(ranks)


def test_custom_model_trains_with_its_own_settings_and_tables(run):
    assert (run.settings.model, run.settings.dim, run.settings.projection_rate) == ("transdiag", 21, 0.5)
    assert run.weights["projections"].shape == (3, 21)
    assert np.abs(run.weights["projections"] - 1).max() > 0.05
    assert run.metrics["mrr"] > 0.2  # random ranks give 0.03


def test_custom_model_ranks_match_the_formula(run):
    ranks = compute_reference_ranks(run)
    for metrics in (run.metrics, run.evaluate().metrics):
        assert metrics["mrr"] == pytest.approx((1 / ranks).mean(), rel=1e-3)
        assert metrics["mean_rank"] == pytest.approx(ranks.mean(), rel=1e-3)


def test_custom_model_predictions_match_the_formula(run):
    labels = run.kb.entities["id"].to_list()
    relation = run.kb.relations["id"].to_list().index("r2")
    head = labels.index("e7")
    expected = compute_reference_scores(run, head, relation, np.arange(len(run.entity_vectors)))
    expected[head] = -np.inf  # `predict` omits self-loops, as the relation has none
    top_indices = np.argsort(-expected)[:5]

    predictions = run.predict("e7", "r2", top=5)
    assert predictions["id"].to_list() == [labels[index] for index in top_indices]
    np.testing.assert_allclose(predictions["score"], expected[top_indices], rtol=1e-5)


def test_custom_model_converts_to_a_pykeen_model(run):
    model = pickle.loads(pickle.dumps(run.to_pykeen()))
    scores = model.score_hrt(torch.tensor(run.kb.test).long()).detach().numpy().ravel()
    np.testing.assert_allclose(scores, compute_reference_scores(run, *run.kb.test.T), rtol=1e-5)
    assert (get_weights(model.reset_parameters_())["projections"] == 1).all()


def test_custom_model_has_a_translation_plot(run, tmp_path):
    path = run.translations("r1").save(tmp_path / "translations.svg")
    assert "in the relation's space" in path.read_text()


def test_custom_model_kernel_gradients_equal_autograd():
    graph = TripleIndex(np.random.default_rng(0).integers([12, 2, 12], size=(50, 3)), 12, 2)
    overrides = {"model": "transdiag", "optimizer": "sgd", "negligible_push": 0, "batch_size": 6, "negatives": 5}
    settings = resolve_settings(len(graph.triples), 2, "default", overrides | {"norm": 2})
    initial = initialize_weights(settings, 12, 2, pretrained={})
    initial["projections"] += np.random.default_rng(0).normal(0, 0.2, initial["projections"].shape)
    actual = copy.deepcopy(initial)
    expected = copy.deepcopy(initial)
    trainers = [
        numba_trainer.build_numba_trainer(settings, settings, graph, actual, initialize_optimizer_state(actual)),
        TorchTrainer(build_model(settings, expected), settings, graph, expected, initialize_optimizer_state(expected)),
    ]
    for trainer in trainers:
        trainer.train_epoch(1, settings.learning_rate, lambda _: None)
        trainer.sync_to_host()

    for name, table in initial.items():
        expected_update = expected[name] - table
        max_update = np.abs(expected_update).max()
        assert max_update > 1e-4
        np.testing.assert_allclose(actual[name] - table, expected_update, atol=2e-3 * max_update)


@pytest.mark.parametrize(
    ("model", "dtype", "score_function"),
    [
        ("cp", np.float32, lambda heads, relations, tails: (heads * relations * tails[:, ::-1]).sum(1)),
        (
            "complex-distance",
            np.complex64,
            lambda heads, relations, tails: -np.linalg.norm(heads * relations - tails, axis=1),
        ),
    ],
)
def test_model_without_a_pykeen_counterpart_trains_scores_and_exports(tmp_path, model, dtype, score_function):
    run = kg.train("umls", model=model, dim=16, epochs=10, threads=1, out=tmp_path / "run")
    assert run.metrics["mrr"] > 0.3  # random ranks give 0.05
    triples = run.kb.test
    heads, relations, tails = triples.T
    entities = run.weights["entities"].view(dtype)
    expected = score_function(entities[heads], run.weights["relations"].view(dtype)[relations], entities[tails])

    scores = score_triples(run.settings, run.weights, to_directed_triples(triples, inverse=False))
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    exported_model = pickle.loads(pickle.dumps(run.to_pykeen()))
    exported_scores = exported_model.score_hrt(torch.tensor(triples).long()).detach().ravel()
    np.testing.assert_allclose(exported_scores, expected, atol=1e-4)


def test_run_of_an_unregistered_model_is_rejected(run, monkeypatch):
    monkeypatch.delitem(registry._INTERACTIONS, "transdiag")
    with pytest.raises(InputError, match="Unknown model 'transdiag'"):
        kg.load_run(run.path)
