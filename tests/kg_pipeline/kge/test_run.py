import json
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from pykeen.evaluation import RankBasedEvaluator
from pykeen.predict import predict_target
from pykeen.triples import CoreTriplesFactory

import kg_pipeline as kg
from embeddings.interactions import get_model_names
from kg_pipeline.io.arrays import save_arrays

FAST_SETTINGS = {"dim": 16, "epochs": 5}
AMBIGUOUS_LABEL_TRIPLES = [
    ("NA", "r", "null"),
    ("007", "r", "7"),
    ("New York", "f_inverse", "7"),
    ("007", "f_inverse", "NA"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    names = {"virus": "Virus (biology)", "bird": "Twin", "fish": "Twin"}
    return kg.train("umls", "transh", names=names, dim=32, epochs=40, out=tmp_path_factory.mktemp("umls"))


def write_splits(directory, **splits):
    directory.mkdir()
    for name, triples in splits.items():
        (directory / f"{name}.tsv").write_text("".join("\t".join(triple) + "\n" for triple in triples))
    return directory


@pytest.mark.parametrize("model", get_model_names())
def test_pykeen_model_scores_and_ranks_as_the_run_does(model, tmp_path):
    run = kg.train("nations", model, out=tmp_path, **FAST_SETTINGS)
    pykeen_model = run.to_pykeen()
    factories = [run.triples_factory(split) for split in ("test", "valid", "train")]
    for query in ({"head": "uk"}, {"tail": "usa"}):
        expected = predict_target(pykeen_model, relation="embassy", triples_factory=factories[0], **query).df
        expected = expected[~expected.filter(like="label").iloc[:, 0].isin(query.values())]  # embassy has no self-loops
        actual = run.predict(relation="embassy", top=99, **query)
        assert actual["id"].to_list() == expected.filter(like="label").iloc[:, 0].tolist()
        assert actual["score"].to_numpy() == pytest.approx(expected["score"].to_numpy(), abs=1e-4)
    test_triples, *filter_triples = (factory.mapped_triples for factory in factories)
    assert pykeen_model.score_hrt(test_triples[:1]).item() == pytest.approx(
        run.score(*factories[0].triples[0]), abs=1e-4
    )
    pykeen_results = RankBasedEvaluator().evaluate(
        pykeen_model, test_triples, batch_size=64, additional_filter_triples=filter_triples, use_tqdm=False
    )
    assert run.metrics == pytest.approx({name: pykeen_results.get_metric(name) for name in run.metrics}, abs=1e-3)


def test_modifying_the_pykeen_model_does_not_change_the_run(run):
    original_vector = run.vector("virus")
    with torch.no_grad():
        for table in run.to_pykeen().parameters():
            table.zero_()
    assert original_vector.any()
    assert (run.vector("virus") == original_vector).all()
    assert (kg.load_run(run.path).vector("virus") == original_vector).all()


def test_predict_marks_or_excludes_known_triples(run):
    splits_by_triple = {}
    for split in ("train", "valid", "test"):
        splits_by_triple |= dict.fromkeys(map(tuple, run.triples_factory(split).triples), split)
    for query in ({"head": "virus", "relation": "causes"}, {"relation": "isa", "tail": "organism"}):
        results = run.predict(**query, top=1000)
        triples = [(query.get("head", label), query["relation"], query.get("tail", label)) for label in results["id"]]
        splits = [splits_by_triple.get(triple) for triple in triples]
        assert results["split"].to_list() == splits
        assert results["known"].to_list() == [split is not None for split in splits]
        assert results["known"][0]
        assert results["score"].is_sorted(descending=True)
        assert run.predict(**query, top=4, exclude_known=True).equals(results.filter(~pl.col("known")).head(4))


def test_predict_completes_the_relation(run):
    results = run.predict(head="virus", tail="organism", top=46)
    assert sorted(results.filter("known")["id"]) == ["interacts_with", "isa"]
    assert results["score"].to_list() == [run.score("virus", relation, "organism") for relation in results["id"]]


def test_similar_ranks_by_cosine_and_excludes_the_query(run):
    results = run.similar("virus (BIOLOGY)", top=200)
    virus = run.vector("virus")
    assert len(results) == 134
    nearest = run.vector(results["id"][0])
    assert results["score"][0] == pytest.approx(nearest @ virus / np.linalg.norm(nearest) / np.linalg.norm(virus))
    assert results["score"].is_sorted(descending=True)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"head": "viruss", "relation": "isa"}, "Did you mean virus"),
        ({"head": "virus", "relation": "cause"}, "Did you mean causes"),
        ({"head": "Twin", "relation": "isa"}, r"could be (bird|fish) \(Twin: .*\) or (bird|fish) \(Twin: "),
        ({"head": "virus"}, "exactly two"),
        ({"head": "virus", "relation": "isa", "tail": "entity"}, "exactly two"),
        ({"head": "virus", "relation": "isa", "top": 0}, "at least 1"),
    ],
)
def test_predict_rejects_invalid_queries(run, query, message):
    with pytest.raises(kg.InputError, match=message):
        run.predict(**query)


