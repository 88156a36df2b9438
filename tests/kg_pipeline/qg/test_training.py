import shutil
from pathlib import Path

import pytest
import torch

import kg_pipeline as kg
from embeddings.interactions import get_model_names
from kg_pipeline.io.arrays import load_arrays
from kg_pipeline.qg.settings import QGSettings


def read_weight_bytes(run):
    return (run.path / "weights.safetensors").read_bytes()


def test_train_qg_is_deterministic_and_preserves_global_rng(train_tiny_model):
    rng_state = torch.get_rng_state()
    weights = [read_weight_bytes(train_tiny_model(seed=seed, embeddings="random")) for seed in (1, 1, 2)]
    assert weights[0] == weights[1] != weights[2]
    assert torch.get_rng_state().equal(rng_state)


def test_train_qg_rejects_resume_with_changed_arguments(neural_run, office_kb, office_questions):
    Path("glove.txt").write_text("who 1 2\n")
    overrides_by_message = {
        "with hidden = 32, not 8": {"hidden": 8},
        "with vectors = trained, not random": {"embeddings": "random"},
        "on other questions": {"questions": office_questions[:50]},
        "without these embeddings": {"embeddings": kg.train(office_kb, dim=8, epochs=1, all_facts=True, seed=1)},
        "without these word vectors": {"word_vectors": "glove.txt"},
    }
    for message, overrides in overrides_by_message.items():
        with pytest.raises(kg.InputError, match=message):
            kg.train_qg(out=neural_run.path, resume=True, **overrides)


def test_run_directory_is_self_contained(train_tiny_model, embedding_run, tiny_bert_path):
    shutil.copytree(embedding_run.path, "embeddings")
    shutil.copytree(tiny_bert_path, "bert")
    expected = train_tiny_model(embeddings="embeddings", encoder="bert", out="original").evaluate(beam=2).predictions
    shutil.rmtree("embeddings")
    shutil.rmtree("bert")
    assert kg.load_run(Path("original").rename("moved")).evaluate(beam=2).predictions.equals(expected)


@pytest.mark.parametrize("embedding_model", get_model_names())
def test_train_qg_standardizes_vectors_of_any_embedding_model(train_tiny_model, office_kb, embedding_model):
    embedding_run = kg.train(office_kb, model=embedding_model, dim=8, epochs=1, all_facts=True, threads=1)
    run = train_tiny_model(model="enc-dec", embeddings=embedding_run, epochs=1)
    actual = load_arrays(run.path / "vectors.safetensors")["entities"]
    centered = embedding_run.entity_vectors - embedding_run.entity_vectors.mean(0)
    assert actual == pytest.approx((centered / centered.std()).reshape(len(actual), -1), abs=5e-3)


def test_train_qg_rejects_embeddings_of_disjoint_graph(train_tiny_model):
    disjoint_run = kg.train([("x", "r", "y"), ("y", "r", "z")], dim=8, epochs=1, all_facts=True, out="other")
    with pytest.raises(kg.InputError, match="other has vectors for none of these 3 relations"):
        train_tiny_model(embeddings=disjoint_run)


def test_train_qg_reports_coverage_of_partial_embeddings(train_tiny_model, caplog):
    triples = [("Person Au", "home", "Town 0"), ("x", "home", "y")]
    partial_run = kg.train(triples, dim=8, epochs=1, all_facts=True, out="part")
    assert 0 < train_tiny_model(embeddings=partial_run).results["coverage"]["train"]["topic_vectors"] < 0.1
    assert "part has no vector for 40 of 42 entities" in caplog.text


def test_train_qg_warns_if_splits_differ_in_name_coverage(caplog):
    triples = [(f"Film {index}", "by", f"/m/0{index}") for index in range(400)]
    questions = [
        {"question": f"Who made {film}?", "topic": film, "path": "by", "answers": answer} for film, _, answer in triples
    ]
    names = {answer: "Ann" for _, _, answer in triples[100:]}
    kg.train_qg(questions[:200], triples, valid=questions[:1], test=questions[200:], names=names, model="template")
    assert "The splits differ in answer names: 50% of train, 100% of test." in caplog.text
    assert "100 have an answer with no name (questions, lines 1, 2, 3 and 97 more)" in caplog.text


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model": "gtkbqg"}, "Did you mean gt-kbqg"),
        ({"questions": None, "model": "copynet"}, "learns from example questions"),
        ({"kb": [("a", "r", "b")]}, "No question can be trained on"),
        ({"heads": 5}, "graph_dim = 16 is not divisible by heads = 5"),
        ({"vectors": "trained"}, "--embeddings"),
        ({"questions": "malformed.jsonl"}, "malformed.jsonl, line 2"),
    ],
)
def test_train_qg_rejects_invalid_arguments_before_creating_run(train_tiny_model, overrides, message):
    Path("malformed.jsonl").write_text('{"question": "Who?", "answers": "x"}\n{"question"\n')
    with pytest.raises(kg.InputError, match=message):
        train_tiny_model(out="run", **overrides)
    assert not Path("run").exists()


def test_paper_preset_has_published_sizes():
    settings = QGSettings.resolve({"preset": "paper"})
    sizes = (settings.hidden, settings.graph_dim, settings.blocks, settings.heads, settings.batch_size)
    assert sizes == (1_000, 250, 4, 5, 64)
    assert (settings.model, settings.encoder) == ("gt-kbqg", "google-bert/bert-base-uncased")
