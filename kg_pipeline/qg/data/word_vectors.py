"""Readers of pretrained word vectors: GloVe text files, and word2vec text or binary files."""

import logging
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.filesystem import expand_user
from kg_pipeline.io.text_files import DECOMPRESSORS, read_lines, strip_compression_suffix

logger = logging.getLogger(__name__)

_MAX_DIM = 4_096
_MAX_WORD_BYTES = 1_000
_MAX_HEADER_BYTES = 100
_BINARY_DTYPE = np.dtype("<f4")


def load_word_vectors(file: str | PathLike[str], words: Sequence[str]) -> np.ndarray:
    """Load the vectors of a vocabulary. Matching ignores case, and a lower-case entry takes precedence.

    Args:
        file: A text file, or a word2vec binary file whose name ends in .bin. Either may be compressed.
        words: The lower-case vocabulary.

    Returns:
        Float32 vectors of shape (len(words), dim), with zeros for a word that is not in the file.

    Raises:
        InputError: If the file is missing or malformed, or has none of `words`.
    """
    path = expand_user(file)
    if not path.is_file():
        raise InputError(f"The word_vectors file {str(file)!r} does not exist. Check the path.")
    is_binary = strip_compression_suffix(path).suffix.lower() == ".bin"
    read_entries = _read_binary_entries if is_binary else _read_text_entries
    vectors_by_word = {}
    for word, vector in read_entries(path, set(words)):
        if not np.isfinite(vector).all():
            raise InputError(f"{path}: the vector of {word!r} is not finite. Restore the file from a copy.")
        if word.islower() or word.lower() not in vectors_by_word:
            vectors_by_word[word.lower()] = vector
    if not vectors_by_word:
        raise InputError(
            f"{path} has none of the {len(words):,} vocabulary words. Use word_vectors in the questions' language."
        )
    logger.info(f"{path.name} has vectors for {len(vectors_by_word):,} of {len(words):,} words.")
    zero_vector = np.zeros_like(next(iter(vectors_by_word.values())))
    return np.stack([vectors_by_word.get(word, zero_vector) for word in words])


def _read_text_entries(path: Path, vocabulary: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the words of a text file that are in `vocabulary` when lower-cased, with their vectors."""
    dim = None
    first_field = pl.col("text").str.extract(r"^(\S+)").str.to_lowercase()
    for block in read_lines(path):
        for line_number, text in block.filter(first_field.is_in(vocabulary)).iter_rows():
            word, *values = text.split()
            if line_number == 1 and word.isdigit() and len(values) == 1:  # the word2vec header
                continue
            if dim and len(values) > dim and not values[0][-1].isdigit():  # GloVe 840B has words with spaces
                continue
            dim = dim or len(values)
            try:
                yield word, np.array(values, np.float32).reshape(max(dim, 1))
            except ValueError:
                raise InputError(
                    f"{path}, line {line_number}: expected a word and {dim or 'some'} numbers. "
                    "word_vectors must be a GloVe or word2vec file."
                ) from None


def _read_binary_entries(path: Path, vocabulary: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the words of a binary file that are in `vocabulary` when lower-cased, with their vectors."""
    decompress = DECOMPRESSORS.get(path.suffix.lower(), lambda file: file)
    try:
        with path.open("rb") as raw_file, decompress(raw_file) as file:
            entry_count, dim = map(int, file.readline(_MAX_HEADER_BYTES).split())
            if not 0 < dim <= _MAX_DIM:
                raise ValueError(f"dimension {dim}")
            for _ in range(entry_count):
                word = _read_binary_word(file)
                vector = np.frombuffer(file.read(_BINARY_DTYPE.itemsize * dim), _BINARY_DTYPE, dim)
                if word.lower() in vocabulary:
                    yield word, vector
    except (ValueError, OSError, EOFError) as error:
        raise InputError(
            f"{path} is not a complete word2vec binary file ({error}). Pass one, or a text file, as word_vectors."
        ) from error


def _read_binary_word(file: IO[bytes]) -> str:
    """Read up to and including the next space."""
    word = bytearray()
    while (byte := file.read(1)) not in (b" ", b"") and len(word) < _MAX_WORD_BYTES:
        word += byte
    return word.strip().decode(errors="replace")
