import pytest
import torch
from pykeen.datasets import UMLS
from pykeen.evaluation import RankBasedEvaluator
from pykeen.pipeline import pipeline
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import KGInfo

from kg_pipeline import InputError
from kg_pipeline.pykeen import FusedEvaluator, FusedTrainingLoop, TransE, TransH, TransR


def run_pipeline(model, epochs=15, inverse=False, **options):
    defaults = {
        "dataset": UMLS(create_inverse_triples=inverse),
        "model_kwargs": {"embedding_dim": 32},
        "loss": "nssa",
        "training_loop": FusedTrainingLoop,
        "evaluator": FusedEvaluator,
        "device": "cpu",
    }
    return pipeline(model=model, epochs=epochs, random_seed=0, use_tqdm=False, **defaults | options)


def assert_mrr_above(result, min_mrr, **options):
    dataset = UMLS()
    filter_triples = [dataset.training.mapped_triples, dataset.validation.mapped_triples]
    arguments = (result.model, dataset.testing.mapped_triples, 128)
    expected = RankBasedEvaluator().evaluate(*arguments, additional_filter_triples=filter_triples, **options)
    actual = FusedEvaluator().evaluate(*arguments, additional_filter_triples=filter_triples, **options)
    assert actual.get_metric("mrr") == pytest.approx(expected.get_metric("mrr"), abs=1e-3)
    assert expected.get_metric("mrr") > min_mrr  # a random ranking has 0.05


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (TransE, {"inverse": True}),
        (TransE, {"loss": "marginranking", "optimizer": "sgd", "optimizer_kwargs": {"lr": 0.01}}),
        (TransH, {"model_kwargs": {"embedding_dim": 32, "reciprocal": True}}),
        (TransR, {}),
        ("TransE", {}),
        ("DistMult", {"loss": "crossentropy", "negative_sampler_kwargs": {"num_negs_per_pos": 8}}),
        ("DistMult", {"loss": "crossentropy", "model_kwargs": {"embedding_dim": 32, "regularizer": None}}),
        ("RotatE", {"inverse": True, "loss_kwargs": {"margin": 3}}),
        ("PairRE", {"loss_kwargs": {"margin": 3}, "training_kwargs": {"batch_size": 16}}),
    ],
    ids=str,
)
def test_loop_and_evaluator_work_inside_the_pipeline(model, options, device):
    result = run_pipeline(model, device=device, **options)
    assert len(result.losses) == 15
    assert_mrr_above(result, min_mrr=0.3)


@pytest.mark.parametrize("model", [TransE, TransH, TransR])
def test_models_train_with_the_slcwa_loop(model):
    result = run_pipeline(model, epochs=5, training_loop="slcwa", optimizer_kwargs={"lr": 0.02})
    assert_mrr_above(result, min_mrr=0.2)


def test_evaluator_falls_back_to_pykeen_for_unsupported_models_and_options():
    result = run_pipeline("ERMLP", epochs=3, training_loop="slcwa", optimizer_kwargs={"lr": 0.02})
    assert_mrr_above(result, min_mrr=0.1)
    restricted = {"restrict_entities_to": range(60), "pre_filtered_triples": False}
    assert_mrr_above(run_pipeline(TransE), min_mrr=0.3, **restricted)


def test_loop_translates_sampler_and_optimizer_options():
    sampler = {"negative_sampler": "bernoulli", "negative_sampler_kwargs": {"num_negs_per_pos": 7}}
    settings = run_pipeline(
        TransE, 1, optimizer="adagrad", optimizer_kwargs={"lr": 0.3}, **sampler
    ).training_loop.settings
    assert (settings.bernoulli, settings.negatives, settings.learning_rate, settings.margin) == (True, 7, 0.3, 9)


def test_loop_and_evaluator_reject_out_of_range_ids():
    model = TransE(triples_factory=KGInfo(50, 46, False), random_seed=0)
    factory = UMLS().training
    with pytest.raises(InputError, match="beyond the model's 50 entities"):
        FusedTrainingLoop(model, factory).train(factory)
    with pytest.raises(InputError, match="beyond the model's 50 entities"):
        FusedEvaluator(filtered=False).evaluate(model, factory.mapped_triples)


def test_loop_supports_early_stopping():
    stopper = {"frequency": 1, "patience": 1, "relative_delta": 0.5}
    assert len(run_pipeline(TransE, epochs=100, stopper="early", stopper_kwargs=stopper).losses) < 10


def test_loop_resumes_from_a_checkpoint(tmp_path):
    class InterruptCallback(TrainingCallback):
        def post_epoch(self, epoch, epoch_loss, **kwargs):
            if epoch == 3:
                raise KeyboardInterrupt

    checkpoint_options = {"checkpoint_directory": tmp_path, "checkpoint_name": "run.pt", "checkpoint_frequency": 0}
    with pytest.raises(KeyboardInterrupt):
        run_pipeline(TransH, epochs=5, training_kwargs=checkpoint_options | {"callbacks": InterruptCallback()})
    resumed = run_pipeline(TransH, epochs=5, training_kwargs=checkpoint_options)
    uninterrupted = run_pipeline(TransH, epochs=5)
    torch.testing.assert_close(resumed.model.state_dict(), uninterrupted.model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("ERMLP", {}, "ERMLP is not supported"),
        (TransE, {"training_loop": "slcwa", "model_kwargs": {"reciprocal": True}}, "Use FusedTrainingLoop"),
        (TransE, {"negative_sampler": "pseudotyped"}, "basic or bernoulli"),
        (TransE, {"optimizer_kwargs": {"lr": 0.5}}, "adagrad and sgd"),
        (TransE, {"optimizer": "sgd", "optimizer_kwargs": {"momentum": 0.9}}, "no option but lr"),
        (TransE, {"loss": "softplus"}, "no SoftplusLoss"),
        (TransE, {"training_kwargs": {"label_smoothing": 0.1}}, "no label_smoothing"),
        (TransE, {"training_loop_kwargs": {"settings": {"negative": 3}}}, "Did you mean negatives"),
    ],
)
def test_loop_rejects_unsupported_components(model, options, message):
    with pytest.raises(InputError, match=message):
        run_pipeline(model, **options)
