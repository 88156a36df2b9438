"""Progress bars with the options that all commands share."""

import logging
import sys
from collections.abc import Callable

from tqdm import tqdm

ProgressCallback = Callable[[int], object]  # receives the amount of work since its last call

_MIN_ABBREVIATED_TOTAL = 100_000  # shown as 100k


def create_progress_bar(description: str, total: float | None, unit: str, initial: int = 0) -> tqdm:
    """Create a bar on stderr that appears after one second. A `kg_pipeline` log level above INFO disables it.

    Args:
        description: The label before the bar.
        total: The amount of work in `unit`s, or None if it is unknown.
        unit: A singular noun, such as "triple".
        initial: The amount that is already done.
    """
    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        initial=initial,
        unit_scale=total is None or total >= _MIN_ABBREVIATED_TOTAL,
        delay=1,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else 5,  # a log file keeps every redraw
        disable=logging.getLogger("kg_pipeline").level > logging.INFO,
    )
