"""A streaming RDF reader, on pyoxigraph."""

import io
import json
import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

import polars as pl
from pyoxigraph import BlankNode, Literal, NamedNode, Quad, RdfFormat, parse

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.tables.json_tables import to_sequence
from kg_pipeline.io.tables.table import MAX_LABEL_BYTES, batch_rows
from kg_pipeline.io.text_files import read_lines, read_utf8
from kg_pipeline.io.xml_text import create_entity_limited_parser, feed_xml_parser
from kg_pipeline.kb import freebase
from kg_pipeline.kb.readers.schemas import GraphTable

logger = logging.getLogger(__name__)

MAX_NESTING_DEPTH = 1_000  # of triple terms, which overflow the parser's stack at some tens of thousands

_FORMATS = {
    "turtle": RdfFormat.TURTLE,
    "n-quads": RdfFormat.N_QUADS,
    "trig": RdfFormat.TRIG,
    "rdf/xml": RdfFormat.RDF_XML,
    "json-ld": RdfFormat.JSON_LD,
}
_BASE_IRI = "http://relative.invalid/"  # resolves relative IRIs for the parser, and is removed from the ids
_GENERATED_LABEL = re.compile(r"[0-9a-f]{16,32}")  # the random label that the parser gives to `[]`
# The brackets of a triple term, and the strings, IRIs and comments in which they do not count.
_NESTING_TOKEN = r"""<<\(|\)>>|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|<[^<>\s]*>|#.*"""
_STATEMENT_DTYPES = pl.Schema(dict.fromkeys(("head", "relation", "tail", "language"), pl.String))

_SKOS_NAMESPACE = "http://www.w3.org/2004/02/skos/core#"
_SCHEMA_NAMESPACES = ("http://schema.org/", "https://schema.org/")
_FREEBASE_NAMESPACES = ("http://rdf.freebase.com/ns/", "fb:")
_NAME_PREDICATES = [
    "http://www.w3.org/2000/01/rdf-schema#label",
    "http://xmlns.com/foaf/0.1/name",
    f"{_SKOS_NAMESPACE}prefLabel",
    *(f"{namespace}name" for namespace in _SCHEMA_NAMESPACES),
    *(f"{namespace}type.object.name" for namespace in _FREEBASE_NAMESPACES),
]
_ALIAS_PREDICATES = [
    f"{_SKOS_NAMESPACE}altLabel",
    *(f"{namespace}alternateName" for namespace in _SCHEMA_NAMESPACES),
    *(f"{namespace}common.topic.alias" for namespace in _FREEBASE_NAMESPACES),
]
_ENGLISH_RANK = 0  # also of a name without a language tag
_OTHER_LANGUAGE_RANK = 1
_ALIAS_RANK = 2
_LOCAL_NAME_RANK = 3


def read_rdf(file: InputFile, syntax: str, blank_node_scope: str) -> GraphTable:
    """Read an RDF file. Labels become names, and every other literal becomes an entity.

    Args:
        file: The file, compressed or not.
        syntax: "turtle", "n-quads", "trig", "rdf/xml" or "json-ld".
        blank_node_scope: A prefix that distinguishes its blank nodes from those of other files.

    Returns:
        Its triples and names. The file is parsed as the batches are iterated.

    Raises:
        InputError: During iteration, if the file is invalid, exceeds a limit, or refers to a remote resource.
    """
    name_batches: list[pl.DataFrame] = []

    def read_batches() -> Iterator[pl.DataFrame]:
        formatter = _TermFormatter(blank_node_scope)
        is_name = pl.col("language").is_not_null() & pl.col("relation").is_in(_NAME_PREDICATES + _ALIAS_PREDICATES)
        statement_count = 0
        dropped_count = 0
        for batch in batch_rows(map(formatter.format_statement, _parse_statements(file, syntax)), _STATEMENT_DTYPES):
            statements = batch.with_row_index("line", statement_count + 1)
            statements = statements.filter(pl.col("tail").str.len_bytes().is_between(1, MAX_LABEL_BYTES))
            statement_count += len(batch)
            dropped_count += len(batch) - len(statements)
            name_batches.append(_rank_names(statements.filter(is_name)))
            yield statements.filter(~is_name).drop("language")
        name_batches.append(_extract_local_names(formatter.iris))
        if dropped_count:
            logger.warning(
                f"{file}: an object that is empty, over {MAX_LABEL_BYTES:,} bytes or itself a triple "
                f"cannot be an entity; {dropped_count:,} dropped."
            )

    return GraphTable(f"{file}, statement", read_batches(), name_batches=name_batches)


class _TermFormatter:
    """Converts the terms of one file to ids, and collects the IRIs of its entities."""

    def __init__(self, blank_node_scope: str) -> None:
        self.iris: set[str] = set()
        self._blank_node_prefix = f"_:{blank_node_scope}"
        self._anonymous_node_numbers: dict[str, int] = {}

    def format_statement(self, statement: Quad) -> tuple[str, str, str, str | None]:
        """Return the head, relation, tail and language, which is empty if untagged, and None if not a literal."""
        head = self._format_node(statement.subject)
        relation = statement.predicate.value.removeprefix(_BASE_IRI)
        tail = statement.object
        if type(tail) is Literal:
            return head, relation, tail.value.strip(), tail.language or ""
        return head, relation, self._format_node(tail), None

    def _format_node(self, term: Any) -> str:
        """Return the id of an IRI or blank node, and an empty string for a triple term."""
        if type(term) is NamedNode:
            iri = term.value.removeprefix(_BASE_IRI) or "<>"
            self.iris.add(iri)
            return iri
        if type(term) is not BlankNode:
            return ""
        label = term.value
        if _GENERATED_LABEL.fullmatch(label):
            number = self._anonymous_node_numbers.setdefault(label, len(self._anonymous_node_numbers) + 1)
            label = f"#{number}"
        return self._blank_node_prefix + label


