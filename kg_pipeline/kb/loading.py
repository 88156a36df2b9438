"""`load`, the entry point for every source of graphs."""

import difflib
import logging
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io import cache
from kg_pipeline.io.file_names import GRAPH_DIRECTORY, GRAPH_MANIFEST_FILE, MANIFEST_FILE
from kg_pipeline.io.input_file import ColumnSelection, InputFile, list_input_files
from kg_pipeline.io.split_files import group_files_by_split
from kg_pipeline.io.tables.table import Table
from kg_pipeline.io.text_files import strip_compression_suffix
from kg_pipeline.kb.datasets import DATASET_NAMES, locate_dataset
from kg_pipeline.kb.input_paths import attach_input_paths
from kg_pipeline.kb.knowledge_base import KnowledgeBase
from kg_pipeline.kb.readers.directories import FileGroups, find_graph_files, find_name_files, read_file_groups
from kg_pipeline.kb.readers.in_memory import read_graph_object
from kg_pipeline.kb.readers.label_encoding import encode_tables
from kg_pipeline.kb.readers.names import apply_names, log_name_coverage, read_name_files, read_name_object
from kg_pipeline.kb.readers.schemas import GraphTable
from kg_pipeline.kb.source_paths import KB_SOURCE_PATHS

logger = logging.getLogger(__name__)

_MIN_SUGGESTION_SIMILARITY = 0.8


def load(
    source: Any,
    *,
    names: Any = None,
    columns: ColumnSelection | None = None,
    name_columns: ColumnSelection | None = None,
    encoding: str | None = None,
    worksheet: str | None = None,
) -> KnowledgeBase:
    """Read a graph.

    Args:
        source: A file (a table, JSON, a workbook, RDF or GraphML), a directory of splits, a known name such as "umls"
            or "fb2m", or a list or glob pattern of these; a polars or pandas frame, an iterable of
            (head, relation, tail), a NetworkX graph, a PyKEEN dataset or triples factory, or a `KnowledgeBase`.
        names: A file, list of files, frame or mapping from entity id to name, in place of the names in `source`.
            Further names of an id are aliases. A relation whose id is a code, such as P19, can be named too.
        columns: The columns of a table, by header name or number from 1: `{"head": "drug", "tail": 3}`, or
            `"head,tail,relation"` for their order in the file. By default they are detected.
        name_columns: Likewise, the `id` and `name` columns of `names`.
        encoding: The encoding of text files that are not UTF-8 or UTF-16, such as "gbk".
        worksheet: The worksheet to read from a workbook that has several.

    Returns:
        The graph, with the splits that the source has.

    Raises:
        InputError: With the file, the line, the cause and the remedy.
    """
    name_files = list_input_files(names, columns=name_columns, encoding=encoding, worksheet=worksheet)
    for file in name_files:
        if not file.path.is_file():
            raise InputError(f"There is no names file {file}. Check the path.")
    files = list_input_files(source, columns=columns, encoding=encoding, worksheet=worksheet)
    if files:
        kb = _load_files(files, name_files, use_directory_names=names is None)
    else:
        kb = source if isinstance(source, KnowledgeBase) else _build_graph("graph", read_graph_object(source, columns))
        kb = _apply_name_files(kb, name_files)
    if names is not None and not name_files:
        kb = apply_names(kb, read_name_object(names, name_columns))
    if not isinstance(source, KnowledgeBase):
        _log_data_warnings(kb)
    if names is not None:
        log_name_coverage(kb)
    return attach_input_paths(kb, source, names)


def _build_graph(name: str, tables: Mapping[str, Sequence[Table]]) -> KnowledgeBase:
    """Encode the tables of each split, and apply the names that they contain."""
    kb = encode_tables(name, tables)
    name_batches: list[pl.DataFrame] = []
    for table in chain(*tables.values()):
        if isinstance(table, GraphTable):
            name_batches += table.name_batches
    return apply_names(kb, name_batches) if name_batches else kb


def _apply_name_files(kb: KnowledgeBase, name_files: Sequence[InputFile]) -> KnowledgeBase:
    return apply_names(kb, read_name_files(name_files)) if name_files else kb


def _load_files(files: list[InputFile], name_files: list[InputFile], use_directory_names: bool) -> KnowledgeBase:
    """Load files, directories and named datasets as one graph, which is named after the first."""
    try:
        name = _get_graph_name(files[0])
        files = [file.with_path(_locate_source(file)) for file in files]
        saved_directories = list(filter(None, map(_find_saved_graph, files)))
        if saved_directories and len(files) > 1:
            raise InputError(
                f"{saved_directories[0]} is a saved graph, which cannot be combined. Give its source files."
            )
        if saved_directories:
            return _apply_name_files(KnowledgeBase.open(saved_directories[0]), name_files)
        groups = group_files_by_split(files, find_graph_files)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}). Check the path.") from error
    if len(files) > 1:
        name += f"+{len(files) - 1}"

    def parse_files() -> KnowledgeBase:
        return _apply_name_files(_build_graph(name, read_file_groups(groups)), name_files)

    kb = _parse_graph_with_cache(groups, name_files, parse_files)  # a name file can be as large as the graph
    if use_directory_names:
        kb = _apply_directory_names(kb, groups, files)
    return kb if kb.name == name else replace(kb, name=name)  # two paths can resolve to one cache entry


