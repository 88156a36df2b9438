"""The files that make up a graph: its splits, OpenKE's label files, and its names."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.split_files import SPLITS, find_files_by_stem, find_split_files
from kg_pipeline.io.tables.delimited import DELIMITED_SUFFIXES
from kg_pipeline.io.tables.frames import PARQUET_SUFFIXES
from kg_pipeline.io.tables.table import Table
from kg_pipeline.kb.readers.formats import GRAPH_SUFFIXES, RECORD_SUFFIXES, read_triple_file
from kg_pipeline.kb.readers.openke import read_openke_labels, read_openke_triples

_EDGE_FILE_PATTERN = "edges|relationships|rels|links"  # Neo4j and Gephi export these beside `nodes`
_OPENKE_LABEL_KEYS = ("entity", "relation")
_TABLE_SUFFIXES = (*DELIMITED_SUFFIXES, *PARQUET_SUFFIXES)
_SUFFIX_GROUPS = (_TABLE_SUFFIXES, GRAPH_SUFFIXES, RECORD_SUFFIXES)  # in order of preference

FileGroups = Sequence[Mapping[str, InputFile]]  # for each source, its files under the keys of `find_graph_files`


def find_graph_files(path: Path) -> dict[str, Path]:
    """Find the files of one source.

    Args:
        path: A directory of splits, or a file, which is the train split.

    Returns:
        The file of each split that exists. An OpenKE directory adds `entity` and `relation`.

    Raises:
        InputError: If a required file is missing, or a split has several.
    """
    if not path.is_dir():
        return {"train": path}
    if find_files_by_stem(path, _TABLE_SUFFIXES, "train2id") and not find_files_by_stem(path, _TABLE_SUFFIXES, "train"):
        candidates = {
            key: find_files_by_stem(path, _TABLE_SUFFIXES, f"{key}2id") for key in (*SPLITS, *_OPENKE_LABEL_KEYS)
        }
    else:
        candidates = _find_split_candidates(path)
    files = {}
    for key, paths in candidates.items():
        if len(paths) > 1:
            names = " and ".join(candidate.name for candidate in paths)
            raise InputError(f"{path} has more than one {key} file: {names}. Keep one.")
        if paths:
            files[key] = paths[0]
        elif key not in ("valid", "test"):
            example = "train.txt or train.csv" if key == "train" else f"{key}2id.txt"
            raise InputError(f"{path} has no {key} file. Add one, such as {example}, or give the files' paths.")
    return files


def find_name_files(path: Path) -> list[Path]:
    """Find the names that come with a source.

    Args:
        path: A source. Only a directory has name files.

    Returns:
        Its `names.*` files or, beside a file of edges, its `nodes.*` files.
    """
    if not path.is_dir():
        return []
    name_files = _find_preferred_files(path, "names")
    if not name_files and _find_preferred_files(path, _EDGE_FILE_PATTERN):
        return _find_preferred_files(path, "nodes")
    return name_files


def read_file_groups(groups: FileGroups) -> dict[str, list[Table]]:
    """Open the files of every source.

    Args:
        groups: The files of each source.

    Returns:
        The tables of each split, in the order of the sources.
    """
    tables: dict[str, list[Table]] = {split: [] for split in SPLITS}
    for files in groups:
        openke_labels = [read_openke_labels(files[key]) for key in _OPENKE_LABEL_KEYS if key in files]
        for split, split_tables in tables.items():
            if split not in files:
                continue
            if openke_labels:
                split_tables.append(read_openke_triples(files[split], *openke_labels))
            else:
                split_tables.append(read_triple_file(files[split], _format_blank_node_scope(split, len(split_tables))))
    return tables


def _format_blank_node_scope(split: str, file_index: int) -> str:
    """Return a distinct prefix for each file, such as `test/2/`. It is empty for the first train file."""
    split_prefix = "" if split == "train" else f"{split}/"
    return f"{split_prefix}{file_index + 1}/" if file_index else split_prefix


def _find_split_candidates(directory: Path) -> dict[str, list[Path]]:
    """Return each split's files in the most preferred format. RDF beside a train table is not a split."""
    tables, graphs, records = (find_split_files(directory, suffixes) for suffixes in _SUFFIX_GROUPS)
    if tables["train"]:  # the RDF may be what the table was converted from, or unrelated
        graphs = {split: [] for split in SPLITS}
    candidates = {split: tables[split] or graphs[split] or records[split] for split in SPLITS}
    candidates["train"] = candidates["train"] or _find_preferred_files(directory, _EDGE_FILE_PATTERN)
    return candidates


def _find_preferred_files(directory: Path, pattern: str) -> list[Path]:
    """Return the files whose stem matches `pattern`, in the most preferred format that has any."""
    matches = (find_files_by_stem(directory, suffixes, pattern) for suffixes in _SUFFIX_GROUPS)
    return next(filter(None, matches), [])
