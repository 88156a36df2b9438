"""A streaming GraphML reader, on expat.

NetworkX's reader holds the whole document in memory, reports no line numbers, converts `007` to 7, and rejects mixed
directions and Neo4j's undeclared keys.
"""

import re
from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.xml_text import feed_xml_parser
from kg_pipeline.kb.readers.attributed_graphs import Edge, build_edge_frame, build_graph_table
from kg_pipeline.kb.readers.schemas import GraphTable

_CONTAINER_TAGS = ("graphml", "key", "graph", "node", "edge")
_YED_LABEL_TAGS = ("NodeLabel", "EdgeLabel")
_TEXT_TAGS = ("data", "default", *_YED_LABEL_TAGS)
_REQUIRED_ATTRIBUTES = {"node": ("id",), "edge": ("source", "target"), "key": ("id",)}
_MIN_UNIQUE_EDGE_IDS = 20  # so many edges would not each have a different relation

# Tag, XML attributes, line number and text fragments. A plain tuple is the cheapest to build for every element.
_Element = tuple[str, dict[str, str], int, list[str]]


def read_graphml(file: InputFile) -> GraphTable:
    """Read a GraphML file.

    Args:
        file: The file, compressed or not.

    Returns:
        Its triples and names.

    Raises:
        InputError: If it is not valid GraphML, or has a hyperedge or DOCTYPE declarations.
    """
    parser = _GraphMLParser(file)
    edges = build_edge_frame(parser.parse_edges())
    if not parser.are_edge_ids_relations(edges):
        edges = edges.with_columns(key=pl.lit(None, pl.String))
    return build_graph_table(str(file), "line", edges, parser.nodes)


