"""Streaming of text files, compressed or not, in blocks of bounded size."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any

import polars as pl

from embeddings.utils.errors import InputError
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.io.charsets import SAMPLE_BYTES, detect_encoding
from kg_pipeline.io.input_file import InputFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK_CHARACTERS = 1 << 22
MAX_LINE_CHARACTERS = 50_000_000  # a line of a grouped format can hold a very long list
MAX_EXPANSION_RATIO = 500  # real datasets compress 5 to 30 times
_MIN_COMPRESSED_BYTES = 40_000  # a smaller file counts as this size, so any file may expand to 20 MB
_PREFETCHED_BLOCKS = 3


def _open_single_member(file: IO[bytes]) -> IO[bytes]:
    """Open the only file of a ZIP archive, ignoring macOS metadata."""
    archive = zipfile.ZipFile(file)
    members = [name for name in archive.namelist() if not (name.endswith("/") or name.startswith("__MACOSX"))]
    if len(members) != 1:
        raise InputError(f"{file.name} holds {len(members)} files, not one. Extract it and give the directory.")
    return archive.open(members[0])


DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zstd": zstd.open,
    ".zip": _open_single_member,
}
# zipfile raises RuntimeError for a password or an unknown compression method.
_READ_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


def strip_compression_suffix(path: Path) -> Path:
    """Return the name that a file would have after decompression.

    Args:
        path: Any file's path.

    Returns:
        The file name without its directory: `a.csv` for `data/a.csv.gz`.
    """
    return Path(path.stem if path.suffix.lower() in DECOMPRESSORS else path.name)


def get_format_suffix(path: PathLike[str]) -> str:
    """Return the suffix that names a file's format.

    Args:
        path: Any file's path.

    Returns:
        The suffix in lower case: `.csv` for `a.CSV.gz`.
    """
    return strip_compression_suffix(Path(path)).suffix.lower()


def validate_expansion(path: PathLike[str], expanded_size: int, compressed_bytes: int) -> None:
    """Reject a decompression bomb.

    Args:
        path: The file, for the message.
        expanded_size: The number of bytes, characters or cells that were decompressed.
        compressed_bytes: The number of bytes that they came from.

    Raises:
        InputError: If their ratio exceeds `MAX_EXPANSION_RATIO`.
    """
    if expanded_size > MAX_EXPANSION_RATIO * max(compressed_bytes, _MIN_COMPRESSED_BYTES):
        raise InputError(
            f"{path} expands to over {MAX_EXPANSION_RATIO} times its size, which is the limit. "
            "If you trust it, decompress it to text first."
        )


@contextmanager
def open_binary(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Open a file, and decompress it if its suffix is in `DECOMPRESSORS`.

    Args:
        path: The file.

    Yields:
        The decompressed stream, and the underlying file.

    Raises:
        InputError: If opening, reading or decompressing fails.
    """
    decompress = DECOMPRESSORS.get(path.suffix.lower(), lambda file: file)
    try:
        with path.open("rb") as raw_file, decompress(raw_file) as stream:
            yield stream, raw_file
    except _READ_ERRORS as error:
        raise InputError(f"{path} cannot be read ({error}). Check that it is complete and readable.") from error


def detect_file_encoding(file: InputFile) -> str:
    """Apply `detect_encoding` to the first `SAMPLE_BYTES` of a file.

    Args:
        file: The file, whose `encoding` is the default.

    Returns:
        The codec's name.
    """
    with open_binary(file.path) as (stream, _):
        return detect_encoding(str(file), stream.read(SAMPLE_BYTES), file.encoding)


