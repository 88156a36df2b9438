"""The indexes over the ids, names and aliases of entities or relations.

A term is one id, name or alias of a label. A key stands for all the terms that have the same normalized text.
"""

import hashlib
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from embeddings.utils.progress import create_progress_bar
from kg_pipeline.io.cache import build_arrays_with_cache
from kg_pipeline.kb.search.ngram_index import BATCH_SIZE, MAX_CHARACTERS, NGramIndex
from kg_pipeline.kb.search.similarity import compute_similarity
from kg_pipeline.kb.source_paths import KB_SOURCE_PATHS
from kg_pipeline.utils.labels import normalize_labels
from kg_pipeline.utils.ragged import find_run_starts, gather_ragged_indices
from kg_pipeline.utils.sorted_arrays import find_in_sorted
from kg_pipeline.utils.text import normalize_text, normalize_without_punctuation, split_words

MAX_RETRIEVED_KEYS = 20_000  # from the n-gram index
MAX_SCORED_KEYS = 1_000  # of those, compared with the query
MIN_SCORE = 0.5
_JOINED_IDS_PER_BISECTION = 1_000  # one binary search from Python takes as long as joining this many ids
_MAX_NAME_SCANS = 8  # after this many lookups by name, building the index is cheaper
_POSTING_BYTES = 4  # the n-gram index has about one posting for each character

PopularityGetter = Callable[[np.ndarray], np.ndarray]  # from label indices to counts


