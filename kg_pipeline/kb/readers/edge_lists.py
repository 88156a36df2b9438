"""The columns of an edge list that are not labels: an edge's direction, and whether it is true."""

import logging
import re
from collections.abc import Iterator, Sequence

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.tables.column_names import (
    ANNOTATED_COLUMN_NAME,
    INDEX_COLUMN_NAMES,
    build_aliases,
    normalize_column_name,
)
from kg_pipeline.io.tables.column_schema import ColumnSchema
from kg_pipeline.io.tables.table import Table
from kg_pipeline.utils.labels import NUMBER_PATTERN

logger = logging.getLogger(__name__)

DEFAULT_RELATION = "related_to"  # of edges that have none
EDGE_ROLES = ("truth", "direction")

_TRUTH_NAMES = build_aliases("label truth true is_true y positive is_positive correct is_correct exists valid is_valid")
_DIRECTION_NAMES = ("type", "edgetype", "direction")
_MEASURE_NAMES = ("weight", "score", "count", "distance", "probability", "confidence", "time", "timestamp")
_TRUE_VALUES = ("1", "1.0", "+1", "true", "t", "yes", "y", "positive", "pos")
_FALSE_VALUES = ("0", "0.0", "-1", "-1.0", "false", "f", "no", "n", "negative", "neg")
_ROLE_VALUES = {"truth": (*_TRUE_VALUES, *_FALSE_VALUES), "direction": ("directed", "undirected", "")}


def resolve_edge_columns(
    location: str,
    cells: Sequence[str],
    rows: Sequence[Sequence[str]],
    column_indices: dict[str, int],
    schema: ColumnSchema,
) -> dict[str, int]:
    """Correct the columns that a header suggests by their values.

    Args:
        location: The file and line of the header, for messages.
        cells: The header's cells.
        rows: The first rows below it.
        column_indices: The index of each role, according to the names alone.
        schema: The schema of triples.

    Returns:
        The index of each role's column. It may add `truth` and `direction`, and may lack `relation`.

    Raises:
        InputError: If the relation column seems to hold numbers or truth values, or Neo4j's ID spaces share an id.
    """
    column_indices = dict(column_indices)
    head_index = column_indices["head"]
    tail_index = column_indices["tail"]
    names = {index: normalize_column_name(cell) for index, cell in enumerate(cells)}
    del names[head_index], names[tail_index]
    relation_names = [name for name in (*schema.aliases["relation"], "kind") if name != "edgeid"]
    relation_candidates = [index for index, name in names.items() if name in relation_names]
    relation_candidates.sort(key=lambda index: relation_names.index(names[index]))
    for index, name in names.items():
        values = set(_list_values(rows, index))
        if name in _TRUTH_NAMES and _has_role_values(values, "truth"):
            column_indices.setdefault("truth", index)
        # If it is the only candidate, a lower-case `directed` is the relation of a director to a film.
        is_relation = relation_candidates == [index] and values == {"directed"}
        if name in _DIRECTION_NAMES and _has_role_values(values, "direction") and not is_relation:
            column_indices.setdefault("direction", index)

    reserved_indices = [column_indices[role] for role in EDGE_ROLES if role in column_indices]
    if column_indices.get("relation") in reserved_indices:
        replaced_index = column_indices.pop("relation")
        relation_candidates = [index for index in relation_candidates if index not in reserved_indices]
        if relation_candidates:
            column_indices["relation"] = relation_candidates[0]
        elif replaced_index == column_indices.get("truth"):
            raise InputError(
                f"{location}: {cells[replaced_index]!r} could be the relation, or say whether each edge is true. "
                f"Please {schema.selection_hint}, or with truth in place of relation."
            )
    relation_index = column_indices.get("relation")
    if relation_index is None:
        logger.warning(f"{location}: no column is the relation, so every edge is {DEFAULT_RELATION!r}.")
    elif relation_index not in relation_candidates:
        is_last = relation_index > max(head_index, tail_index)
        if _is_numeric_attribute(names[relation_index], _list_values(rows, relation_index), is_last):
            raise InputError(
                f"{location}: no column is the relation, and {cells[relation_index]!r} seems to be numeric. "
                f"Add a column named relation, or {schema.selection_hint}. An edge list needs only head and tail."
            )
    if _get_id_space(cells[head_index]) != _get_id_space(cells[tail_index]):
        _validate_id_spaces(location, rows, head_index, tail_index)
    return column_indices


