"""Parsing and validation of the arguments of graph queries."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Literal, get_args

import numpy as np

from embeddings.relation_ids import get_relation
from embeddings.utils.errors import InputError, build_choice_error, validate_integer
from kg_pipeline.kb.directions import Direction, build_direction_mask
from kg_pipeline.kb.store import TripleStore
from kg_pipeline.kb.subgraphs.traversal import FilteredAdjacency

Labels = str | Iterable[str]
Limit = int | Literal["all"] | None


def build_filtered_adjacency(kb: TripleStore, direction: str, relations: Labels | None) -> FilteredAdjacency:
    """Restrict a graph's adjacency to a direction and some relations.

    Args:
        kb: The graph.
        direction: "out", "in" or "both".
        relations: Relation ids or names, or None for all.

    Returns:
        The restricted adjacency.

    Raises:
        InputError: If the direction or a relation is unknown.
    """
    if direction not in get_args(Direction):
        raise build_choice_error("direction", direction, get_args(Direction))
    relation_mask = build_direction_mask(kb.num_relations, direction)
    if relations is not None:
        relation_indices = [kb.relation_index(label) for label in to_label_list(relations, "relation")]
        relation_mask &= np.isin(get_relation(np.arange(len(relation_mask))), relation_indices)
    return FilteredAdjacency(kb.adjacency, relation_mask)


def to_label_list(labels: Labels, kind: str) -> list[str]:
    """Convert an argument that is one label or several to a list.

    Args:
        labels: A string or an integer, or an iterable of them.
        kind: What the labels denote, such as "entity", for messages.

    Returns:
        At least one label.

    Raises:
        InputError: If there is no label, or one is of another type.
    """
    label_list = list(labels) if isinstance(labels, Iterable) and not isinstance(labels, str) else [labels]
    if not label_list:
        raise InputError(f"No {kind} was given. Give at least one.")
    invalid_types = [type(label).__name__ for label in label_list if not isinstance(label, str | Integral)]
    if invalid_types:
        raise InputError(f"Each {kind} must be an id or a name, got {invalid_types[0]}. Give one, or a list of them.")
    return label_list


def parse_limit(name: str, limit: int | Literal["all"], minimum: int) -> float:
    """Validate a size limit.

    Args:
        name: The parameter's name, for messages.
        limit: An integer, or "all".
        minimum: The lowest valid integer.

    Returns:
        `limit`, or infinity for "all".

    Raises:
        InputError: If `limit` is neither "all" nor an integer of at least `minimum`.
    """
    return math.inf if limit == "all" else validate_integer(name, limit, minimum)
