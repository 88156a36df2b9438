"""Drawing of two-dimensional projections: entities as points, and triples as arrows."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch

from kg_pipeline.utils.formatting import truncate_label
from kg_pipeline.visualization.colors import BLUE, MUTED_COLOR, ORANGE, TEXT_COLOR
from kg_pipeline.visualization.plots.label_placement import place_labels
from kg_pipeline.visualization.plots.plot import Plot, use_plot_style

# After the first two, the colors are Okabe and Ito's and Paul Tol's. Markers distinguish groups where colors do not.
_GROUP_COLORS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#ddaa33", "#332288", "#882255", "#999933", "#661100")
_GROUP_MARKERS = "os^Dv"
_OTHER_GROUP_COLOR = "#8b93a1"
_NO_GROUP_COLOR = "#c4c9d1"
_MIN_MARKER_AREA = 5  # in square points
_MAX_MARKER_AREA = 34
_TRIPLE_ARROW_COLOR = "#9ca3af"
_TRIPLE_ARROW_WIDTH = 0.7
_TRANSLATION_ARROW_WIDTH = 2.8
# Labels avoid an arrow by avoiding this many points along it.
_POINTS_PER_TRIPLE_ARROW = 16
_POINTS_PER_TRANSLATION_ARROW = 30

MAX_GROUPS = len(_GROUP_COLORS)


@use_plot_style()
def draw_entity_scatter(
    frame: pl.DataFrame,
    legend: Mapping[str, str],
    label_count: int,
    title: str,
    caption: str,
    axis_names: Sequence[str],
) -> Plot:
    """Draw a scatter plot of entities.

    Args:
        frame: The columns `id`, `name`, `x`, `y` and `group`. The first rows of each group are labeled.
        legend: Each group's legend entry, in descending order of priority. Groups after `MAX_GROUPS` are gray.
        label_count: The maximum number of labels.
        title: The text above the plot.
        caption: The text below it.
        axis_names: The names of the x and y axes.

    Returns:
        The plot.
    """
    figure, axes = _create_figure(title, caption, axis_names)
    marker_area = float(np.clip(900 / len(frame) ** 0.65, _MIN_MARKER_AREA, _MAX_MARKER_AREA))
    colored_groups = list(legend)[:MAX_GROUPS]
    is_colored = pl.col("group").is_in(colored_groups)
    legend_entries = []

    def draw_points(condition: pl.Expr, legend_entry: str, color: str, marker: str, zorder: int) -> None:
        rows = frame.filter(condition)
        if rows.is_empty():
            return
        axes.scatter(
            rows["x"],
            rows["y"],
            marker_area,
            color,
            marker=marker,
            alpha=0.9,
            edgecolors="white",
            linewidths=marker_area / 80,
            zorder=zorder,
        )
        legend_entries.append(f"{truncate_label(legend_entry, 16)} ({len(rows):,})")

    for group, color, marker in zip(colored_groups, _GROUP_COLORS, cycle(_GROUP_MARKERS)):
        draw_points(pl.col("group") == group, legend[group], color, marker, zorder=3)
    draw_points(~is_colored, "other", _OTHER_GROUP_COLOR, "o", zorder=2)
    draw_points(pl.col("group").is_null(), "no type", _NO_GROUP_COLOR, ".", zorder=2)
    _add_legend(axes, axes.collections, legend_entries, marker_scale=(_MAX_MARKER_AREA / marker_area) ** 0.5)

    index_in_group = pl.int_range(pl.len()).over(pl.when(is_colored).then("group"))
    interleaved = frame.sort(index_in_group, maintain_order=True)  # so that every group gets labels
    points = interleaved.select("x", "y").to_numpy()
    names = interleaved["name"].fill_null(interleaved["id"]).to_list()
    _freeze_layout(figure)
    place_labels(axes, points, names, label_count, obstacles=points)
    return Plot(figure, frame, caption)


@use_plot_style()
def draw_translation_arrows(
    frame: pl.DataFrame, translation_length: float, label_count: int, title: str, caption: str
) -> Plot:
    """Draw an arrow from each head to its tail, and the translation below them.

    Args:
        frame: The columns `head`, `head_name`, `head_x` and `head_y`, and the same four for `tail`.
        translation_length: The length of the translation, which points along the x axis.
        label_count: The maximum number of labels.
        title: The text above the plot.
        caption: The text below it.

    Returns:
        The plot.
    """
    figure, axes = _create_figure(title, caption, ["Along the translation", "The main direction across it"])
    heads = _select_endpoints(frame, "head")
    tails = _select_endpoints(frame, "tail")
    head_points = heads.select("x", "y").to_numpy()
    tail_points = tails.select("x", "y").to_numpy()
    for head_point, tail_point in zip(head_points, tail_points, strict=True):
        axes.add_patch(_build_arrow(head_point, tail_point, _TRIPLE_ARROW_COLOR, _TRIPLE_ARROW_WIDTH, gap=3.5))

    all_points = np.concatenate([head_points, tail_points])
    start_x = all_points[:, 0].mean() - translation_length / 2
    start_y = all_points[:, 1].min() - 0.09 * np.ptp(all_points, axis=0).max()
    start = np.array([start_x, start_y])
    end = start + np.array([translation_length, 0])
    translation_points = np.linspace(start, end, _POINTS_PER_TRANSLATION_ARROW)
    axes.add_patch(_build_arrow(start, end, TEXT_COLOR, _TRANSLATION_ARROW_WIDTH, gap=0))
    axes.update_datalim(translation_points)
    axes.margins(x=0.25)  # space for the labels

    handles: list[Artist] = []
    for points, color, marker in ((head_points, BLUE, "o"), (tail_points, ORANGE, "s")):
        x, y = points.T
        handles.append(axes.scatter(x, y, 28, color, marker=marker, edgecolors="white", linewidths=0.5, zorder=3))
    handles.append(Line2D([], [], color=_TRIPLE_ARROW_COLOR, linewidth=_TRIPLE_ARROW_WIDTH))
    handles.append(Line2D([], [], color=TEXT_COLOR, linewidth=_TRANSLATION_ARROW_WIDTH))
    _add_legend(axes, handles, ["head", "tail", "triple", "learned translation"])

    entities = pl.concat([heads.with_row_index(), tails.with_row_index()]).sort("index", maintain_order=True)
    entities = entities.filter(pl.col("id").is_first_distinct())
    entity_points = entities.select("x", "y").to_numpy()
    arrow_points = np.linspace(head_points, tail_points, _POINTS_PER_TRIPLE_ARROW)
    obstacles = np.concatenate([entity_points, translation_points, *arrow_points])
    _freeze_layout(figure)
    place_labels(axes, entity_points, entities["name"].to_list(), label_count, obstacles)
    return Plot(figure, frame, caption)


def _select_endpoints(frame: pl.DataFrame, side: str) -> pl.DataFrame:
    """Return the `id`, `name`, `x` and `y` of each triple's `side`, which is "head" or "tail"."""
    return frame.select(id=side, name=pl.coalesce(f"{side}_name", side), x=f"{side}_x", y=f"{side}_y")