def convert_edges(table: Table, schema: ColumnSchema) -> Iterator[pl.DataFrame]:
    """Convert edges to triples: drop the false ones, and add the reverse of the undirected ones.

    Args:
        table: Rows of `head` and `tail`, and optionally `relation` and `EDGE_ROLES`.
        schema: The schema of triples.

    Yields:
        Frames of `line`, `head`, `relation` and `tail`.

    Raises:
        InputError: If a truth or direction value is unknown.
    """
    false_count = 0
    for edges in table.batches:
        for role in EDGE_ROLES:
            if role in edges.columns:
                edges = edges.with_columns(pl.col(role).fill_null("").str.to_lowercase())
                _validate_role_values(table.location_prefix, edges, role, schema)
        if "relation" not in edges.columns:
            edges = edges.with_columns(relation=pl.lit(DEFAULT_RELATION))
        if "truth" in edges.columns:
            true_edges = edges.filter(pl.col("truth").is_in(_TRUE_VALUES))
            false_count += len(edges) - len(true_edges)
            edges = true_edges
        if "direction" in edges.columns:
            edges = edges.with_columns(pl.col("relation").replace("", DEFAULT_RELATION))  # Gephi's labels are optional
            edges = add_reverse_edges(edges, pl.col("direction") == "undirected")
        yield edges.select("line", *schema.roles)
    if false_count:
        source_name = table.location_prefix.rpartition(", ")[0]
        logger.warning(
            f"{source_name}: a row that is labeled false is not a triple; {false_count:,} dropped. "
            f"To keep them, select only head, relation and tail with {schema.selection_option}."
        )


def add_reverse_edges(edges: pl.DataFrame, is_undirected: pl.Expr) -> pl.DataFrame:
    """Represent each undirected edge in both directions.

    Args:
        edges: A frame with `head` and `tail`.
        is_undirected: Selects the undirected edges.

    Returns:
        `edges`, followed by the reverse of each undirected edge that is not a self-loop.
    """
    undirected_edges = edges.filter(is_undirected, pl.col("head") != pl.col("tail"))
    return pl.concat([edges, undirected_edges.with_columns(head="tail", tail="head")])


def _list_values(rows: Sequence[Sequence[str]], index: int) -> list[str]:
    """Return the non-empty cells of a column."""
    return [row[index] for row in rows if index < len(row) and row[index]]


def _has_role_values(values: set[str], role: str) -> bool:
    return bool(values) and all(value.lower() in _ROLE_VALUES[role] for value in values)


def _is_numeric_attribute(name: str, values: list[str], is_last: bool) -> bool:
    """Check whether a column with an unknown `name` holds a measure, as in `source, target, strength`."""
    if name in _MEASURE_NAMES or name in INDEX_COLUMN_NAMES:
        return True
    if re.search(r"rel|type|id$|\d$", name):
        return False
    if not values or not all(re.fullmatch(NUMBER_PATTERN, value) for value in values):
        return False
    return is_last or not all(map(str.isdecimal, values))  # integers between head and tail are relation ids


def _get_id_space(column_name: str) -> str | None:
    """Return `Person` for Neo4j's `:START_ID(Person)`, and None for a name with no ID space."""
    annotated = ANNOTATED_COLUMN_NAME.fullmatch(column_name)
    return annotated["id_space"] if annotated else None


def _validate_id_spaces(location: str, rows: Sequence[Sequence[str]], head_index: int, tail_index: int) -> None:
    """Raise if an edge between two of Neo4j's ID spaces has equal ids, which proves that the spaces share ids."""
    for row in rows:
        if len(row) > max(head_index, tail_index) and row[head_index] and row[head_index] == row[tail_index]:
            raise InputError(
                f"{location}: the id {row[head_index]!r:.80} occurs in two ID spaces, whose nodes would be merged. "
                "Make the ids unique across the spaces, such as with a prefix."
            )
    logger.warning(f"{location}: ID spaces are ignored, so an id that occurs in both is one entity.")


def _validate_role_values(location_prefix: str, edges: pl.DataFrame, role: str, schema: ColumnSchema) -> None:
    invalid_edges = edges.filter(~pl.col(role).is_in(_ROLE_VALUES[role]))
    if len(invalid_edges):
        line, value = invalid_edges.select("line", role).row(0)
        expected = "1, 0, true or false" if role == "truth" else "Directed or Undirected"
        raise InputError(
            f"{location_prefix} {line}: the {role} column has {value!r:.80}, and not {expected}. "
            f"Correct it, or {schema.selection_hint}."
        )
