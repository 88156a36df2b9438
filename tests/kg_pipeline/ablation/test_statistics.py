import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kg_pipeline.ablation.analysis.statistics import (
    BETTER,
    NOT_SIGNIFICANT,
    NOT_TESTED,
    WORSE,
    apply_holm_correction,
    classify_significance,
    compute_interval_half_width,
    compute_paired_test,
)

ALPHA = 0.05
STUDY_COUNT = 1_500
ITEM_COUNT = 200
TEN_TEMPLATES = np.repeat(np.arange(10), 50)
SKEWED_RELATIONS = np.repeat(np.arange(10), [400, 340, 80, 55, 40, 35, 20, 15, 10, 5])


def compute_verdicts(scores, clusterings=()):
    """Test scores of shape (num_variants, num_seeds, num_items) against the first variant."""
    comparisons = [
        compute_paired_test(differences.mean(1), differences.mean(0), ALPHA, clusterings)
        for differences in scores[1:] - scores[0]
    ]
    return [verdict for _, verdict in classify_significance(comparisons, ALPHA)]


def simulate_scores(rng, variant_count, seed_count, seed_deviation, effect=0.0, interaction_deviation=0.0):
    """Draw binary scores from a logistic model with random effects of item, run, and variant by item."""
    logits = rng.normal(0, 1.5, ITEM_COUNT) + rng.normal(0, seed_deviation, (variant_count, seed_count, 1))
    logits += rng.normal(0, interaction_deviation, (variant_count, 1, ITEM_COUNT))
    logits[1:] += effect
    return (rng.logistic(size=logits.shape) < logits).astype(float)


def simulate_clustered_scores(rng, cluster_ids, cluster_deviation, effect=0.0):
    """Draw binary scores of two variants and 5 seeds, with a random effect of variant by cluster."""
    cluster_effects = rng.normal(0, cluster_deviation, (2, 1, cluster_ids.max() + 1))
    logits = rng.normal(0, 1, len(cluster_ids)) + cluster_effects[..., cluster_ids] + rng.normal(0, 0.05, (2, 5, 1))
    logits[1] += effect
    return (rng.logistic(size=logits.shape) < logits).astype(float)


def assert_false_positive_rate_within_alpha(studies, clusterings=()):
    is_false_positive = [set(compute_verdicts(scores, clusterings)) != {NOT_SIGNIFICANT} for scores in studies]
    assert sum(is_false_positive) <= stats.binom.ppf(0.99, len(is_false_positive), ALPHA)


@pytest.mark.parametrize(
    ("variant_count", "seed_count", "seed_deviation"), [(2, 2, 1), (2, 3, 0), (2, 3, 1), (5, 3, 1), (2, 10, 0.3)]
)
def test_false_positive_rate_is_within_alpha_for_identical_variants(variant_count, seed_count, seed_deviation):
    rng = np.random.default_rng(0)
    studies = (simulate_scores(rng, variant_count, seed_count, seed_deviation) for _ in range(STUDY_COUNT))
    assert_false_positive_rate_within_alpha(studies)


def test_false_positive_rate_is_within_alpha_for_equal_variants_with_different_errors():
    rng = np.random.default_rng(0)
    studies = (simulate_scores(rng, 2, 20, 0.6, interaction_deviation=2) for _ in range(STUDY_COUNT))
    assert_false_positive_rate_within_alpha(studies)


def test_t_test_over_items_alone_exceeds_alpha():
    rng = np.random.default_rng(0)
    p_values = [stats.ttest_rel(*simulate_scores(rng, 2, 3, 1).mean(1)).pvalue for _ in range(100)]
    assert np.mean(np.less(p_values, ALPHA)) > 0.5


@pytest.mark.parametrize(("effect", "expected_verdict"), [(1.0, BETTER), (-1.0, WORSE)])
def test_paired_test_detects_true_difference(effect, expected_verdict):
    rng = np.random.default_rng(0)
    studies = [simulate_scores(rng, 2, 5, 0.1, effect) for _ in range(100)]
    assert sum(compute_verdicts(scores) == [expected_verdict] for scores in studies) >= 95