class _GraphMLParser:
    """Collects nodes and edges as their elements close. Every value stays text."""

    def __init__(self, file: InputFile) -> None:
        self.nodes: dict[str, dict[str, str]] = {}
        self._file = file
        self._pending_edges: list[Edge] = []
        self._key_declarations: dict[str, dict[str, str]] = {}
        self._default_data: dict[str, dict[str, str]] = {"node": {}, "edge": {}}
        self._element_stack: list[_Element] = []
        self._data_stack: list[dict[str, str]] = [{}]  # of the document, then of each open graph, node and edge
        self._directed_stack = [True]  # the default of each open graph
        self._is_from_networkx = True
        self._has_edge_data = False
        self._has_graph_name = False

        # expat fetches nothing without a handler for that, but it would expand a DOCTYPE's declarations.
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartDoctypeDeclHandler = self._validate_doctype
        self._parser.SkippedEntityHandler = self._reject_undefined_entity
        self._parser.StartElementHandler = self._start_element
        self._parser.CharacterDataHandler = self._append_text
        self._parser.EndElementHandler = self._end_element

    def parse_edges(self) -> Iterator[Edge]:
        """Yield the edges in document order, and fill `nodes`."""
        for _ in feed_xml_parser(self._file, self._parser):
            yield from self._pending_edges
            self._pending_edges.clear()
        yield from self._pending_edges

    def are_edge_ids_relations(self, edges: pl.DataFrame) -> bool:
        """Check whether the ids of the parsed `edges` are multigraph keys, which NetworkX writes in their place."""
        has_only_node_data = not self._has_edge_data and all(self.nodes.values())
        if self._is_from_networkx and self._has_graph_name and has_only_node_data:
            return True  # as `KnowledgeBase.graph` is written
        ids = edges["key"].drop_nulls()
        if ids.str.contains(r"^\d+$").all():  # NetworkX's default keys number the edges of each node pair from 0
            is_numbered = pl.col("key").cast(pl.Int64, strict=False).max() + 1 == pl.len()
            if self._has_edge_data or edges.group_by("head", "tail").agg(is_numbered)["key"].all():
                return False
        return ids.is_duplicated().any() or (self._is_from_networkx and len(ids) < _MIN_UNIQUE_EDGE_IDS)

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        if not self._element_stack:
            if tag != "graphml":
                raise self._build_error(f"expected <graphml>, found <{name:.80}>", "Export the graph as GraphML")
            self._is_from_networkx = attributes.get("xsi:schemaLocation", "").endswith("1.0/graphml.xsd")
        elif self._element_stack[-1][0] not in _CONTAINER_TAGS and tag not in _YED_LABEL_TAGS:
            tag = ""  # another program's markup inside <data>
        self._element_stack.append((tag, attributes, self._parser.CurrentLineNumber, []))
        for required_name in _REQUIRED_ATTRIBUTES.get(tag, ()):
            if required_name not in attributes:
                raise self._build_error(f"this <{tag}> has no {required_name}", "Add it, or delete the element")
        if tag == "node":
            self._data_stack.append({})
        elif tag == "edge":
            self._data_stack.append({"label": attributes["label"]} if "label" in attributes else {})  # Neo4j
        elif tag == "graph":
            self._data_stack.append({})
            self._directed_stack.append(attributes.get("edgedefault") != "undirected")
            self._is_from_networkx &= "id" not in attributes
        elif tag == "key":
            self._key_declarations[attributes["id"]] = attributes
            self._is_from_networkx &= bool(re.fullmatch(r"d\d+", attributes["id"]))
        elif tag == "hyperedge":
            raise self._build_error("a hyperedge is not a triple", "Replace it with a node and edges")

    def _append_text(self, text: str) -> None:
        tag, _, _, fragments = self._element_stack[-1]
        if tag in _TEXT_TAGS:
            fragments.append(text)

    def _end_element(self, name: str) -> None:
        tag, attributes, line, fragments = self._element_stack.pop()
        text = "".join(fragments).strip()
        if tag == "data" and text:
            self._store_data(attributes.get("key", ""), text)
        elif tag in _YED_LABEL_TAGS and text:
            self._data_stack[-1].setdefault("label", text)
        elif tag == "default":
            self._store_default(text)
        elif tag == "node":
            self.nodes[attributes["id"]] = self._default_data["node"] | self._data_stack.pop()
        elif tag == "edge":
            self._store_edge(attributes, line)
        elif tag == "graph":
            self._has_graph_name = "name" in self._data_stack.pop()
            self._directed_stack.pop()

    def _store_data(self, key: str, text: str) -> None:
        """Add a <data> value to its parent. Only edges keep other types than strings, as a number is not a name."""
        parent_tag = self._element_stack[-1][0]
        declaration = self._key_declarations.get(key, {})
        if parent_tag == "edge" or declaration.get("attr.type", "string") == "string":
            self._data_stack[-1][declaration.get("attr.name", key)] = text

    def _store_default(self, text: str) -> None:
        """Record the <default> of a <key> for the nodes, the edges or both."""
        parent_tag, declaration, _, _ = self._element_stack[-1]
        if parent_tag != "key":
            return
        for domain, defaults in self._default_data.items():
            if declaration.get("for", "all") in (domain, "all"):
                defaults[declaration.get("attr.name", declaration["id"])] = text

    def _store_edge(self, attributes: dict[str, str], line: int) -> None:
        data = self._default_data["edge"] | self._data_stack.pop()
        self._has_edge_data |= bool(data)
        is_directed = self._directed_stack[-1]
        if "directed" in attributes:
            is_directed = attributes["directed"] in ("true", "1")
        edge = Edge(line, attributes["source"], attributes["target"], attributes.get("id"), is_directed, data)
        self._pending_edges.append(edge)

    def _validate_doctype(self, name: str, system_id: Any, public_id: Any, has_declarations: bool) -> None:
        if has_declarations:
            raise self._build_error("a DOCTYPE's declarations can expand without bound", "Delete the DOCTYPE")

    def _reject_undefined_entity(self, name: str, is_parameter: bool) -> None:
        raise self._build_error(f"&{name:.80}; is not defined in this file", "Replace it with its text")

    def _build_error(self, cause: str, remedy: str) -> InputError:
        return InputError(f"{self._file}, line {self._parser.CurrentLineNumber}: {cause}. {remedy}.")
