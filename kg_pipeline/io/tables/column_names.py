"""Normalization and classification of column names."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

QUESTION_MARKS = ("?", "\uff1f")
INDEX_COLUMN_NAMES = ("id", "index", "unnamed0", "indexlevel0")  # of the row numbers that pandas and others write

_MAX_COLUMN_NAME_WORDS = 4
# Neo4j's CSV dialect annotates column names, as in `title:string` and `:START_ID(Person)`. These annotations stand for
# a name. They are in upper case, so `rdf:type` and `rdfs:label` do not match.
_ANNOTATION_NAMES = {"ID": "id", "START_ID": "head", "END_ID": "tail", "TYPE": "relation", "LABEL": "labels"}
ANNOTATED_COLUMN_NAME = re.compile(
    rf"(?P<name>\w*):(?P<type>{'|'.join(_ANNOTATION_NAMES)}|(?i:string))(?:\((?P<id_space>.*)\))?(?:\{{.*\}})?"
)


def normalize_column_name(name: str) -> str:
    """Reduce a header name to the form in which names are compared.

    Args:
        name: A header's cell, or a record's key.

    Returns:
        The name without case, accents, spaces, punctuation or type annotation.
    """
    if annotated := ANNOTATED_COLUMN_NAME.fullmatch(name):
        name = _ANNOTATION_NAMES.get(annotated["type"].upper(), annotated["name"])
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name.casefold()))


def make_names_unique(names: Iterable[object]) -> list[str]:
    """Convert column names to keys for a dictionary or a polars frame, in which a duplicate would replace a column.

    Args:
        names: The column names of a pandas frame.

    Returns:
        The names as strings, with spaces appended to duplicates. `validate_unique_names` still detects these.
    """
    keys: dict[str, None] = {}
    for name in names:
        key = str(name)
        while key in keys:
            key += " "
        keys[key] = None
    return list(keys)


def build_aliases(names: str, suffixes: Sequence[str] = ("",)) -> list[str]:
    """Build the header names of a role.

    Args:
        names: Space-separated names, in order of preference.
        suffixes: Normalized suffixes, each of which is appended to each name.

    Returns:
        The normalized aliases, ordered by name and then by suffix.
    """
    aliases = []
    for name in names.split():
        aliases += [normalize_column_name(name) + suffix for suffix in suffixes]
    return aliases


def is_plausible_column_name(cell: str) -> bool:
    """Check whether a cell could name a column.

    Args:
        cell: The cell's text.

    Returns:
        True if it has few words and does not end with a question mark.
    """
    word_count = len(cell.split(maxsplit=_MAX_COLUMN_NAME_WORDS))
    return word_count <= _MAX_COLUMN_NAME_WORDS and not cell.endswith(QUESTION_MARKS)


def is_full_word(name: str) -> bool:
    """Check that a column name is not an abbreviation, which could also be a value.

    Args:
        name: A normalized name.

    Returns:
        False for one letter with an optional digit, such as `s` or `e1`.
    """
    return not re.fullmatch(r"[a-z]\d?", name)
