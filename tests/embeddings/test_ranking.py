import hypothesis
import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from pykeen.evaluation import RankBasedEvaluator

from embeddings import ranking
from embeddings.backends.registry import build_ranker
from embeddings.backends.torch_backend.ranker import TorchRanker
from embeddings.interactions import get_model_names
from embeddings.model_conversion import build_model
from embeddings.pykeen_adapters.evaluator import FusedEvaluator
from embeddings.settings import ModelSettings
from embeddings.triple_index import TripleIndex
from embeddings.utils.errors import DivergenceError

TRANSE_1D = ModelSettings(model="transe", dim=1)
MODEL_OVERRIDES = [{"model": model} for model in get_model_names()]


def build_1d_weights(positions, translation):
    return {"entities": np.array(positions, np.float32)[:, None], "relations": np.array([[translation]], np.float32)}


def compute_realistic_rank(true_distance, candidate_distances):
    return 1 + sum((distance < true_distance) + (distance == true_distance) / 2 for distance in candidate_distances)


@pytest.fixture(params=["selected", "torch"])
def compute_ranks(request, device):
    def compute_backend_ranks(settings, weights, triples, filter_triples):
        if request.param == "torch":
            ranker = TorchRanker(build_model(settings, weights, device), thread_count=2)
        else:
            ranker = build_ranker(settings, weights, device, thread_count=2)
        filter_index = TripleIndex(np.array(filter_triples), len(weights["entities"]), len(weights["relations"]))
        return ranking.compute_filtered_ranks(ranker, np.array(triples), filter_index)

    return compute_backend_ranks


def test_filtered_ranks_exclude_other_true_targets(compute_ranks):
    weights = build_1d_weights([0, 10, 11], translation=10)  # as tails of entity 0: 1 > 2 > 0
    test_triples = [(0, 0, 2)]
    assert compute_ranks(TRANSE_1D, weights, test_triples, filter_triples=[])[0, 1] == 2
    assert compute_ranks(TRANSE_1D, weights, test_triples, filter_triples=[(0, 0, 1), *test_triples])[0, 1] == 1


@pytest.mark.parametrize("model", get_model_names())
@pytest.mark.parametrize(("num_entities", "expected"), [(5, 3), (131, 66)])
def test_tied_scores_get_the_realistic_rank(compute_ranks, random_graph, random_model, model, num_entities, expected):
    settings, weights = random_model(random_graph(num_entities, 1, 1), model=model)
    weights["entities"][:] = weights["entities"][0]
    assert compute_ranks(settings, weights, [(0, 0, 1)], filter_triples=[(0, 0, 1)]).tolist() == [[expected, expected]]


@pytest.mark.parametrize("model", ["transe", "distmult"])
def test_evaluator_rejects_nan_scores(random_graph, random_model, model, device):
    settings, weights = random_model(random_graph(5, 1, 3), model=model)
    weights["entities"][4] = np.nan
    with pytest.raises(DivergenceError, match=r"(?i)\bNaN\b"):
        FusedEvaluator(filtered=False).evaluate(build_model(settings, weights, device), torch.tensor([[0, 0, 1]]))


@hypothesis.settings(max_examples=40)
@hypothesis.given(st.lists(st.integers(-4, 4), min_size=2, max_size=150), st.integers(0, 1000))
def test_filtered_ranks_equal_a_direct_count_with_many_ties(random_graph, positions, seed):
    graph = random_graph(len(positions), 1, 3 * len(positions), seed)
    ranker = build_ranker(TRANSE_1D, build_1d_weights(positions, translation=1), "cpu", thread_count=3)
    test_triples = graph.triples[:9]
    ranks = ranking.compute_filtered_ranks(ranker, test_triples, graph)
    true_triples = set(map(tuple, graph.triples))
    distances = np.abs(np.subtract.outer(positions, positions) + 1)  # by head and tail
    entities = range(len(positions))
    for (head, _, tail), (head_rank, tail_rank) in zip(test_triples, ranks, strict=True):
        head_distances = [distances[entity, tail] for entity in entities if (entity, 0, tail) not in true_triples]
        tail_distances = [distances[head, entity] for entity in entities if (head, 0, entity) not in true_triples]
        assert head_rank == compute_realistic_rank(distances[head, tail], head_distances)
        assert tail_rank == compute_realistic_rank(distances[head, tail], tail_distances)


@pytest.mark.parametrize("overrides", [*MODEL_OVERRIDES, {"norm": 2, "reciprocal": False}], ids=str)
def test_rank_metrics_equal_pykeen_evaluator(random_graph, random_model, overrides, device):
    graph = random_graph(150, 4, 3000)
    settings, weights = random_model(graph, **overrides)
    model = build_model(settings, weights, device)
    test_triples = ranking.sample_triples(graph.triples, 120, seed=0)
    options = {"additional_filter_triples": torch.tensor(graph.triples).long(), "batch_size": 64, "use_tqdm": False}
    expected = RankBasedEvaluator().evaluate(model, torch.tensor(test_triples).long(), **options)
    actual = FusedEvaluator().evaluate(model, torch.tensor(test_triples).long(), **options)
    assert actual.to_flat_dict() == pytest.approx(expected.to_flat_dict(), rel=1e-4, abs=1e-4)

    ranks = ranking.compute_filtered_ranks(build_ranker(settings, weights, device, thread_count=2), test_triples, graph)
    for side, side_ranks in (("both", ranks), ("head", ranks[:, 0]), ("tail", ranks[:, 1])):
        for name, value in ranking.compute_rank_metrics(side_ranks).items():
            assert value == pytest.approx(expected.get_metric(f"{side}.realistic.{name}"), rel=1e-5)


def test_confidence_intervals_have_95_percent_coverage():
    rng = np.random.default_rng(0)
    population = np.ceil(rng.pareto(0.6, (1000, 1)) + rng.pareto(2, (1000, 2)))  # a triple's two ranks are correlated
    population_mrr = ranking.compute_rank_metrics(population)["mrr"]
    is_covered = []
    for seed in range(1000):
        sample = ranking.sample_triples(population, 400, seed)
        lower, upper = ranking.compute_confidence_intervals(sample, len(population))["mrr"]
        is_covered.append(lower <= population_mrr <= upper)
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.02)


def test_estimate_max_eval_triples_accounts_for_projections(random_graph):
    triples = random_graph(1000, 500, 5000).triples
    transe = ModelSettings(model="transe", dim=100)
    transr = ModelSettings(model="transr", dim=100)
    assert ranking.estimate_max_eval_triples(transe, 1000, triples, budget=1e12) == len(triples)
    assert ranking.estimate_max_eval_triples(transe, 1000, triples, budget=6.001e8) == 3000
    assert ranking.estimate_max_eval_triples(transr, 1000, triples, budget=6.001e8) == 200