class _BlockStream(io.RawIOBase):
    """A binary file object over an iterator of blocks, which the parser needs as its input."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._buffer = io.BytesIO()

    def read(self, size: int = -1) -> bytes:
        while not (data := self._buffer.read(size)):
            block = next(self._blocks, None)
            if block is None:
                break
            self._buffer = io.BytesIO(block)
        return data


def _parse_statements(file: InputFile, syntax: str) -> Iterator[Quad]:
    read_blocks = {"rdf/xml": _read_rdf_xml, "json-ld": _read_json_ld}.get(syntax, _read_turtle)
    stream: Any = _BlockStream(read_blocks(file))
    try:
        yield from parse(stream, _FORMATS[syntax], base_iri=_BASE_IRI)
    except SyntaxError as error:
        if error.lineno is None:
            raise InputError(f"{file} is not valid RDF ({error.msg:.200}). Correct it, or export it again.") from error
        cause = error.msg.partition(": ")[2] or error.msg  # the parser's message starts with the position
        raise InputError(
            f"{file}, line {error.lineno}: not valid RDF at column {error.offset} ({cause:.200}). "
            "Correct this line or the end of the one above, or delete the statement."
        ) from error
    except MemoryError as error:  # the parser reports its buffer limit this way
        raise InputError(f"{file} has a term of over 16 MiB, which is the limit. Shorten or delete it.") from error


def _read_turtle(file: InputFile) -> Iterator[bytes]:
    """Yield the blocks of Turtle or a related syntax, each after checking it against `MAX_NESTING_DEPTH`."""
    depth = 0
    for block in read_lines(file):
        if depth or block["text"].str.contains("<<(", literal=True).any():
            tokens = block.select("line", pl.col("text").str.extract_all(_NESTING_TOKEN)).explode("text")
            depths = tokens["text"].replace_strict({"<<(": 1, ")>>": -1}, default=0).cum_sum() + depth
            invalid_lines = tokens["line"].filter(depths > MAX_NESTING_DEPTH)
            if len(invalid_lines):
                raise InputError(
                    f"{file}, line {invalid_lines[0]}: triples are nested over {MAX_NESTING_DEPTH:,} deep, "
                    "which is the limit. Delete the statement."
                )
            depth = depths[-1]
        yield block["text"].str.join("\n").item().encode() + b"\n"


def _read_rdf_xml(file: InputFile) -> Iterator[bytes]:
    """Return validated blocks: in XML, pyoxigraph gives no line numbers, accepts truncation and expands any entity."""

    def validate_root(name: str, attributes: dict[str, str]) -> None:
        parser.StartElementHandler = None
        if name == "Ontology":
            raise InputError(f"{file} is OWL/XML, which is not RDF. Save the ontology as RDF/XML or Turtle.")

    parser = create_entity_limited_parser(file)
    parser.StartElementHandler = validate_root
    return feed_xml_parser(file, parser)


def _read_json_ld(file: InputFile) -> Iterator[bytes]:
    """Yield the document after checking that it is JSON of bounded depth, with no remote context."""

    def validate_context(item: dict[str, Any]) -> None:
        for context in to_sequence(item.get("@context", item.get("@import"))):
            if isinstance(context, str):
                raise InputError(
                    f"{file} refers to the remote context {context!r:.200}, and nothing is fetched. "
                    'Replace the URL with the context itself, or with {"@vocab": "PREFIX"}.'
                )

    content = read_utf8(file)
    try:
        json.loads(content, object_hook=validate_context)
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: not JSON ({error.msg}). Correct it.") from error
    except RecursionError:
        raise InputError(f"{file} nests its objects too deeply. Save it in the flattened form.") from None
    yield content


def _rank_names(statements: pl.DataFrame) -> pl.DataFrame:
    """Convert statements of names and aliases to a frame of `id`, `name` and `rank`."""
    rank = (
        pl.when(pl.col("relation").is_in(_ALIAS_PREDICATES))
        .then(_ALIAS_RANK)
        .when(pl.col("language").str.contains("^(?:en(?:-|$)|$)"))
        .then(_ENGLISH_RANK)
        .otherwise(_OTHER_LANGUAGE_RANK)
    )
    return statements.select(id="head", name="tail", rank=rank)


def _extract_local_names(iris: Iterable[str]) -> pl.DataFrame:
    """Name each IRI after its last segment: `São Paulo` for `http://dbpedia.org/resource/S%C3%A3o_Paulo`."""
    ids = pl.Series("id", list(iris), pl.String)
    ids = ids.filter(~freebase.is_entity_id(ids))
    # A colon splits only an IRI with no path, such as a URN: `Category:Cities` is one name.
    names = ids.str.extract(r"[/#]([^/#]+)[/#]*$").fill_null(ids.str.extract(r":([^:]+)$"))
    escaped_indices = names.str.contains("%", literal=True).arg_true()
    unescaped_names = pl.Series([unquote(name) for name in names[escaped_indices]], dtype=pl.String)
    names = names.scatter(escaped_indices, unescaped_names).str.replace_all("_", " ", literal=True).str.strip_chars()
    return ids.to_frame().with_columns(name=names, rank=_LOCAL_NAME_RANK)
