"""Statistics of a knowledge base, as JSON values, as text and as HTML."""

from typing import Any

import numpy as np

from kg_pipeline.kb.splits import compute_degrees
from kg_pipeline.kb.store import TripleStore
from kg_pipeline.utils.formatting import format_count, render_html_summary, truncate_label

_MAX_TABLE_ROWS = 8
_MAX_CELL_WIDTH_EMS = 32


def compute_statistics(kb: TripleStore) -> dict[str, Any]:
    """Compute the result of `KnowledgeBase.stats`.

    Args:
        kb: The graph.

    Returns:
        Sizes, leakage counts and degree statistics, as JSON values.
    """
    degrees = compute_degrees(kb.triples, kb.num_entities)
    train_id_limits = [kb.num_train_entities, kb.num_train_relations, kb.num_train_entities]
    held_out = kb.triples[len(kb.train) :]
    linked_count = kb.count_linked_triples(held_out)
    return {
        "name": kb.name,
        "entities": kb.num_entities,
        "relations": kb.num_relations,
        "triples": len(kb.triples),
        "train": len(kb.train),
        "valid": kb.num_valid,
        "test": kb.num_test,
        "unrankable": int((held_out >= train_id_limits).any(axis=1).sum()),
        "repeats": kb.duplicate_count,
        "leaks": kb.leak_count,
        "linked": linked_count,
        "linked_share": linked_count / max(len(held_out), 1),
        "named_entities": kb.entities["name"].count(),
        "degree": {
            "min": int(degrees.min()),
            "median": float(np.median(degrees)),
            "mean": float(degrees.mean()),
            "max": int(degrees.max()),
        },
    }


def format_sizes(kb: TripleStore) -> str:
    """Format a graph's sizes.

    Args:
        kb: The graph.

    Returns:
        Text such as `14 entities, 55 relations, 1,992 triples`, followed by the sizes of the splits if it has any.
    """
    sizes = ", ".join(
        [
            format_count(kb.num_entities, "entity"),
            format_count(kb.num_relations, "relation"),
            format_count(len(kb.triples), "triple"),
        ]
    )
    if kb.num_valid or kb.num_test:
        sizes += f" ({len(kb.train):,} train, {kb.num_valid:,} valid, {kb.num_test:,} test)"
    return sizes


def render_summary(kb: TripleStore) -> str:
    """Render a graph's summary for a notebook.

    Args:
        kb: The graph.

    Returns:
        HTML with its sizes, its most frequent relations, and its entities of highest degree.
    """
    return render_html_summary(kb.name, format_sizes(kb), _build_relation_rows(kb), _build_hub_rows(kb))


def _build_relation_rows(kb: TripleStore) -> list[dict[str, Any]]:
    rows = []
    for relation in _find_largest_indices(np.bincount(kb.triples[:, 1])):
        triple_indices = np.flatnonzero(kb.triples[:, 1] == relation)
        example_triple = kb.triples[triple_indices[len(triple_indices) // 2]]
        example_names = kb.get_display_names(example_triple[::2])
        example = " → ".join(truncate_label(name, _MAX_CELL_WIDTH_EMS // 2) for name in example_names)
        label = truncate_label(kb.relations["id"][relation], _MAX_CELL_WIDTH_EMS)
        rows.append({"Relation": label, "Triples": len(triple_indices), "Example": example})
    return rows


def _build_hub_rows(kb: TripleStore) -> list[dict[str, Any]]:
    degrees = compute_degrees(kb.triples, kb.num_entities)
    hubs = _find_largest_indices(degrees)
    return [
        {"Entity": truncate_label(name, _MAX_CELL_WIDTH_EMS), "Triples": int(degrees[hub])}
        for hub, name in zip(hubs, kb.get_display_names(hubs), strict=True)
    ]


def _find_largest_indices(counts: np.ndarray) -> list[int]:
    return np.argsort(-counts, kind="stable")[:_MAX_TABLE_ROWS].tolist()
