"""The paths that a call's arguments name, which its outputs must not replace."""

import copy
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import list_input_files
from kg_pipeline.kb.datasets import SAMPLE_DIRECTORY
from kg_pipeline.kb.readers.directories import find_graph_files, find_name_files

Graph = TypeVar("Graph")


def list_input_paths(*sources: Any) -> tuple[Path, ...]:
    """List the paths that `sources` are read from, without reading them.

    Args:
        sources: Each a path, a glob pattern, a list of them, or an object with `input_paths`. Others are ignored.

    Returns:
        Absolute paths, which stay valid if the working directory changes. A directory is followed by its split files
        and name files.
    """
    paths: list[Path] = []
    for source in sources:
        paths += getattr(source, "input_paths", ())
        for file in list_input_files(source):
            is_sample = file.source.lower() == "sample" and not file.path.exists()
            path = SAMPLE_DIRECTORY if is_sample else file.path.absolute()
            paths.append(path)
            with suppress(InputError, OSError):  # a run has no splits, and the reader reports other errors
                paths += [*find_graph_files(path).values(), *find_name_files(path)]
    return tuple(dict.fromkeys(paths))


def attach_input_paths(kb: Graph, *sources: Any) -> Graph:
    """Record more input paths on a graph.

    Args:
        kb: A `KnowledgeBase`, which is not modified.
        sources: As for `list_input_paths`.

    Returns:
        `kb`, or a shallow copy of it, whose `input_paths` include those of `sources`.
    """
    input_paths = list_input_paths(kb, *sources)
    if input_paths != list_input_paths(kb):
        kb = copy.copy(kb)  # `replace` would drop the cached fingerprint and indexes
        vars(kb)["input_paths"] = input_paths
    return kb
