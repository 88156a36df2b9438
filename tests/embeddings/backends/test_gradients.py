"""The Numba and torch backends against dense autograd on the assembled PyKEEN model, with PyKEEN's own losses."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from pykeen.losses import MarginRankingLoss, NSSALoss

from embeddings.backends.numba_backend.trainer import build_numba_trainer
from embeddings.backends.torch_backend.tables import compute_distances
from embeddings.backends.torch_backend.trainer import TorchTrainer
from embeddings.interactions import get_model_names, get_translational_model_names
from embeddings.kernels.sampling import fill_batches
from embeddings.kernels.simd import LANES
from embeddings.model_conversion import build_model
from embeddings.pykeen_tables import get_embeddings, get_parameter
from embeddings.sampling import BatchSampler
from embeddings.triple_index import TripleIndex
from embeddings.weights import initialize_optimizer_state

TRANSLATIONAL_MODELS = get_translational_model_names()
TRAINER_MODULE = "embeddings.backends.numba_backend.trainer"
EXACT_SETTINGS = {  # no gradient sampling, and a distinct value for each multiplier
    "optimizer": "sgd",
    "learning_rate": 0.002,
    "negligible_push": 0,
    "negatives": 5,
    "batch_size": 6,
    "margin": 2,
    "temperature": 0.7,
    "relation_rate": 2,
    "projection_rate": 0.5,
}
UPDATE_RULES = [{"optimizer": "adagrad"}, {"constraints": True, "loss": "margin"}]


@pytest.fixture(params=["numba", "cpu", "cuda"])
def backend(request):
    """The Numba backend, or the device of the torch backend."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return request.param


def train_epoch(backend, settings, graph, initial_weights):
    weights = copy.deepcopy(initial_weights)
    optimizer_state = initialize_optimizer_state(weights)
    if backend == "numba":
        trainer = build_numba_trainer(settings, settings, graph, weights, optimizer_state)
    else:
        trainer = TorchTrainer(build_model(settings, weights, backend), settings, graph, weights, optimizer_state)
    loss = trainer.train_epoch(1, settings.learning_rate, lambda _: None)
    trainer.sync_to_host()
    return weights, loss


def compute_triple_loss(settings, positive_score, negative_scores):
    if settings.loss == "softmax":
        return -(torch.cat([positive_score, negative_scores]) * settings.temperature).log_softmax(0)[0]
    if settings.loss == "margin":
        return MarginRankingLoss(settings.margin, reduction="sum")(positive_score, negative_scores) / settings.negatives
    loss = NSSALoss(settings.margin, settings.temperature, reduction="sum")
    if not len(negative_scores):
        return loss.positive_loss_term(positive_score)
    return loss.process_slcwa_scores(positive_score[None], negative_scores[None])


def get_batch_ids(settings, graph, batches, batch_index):
    """Return a batch's sources, targets and negatives, each as a flat array."""
    _, start, stop = batches.spans[batch_index]
    batch_size = stop - start
    sources, targets = np.zeros((2, 1, batch_size), np.int32)
    negatives = np.zeros((1, settings.negatives * (1 if settings.shared_negatives else batch_size)), np.int32)
    is_known = np.zeros((1, batch_size, settings.negatives), bool)
    fill_batches(batches, np.array([batch_index]), graph.adjacency, sources, targets, negatives, is_known)
    return sources[0], targets[0], negatives[0]


def compute_batch_loss(settings, model, true_triples, directed_relation, sources, targets, negatives):
    """Sum the losses one triple at a time. The negatives are filtered without the adjacency."""
    relation, is_inverse = divmod(directed_relation, 2)
    negative_rows = np.resize(negatives, (len(sources), settings.negatives)).tolist()
    loss = 0
    for source, target, candidates in zip(sources.tolist(), targets.tolist(), negative_rows, strict=True):
        if is_inverse:
            scores = model.score_h(torch.tensor([[relation, source]]))[0]
            filtered = [head for head in candidates if (head, relation, source) not in true_triples]
        else:
            scores = model.score_t(torch.tensor([[source, relation]]))[0]
            filtered = [tail for tail in candidates if (source, relation, tail) not in true_triples]
        loss = loss + compute_triple_loss(settings, scores[[target]], scores[filtered])
    return loss


def compute_batch_penalty(settings, model, directed_relation, sources, targets, negatives):
    """Return the N3 penalty, or TransR's penalty for ||eM|| > 1."""
    relation = directed_relation // 2
    embeddings = get_embeddings(model)
    if settings.n3:
        factors = [embeddings["entities"](torch.tensor(ids).long()) for ids in (sources, targets)]
        factors.append(embeddings["relations"](torch.full((len(sources),), relation)))
        return settings.n3 * sum((factor.abs() ** 3).sum() for factor in factors)
    if settings.constraints and settings.model == "transr":
        entities = get_parameter(embeddings["entities"])[np.concatenate([sources, targets, negatives])]
        row = directed_relation if settings.reciprocal else relation
        matrix = get_parameter(embeddings["projections"])[row].view(settings.dim, -1)
        return ((entities @ matrix).square().sum(1) - 1).relu().sum() / 2
    return 0


