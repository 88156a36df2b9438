"""`load` on frames, iterables, directories, PyKEEN objects and dataset names."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from embeddings.utils.errors import InputError
from kg_pipeline.kb import load

TRIPLES = [("007", "knows", "NA"), ("NA", "knows", "7"), ("7", "is_inverse", "007")]
FRAME = pl.DataFrame(TRIPLES, ["head", "relation", "tail"], orient="row")


@pytest.mark.parametrize(
    "source",
    [
        TRIPLES,
        np.array(TRIPLES),
        FRAME,
        FRAME.lazy(),
        FRAME.select(weight=1.5, Target="tail", TYPE="relation", Source="head"),
        FRAME.select(source="head", target="tail", kind="relation"),
        FRAME.cast(pl.Categorical),
        pd.DataFrame(TRIPLES),
        pd.DataFrame(TRIPLES, columns=["s", "p", "o"])[["o", "s", "p"]],
    ],
)
def test_load_reads_frames_and_iterables(get_labeled_triples, source):
    assert get_labeled_triples(load(source)) == set(TRIPLES)


def test_load_reads_parquet_in_batches_and_rejects_truncation(tmp_path, write_file, get_labeled_triples, monkeypatch):
    monkeypatch.setattr("kg_pipeline.io.tables.frames.FRAME_BATCH_ROWS", 2)
    FRAME.write_parquet(tmp_path / "triples.parquet")
    assert get_labeled_triples(load(tmp_path / "triples.parquet")) == set(TRIPLES)
    with pytest.raises(InputError, match=r"truncated\.parquet cannot be read"):
        load(write_file((tmp_path / "triples.parquet").read_bytes()[:-20], "truncated.parquet"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([], "there are no triples"),
        ([("a", "r", "b"), ("a", "r")], "row 2: expected a tuple"),
        ([("a", "r", "b"), "abc"], "row 2: expected a tuple"),
        (["abc"], "There is no file, directory or known graph 'abc'"),
        ([("a", "r", float("nan"))], "row 1: the tail is empty"),
        ([("a", "r", pd.NA)], "row 1: the tail is empty"),
        (pd.DataFrame([("a", "r", "b"), (None, "r", "b")]), "row 2: the head is empty"),
        (pl.DataFrame({"a": [1], "b": [2]}), r"has the columns \['a', 'b'\]"),
        (pl.DataFrame({"head": ["a"], "relation": ["r"], "tail": [["b"]]}), "cannot be read"),
        (7, "Cannot read"),
        ("umsl", "one of sample, umls"),
        ("fb15k237", "Did you mean fb15k-237"),
        ("", "There is no file"),
    ],
)
def test_load_rejects_invalid_sources(source, message):
    with pytest.raises(InputError, match=message):
        load(source)


def test_load_reads_directory_of_splits_in_mixed_formats(write_file, get_labeled_triples, caplog):
    write_file("a\tr\tb\nb\tr\tc\na\tr\tb\n", "graph/Train.tsv")
    write_file("head,relation,tail\na,r,c\na,r,b\n", "graph/dev.csv")
    write_file("not a split", "graph/test.py")
    kb = load(write_file("a|r|c\nA|q|a\n", "graph/mine-test.txt").parent)
    assert (get_labeled_triples(kb, "valid"), get_labeled_triples(kb, "test")) == ({("a", "r", "c")}, {("A", "q", "a")})
    assert (kb.entities["id"].to_list(), kb.num_train_entities) == (["a", "b", "c", "A"], 3)
    assert (kb.relations["id"].to_list(), kb.num_train_relations) == (["r", "q"], 1)
    assert kb.stats() == {
        "name": "graph",
        "entities": 4,
        "relations": 2,
        "triples": 4,
        "train": 2,
        "valid": 1,
        "test": 1,
        "unrankable": 1,
        "repeats": 1,
        "leaks": 2,
        "linked": 0,
        "linked_share": 0.0,
        "named_entities": 0,
        "degree": {"min": 1, "median": 2.0, "mean": 2.0, "max": 3},
    }
    assert "leak between splits stay in the earliest; 2 dropped" in caplog.text
    assert repr(kb) == "<KnowledgeBase 'graph': 4 entities, 2 relations, 4 triples (2 train, 1 valid, 1 test)>"


def test_load_rejects_missing_or_duplicate_train_file(write_file):
    directory = write_file("a\tr\tb\n", "graph/test.txt").parent
    with pytest.raises(InputError, match="has no train file"):
        load(directory)
    write_file("a\tr\tb\n", "graph/train.txt")
    write_file("a,r,b\n", "graph/train.csv")
    with pytest.raises(InputError, match=r"train\.csv and train\.txt"):
        load(directory)


def test_load_reads_and_validates_openke_directory(write_file, get_labeled_triples):
    write_file("3\r\nNew York\t2\r\nb\t0\r\nc\t1\r\n", "ke/entity2id.txt")
    write_file("2\nr 1\nq 0\n", "ke/relation2id.txt")
    directory = write_file("2\n2 0 1\n0 1 0\n", "ke/train2id.txt").parent
    assert get_labeled_triples(load(directory)) == {("New York", "r", "b"), ("b", "q", "c")}
    for text, message in {
        "3\n2 0 1\n": "declares 3 rows, but 1 follow",
        "1\n2 0\n": "line 2: expected three numbers",
        "1\n2 9 1\n": "line 2: the tail's number must be in entity2id",
        "0\n": "there are no triples",
    }.items():
        write_file(text, "ke/train2id.txt")
        with pytest.raises(InputError, match=message):
            load(directory)


def test_load_reads_pykeen_objects(get_labeled_triples):
    import torch
    from pykeen.datasets import Nations
    from pykeen.triples import CoreTriplesFactory

    kb = load("Nations")
    assert (len(kb.train), len(kb.valid), len(kb.test)) == (1592, 199, 201)
    assert load(Nations()).fingerprint == kb.fingerprint
    assert get_labeled_triples(load(Nations(create_inverse_triples=True).training)) == get_labeled_triples(kb, "train")
    assert get_labeled_triples(load(CoreTriplesFactory.create(torch.tensor([[0, 1, 2]])))) == {("0", "1", "2")}


def test_load_prefers_existing_path_to_dataset_name(write_file, monkeypatch):
    monkeypatch.chdir(write_file("a\tr\tb\n", "umls").parent)
    assert len(load("umls").triples) == 1


def test_load_imports_no_slow_libraries():
    code = (
        "import sys; from kg_pipeline.kb import load; "
        "print(len(load('umls').triples), {'torch', 'pykeen', 'numba', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "6529 set()\n"


def test_load_reads_published_benchmarks(shared_data_directory):
    kb = load(shared_data_directory / "fb15k-237", names=shared_data_directory / "fb15k-237" / "names.tsv")
    assert (len(kb.train), len(kb.valid), len(kb.test), kb.num_train_entities) == (
        272_115,
        17_535,
        20_466,
        14_505,
    )
    assert kb.entities["id"][kb.entity_index("jeremy irons")] == "/m/016ywr"
    assert load(shared_data_directory / "fb15k-237" / "openke").fingerprint == kb.fingerprint
    wordnet = load(shared_data_directory / "wn18rr")
    assert (wordnet.test[:, ::2] < wordnet.num_train_entities).all(axis=1).sum() == 2_924
    assert len(load(shared_data_directory / "metaqa" / "kb.txt").triples) == 133_582


def test_load_accepts_file_name_that_starts_with_tilde(write_file, monkeypatch):
    monkeypatch.chdir(write_file("a,r,b\n", "~backup copy.csv").parent)
    assert len(load("~backup copy.csv").triples) == 1
    with pytest.raises(InputError, match="There is no file"):
        load("~absent copy.csv")
