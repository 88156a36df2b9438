"""Building blocks of initial weights. They work in place, as one table may fill half the memory."""

from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]


class InitializerOptions(NamedTuple):
    """The settings that initial weights depend on. docs/training.md defines them."""

    norm: int
    squared: bool
    margin: float
    constraints: bool


def sample_uniform(shape: Shape, rng: np.random.Generator, width: float = 1) -> np.ndarray:
    """Sample a float32 table from U(-width / 2, width / 2).

    Args:
        shape: The shape of the table.
        rng: The source of randomness.
        width: The length of the interval.

    Returns:
        The table.
    """
    table = rng.random(shape, np.float32)
    table -= 0.5
    table *= width
    return table


def normalize_rows(table: np.ndarray) -> np.ndarray:
    """Scale the rows of the (num_rows, dim) `table` to unit L2 norm in place, and return it."""
    table /= np.sqrt(np.einsum("ij,ij->i", table, table))[:, None]
    return table
