"""Recognizing the files that this package rendered. An editor that saves one again changes its signature.

The signatures must keep matching the files of earlier releases.
"""

import re
import struct
import zlib
from pathlib import Path

from kg_pipeline.io.output_paths import load_prefix

_PNG_HEADER_BYTES = 33  # the magic number and the IHDR chunk
_PNG_CHUNK_TYPE = b"tEXt"
_PNG_CHUNK_DATA = b"Software\0kg-pipeline subgraph"
_PNG_SIGNATURE = (
    struct.pack(">I", len(_PNG_CHUNK_DATA))
    + _PNG_CHUNK_TYPE
    + _PNG_CHUNK_DATA
    + struct.pack(">I", zlib.crc32(_PNG_CHUNK_TYPE + _PNG_CHUNK_DATA))
)
_SVG_SIGNATURE = re.compile(
    rb'<svg xmlns="http://www\.w3\.org/2000/svg" viewBox="-14 -14 (\d+) (\d+)" role="img" width="\1" height="\2" '
    rb"""font-family="'Helvetica', 'Arial', 'Liberation Sans', 'DejaVu Sans', sans-serif"><title>"""
)
_HTML_SIGNATURES = (b'<script type="application/json" id="scene">', b'<script type="application/gzip" id="bokeh">')


def add_png_signature(content: bytes) -> bytes:
    """Insert the text chunk that `is_scene_file` recognizes.

    Args:
        content: A PNG file.

    Returns:
        The file with that chunk after its header.
    """
    return content[:_PNG_HEADER_BYTES] + _PNG_SIGNATURE + content[_PNG_HEADER_BYTES:]


def is_scene_file(path: Path) -> bool:
    """Check whether a file is a rendered scene.

    Args:
        path: An existing file.

    Returns:
        True if it has this package's HTML, PNG or SVG signature.
    """
    prefix = load_prefix(path)
    if prefix.startswith(b"<!doctype html>\n"):
        content = path.read_bytes()
        return all(signature in content for signature in _HTML_SIGNATURES)
    if prefix.startswith(b"\x89PNG"):
        return prefix[_PNG_HEADER_BYTES:].startswith(_PNG_SIGNATURE)
    return bool(_SVG_SIGNATURE.match(prefix))
