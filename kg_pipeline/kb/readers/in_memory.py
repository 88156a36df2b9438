"""Readers of Python objects: data frames, iterables of rows, and the graphs of NetworkX and PyKEEN."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import ColumnSelection
from kg_pipeline.io.tables.column_names import make_names_unique
from kg_pipeline.io.tables.column_schema import ColumnSchema
from kg_pipeline.io.tables.column_selection import select_columns
from kg_pipeline.io.tables.frames import read_frame
from kg_pipeline.io.tables.table import Table, convert_cell
from kg_pipeline.kb.readers.attributed_graphs import read_networkx
from kg_pipeline.kb.readers.schemas import TRIPLE_SCHEMA


def read_graph_object(source: Any, selection: ColumnSelection | None) -> dict[str, list[Table]]:
    """Read the triples of a Python object.

    Args:
        source: A NetworkX graph, a PyKEEN dataset or triples factory, or any source of `read_table_object`.
        selection: The user's columns. With a selection, `source` must be a frame or rows.

    Returns:
        One table for each split that the source has. Only a PyKEEN dataset has more than train.
    """
    if selection is not None:
        return {"train": [read_table_object(source, select_columns(TRIPLE_SCHEMA, selection))]}
    if _is_instance(source, "networkx", "Graph"):
        return {"train": [read_networkx(source)]}
    if _is_instance(source, "pykeen.datasets", "Dataset"):
        factories = {"train": source.training, "valid": source.validation, "test": source.testing}
        return {
            split: [_read_triples_factory(factory)]
            for split, factory in factories.items()
            if factory is not None and factory.num_triples
        }
    if _is_instance(source, "pykeen.triples", "CoreTriplesFactory"):
        return {"train": [_read_triples_factory(source)]}
    return {"train": [read_table_object(source, TRIPLE_SCHEMA)]}


def read_table_object(source: Any, schema: ColumnSchema) -> Table:
    """Read a tabular Python object.

    Args:
        source: A polars or pandas frame, or an iterable of rows.
        schema: The columns to read.

    Returns:
        The table.

    Raises:
        InputError: If `source` has another type, or a row has the wrong length.
    """
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return read_frame(source.lazy(), schema, "The frame")
    if _is_instance(source, "pandas", "DataFrame"):  # polars' conversion needs pyarrow
        columns = {}
        for name, (_, column) in zip(make_names_unique(source.columns), source.items(), strict=True):
            cells = column.astype(object).where(column.notna(), None)
            columns[name] = [convert_cell(cell) for cell in cells]
        return read_frame(pl.LazyFrame(columns), schema, "The frame")
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(f"Cannot read a {type(source).__name__}. Give a path, a frame or rows of {schema}.")
    table = read_frame(_build_frame_from_rows(source, schema), schema, "The input")
    return replace(table, is_order_assumed=False)  # the API defines the order of a tuple


def _read_triples_factory(factory: Any) -> Table:
    """Read a PyKEEN triples factory by its labels, or by its ids if it has none."""
    frame = pl.DataFrame(factory.mapped_triples.numpy(), schema=TRIPLE_SCHEMA.roles, orient="row")
    if hasattr(factory, "entity_id_to_label"):
        frame = frame.with_columns(
            pl.col("head", "tail").replace_strict(factory.entity_id_to_label),
            pl.col("relation").replace_strict(factory.relation_id_to_label),
        )
    return read_table_object(frame, TRIPLE_SCHEMA)


def _build_frame_from_rows(rows: Iterable[Any], schema: ColumnSchema) -> pl.LazyFrame:
    """Convert rows to strings. Each needs one cell for each role or, with a selection, as many as the first."""
    width = len(schema.roles)
    text_rows = []
    for number, row in enumerate(rows, 1):
        is_sequence = isinstance(row, Iterable) and not isinstance(row, str | bytes | Mapping)
        cells = list(map(convert_cell, row)) if is_sequence else []
        if number == 1 and schema.selection:
            width = len(cells)
        if not cells or len(cells) != width:
            raise InputError(f"The input, row {number}: expected a tuple of {schema}, found {row!r:.80}.")
        text_rows.append(cells)
    return pl.LazyFrame(text_rows, {f"column_{index}": pl.String for index in range(width)}, orient="row")


def _is_instance(value: object, module_name: str, class_name: str) -> bool:
    """Check a type without importing its module, which can take seconds. The creator of an instance has imported it."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))
