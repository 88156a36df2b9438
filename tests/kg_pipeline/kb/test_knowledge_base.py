import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embeddings.utils.errors import InputError
from kg_pipeline.kb import load
from kg_pipeline.kb.canonical_order import sort_triples
from kg_pipeline.kb.store import get_relation_triples, get_relation_triples_all_splits

entity_labels = st.sampled_from(["a", "B", "é", "北", "10", "9", "a b", "z"])
triple_lists = st.lists(st.tuples(entity_labels, st.sampled_from("rqp"), entity_labels), min_size=1, max_size=40)


def build_ring(num_entities):
    return [
        (index, f"r{offset}", (index + offset) % num_entities) for index in range(num_entities) for offset in (1, 2, 3)
    ]


def collect_entities(triples):
    return {head for head, _, _ in triples} | {tail for _, _, tail in triples}


def assert_canonical_order(triples):
    sort_keys = triples[:, [1, 0, 2]].tolist()
    assert sort_keys == sorted(sort_keys)


@settings(max_examples=40)
@given(train=triple_lists, valid=triple_lists, test=triple_lists)
def test_canonical_order_matches_python_sets(tmp_path_factory, get_labeled_triples, train, valid, test):
    directory = tmp_path_factory.mktemp("splits")
    for split, triples in {"train": train, "valid": valid, "test": test}.items():
        text = "\n".join(map("\t".join, [("head", "relation", "tail"), *triples]))
        (directory / split).write_text(text, encoding="utf-8")
    kb = load(directory)

    expected = {"train": {*train}, "valid": {*valid} - {*train}, "test": {*test} - {*train, *valid}}
    for split, triples in expected.items():
        assert get_labeled_triples(kb, split) == triples
        assert_canonical_order(getattr(kb, split))
    all_triples = train + valid + test
    train_entities = collect_entities(train)
    held_out_entities = collect_entities(all_triples) - train_entities
    assert kb.entities["id"].to_list() == sorted(train_entities) + sorted(held_out_entities)
    assert kb.num_train_entities == len(train_entities)
    assert kb.num_train_relations == len({relation for _, relation, _ in train})
    assert len(kb.triples) == len({*all_triples}) == len(all_triples) - kb.duplicate_count - kb.leak_count
    assert kb.unsplit().fingerprint == load(reversed(all_triples)).fingerprint


def test_splits_are_views_of_one_read_only_array():
    kb = load("umls")
    assert (kb.triples.dtype, kb.triples.shape, kb.triples.flags.c_contiguous) == (np.int32, (6529, 3), True)
    assert all(np.shares_memory(split, kb.triples) for split in (kb.train, kb.valid, kb.test))
    with pytest.raises(ValueError, match="read-only"):
        kb.train[0, 0] = 1


def test_sort_triples_rejects_label_counts_that_overflow_int64():
    with pytest.raises(InputError, match="exceed the limit"):
        sort_triples([np.zeros((1, 3), int)], np.array([10**8]), np.array([10**3]))


def test_get_relation_triples_matches_a_mask():
    kb = load("umls")
    for relation in range(kb.num_relations + 1):
        assert np.array_equal(get_relation_triples(kb.test, relation), kb.test[kb.test[:, 1] == relation])
        assert np.array_equal(get_relation_triples_all_splits(kb, relation), kb.triples[kb.triples[:, 1] == relation])


@settings(max_examples=40)
@given(triples=triple_lists, seed=st.integers(0, 99))
def test_split_keeps_every_label_in_train(get_labeled_triples, triples, seed):
    source = load(triples)
    kb = source.split(seed)
    assert get_labeled_triples(kb) == set(triples)
    assert len(kb.triples) == len(source.triples)
    assert set(kb.train[:, ::2].flat) == set(range(kb.num_entities))
    assert set(kb.train[:, 1]) == set(range(kb.num_relations))
    for split in (kb.train, kb.valid, kb.test):
        assert_canonical_order(split)
    assert kb.unsplit().fingerprint == source.fingerprint


@pytest.mark.parametrize(("num_entities", "expected_size"), [(100, 30), (20_000, 5_000)])
def test_split_has_the_target_size_and_depends_on_the_seed(num_entities, expected_size):
    source = load(build_ring(num_entities))
    kb = source.split(1)
    assert (len(kb.valid), len(kb.test)) == (expected_size, expected_size)
    assert kb.fingerprint == source.split(1).fingerprint == kb.split(2).fingerprint != source.split(2).fingerprint


def test_split_keeps_an_existing_test_split(write_file, get_labeled_triples):
    write_file("".join(f"{head}\t{relation}\t{tail}\n" for head, relation, tail in build_ring(20)), "graph/train.txt")
    kb = load(write_file("0\tr1\tunseen\n", "graph/test.txt").parent).split(0)
    assert (len(kb.train), len(kb.valid)) == (54, 6)
    assert get_labeled_triples(kb, "test") == {("0", "r1", "unseen")}
    assert kb.stats()["unrankable"] == 1


def test_split_of_disjoint_edges_warns_and_holds_out_nothing(caplog):
    kb = load([(f"a{index}", "r", f"b{index}") for index in range(10)]).split(0)
    assert (len(kb.train), len(kb.valid), len(kb.test)) == (10, 0, 0)
    assert "Nothing can be held out: every triple has an entity or a relation that" in caplog.text


def test_fingerprint_depends_on_label_boundaries():
    assert load([("a", "r", "bc")]).fingerprint != load([("ab", "r", "c")]).fingerprint
