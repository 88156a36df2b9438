"""The string similarity that ranks the candidates of a fuzzy search."""

import numpy as np
import polars as pl

_MAX_FUZZY_SCORE = 0.99  # only an exact match scores 1
_MIN_WORD_SIMILARITY = 0.6  # less similar words count as unrelated
_PARTIAL_MATCH_SCORE = 0.7  # for a prefix of a word, or a negligible part of a name; rises to 1 with the coverage
_SUBSTRING_SCORE = 0.6  # the minimum for a query that occurs anywhere in a name
_NONCONTIGUOUS_FACTOR = 0.95  # the penalty for words that are separated, misspelled or reordered


def compute_similarity(query_words: list[str], names: pl.Series) -> np.ndarray:
    """Score names against a query.

    The score is the higher of two similarities. The character-level one compares the concatenated words, so it ignores
    spacing. The word-level one ignores word order and tolerates missing words whatever their length, so `obama` scores
    the same for every "X Obama".

    Args:
        query_words: The query's normalized words.
        names: One list of at least one normalized word for each name.

    Returns:
        Scores in [0, 0.99] of shape (len(names),).
    """
    from rapidfuzz.distance import OSA, Prefix  # imported here, so that an exact match does not pay for it
    from rapidfuzz.process import cdist

    joined_query = "".join(query_words)
    joined_names = names.list.join("")
    is_substring = joined_names.str.contains(joined_query, literal=True).to_numpy()
    character_scores = cdist([joined_query], joined_names.to_list(), scorer=OSA.normalized_similarity)[0]

    name_words = names.explode().to_list()
    word_counts = names.list.len().to_numpy().astype(int)
    name_starts = word_counts.cumsum() - word_counts
    query_lengths = np.array([len(word) for word in query_words])
    pair_scores = cdist(query_words, name_words, scorer=OSA.normalized_similarity)  # (query words, name words)
    is_prefix = cdist(query_words, name_words, scorer=Prefix.similarity) == query_lengths[:, None]
    pair_scores = np.where(
        is_prefix, np.maximum(pair_scores, _PARTIAL_MATCH_SCORE), pair_scores * (pair_scores >= _MIN_WORD_SIMILARITY)
    )
    best_pair_scores = np.maximum.reduceat(pair_scores, name_starts, axis=1)  # (query words, names)
    query_coverage = np.average(best_pair_scores, axis=0, weights=query_lengths)
    matched_word_counts = np.add.reduceat(pair_scores.any(axis=0), name_starts)
    name_coverage = np.minimum(matched_word_counts, len(query_words)) / word_counts
    word_scores = query_coverage * (_PARTIAL_MATCH_SCORE + (1 - _PARTIAL_MATCH_SCORE) * name_coverage)
    word_scores *= np.where(is_substring, 1, _NONCONTIGUOUS_FACTOR)

    scores = np.maximum.reduce([character_scores, word_scores, _SUBSTRING_SCORE * is_substring])
    return (_MAX_FUZZY_SCORE * scores).round(3)
