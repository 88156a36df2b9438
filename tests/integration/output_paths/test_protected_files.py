"""Inputs and the files of runs, studies and saved graphs are never replaced, even with `overwrite`."""

import os
import pickle
import shutil
from pathlib import Path

import polars as pl
import pytest

import kg_pipeline as kg
from tests.integration.output_paths.harness import (
    QUESTION,
    STORED_DIRECTORY,
    WRITERS,
    evaluate_qa,
    expect_refusal,
    parametrize_writers,
)


@pytest.mark.parametrize("name", [name for name in WRITERS if WRITERS[name].input_paths])
def test_writer_never_replaces_input(name):
    writer = WRITERS[name]
    cases = [(writer.path, path) for path in writer.input_paths]
    cases += [(path, writer.input_paths[0]) for path in writer.side_paths]
    for link_path, input_path in cases:
        for create_link in (os.symlink, os.link):
            create_link(input_path, link_path)
            with expect_refusal("is never replaced"):
                writer.write(writer.path, overwrite=True)
            Path(link_path).unlink()


@pytest.mark.parametrize("path", ["q.csv", "./graph/../q.csv", "absent/../q.csv", "link/q.csv", "~/q.csv"])
@pytest.mark.parametrize("name", ["qa evaluate --predictions", "QAEvaluation.save csv"])
def test_equivalent_paths_of_input_are_rejected(name, path, working_directory, monkeypatch):
    monkeypatch.setenv("HOME", str(working_directory))
    Path("link").symlink_to(working_directory)
    with expect_refusal("is an input"):
        WRITERS[name].write(path, overwrite=True)


@pytest.mark.parametrize("source", ["graph/train.graphml", "graph", "graph/*.graphml"])
def test_graph_protects_its_input_files(source):
    kb = kg.load(kg.load(source), names="names.csv")
    with expect_refusal("is an input"):
        kb.subgraph("France").highlight(["France", "Paris"]).save("graph/train.graphml", overwrite=True)


def test_split_graph_protects_its_input_files():
    kb = kg.load("sample", names="names.csv")
    Path("link.svg").symlink_to("names.csv")
    with expect_refusal("is an input"):
        kb.split().unsplit().subgraph("France").save("link.svg", overwrite=True)


@pytest.mark.parametrize("path", ["graph/train.graphml", "names.csv", "triples.csv"])
def test_qa_run_protects_inputs_of_with_graph(path):
    run = kg.QARun("qa").with_graph(["graph", "triples.csv"], names="names.csv")
    output = run.ask(QUESTION).subgraph() if path.endswith(".graphml") else run.evaluate()
    with expect_refusal("is an input"):
        output.save(path, overwrite=True)


def test_inputs_stay_protected_after_chdir():
    evaluation = evaluate_qa()
    os.chdir("graph")
    with pytest.raises(kg.InputError, match="is an input"):
        evaluation.save("../q.csv", overwrite=True)
    assert evaluation.save("q.csv").exists()


def test_trained_run_protects_its_inputs():
    Path("config.toml").write_text("seed = 1")
    embedding_run = kg.train(
        "triples.csv", names="names.csv", config="config.toml", dim=4, epochs=1, threads=1, out="new"
    )
    for path in ("triples.csv", "names.csv", "config.toml"):
        with expect_refusal("is an input"):
            embedding_run.export(path, "word2vec", overwrite=True)
    qg_run = kg.train_qg("q.csv", kg.load("triples.csv"), model="template", out="new-qg")
    for path in ("q.csv", "triples.csv"):
        with expect_refusal("is an input"):
            qg_run.generate_to(path, overwrite=True)


def test_subgraph_of_trained_run_protects_training_graph():
    path = "graph/train.graphml"  # an earlier subgraph, which is replaceable unless it is an input
    run = kg.train(path, dim=4, epochs=1, threads=1, out="new")
    for candidate in (run, pickle.loads(pickle.dumps(run))):
        with expect_refusal("is an input"):
            candidate.kb.subgraph("France").save(path)


@parametrize_writers
def test_writer_never_replaces_directory_device_or_run_file(writer):
    shutil.copytree(STORED_DIRECTORY / "embeddings-1", "other")
    path = Path(writer.path)
    path.symlink_to("other/curve.png")
    with expect_refusal("belongs to the run"):
        writer.write(writer.path, overwrite=True)
    path.unlink()
    os.mkfifo(path)
    with expect_refusal("not a regular file"):
        writer.write(writer.path, overwrite=True)
    path.unlink()
    path.mkdir()
    with expect_refusal("is a directory"):
        writer.write(writer.path, overwrite=True)


@pytest.mark.parametrize("pattern", ["study/report.html", "study/cells/*/result.json", "saved/entities.parquet"])
def test_files_of_studies_and_saved_graphs_are_never_replaced(pattern):
    shutil.copytree(STORED_DIRECTORY / "release-0.2.0/study", "study")
    kg.load("triples.csv").save("saved")
    with expect_refusal("belongs to the run, study or saved graph"):
        kg.EmbeddingRun("vectors").export(next(Path().glob(pattern)), "parquet", overwrite=True)


@pytest.mark.parametrize("directory", ["qa", "graph"])
def test_output_is_allowed_in_run_or_input_directory(directory):
    for _ in range(2):
        WRITERS["qa evaluate --predictions"].write(f"{directory}/predictions.csv", overwrite=False)
    assert pl.read_csv(f"{directory}/predictions.csv")["question"].to_list() == [QUESTION]
