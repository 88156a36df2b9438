import numpy as np
import pytest
import torch

from embeddings.presets import resolve_settings
from embeddings.triple_index import TripleIndex
from embeddings.weights import initialize_weights


@pytest.fixture(scope="session")
def triton_device():
    """The GPU if there is one, or else the CPU, where Triton's interpreter runs the same kernels."""
    pytest.importorskip("triton")
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(
    params=["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
def device(request):
    return request.param


@pytest.fixture(scope="session")
def random_graph():
    """A factory of graphs with uniformly random triples."""

    def build_graph(num_entities, num_relations, num_triples, seed=0):
        bounds = [num_entities, num_relations, num_entities]
        triples = np.random.default_rng(seed).integers(bounds, size=(num_triples, 3))
        return TripleIndex(triples, num_entities, num_relations)

    return build_graph


@pytest.fixture(scope="session")
def random_model():
    """A factory of settings and weights. Projections get noise, as the identity would hide a transposition."""

    def build_settings_and_weights(graph, **overrides):
        overrides = {"dim": 19, "threads": 2} | overrides
        settings = resolve_settings(len(graph.triples), graph.num_relations, "default", overrides)
        weights = initialize_weights(settings, graph.num_entities, graph.num_relations, pretrained={})
        if settings.interaction.has_projection and not settings.interaction.constraints.unit_projections:
            weights["projections"] += np.random.default_rng(0).normal(0, 0.1, weights["projections"].shape)
        return settings, weights

    return build_settings_and_weights


@pytest.fixture(scope="session")
def grid_dataset():
    """A learnable graph and its validation triples. Clusters of entities lie on a grid, and a relation is an offset."""
    grid_shape = (6, 6, 7)
    cluster_size = 10
    num_entities = np.prod(grid_shape) * cluster_size
    num_samples = 130_000
    num_valid = 300
    offsets = np.array([(1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (0, -1, 1), (-1, 0, 2)])

    rng = np.random.default_rng(0)
    heads = rng.integers(num_entities, size=num_samples)
    relations = rng.integers(len(offsets), size=num_samples)
    tail_positions = np.column_stack(np.unravel_index(heads // cluster_size, grid_shape)) + offsets[relations]
    tail_clusters = np.ravel_multi_index(tail_positions.T, grid_shape, mode="clip")
    tails = tail_clusters * cluster_size + rng.integers(cluster_size, size=num_samples)
    is_on_grid = ((tail_positions >= 0) & (tail_positions < grid_shape)).all(axis=1)
    triples = rng.permutation(np.unique(np.column_stack([heads, relations, tails])[is_on_grid], axis=0))
    return TripleIndex(triples[num_valid:], num_entities, len(offsets)), triples[:num_valid]