def test_side_and_category_metrics_average_to_the_overall_metrics(run):
    evaluation = run.evaluate()
    assert evaluation.facts == evaluation.ranked == 661
    assert evaluation.intervals is None
    assert evaluation.metrics == run.metrics
    assert evaluation.metrics["mrr"] > 0.5
    assert np.mean([side["mrr"] for side in evaluation.sides.values()]) == pytest.approx(evaluation.metrics["mrr"])
    categories = evaluation.categories.values()
    assert sum(category["facts"] * category["metrics"]["mrr"] for category in categories) == pytest.approx(
        661 * evaluation.metrics["mrr"]
    )


def test_sampled_evaluation_has_confidence_intervals(run, monkeypatch):
    monkeypatch.setattr("kg_pipeline.kge.evaluation._DEFAULT_MULTIPLY_ADD_BUDGET", 1)
    estimate = run.evaluate()
    assert (estimate.facts, estimate.ranked) == (661, 200)
    lower_bound, upper_bound = estimate.intervals["mrr"]
    assert lower_bound < estimate.metrics["mrr"] < upper_bound < lower_bound + 0.1
    assert run.evaluate(sample="all").metrics == run.metrics


def test_evaluate_counts_unrankable_triples(tmp_path):
    data = write_splits(tmp_path / "data", train=["arb", "brc"], valid=["crb"], test=["arz", "arc", "aqb"])
    run = kg.train(data, out=tmp_path / "run", **FAST_SETTINGS)
    evaluation = run.evaluate()
    assert (evaluation.facts, evaluation.unrankable, evaluation.ranked) == (3, 2, 1)
    assert sorted(run.predict("a", "r")["id"]) == ["b", "c"]
    with pytest.raises(kg.InputError, match="'z' occurs only in held-out triples"):
        run.similar("z")


def test_run_is_self_contained_and_relocatable(tmp_path):
    data = write_splits(tmp_path / "data", train=AMBIGUOUS_LABEL_TRIPLES)
    expected = kg.train(data, out=tmp_path / "run", **FAST_SETTINGS).predict("007", "f_inverse")
    shutil.rmtree(data)
    moved = kg.load_run((tmp_path / "run").rename(tmp_path / "moved [1]"))
    assert moved.predict("007", "f_inverse").equals(expected)
    assert sorted(expected["id"]) == ["7", "NA", "New York", "null"]
    assert moved.curve["epoch"].to_list() == [1, 2, 3, 4, 5]


def truncate_weights(directory):
    with (directory / "weights.safetensors").open("rb+") as file:
        file.truncate(1000)


