"""The test items on which the variants disagree most."""

from collections.abc import Sequence

import polars as pl

from kg_pipeline.ablation.jobs.variant_result import compute_item_means
from kg_pipeline.ablation.report.sections import ReportSection
from kg_pipeline.ablation.tasks.item_scores import INPUT_COLUMN, PREDICTION_COLUMN, REFERENCE_COLUMN
from kg_pipeline.utils.formatting import Rows

_MAX_EXAMPLES = 6
_TEXT_COLUMNS = {INPUT_COLUMN: "input", REFERENCE_COLUMN: "reference", PREDICTION_COLUMN: "prediction"}


def find_disagreements(section: ReportSection, variant_names: Sequence[str]) -> list[Rows]:
    """Select the items whose scores differ most, round-robin by best variant so that they do not all favor one.

    Args:
        section: A task's part of the report.
        variant_names: The evaluated variants to compare.

    Returns:
        For each item, a row for each `variant`: its `input`, its `reference`, the `prediction` of one seed, and the
        mean score over the seeds as `value`.
    """
    if len(variant_names) < 2:
        return []
    mean_frames = []
    prediction_frames = []
    for name in variant_names:
        results = section.evaluated_variants[name]
        mean_frames.append(compute_item_means(results, section.example_metric).with_columns(variant=pl.lit(name)))
        for result in results:
            items = result.load_items(*_TEXT_COLUMNS)
            prediction_frames.append(items.with_columns(variant=pl.lit(name), seed=result.seed))
    means = pl.concat(mean_frames)
    predictions = pl.concat(prediction_frames).rename(_TEXT_COLUMNS)
    return [
        predictions.filter(item=item, seed=seed).join(means, ["item", "variant"], maintain_order="left").to_dicts()
        for item, seed in _select_items(means, predictions)["item", "seed"].rows()
    ]


def _select_items(means: pl.DataFrame, predictions: pl.DataFrame) -> pl.DataFrame:
    """Return each selected `item`, with the first `seed` for which its predictions differ."""
    value = pl.col("value")
    score_ranges = means.group_by("item").agg(
        score_range=value.max() - value.min(), best_variant=pl.col("variant").get(value.arg_max())
    )
    differing_predictions = predictions.filter(pl.col("prediction").n_unique().over("item", "seed") > 1)
    first_seeds = differing_predictions.group_by("item").agg(pl.min("seed"))
    candidates = score_ranges.filter(pl.col("score_range") > 0).join(first_seeds, "item")
    candidates = candidates.sort("score_range", "item", descending=[True, False])
    rank_within_variant = pl.int_range(pl.len()).over("best_variant")
    return candidates.sort(rank_within_variant, maintain_order=True).head(_MAX_EXAMPLES)
