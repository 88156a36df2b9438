"""PyKEEN's contracts for training loops and evaluators, on a graph small enough for dense batches."""

import gc
import json
import pickle

import numpy as np
import pykeen.models
import pytest
import torch
from pykeen.ablation import ablation_pipeline
from pykeen.evaluation import RankBasedEvaluator
from pykeen.hpo import hpo_pipeline
from pykeen.pipeline import pipeline, pipeline_from_path
from pykeen.trackers import MLFlowResultTracker, PythonResultTracker
from pykeen.training import SLCWATrainingLoop
from pykeen.training.callbacks import TrainingCallback
from pykeen.training.training_loop import CheckpointMismatchError, NonFiniteLossError
from pykeen.triples import CoreTriplesFactory

from embeddings.model_conversion import build_model
from embeddings.pykeen_tables import get_embeddings, get_parameter, get_weights
from embeddings.settings import ModelSettings
from kg_pipeline import InputError
from kg_pipeline.pykeen import FusedEvaluator, FusedTrainingLoop, TransE, TransH, TransR

ENTITY_COUNT = 40
SAMPLER_KWARGS = {"num_negs_per_pos": 8}


@pytest.fixture(autouse=True)
def _skip_garbage_collection(monkeypatch):
    """PyKEEN collects after each dense epoch, which takes far longer than the epoch."""
    monkeypatch.setattr(gc, "collect", lambda: 0)


def build_factory(heads, inverse=False):
    triples = [(head, relation, (head + relation + 1) % ENTITY_COUNT) for head in heads for relation in range(3)]
    return CoreTriplesFactory(torch.tensor(triples), ENTITY_COUNT, 3, create_inverse_triples=inverse)


TRAINING = build_factory(range(36))
VALIDATION = build_factory(range(36, 40))


def create_model(model_class=TransH, factory=TRAINING, **options):
    return model_class(triples_factory=factory, embedding_dim=8, random_seed=0, **{"loss": "nssa"} | options)


def train_model(model, loop_kwargs=None, factory=TRAINING, **options):
    loop_kwargs = {"negative_sampler_kwargs": SAMPLER_KWARGS} | (loop_kwargs or {})
    loop = FusedTrainingLoop(model, factory, **loop_kwargs)
    loop.train(factory, **{"num_epochs": 3, "use_tqdm": False} | options)
    return loop


def run_pipeline(**options):
    defaults = {"model": TransH, "model_kwargs": {"embedding_dim": 8}, "epochs": 2, "random_seed": 0}
    components = {"training_loop": FusedTrainingLoop, "evaluator": FusedEvaluator, "device": "cpu"}
    return pipeline(training=TRAINING, testing=VALIDATION, use_tqdm=False, **defaults | components | options)


def copy_weights(model):
    return {name: table.copy() for name, table in get_weights(model).items()}


def assert_equal_weights(actual, expected):
    torch.testing.assert_close(get_weights(actual), get_weights(expected), rtol=0, atol=0)


class EpochHook(TrainingCallback):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def post_epoch(self, epoch, epoch_loss, **kwargs):
        self.function(self.training_loop, epoch)


@pytest.mark.parametrize(("reciprocal", "inverse"), [(False, False), (True, False), (False, True)])
def test_evaluation_loss_does_not_train(reciprocal, inverse):
    factory = build_factory(range(36), inverse)
    expected = train_model(create_model(factory=factory, reciprocal=reciprocal), factory=factory, num_epochs=20)
    tracker = PythonResultTracker()
    actual = train_model(
        create_model(factory=factory, reciprocal=reciprocal),
        {"result_tracker": tracker},
        factory,
        num_epochs=20,
        callbacks=["evaluation-loss", "evaluation-loss"],
        callbacks_kwargs=[{"triples_factory": VALIDATION}, {"triples_factory": TRAINING, "prefix": "training"}],
    )
    assert_equal_weights(actual.model, expected.model)
    metrics = tracker.metrics[20]
    assert metrics["training.loss"] == pytest.approx(metrics["loss"], rel=0.15)
    assert metrics["validation.loss"] > metrics["training.loss"]


