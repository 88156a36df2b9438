"""Ragged arrays: sequences of different lengths, concatenated in one array and delimited by offsets, as in CSR."""

from collections.abc import Sequence

import numpy as np


def find_run_starts(sorted_values: np.ndarray) -> np.ndarray:
    """Find the runs of equal values. Unlike `np.unique`, this neither sorts nor copies the input.

    Args:
        sorted_values: A one-dimensional array in which equal values are adjacent.

    Returns:
        The index at which each run starts.
    """
    is_start = np.ones(len(sorted_values), bool)
    is_start[1:] = sorted_values[1:] != sorted_values[:-1]
    return np.flatnonzero(is_start)


def gather_ragged_indices(offsets: np.ndarray, sequence_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the flat indices of the elements of some sequences.

    Args:
        offsets: Shape (num_sequences + 1,). Sequence i occupies `offsets[i] : offsets[i + 1]` of the flat array.
        sequence_indices: The sequences to gather, in any order.

    Returns:
        The flat indices, sequence by sequence, and the length of each sequence.
    """
    stops = offsets[sequence_indices + 1]
    lengths = stops - offsets[sequence_indices]
    return np.repeat(stops - lengths.cumsum(), lengths) + np.arange(lengths.sum()), lengths


def pad_sequences(sequences: Sequence[Sequence[int] | np.ndarray], padding_value: int) -> np.ndarray:
    """Stack integer sequences, padded on the right.

    Args:
        sequences: At least one sequence, which may be empty.
        padding_value: The value after the end of each sequence.

    Returns:
        A matrix of shape (len(sequences), max_length), with at least one column.
    """
    lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
    matrix = np.full((len(sequences), lengths.max(initial=1)), padding_value)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = np.concatenate(sequences)
    return matrix