@torch.no_grad()
def apply_dense_step(settings, tables, gradients, optimizer_state):
    multipliers = {"entities": 1, "relations": settings.relation_rate, "projections": settings.projection_rate}
    for name, flat_gradient in zip(tables, gradients, strict=True):
        accumulators = torch.from_numpy(optimizer_state[name])
        gradient = flat_gradient.view(*accumulators.shape, -1)
        if settings.optimizer == "adagrad":
            accumulators += gradient.square().mean(-1)
            gradient = gradient / (accumulators.sqrt()[..., None] + 1e-10)
        tables[name] -= settings.learning_rate * multipliers[name] * gradient.flatten(1)


def train_reference(settings, graph, initial_weights, batches, batch_indices=None):
    """Train on a bucket's batches, or some of them, with dense autograd."""
    model = build_model(settings, copy.deepcopy(initial_weights))
    tables = {name: get_parameter(embedding) for name, embedding in get_embeddings(model).items()}
    optimizer_state = initialize_optimizer_state(initial_weights)
    true_triples = set(map(tuple, graph.triples))
    loss_sum = 0
    for batch_index in batch_indices or range(len(batches.spans)):
        directed_relation = int(batches.spans[batch_index, 0])
        ids = get_batch_ids(settings, graph, batches, batch_index)
        loss = compute_batch_loss(settings, model, true_triples, directed_relation, *ids)
        loss_sum += loss.item()
        objective = loss + compute_batch_penalty(settings, model, directed_relation, *ids)
        apply_dense_step(settings, tables, torch.autograd.grad(objective, list(tables.values())), optimizer_state)
        model.post_parameter_update()
    weights = {name: table.detach().numpy().reshape(initial_weights[name].shape) for name, table in tables.items()}
    return weights, loss_sum / len(graph.triples)


def combine_updates(weights, results, summed_tables=()):
    """Apply each result's update. Outside `summed_tables`, a row's updates are averaged over those that changed it."""
    combined = {}
    for name, table in weights.items():
        updates = np.stack([result[name] - table for result in results])
        counts = 1 if name in summed_tables else updates.any(-1, keepdims=True).sum(0)
        combined[name] = table + updates.sum(0) / np.maximum(1, counts, dtype=np.float32)
    return combined


def train_reference_epoch(settings, graph, weights, num_workers):
    """Train all buckets of a round from the same weights, and then combine their updates."""
    loss = 0
    for buckets in BatchSampler(graph, settings, num_workers).iter_rounds(epoch=1):
        results = [train_reference(settings, graph, weights, batches) for batches in buckets]
        weights = combine_updates(weights, [bucket_weights for bucket_weights, _ in results])
        loss += sum(bucket_loss for _, bucket_loss in results)
    return weights, loss


def assert_epoch_matches_reference(backend, settings, graph, weights, num_workers=1):
    actual, loss = train_epoch(backend, settings, graph, weights)
    expected, expected_loss = train_reference_epoch(settings, graph, weights, num_workers)
    assert loss == pytest.approx(expected_loss, rel=1e-3)
    assert_same_updates(weights, actual, expected)


def assert_same_updates(initial, actual, expected):
    for name, table in initial.items():
        expected_update = expected[name] - table
        max_update = np.abs(expected_update).max()
        assert max_update > 1e-5
        np.testing.assert_allclose(actual[name] - table, expected_update, atol=2e-3 * max_update)


@pytest.mark.parametrize("loss", ["margin", "self-adversarial", "softmax"])
@pytest.mark.parametrize("norm", [{"norm": 1}, {"norm": 2}, {"norm": 2, "squared": True}], ids=str)
@pytest.mark.parametrize("model", TRANSLATIONAL_MODELS)
@pytest.mark.parametrize("layout", [{}, {"reciprocal": False, "shared_negatives": False}], ids=str)
def test_translational_gradients_equal_autograd(random_graph, random_model, backend, model, norm, loss, layout):
    graph = random_graph(12, 2, 50)  # dense: entities repeat within a batch, and many negatives form true triples
    settings, weights = random_model(graph, model=model, loss=loss, **EXACT_SETTINGS | norm | layout)
    assert_epoch_matches_reference(backend, settings, graph, weights)


@pytest.mark.parametrize("model", [name for name in get_model_names() if name not in TRANSLATIONAL_MODELS])
@pytest.mark.parametrize("shared_negatives", [True, False])
def test_non_translational_gradients_equal_autograd(random_graph, random_model, device, model, shared_negatives):
    graph = random_graph(12, 2, 50)
    overrides = EXACT_SETTINGS | {"learning_rate": 0.05, "n3": 0.5, "shared_negatives": shared_negatives}
    settings, weights = random_model(graph, model=model, **overrides)
    assert_epoch_matches_reference(device, settings, graph, weights)


