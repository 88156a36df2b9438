"""The source code that determines a parsed graph and its indexes. An edit to it invalidates their cache entries."""

from pathlib import Path

import embeddings

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
KB_SOURCE_PATHS = (
    _PACKAGE_DIRECTORY / "kb",
    _PACKAGE_DIRECTORY / "io",
    _PACKAGE_DIRECTORY / "utils",
    Path(embeddings.__file__).parent,  # builds the adjacency, and defines directed relation ids
)
