import re

import pytest
import torch

from embeddings.capacity import GraphSize, estimate_gpu_bytes, validate_disk_space, validate_gpu_memory
from embeddings.presets import resolve_settings
from embeddings.training import TrainingState, train_embeddings
from embeddings.utils.errors import InputError

FB2M = GraphSize(num_entities=2_000_000, num_relations=6_700, num_triples=14_000_000)


def build_settings(graph_size, **overrides):
    return resolve_settings(
        graph_size.num_triples, graph_size.num_relations, "default", overrides, graph_size.num_entities
    )


@pytest.mark.parametrize("validate", [validate_gpu_memory, validate_disk_space])
@pytest.mark.parametrize("model", ["transe", "transr", "complex"])
@pytest.mark.parametrize("triton_flag", ["0", "1"])
def test_capacity_error_gives_the_largest_dim_that_fits(validate, model, triton_flag, monkeypatch):
    monkeypatch.setenv("KG_PIPELINE_TRITON", triton_flag)
    with pytest.raises(InputError, match=r"5\.00 GB is free") as error:
        validate(build_settings(FB2M, model=model, dim=1000), FB2M, 5 * 10**9)
    max_dim = int(re.search(r"dim to at most (\d+)", str(error.value))[1])
    validate(build_settings(FB2M, model=model, dim=max_dim), FB2M, 5 * 10**9)
    with pytest.raises(InputError):
        validate(build_settings(FB2M, model=model, dim=max_dim + 1), FB2M, 5 * 10**9)


def test_gpu_estimate_counts_entity_copies_only_for_triton(monkeypatch):
    settings = build_settings(FB2M, model="transh")  # 2 GB of weights
    monkeypatch.delenv("KG_PIPELINE_TRITON", raising=False)
    validate_gpu_memory(settings, FB2M, 4 * 10**9)
    monkeypatch.setenv("KG_PIPELINE_TRITON", "1")
    with pytest.raises(InputError, match="memory on"):
        validate_gpu_memory(settings, FB2M, 6 * 10**9)


def test_disk_estimate_counts_one_checkpoint_for_one_epoch():
    weight_bytes = 4 * 250 * (2_000_000 + 2 * 6_700)
    validate_disk_space(build_settings(FB2M, epochs=1), FB2M, weight_bytes)
    with pytest.raises(InputError, match="dim to at most 83,"):
        validate_disk_space(build_settings(FB2M), FB2M, weight_bytes)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("model", ["transe", "transh", "transr", "complex"])
def test_gpu_estimate_bounds_peak_memory_within_a_factor_of_two(random_graph, model):
    graph_size = GraphSize(num_entities=400_000, num_relations=20, num_triples=1_000_000)
    graph = random_graph(*graph_size)
    settings = build_settings(graph_size, model=model, device="cuda", epochs=1, pretrain_epochs=0)
    torch.cuda.reset_peak_memory_stats()
    baseline_bytes = torch.cuda.memory_allocated()
    list(train_embeddings(settings, graph, graph.triples[:50], TrainingState()))
    peak_bytes = torch.cuda.max_memory_allocated() - baseline_bytes
    assert peak_bytes <= estimate_gpu_bytes(settings, graph_size) <= 2 * peak_bytes
