"""Conversion of nodes and edges with attributes, from NetworkX, GraphML or node-link JSON, to triples and names."""

import logging
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl

from embeddings.utils.errors import InputError
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.io.tables.column_names import normalize_column_name
from kg_pipeline.io.tables.table import batch_rows, convert_cell, validate_label
from kg_pipeline.kb.readers.edge_lists import DEFAULT_RELATION, add_reverse_edges
from kg_pipeline.kb.readers.schemas import NAME_BATCH_DTYPES, NAME_SCHEMA, TRIPLE_SCHEMA, GraphTable

logger = logging.getLogger(__name__)

# On an edge, `r` is a color and `p` a probability. Gephi's `type` is "Directed", so `label` precedes it.
_RELATION_ALIASES = (
    *(alias for alias in TRIPLE_SCHEMA.aliases["relation"] if alias not in ("edgeid", "type", "r", "p")),
    "labele",  # TinkerPop
    "type",
)
_NAME_ALIASES = (*NAME_SCHEMA.aliases["name"], "nodelabel")
_SERIAL_KEY = r"^(?:.*::)?e\d+$"  # e0, e1, or yEd's n0::e0
_EDGE_DTYPES = pl.Schema(
    {
        "line": pl.UInt32,
        "head": pl.String,
        "tail": pl.String,
        "key": pl.String,
        "is_directed": pl.Boolean,
        "attribute": pl.String,
        "relation": pl.String,
    }
)

Attributes = Mapping[Any, Any]


class Edge(NamedTuple):
    """An edge as its source describes it.

    Attributes:
        line: Its line in a file, or its number from 1.
        head: The source node.
        tail: The target node.
        key: Its multigraph key or id, if it has one.
        is_directed: False if it stands for a triple in each direction.
        attributes: Its data, which may include the relation.
    """

    line: int
    head: Hashable
    tail: Hashable
    key: Hashable
    is_directed: bool
    attributes: Attributes


def read_networkx(graph: Any) -> GraphTable:
    """Read a NetworkX graph.

    Args:
        graph: A `Graph`, `DiGraph`, `MultiGraph` or `MultiDiGraph`.

    Returns:
        Its triples and names.
    """

    def iterate_edges() -> Iterator[Edge]:
        is_directed = graph.is_directed()
        edge_view = graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True)
        with create_progress_bar("Reading the graph", graph.number_of_edges(), "edges") as bar:
            for number, (head, tail, *key, attributes) in enumerate(edge_view, 1):
                yield Edge(number, head, tail, key[0] if key else None, is_directed, attributes)
                bar.update()

    return build_graph_table("The graph", "edge", build_edge_frame(iterate_edges()), graph.nodes)


def build_edge_frame(edges: Iterable[Edge]) -> pl.DataFrame:
    """Reduce edges to the text that can determine their triples.

    Args:
        edges: The edges, which are iterated once.

    Returns:
        A frame of `line`, `head`, `tail`, `key`, `is_directed`, `attribute` (the name of the edge's attribute that is
        most likely the relation) and `relation` (its value).
    """

    def convert_edge(edge: Edge) -> tuple[Any, ...]:
        key = edge.key.strip() if isinstance(edge.key, str) else ""  # NetworkX's default keys are integers
        attribute, relation = _find_attribute(edge.attributes, _RELATION_ALIASES, Hashable)
        head = _format_label(edge.head)
        tail = _format_label(edge.tail)
        return edge.line, head, tail, key or None, edge.is_directed, attribute, relation

    return pl.concat([_EDGE_DTYPES.to_frame(), *batch_rows(map(convert_edge, edges), _EDGE_DTYPES)])


def build_graph_table(source_name: str, unit: str, edges: pl.DataFrame, nodes: Mapping[Any, Attributes]) -> GraphTable:
    """Convert edges to triples, and node attributes to names.

    Args:
        source_name: The start of a message about the graph.
        unit: What an edge's `line` counts, for messages: "line" or "edge".
        edges: A result of `build_edge_frame`.
        nodes: The attributes of each node.

    Returns:
        The triples and names. Isolated nodes are dropped with a warning.

    Raises:
        InputError: If there are no edges, only some edges have a relation, or two nodes have the same label.
    """
    if edges.is_empty():
        raise InputError(f"{source_name} has no edges, and so no triples. Add at least one edge.")
    names = _extract_node_names(source_name, nodes)
    edges = edges.with_columns(relation=_select_relation(source_name, unit, edges))
    endpoints = pl.concat([edges["head"], edges["tail"]])
    isolated_count = len(names.filter(~pl.col("id").is_in(endpoints.implode())))
    if isolated_count:
        logger.warning(f"{source_name}: a node with no edges cannot be an entity; {isolated_count:,} dropped.")
    triples = add_reverse_edges(edges, ~pl.col("is_directed")).select("line", *TRIPLE_SCHEMA.roles)
    return GraphTable(f"{source_name}, {unit}", [triples], name_batches=[names.filter(pl.col("name") != pl.col("id"))])


