"""Saving a knowledge base to a directory, and loading it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.arrays import load_arrays, save_arrays
from kg_pipeline.io.atomic import write_atomically
from kg_pipeline.io.checksums import CHECKSUMS_DECLARATION, Checksums, save_checksums
from kg_pipeline.io.errors import wrap_read_errors
from kg_pipeline.io.file_names import ENTITIES_FILE, GRAPH_MANIFEST_FILE, RELATIONS_FILE, TRIPLES_FILE
from kg_pipeline.io.migrations import migrate_relations_table
from kg_pipeline.io.output_paths import validate_output_directory
from kg_pipeline.kb.store import Store, TripleStore

FORMAT_VERSION = 1
_RELATION_COLUMNS = {"id": pl.String, "name": pl.String}
_FIELDS_BY_MANIFEST_KEY = {
    "name": "name",
    "num_valid": "num_valid",
    "num_test": "num_test",
    "repeats": "duplicate_count",
    "leaks": "leak_count",
}


def save_store(kb: TripleStore, output_directory: Path) -> None:
    """Write a graph's manifest, labels, triples and checksums atomically.

    Args:
        kb: The graph.
        output_directory: The directory to create.

    Raises:
        InputError: If `output_directory` is in use or cannot be written.
    """
    validate_output_directory(output_directory, "Choose another directory.")
    manifest = {"format": FORMAT_VERSION, "fingerprint": kb.fingerprint}
    manifest |= {key: getattr(kb, field) for key, field in _FIELDS_BY_MANIFEST_KEY.items()}
    with write_atomically(output_directory) as temp_directory:
        temp_directory.mkdir(parents=True)
        kb.entities.write_parquet(temp_directory / ENTITIES_FILE)
        kb.relations.write_parquet(temp_directory / RELATIONS_FILE)
        save_arrays(temp_directory / TRIPLES_FILE, {"triples": kb.triples})
        (temp_directory / GRAPH_MANIFEST_FILE).write_text(json.dumps(manifest | CHECKSUMS_DECLARATION, indent=2) + "\n")
        save_checksums(temp_directory)


def load_store(store_class: type[Store], directory: Path) -> Store:
    """Load and verify a graph that `save_store` wrote.

    Args:
        store_class: The class to instantiate.
        directory: The graph's directory, which may be untrusted.

    Returns:
        The graph, with memory-mapped triples.

    Raises:
        InputError: If a file is missing or corrupt, or the format is newer than `FORMAT_VERSION`.
    """
    with wrap_read_errors(directory):
        manifest = json.loads((directory / GRAPH_MANIFEST_FILE).read_bytes())
        if manifest["format"] > FORMAT_VERSION:
            raise InputError(
                f"{directory} was written by a later release, in format {manifest['format']}. Upgrade kg-pipeline."
            )
        Checksums.from_directory(directory, manifest).verify(
            GRAPH_MANIFEST_FILE, ENTITIES_FILE, RELATIONS_FILE, TRIPLES_FILE
        )
        kb = store_class(
            entities=pl.read_parquet(directory / ENTITIES_FILE, columns=["id", "name", "aliases"], glob=False),
            relations=_load_relations(directory / RELATIONS_FILE),
            triples=load_arrays(directory / TRIPLES_FILE)["triples"],
            **{field: manifest[key] for key, field in _FIELDS_BY_MANIFEST_KEY.items()},
        )
        if kb.fingerprint != manifest["fingerprint"]:
            raise ValueError(f"its labels and triples do not match the fingerprint in {GRAPH_MANIFEST_FILE}")
        if not _has_ids_in_bounds(kb):
            raise ValueError(f"{TRIPLES_FILE} has ids without a label")
        # The checks page every triple into memory, whereas a new mapping has no resident pages.
        kb = replace(kb, triples=load_arrays(directory / TRIPLES_FILE)["triples"])
        vars(kb)["fingerprint"] = manifest["fingerprint"]
    return kb


def _load_relations(path: Path) -> pl.DataFrame:
    relations = migrate_relations_table(pl.read_parquet(path, glob=False))
    if dict(relations.schema) != _RELATION_COLUMNS:
        raise ValueError(f"{path.name} has the columns {dict(relations.schema)}, expected {_RELATION_COLUMNS}")
    return relations.select(*_RELATION_COLUMNS)


def _has_ids_in_bounds(kb: TripleStore) -> bool:
    """Check every id, because the kernels index without bounds checks."""
    ids = kb.triples.view(np.uint32)  # a negative id becomes a large one
    limits = (kb.num_entities, kb.num_relations, kb.num_entities)
    return all(column.max() < limit for column, limit in zip(ids.T, limits, strict=True))