class ExactMatchIndex(NamedTuple):
    """A hash index from normalized text to terms: key i has `terms[offsets[i] : offsets[i + 1]]`.

    Attributes:
        hashes: Each key's 64-bit hash, sorted. A lookup among millions of keys collides once in 10^12.
        offsets: int32, of shape (num_keys + 1,).
        terms: int32 term indices.
    """

    hashes: np.ndarray
    offsets: np.ndarray
    terms: np.ndarray

    @classmethod
    def from_texts(cls, texts: pl.Series, normalize: Callable[[pl.Series], pl.Series]) -> Self:
        """Build the index.

        Args:
            texts: The text of each term.
            normalize: The normalization under which terms share a key.

        Returns:
            An index whose terms are indices into `texts`.
        """
        hashes = np.empty(len(texts), np.int64)
        with create_progress_bar("Indexing names", len(texts), "name") as progress:
            for start in range(0, len(texts), BATCH_SIZE):
                batch = normalize_labels(texts.slice(start, BATCH_SIZE))  # a stored graph may have unnormalized labels
                hashes[start : start + BATCH_SIZE] = _hash_texts(normalize(batch))
                progress.update(len(batch))
        terms = np.argsort(hashes)
        starts = find_run_starts(hashes[terms])
        return cls(hashes[terms[starts]], np.append(starts, len(terms)).astype(np.int32), terms.astype(np.int32))

    def find_keys(self, normalized_texts: pl.Series) -> np.ndarray:
        """Look up texts.

        Args:
            normalized_texts: Texts under the normalization of this index.

        Returns:
            Each text's key, or -1 if no term matches.
        """
        return find_in_sorted(_hash_texts(normalized_texts), self.hashes)

    def get_terms(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Get the terms of some keys.

        Args:
            keys: Non-negative results of `find_keys`.

        Returns:
            The term indices, key by key, and the number of terms of each key.
        """
        indices, term_counts = gather_ragged_indices(self.offsets, keys)
        return self.terms[indices], term_counts


class TermIndex:
    """The terms of a frame of labels, numbered column by column so that ids come first. Each index is built lazily.

    Args:
        labels: A graph's entities or relations, in canonical order.
    """

    def __init__(self, labels: pl.DataFrame) -> None:
        self.labels = labels
        self._scan_count = 0

    @cached_property
    def texts(self) -> pl.Series:
        """The original text of each term."""
        return self._term_table["text"]

    @cached_property
    def label_indices(self) -> np.ndarray:
        """The row of `labels` that each term belongs to."""
        return self._term_table["label_index"].to_numpy()

    @cached_property
    def column_indices(self) -> np.ndarray:
        """The column of `labels` that each term is from."""
        return self._term_table["column_index"].to_numpy()

    @cached_property
    def sorted_run_bounds(self) -> list[int]:
        """The offsets of the runs of ascending ids, from 0 to `len(labels)`."""
        ids = self.labels["id"]
        return [0, *((ids[1:] < ids[:-1]).arg_true() + 1), len(ids)]

    @cached_property
    def normalized_index(self) -> ExactMatchIndex:
        """The index of the terms under `normalize_text`."""
        return self._build_exact_match_index("spellings", normalize_text)

    @cached_property
    def unpunctuated_index(self) -> ExactMatchIndex:
        """The index of the terms under `normalize_without_punctuation`, for mentions in a sentence."""
        return self._build_exact_match_index("bare", normalize_without_punctuation)

    def find_id(self, label_id: str) -> int | None:
        """Look up one id by binary search, which needs no index.

        Args:
            label_id: A value of the `id` column.

        Returns:
            Its label index, or None.
        """
        ids = self.labels["id"]
        for start, stop in self._iter_id_ranges():
            index = bisect_left(ids, label_id, start, stop)
            if index < stop and ids[index] == label_id:
                return index
        return None

    def find_ids(self, label_ids: pl.Series) -> pl.Series:
        """Look up many ids.

        Args:
            label_ids: Values of the `id` column.

        Returns:
            The UInt32 label index of each, or null.
        """
        if len(label_ids) * _JOINED_IDS_PER_BISECTION < len(self.labels):
            return pl.Series([self.find_id(label_id) for label_id in label_ids], dtype=pl.UInt32)
        indexed_ids = self.labels.select("id").with_row_index("label_index")
        return label_ids.to_frame("id").join(indexed_ids, "id", "left", maintain_order="left")["label_index"]

    def scan_names(self, name: str) -> list[int]:
        """Look up a name by a linear scan, so that a command with few lookups builds no index.

        Args:
            name: A value of the `name` column.

        Returns:
            The label indices with exactly this name. After the first few calls, always an empty list.
        """
        self._scan_count += 1
        if self._scan_count > _MAX_NAME_SCANS:
            return []
        return (self.labels["name"] == name).arg_true().to_list()

    def find_similar_keys(self, text: str, get_popularity: PopularityGetter) -> tuple[np.ndarray, np.ndarray]:
        """Run a fuzzy search.

        Args:
            text: The query.
            get_popularity: Decides which candidates are scored if too many have the same overlap.

        Returns:
            Keys of `normalized_index`, and their scores, which are at least `MIN_SCORE`.
        """
        query_words = split_words(pl.Series([text])).item().to_list()
        keys, overlaps = self._ngram_index.retrieve_candidates(query_words, MAX_RETRIEVED_KEYS)
        if not len(keys):
            return keys, overlaps
        terms, term_counts = self.normalized_index.get_terms(keys)
        term_starts = term_counts.cumsum() - term_counts
        popularity = np.maximum.reduceat(get_popularity(self.label_indices[terms]), term_starts)
        keys = keys[np.lexsort((keys, -popularity, -overlaps))[:MAX_SCORED_KEYS]]
        scores = compute_similarity(query_words, split_words(self._get_key_texts(keys).str.head(MAX_CHARACTERS)))
        return keys[scores >= MIN_SCORE], scores[scores >= MIN_SCORE]

    @cached_property
    def _term_table(self) -> pl.DataFrame:
        indexed_labels = self.labels.with_row_index("label_index")
        column_tables = []
        for column_index, column in enumerate(self.labels.columns):
            table = indexed_labels.select("label_index", text=column, column_index=pl.lit(column_index, pl.Int8))
            if column == "aliases":
                table = table.explode("text")
            column_tables.append(table.drop_nulls())
        return pl.concat(column_tables).rechunk()

    @cached_property
    def _ngram_index(self) -> NGramIndex:
        def build_index() -> NGramIndex:
            return NGramIndex.from_texts(self._get_key_texts(np.arange(len(self.normalized_index.hashes))))

        return NGramIndex(**self._build_with_cache("grams", build_index))

    @cached_property
    def _content_digest(self) -> str:
        # Another version of Polars may hash differently.
        return f"{pl.__version__} {hashlib.sha256(self.texts.hash().to_numpy().data).hexdigest()}"

    def _iter_id_ranges(self) -> Iterator[tuple[int, int]]:
        yield 0, len(self.labels)  # one run holds nearly every id, so this usually saves the pass that finds the runs
        yield from pairwise(self.sorted_run_bounds)

    def _get_key_texts(self, keys: np.ndarray) -> pl.Series:
        """Get the text of the first term of each key of `normalized_index`."""
        return self.texts.gather(self.normalized_index.terms[self.normalized_index.offsets[keys]])

    def _build_exact_match_index(self, cache_name: str, normalize: Callable[[pl.Series], pl.Series]) -> ExactMatchIndex:
        arrays = self._build_with_cache(cache_name, lambda: ExactMatchIndex.from_texts(self.texts, normalize))
        return ExactMatchIndex(**arrays)

    def _build_with_cache(self, cache_name: str, build_index: Callable[[], NamedTuple]) -> dict[str, np.ndarray]:
        """Build or load arrays. `cache_name` is a directory on disk: entries under a former name are never evicted."""
        input_bytes = _POSTING_BYTES * int(self.texts.str.len_bytes().cast(pl.Int64).sum())
        return build_arrays_with_cache(
            cache_name, input_bytes, lambda: self._content_digest, lambda: build_index()._asdict(), KB_SOURCE_PATHS
        )


def _hash_texts(texts: pl.Series) -> np.ndarray:
    return texts.hash().to_numpy().view(np.int64)
