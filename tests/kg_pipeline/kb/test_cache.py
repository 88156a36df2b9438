"""Parsed graphs and their indexes are reused until an input or the source code changes."""

import os
from importlib.util import find_spec
from pathlib import Path

import grimp

from kg_pipeline.io.cache import MAX_ENTRIES_PER_KIND
from kg_pipeline.kb import load
from kg_pipeline.kb.source_paths import KB_SOURCE_PATHS


def list_graph_entries(cache_directory):
    return list(cache_directory.glob("graphs/*/*/kb.json"))


def test_cache_hit_gives_same_graph_and_warnings(cache_directory, write_file, caplog, monkeypatch):
    write_file("a\tr\tb\n", "graph/train.txt")
    directory = write_file("a\tr\tb\nb\tr\ta\n", "graph/test.txt").parent
    names = write_file("a\tAl\n")
    first = load(directory, names=names)
    monkeypatch.delattr("kg_pipeline.kb.loading.encode_tables")
    caplog.clear()
    second = load(directory, names=names)
    assert (second.fingerprint, second.stats()) == (first.fingerprint, first.stats())
    assert "leak between splits" in caplog.text


def test_cache_detects_edit_with_same_size_and_mtime(cache_directory, write_file, get_labeled_triples):
    path = write_file("a\tr\tb\n")
    load(path)
    original_stat = path.stat()
    os.utime(write_file("a\tr\tc\n"), ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert get_labeled_triples(load(path)) == {("a", "r", "c")}
    assert len(list_graph_entries(cache_directory)) == 1


def test_cache_detects_edited_name_file(cache_directory, write_file):
    path = write_file("a\tr\tb\n")
    for name in ("Al", "Bo"):
        assert load(path, names=write_file(f"a\t{name}\n", "names.tsv")).entities["name"][0] == name
    assert load(path).entities["name"][0] is None


def test_cache_rebuilds_corrupt_graph(cache_directory, write_file):
    path = write_file("a\tr\tb\n")
    fingerprint = load(path).fingerprint
    next(cache_directory.rglob("triples.safetensors")).write_bytes(b"truncated")
    assert load(path).fingerprint == fingerprint
    assert next(cache_directory.rglob("triples.safetensors")).read_bytes() != b"truncated"


def test_load_warns_if_cache_is_unwritable(cache_directory, write_file, caplog):
    cache_directory.write_text("a file where the directory should be")
    assert len(load(write_file("a\tr\tb\n")).triples) == 1
    assert "not cached" in caplog.text


def test_cache_skips_small_files(tmp_path, monkeypatch):
    monkeypatch.setenv("KG_PIPELINE_CACHE", str(tmp_path))
    load("umls")
    assert list_graph_entries(tmp_path) == []


def test_cache_reuses_adjacency_and_rebuilds_it_if_corrupt(cache_directory, monkeypatch):
    triples = [(index, "r", (7 * index + 1) % 50) for index in range(50)]
    expected = load(triples).adjacency.neighbors.tolist()
    (entry,) = cache_directory.glob("indexes/facts/*")
    entry.write_bytes(entry.read_bytes()[:-600] + bytes(600))
    assert load(triples).adjacency.directed_relations.any()
    monkeypatch.delattr("embeddings.adjacency.Adjacency.from_triples")
    assert load(triples).adjacency.neighbors.tolist() == expected


def test_cache_limits_number_of_indexes(cache_directory):
    for size in range(1, MAX_ENTRIES_PER_KIND + 3):
        assert len(load([(index, "r", "x") for index in range(size)]).adjacency.directed_relations) == 2 * size
    assert len(list(cache_directory.glob("indexes/facts/*"))) == MAX_ENTRIES_PER_KIND


def test_cache_detects_edited_source_file(cache_directory, write_file, monkeypatch):
    source_directory = write_file("VERSION = 1\n", "source/reader.py").parent
    monkeypatch.setattr("kg_pipeline.kb.loading.KB_SOURCE_PATHS", [source_directory])
    path = write_file("a\tr\tb\n")
    load(path)
    (original_entry,) = list_graph_entries(cache_directory)
    write_file("VERSION = 20\n", "source/reader.py")
    load(path)
    (new_entry,) = list_graph_entries(cache_directory)
    assert new_entry != original_entry


def test_source_paths_cover_every_module_that_load_imports():
    import_graph = grimp.build_graph("kg_pipeline", "embeddings", cache_dir=None)
    modules = import_graph.find_upstream_modules("kg_pipeline.kb.loading")
    assert "embeddings.adjacency" in modules
    for module in modules:
        if module.startswith("kg_pipeline.visualization"):  # draws a loaded graph, and has no effect on it
            continue
        path = Path(find_spec(module).origin)
        assert any(map(path.is_relative_to, KB_SOURCE_PATHS)), module