@pytest.mark.parametrize("cluster_ids", [TEN_TEMPLATES, SKEWED_RELATIONS], ids=["equal", "skewed"])
def test_false_positive_rate_of_clustered_items_is_within_alpha_only_with_cluster_resampling(cluster_ids):
    rng = np.random.default_rng(0)
    studies = [simulate_clustered_scores(rng, cluster_ids, 1.5) for _ in range(600)]
    assert_false_positive_rate_within_alpha(studies, [cluster_ids])
    assert np.mean([compute_verdicts(scores) != [NOT_SIGNIFICANT] for scores in studies[:100]]) > 0.5


@pytest.mark.parametrize(("effect", "expected_verdict"), [(1.0, BETTER), (-1.0, WORSE)])
def test_paired_test_detects_true_difference_with_ten_clusters(effect, expected_verdict):
    rng = np.random.default_rng(0)
    studies = [simulate_clustered_scores(rng, TEN_TEMPLATES, 0.3, effect) for _ in range(100)]
    assert sum(compute_verdicts(scores, [TEN_TEMPLATES]) == [expected_verdict] for scores in studies) >= 95


def test_widest_clustering_matches_scipy_test_of_equal_cluster_means():
    rng = np.random.default_rng(0)
    item_differences = rng.normal(size=500) + rng.normal(size=10)[TEN_TEMPLATES]
    seed_differences = np.full(3, item_differences.mean())
    expected = stats.ttest_1samp(item_differences.reshape(10, 50).mean(1), 0)
    comparison = compute_paired_test(seed_differences, item_differences, ALPHA, [np.arange(500) % 50, TEN_TEMPLATES])
    assert comparison.p_value == pytest.approx(expected.pvalue)
    assert comparison.interval_half_width == pytest.approx(
        expected.confidence_interval().high - item_differences.mean()
    )
    single_cluster_comparison = compute_paired_test(seed_differences, item_differences, ALPHA, [np.zeros(500, int)])
    assert single_cluster_comparison == compute_paired_test(seed_differences, item_differences, ALPHA)


def test_deterministic_models_that_differ_on_one_item_are_not_significantly_different():
    scores = np.zeros((2, 3, 100))
    scores[1, :, 0] = 1
    assert compute_verdicts(scores) == [NOT_SIGNIFICANT]
    scores[1, :, :30] = 1
    assert compute_verdicts(scores) == [BETTER]
    assert compute_verdicts(np.ones((2, 3, 100))) == [NOT_SIGNIFICANT]


def test_single_seed_is_not_tested():
    assert compute_verdicts(simulate_scores(np.random.default_rng(0), 2, 1, 0, effect=5)) == [NOT_TESTED]
    assert compute_interval_half_width([0.3], ALPHA) is None


@given(st.integers(0, 1_000))
def test_paired_test_adds_scipy_half_widths_in_quadrature(seed):
    variant_scores, baseline_scores = np.random.default_rng(seed).normal(size=(2, 4, 9))
    scipy_tests = [stats.ttest_rel(variant_scores.mean(axis), baseline_scores.mean(axis)) for axis in (0, 1)]
    differences = variant_scores - baseline_scores
    comparison = compute_paired_test(differences.mean(1), differences.mean(0), ALPHA)

    def compute_expected_half_width(alpha):
        return np.hypot(*(test.confidence_interval(1 - alpha).high - comparison.difference for test in scipy_tests))

    assert comparison.interval_half_width == pytest.approx(compute_expected_half_width(ALPHA))
    assert abs(comparison.difference) == pytest.approx(compute_expected_half_width(comparison.p_value))


def test_holm_correction_matches_worked_example():
    assert apply_holm_correction([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert apply_holm_correction([0.7, 0.8]) == [1, 1]
    assert apply_holm_correction([]) == []