@pytest.mark.parametrize("loss", ["nssa", "marginranking", "crossentropy"])
@pytest.mark.parametrize("options", [{}, {"sub_batch_size": 40}], ids=["backend", "dense"])
def test_reported_loss_equals_the_slcwa_loss(loss, options):
    arguments = {"optimizer": "sgd", "optimizer_kwargs": {"lr": 1e-9}, "automatic_memory_optimization": False}
    arguments["negative_sampler_kwargs"] = {"num_negs_per_pos": 64}
    factory = CoreTriplesFactory(TRAINING.mapped_triples, 1_000, 3)  # sparse, so that few negatives are filtered
    slcwa_loop = SLCWATrainingLoop(model=create_model(factory=factory, loss=loss), triples_factory=factory, **arguments)
    expected = slcwa_loop.train(factory, num_epochs=20, batch_size=54, use_tqdm=False)
    loop = train_model(
        create_model(factory=factory, loss=loss), arguments, factory, num_epochs=20, batch_size=54, **options
    )
    assert np.mean(loop.losses_per_epochs) == pytest.approx(np.mean(expected), rel=0.05)


@pytest.mark.parametrize("frozen_name", ["entities", "relations", "projections"])
@pytest.mark.parametrize(
    ("model_class", "options", "optimizer"),
    [
        (TransH, {"reciprocal": True}, "adagrad"),
        (TransH, {"constraints": True}, "adagrad"),
        (TransR, {"reciprocal": True}, "sgd"),
        (pykeen.models.PairRE, {}, "adagrad"),
    ],
)
def test_loop_updates_only_trainable_tables(model_class, options, optimizer, frozen_name, device):
    model = create_model(model_class, **options).to(device)
    get_parameter(get_embeddings(model)[frozen_name]).requires_grad_(False)
    snapshots = []
    hook = EpochHook(lambda loop, _: snapshots.append(copy_weights(loop.model)))
    train_model(model, {"optimizer": optimizer}, callbacks=hook)
    for name in snapshots[0]:
        assert np.array_equal(snapshots[0][name], snapshots[-1][name]) == (name == frozen_name)


@pytest.mark.parametrize("optimizer", ["adagrad", "sgd"])
def test_relations_are_fitted_to_frozen_entities(optimizer):
    """Entity i is frozen at i on a line, so the relation i -> i + 2 has the translation 2."""
    factory = CoreTriplesFactory(torch.tensor([(index, 0, index + 2) for index in range(18)]), 20, 1)
    positions = torch.arange(20.0)[:, None]
    model = TransE(triples_factory=factory, embedding_dim=1, loss="nssa", loss_kwargs={"margin": 1}, random_seed=0)
    model.entity_representations[0].initializer = lambda _: positions.clone()
    model.entity_representations[0].requires_grad_(False)
    arguments = {"optimizer": optimizer, "optimizer_kwargs": {"lr": 0.3 if optimizer == "adagrad" else 0.02}}
    train_model(model, arguments, factory, num_epochs=40)
    np.testing.assert_array_equal(get_weights(model)["entities"], positions)
    assert get_weights(model)["relations"].item() == pytest.approx(2, abs=0.1)


def test_trackers_receive_the_effective_optimizer_and_batch_size():
    result = run_pipeline(training_loop_kwargs={"settings": {"batch_size": 7}})
    configuration = result.configuration
    assert (configuration["optimizer"], configuration["optimizer_kwargs"]) == ("Adagrad", {"lr": 0.07})
    assert configuration["batch_size"] == result.training_loop.settings.batch_size == 7
    assert configuration["fused_settings"]["negatives"] == 128


def test_loop_never_overwrites_parameters_of_an_immutable_tracker():
    class ImmutableTracker(PythonResultTracker, MLFlowResultTracker):
        def __init__(self):
            self.configuration = {}
            self.store_metrics = False

        def log_params(self, params, prefix=None):
            assert self.configuration.keys().isdisjoint(params)
            self.configuration.update(params)

        def end_run(self, success=True):
            self.success = success

    with pytest.raises(InputError, match=r"'optimizer': 'Adagrad'.* Pass these values"):
        run_pipeline(result_tracker=ImmutableTracker())
    tracker = ImmutableTracker()
    run_pipeline(result_tracker=tracker, optimizer="Adagrad", optimizer_kwargs={"lr": 0.07})
    assert tracker.success


def test_hpo_runs_with_defaults_and_replays_the_same_components(tmp_path):
    components = {"model": TransH, "training_loop": FusedTrainingLoop, "evaluator": FusedEvaluator}
    search = hpo_pipeline(dataset="nations", epochs=1, n_trials=1, device="cpu", **components)
    search.save_to_directory(tmp_path)
    result = pipeline_from_path(tmp_path / "best_pipeline" / "pipeline_config.json", use_tqdm=False, device="cpu")
    assert (type(result.model), type(result.training_loop)) == (TransH, FusedTrainingLoop)
    assert result.configuration["evaluator"] == "FusedEvaluator"
    assert result.training_loop.settings.learning_rate == search.study.best_params["optimizer.lr"]
    result.save_to_directory(tmp_path / "result")
    assert_equal_weights(torch.load(tmp_path / "result" / "trained_model.pkl", weights_only=False), result.model)


