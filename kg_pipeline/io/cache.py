"""A disk cache for the results of parsing and indexing large inputs."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import platformdirs

from embeddings.utils.errors import InputError
from kg_pipeline.io.arrays import load_arrays, save_arrays
from kg_pipeline.io.checksums import compute_sha256
from kg_pipeline.io.filesystem import expand_user

logger = logging.getLogger(__name__)

MIN_INPUT_BYTES = 1 << 23  # a smaller input takes negligible time to parse or index
MAX_ENTRIES_PER_KIND = 6  # of arrays; the least recently used entry is evicted first
_KEY_LENGTH = 16  # hexadecimal digits


def get_cache_directory() -> Path:
    """Return `KG_PIPELINE_CACHE` if it is set, and otherwise the user's cache directory for this package."""
    return expand_user(os.environ.get("KG_PIPELINE_CACHE") or platformdirs.user_cache_dir("kg-pipeline"))


def compute_cache_key(value: object, paths: Iterable[Path] = ()) -> str:
    """Compute the name of a cache entry.

    Args:
        value: The inputs that are not files. Its `repr` is hashed.
        paths: Input files and source code. A directory stands for the Python files under it.

    Returns:
        A hexadecimal key, which changes whenever `value` or one of the files does.
    """
    files = []
    for path in paths:
        files += sorted(path.rglob("*.py")) if path.is_dir() else [path]
    # A tool can restore a file's mtime, but not its ctime.
    states = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino) for stat in map(Path.stat, files)]
    return hashlib.sha256(repr((value, states)).encode()).hexdigest()[:_KEY_LENGTH]


def build_arrays_with_cache(
    kind: str,
    input_bytes: int,
    compute_digest: Callable[[], str],
    build: Callable[[], dict[str, np.ndarray]],
    source_paths: Sequence[Path],
) -> dict[str, np.ndarray]:
    """Build arrays, or memory-map the cached ones of an equal input.

    Args:
        kind: The subdirectory of the cache for this type of arrays.
        input_bytes: The size of the input. Below `MIN_INPUT_BYTES`, the cache is not used.
        compute_digest: Returns a digest of the input's content.
        build: Computes the arrays.
        source_paths: The source files and directories whose code determines the arrays.

    Returns:
        The arrays by name.
    """
    if input_bytes < MIN_INPUT_BYTES:
        return build()
    directory = get_cache_directory() / "indexes" / kind
    key = compute_cache_key(compute_digest(), source_paths)
    for entry in directory.glob(f"{key}-*.safetensors"):
        with suppress(InputError, OSError):
            if entry.stem == f"{key}-{compute_sha256(entry)}":  # corrupt arrays would give wrong results, not errors
                with suppress(OSError):  # a read-only cache is still usable
                    os.utime(entry)
                return load_arrays(entry)
    arrays = build()
    with warn_on_cache_write_error("index"):
        temp_path = directory / f"{os.getpid()}.safetensors"
        save_arrays(temp_path, arrays)
        temp_path.replace(directory / f"{key}-{compute_sha256(temp_path)}.safetensors")
        entries = sorted(directory.glob("*.safetensors"), key=os.path.getmtime)
        for entry in entries[:-MAX_ENTRIES_PER_KIND]:
            entry.unlink(missing_ok=True)
    return arrays


@contextmanager
def warn_on_cache_write_error(description: str) -> Iterator[None]:
    """Log a failure to write a cache entry in the block, instead of raising it.

    Args:
        description: A noun for what is cached, for the warning.
    """
    try:
        yield
    except (OSError, InputError) as error:
        logger.warning(f"The {description} was not cached ({error}). Set KG_PIPELINE_CACHE to a writable directory.")