def _select_relation(source_name: str, unit: str, edges: pl.DataFrame) -> pl.Expr:
    """Return each edge's relation: the value of one attribute for the whole graph, or else the edge's key."""
    keys = edges["key"].drop_nulls()
    are_keys_serial = keys.str.contains(_SERIAL_KEY).all() and keys.is_unique().all()  # also if there are none
    relation = pl.lit(None, pl.String) if are_keys_serial else pl.col("key")
    attributes = _match_attributes(tuple(edges["attribute"].drop_nulls().unique().sort()), _RELATION_ALIASES)
    alias = normalize_column_name(attributes[0]) if attributes else None
    # These names can mean anything. If their values would merge edges with distinct keys, they are not the relation.
    is_ambiguous = alias in ("type", "label") and not are_keys_serial and len(keys) == len(edges)
    if is_ambiguous and edges.select("head", "relation", "tail").is_duplicated().any():
        attributes = []
    if attributes:
        logger.info(f"{source_name}: reading the edge attribute {attributes[0]!r} as relation.")
        equivalent_attributes = [name for name in attributes if normalize_column_name(name) == alias]
        relation = pl.when(pl.col("attribute").is_in(equivalent_attributes)).then("relation").otherwise(relation)
    elif are_keys_serial:
        logger.warning(
            f"{source_name}: no edge names its relation, so all are {DEFAULT_RELATION!r}. "
            "To distinguish them, give them the attribute 'relation'."
        )
        return pl.lit(DEFAULT_RELATION)
    else:
        logger.info(f"{source_name}: reading the edge keys, such as {keys[0]!r}, as relations.")
    unlabeled_edges = edges.filter(relation.is_null())
    if len(unlabeled_edges):
        line, head, tail = unlabeled_edges.select("line", "head", "tail").row(0)
        attribute = attributes[0] if attributes else "relation"
        raise InputError(
            f"{source_name}, {unit} {line}: the edge from {head!r} to {tail!r} has no relation, though others have one "
            f"({len(unlabeled_edges):,} of {len(edges):,} lack it). Give each the attribute {attribute!r}, "
            "or delete it."
        )
    return relation


def _extract_node_names(source_name: str, nodes: Mapping[Any, Attributes]) -> pl.DataFrame:
    """Return a frame of `NAME_BATCH_DTYPES` with a row for every node, in which a missing name is null."""
    nodes_by_label: dict[str, Hashable] = {}
    names = []
    for node in nodes:
        label = _format_label(node)
        if label in nodes_by_label:
            raise InputError(
                f"{source_name}: the nodes {nodes_by_label[label]!r} and {node!r} would both be the entity {label!r}. "
                "Rename one."
            )
        nodes_by_label[label] = node
        _, name = _find_attribute(nodes[node], _NAME_ALIASES, str)  # a numeric `label` is a class
        if name:
            validate_label(source_name, f"name of {node!r:.80}", name)
        names.append(name)
    return pl.DataFrame({"id": list(nodes_by_label), "name": names, "rank": 0}, NAME_BATCH_DTYPES)


def _find_attribute(attributes: Attributes, aliases: tuple[str, ...], value_type: Any) -> tuple[str | None, str | None]:
    """Return the name and text of the attribute with the best alias that has a non-empty value of `value_type`."""
    if not attributes:
        return None, None
    for name in _match_attributes(tuple(attributes), aliases):
        value = attributes[name]
        if isinstance(value, value_type) and (text := _format_label(value)):
            return name, text
    return None, None


@lru_cache
def _match_attributes(names: tuple[Any, ...], aliases: tuple[str, ...]) -> list[str]:
    """Return the attribute names that normalize to one of `aliases`, in the order of the aliases."""
    matches = [name for name in names if isinstance(name, str) and normalize_column_name(name) in aliases]
    return sorted(matches, key=lambda name: aliases.index(normalize_column_name(name)))


def _format_label(value: Any) -> str:
    return convert_cell(value).strip()
