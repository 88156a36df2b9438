"""Conversion of relation paths between labels and directed relation ids."""

from collections.abc import Sequence
from itertools import chain

import polars as pl

from embeddings.relation_ids import get_relation, is_inverse, to_directed_relation
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.questions.question import INVERSE_PREFIX, RelationLabelPath

RelationPath = tuple[int, ...]  # directed relation ids


def decode_relation_path(relations: Sequence[str] | pl.Series, path: RelationPath) -> RelationLabelPath:
    """Convert directed relation ids to labels.

    Args:
        relations: The label of each relation index.
        path: Directed relation ids.

    Returns:
        One label for each hop, with `INVERSE_PREFIX` before an inverse relation.
    """
    labels = []
    for directed_relation in path:
        prefix = INVERSE_PREFIX if is_inverse(directed_relation) else ""
        labels.append(prefix + relations[get_relation(directed_relation)])
    return tuple(labels)


def encode_relation_paths(
    paths: set[RelationLabelPath], kb: KnowledgeBase | None, relations: Sequence[str]
) -> dict[RelationLabelPath, RelationPath]:
    """Convert paths of labels to directed relation ids.

    Args:
        paths: The paths to convert. `INVERSE_PREFIX` marks an inverse relation, unless it is part of a relation's id.
        kb: If not None, it resolves the labels that are not in `relations`, such as relation names.
        relations: The id of each relation index.

    Returns:
        The encoding of each path. A path with an unknown or ambiguous label is omitted.
    """
    if not paths:
        return {}
    ids_by_label: dict[str, int] = {}
    for index, relation in enumerate(relations):
        ids_by_label.setdefault(INVERSE_PREFIX + relation, to_directed_relation(index, inverse=True))
        ids_by_label[relation] = to_directed_relation(index)

    unknown_labels = list(set(chain.from_iterable(paths)) - ids_by_label.keys())
    if kb and unknown_labels:
        matches = kb.relation_lookup.find_all([label.removeprefix(INVERSE_PREFIX) for label in unknown_labels])
        for label, indices in zip(unknown_labels, matches, strict=True):
            if len(indices) == 1:
                ids_by_label[label] = to_directed_relation(indices[0], label.startswith(INVERSE_PREFIX))

    encoded_paths = {}
    for path in paths:
        if all(label in ids_by_label for label in path):
            encoded_paths[path] = tuple(ids_by_label[label] for label in path)
    return encoded_paths
