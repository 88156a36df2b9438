"""The automatic split and the linked share, against Python sets of unordered entity pairs."""

import json
from collections import Counter
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import kg_pipeline as kg
from kg_pipeline.ablation.config.study_config import StudyConfig
from kg_pipeline.ablation.planning.plan import StudyPlan
from kg_pipeline.cli import main
from kg_pipeline.kb.frames import build_label_frame

CASES_DIRECTORY = Path(__file__).parent / "cases"


def collect_pairs(triples):
    return {frozenset((head, tail)) for head, _, tail in triples.tolist()}


def count_linked(held_out, train):
    train_pairs = collect_pairs(train)
    return sum(frozenset((head, tail)) in train_pairs for head, _, tail in held_out.tolist())


def assert_no_shared_pair(kb):
    assert collect_pairs(kb.train).isdisjoint(collect_pairs(kb.valid) | collect_pairs(kb.test))
    assert collect_pairs(kb.valid).isdisjoint(collect_pairs(kb.test))


def assert_labels_stay_in_train(kb, source):
    assert set(kb.train[:, ::2].flat) == set(source.train[:, ::2].flat)
    assert set(kb.train[:, 1]) == set(source.train[:, 1])
    assert sorted(kb.triples.tolist()) == sorted(source.triples.tolist())