@pytest.mark.parametrize("option", [{"negative_sampler": "bernoulli"}, {"negative_sampler_kwargs": SAMPLER_KWARGS}])
def test_hpo_rejects_sampler_options_that_it_would_drop(option):
    with pytest.raises(InputError, match="in training_loop_kwargs"):
        hpo_pipeline(dataset="nations", model=TransH, training_loop="fused", epochs=1, n_trials=1, **option)
    settings = run_pipeline(training_loop_kwargs=option).training_loop.settings
    assert (settings.bernoulli, settings.negatives) == ((True, 128) if "negative_sampler" in option else (False, 8))


def test_ablation_pipeline_resolves_the_registered_names(tmp_path):
    components = {"models": "fusedtranse", "losses": "nssa", "optimizers": "adagrad", "training_loops": "fused"}
    ablation_pipeline("nations", tmp_path, evaluator="fused", epochs=1, n_trials=1, **components)
    (path,) = tmp_path.rglob("pipeline_config.json")
    assert json.loads(path.read_text())["pipeline"]["model"] == "fusedtranse"


def test_registration_preserves_pickle_names_and_pykeen_names():
    assert pickle.dumps(TransH, protocol=0).startswith(b"cembeddings.models\nTransH\n")
    assert pykeen.models.model_resolver.lookup("transh") is pykeen.models.TransH


@pytest.mark.parametrize(("drop_last", "expected_sizes"), [(False, [50, 50, 8]), (True, [50, 50])])
def test_batch_callbacks_receive_every_batch(drop_last, expected_sizes, caplog):
    sizes = []

    class BatchRecorder(TrainingCallback):
        def post_batch(self, epoch, batch, **kwargs):
            sizes.append(len(batch["positives"]))

    train_model(create_model(), num_epochs=1, batch_size=50, drop_last=drop_last, callbacks=BatchRecorder())
    assert sizes == expected_sizes
    assert "because of the batch callback BatchRecorder" in caplog.text


@pytest.mark.parametrize("optimizer", ["adagrad", "sgd"])
def test_dense_batches_converge_like_the_backend(optimizer):
    arguments = {"optimizer": optimizer, "optimizer_kwargs": {"lr": 0.03}}
    backend = train_model(create_model(), arguments, num_epochs=8)
    dense = train_model(create_model(), arguments, num_epochs=8, sub_batch_size=20)
    assert dense.losses_per_epochs[-1] < 0.9 * dense.losses_per_epochs[0]
    assert dense.losses_per_epochs[-1] == pytest.approx(backend.losses_per_epochs[-1], rel=0.25)


def test_regularizers_shrink_their_tables():
    norms = []
    for weight in (0.0, 10.0):
        options = {"regularizer": "lp", "regularizer_kwargs": {"weight": weight}}
        loop = train_model(create_model(pykeen.models.DistMult, **options), num_epochs=10)
        norms.append(np.linalg.norm(get_weights(loop.model)["relations"]))
    assert norms[1] < norms[0] / 2


def test_dropout_is_applied():
    model = create_model(TransE)
    model.relation_representations[0].dropout = torch.nn.Dropout(1.0)
    snapshots = []
    train_model(model, callbacks=EpochHook(lambda loop, _: snapshots.append(copy_weights(loop.model))))
    np.testing.assert_array_equal(snapshots[0]["relations"], snapshots[-1]["relations"])
    assert not np.array_equal(snapshots[0]["entities"], snapshots[-1]["entities"])


def test_callback_can_set_the_learning_rate():
    snapshots = []

    def stop_learning(loop, epoch):
        loop.optimizer.param_groups[0]["lr"] = 0
        snapshots.append(copy_weights(loop.model))

    train_model(create_model(TransE), callbacks=EpochHook(stop_learning))
    np.testing.assert_array_equal(snapshots[0]["entities"], snapshots[-1]["entities"])


def test_size_probing_does_not_train():
    loop = train_model(create_model(TransE))
    expected = copy_weights(loop.model)
    loop.train(TRAINING, num_epochs=1, continue_training=True, only_size_probing=True)
    torch.testing.assert_close(get_weights(loop.model), expected, rtol=0, atol=0)


