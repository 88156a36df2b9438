"""BLEU and ROUGE-L from additive sufficient statistics, with bootstrap confidence intervals."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from rapidfuzz.distance import LCSseq

from kg_pipeline.qg.evaluation.tokenization import Tokenization, select_tokenization, tokenize_question

_MAX_NGRAM_ORDER = 4
_NUM_RESAMPLES = 1_000
_INTERVAL_QUANTILES = [0.025, 0.975]
_ROUGE_BETA = 1.2  # coco-caption's weight of recall

# The columns of the sufficient statistics. Matches and totals have one column for each n-gram order.
_PAIR_COUNT, _MULTILINGUAL_COUNT, _ROUGE_SUM, _HYPOTHESIS_LENGTH, _REFERENCE_LENGTH, _FIRST_MATCHES = range(6)
_NGRAM_MATCHES = slice(_FIRST_MATCHES, _FIRST_MATCHES + _MAX_NGRAM_ORDER)
_NGRAM_TOTALS = slice(_NGRAM_MATCHES.stop, _NGRAM_MATCHES.stop + _MAX_NGRAM_ORDER)
_NUM_STATISTICS = _NGRAM_TOTALS.stop


def compute_sufficient_statistics(
    hypotheses: Sequence[str], references: Sequence[str], tokenization: Tokenization | None = None
) -> np.ndarray:
    """Count what the metrics need.

    Args:
        hypotheses: The generated questions.
        references: One reference for each hypothesis.
        tokenization: By default, the one that `references` select.

    Returns:
        Floats of shape (num_pairs, num_statistics). `compute_scores` takes the sum of any rows.
    """
    from sacrebleu.metrics import BLEU  # generation does not need it

    bleu = BLEU(tokenize="none", effective_order=True)
    tokenization = tokenization or select_tokenization(references)

    @cache
    def compute_pair_statistics(hypothesis: str, reference: str) -> list[float]:
        hypothesis_tokens = tokenize_question(hypothesis, tokenization)
        reference_tokens = tokenize_question(reference, tokenization)
        score = bleu.sentence_score(" ".join(hypothesis_tokens), [" ".join(reference_tokens)])
        lcs_length = LCSseq.similarity(hypothesis_tokens, reference_tokens)
        rouge = (1 + _ROUGE_BETA**2) * lcs_length / (len(hypothesis_tokens) + _ROUGE_BETA**2 * len(reference_tokens))
        return [1, tokenization == "multilingual", rouge, score.sys_len, score.ref_len, *score.counts, *score.totals]

    statistics = [compute_pair_statistics(*pair) for pair in zip(hypotheses, references, strict=True)]
    return np.array(statistics).reshape(-1, _NUM_STATISTICS)


def compute_scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    """Compute the corpus-level metrics.

    Args:
        sums: Summed rows of `compute_sufficient_statistics`, of shape (..., num_statistics).

    Returns:
        Fractions of shape (...): `bleu_1` to `bleu_4`; `individual_1` to `individual_4`, each of which is one n-gram
        precision times the brevity penalty; and `rouge_l`.
    """
    brevity_penalty = np.exp(np.minimum(1 - sums[..., _REFERENCE_LENGTH] / sums[..., _HYPOTHESIS_LENGTH], 0))
    precisions = sums[..., _NGRAM_MATCHES] / np.maximum(sums[..., _NGRAM_TOTALS], 1)
    # A two-word Korean question has no 4-gram. As with sacreBLEU's `effective_order`, a multilingual corpus without
    # n-grams of some order leaves that order out of the geometric mean. Counts are compared with 0.5, not with 0,
    # because jackknife sums have a small positive floor.
    is_effective = (sums[..., _NGRAM_TOTALS] > 0.5) | (sums[..., [_MULTILINGUAL_COUNT]] < 0.5)
    factors = np.where(is_effective, precisions, 1)
    effective_order = is_effective.sum(-1)
    orders = range(1, _MAX_NGRAM_ORDER + 1)
    scores = {}
    for order in orders:
        scores[f"bleu_{order}"] = brevity_penalty * _compute_geometric_mean(factors[..., :order], effective_order)
    for order in orders:
        scores[f"individual_{order}"] = brevity_penalty * precisions[..., order - 1]
    scores["rouge_l"] = sums[..., _ROUGE_SUM] / sums[..., _PAIR_COUNT]
    return scores


def compute_bootstrap_sums(statistics: np.ndarray) -> np.ndarray:
    """Sum statistics over bootstrap resamples, which depend only on the row count and so are paired across systems.

    Args:
        statistics: Shape (num_pairs, num_statistics).

    Returns:
        Shape (1 + num_resamples, num_statistics). The first row is the sum over the original sample.
    """
    rng = np.random.default_rng(0)
    row_count = len(statistics)
    sums = [statistics.sum(0)]
    for _ in range(_NUM_RESAMPLES):
        multiplicities = np.bincount(rng.integers(row_count, size=row_count), minlength=row_count)
        sums.append(np.einsum("i,ij", multiplicities.astype(float), statistics))
    return np.stack(sums)


def compute_confidence_interval(values: np.ndarray) -> list[float]:
    """Compute a 95% bootstrap percentile interval.

    Args:
        values: A score for each row of `compute_bootstrap_sums`, of shape (1 + num_resamples,).

    Returns:
        The lower and the upper bound.
    """
    return np.quantile(values[1:], _INTERVAL_QUANTILES).tolist()


def _compute_geometric_mean(factors: np.ndarray, effective_order: np.ndarray) -> np.ndarray:
    """Average the first `effective_order` factors along the last axis. Any further factors are 1."""
    order = factors.shape[-1]
    product = factors.prod(-1)
    # NumPy computes a scalar exponent of 1/2 as a square root, which can differ from an array's in the last bit.
    return np.where(effective_order >= order, product ** (1 / order), product ** (1 / np.maximum(effective_order, 1)))
