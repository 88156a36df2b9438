"""Backend selection, and a toy backend that is defined and registered in this file alone."""

import numpy as np
import pytest
from pykeen.pipeline import pipeline

import kg_pipeline as kg
from embeddings.backends import registry
from embeddings.backends.base import Backend, ModelHandle
from embeddings.backends.numba_backend.backend import NumbaBackend
from embeddings.backends.torch_backend.backend import TorchBackend
from kg_pipeline.pykeen import FusedEvaluator, FusedTrainingLoop, TransE

TOY_LOSS = 0.25
TOY_RANK = 4


class EpochCountingTrainer:
    """Sets every relation weight to the number of the last epoch."""

    def __init__(self, weights):
        self.weights = weights

    def train_epoch(self, epoch, learning_rate, on_progress):
        self.epoch = epoch
        return TOY_LOSS

    def sync_to_host(self):
        self.weights["relations"][:] = self.epoch

    def build_ranker(self):
        return ConstantRanker()


class ConstantRanker:
    def compute_rank_counts(self, directed_triples, filter_index):
        yield np.tile([TOY_RANK - 1, TOY_RANK - 1, 10], (len(directed_triples), 1))


class ToyBackend(Backend):
    priority = 100

    def supports_training(self, model, settings):
        return self.supports_ranking(model)

    def supports_ranking(self, model):
        return model.settings.model == "transe"

    def build_trainer(self, model, settings, train_index, optimizer_state):
        return EpochCountingTrainer(model.weights)

    def build_ranker(self, model, thread_count):
        return ConstantRanker()


@pytest.fixture
def _register_toy_backend(monkeypatch):
    monkeypatch.setattr(registry, "_BACKENDS", list(registry._BACKENDS))
    registry.register_backend(ToyBackend)


@pytest.mark.usefixtures("_register_toy_backend")
def test_train_uses_a_registered_backend_for_training_validation_and_evaluation(tmp_path):
    run = kg.train("nations", dim=4, epochs=3, out=tmp_path / "run")
    assert run.curve["loss"].to_list() == [TOY_LOSS] * 3
    assert run.curve["valid_mrr"].to_list() == [1 / TOY_RANK] * 3
    assert (run.weights["relations"] == 3).all()
    assert run.evaluate().metrics["mean_rank"] == TOY_RANK


@pytest.mark.usefixtures("_register_toy_backend")
def test_pykeen_adapters_use_a_registered_backend():
    components = {"model": TransE, "training_loop": FusedTrainingLoop, "evaluator": FusedEvaluator}
    result = pipeline(dataset="nations", epochs=2, random_seed=0, device="cpu", use_tqdm=False, **components)
    assert result.losses == [TOY_LOSS] * 2
    assert result.get_metric("mean_rank") == TOY_RANK


@pytest.mark.usefixtures("_register_toy_backend")
@pytest.mark.parametrize(
    ("model_name", "expected_class"), [("transe", ToyBackend), ("transh", NumbaBackend), ("complex", TorchBackend)]
)
def test_selection_returns_the_supporting_backend_of_highest_priority(
    random_graph, random_model, model_name, expected_class
):
    settings, weights = random_model(random_graph(5, 1, 3), model=model_name)
    model = ModelHandle(weights, settings, "cpu")
    assert type(registry.select_training_backend(model, settings)) is expected_class
    assert type(registry.select_ranking_backend(model)) is expected_class
