"""Selection of a file's reader: by its suffix, and by its content only if the suffix allows several."""

import logging
import re
from itertools import chain

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.tables.column_schema import ColumnSchema
from kg_pipeline.io.tables.column_selection import select_columns
from kg_pipeline.io.tables.csv_tokenizer import CELL_DELIMITER
from kg_pipeline.io.tables.delimited import read_delimited
from kg_pipeline.io.tables.dialect import SAMPLE_LINES
from kg_pipeline.io.tables.frames import is_parquet, read_frame, scan_parquet
from kg_pipeline.io.tables.json_records import JSON_SUFFIXES, is_json
from kg_pipeline.io.tables.quoting import read_table_lines
from kg_pipeline.io.tables.table import Table
from kg_pipeline.io.tables.workbooks import WORKBOOK_SUFFIXES, read_worksheet
from kg_pipeline.io.text_files import get_format_suffix, open_binary
from kg_pipeline.kb.readers.graphml import read_graphml
from kg_pipeline.kb.readers.json_graphs import read_json_table
from kg_pipeline.kb.readers.schemas import TRIPLE_SCHEMA, GraphTable

logger = logging.getLogger(__name__)

_GRAPH_FORMATS = {
    ".nt": "turtle",  # Turtle includes N-Triples, and allows the relative IRIs that hand-written .nt files often have
    ".ttl": "turtle",
    ".n3": "turtle",
    ".nq": "n-quads",
    ".trig": "trig",
    ".rdf": "rdf/xml",
    ".owl": "rdf/xml",
    ".xml": "rdf/xml",
    ".jsonld": "json-ld",
    ".graphml": "graphml",
}
GRAPH_SUFFIXES = tuple(_GRAPH_FORMATS)
RECORD_SUFFIXES = (*JSON_SUFFIXES, *WORKBOOK_SUFFIXES)

_PREFIX_BYTES = 1 << 16
_JSON_LD_KEY = re.compile(r'"@(?:context|graph|id)"\s*:')
_XML_START = re.compile(r"<(?:[?!]|[\w:.-]+(?:\s|$)|(?:\w+:)?(?:RDF|graphml)>)")
_GRAPHML_TAG = re.compile(r"<(?:\w+:)?graphml[\s>]")
_DELIMITED_CELL = re.compile(r"[^\t,;|][\t,;|]")
_MARKUP_LINE = re.compile(
    r"""<\?xml | <graphml
    | @?(?:prefix|base)\s[^<]*<
    | (?:graph\s+)? (?:<[^<>\s]*>|[\w-]*:[\w-]*)? \s*\{  # a TriG graph
    | <[^<>\s]*>\ +<[^<>\s]*>\ +\S  # space-separated terms
    | (?:[<\[(]|[\w-]*:) .* (?:[\s>"\]]|"@[\w-]+|\s_:\w+)\. \s*(?:\#|$)  # a term first, a period last""",
    re.IGNORECASE | re.VERBOSE,
)


def detect_graph_format(file: InputFile) -> str | None:
    """Detect whether a file is in a graph format.

    Args:
        file: Any file.

    Returns:
        "graphml" or the name of an RDF syntax, or None if the file is a table.
    """
    suffix = get_format_suffix(file)
    if suffix not in (*GRAPH_SUFFIXES, ".json"):
        return None
    prefix = _read_ascii_prefix(file)
    if suffix == ".json":
        return "json-ld" if _JSON_LD_KEY.search(prefix) else None
    graph_format = _GRAPH_FORMATS[suffix]
    if graph_format == "json-ld" or (graph_format == "graphml" and _XML_START.match(prefix)):
        return graph_format
    if graph_format == "rdf/xml":
        if _XML_START.match(prefix):
            return "graphml" if _GRAPHML_TAG.search(prefix) else graph_format
        graph_format = "turtle"  # ontology editors save every syntax as .owl
    return None if _is_delimited(prefix) else graph_format


def read_triple_file(file: InputFile, blank_node_scope: str) -> Table:
    """Read the triples of a file in any format.

    Args:
        file: The file.
        blank_node_scope: A prefix that distinguishes its RDF blank nodes from those of other files.

    Returns:
        The table, which is a `GraphTable` if the format contains names.
    """
    graph_format = detect_graph_format(file)
    if graph_format is None:
        return read_table_file(file, TRIPLE_SCHEMA)
    return read_graph_file(file, graph_format, blank_node_scope)


def read_graph_file(file: InputFile, graph_format: str, blank_node_scope: str) -> GraphTable:
    """Read RDF or GraphML.

    Args:
        file: The file.
        graph_format: The result of `detect_graph_format` for it.
        blank_node_scope: A prefix that distinguishes its RDF blank nodes from those of other files.

    Returns:
        Its triples and names.
    """
    if file.columns is not None:
        logger.warning(
            f"{file} is {graph_format}, which has no columns, so {TRIPLE_SCHEMA.selection_option} does not apply to it."
        )
    if graph_format == "graphml":
        return read_graphml(file)
    from kg_pipeline.kb.readers.rdf import read_rdf  # imports pyoxigraph, which other formats do not need

    return read_rdf(file, graph_format, blank_node_scope)


def read_table_file(file: InputFile, schema: ColumnSchema) -> Table:
    """Read delimited text, JSON, a workbook or Parquet.

    Args:
        file: The file. Its `columns` override the detected ones.
        schema: `TRIPLE_SCHEMA` or `NAME_SCHEMA`.

    Returns:
        The table.

    Raises:
        InputError: If the file is empty or unreadable, or its columns are not found.
    """
    schema = select_columns(schema, file.columns)
    if is_parquet(file):
        return read_frame(scan_parquet(file.path), schema, str(file))
    if get_format_suffix(file) in WORKBOOK_SUFFIXES:
        return read_delimited(f"{file}, row", iter([read_worksheet(file, schema)]), schema, CELL_DELIMITER)
    blocks = read_table_lines(file)
    first_block = next(blocks, None)
    if first_block is None:
        raise InputError(f"{file} is empty. It needs lines of {schema}.")
    if is_json(file, first_block["text"].head(SAMPLE_LINES).to_list()):
        blocks.close()  # ends its progress bar
        return read_json_table(file, schema)
    return read_delimited(f"{file}, line", chain([first_block], blocks), schema)


def _read_ascii_prefix(file: InputFile) -> str:
    """Return the ASCII characters at the start of the file, which are equal in every encoding once NULs are dropped."""
    with open_binary(file.path) as (stream, _):
        return stream.read(_PREFIX_BYTES).replace(b"\0", b"").decode("ascii", "ignore").lstrip()


def _is_delimited(prefix: str) -> bool:
    """Check for a table with an RDF suffix, as some datasets have. One line of markup rules a table out."""
    lines = [line.strip() for line in prefix.splitlines()]
    sample = [line for line in lines if line and not line.startswith("#")][:SAMPLE_LINES]
    row_count = sum(bool(_DELIMITED_CELL.search(line[:-1])) for line in sample)  # Turtle's `,` and `;` end the line
    return row_count > len(sample) / 2 and not any(map(_MARKUP_LINE.match, sample))