def test_pipeline_seed_applies_to_a_model_instance():
    assert run_pipeline(model=create_model(), random_seed=5).training_loop.settings.seed == 5


def test_exported_model_trains_with_checkpoints_and_progress_bars(tmp_path, capsys):
    model = build_model(ModelSettings(model="transh", dim=8), copy_weights(create_model()))
    loop = train_model(model, use_tqdm=True, checkpoint_directory=tmp_path, checkpoint_name="run.pt")
    assert len(loop.train(TRAINING, num_epochs=5, continue_training=True, use_tqdm=False)) == 5
    assert "/108" in capsys.readouterr().err


def test_loop_rejects_a_checkpoint_of_another_optimizer(tmp_path):
    checkpoint = {"checkpoint_directory": tmp_path, "checkpoint_name": "run.pt"}
    train_model(create_model(), {"optimizer": "adagrad", "optimizer_kwargs": {"lr": 0.01}}, **checkpoint)
    with pytest.raises(CheckpointMismatchError):
        train_model(create_model(), {"optimizer": "sgd", "optimizer_kwargs": {"lr": 0.01}}, **checkpoint)


def test_loop_resumes_a_checkpoint_of_version_0_2(tmp_path):
    def save_with_torch_sgd(loop, epoch):
        if epoch == 1:
            optimizer = loop.optimizer
            loop.optimizer = torch.optim.SGD(loop.model.parameters(), lr=0.07)
            loop.optimizer.state.update(optimizer.state)
            loop._save_state(tmp_path / "run.pt")
            loop.optimizer = optimizer

    expected = train_model(create_model(), callbacks=EpochHook(save_with_torch_sgd))
    resumed = train_model(create_model(), checkpoint_directory=tmp_path, checkpoint_name="run.pt")
    assert str(resumed.model).startswith("TransH(")
    assert_equal_weights(resumed.model, expected.model)


def test_divergence_raises_non_finite_loss_error():
    with pytest.raises(NonFiniteLossError, match="Lower learning_rate"):
        train_model(create_model(TransE), {"optimizer": "sgd", "optimizer_kwargs": {"lr": 1e9}})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss_kwargs": {"reduction": "sum"}}, "no loss reduction 'sum'"),
        ({"negative_sampler_kwargs": {"filtered": False}}, "always filtered"),
        ({"training_kwargs": {"slice_size": 4}}, "no slice_size"),
        ({"training_loop_kwargs": {"mode": "training"}}, "no mode"),
        ({"model": "TransE", "training_loop_kwargs": {"settings": {"constraints": True}}}, "in model_kwargs"),
        (
            {"training_kwargs": {"sub_batch_size": 4}, "training_loop_kwargs": {"settings": {"n3": 0.1}}},
            "cannot combine sub_batch_size with n3",
        ),
    ],
)
def test_loop_rejects_unsupported_options(options, message):
    with pytest.raises(InputError, match=message):
        run_pipeline(**options)


class NegatedTransE(TransE):
    def score_t(self, hr_batch, **kwargs):
        return -super().score_t(hr_batch, **kwargs)


class NegatingEvaluator(FusedEvaluator):
    def process_scores_(self, hrt_batch, target, scores, true_scores=None, **kwargs):
        super().process_scores_(hrt_batch, target, -scores, -true_scores)


def compute_mean_rank(evaluator, model):
    filter_triples = [TRAINING.mapped_triples]
    options = {"batch_size": 12, "additional_filter_triples": filter_triples, "use_tqdm": False, "targets": ["tail"]}
    return evaluator.evaluate(model, VALIDATION.mapped_triples, **options).get_metric("tail.mr")


@pytest.mark.parametrize(("model_class", "options"), [(NegatedTransE, {}), (TransE, {"predict_with_sigmoid": True})])
def test_evaluator_uses_overridden_predictions(model_class, options):
    model = create_model(model_class, **options)
    get_weights(model)["entities"][:] *= 1_000  # saturates the sigmoid
    assert compute_mean_rank(FusedEvaluator(), model) == compute_mean_rank(RankBasedEvaluator(), model)


def test_evaluator_subclass_receives_the_scores():
    expected = compute_mean_rank(RankBasedEvaluator(), create_model(NegatedTransE))
    assert compute_mean_rank(NegatingEvaluator(), create_model(TransE)) == expected
