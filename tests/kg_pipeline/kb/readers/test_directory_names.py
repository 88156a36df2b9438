"""The name file in a directory of splits is applied unless it is invalid."""

import pytest

from embeddings.utils.errors import InputError
from kg_pipeline.kb import load


@pytest.fixture
def directory(write_file, cache_directory):
    return write_file("a\tr\tb\n", "graph/train.tsv").parent


def test_load_applies_name_file_of_directory(directory, write_file):
    unnamed_kb = load(directory)
    for name in ("Al", "Alan"):
        write_file(f"id,name\na,{name}\n", "graph/Names.csv")
        kb = load(directory)
        assert (kb.entities["name"].to_list(), kb.fingerprint) == ([name, None], unnamed_kb.fingerprint)
    assert load(directory, names={"b": "Bo"}).entities["name"].to_list() == [None, "Bo"]
    assert load(directory / "train.tsv").entities["name"].count() == 0


@pytest.mark.parametrize(
    "files",
    [
        {"names.txt": "one\ncolumn\n"},
        {"names.txt": ""},
        {"names": b"\xff\x00"},
        {"names.parquet": "truncated"},
        {"names.tsv.gz": "truncated"},
        {"names.tsv": "z\tZed\n"},
        {"names.tsv": "a\tAl\n", "names.csv": "a,Alan\n"},
    ],
)
def test_load_warns_about_invalid_directory_names(directory, write_file, caplog, files):
    for name, content in files.items():
        write_file(content, f"graph/{name}")
    for _ in range(2):  # the second time from the cache
        caplog.clear()
        assert load(directory).entities["name"].count() == 0
        assert "The directory's names were not used" in caplog.text


def test_load_rejects_invalid_explicit_names(directory, write_file):
    names = write_file("one\ncolumn\n", "graph/names.txt")
    load(directory)
    with pytest.raises(InputError, match="found 1 column"):
        load(directory, names=names)
