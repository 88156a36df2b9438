"""The output of an evaluation job: a score for each test item, so that variants can be paired, and for each group."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from embeddings import ranking
from kg_pipeline.ablation.jobs.job import ITEMS_FILE, JobResult
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.relation_names import split_relation_phrases

# The text columns of the item table, from which the report takes its examples.
INPUT_COLUMN = "asked"
REFERENCE_COLUMN = "expected"
PREDICTION_COLUMN = "given"

UNKNOWN_ID = -1  # of an entity or a directed relation
UNKNOWN_GROUP = "unknown"
CATEGORY_TITLE = "By relation category"
UNKNOWN_CATEGORY = len(ranking.RELATION_CATEGORIES)
_DEGREE_BIN_LIMITS = {"0": 1, "1-3": 4, "4-15": 16, "16-63": 64, "64-255": 256, "256+": np.inf}  # exclusive

MetricFunction = Callable[[np.ndarray], Mapping[str, float | None]]


class Grouping(NamedTuple):
    """A partition of the test items, by which the report breaks down a metric.

    Attributes:
        name: A key of the task's `group_titles`.
        group_names: The label of each group.
        group_indices: Each item's index into `group_names`, of shape (num_items,).
    """

    name: str
    group_names: Sequence[str]
    group_indices: np.ndarray


def save_item_scores(
    job_directory: Path, items: pl.DataFrame, compute_metrics: MetricFunction, groupings: Sequence[Grouping] = ()
) -> JobResult:
    """Save an evaluation's item table, and aggregate its metrics.

    Args:
        job_directory: The directory of the evaluation job.
        items: A row for each test item: an integer `item` id that is the same for all variants, a column for each of
            the task's metrics, and `INPUT_COLUMN`, `REFERENCE_COLUMN` and `PREDICTION_COLUMN`.
        compute_metrics: Returns the metrics of the items at the given row indices.
        groupings: The partitions for whose non-empty groups the metrics are also computed.

    Returns:
        The job's result: the overall `metrics`, the number of `items`, and the `groups`.
    """
    items.write_parquet(job_directory / ITEMS_FILE)
    groups = []
    for grouping in groupings:
        for group_index, group_name in enumerate(grouping.group_names):
            rows = np.flatnonzero(grouping.group_indices == group_index)
            if len(rows):
                groups.append(
                    {"by": grouping.name, "group": group_name, "items": len(rows), "metrics": compute_metrics(rows)}
                )
    return {"metrics": compute_metrics(np.arange(len(items))), "items": len(items), "groups": groups}


def group_by_category_and_degree(categories: np.ndarray, degrees: np.ndarray) -> list[Grouping]:
    """Return the groupings `category` and `degree`.

    Args:
        categories: Each item's index into `ranking.RELATION_CATEGORIES`, or `UNKNOWN_CATEGORY`.
        degrees: The degree of each item's entity.
    """
    degree_bins = np.digitize(degrees, list(_DEGREE_BIN_LIMITS.values()))
    return [
        Grouping("category", (*ranking.RELATION_CATEGORIES, UNKNOWN_GROUP), categories),
        Grouping("degree", tuple(_DEGREE_BIN_LIMITS), degree_bins),
    ]


def format_relation_names(kb: KnowledgeBase) -> list[str]:
    """Return each relation's display name: its name, or else the last phrase of its id, or else its id.

    Args:
        kb: The study's graph.
    """
    display_names = []
    for relation_id, name in kb.relations.select("id", "name").rows():
        last_phrase = "".join(split_relation_phrases(relation_id)[-1:])
        display_names.append(name or last_phrase or relation_id)
    return display_names
