"""Settings and study definitions in user-written TOML files."""

import re
import tomllib
from collections.abc import Mapping
from os import PathLike
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.io.filesystem import expand_user

_MAX_CHARACTERS = 100_000


def load_config(path: str | PathLike[str] | None) -> dict[str, Any]:
    """Read a TOML file, which may have a byte-order mark and Windows line endings.

    Args:
        path: The file, or None for an empty configuration.

    Returns:
        Its content, with all keys in lower case and with underscores for hyphens and spaces.

    Raises:
        InputError: If the file is unreadable, too large or not valid TOML, or two keys differ only in spelling.
    """
    if path is None:
        return {}
    text = _read_text(path)
    try:
        return _normalize_keys(tomllib.loads(text), path)
    except RecursionError:
        raise InputError(f"{path} nests its arrays or tables too deeply. Give a file of settings.") from None
    except InputError:
        raise
    except tomllib.TOMLDecodeError as error:
        lines = text.split("\n")
        position = re.search(r"\(at line (\d+)", str(error))  # absent for an error at the end of the document
        line = int(position[1]) if position else text.rstrip().count("\n") + 1
        raise InputError(
            f"{path} cannot be read as TOML: {error}. Correct line {line}, {lines[line - 1]!r:.80}. The syntax is "
            "name = value, with a string or path in straight single quotes, and # before a title or comment."
        ) from error
    except ValueError as error:
        raise InputError(f"{path} cannot be read as TOML: an integer has too many digits. Shorten it.") from error


def resolve_overrides(config: str | PathLike[str] | None, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Combine the settings that a user gave in a file and as arguments.

    Args:
        config: A TOML file of settings, or None.
        arguments: Settings that take precedence over the file's. Those that are None count as omitted.

    Returns:
        The settings that override the defaults.
    """
    return load_config(config) | {name: value for name, value in arguments.items() if value is not None}


def _read_text(path: str | PathLike[str]) -> str:
    """Read a UTF-8 file of at most `_MAX_CHARACTERS`, or raise `InputError`."""
    try:
        with expand_user(path).open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"{path} is longer than the limit of {_MAX_CHARACTERS:,} characters. Give a file of settings.")
    return text


def _normalize_keys(table: dict[str, Any], path: str | PathLike[str]) -> dict[str, Any]:
    """Convert the keys of `table` and of its nested tables to snake case."""
    normalized_table: dict[str, Any] = {}
    for key, value in table.items():
        name = re.sub(r"[-\s]", "_", key.strip().lower())
        if name in normalized_table:
            raise InputError(f"{path} gives {name} twice, the second time as {key}. Keep one.")
        normalized_table[name] = _normalize_keys(value, path) if isinstance(value, dict) else value
    return normalized_table
