"""Greedy placement of point labels without overlaps."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from kg_pipeline.utils.formatting import truncate_label
from kg_pipeline.visualization.colors import TEXT_COLOR

MAX_LABELS = 200

_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])
_POINTS_PER_INCH = 72
# Lengths in typographic points.
_GAPS = (4.5, 12, 22)  # between a data point and its label
_LABEL_PADDING = 1.2
_OBSTACLE_RADIUS = 2

_GAP_COST = 0.8  # for each step along `_GAPS`
_VERTICAL_OFFSET_COST = 0.2
_ATTEMPTS_PER_LABEL = 3
_LABEL_STYLE: dict[str, Any] = {
    "size": 7.5,
    "ha": "center",
    "va": "center",
    "zorder": 5,
    "bbox": {"boxstyle": "round,pad=0.1", "facecolor": "white", "alpha": 0.75, "linewidth": 0},
}
_LEADER_LINE_STYLE: dict[str, Any] = {
    "color": TEXT_COLOR,
    "linewidth": 0.4,
    "marker": "o",
    "markersize": 0.9,
    "markevery": [0],
    "zorder": 4,
}


class _Placement(NamedTuple):
    """A possible position of a label, in pixels. `leader_box` runs from the data point to the label's edge."""

    cost: float
    offset: np.ndarray
    label_box: Bbox
    leader_box: Bbox


def place_labels(axes: Axes, points: np.ndarray, names: Sequence[str], max_count: int, obstacles: np.ndarray) -> None:
    """Label points in order, each where it hides the fewest obstacles. A label that fits nowhere is omitted.

    Args:
        axes: Axes without texts, in a figure whose layout is final.
        points: Data coordinates of shape (num_points, 2), in descending order of priority.
        names: The label of each point.
        max_count: The maximum number of labels.
        obstacles: Data coordinates of shape (num_obstacles, 2) that labels should not hide.
    """
    pixels_per_point = axes.figure.dpi / _POINTS_PER_INCH
    obstacle_pixels = axes.transData.transform(obstacles)
    label_boxes: list[Bbox] = []
    leader_boxes: list[Bbox] = []

    def iter_placements(anchor: np.ndarray, half_size: np.ndarray) -> Iterator[_Placement]:
        for (gap_index, gap), direction in product(enumerate(_GAPS), _DIRECTIONS):
            offset = direction * (half_size + (gap - _LABEL_PADDING) * pixels_per_point / np.hypot(*direction))
            center = anchor + offset
            label_box = Bbox([center - half_size, center + half_size])
            leader_box = Bbox([anchor, center - direction * half_size])
            if not all(axes.bbox.contains(*corner) for corner in label_box.get_points()):
                continue
            if label_box.count_overlaps(label_boxes + leader_boxes) or leader_box.count_overlaps(label_boxes):
                continue
            distances = np.abs(obstacle_pixels - anchor - offset)
            hidden_count = (distances < half_size + _OBSTACLE_RADIUS * pixels_per_point).all(axis=1).sum()
            cost = np.log2(1 + hidden_count) + _GAP_COST * gap_index + _VERTICAL_OFFSET_COST * abs(direction[1])
            yield _Placement(cost, offset, label_box, leader_box)

    candidates = zip(points, axes.transData.transform(points), names, strict=True)
    for point, anchor, name in islice(candidates, _ATTEMPTS_PER_LABEL * max_count):
        if len(axes.texts) == max_count:
            break
        label = axes.annotate(truncate_label(name, 14), point, (0, 0), textcoords="offset points", **_LABEL_STYLE)
        half_size = np.divide(label.get_window_extent().size, 2) + _LABEL_PADDING * pixels_per_point
        best = min(iter_placements(anchor, half_size), key=lambda placement: placement.cost, default=None)
        if best is None:
            label.remove()
            continue
        label.xyann = best.offset / pixels_per_point
        label_boxes.append(best.label_box)
        leader_boxes.append(best.leader_box)
        leader_end = axes.transData.inverted().transform(best.leader_box.p1)
        axes.plot(*np.transpose([point, leader_end]), scalex=False, scaley=False, **_LEADER_LINE_STYLE)