def read_text(path: PathLike[str]) -> Iterator[str]:
    """Decode a file in blocks that end at a line break, with a progress bar.

    Args:
        path: The file. An `InputFile` supplies its encoding.

    Yields:
        Text in which undecodable bytes are surrogate escapes. `encode_utf8` rejects them with their line number.

    Raises:
        InputError: If the file cannot be read or decoded, or expands past the limit.
    """
    file = InputFile.from_source(path)
    encoding = detect_file_encoding(file)
    character_count = 0
    is_undetermined = encoding == "utf-8" and file.encoding is None  # until a block has a non-ASCII byte
    block_encoding = encoding
    with (
        open_binary(file.path) as (binary_stream, raw_file),
        io.TextIOWrapper(binary_stream, encoding=encoding, errors="surrogateescape") as stream,
        create_progress_bar(f"Reading {file.path.name}", file.path.stat().st_size, "B") as bar,
    ):
        try:
            while text := stream.read(BLOCK_CHARACTERS) + stream.readline(MAX_LINE_CHARACTERS):
                character_count += len(text)
                validate_expansion(file, character_count, raw_file.tell())  # on the part read, so as to stop early
                if is_undetermined and not text.isascii():
                    block_encoding = detect_encoding(str(file), text.encode(encoding, "surrogateescape"), None)
                    is_undetermined = False
                if block_encoding != encoding:
                    text = text.encode(encoding, "surrogateescape").decode(block_encoding, "surrogateescape")
                # Concatenated files keep their byte-order marks.
                yield text.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                bar.update(raw_file.tell() - bar.n)
        except UnicodeError as error:  # surrogateescape does not cover the bytes of a multibyte code below 128
            raise _build_decoding_error(str(file), encoding) from error


def read_utf8(path: PathLike[str]) -> bytes:
    """Read a whole file as `read_text` does, and validate it with `encode_utf8`.

    Args:
        path: The file. An `InputFile` supplies its encoding.

    Returns:
        Its text in UTF-8.
    """
    return encode_utf8(path, "".join(read_text(path)), first_line=1)


def encode_utf8(path: PathLike[str], text: str, first_line: int) -> bytes:
    """Validate a block of `read_text`, and encode it.

    Args:
        path: The file that the block is from.
        text: The block.
        first_line: The number of its first line, from 1.

    Returns:
        The block in UTF-8.

    Raises:
        InputError: With the line of the first undecodable byte or NUL character.
    """
    try:
        encoded = text.encode()
        error_index = text.find("\0")
    except UnicodeEncodeError as error:
        error_index = error.start
    if error_index >= 0:
        line = first_line + text.count("\n", 0, error_index)
        encoding = detect_file_encoding(InputFile.from_source(path))
        raise _build_decoding_error(f"{path}, line {line}", encoding, has_nul=text[error_index] == "\0")
    return encoded


def _build_decoding_error(location: str, encoding: str, has_nul: bool = False) -> InputError:
    cause = f"not {encoding.upper().removesuffix('-SIG')} text"
    if has_nul:
        cause += ", as it has a NUL character"
    return InputError(
        f"{location}: {cause}. Give its encoding with --encoding (encoding= in Python), "
        "such as cp1252 or utf-16-le, or save it as UTF-8 (in Excel, 'CSV UTF-8'). "
        "If it is an archive, extract it; if it is an .xls or .ods workbook, save it as .xlsx."
    )


def read_lines(path: PathLike[str]) -> Iterator[pl.DataFrame]:
    """Read the lines of a file on a background thread.

    Args:
        path: The file. An `InputFile` supplies its encoding.

    Returns:
        Line blocks: frames with the columns `line` (the number, from 1) and `text`.

    Raises:
        InputError: If the file cannot be read or decoded, or a line exceeds `MAX_LINE_CHARACTERS`.
    """
    return prefetch_blocks(_read_line_blocks(path))


def read_nonblank_lines(path: PathLike[str]) -> Iterator[pl.DataFrame]:
    """Read lines as `read_lines` does, and omit the blank ones.

    Args:
        path: The file. An `InputFile` supplies its encoding.

    Returns:
        Line blocks, none of which is empty.
    """
    blocks = (block.filter(pl.col("text").str.strip_chars() != "") for block in read_lines(path))
    return filter(len, blocks)


def prefetch_blocks(blocks: Generator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Run a generator on a background thread, a few items ahead of the caller.

    Args:
        blocks: The generator, which is closed when the iteration ends.

    Yields:
        Its items, in order.
    """
    with closing(blocks), ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(next, blocks, None) for _ in range(_PREFETCHED_BLOCKS))
        while (block := futures.popleft().result()) is not None:
            futures.append(executor.submit(next, blocks, None))
            yield block


def _read_line_blocks(path: PathLike[str]) -> Generator[pl.DataFrame]:
    line = 1
    for text in read_text(path):
        block = pl.read_lines(encode_utf8(path, text, line), name="text", row_index_name="line", row_index_offset=line)
        if len(text) >= BLOCK_CHARACTERS + MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path}, line {block['line'][-1]}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "Break it into shorter lines."
            )
        line += len(block)
        yield block