def replace_weights(directory):
    save_arrays(directory / "weights.safetensors", {"entities": np.zeros((2, 32), np.float32)})


def increment_format_version(directory):
    (directory / "run.json").write_text(json.dumps(json.loads((directory / "run.json").read_text()) | {"format": 2}))


@pytest.mark.parametrize(
    ("corrupt_run", "message"),
    [
        (truncate_weights, "weights.safetensors is corrupt"),
        (replace_weights, "does not match"),
        (increment_format_version, "Upgrade kg-pipeline"),
        (lambda directory: (directory / "run.json").write_text("{"), "run.json is corrupt"),
        (lambda directory: (directory / "weights.safetensors").unlink(), "--resume"),
        (shutil.rmtree, "not a run directory"),
    ],
)
def test_load_run_rejects_a_corrupt_run(run, tmp_path, corrupt_run, message):
    corrupt_run(shutil.copytree(run.path, tmp_path / "copy"))
    with pytest.raises(kg.InputError, match=message):
        kg.load_run(tmp_path / "copy")


@pytest.mark.parametrize("table", ["entities", "relations"])
def test_export_pairs_each_id_with_its_vector(tmp_path, table):
    run = kg.train(AMBIGUOUS_LABEL_TRIPLES, out=tmp_path / "run", **FAST_SETTINGS)
    ids = getattr(run.kb, table)["id"].to_list()
    vectors = run.weights["entities"] if table == "entities" else run.weights["relations"][[0, 2]]

    frame = pl.read_parquet(run.export(tmp_path / "new" / "v.parquet", table=table))
    assert (frame["id"].to_list(), frame["vector"].to_list()) == (ids, vectors.tolist())
    assert (np.load(run.export(tmp_path / "v.npy", table=table)) == vectors).all()
    assert json.loads((tmp_path / "v.ids.json").read_text()) == ids
    header, *lines = run.export(tmp_path / "v", "word2vec", table=table).read_text().splitlines()
    assert header == f"{len(ids)} 16"
    assert [line.split()[0] for line in lines] == [label.replace(" ", "_") for label in ids]
    assert (np.array([line.split()[1:] for line in lines], np.float32) == vectors).all()


def test_pykeen_export_loads_with_pykeen(run, tmp_path):
    directory = run.export(tmp_path / "exported", "pykeen")
    model = torch.load(directory / "trained_model.pkl", weights_only=False)
    triples = CoreTriplesFactory.from_path_binary(directory / "training_triples").mapped_triples
    entities = pl.read_parquet(directory / "entities.parquet")["id"]
    relations = pl.read_parquet(directory / "relations.parquet")["id"]
    head, relation, tail = triples[-1].tolist()
    expected = run.score(entities[head], relations[relation], entities[tail])
    assert model.predict_hrt(triples[-1:]).item() == pytest.approx(expected, abs=1e-4)


def test_export_neither_overwrites_files_nor_merges_ids(tmp_path):
    run = kg.train([("a b", "r", "a_b")], out=tmp_path / "run", **FAST_SETTINGS)
    (tmp_path / "existing.ids.json").write_text("existing")
    for name, message in {
        "existing.npy": "already exists",
        "v.txt": "would collide",
        "v.bin": "implies no format",
    }.items():
        with pytest.raises(kg.InputError, match=message):
            run.export(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["existing.ids.json", "run"]


@pytest.mark.parametrize(
    "build_source", [pd.DataFrame, pl.DataFrame, lambda columns: zip(*columns.values(), strict=True)]
)
def test_numeric_labels_become_strings(build_source, tmp_path):
    run = kg.train(
        build_source({"head": [1, 2], "relation": [7, 7], "tail": [2.0, 3.5]}), out=tmp_path, **FAST_SETTINGS
    )
    assert run.kb.entities["id"].to_list() == ["1", "2", "3.5"]
    assert run.predict(np.int64(1), 7).filter("known")["id"].to_list() == ["2"]
