"""The report's content for each task, as sentences and rows of text that all formats share."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl

from kg_pipeline.ablation.analysis.results import StudyResults
from kg_pipeline.ablation.analysis.statistics import BETTER, NOT_SIGNIFICANT, NOT_TESTED, WORSE
from kg_pipeline.ablation.jobs.variant_result import VariantResult
from kg_pipeline.ablation.report.text import format_list
from kg_pipeline.ablation.tasks.registry import get_task_class
from kg_pipeline.ablation.variants.names import format_toml_value, format_variant_name
from kg_pipeline.utils.formatting import Rows, format_count, render_html_summary

_TEXT_COLUMNS = ("Variant", "Verdict", "Best settings", "Settings", "Kind", "Rows", "Message")
_LARGE_DIFFERENCE = 0.25  # an interval that reaches this is too wide to be informative
_SMALL_DIFFERENCE = 0.01  # if all differences are below this, scores get a fourth decimal
_MIN_DISPLAYED_P_VALUE = 0.001
_CONTROL_DESCRIPTIONS = {"random": "untrained embeddings", "none": "no embeddings"}
_COST_FORMATS = {
    "parameters": ("Parameters", ",.0f"),
    "train_seconds": ("Training, s", ",.1f"),
    "embedding_seconds": ("Embedding training, s", ",.1f"),
    "peak_gb": ("Peak memory, GB", ".2f"),
}


class ReportSection:
    """One task's part of the report.

    Attributes:
        task: The task's class.
        title: The section's heading.
        summary: The task's rows of the study's summary.
        baseline: The name of the baseline variant.
        metric: The key of the tested metric.
        metric_heading: Its display name.
        example_metric: The key of the metric by which example items are selected and scored.
        confidence_level: The intervals' confidence level, as a percentage.
        variants: The results of each variant, by name.
        evaluated_variants: The evaluated results of each variant that has any, by name.
    """

    def __init__(self, study: StudyResults, task_name: str) -> None:
        """Select a task's results.

        Args:
            study: A finished study.
            task_name: One of its tasks.
        """
        self._study = study
        self.task = get_task_class(task_name)
        self.title = self.task.title
        self.summary = study.summary.filter(task=task_name)
        self.baseline = study.manifest["verdicts"][task_name]["baseline"]
        self.metric = study.manifest["verdicts"][task_name]["metric"]
        self.metric_heading = self.task.metrics[self.metric]
        self.example_metric = self.task.example_metric or self.metric
        self.confidence_level = f"{100 * (1 - study.manifest['level']):g}%"
        self.variants = study.group_by_variant(task_name)
        self.evaluated_variants: dict[str, list[VariantResult]] = {}
        for result in chain.from_iterable(self.variants.values()):
            if result.is_evaluated:
                self.evaluated_variants.setdefault(result.variant_name, []).append(result)
        largest_difference = np.abs(self.summary["difference"].drop_nulls().to_numpy()).max(initial=0)
        self._decimal_count = 4 if 0 < largest_difference < _SMALL_DIFFERENCE else 3

    @property
    def sample_description(self) -> str:
        """The numbers of test items and seeds, as a phrase."""
        item_counts = [results[0].job_results["score"]["items"] for results in self.evaluated_variants.values()]
        seeds = format_count(len(self.variants[self.baseline]), "seed")
        return f"{max(item_counts, default=0):,} test {self.task.item_noun} with {seeds}"

    @property
    def conclusion(self) -> str:
        """The verdicts, as sentences."""
        if len(self.variants) == 1 and self.evaluated_variants:
            score = self._format_score(self._compute_mean(self.baseline, self.metric))
            return f"{self.metric_heading} is {score}, on {self.sample_description}."
        sentences = []
        for verdict in (BETTER, WORSE):
            differences = self.summary.filter(verdict=verdict)["variant", "difference"].rows()
            if differences:
                names = format_list(f"“{name}” ({self._format_score(value, '+')})" for name, value in differences)
                sentences.append(f"{names} scored {verdict} than “{self.baseline}” in {self.metric_heading}.")
        sentences += self._describe_insignificant_differences()
        untested_names = self.summary.filter(verdict=NOT_TESTED)["variant"]
        if len(untested_names):
            sentences.append(
                f"Not tested, with fewer than two seeds in common with the baseline: {_quote_names(untested_names)}."
            )
        failed_names = self.summary.filter(pl.col("failed") > 0)["variant"]
        if len(failed_names):
            sentences.append(f"Failed for some or all seeds: {_quote_names(failed_names)}.")
        return " ".join(sentences)

    @property
    def notes(self) -> list[str]:
        """The sentences that a reader needs to interpret the comparison."""
        results = list(chain.from_iterable(self.variants.values()))
        models = {result.factors.get("model") for result in results}
        notes = [
            f"“{name}” has {description}." for name, description in _CONTROL_DESCRIPTIONS.items() if name in models
        ]
        evaluated_results = chain.from_iterable(self.evaluated_variants.values())
        if any(result.job_results["model"]["settings"].get("pretrain_epochs") for result in evaluated_results):
            notes.append("Epochs include those of pretraining as TransE.")
        notes += self._describe_clusters()
        return notes + self.task.build_notes(results, self._study.manifest["graph"])

    @property
    def comparison_rows(self) -> Rows:
        """Each variant's score, its difference from the baseline, and its verdict."""
        has_failures = self.summary["failed"].sum() > 0
        rows = []
        for summary_row in self.summary.iter_rows(named=True):
            name = summary_row["variant"]
            seed_count = summary_row["seeds"] + summary_row["failed"]
            row = {
                "Variant": name,
                "Seeds": f"{summary_row['seeds']} of {seed_count}" if has_failures else None,
                self.metric_heading: self._format_score(summary_row["mean"]),
                f"{self.confidence_level} CI": self._format_interval(summary_row["low"], summary_row["high"]),
                "Difference": self._format_score(summary_row["difference"], "+"),
                "Difference CI": self._format_interval(
                    summary_row["difference_low"], summary_row["difference_high"], "+"
                ),
                "p": _format_p_value(summary_row["p"]),
            }
            for metric, heading in self.task.auxiliary_metrics.items():
                row[heading] = self._format_score(self._compute_mean(name, metric))
            row["Epochs"] = _format_epoch_count(self.evaluated_variants.get(name, ()), "model")
            row["Verdict"] = summary_row["verdict"] if len(self.variants) > 1 or summary_row["failed"] else None
            rows.append(row)
        return rows

    @property
    def metric_and_cost_rows(self) -> Rows:
        """Each variant's metrics and costs, averaged over the seeds."""
        rows = []
        for name, results in self.evaluated_variants.items():
            row: dict[str, str | None] = {"Variant": name}
            for metric, heading in self.task.metrics.items():
                row[heading] = self._format_score(self._compute_mean(name, metric))
            for cost, (heading, format_spec) in _COST_FORMATS.items():
                mean = self._compute_mean(name, cost)
                row[heading] = None if mean is None else format(mean, format_spec)
            row["Embedding epochs"] = _format_epoch_count(results, "embeddings")
            rows.append(row)
        return rows

    @property
    def settings_rows(self) -> Rows:
        """The settings that all variants share, and then the remaining ones of each."""
        settings = {name: self._list_settings(results[0]) for name, results in self.evaluated_variants.items()}
        shared_settings = next(iter(settings.values()), [])
        for variant_settings in settings.values():
            shared_settings = [setting for setting in shared_settings if setting in variant_settings]
        settings_by_row = {"all": shared_settings}
        for name, variant_settings in settings.items():
            settings_by_row[name] = [setting for setting in variant_settings if setting not in shared_settings]
        return [{"Variant": name, "Settings": ", ".join(items)} for name, items in settings_by_row.items() if items]

    @cached_property
    def group_scores(self) -> pl.DataFrame:
        """The metric's mean `value` for each `variant` and each `group` of a `grouping`, with its `item_count`."""
        rows = []
        for result in chain.from_iterable(self.evaluated_variants.values()):
            for group in result.job_results["score"]["groups"]:
                score = group["metrics"][self.metric]
                rows.append((result.variant_name, group["by"], group["group"], group["items"], score))
        key_columns = ("variant", "grouping", "group")
        schema = {**dict.fromkeys(key_columns, pl.String), "item_count": pl.Int64, "value": pl.Float64}
        groups = pl.DataFrame(rows, schema, orient="row").drop_nulls().group_by(key_columns, maintain_order=True)
        return groups.agg(pl.max("item_count"), pl.mean("value"))

    @property
    def breakdown_tables(self) -> dict[str, Rows]:
        """A table of `group_scores` for each grouping, by title."""
        tables: dict[str, Rows] = {}
        for (grouping,), scores in self.group_scores.partition_by("grouping", as_dict=True).items():
            group_sizes = scores.group_by("group", maintain_order=True).agg(pl.max("item_count")).rows()
            rows = []
            for name in self.evaluated_variants:
                values = dict(scores.filter(variant=name)["group", "value"].rows())
                cells = {f"{group} ({size:,})": self._format_score(values.get(group)) for group, size in group_sizes}
                rows.append({"Variant": name} | cells)
            tables[self.task.group_titles[grouping]] = rows
        return tables

    @property
    def tuning_rows(self) -> Rows:
        """The hyperparameter search of each tuned variant."""
        rows = []
        for name, results in self.evaluated_variants.items():
            tuning = results[0].job_results.get("tuning")
            if not tuning:
                continue
            scores = [trial["valid_score"] for trial in tuning["trials"]]
            best_settings = {
                key: f"{value:.3g}" if isinstance(value, float) else value for key, value in tuning["best"].items()
            }
            rows.append(
                {
                    "Variant": name,
                    "Trials": str(len(scores)),
                    "First trial's validation score": self._format_score(scores[0]),
                    "Best validation score": self._format_score(max(score or 0 for score in scores)),
                    "Best settings": format_variant_name(best_settings),
                }
            )
        return rows

    @property
    def tables(self) -> dict[str, Rows]:
        """The non-empty tables of results, by title."""
        tables = {
            "Comparison with the baseline": self.comparison_rows,
            "Metrics and costs": self.metric_and_cost_rows,
            **self.breakdown_tables,
            "Tuning": self.tuning_rows,
        }
        return {title: rows for title, rows in tables.items() if rows}

    def _describe_insignificant_differences(self) -> list[str]:
        """Name the variants with no significant difference, and state how large one could have been missed."""
        rows = self.summary.filter(verdict=NOT_SIGNIFICANT)
        if rows.is_empty():
            return []
        largest_bound = np.abs(rows["difference_low", "difference_high"].to_numpy()).max()
        if not largest_bound:
            caveat = "Their scores are identical on every test item, so the test cannot distinguish them."
        elif largest_bound < _LARGE_DIFFERENCE:
            bound = self._format_score(largest_bound)
            caveat = f"The confidence intervals allow a difference of up to {bound} in {self.metric_heading}."
        else:
            caveat = "The confidence intervals allow even a large difference: add seeds, or more varied test items."
        return [f"{_quote_names(rows['variant'])} showed no detectable difference from “{self.baseline}”.", caveat]

    def _describe_clusters(self) -> list[str]:
        """State the clusters over which the differences were resampled, if any difference was tested."""
        if not self.summary["p"].count():
            return []
        clusters = self._study.get_clusters(self.task.name).drop("item")
        if not clusters.columns:
            return []
        counts = [format_count(ids.n_unique(), f"{ids.name} cluster") for ids in clusters if ids.n_unique() > 1]
        if counts:
            return [f"Differences are resampled over {' and over '.join(counts)}."]
        kind = clusters.columns[0]
        return [f"The test items share one {kind}, so the verdicts hold for that {kind} only."]

    def _list_settings(self, result: VariantResult) -> list[str]:
        """Return the settings of training, tuning and evaluation as `name=value` strings."""
        tuned_settings = result.job_results.get("tuning", {}).get("best", {})
        settings = result.job_results["model"]["settings"] | tuned_settings | result.job_results["score"]["settings"]
        return [
            f"{name}={format_toml_value(value)}"
            for name, value in settings.items()
            if value is not None and name not in self.task.unreported_settings
        ]

    def _compute_mean(self, variant_name: str, value_name: str) -> float | None:
        results = self.evaluated_variants.get(variant_name, ())
        values = [result.values[value_name] for result in results if value_name in result.values]
        return float(np.mean(values)) if values else None

    def _format_score(self, value: float | None, sign: str = "") -> str | None:
        return None if value is None else f"{value:{sign}z.{self._decimal_count}f}"

    def _format_interval(self, low: float | None, high: float | None, sign: str = "") -> str | None:
        return None if low is None else f"{self._format_score(low, sign)} to {self._format_score(high, sign)}"


