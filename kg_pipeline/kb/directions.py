"""The directions in which a traversal may follow a triple."""

from typing import Literal

import numpy as np

from embeddings.relation_ids import count_directed_relations, is_inverse

Direction = Literal["out", "in", "both"]


def build_direction_mask(num_relations: int, direction: str) -> np.ndarray:
    """Select the directed relations that run in one direction.

    Args:
        num_relations: The number of relations of the graph.
        direction: "out" for head to tail, "in" for tail to head, or "both".

    Returns:
        A new Boolean array that is indexed by directed relation.
    """
    num_directed_relations = count_directed_relations(num_relations)
    if direction == "both":
        return np.ones(num_directed_relations, bool)
    inverse_mask = is_inverse(np.arange(num_directed_relations))
    return inverse_mask if direction == "in" else ~inverse_mask
