import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from embeddings.kernels.sampling import fill_batches
from embeddings.presets import resolve_settings
from embeddings.sampling import BatchSampler
from embeddings.triple_index import TripleIndex


def sample_epoch(graph, num_workers=1, **overrides):
    settings = resolve_settings(1, 300, "default", overrides)
    return BatchSampler(graph, settings, num_workers).iter_rounds(epoch=1)


@given(st.integers(1, 5), st.integers(1, 40), st.integers(0, 1000))
def test_epoch_visits_each_triple_once_and_workers_share_no_entity(random_graph, num_workers, batch_size, seed):
    graph = random_graph(40, 3, 300, seed)
    visited_triples = []
    for buckets in sample_epoch(graph, num_workers, batch_size=batch_size, seed=seed):
        assert sorted(np.concatenate([batches.entities for batches in buckets])) == list(range(40))
        for batches in buckets:
            for directed_relation, start, stop in batches.spans:
                assert 0 < stop - start <= batch_size
                assert np.isin(batches.pairs[start:stop], batches.entities).all()
                visited_triples += [(head, directed_relation // 2, tail) for head, tail in batches.pairs[start:stop]]
    assert sorted(visited_triples) == sorted(map(tuple, graph.triples))


@pytest.mark.parametrize(("bernoulli", "expected"), [(True, 0.9), (False, 0.5)])
def test_bernoulli_sampling_mostly_corrupts_the_head_of_a_one_to_many_relation(bernoulli, expected):
    graph = TripleIndex(np.array([(i // 9, 0, 1000 + i) for i in range(9000)]), 10_000, 1)
    ((batches,),) = sample_epoch(graph, bernoulli=bernoulli)
    inverse_count = sum(stop - start for directed_relation, start, stop in batches.spans if directed_relation == 1)
    assert inverse_count / 9000 == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize("num_triples", [200, 9000])  # short and long neighbor lists are searched differently
def test_fill_batches_samples_uniform_negatives_and_flags_true_triples(random_graph, is_shared, num_triples):
    graph = random_graph(70, 2, num_triples)
    num_batches = 40
    batch_size = 4
    num_negatives = 150
    ((batches,),) = sample_epoch(graph, batch_size=batch_size)
    sources, targets = np.zeros((2, num_batches, batch_size), np.int32)
    negatives = np.zeros((num_batches, num_negatives if is_shared else batch_size * num_negatives), np.int32)
    is_known = np.zeros((num_batches, batch_size, num_negatives), bool)
    fill_batches(batches, np.arange(num_batches), graph.adjacency, sources, targets, negatives, is_known)

    true_triples = set(map(tuple, graph.triples))
    for batch, (directed_relation, start, stop) in enumerate(batches.spans[:num_batches]):
        relation, is_inverse = divmod(directed_relation, 2)
        for i, j in itertools.product(range(stop - start), range(num_negatives)):
            source = sources[batch, i]
            negative = negatives[batch, j if is_shared else i * num_negatives + j]
            triple = (negative, relation, source) if is_inverse else (source, relation, negative)
            assert is_known[batch, i, j] == (triple in true_triples)
    assert np.bincount(negatives.ravel(), minlength=70) == pytest.approx(negatives.size / 70, rel=0.45)
