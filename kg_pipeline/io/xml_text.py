"""Streaming of XML files, which declare their own encoding, and validation before another parser reads them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from xml.parsers import expat

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.text_files import encode_utf8, open_binary, read_text

MAX_ENTITY_CHARACTERS = 1_000  # after expansion; enough for entities that abbreviate namespaces

_ENCODING_DECLARATION = r"""\A(<\?xml[^>]*?)\s+encoding\s*=\s*["']([^"']*)["']"""
_MAX_DECLARATION_BYTES = 200


def feed_xml_parser(file: InputFile, parser: expat.XMLParserType) -> Iterator[bytes]:
    """Parse a document incrementally.

    Args:
        file: The document. Its `encoding` overrides the declared one.
        parser: A new parser with the caller's handlers.

    Yields:
        Each block after `parser` has accepted it, in UTF-8 and without the encoding declaration.

    Raises:
        InputError: If the document cannot be decoded or is not well-formed.
    """
    file = _apply_declared_encoding(file)
    line = 1
    try:
        for text in read_text(file):
            block = encode_utf8(file, re.sub(_ENCODING_DECLARATION, r"\1", text), line)
            parser.Parse(block)
            yield block
            line += text.count("\n")
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise InputError(
            f"{file}, line {error.lineno}: not valid XML at column {error.offset + 1} "
            f"({expat.ErrorString(error.code)}). Correct it, or export the file again."
        ) from error


def create_entity_limited_parser(file: InputFile) -> expat.XMLParserType:
    """Create a parser that validates a document for another parser, which would expand any entity.

    Args:
        file: The document, for messages.

    Returns:
        A parser that raises `InputError` at an entity that is external or exceeds `MAX_ENTITY_CHARACTERS`.
    """
    parser = expat.ParserCreate()
    entity_lengths: dict[str, int] = {}

    def validate_entity(name: str, is_parameter: bool, value: str | None, *identifiers: Any) -> None:
        subject = f"{file}, line {parser.CurrentLineNumber}: the entity {name!r:.80}"
        if value is None:
            raise InputError(f"{subject} is external, and is not fetched. Replace it with its text.")
        references = re.findall(r"&([^&;]+);", value)
        entity_lengths[name] = len(value) + sum(entity_lengths.get(reference, 0) for reference in references)
        if entity_lengths[name] > MAX_ENTITY_CHARACTERS:
            raise InputError(
                f"{subject} expands past the limit of {MAX_ENTITY_CHARACTERS:,} characters. Replace it with its text."
            )

    parser.EntityDeclHandler = validate_entity
    return parser


def _apply_declared_encoding(file: InputFile) -> InputFile:
    """Return `file` with the encoding of its XML declaration, unless the user has set one."""
    with open_binary(file.path) as (stream, _):
        declaration = re.match(_ENCODING_DECLARATION.encode(), stream.read(_MAX_DECLARATION_BYTES))
    if declaration is None or file.encoding is not None:
        return file
    try:
        return replace(file, encoding=declaration[2].decode("latin-1"))
    except InputError as error:
        raise InputError(f"{file}, line 1: its encoding cannot be read. {error}") from None