def build_random_graph(seed, num_entities, num_relations, num_draws):
    """Build random triples and self-loops, a third of them also reversed under a random relation."""
    rng = np.random.default_rng(seed)
    triples = rng.integers([num_entities, num_relations, num_entities], size=(num_draws, 3))
    reversed_triples = triples[: num_draws // 3, ::-1].copy()
    reversed_triples[:, 1] = rng.integers(num_relations, size=len(reversed_triples))
    all_triples = np.concatenate([triples, reversed_triples])
    return kg.load([(f"e{head}", f"r{relation}", f"e{tail}") for head, relation, tail in all_triples])


def hold_out_rows(kb, **strides):
    """Split by row instead of by pair, as a user might: each named split takes every `stride`-th triple."""
    row_indices = np.arange(len(kb.triples))
    is_valid = row_indices % strides.get("valid", 1) == 1
    is_test = row_indices % strides.get("test", 1) == 2
    splits = [kb.triples[~(is_valid | is_test)], kb.triples[is_valid], kb.triples[is_test]]
    return kg.KnowledgeBase.from_splits(kb.name, kb.entities, kb.relations, splits)


graphs = st.builds(build_random_graph, st.integers(0, 999), st.integers(1, 40), st.integers(1, 6), st.integers(1, 200))


@settings(max_examples=100)
@given(source=graphs, seed=st.integers(0, 99))
def test_split_puts_no_entity_pair_in_two_splits(source, seed):
    kb = source.split(seed)
    assert_no_shared_pair(kb)
    assert_labels_stay_in_train(kb, source)
    assert kb.stats()["linked"] == 0
    assert kb.is_split_of(source)
    assert kb.split(seed + 1).fingerprint == kb.fingerprint  # a study's jobs split its graph again, each with its seed


@settings(max_examples=50)
@given(unsplit_kb=graphs, existing_split=st.sampled_from(["valid", "test"]), seed=st.integers(0, 99))
def test_split_beside_an_existing_one_has_no_linked_triple(unsplit_kb, existing_split, seed):
    source = hold_out_rows(unsplit_kb, **{existing_split: 10})
    kb = source.split(seed)
    sampled_triples = kb.test if existing_split == "valid" else kb.valid
    assert np.array_equal(getattr(kb, existing_split), getattr(source, existing_split))
    assert count_linked(sampled_triples, kb.train) == 0
    assert_labels_stay_in_train(kb, source)
    assert kb.stats()["linked"] == count_linked(getattr(kb, existing_split), kb.train)
    assert kb.is_split_of(source)


@pytest.mark.parametrize("existing_split", ["valid", "test"])
def test_split_avoids_the_pairs_of_the_existing_one(existing_split):
    source = hold_out_rows(build_random_graph(0, 60, 4, 900), **{existing_split: 10})
    kb = source.split()
    assert min(kb.num_valid, kb.num_test) == len(source.train) // 10
    assert collect_pairs(kb.valid).isdisjoint(collect_pairs(kb.test))


def test_split_is_filled_even_if_the_existing_one_covers_every_pair():
    source = hold_out_rows(kg.load("nations").unsplit(), test=3)
    kb = source.split()
    assert kb.num_valid == pytest.approx(len(source.train) / 10, rel=0.1)
    assert count_linked(kb.valid, kb.train) == 0


@pytest.mark.parametrize("name", ["umls", "kinships", "nations"])
def test_split_of_a_dense_graph_has_the_target_size(name, caplog):
    source = kg.load(name).unsplit()
    for seed in range(5):
        kb = source.split(seed)
        assert [kb.num_valid, kb.num_test] == pytest.approx([len(source.train) / 10] * 2, rel=0.05)
        assert_no_shared_pair(kb)
        assert_labels_stay_in_train(kb, source)
    assert not caplog.text


@pytest.mark.parametrize(("num_entities", "expected_pairs"), [(4, 1), (5, 1), (7, 2), (30, 43)])
def test_split_of_a_complete_graph_has_the_pairs_that_fit_or_else_one(num_entities, expected_pairs):
    pairs = permutations(range(num_entities), 2)
    source = kg.load([(head, relation, tail) for (head, tail), relation in product(pairs, "pqr")])
    kb = source.split()
    assert (kb.num_valid, kb.num_test) == (6 * expected_pairs, 6 * expected_pairs)
    assert_no_shared_pair(kb)
    assert_labels_stay_in_train(kb, source)


def test_split_samples_triples_uniformly():
    cycle = [(index, "single", (index + offset) % 300) for index, offset in product(range(300), (1, 2, 3, 4))]
    parallel = [(index, f"parallel{copy}", (index + 5) % 300) for index, copy in product(range(300), range(4))]
    source = kg.load(cycle + parallel)
    counts = Counter()
    for seed in range(20):
        counts.update(source.split(seed).test[:, 1].tolist())
    assert counts[source.relation_index("single")] / counts.total() == pytest.approx(0.5, abs=0.05)


def test_split_of_a_bidirectional_star_warns_and_holds_out_nothing(caplog):
    outgoing = [("hub", "has", leaf) for leaf in range(20)]
    incoming = [(leaf, "of", "hub") for leaf in range(20)]
    kb = kg.load(outgoing + incoming).split()
    assert (kb.num_valid, kb.num_test) == (0, 0)
    assert "all the triples between two entities are held out together" in caplog.text


def test_split_divides_few_removable_pairs_and_warns(caplog):
    star = [("hub", "has", leaf) for leaf in range(100)]
    kb = kg.load(star + [(leaf, "has", leaf) for leaf in range(5)]).split()
    assert (kb.num_valid, kb.num_test) == (2, 3)
    assert "Only 5 of 20 triples can be held out" in caplog.text


@pytest.mark.parametrize("keep_facts", [1, 0.5])
def test_study_splits_the_subsampled_triples(keep_facts):
    kb = StudyPlan(
        StudyConfig.from_layers({"graph": CASES_DIRECTORY / "random_inverse.tsv", "keep_facts": keep_facts}, {})
    ).kb
    assert kb.num_test == pytest.approx(len(kb.triples) / 10, abs=2)
    assert_no_shared_pair(kb)


@pytest.mark.parametrize("keep_facts", [0.5, 0.05])
def test_subsampling_moves_no_triple_between_existing_splits(keep_facts):
    source = kg.load(CASES_DIRECTORY / "random_inverse.tsv").split()
    kb = StudyPlan(StudyConfig.from_layers({"graph": source, "keep_facts": keep_facts}, {})).kb
    for split in ("train", "valid", "test"):
        kept_rows = set(build_label_frame(kb, getattr(kb, split))["head", "relation", "tail"].rows())
        source_rows = set(build_label_frame(source, getattr(source, split))["head", "relation", "tail"].rows())
        assert len(kept_rows) == round(keep_facts * len(source_rows))
        assert kept_rows <= source_rows
    assert_no_shared_pair(kb)


@pytest.mark.parametrize("file_name", ["random_inverse.tsv", "random_undirected.graphml"])
def test_random_edges_score_the_random_baseline_mrr(file_name, tmp_path):
    run = kg.train(CASES_DIRECTORY / file_name, dim=32, epochs=40, out=tmp_path)
    baseline_mrr = np.mean(1 / np.arange(1, run.kb.num_entities + 1))
    assert run.metrics["mrr"] == pytest.approx(baseline_mrr, abs=0.015)
    assert run.results["test"]["linked_share"] == 0
    assert "already links" not in run._repr_html_()


def test_is_split_of_accepts_any_split_method_and_rejects_other_data():
    unsplit_kb = build_random_graph(0, 30, 3, 200)
    split_by_row = hold_out_rows(unsplit_kb, valid=10, test=10)
    assert split_by_row.is_split_of(unsplit_kb)
    assert split_by_row.is_split_of(hold_out_rows(unsplit_kb, test=10))
    assert not split_by_row.is_split_of(hold_out_rows(unsplit_kb, test=11))
    assert not split_by_row.is_split_of(unsplit_kb.split())
    assert not split_by_row.is_split_of(build_random_graph(0, 30, 3, 199))
    assert not unsplit_kb.is_split_of(split_by_row)


@pytest.fixture
def split_directory(write_file):
    """Three of the four test triples are linked: by a reverse, by another relation, and by another self-loop."""
    write_file("a\tr\tb\nb\tr\tc\nc\tq\td\nd\tq\td\n", "graph/train.txt")
    write_file("a\tq\td\n", "graph/valid.txt")
    return write_file("b\tr\ta\nb\tq\tc\nd\tr\td\na\tr\ta\n", "graph/test.txt").parent


def test_stats_reports_the_linked_share_of_existing_splits(split_directory):
    stats = json.loads(CliRunner().invoke(main, ["stats", str(split_directory), "--json"]).stdout)
    assert (stats["linked"], stats["linked_share"], stats["leaks"]) == (3, 0.6, 0)
    text = CliRunner().invoke(main, ["stats", str(split_directory)]).stdout
    assert ["linked", "share", "0.600"] in [line.split() for line in text.splitlines()]


def test_evaluation_reports_the_linked_share(split_directory, tmp_path):
    run_directory = str(tmp_path / "run")
    note = "3 of 4 test triples (75.0%) are between two entities that train already links"
    train_arguments = ["train", str(split_directory), "--dim", "4", "--epochs", "1", "--out", run_directory]
    assert note in CliRunner().invoke(main, train_arguments).stdout
    assert note in CliRunner().invoke(main, ["evaluate", run_directory]).stdout
    assert json.loads(CliRunner().invoke(main, ["evaluate", run_directory, "--json"]).stdout)["linked_share"] == 0.75
    run = kg.load_run(run_directory)
    assert run.kb.fingerprint == kg.load(split_directory).fingerprint
    assert note in run._repr_html_()
    assert (run.evaluate("valid").linked, run.evaluate("train").linked) == (0, None)


def test_run_stored_without_the_linked_share_loads_and_evaluates_with_it():
    run = kg.load_run(Path(__file__).parents[2] / "stored" / "embeddings-1")
    assert "linked" not in run.results["test"]
    assert "MRR" in run._repr_html_()
    assert run.evaluate().linked == count_linked(run.kb.test, run.kb.train)
