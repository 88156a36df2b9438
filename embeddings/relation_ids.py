"""The encoding of directed relations: `2 * r` follows relation `r` from head to tail, `2 * r + 1` from tail to head.

The functions apply elementwise to integers, NumPy arrays and torch tensors. None calls another, so that Numba and
Triton can compile each one separately.
"""

from typing import Any, TypeVar

Ids = TypeVar("Ids", bound=Any)


def to_directed_relation(relation: Ids, inverse: Any = False) -> Ids:
    """Combine a relation index and a direction into a directed relation id.

    Args:
        relation: Relation indices in `[0, num_relations)`.
        inverse: True or 1 for tail to head. It broadcasts against `relation`.
    """
    return 2 * relation + inverse


def get_relation(directed_relation: Ids) -> Ids:
    """Return the relation index of each `directed_relation`."""
    return directed_relation >> 1


def get_direction(directed_relation: Ids) -> Ids:
    """Return the direction of each `directed_relation`: 0 for head to tail, 1 for tail to head."""
    return directed_relation & 1


def is_inverse(directed_relation: Any) -> Any:
    """Return whether each `directed_relation` leads from tail to head, as a Boolean or an array of them."""
    return directed_relation & 1 == 1


def invert_relation(directed_relation: Ids) -> Ids:
    """Return each `directed_relation` with the opposite direction."""
    return directed_relation ^ 1


def count_directed_relations(num_relations: int) -> int:
    """Return the number of directed relation ids of a graph with `num_relations` relations."""
    return 2 * num_relations
