import copy

import numpy as np
import pytest

from embeddings.interactions import get_model_names, get_translational_model_names
from embeddings.presets import resolve_settings
from embeddings.sampling import compute_worker_count
from embeddings.training import TrainingState, select_best_epoch, train_embeddings
from embeddings.utils.errors import DivergenceError


def train_checkpoints(graph, valid_triples, initial_state=None, preset="default", **overrides):
    """Return the settings, and a copy of each state that training yields."""
    overrides = {"dim": 32, "threads": 2, "validations": 2} | overrides
    settings = resolve_settings(len(graph.triples), graph.num_relations, preset, overrides)
    states = train_embeddings(settings, graph, valid_triples, initial_state or TrainingState())
    return settings, [copy.deepcopy(state) for state in states]


def train_final_state(*args, **kwargs):
    _, states = train_checkpoints(*args, **kwargs)
    return states[-1]


def get_weight_bytes(state):
    return {name: table.tobytes() for name, table in state.weights.items()}


def assert_identical_training(actual, expected):
    assert get_weight_bytes(actual) == get_weight_bytes(expected)
    assert [record.loss for record in actual.history] == [record.loss for record in expected.history]


@pytest.mark.parametrize("model", get_model_names())
def test_default_preset_learns_the_grid(grid_dataset, model, device):
    history = train_final_state(*grid_dataset, model=model, epochs=20, threads=1, device=device).history
    assert history[-1].valid_mrr > 0.2  # random ranks give 0.003
    assert history[-1].loss < history[0].loss


@pytest.mark.parametrize("model", get_translational_model_names())
def test_paper_preset_learns_within_its_constraints(grid_dataset, model, device):
    state = train_final_state(*grid_dataset, preset="paper", model=model, epochs=100, device=device)
    assert state.history[-1].valid_mrr > 0.1
    weights = state.weights
    entity_norms = np.linalg.norm(weights["entities"], axis=1)
    assert entity_norms.max() < 1 + 1e-5
    if model == "transe":
        assert entity_norms == pytest.approx(1, abs=1e-5)
    if model == "transh":
        assert np.linalg.norm(weights["projections"], axis=1) == pytest.approx(1, abs=1e-5)
        assert (weights["projections"] * weights["relations"]).sum(1) == pytest.approx(0, abs=1e-5)
    if model == "transr":
        assert np.linalg.norm(weights["relations"], axis=1).max() < 1 + 1e-5
        assert np.median(np.linalg.norm(weights["entities"] @ weights["projections"], axis=-1)) < 1.02


@pytest.mark.parametrize("model", [*get_translational_model_names(), "complex"])
def test_training_is_deterministic_and_resumes_from_any_checkpoint(grid_dataset, model, device):
    graph, _ = grid_dataset
    assert compute_worker_count(graph, max_workers=2) == 2
    overrides = {"model": model, "epochs": 2, "negatives": 16, "device": device}
    if device == "cuda":  # rows of 250 floats differ in alignment, which changes the order of torch's reductions
        overrides["dim"] = 250
    _, (*checkpoints, expected) = train_checkpoints(*grid_dataset, **overrides)
    for initial_state in [None, *checkpoints]:
        assert_identical_training(train_final_state(*grid_dataset, initial_state, **overrides), expected)
    assert get_weight_bytes(train_final_state(*grid_dataset, seed=1, **overrides)) != get_weight_bytes(expected)


def test_synchronous_training_learns_and_is_independent_of_the_thread_count(grid_dataset, monkeypatch):
    monkeypatch.setattr("embeddings.sampling._MIN_TRIPLES_PER_SHUFFLE_THREAD", 1)
    expected = train_final_state(*grid_dataset, model="transh", epochs=20, threads=5)
    assert expected.history[-1].valid_mrr > 0.2  # random ranks give 0.003
    assert_identical_training(train_final_state(*grid_dataset, model="transh", epochs=20, threads=9), expected)


def test_partitioned_training_learns_with_one_relation_slot(grid_dataset, monkeypatch):
    monkeypatch.setattr("embeddings.backends.numba_backend.partitioned_trainer._MAX_RELATION_COPY_BYTES", 1)
    assert train_final_state(*grid_dataset, model="transh", epochs=40).history[-1].valid_mrr > 0.3


def test_transr_starts_from_transe_and_the_identity(grid_dataset):
    settings, (transe, transr) = train_checkpoints(
        *grid_dataset, model="transr", epochs=1, pretrain_epochs=1, learning_rate=1e-12, pretrain_rate=1e11
    )
    assert [record.model for record in transr.history] == ["transe", "transr"]
    np.testing.assert_allclose(transr.weights["entities"], transe.weights["entities"], atol=1e-6)
    np.testing.assert_allclose(transr.weights["projections"][3], np.eye(32), atol=1e-6)
    assert transr.history[1].valid_mrr == pytest.approx(transe.history[0].valid_mrr, abs=1e-3)
    assert select_best_epoch(settings, transr.history) == 2  # TransE's weights would lack the matrices


def test_early_stopping_decays_the_learning_rate_and_selects_the_best_epoch(random_graph, monkeypatch):
    graph = random_graph(30, 2, 100)

    def train_with_stub_validation(initial_state, completed_validations):
        scores = iter([0.1, 0.2, 0.5, 0.4, 0.5, 0.3, 0.45, 0.48][completed_validations:])
        monkeypatch.setattr("embeddings.ranking.compute_rank_metrics", lambda _: {"mrr": next(scores)})
        return train_checkpoints(graph, graph.triples[:5], initial_state, epochs=100, validations=50, patience=3)

    settings, states = train_with_stub_validation(None, 0)
    rate_fractions = np.array([record.learning_rate for record in states[-1].history]) / settings.learning_rate
    assert rate_fractions == pytest.approx([*np.arange(100, 88, -1) / 100, 0.88, 0.66, 0.44, 0.22])
    assert select_best_epoch(settings, states[-1].history) == 10

    _, resumed_states = train_with_stub_validation(states[6], 7)
    assert get_weight_bytes(resumed_states[-1]) == get_weight_bytes(states[-1])
    _, states_after_finish = train_with_stub_validation(states[-1], 8)
    assert states_after_finish == []


@pytest.mark.parametrize("learning_rate", [1e9, 1e30])
@pytest.mark.parametrize(
    ("preset", "model"), [("default", "transe"), ("default", "distmult"), ("paper", "transe"), ("paper", "transr")]
)
def test_training_raises_on_divergence(random_graph, preset, model, learning_rate):
    graph = random_graph(30, 2, 200)
    with pytest.raises(DivergenceError, match="Lower learning_rate"):
        train_checkpoints(graph, graph.triples[:0], preset=preset, model=model, learning_rate=learning_rate)
