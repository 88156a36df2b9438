"""Checksums of a directory's files, which detect corruption and accidental edits. They do not authenticate."""

import hashlib
import json
import mmap
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from xxhash import xxh3_128, xxh3_128_digest

from kg_pipeline.io.errors import DEFAULT_REMEDY, wrap_read_errors
from kg_pipeline.io.file_names import CHECKSUMS_FILE
from kg_pipeline.io.json_files import load_json, save_json
from kg_pipeline.io.migrations import migrate_checksum_declaration

# A manifest with this entry makes CHECKSUMS_FILE mandatory.
CHECKSUMS_DECLARATION = {"checksums": CHECKSUMS_FILE}

_BLOCK_BYTES = 1 << 25  # part of the format: changing it changes the checksum of every larger file
_MAX_THREADS = 4  # more would only compete for memory bandwidth


def compute_file_checksum(path: Path) -> str:
    """Compute the checksum of a stored file, hashing its blocks in parallel.

    Args:
        path: The file.

    Returns:
        The hexadecimal XXH3-128 of the concatenated XXH3-128 digests of its blocks.
    """

    def hash_block(offset: int) -> bytes:
        length = min(_BLOCK_BYTES, file_size - offset)
        with mmap.mmap(file.fileno(), length, offset=offset, access=mmap.ACCESS_READ) as block:
            return xxh3_128(block).digest()

    file_size = path.stat().st_size
    with path.open("rb") as file, ThreadPoolExecutor(_MAX_THREADS) as pool:
        digests = pool.map(hash_block, range(0, file_size, _BLOCK_BYTES))
        return xxh3_128(b"".join(digests)).hexdigest()


def compute_sha256(path: Path) -> str:
    """Compute a cryptographic digest, which is slower than `compute_file_checksum`.

    Args:
        path: The file.

    Returns:
        The hexadecimal SHA-256 of its content.
    """
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_checksums(directory: Path, names: Iterable[str] = (".",)) -> dict[str, str]:
    """Hash files in `directory`.

    Args:
        directory: The directory that the result's paths are relative to.
        names: The files and subdirectories to hash, by default all. Those that do not exist are skipped.

    Returns:
        Each file's checksum, by its relative POSIX path.
    """
    checksums = {}
    for name in names:
        for path in [directory / name, *(directory / name).rglob("[!.]*")]:
            if path.is_file() and path != directory / CHECKSUMS_FILE:
                checksums[path.relative_to(directory).as_posix()] = compute_file_checksum(path)
    return checksums


def save_checksums(directory: Path, files: Mapping[str, str] | None = None) -> None:
    """Write a directory's checksum file.

    Args:
        directory: The directory.
        files: The checksums by relative POSIX path. By default, those of all its files are computed.
    """
    files = compute_checksums(directory) if files is None else files
    save_json(directory / CHECKSUMS_FILE, {"files": dict(sorted(files.items())), "checksum": _hash_entries(files)})


def _hash_entries(files: Mapping[str, str]) -> str:
    """Return the checksum by which a checksum file verifies itself."""
    return xxh3_128_digest(json.dumps(files, sort_keys=True).encode()).hex()


@dataclass(frozen=True)
class Checksums:
    """The checksums that were recorded for a directory.

    Attributes:
        directory: The directory that the paths are relative to.
        files: Each file's checksum, by relative POSIX path. None if the directory was written without checksums.
    """

    directory: Path
    files: Mapping[str, str] | None

    @classmethod
    def from_directory(cls, directory: Path, manifest: Mapping[str, Any]) -> Self:
        """Read a directory's checksum file.

        Args:
            directory: A run, checkpoint or saved graph.
            manifest: Its manifest, which declares whether the checksum file must exist.

        Returns:
            The recorded checksums.

        Raises:
            CorruptFileError: If the checksum file is corrupt, or declared and missing.
        """
        path = directory / CHECKSUMS_FILE
        if migrate_checksum_declaration(manifest)["checksums"] is None and not path.exists():
            return cls(directory, None)
        with wrap_read_errors(path):
            content = load_json(path)
            if content["checksum"] != _hash_entries(content["files"]):
                raise ValueError("its entries do not match its own checksum")
            return cls(directory, dict(content["files"]))

    def verify(self, *names: str, remedy: str = DEFAULT_REMEDY) -> None:
        """Compare files with their recorded checksums.

        Args:
            names: Files and subdirectories. One that was never recorded passes only if it does not exist.
            remedy: What the error message advises.

        Raises:
            CorruptFileError: Naming the first file that is missing or has changed.
        """
        if self.files is None:
            return
        for name in names:
            recorded_files = [file for file in self.files if f"{file}/".startswith(f"{name}/")]
            with wrap_read_errors(self.directory / name, remedy):
                if not recorded_files and (self.directory / name).exists():
                    raise ValueError(f"{CHECKSUMS_FILE} has no checksum for it")
            for file in recorded_files:
                with wrap_read_errors(self.directory / file, remedy):
                    if compute_file_checksum(self.directory / file) != self.files[file]:
                        raise ValueError("its checksum has changed since it was written")