def build_sections(study: StudyResults) -> list[ReportSection]:
    """Return a section for each task.

    Args:
        study: A finished study.
    """
    return [ReportSection(study, task_name) for task_name in study.manifest["verdicts"]]


def render_notebook_summary(study: StudyResults) -> str:
    """Return each task's conclusion and comparison table as an HTML fragment.

    Args:
        study: A finished study.
    """
    summaries = [
        render_html_summary(section.title, section.conclusion, section.comparison_rows)
        for section in build_sections(study)
    ]
    return f"<div>{''.join(summaries)}</div>"


def is_numeric_column(heading: str) -> bool:
    """Return whether a column of the report is right-aligned.

    Args:
        heading: The column's heading.
    """
    return heading not in _TEXT_COLUMNS


def _format_p_value(p_value: float | None) -> str | None:
    if p_value is None:
        return None
    return f"<{_MIN_DISPLAYED_P_VALUE}" if p_value < _MIN_DISPLAYED_P_VALUE else f"{p_value:.3f}"


def _format_epoch_count(results: Sequence[VariantResult], role: str) -> str | None:
    """Format the number of epochs that the job `role` ran: a range, if early stopping differed between seeds."""
    counts = [len(result.load_history(role)) for result in results if role in result.job_results]
    if not any(counts):
        return None
    return f"{min(counts):,}" if min(counts) == max(counts) else f"{min(counts):,} to {max(counts):,}"


def _quote_names(names: Iterable[str]) -> str:
    return format_list(f"“{name}”" for name in names)
