"""Division of sequences into chunks of a fixed size."""

from typing import Any, TypeVar

Sliceable = TypeVar("Sliceable", bound=Any)


def split_into_chunks(values: Sliceable, chunk_size: int) -> list[Sliceable]:
    """Split a sequence into consecutive slices.

    Args:
        values: A list, a range, or an array, whose slices are views along its first axis.
        chunk_size: The positive length of each slice but the last.

    Returns:
        The slices, none of which is empty.
    """
    return [values[start : start + chunk_size] for start in range(0, len(values), chunk_size)]
