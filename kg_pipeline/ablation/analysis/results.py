"""A study's output directory, read as data frames."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError, build_choice_error
from kg_pipeline.ablation.analysis import statistics
from kg_pipeline.ablation.analysis.statistics import Comparison
from kg_pipeline.ablation.jobs.job import RERUN_HINT, verify_and_remove_checksum
from kg_pipeline.ablation.jobs.variant_result import COST_COLUMNS, VariantResult, compute_item_means
from kg_pipeline.ablation.tasks.registry import get_task_class, get_task_classes
from kg_pipeline.ablation.variants.baselines import select_baselines
from kg_pipeline.ablation.variants.names import format_toml_value, parse_variant_name
from kg_pipeline.io.errors import wrap_read_errors
from kg_pipeline.io.file_names import HTML_REPORT_FILE, MANIFEST_FILE
from kg_pipeline.runs.run_directory import RunDirectory
from kg_pipeline.utils.forking import guard_class

RUN_KIND = "study"

_REQUIRED_MANIFEST_KEYS = {"title", "graph", "level", "verdicts"}
_SUMMARY_SCHEMA = {
    **dict.fromkeys(("task", "variant", "metric"), pl.String),
    **dict.fromkeys(("seeds", "failed"), pl.Int64),
    **dict.fromkeys(("mean", "low", "high", "difference", "difference_low", "difference_high", "p"), pl.Float64),
    "verdict": pl.String,
}


@guard_class
class StudyResults:
    """The stored results of a study, and the significance tests on them.

    Attributes:
        path: The study's output directory.
        report: The path of the HTML report. Beside it are report.md, report.tex, results.csv and summary.csv.
        manifest: The content of the directory's run.json.
        variant_results: One result for each task, variant and seed.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        """Open a finished study.

        Args:
            path: The study's output directory.

        Raises:
            InputError: If the directory is not a finished study, or a stored result is corrupt.
        """
        run_directory = RunDirectory(path)
        self.path = run_directory.path
        self.report = self.path / HTML_REPORT_FILE
        stored_manifest = run_directory.load_manifest(RUN_KIND)
        if "rows" not in stored_manifest:
            raise InputError(f"{self.path} has not finished. {RERUN_HINT} to resume it.")
        with wrap_read_errors(self.path / MANIFEST_FILE, RERUN_HINT):
            self.manifest = verify_and_remove_checksum(stored_manifest)
            missing_keys = _REQUIRED_MANIFEST_KEYS - self.manifest.keys()
            if missing_keys:
                raise KeyError(min(missing_keys))
            failures = self.manifest["failures"]
            self.variant_results = [
                VariantResult.from_manifest_row(row, self.path, failures) for row in self.manifest["rows"]
            ]
        self._clusters_by_task: dict[str, pl.DataFrame] = {}

    def __repr__(self) -> str:
        success_count = sum(result.error is None for result in self.variant_results)
        return f"<{type(self).__name__} {self.path}: {success_count:,} of {len(self.variant_results):,} results>"

    @cached_property
    def results(self) -> pl.DataFrame:
        """A row for each task, variant and seed: its factors, status, metrics, costs, and its `run` inside `path`."""
        rows = self.variant_results
        columns: dict[str, list[Any]] = {
            "task": [row.task_name for row in rows],
            "variant": [row.variant_name for row in rows],
        }
        for name in dict.fromkeys(chain.from_iterable(row.factors for row in rows)):
            columns[name] = _unify_types([row.factors.get(name) for row in rows])
        columns["seed"] = [row.seed for row in rows]
        columns["status"] = ["failed" if row.error else "done" for row in rows]
        for name in _list_value_columns(rows):
            columns[name] = [row.values.get(name) for row in rows]
        columns["error"] = [row.error for row in rows]
        columns["run"] = [row.run_directory and str(row.run_directory.relative_to(self.path)) for row in rows]
        return pl.DataFrame(columns, schema_overrides={"error": pl.String, "run": pl.String}, strict=False)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """The result of `compare` for every task, with the study's baseline and metric."""
        return pl.concat(map(self.compare, self.manifest["verdicts"]))

    def compare(self, task: str, baseline: str | None = None, metric: str | None = None) -> pl.DataFrame:
        """Compare each variant of a task with a baseline.

        Args:
            task: The task's name, such as `link`, `qg` or `qa`.
            baseline: A value of the `variant` column, or a part of one. By default the study's baseline.
            metric: One of the task's metrics, such as `hits_at_10`. By default the study's.

        Returns:
            A row for each variant: its `mean` over the seeds and its `difference` from the baseline, each with a
            confidence interval; the p-value `p`, adjusted for the task's other comparisons; and a `verdict`: better,
            worse, no detectable difference, or not tested if it shares fewer than two seeds with the baseline.

        Raises:
            InputError: If the study has no such task, variant or metric.
        """
        if task not in self.manifest["verdicts"]:
            raise build_choice_error("task", task, self.manifest["verdicts"])
        defaults = self.manifest["verdicts"][task]
        variants = self.group_by_variant(task)
        baseline = baseline or defaults["baseline"]
        if baseline not in variants:
            variant_factors = [results[0].factors for results in variants.values()]
            baseline = select_baselines({task: variant_factors}, parse_variant_name(baseline))[task]
        metric = metric or defaults["metric"]
        stored_columns = _list_value_columns(chain(*variants.values()))
        available_metrics = [name for name in get_task_class(task).metrics if name in stored_columns]
        if metric not in (*available_metrics, defaults["metric"]):
            raise build_choice_error("metric", metric, available_metrics)

        test_columns = self._test_variants(variants, baseline, metric)
        rows = []
        for name, results in variants.items():
            scores = [result.values[metric] for result in results if result.is_evaluated]
            row: dict[str, Any] = {"task": task, "variant": name, "metric": metric, "seeds": len(scores)}
            row["failed"] = len(results) - len(scores)
            if scores:
                row["mean"] = float(np.mean(scores))
                half_width = statistics.compute_interval_half_width(scores, self.manifest["level"])
                row["low"], row["high"] = _clip_interval(row["mean"], half_width, minimum=0)
                row["verdict"] = statistics.BASELINE if name == baseline else statistics.NOT_TESTED
            else:
                row["verdict"] = statistics.FAILED
            rows.append(row | test_columns.get(name, {}))
        return pl.DataFrame(rows, _SUMMARY_SCHEMA)

    def group_by_variant(self, task: str) -> dict[str, list[VariantResult]]:
        """Return the results of each variant of a task, by variant name and in the order of the seeds.

        Args:
            task: The task's name.
        """
        variants: dict[str, list[VariantResult]] = {}
        for result in self.variant_results:
            if result.task_name == task:
                variants.setdefault(result.variant_name, []).append(result)
        return variants

    def get_clusters(self, task: str) -> pl.DataFrame:
        """Return the clusters over which the significance tests resample a task's test items.

        Args:
            task: The name of a task that has at least one evaluated result.

        Returns:
            A row for each `item`, with an id for each kind of cluster: its `relation` and, for qa, its `template`.
        """
        if task not in self._clusters_by_task:
            result = next(result for result in self.variant_results if result.task_name == task and result.is_evaluated)
            self._clusters_by_task[task] = get_task_class(task).compute_clusters(result).cast(pl.Int64)
        return self._clusters_by_task[task]

    def _test_variants(
        self, variants: dict[str, list[VariantResult]], baseline: str, metric: str
    ) -> dict[str, dict[str, Any]]:
        """Return the summary's test columns for each variant that shares an evaluated seed with the baseline."""
        comparisons = {}
        for name, results in variants.items():
            comparison = None if name == baseline else self._compare_pair(results, variants[baseline], metric)
            if comparison:
                comparisons[name] = comparison
        verdicts = statistics.classify_significance(list(comparisons.values()), self.manifest["level"])
        test_columns = {}
        for (name, comparison), (p_value, verdict) in zip(comparisons.items(), verdicts, strict=True):
            low, high = _clip_interval(comparison.difference, comparison.interval_half_width, minimum=-1)
            test_columns[name] = {
                "difference": comparison.difference,
                "difference_low": low,
                "difference_high": high,
                "p": p_value,
                "verdict": verdict,
            }
        return test_columns

    def _compare_pair(
        self, variant_results: Sequence[VariantResult], baseline_results: Sequence[VariantResult], metric: str
    ) -> Comparison | None:
        """Test a variant against the baseline on the seeds for which both were evaluated, if there are any."""
        pairs = [
            (variant, baseline)
            for variant, baseline in zip(variant_results, baseline_results, strict=True)
            if variant.is_evaluated and baseline.is_evaluated
        ]
        if not pairs:
            return None
        seed_differences = np.array([variant.values[metric] - baseline.values[metric] for variant, baseline in pairs])
        variant_means = compute_item_means((variant for variant, _ in pairs), metric)
        baseline_means = compute_item_means((baseline for _, baseline in pairs), metric)
        items = variant_means.join(baseline_means, "item", suffix="_baseline", maintain_order="left")
        item_differences = (items["value"] - items["value_baseline"]).to_numpy()
        clusterings = []
        if len(pairs) > 1:  # a single seed is not tested, so the graph need not be loaded
            clusters = self.get_clusters(variant_results[0].task_name)
            cluster_ids = items.select("item").cast(pl.Int64).join(clusters, "item", maintain_order="left")
            clusterings = [column.to_numpy() for column in cluster_ids.drop("item")]
        return statistics.compute_paired_test(seed_differences, item_differences, self.manifest["level"], clusterings)


def _list_value_columns(results: Iterable[VariantResult]) -> list[str]:
    """Return the names of the results' values: the tasks' metrics in registry order, other metrics, then costs."""
    stored_names = dict.fromkeys(chain.from_iterable(result.values for result in results))
    task_metrics = chain.from_iterable(task_class.metrics for task_class in get_task_classes())
    stored_metrics = [name for name in stored_names if name not in COST_COLUMNS]
    ordered_names = dict.fromkeys([*task_metrics, *stored_metrics, *COST_COLUMNS])
    return [name for name in ordered_names if name in stored_names]


def _clip_interval(center: float, half_width: float | None, minimum: float) -> tuple[float | None, float | None]:
    """Return an interval's bounds, clipped to [`minimum`, 1]: the range of a metric, or of a difference of two."""
    if half_width is None:
        return None, None
    return max(center - half_width, minimum), min(center + half_width, 1)


def _unify_types(values: list[Any]) -> list[Any]:
    """Convert a factor's values to strings if their types differ, since a column has one dtype."""
    value_types = {type(value) for value in values if value is not None}
    if len(value_types) > 1 and value_types != {int, float}:
        return [None if value is None else format_toml_value(value) for value in values]
    return values
