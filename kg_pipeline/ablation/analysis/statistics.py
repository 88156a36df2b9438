"""Significance tests for the difference between two variants, across seeds and across clusters of test items."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

# The values of the `verdict` column.
BETTER = "better"
WORSE = "worse"
NOT_SIGNIFICANT = "no detectable difference"
NOT_TESTED = "not tested"
BASELINE = "baseline"
FAILED = "failed"

_MIN_P_VALUE = 1e-12
_ZERO_TOLERANCE = 1e-12


class Comparison(NamedTuple):
    """The result of one paired test.

    Attributes:
        difference: The variant's mean score minus the baseline's.
        interval_half_width: Half the width of the difference's confidence interval.
        p_value: The uncorrected p-value. Like the half-width, it is None with fewer than two seeds or two items.
    """

    difference: float
    interval_half_width: float | None = None
    p_value: float | None = None


class _StandardError(NamedTuple):
    value: float
    degrees_of_freedom: float

    def compute_half_width(self, alpha: float) -> float:
        """Return half the width of the two-sided t-interval at significance level `alpha`."""
        return float(-special.stdtrit(self.degrees_of_freedom, alpha / 2) * self.value)


def compute_interval_half_width(values: Sequence[float], alpha: float) -> float | None:
    """Return half the width of Student's t-interval for the mean, or None for fewer than two values.

    Args:
        values: Independent observations.
        alpha: The significance level.
    """
    if len(values) < 2:
        return None
    return _compute_standard_error(values).compute_half_width(alpha)


def compute_paired_test(
    seed_differences: np.ndarray, item_differences: np.ndarray, alpha: float, clusterings: Sequence[np.ndarray] = ()
) -> Comparison:
    """Run a paired t-test over seeds, with its interval widened by that of a paired t-test over test items.

    A test over seeds alone would reject for two stable models that disagree on one item. A test over items alone would
    reject for two runs of one model. The two half-widths add in quadrature (Banerjee 1961), which keeps the
    significance level with any number of seeds; Satterthwaite's degrees of freedom do not.

    Args:
        seed_differences: The difference from the baseline over all items, of shape (num_seeds,).
        item_differences: The difference from the baseline averaged over seeds, of shape (num_items,).
        alpha: The significance level of the interval.
        clusterings: Arrays of cluster ids, each of shape (num_items,). The half-width over items is the largest of
            those from resampling single items and from resampling each clustering that has at least two clusters.

    Returns:
        The mean difference, with its half-width and uncorrected p-value if there are at least two seeds and two items.
    """
    difference = float(seed_differences.mean())
    if min(len(seed_differences), len(item_differences)) < 2:
        return Comparison(difference)
    seed_error = _compute_standard_error(seed_differences)
    item_errors = [_compute_standard_error(item_differences)]
    for cluster_ids in clusterings:
        if (cluster_ids != cluster_ids[0]).any():
            item_errors.append(_compute_jackknife_error(item_differences, cluster_ids))

    def compute_half_width(alpha: float) -> float:
        item_half_width = max(error.compute_half_width(alpha) for error in item_errors)
        return float(np.hypot(seed_error.compute_half_width(alpha), item_half_width))

    half_width = compute_half_width(alpha)
    if abs(difference) < _ZERO_TOLERANCE:
        return Comparison(0.0, half_width, 1.0)
    if compute_half_width(_MIN_P_VALUE) <= abs(difference):
        return Comparison(difference, half_width, _MIN_P_VALUE)
    # The p-value is the significance level at which the interval just reaches zero.
    p_value = optimize.brentq(
        lambda alpha: compute_half_width(alpha) - abs(difference), _MIN_P_VALUE, 1, xtol=_MIN_P_VALUE
    )
    return Comparison(difference, half_width, p_value)


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values by Holm's method, which controls the family-wise error rate under any dependence.

    Args:
        p_values: The uncorrected p-values of one family of tests.

    Returns:
        The adjusted p-values, in the same order.
    """
    order = np.argsort(p_values, kind="stable")
    multipliers = np.arange(len(order), 0, -1)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * multipliers)
    return np.minimum(adjusted, 1).tolist()


def classify_significance(comparisons: Sequence[Comparison], alpha: float) -> list[tuple[float | None, str]]:
    """Correct a family of comparisons for multiple testing, and classify each.

    Args:
        comparisons: The comparisons of one task's variants with its baseline.
        alpha: The family-wise significance level.

    Returns:
        For each comparison, the adjusted p-value and `BETTER`, `WORSE` or `NOT_SIGNIFICANT`; or None and `NOT_TESTED`.
    """
    p_values = [comparison.p_value for comparison in comparisons if comparison.p_value is not None]
    adjusted_p_values = iter(apply_holm_correction(p_values))
    verdicts: list[tuple[float | None, str]] = []
    for comparison in comparisons:
        if comparison.p_value is None:
            verdicts.append((None, NOT_TESTED))
            continue
        p_value = next(adjusted_p_values)
        if p_value > alpha:
            verdicts.append((p_value, NOT_SIGNIFICANT))
        else:
            verdicts.append((p_value, BETTER if comparison.difference > 0 else WORSE))
    return verdicts


def _compute_standard_error(values: Sequence[float] | np.ndarray) -> _StandardError:
    """Return the standard error of the mean of independent `values`."""
    return _StandardError(float(np.std(values, ddof=1) / np.sqrt(len(values))), len(values) - 1)


def _compute_jackknife_error(values: np.ndarray, cluster_ids: np.ndarray) -> _StandardError:
    """Return the standard error of the mean of `values`, from leaving out one cluster at a time.

    The degrees of freedom come from Kish's effective number of clusters. The actual number does not keep the
    significance level when a few clusters contain most items, as relations do.
    """
    _, inverse_indices, cluster_sizes = np.unique(cluster_ids, return_inverse=True, return_counts=True)
    residual_sums = np.bincount(inverse_indices, values - values.mean())
    mean_shifts = residual_sums / (len(values) - cluster_sizes)
    variance = (len(cluster_sizes) - 1) * np.mean(mean_shifts**2)
    effective_cluster_count = len(values) ** 2 / np.sum(cluster_sizes**2)
    return _StandardError(float(np.sqrt(variance)), max(float(effective_cluster_count) - 1, 1))
