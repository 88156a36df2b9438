"""Triples and names in JSON: records, node-link documents, and mappings from id to name."""

from itertools import chain
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.tables.column_schema import ColumnSchema
from kg_pipeline.io.tables.json_records import extract_records, read_json
from kg_pipeline.io.tables.json_tables import convert_json_cell, read_records, to_sequence
from kg_pipeline.io.tables.table import Table
from kg_pipeline.kb.readers.attributed_graphs import Edge, build_edge_frame, build_graph_table
from kg_pipeline.kb.readers.schemas import TRIPLE_SCHEMA, GraphTable, TripleSchema

_EDGE_KEYS = ("edges", "links")  # of NetworkX's node-link format, and of D3's


def read_json_table(file: InputFile, schema: ColumnSchema) -> Table:
    """Read triples or names from JSON or JSON Lines.

    Args:
        file: The file.
        schema: `TRIPLE_SCHEMA` or `NAME_SCHEMA`, with the user's selection.

    Returns:
        The table. For the triples of a node-link document, it is a `GraphTable` unless columns are selected.

    Raises:
        InputError: If the file is not JSON, or its records lack the columns.
    """
    parsed = read_json(file)
    if parsed.lines is not None:
        return read_records(f"{file}, line", parsed.lines, schema)
    document = parsed.document
    reads_triples = isinstance(schema, TripleSchema)
    if not reads_triples and _is_name_mapping(document, schema):
        records = [{"id": entity_id, "name": names} for entity_id, names in document.items()]
    elif not _is_node_link(document):
        records = extract_records(file, document, schema)
    elif not reads_triples:
        records = document["nodes"]
    elif schema.selection:
        records = _get_edges(document)
    else:
        return _read_node_link(file, document)
    return read_records(f"{file}, item", enumerate(records, 1), schema)


def _is_name_mapping(document: Any, schema: ColumnSchema) -> bool:
    """Check whether `document` maps each id to a name or a list of names."""
    if not isinstance(document, dict):
        return False
    header = schema.match_header([str(key) for key in document])
    if header and header.is_certain:
        return False
    names = chain.from_iterable(map(to_sequence, document.values()))
    return not any(isinstance(name, dict | list) for name in names)


def _get_edges(document: dict[str, Any]) -> Any:
    return next((document[key] for key in _EDGE_KEYS if key in document), None)


def _is_node_link(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and isinstance(document.get("nodes"), list)
        and isinstance(_get_edges(document), list)
    )


def _read_node_link(file: InputFile, document: dict[str, Any]) -> GraphTable:
    """Read `{"nodes": [{"id": ...}], "edges": [{"source": ..., "target": ...}]}` by the rules of NetworkX graphs."""
    nodes = {}
    for index, node in enumerate(document["nodes"]):
        attributes = node if isinstance(node, dict) else {"id": node}
        node_id = attributes.get("id", index)  # D3 refers to a node without an id by its index
        nodes[convert_json_cell(f"{file}, node", index + 1, "id", node_id)] = attributes
    location_prefix = f"{file}, edge"
    is_directed = bool(document.get("directed", True))
    edges = []
    for number, edge in enumerate(_get_edges(document), 1):
        if not (isinstance(edge, dict) and {"source", "target"} <= edge.keys()):
            raise InputError(
                f"{location_prefix} {number}: {edge!r:.80} has no source and target. "
                f"Add them, or {TRIPLE_SCHEMA.selection_hint}."
            )
        head = convert_json_cell(location_prefix, number, "source", edge["source"])
        tail = convert_json_cell(location_prefix, number, "target", edge["target"])
        edges.append(Edge(number, head, tail, edge.get("key"), is_directed, edge))
    return build_graph_table(str(file), "edge", build_edge_frame(edges), nodes)
