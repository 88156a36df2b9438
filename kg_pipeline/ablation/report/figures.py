"""The report's figures for one task."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from kg_pipeline.ablation.analysis.statistics import BETTER, WORSE
from kg_pipeline.ablation.report.sections import ReportSection
from kg_pipeline.utils.formatting import truncate_label
from kg_pipeline.visualization.colors import MUTED_COLOR, TEXT_COLOR

_FIGURE_WIDTH_INCHES = 9.6
_MAX_INTERVAL_ROWS = 40
_MAX_MARKED_POINTS = 5  # a curve with more points is drawn without markers
_MAX_LABEL_WIDTH_EM = 26
_LEGEND_WIDTH_CHARACTERS = 130
_LEGEND_HANDLE_CHARACTERS = 8
_MARKER_SIZE = 5
_MARKERS = "osD^vPX<>"
# Okabe and Ito's color-blind-safe palette.
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#a6761d")
_CONTROL_COLORS = {"random": "#94a3b8", "none": TEXT_COLOR}
_VERDICT_COLORS = {BETTER: "#0072b2", WORSE: "#d55e00"}
_GRID_COLOR = "#eef2f6"


class _Style(NamedTuple):
    color: str
    marker: str


def select_plotted_variants(section: ReportSection, max_count: int = len(_COLORS)) -> list[str]:
    """Return the names of the baseline and the best other evaluated variants, in the study's order.

    Args:
        section: A task's part of the report.
        max_count: The maximum number of variants. By default the number of distinguishable colors.
    """
    is_baseline = pl.col("variant") == section.baseline
    ranked_rows = section.summary.drop_nulls("mean").sort(is_baseline, "mean", descending=True)
    selected_names = set(ranked_rows["variant"].head(max_count))
    return [name for name in section.evaluated_variants if name in selected_names]


def plot_intervals(section: ReportSection) -> Figure:
    """Plot each variant's mean score and its difference from the baseline, with their confidence intervals.

    Args:
        section: A task's part of the report, with at least one evaluated variant.
    """
    rows = section.summary.filter(pl.col("variant").is_in(select_plotted_variants(section, _MAX_INTERVAL_ROWS)))
    figure = _create_figure(2, height_inches=0.85 + 0.27 * len(rows), sharey=True)
    mean_axes, difference_axes = figure.axes
    for row_index, row in enumerate(rows.iter_rows(named=True)):
        scores = [result.values[section.metric] for result in section.evaluated_variants[row["variant"]]]
        mean_axes.plot(scores, [row_index] * len(scores), "|", color=MUTED_COLOR, markersize=9)
        _draw_interval(mean_axes, row_index, row["mean"], row["low"], row["high"], TEXT_COLOR)
        if row["difference"] is not None:
            color = _VERDICT_COLORS.get(row["verdict"], MUTED_COLOR)
            _draw_interval(
                difference_axes, row_index, row["difference"], row["difference_low"], row["difference_high"], color
            )
    mean_axes.set_yticks(range(len(rows)), [_truncate_variant_name(name) for name in rows["variant"]])
    mean_axes.set_ylim(len(rows) - 0.5, -0.5)
    mean_axes.set_xlabel(f"{section.metric_heading}: mean, {section.confidence_level} CI and seeds")
    difference_axes.axvline(0, color=TEXT_COLOR, linewidth=0.7)
    difference_axes.set_xlabel(f"Difference from “{truncate_label(section.baseline)}”, colored if significant")
    difference_axes.tick_params(left=False)
    difference_axes.set_visible(rows["difference"].count() > 0)
    return figure


def plot_training(section: ReportSection) -> Figure:
    """Plot the learning curves, and the test score against the training time.

    Args:
        section: A task's part of the report, with at least one evaluated variant.
    """
    figure = _create_figure(3, height_inches=3.1)
    loss_axes, validation_axes, time_axes = figure.axes
    styles = _assign_styles(section)
    time_label = "Training time, s"
    for name, style in styles.items():
        for result in section.evaluated_variants[name]:
            history = result.load_history()
            _draw_curve(loss_axes, history, "loss", style.color)
            _draw_curve(validation_axes, history, section.task.validation_column, style.color)
            seconds = result.values["train_seconds"]
            if "embedding_seconds" in result.values:
                seconds += result.values["embedding_seconds"]
                time_label = "Training time with embeddings, s"
            score = result.values[section.metric]
            time_axes.plot(seconds, score, style.marker, color=style.color, markersize=_MARKER_SIZE, alpha=0.8)
    for axes, label in ((loss_axes, "Training loss"), (validation_axes, section.task.validation_label)):
        axes.set(xlabel="Epoch", ylabel=label)
        axes.set_visible(any(np.size(line.get_xdata()) for line in axes.lines))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    time_axes.set(xlabel=time_label, ylabel=f"Test {section.metric_heading}", xlim=(0, 1.05 * time_axes.get_xlim()[1]))
    _add_legend(figure, styles)
    return figure


def plot_breakdown(section: ReportSection) -> Figure:
    """Plot the score of each group of test items, with one panel for each grouping.

    Args:
        section: A task's part of the report, with at least one grouping.
    """
    styles = _assign_styles(section)
    offsets = 0.1 * (np.arange(len(styles)) - (len(styles) - 1) / 2)
    scores_by_grouping = section.group_scores.partition_by("grouping")
    figure = _create_figure(len(scores_by_grouping), height_inches=2.9)
    for axes, scores in zip(figure.axes, scores_by_grouping, strict=True):
        group_names = scores["group"].unique(maintain_order=True).to_list()
        for offset, (name, style) in zip(offsets, styles.items(), strict=True):
            variant_scores = scores.filter(variant=name)
            positions = [group_names.index(group) + offset for group in variant_scores["group"]]
            axes.plot(positions, variant_scores["value"], style.marker, color=style.color, markersize=_MARKER_SIZE)
        axes.set_xticks(range(len(group_names)), group_names)
        title = section.task.group_titles[scores["grouping"][0]]
        axes.set(xlabel=title, ylabel=section.metric_heading, xlim=(-0.5, len(group_names) - 0.5))
        axes.grid(axis="y", color=_GRID_COLOR)
    _add_legend(figure, styles)
    return figure


def _create_figure(panel_count: int, height_inches: float, sharey: bool = False) -> Figure:
    """Create a figure with one row of axes."""
    figure = Figure(figsize=(_FIGURE_WIDTH_INCHES, height_inches), layout="constrained")
    figure.subplots(1, panel_count, sharey=sharey)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _assign_styles(section: ReportSection) -> dict[str, _Style]:
    """Return the style of each plotted variant, by name."""
    colors = iter(_COLORS)
    names_and_markers = zip(select_plotted_variants(section), _MARKERS, strict=False)
    return {name: _Style(_CONTROL_COLORS.get(name) or next(colors), marker) for name, marker in names_and_markers}


def _draw_interval(
    axes: Axes, row_index: int, center: float, low: float | None, high: float | None, color: str
) -> None:
    if low is not None and high is not None:
        axes.plot([low, high], [row_index, row_index], color=color, linewidth=1.4)
    axes.plot(center, row_index, "o", color=color, markersize=_MARKER_SIZE)


def _draw_curve(axes: Axes, history: pl.DataFrame, column: str, color: str) -> None:
    points = history.drop_nulls(column)
    marker = "." if len(points) <= _MAX_MARKED_POINTS else ""
    axes.plot(points["epoch"], points[column], color=color, linewidth=0.9, alpha=0.8, marker=marker)


def _add_legend(figure: Figure, styles: Mapping[str, _Style]) -> None:
    handles = [Line2D([], [], color=color, marker=marker, markersize=_MARKER_SIZE) for color, marker in styles.values()]
    labels = [_truncate_variant_name(name) for name in styles]
    entry_width = _LEGEND_HANDLE_CHARACTERS + max(map(len, labels))
    column_count = max(2, min(len(labels), _LEGEND_WIDTH_CHARACTERS // entry_width))
    figure.legend(handles, labels, loc="outside upper center", ncols=column_count)


def _truncate_variant_name(name: str) -> str:
    return truncate_label(name, _MAX_LABEL_WIDTH_EM, keep_end=True)
