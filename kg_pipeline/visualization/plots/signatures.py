"""Recognizing the files that `Plot.save` wrote, among other matplotlib figures, by their creator metadata."""

from pathlib import Path

from kg_pipeline.io.output_paths import load_prefix

_CREATOR = "kg-pipeline plot"
_PNG_FIRST_CHUNK_TYPE_OFFSET = 37  # after the magic number, the IHDR chunk and the next chunk's length
METADATA = {"png": {"Software": _CREATOR}, "svg": {"Creator": _CREATOR}, "pdf": {"Creator": _CREATOR}}


def is_plot_file(path: Path) -> bool:
    """Check whether a file is a saved plot.

    Args:
        path: An existing file.

    Returns:
        True if it is a PNG, SVG or PDF file from `Plot.save` that no editor has saved again.
    """
    prefix = load_prefix(path)
    if prefix.startswith(b"\x89PNG"):
        return prefix[_PNG_FIRST_CHUNK_TYPE_OFFSET:].startswith(f"tEXtSoftware\0{_CREATOR}".encode())
    if prefix.startswith(b'<?xml version="1.0" encoding="utf-8" standalone="no"?>\n<!DOCTYPE svg'):
        return f"<dc:title>{_CREATOR}</dc:title>".encode() in prefix
    if not prefix.startswith(b"%PDF-1.4\n%\xac\xdc \xab\xba"):
        return False
    content = path.read_bytes()
    has_appended_update = content.count(b"%%EOF") != 1  # an annotation is appended with a further trailer
    return f"/Creator ({_CREATOR})".encode() in content and not has_appended_update
