"""Parsing of the user's selection of columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import ColumnSelection
from kg_pipeline.io.tables.column_schema import ColumnSchema

_SKIP_MARKERS = ("", "-", "_", None)  # in a list of roles, a column that is not read


def select_columns(schema: ColumnSchema, selection: ColumnSelection | None) -> ColumnSchema:
    """Apply the user's selection to a schema.

    Args:
        schema: The kind of table.
        selection: A mapping from role to header name or number (from 1); a list of names or numbers in the order of
            the roles; or the file's roles from left to right, with `-` for a column to skip. A string is split at
            commas, and `role=column` in it is an item of a mapping. None selects nothing.

    Returns:
        `schema` with its `selection` set.

    Raises:
        InputError: If a role is unknown, missing or repeated, or two roles share a column.
    """
    if selection is None:
        return schema
    pairs = _parse_selection(schema, selection)
    columns = {role: _parse_column(column) for role, column in pairs}
    is_unique = len(pairs) == len(columns) == len(set(columns.values()))
    if not (is_unique and set(schema.required_roles) <= columns.keys() <= set(schema.selectable_roles)):
        raise InputError(
            f"{selection!r} is not a valid selection: it needs a distinct column for each of "
            f"{', '.join(schema.required_roles)}, and the roles are {', '.join(schema.selectable_roles)}. "
            f"Please {schema.selection_hint}."
        )
    return replace(schema, selection=columns)


def _parse_selection(schema: ColumnSchema, selection: ColumnSelection) -> list[tuple[str, object]]:
    """Return the (role, column) pairs of any form of selection, or none if it has no valid form."""
    if isinstance(selection, Mapping):
        return [(_parse_role(schema, role), column) for role, column in selection.items()]
    if not isinstance(selection, Sequence):
        return []
    items = [item.strip() for item in selection.split(",")] if isinstance(selection, str) else list(selection)
    if all(isinstance(item, str) and "=" in item for item in items):
        assignments = [str(item).partition("=") for item in items]
        return [(_parse_role(schema, role), column.strip()) for role, _, column in assignments]
    roles = schema.selectable_roles
    role_numbers: list[tuple[str, object]] = [
        (_parse_role(schema, item), number) for number, item in enumerate(items, 1) if item not in _SKIP_MARKERS
    ]
    if all(role in roles for role, _ in role_numbers):
        return role_numbers
    if len(items) > len(roles):
        return []
    if len(items) == len(schema.required_roles):
        roles = schema.required_roles
    return list(zip(roles, items, strict=False))


def _parse_role(schema: ColumnSchema, role: object) -> str:
    name = str(role).strip().lower()
    return schema.role_synonyms.get(name, name)


def _parse_column(column: object) -> str | int:
    """Convert a number from 1 to an index from 0. Anything else is a header name."""
    text = str(column)
    if not text.isdecimal():
        return text
    if int(text) == 0:
        raise InputError("There is no column 0. Column numbers start at 1.")
    return int(text) - 1