@pytest.mark.parametrize("model", TRANSLATIONAL_MODELS)
@pytest.mark.parametrize("update_rule", UPDATE_RULES, ids=str)
def test_adagrad_and_constraints_equal_their_dense_forms(random_model, backend, model, update_rule):
    # No entity repeats within a batch here: the kernels apply repeats sequentially, where a dense step sums them.
    graph = TripleIndex(np.array([(2 * i, i % 2, 2 * i + 1) for i in range(24)]), 20_000, 2)
    settings, weights = random_model(graph, model=model, reciprocal=False, **EXACT_SETTINGS | update_rule)
    if settings.constraints and model == "transh":
        normals = weights["projections"]
        weights["relations"] -= (weights["relations"] * normals).sum(1, keepdims=True) * normals
    assert_epoch_matches_reference(backend, settings, graph, weights)


@pytest.mark.parametrize("model", ["transe", "transr"])
def test_partitioned_training_equals_sequential_buckets(random_graph, random_model, monkeypatch, model):
    monkeypatch.setattr(f"{TRAINER_MODULE}.compute_worker_count", lambda *_: 3)
    graph = random_graph(24, 2, 120)
    settings, weights = random_model(graph, model=model, norm=2, **EXACT_SETTINGS)
    assert_epoch_matches_reference("numba", settings, graph, weights, num_workers=3)


@pytest.mark.parametrize("model", TRANSLATIONAL_MODELS)
@pytest.mark.parametrize("update_rule", UPDATE_RULES, ids=str)
def test_synchronous_steps_of_one_batch_equal_sequential_training(
    random_graph, random_model, monkeypatch, model, update_rule
):
    graph = random_graph(70, 2, 120)
    settings, weights = random_model(graph, model=model, norm=2, **EXACT_SETTINGS | update_rule)
    expected, expected_loss = train_epoch("numba", settings, graph, weights)
    monkeypatch.setattr(f"{TRAINER_MODULE}._compute_batches_per_step", lambda *_: 1)
    actual, loss = train_epoch("numba", settings, graph, weights)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    for name in weights:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-6)


@pytest.mark.parametrize("model", ["transe", "transr"])
def test_synchronous_steps_sum_entity_gradients_and_average_relation_gradients(
    random_graph, random_model, monkeypatch, model
):
    batches_per_step = 5
    monkeypatch.setattr(f"{TRAINER_MODULE}._compute_batches_per_step", lambda *_: batches_per_step)
    graph = random_graph(70, 2, 100)
    settings, initial = random_model(graph, model=model, norm=2, threads=3, **EXACT_SETTINGS)
    actual, _ = train_epoch("numba", settings, graph, initial)

    expected = initial
    ((batches,),) = BatchSampler(graph, settings).iter_rounds(epoch=1)
    batch_indices = range(len(batches.spans))
    for start in batch_indices[::batches_per_step]:
        step_indices = batch_indices[start : start + batches_per_step]
        results = [train_reference(settings, graph, expected, batches, [index])[0] for index in step_indices]
        expected = combine_updates(expected, results, summed_tables={"entities"})
    assert_same_updates(initial, actual, expected)


@pytest.mark.skipif(LANES == 8, reason="the other tests already run with eight lanes")
def test_gradients_equal_autograd_without_avx512():
    selection = "test_translational_gradients_equal_autograd and numba and transr"
    environment = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", __file__, "-n0", "-k", selection], env=environment, capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode()


def test_gradient_sampling_preserves_the_mean_gradient_and_loss(random_graph, random_model):
    graph = random_graph(40, 1, 300)
    settings, initial = random_model(graph, **EXACT_SETTINGS | {"learning_rate": 1e-5, "negatives": 64, "margin": 6})

    def compute_mean_update_and_loss(threshold):
        updates = []
        losses = []
        for seed in range(600):
            seeded_settings = settings.model_copy(update={"seed": seed, "negligible_push": threshold})
            weights, loss = train_epoch("numba", seeded_settings, graph, initial)
            updates.append(weights["entities"] - initial["entities"])
            losses.append(loss)
        return np.mean(updates, axis=0), np.mean(losses)

    exact_update, exact_loss = compute_mean_update_and_loss(0)
    sampled_update, sampled_loss = compute_mean_update_and_loss(0.05)
    assert 0 < np.linalg.norm(sampled_update - exact_update) < 0.05 * np.linalg.norm(exact_update)
    assert sampled_loss == pytest.approx(exact_loss, rel=0.02)


@pytest.mark.parametrize("max_floats", [1, 50, 300])
def test_cdist_is_split_into_calls_of_bounded_size(monkeypatch, max_floats):
    generator = torch.Generator().manual_seed(0)
    queries = torch.randn(3, 5, 4, generator=generator, requires_grad=True)
    candidates = torch.randn(3, 6, 4, generator=generator)
    cdist = torch.cdist
    call_sizes = []

    def record_cdist(left, right, p):
        call_sizes.append(left.numel() * right.shape[1])
        return cdist(left, right, p)

    monkeypatch.setattr(torch, "cdist", record_cdist)
    monkeypatch.setattr("embeddings.backends.torch_backend.tables._MAX_CDIST_FLOATS", max_floats)
    assert torch.equal(compute_distances(queries, candidates, 1), cdist(queries, candidates, 1))
    assert max(call_sizes) <= max(max_floats, 6 * 4)
