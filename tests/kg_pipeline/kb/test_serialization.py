import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from embeddings.utils.errors import InputError
from kg_pipeline.kb import KnowledgeBase, load

RING_TRIPLES = [(index, f"r{offset}", (index + offset) % 20) for index in range(20) for offset in (1, 2, 3)]


def test_save_round_trips_and_does_not_overwrite(tmp_path):
    kb = load(RING_TRIPLES * 2, names={0: ["zero", "nought"]}).split(0)
    kb.save(tmp_path / "kb")
    for loaded_kb in (KnowledgeBase.open(tmp_path / "kb"), load(tmp_path / "kb")):
        assert loaded_kb.stats() == kb.stats()
        assert loaded_kb.entities.rows() == kb.entities.rows()
        assert np.array_equal(loaded_kb.triples, kb.triples)
    with pytest.raises(InputError, match="already exists"):
        kb.save(tmp_path / "kb")


def test_manifest_keeps_the_released_keys(tmp_path):
    load(RING_TRIPLES * 2).split(0).save(tmp_path / "kb")
    manifest = json.loads((tmp_path / "kb" / "kb.json").read_text())
    assert [manifest[key] for key in ("format", "num_valid", "num_test", "repeats", "leaks")] == [1, 6, 6, 60, 0]


@pytest.mark.parametrize("file_name", ["kb.json", "entities.parquet", "relations.parquet", "triples.safetensors"])
@pytest.mark.parametrize(
    "corrupt_content",
    [None, lambda content: content[:-5], lambda content: content[:-4] + b"\1\0\0\0"],
    ids=["deleted", "truncated", "overwritten"],
)
def test_open_detects_a_corrupt_file(tmp_path, file_name, corrupt_content):
    load(RING_TRIPLES).save(tmp_path / "kb")
    path = tmp_path / "kb" / file_name
    if corrupt_content:
        path.write_bytes(corrupt_content(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(InputError, match="corrupt or missing"):
        KnowledgeBase.open(tmp_path / "kb")


@pytest.mark.parametrize("triple", [(0, 0, 2), (-1, 0, 0), (0, 1, 0)])
def test_open_rejects_ids_without_a_label(tmp_path, triple):
    replace(load([("a", "r", "b")]), triples=np.array([triple], np.int32)).save(tmp_path / "kb")
    with pytest.raises(InputError, match=r"corrupt.*ids without a label"):
        KnowledgeBase.open(tmp_path / "kb")


def test_open_adds_null_names_to_relations_saved_without_them(tmp_path):
    replace(load([("a", "r", "b")]), relations=pl.DataFrame({"id": ["r"]})).save(tmp_path / "kb")
    assert KnowledgeBase.open(tmp_path / "kb").relations.to_dicts() == [{"id": "r", "name": None}]


def test_open_rejects_relation_names_that_are_not_strings(tmp_path):
    replace(load([("a", "r", "b")]), relations=pl.DataFrame({"id": ["r"], "name": [1]})).save(tmp_path / "kb")
    with pytest.raises(InputError, match=r"relations\.parquet has the columns"):
        KnowledgeBase.open(tmp_path / "kb")


def test_open_rejects_a_newer_format(write_file):
    with pytest.raises(InputError, match="later release"):
        KnowledgeBase.open(write_file(json.dumps({"format": 2}), "kb.json").parent)