def _create_figure(title: str, caption: str, axis_names: Sequence[str]) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8.4, 5.8), layout="constrained")
    axes = figure.subplots()
    figure.suptitle(truncate_label(title, 45), x=0.01, ha="left", size=12)
    figure.supxlabel(textwrap.fill(caption, 150), x=0.01, ha="left", size=8, color=MUTED_COLOR)
    axes.set(xticks=[], yticks=[], xlabel=axis_names[0], ylabel=axis_names[1])
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.08)
    return figure, axes


def _build_arrow(start: np.ndarray, end: np.ndarray, color: str, width: float, gap: float) -> FancyArrowPatch:
    """Return an arrow that stops `gap` points short of `start` and `end`."""
    return FancyArrowPatch(
        tuple(start),
        tuple(end),
        color=color,
        linewidth=width,
        arrowstyle="-|>",
        mutation_scale=5 + 5 * width,
        shrinkA=gap,
        shrinkB=gap,
        zorder=1 + width,
    )


def _add_legend(axes: Axes, handles: Sequence[Artist], entries: Sequence[str], marker_scale: float = 1) -> None:
    # The texts are set afterwards, because some releases of matplotlib drop entries that start with an underscore.
    placeholders = [" "] * len(entries)
    legend = axes.legend(handles, placeholders, loc="upper left", bbox_to_anchor=(1, 1), markerscale=marker_scale)
    for text, entry in zip(legend.get_texts(), entries, strict=True):
        text.set_text(entry)


def _freeze_layout(figure: Figure) -> None:
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