def _get_graph_name(source: InputFile) -> str:
    """Return the name of a directory, the stem of a file, or a dataset's name in lower case."""
    if source.path.is_dir():
        return source.path.resolve().name
    if source.path.exists():
        return strip_compression_suffix(source.path).stem
    return source.source.lower()


def _locate_source(source: InputFile) -> Path:
    """Return the file or directory of a source. An existing path takes precedence over a dataset's name."""
    if source.source and source.path.exists():
        return source.path
    if source.source.lower() in DATASET_NAMES:
        return locate_dataset(source.source.lower())
    candidates = [*DATASET_NAMES, *map(str, source.path.parent.glob("*"))]
    matches = difflib.get_close_matches(source.source, candidates, n=1, cutoff=_MIN_SUGGESTION_SIMILARITY)
    hint = f"Did you mean {matches[0]}?" if matches else f"Give a path, or one of {', '.join(DATASET_NAMES)}."
    raise InputError(f"There is no file, directory or known graph {source.source!r}. {hint}")


def _find_saved_graph(source: InputFile) -> Path | None:
    """Return the directory that `KnowledgeBase.save` wrote, if `source` is one or is a run that contains one."""
    if (source.path / GRAPH_MANIFEST_FILE).is_file():
        return source.path
    graph_directory = source.path / GRAPH_DIRECTORY
    is_run = (source.path / MANIFEST_FILE).is_file() and (graph_directory / GRAPH_MANIFEST_FILE).is_file()
    return graph_directory if is_run else None


def _parse_graph_with_cache(
    groups: FileGroups, name_files: Sequence[InputFile], parse: Callable[[], KnowledgeBase]
) -> KnowledgeBase:
    """Return the cached graph if the files, their options and the source code are unchanged, or else `parse()`."""
    files = [*chain.from_iterable(group.values() for group in groups), *name_files]
    paths = [file.path for file in files]
    if sum(path.stat().st_size for path in paths) < cache.MIN_INPUT_BYTES:
        return parse()
    options = [(file.columns, file.encoding, file.worksheet) for file in files]
    splits = [list(group) for group in groups]
    directory = cache.get_cache_directory() / "graphs" / cache.compute_cache_key([path.resolve() for path in paths])
    entry = directory / cache.compute_cache_key((options, splits), [*paths, *KB_SOURCE_PATHS])
    with suppress(InputError):  # the entry is missing or corrupt
        return KnowledgeBase.open(entry)
    kb = parse()
    shutil.rmtree(directory, ignore_errors=True)
    with cache.warn_on_cache_write_error("graph"):
        kb.save(entry)
    return kb


def _apply_directory_names(kb: KnowledgeBase, groups: FileGroups, sources: Sequence[InputFile]) -> KnowledgeBase:
    """Apply the name files in the directories among `sources`. They were not requested, so an error only warns."""
    name_files = []
    try:
        for source in sources:
            paths = find_name_files(source.path)
            if len(paths) > 1:
                raise InputError(f"There are both {paths[0]} and {paths[1].name}. Keep one, or give one as the names.")
            name_files += [replace(source.with_path(path), columns=None) for path in paths]
        if not name_files:
            return kb
        named_kb = _parse_graph_with_cache(groups, name_files, lambda: _apply_name_files(kb, name_files))
        if not (named_kb.entities["name"].count() or named_kb.relations["name"].count()):
            raise InputError(f"{name_files[0]} has none of the graph's ids, such as {kb.entities['id'][0]!r}.")
    except InputError as error:
        logger.warning(f"The directory's names were not used. {error}")
        return kb
    return named_kb


def _log_data_warnings(kb: KnowledgeBase) -> None:
    """Warn about dropped rows and quoted labels. This reads only the result, so a cache hit gives the same warnings."""
    if kb.duplicate_count:
        logger.warning(f"{kb.name}: duplicate triples count once; {kb.duplicate_count:,} dropped.")
    if kb.leak_count:
        logger.warning(f"{kb.name}: triples that leak between splits stay in the earliest; {kb.leak_count:,} dropped.")
    if kb.relations["id"].str.contains('^".*"$').all():
        logger.warning(
            f"{kb.name}: every relation is in quotes. Only comma- and semicolon-delimited files are unquoted."
        )
