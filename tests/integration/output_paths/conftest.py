import os
import shutil

import pytest

import kg_pipeline as kg
from tests.integration.output_paths.harness import (
    QUESTION,
    STORED_DIRECTORY,
)


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("outputs")
    for name, stored_name in {"qa": "qa-1", "qg": "qg-1", "vectors": "embeddings-1"}.items():
        shutil.copytree(STORED_DIRECTORY / stored_name, directory / name)
    (directory / "triples.csv").write_text("France,capital,Paris\nItaly,capital,Rome\n")
    (directory / "names.csv").write_text("id,name\nRome,Roma\n")
    (directory / "q.csv").write_text(f"question,topic,path,answers\n{QUESTION},France,capital,Paris\n")
    (directory / "scored.txt").write_text(f"{QUESTION}\n")
    kg.load(directory / "triples.csv").subgraph(["France", "Italy"]).save(directory / "graph/train.graphml")
    shutil.copy(directory / "names.csv", directory / "graph")
    return directory


@pytest.fixture(autouse=True)
def working_directory(input_directory, tmp_path, monkeypatch):
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return tmp_path
