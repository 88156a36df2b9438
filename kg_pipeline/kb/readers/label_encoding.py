"""Encoding of tables of labels as integer triples, one batch at a time."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.split_files import SPLITS
from kg_pipeline.io.tables.table import Table, validate_label_lengths
from kg_pipeline.kb import freebase
from kg_pipeline.kb.knowledge_base import KnowledgeBase
from kg_pipeline.kb.readers.edge_lists import convert_edges
from kg_pipeline.kb.readers.schemas import TRIPLE_SCHEMA
from kg_pipeline.kb.readers.validation import EncodedTable, validate_column_orders, validate_first_rows
from kg_pipeline.utils.labels import merge_float_ids, normalize_labels

# `m.01` and `a.b.c` can occur in any graph, so labels count as Freebase's only if this fraction of train heads is.
_MIN_FREEBASE_FRACTION = 0.5


def encode_tables(name: str, tables: Mapping[str, Sequence[Table]]) -> KnowledgeBase:
    """Read tables of triples into a graph without names.

    Args:
        name: The graph's name.
        tables: The tables of each split. There is at least one for train.

    Returns:
        The graph, with normalized labels and in canonical order.

    Raises:
        InputError: If a table is empty or has an invalid label, or seems to have an unknown header or column order.
    """
    splits, encoded_tables, entity_labels, relation_labels = _encode_splits(tables)
    validate_column_orders(encoded_tables, entity_labels, relation_labels)
    entity_columns = []
    for table in encoded_tables:
        entity_columns += [table.triples[:, 0], table.triples[:, 2]]
    entity_labels = merge_float_ids(entity_labels, entity_columns)
    relation_labels = merge_float_ids(relation_labels, [table.triples[:, 1] for table in encoded_tables])

    is_freebase_id = freebase.is_entity_id(entity_labels).to_numpy()
    train_heads = splits[0][:, 0]
    if is_freebase_id[train_heads].mean() >= _MIN_FREEBASE_FRACTION:
        entity_labels = freebase.canonicalize_entities(entity_labels)
        relation_labels = freebase.canonicalize_relations(relation_labels)
    # A row that starts with a Freebase id is certainly data.
    uncertain_tables = [
        table for table in encoded_tables if not (table.has_header or is_freebase_id[table.triples[0, 0]])
    ]
    validate_first_rows(uncertain_tables, splits, relation_labels)

    missing_name = pl.lit(None, pl.String)
    entities = entity_labels.to_frame("id").with_columns(name=missing_name, aliases=pl.lit([], pl.List(pl.String)))
    relations = relation_labels.to_frame("id").with_columns(name=missing_name)
    return KnowledgeBase.from_splits(name, entities, relations, splits)


def _encode_splits(
    tables: Mapping[str, Sequence[Table]],
) -> tuple[list[np.ndarray], list[EncodedTable], pl.Series, pl.Series]:
    """Return each split's integer triples, each table's view of them, and the entity and relation labels by code."""
    entity_dtype = pl.Categorical(pl.Categories.random())
    relation_dtype = pl.Categorical(pl.Categories.random())
    dtypes = pl.Schema({"head": entity_dtype, "relation": relation_dtype, "tail": entity_dtype})
    split_frames = []  # polars discards the categories with the last frame that uses them
    splits = []
    encoded_tables = []
    for split in SPLITS:
        split_tables = tables.get(split, ())
        results = [_encode_table(table, dtypes) for table in split_tables]
        split_frame = pl.concat([dtypes.to_frame(), *(frame for frame, _ in results)], rechunk=False)
        split_frames.append(split_frame)
        triples = split_frame.select(pl.all().to_physical()).to_numpy()
        splits.append(triples)
        start = 0
        for table, (frame, first_line) in zip(split_tables, results, strict=True):
            end = start + len(frame)
            location = f"{table.location_prefix} {first_line}"
            encoded_tables.append(EncodedTable(location, triples[start:end], table.has_header, table.is_order_assumed))
            start = end
    entity_labels = _decode_categories(entity_dtype, [triples[:, ::2] for triples in splits])
    relation_labels = _decode_categories(relation_dtype, [triples[:, 1] for triples in splits])
    return splits, encoded_tables, normalize_labels(entity_labels), normalize_labels(relation_labels)


def _encode_table(table: Table, dtypes: pl.Schema) -> tuple[pl.DataFrame, int]:
    """Return the table's triples as a frame of the categorical `dtypes`, and the line number of the first."""
    batches = []
    for batch in convert_edges(table, TRIPLE_SCHEMA):
        if len(batch):
            batch = freebase.expand_grouped_tails(batch)
            _validate_labels(table.location_prefix, batch)
            batches.append(batch.cast(dtypes))
    if not batches:
        raise InputError(f"{table.location_prefix} 1: there are no triples. Add rows of {TRIPLE_SCHEMA}.")
    frame = pl.concat(batches, rechunk=False)
    return frame.select(dtypes.names()), frame["line"][0]


def _validate_labels(location_prefix: str, batch: pl.DataFrame) -> None:
    """Raise at a label that is too long or empty."""
    for role in TRIPLE_SCHEMA.roles:
        validate_label_lengths(location_prefix, batch, role)
        empty_indices = (batch[role].str.len_bytes() == 0).arg_true()
        if len(empty_indices):
            line = batch["line"][empty_indices[0]]
            raise InputError(f"{location_prefix} {line}: the {role} is empty. Correct it, or delete the row.")


def _decode_categories(dtype: pl.Categorical, code_arrays: list[np.ndarray]) -> pl.Series:
    """Return the label of each code. `Categories.to_series` is ten times slower, as it goes through Python."""
    code_count = max(int(codes.max(initial=0)) for codes in code_arrays) + 1
    return pl.select(pl.int_range(code_count, dtype=pl.UInt32).cat.to(dtype).cast(pl.String)).to_series()
