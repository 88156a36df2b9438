from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import kg_pipeline as kg
from kg_pipeline.ablation.jobs.inputs import subsample_triples


def get_labeled_triples(kb, split):
    entity_ids = kb.entities["id"]
    relation_ids = kb.relations["id"]
    triples = getattr(kb, split).tolist()
    return {(entity_ids[head], relation_ids[relation], entity_ids[tail]) for head, relation, tail in triples}


@given(st.floats(0.01, 0.99))
def test_subsample_triples_keeps_fraction_of_each_split_with_its_labels(fraction):
    triples = [(f"e{head}", f"r{head * tail % 7}", f"e{tail}") for tail, head in combinations(range(20), 2)]
    full_kb = kg.load(triples).split()
    sampled_kb = subsample_triples(full_kb, fraction)
    for split in ("train", "valid", "test"):
        assert get_labeled_triples(sampled_kb, split) <= get_labeled_triples(full_kb, split)
        assert len(getattr(sampled_kb, split)) == round(fraction * len(getattr(full_kb, split)))
    assert len(np.unique(sampled_kb.triples[:, [0, 2]])) == sampled_kb.num_entities
