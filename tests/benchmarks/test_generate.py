"""The synthetic FB2M-shaped graph of the benchmarks."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from kg_pipeline.kb import load


@pytest.fixture(scope="module")
def generator():
    """The global names of benchmarks/generate.py."""
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "generate.py"))


def test_generated_graph_has_exact_counts_in_both_formats(generator, tmp_path):
    triples = generator["generate_triples"](scale=0.002, seed=3)
    assert triples.equals(generator["generate_triples"](scale=0.002, seed=3))
    generator["write_triples"](triples, tmp_path / "grouped.txt")
    generator["write_triples"](triples, tmp_path / "flat.tsv", grouped=False)
    kb = load(tmp_path / "grouped.txt")
    assert (kb.num_entities, kb.num_relations, len(kb.triples), kb.duplicate_count) == (3_926, 300, 28_348, 0)
    assert load(tmp_path / "flat.tsv").fingerprint == kb.fingerprint


def test_generated_held_out_triples_are_predictable(generator):
    """Ranking tails by the heads that a short random walk reaches beats ranking them by popularity."""
    kb = load(generator["generate_triples"](scale=0.02)).split(0)
    heads, relations, tails = kb.train.T
    sources = np.concatenate([heads, tails])
    targets = np.concatenate([tails, heads])
    degrees = np.bincount(sources)
    walk_hits = 0
    popularity_hits = 0
    for head, relation, tail in kb.test[::25]:
        proximity = (np.arange(kb.num_entities) == head) * 1.0
        for _ in range(4):
            proximity += np.bincount(targets, (proximity / degrees)[sources])
        has_relation = relations == relation
        tail_scores = np.bincount(tails[has_relation], (proximity / degrees)[heads[has_relation]])
        walk_hits += tail in np.argsort(-tail_scores)[:10]
        popularity_hits += tail in np.argsort(-np.bincount(tails[has_relation]))[:10]
    assert walk_hits > 1.5 * popularity_hits
