"""Conversion of integer triples to frames of labels."""

import numpy as np
import polars as pl

from kg_pipeline.io.split_files import SPLITS
from kg_pipeline.kb.store import TripleStore


def build_label_frame(kb: TripleStore, triples: np.ndarray) -> pl.DataFrame:
    """Replace integer ids with labels.

    Args:
        kb: The graph that defines the ids.
        triples: Integer rows of shape (num_triples, 3), which need not be in the graph.

    Returns:
        Columns `head`, `relation`, `tail`, `head_name` and `tail_name`.
    """
    entities = kb.entities.select("id", "name")
    heads = entities[triples[:, 0]]
    tails = entities[triples[:, 2]]
    return pl.DataFrame(
        {
            "head": heads["id"],
            "relation": kb.relations["id"][triples[:, 1]],
            "tail": tails["id"],
            "head_name": heads["name"],
            "tail_name": tails["name"],
        }
    )


def build_triple_frame(kb: TripleStore, triples: np.ndarray) -> pl.DataFrame:
    """Replace integer ids with labels, and add each triple's split.

    Args:
        kb: The graph that defines the ids.
        triples: Integer rows of shape (num_triples, 3).

    Returns:
        The columns of `build_label_frame`, and `split`, which is "train" for every triple outside valid and test.
    """

    def compute_keys(rows: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index(tuple(rows.T), (kb.num_entities, kb.num_relations, kb.num_entities))

    keys = compute_keys(triples)
    split_indices = np.zeros(len(triples), int)
    split_indices[np.isin(keys, compute_keys(kb.valid))] = 1
    split_indices[np.isin(keys, compute_keys(kb.test))] = 2
    return build_label_frame(kb, triples).with_columns(split=pl.Series(SPLITS)[split_indices])
