"""The Triton kernels against plain torch and direct counts: on the GPU if there is one, or else interpreted."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

pytest.importorskip("triton")

from embeddings import ranking
from embeddings.backends.registry import build_ranker, build_trainer
from embeddings.backends.torch_backend.autograd_trainer import PADDING_ID
from embeddings.backends.torch_backend.ranker import TorchRanker
from embeddings.backends.torch_backend.trainer import TorchTrainer
from embeddings.backends.triton_backend.distances import compute_distances
from embeddings.backends.triton_backend.optimizer import update_rows
from embeddings.backends.triton_backend.ranker import TritonRanker
from embeddings.backends.triton_backend.sampler import DeviceSampler
from embeddings.backends.triton_backend.trainer import TritonTrainer
from embeddings.interactions import get_model_names
from embeddings.model_conversion import build_model
from embeddings.presets import resolve_settings
from embeddings.settings import ModelSettings
from embeddings.triple_index import TripleIndex, to_directed_triples
from embeddings.utils.errors import DivergenceError
from embeddings.weights import initialize_optimizer_state

MODEL_OVERRIDES = [{"model": model} for model in get_model_names()]
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def sample_epoch(graph, device, batches_per_step, epoch=1, **overrides):
    settings = resolve_settings(1, 300, "default", overrides)
    sampler = DeviceSampler(graph, settings, batches_per_step, torch.device(device))
    return [(is_inverse, sampler.gather_batches()) for is_inverse, _ in sampler.iter_steps(epoch)]


def to_triple(source, directed_relation, target):
    triple = (int(source), int(directed_relation) // 2, int(target))
    return triple[::-1] if directed_relation % 2 else triple


@pytest.mark.parametrize(
    ("query_shape", "candidate_shape"),
    [((2, 17, 24), (2, 130, 24)), ((1, 67, 5), (1, 3, 5)), ((1, 3, 260), (1, 9, 260)), ((2, 3, 19), (2, 3, 4, 19))],
)
def test_l1_distances_and_gradients_equal_float64(triton_device, query_shape, candidate_shape):
    generator = torch.Generator().manual_seed(0)
    queries = torch.randn(query_shape, generator=generator).to(triton_device).requires_grad_()
    candidates = torch.randn(candidate_shape, generator=generator).to(triton_device).requires_grad_()
    actual = compute_distances(queries, candidates, p=1)
    broadcast_candidates = candidates if candidates.dim() == 4 else candidates[:, None]
    expected = (queries[:, :, None].double() - broadcast_candidates).abs().sum(-1).float()
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=0)

    weights = torch.randn(actual.shape, generator=generator).to(triton_device)
    actual_gradients = torch.autograd.grad(actual, [queries, candidates], weights)
    expected_gradients = torch.autograd.grad(expected, [queries, candidates], weights)
    torch.testing.assert_close(actual_gradients, expected_gradients, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("use_adagrad", "average"), [(True, False), (False, True)])
@pytest.mark.parametrize("row_shape", [(600,), (3, 5)])
def test_update_rows_equals_a_dense_step(triton_device, row_shape, use_adagrad, average):
    generator = torch.Generator().manual_seed(0)
    table = torch.randn(7, *row_shape, generator=generator)
    accumulators = torch.rand(table.shape[:-1], generator=generator)
    ids = torch.tensor([5, 0, PADDING_ID, *[2] * 11, 5, PADDING_ID, 0, 6, 0], dtype=torch.int32)
    gradients = torch.randn(len(ids), *row_shape, generator=generator)

    expected_table = table.clone()
    expected_accumulators = accumulators.clone()
    for row in (0, 2, 5, 6):
        gradient = gradients[ids == row].mean(0) if average else gradients[ids == row].sum(0)
        if use_adagrad:
            expected_accumulators[row] += gradient.square().mean(-1)
            gradient /= expected_accumulators[row].sqrt()[..., None]
        expected_table[row] -= 0.1 * 2 * gradient

    table = table.to(triton_device)
    accumulators = accumulators.to(triton_device)
    parts = gradients.to(triton_device).flatten(1).split([1, 8, len(ids) - 9])
    rate = torch.tensor(0.1, device=triton_device)
    update_rows(
        table.flatten(1), accumulators, ids.to(triton_device), parts, rate, 2, use_adagrad=use_adagrad, average=average
    )
    torch.testing.assert_close(table.cpu(), expected_table)
    torch.testing.assert_close(accumulators.cpu(), expected_accumulators)


@pytest.mark.parametrize("shared_negatives", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_sampler_visits_each_triple_once_and_marks_exactly_the_known_negatives(
    random_graph, triton_device, seed, shared_negatives
):
    graph = random_graph(30, 3, 100 * 3**seed, seed)
    true_triples = set(map(tuple, graph.triples.tolist()))
    options = {"batch_size": 17, "negatives": 7, "shared_negatives": shared_negatives, "seed": seed}
    visited = []
    drawn_negatives = set()
    for is_inverse, batches in sample_epoch(graph, triton_device, batches_per_step=4, **options):
        relations, sources, targets, negatives, is_known = (tensor.cpu().numpy() for tensor in batches)
        is_present = sources != PADDING_ID
        assert np.array_equal(relations != PADDING_ID, is_present.any(axis=1))
        assert np.array_equal(targets != PADDING_ID, is_present)
        assert np.array_equal(
            (negatives != PADDING_ID).any(axis=-1), is_present[:, 0] if shared_negatives else is_present
        )
        for batch, row in np.argwhere(is_present):
            assert relations[batch] % 2 == is_inverse
            query = (sources[batch, row], relations[batch])
            visited.append(to_triple(*query, targets[batch, row]))
            row_negatives = negatives[batch] if shared_negatives else negatives[batch, row]
            expected_is_known = [to_triple(*query, negative) in true_triples for negative in row_negatives]
            assert is_known[batch, row].tolist() == expected_is_known
            drawn_negatives.update(row_negatives.tolist())
    assert sorted(visited) == sorted(true_triples)
    assert len(drawn_negatives) > 20
    assert drawn_negatives <= set(range(30))


@pytest.mark.parametrize(("bernoulli", "expected"), [(True, 0.9), (False, 0.5)])
def test_sampler_follows_the_bernoulli_probabilities(triton_device, bernoulli, expected):
    graph = TripleIndex(np.array([(index // 9, 0, 1000 + index) for index in range(9000)]), 10_000, 1)
    steps = sample_epoch(graph, triton_device, batches_per_step=20, bernoulli=bernoulli, negatives=1)
    inverse_count = sum(int((batches.sources != PADDING_ID).sum()) for is_inverse, batches in steps if is_inverse)
    assert inverse_count / 9000 == pytest.approx(expected, abs=0.02)


def test_sampler_draws_depend_only_on_seed_and_epoch(random_graph, triton_device):
    graph = random_graph(30, 2, 60)

    def get_draws(seed, epoch):
        steps = sample_epoch(graph, triton_device, 2, epoch, seed=seed, negatives=3)
        return [batches.concatenate_entity_ids().tolist() for _, batches in steps]

    assert get_draws(seed=0, epoch=1) == get_draws(seed=0, epoch=1)
    assert get_draws(seed=0, epoch=1) != get_draws(seed=0, epoch=2)
    assert get_draws(seed=0, epoch=1) != get_draws(seed=1, epoch=1)


@pytest.mark.parametrize(
    "overrides",
    [
        *MODEL_OVERRIDES,
        {"model": "transh", "reciprocal": False, "constraints": True, "shared_negatives": False, "loss": "margin"},
        {"model": "transr", "reciprocal": False, "constraints": True, "optimizer": "sgd", "norm": 2},
    ],
    ids=str,
)
def test_triton_trainer_equals_the_torch_trainer_on_the_same_batches(
    random_graph, random_model, triton_device, monkeypatch, overrides
):
    monkeypatch.setattr("embeddings.backends.torch_backend.step_size._MIN_STEPS_PER_EPOCH", 1)
    graph = random_graph(9, 2, 13)
    settings, initial_weights = random_model(graph, **{"dim": 4, "negatives": 2, "batch_size": 3} | overrides)

    def create_trainer(trainer_class, device):
        weights = copy.deepcopy(initial_weights)
        model = build_model(settings, weights, device)
        return trainer_class(model, settings, graph, weights, initialize_optimizer_state(weights)), weights

    trainer, actual = create_trainer(TritonTrainer, triton_device)
    progress = []
    actual_loss = trainer.train_epoch(1, settings.learning_rate, progress.append)
    trainer.sync_to_host()
    assert sum(progress) == len(graph.triples)

    reference, expected = create_trainer(TorchTrainer, "cpu")
    reference._learning_rate = settings.learning_rate
    sampler = DeviceSampler(graph, settings, len(graph.triples) // 3, torch.device(triton_device))
    expected_loss = 0
    for is_inverse, _ in sampler.iter_steps(1):
        batches = sampler.gather_batches()
        batches = batches._make(tensor.cpu() for tensor in batches)
        expected_loss += reference._apply_gradients(batches, is_inverse).item()
        reference._apply_constraints(batches)
    assert actual_loss == pytest.approx(expected_loss / len(graph.triples), rel=1e-4)
    for name, initial_table in initial_weights.items():
        change = expected[name] - initial_table
        assert np.abs(change).max() > 1e-5
        np.testing.assert_allclose(actual[name] - initial_table, change, atol=2e-3 * np.abs(change).max())


@pytest.mark.parametrize("overrides", [*MODEL_OVERRIDES, {"norm": 2, "reciprocal": False}], ids=str)
def test_triton_ranks_equal_float64_ranks_with_ties(random_graph, random_model, triton_device, overrides):
    graph = random_graph(140, 2, 900)
    settings, weights = random_model(graph, dim=5, **overrides)
    weights["entities"][70:] = weights["entities"][:70]
    triples = ranking.sample_triples(graph.triples, 4, seed=0)
    queries = np.concatenate([to_directed_triples(triples, inverse=False), to_directed_triples(triples, inverse=True)])
    actual = ranking.compute_rank_counts(TritonRanker(build_model(settings, weights, triton_device)), queries, graph)
    expected = ranking.compute_rank_counts(TorchRanker(build_model(settings, weights), thread_count=1), queries, graph)
    assert (expected[:, 1] > expected[:, 0]).any()
    assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize(("seed", "known_count"), [(0, 0), (1, 40), (2, 3000)])
def test_triton_rank_counts_equal_a_direct_count(triton_device, seed, known_count):
    rng = np.random.default_rng(seed)
    positions = rng.integers(-4, 5, size=300)
    filter_index = TripleIndex(rng.integers([3, 1, 300], size=(known_count, 3)), 300, 1)  # three hubs
    queries = rng.integers([4, 1, 300], size=(70, 3)).astype(np.int32)
    weights = {"entities": positions[:, None].astype(np.float32), "relations": np.ones((1, 1), np.float32)}
    ranker = TritonRanker(build_model(ModelSettings(model="transe", dim=1), weights, triton_device))
    for (source, _, target), counts in zip(
        queries, ranking.compute_rank_counts(ranker, queries, filter_index), strict=True
    ):
        distances = np.abs(positions[source] + 1 - positions)
        candidate_distances = np.delete(
            distances, [target, *filter_index.triples[filter_index.triples[:, 0] == source, 2]]
        )
        assert counts.tolist() == [
            sum(candidate_distances < distances[target]),
            sum(candidate_distances <= distances[target]),
            len(candidate_distances),
        ]


@pytest.mark.parametrize("table", ["entities", "relations"])
def test_triton_ranker_rejects_nan(random_graph, random_model, triton_device, table):
    graph = random_graph(5, 1, 3)
    settings, weights = random_model(graph, dim=2)
    weights[table][-1] = np.nan
    with pytest.raises(DivergenceError, match="NaN"):
        ranking.compute_filtered_ranks(
            TritonRanker(build_model(settings, weights, triton_device)), np.array([[0, 0, 1]]), graph
        )


@requires_gpu
def test_registry_selects_the_triton_backend_on_a_gpu(random_graph, random_model):
    graph = random_graph(9, 2, 13)
    settings, weights = random_model(graph, device="cuda")
    assert type(build_trainer(settings, graph, weights, initialize_optimizer_state(weights))) is TritonTrainer
    assert type(build_ranker(settings, weights, "cuda", thread_count=1)) is TritonRanker


def test_every_kernel_compiles_for_sm_80_and_sm_90():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_triton_kernels.py")
    result = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
