"""An inverted index that retrieves candidates for fuzzy matching.

A text has three kinds of key: the trigrams of its words, its words, and the concatenation of its words. One typo can
change every trigram of a short word, so a query also looks up the keys within one edit of its words and of their
concatenation.
"""

import string
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from embeddings.utils.progress import create_progress_bar
from kg_pipeline.utils.ragged import find_run_starts
from kg_pipeline.utils.sorted_arrays import find_in_sorted
from kg_pipeline.utils.text import split_words

MAX_CHARACTERS = 200  # of a query, and of the indexed prefix of a text
MAX_POSTINGS = 1_000_000  # read by one query, rarest keys first
BATCH_SIZE = 100_000  # texts

_TRIGRAM_WEIGHT = 1
_WORD_WEIGHT = 3  # compensates for the trigrams that a typo changes
_CONCATENATION_WEIGHT = 20
_MIN_EDITED_LENGTH = 3  # characters
_EDIT_ALPHABET = string.ascii_lowercase + string.digits


class NGramIndex(NamedTuple):
    """Posting lists in CSR form: the texts that have `keys[i]` are `postings[offsets[i] : offsets[i + 1]]`.

    Attributes:
        keys: Sorted 32-bit hashes. A collision only adds candidates.
        offsets: Shape (num_keys + 1,).
        postings: int32 text indices.
        word_counts: The number of words in each text.
    """

    keys: np.ndarray
    offsets: np.ndarray
    postings: np.ndarray
    word_counts: np.ndarray

    @classmethod
    def from_texts(cls, texts: pl.Series) -> Self:
        """Build the index.

        Args:
            texts: Strings, of which the first `MAX_CHARACTERS` characters are indexed.

        Returns:
            An index whose postings are indices into `texts`.
        """
        buffer = bytearray()  # grows in place, whereas concatenating the batches would double the memory
        word_counts = np.empty(len(texts), np.int32)
        with create_progress_bar("Indexing names for search", len(texts), "name") as progress:
            for start in range(0, len(texts), BATCH_SIZE):
                word_lists = split_words(texts.slice(start, BATCH_SIZE).str.head(MAX_CHARACTERS))
                word_counts[start : start + BATCH_SIZE] = word_lists.list.len()
                batch_keys = _extract_keys(word_lists)
                # The key is in the high 32 bits and the text index in the low ones, so one sort orders both.
                entries = _hash_keys(batch_keys["key"]).astype(np.int64) << 32
                entries |= batch_keys["text_index"].to_numpy() + start
                buffer += pl.Series(entries).unique().to_numpy().data
                progress.update(len(word_lists))
            entries = np.frombuffer(buffer, "<i8")
            entries.sort()
        postings, keys = entries.view("<i4").reshape(-1, 2).T
        starts = find_run_starts(keys)
        return cls(keys[starts], np.append(starts, len(keys)), postings.copy(), word_counts)

    def retrieve_candidates(self, query_words: list[str], max_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Retrieve the texts that share the most keys with a query.

        Args:
            query_words: The query's normalized words.
            max_count: The maximum number of texts.

        Returns:
            Text indices in no particular order, and each one's overlap: about the total weight of its shared keys.
        """
        query_keys = _extract_query_keys(query_words)
        key_indices = find_in_sorted(_hash_keys(query_keys["key"]), self.keys)
        weights = query_keys["weight"].to_numpy()[key_indices >= 0]
        key_indices = key_indices[key_indices >= 0]
        starts = self.offsets[key_indices]
        posting_counts = self.offsets[key_indices + 1] - starts
        shared_weights = np.zeros(len(self.word_counts), np.int16)
        remaining_postings = MAX_POSTINGS
        for key in np.argsort(posting_counts, kind="stable"):
            postings = self.postings[starts[key] :][: min(posting_counts[key], remaining_postings)]
            shared_weights[postings] += weights[key]
            remaining_postings -= len(postings)
        text_indices = np.flatnonzero(shared_weights > 0)
        # The text with fewer words wins a tie.
        overlaps = shared_weights[text_indices] - self.word_counts[text_indices] / MAX_CHARACTERS
        overlap_frame = pl.Series(overlaps).to_frame("overlap").with_row_index()
        selected = overlap_frame.top_k(max_count, by="overlap")["index"].to_numpy()
        return text_indices[selected], overlaps[selected]


def _hash_keys(keys: pl.Series) -> np.ndarray:
    return keys.hash().to_numpy().astype(np.int32)


def _extract_keys(word_lists: pl.Series) -> pl.DataFrame:
    """Build one row of `text_index`, `key` and `weight` for each key of each list of words."""
    texts = word_lists.to_frame("words").with_row_index("text_index").filter(pl.col("words").list.len() > 0)
    concatenations = texts.select(
        "text_index", key=_to_concatenation_key(pl.col("words").list.join("")), weight=_CONCATENATION_WEIGHT
    )
    words = texts.explode("words").select("text_index", key=_to_word_key(pl.col("words")), weight=_WORD_WEIGHT)
    trigrams = (
        words.with_columns(start=pl.int_ranges(pl.col("key").str.len_chars() - 2))
        .explode("start")
        .select("text_index", key=pl.col("key").str.slice("start", 3), weight=_TRIGRAM_WEIGHT)
    )
    return pl.concat([concatenations, words, trigrams])


def _to_word_key(word: pl.Expr) -> pl.Expr:
    return " " + word + " "


def _to_concatenation_key(concatenation: pl.Expr) -> pl.Expr:
    return "=" + concatenation


def _extract_query_keys(query_words: list[str]) -> pl.DataFrame:
    """Build one row of `key` and `weight` for each distinct key of the query and of its single edits."""
    edited_words = []
    for word in query_words:
        edited_words += _list_single_edits(word)
    edited_concatenations = _list_single_edits("".join(query_words))
    word_keys = _to_word_key(pl.lit(pl.Series(edited_words, dtype=pl.String)))
    concatenation_keys = _to_concatenation_key(pl.lit(pl.Series(edited_concatenations, dtype=pl.String)))
    keys = [
        _extract_keys(pl.Series([query_words], dtype=pl.List(pl.String))).drop("text_index"),
        pl.select(key=word_keys, weight=_WORD_WEIGHT),
        pl.select(key=concatenation_keys, weight=_CONCATENATION_WEIGHT),
    ]
    return pl.concat(keys).unique("key", keep="first", maintain_order=True)


def _list_single_edits(word: str) -> list[str]:
    """List the results of one deletion, transposition, insertion or substitution, or none for a short word."""
    if len(word) < _MIN_EDITED_LENGTH:
        return []
    splits = [(word[:index], word[index:]) for index in range(len(word) + 1)]
    edits = [prefix + suffix[1:] for prefix, suffix in splits]
    edits += [prefix + suffix[1::-1] + suffix[2:] for prefix, suffix in splits]
    for prefix, suffix in splits:
        edits += [prefix + character + suffix for character in _EDIT_ALPHABET]
        edits += [prefix + character + suffix[1:] for character in _EDIT_ALPHABET]
    return edits
