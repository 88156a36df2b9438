"""Stored JSON objects, such as manifests and results."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kg_pipeline.io.atomic import write_atomically
from kg_pipeline.io.errors import wrap_read_errors


def save_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write an indented JSON file atomically.

    Args:
        path: The destination.
        content: The JSON object, without NaN or infinite values.
    """
    with write_atomically(path) as temp_path:
        temp_path.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n")


def load_json(path: Path) -> dict[str, Any]:
    """Read a JSON file that this package wrote.

    Args:
        path: The file.

    Returns:
        Its top-level object.

    Raises:
        CorruptFileError: If the file is missing, or does not hold a JSON object.
    """
    with wrap_read_errors(path):
        return {**json.loads(path.read_bytes())}
