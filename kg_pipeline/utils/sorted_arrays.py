"""Set operations on one-dimensional arrays that are already sorted. NumPy's versions would sort or hash them again."""

import numpy as np


def drop_sorted_duplicates(sorted_values: np.ndarray) -> np.ndarray:
    """Remove repeated values.

    Args:
        sorted_values: An ascending array.

    Returns:
        A new array of its distinct values.
    """
    return np.delete(sorted_values, np.flatnonzero(sorted_values[1:] == sorted_values[:-1]))


def find_in_sorted(values: np.ndarray, sorted_values: np.ndarray) -> np.ndarray:
    """Locate values by binary search.

    Args:
        values: The values to search for, in any order.
        sorted_values: An ascending array, which may be empty.

    Returns:
        The first index of each value in `sorted_values`, or -1 if it is absent.
    """
    if not len(sorted_values):
        return np.full(len(values), -1)
    indices = sorted_values.searchsorted(values)
    indices[sorted_values.take(indices, mode="clip") != values] = -1
    return indices
