"""The columns that a kind of table has, and the rules that find them in a header."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from embeddings.utils.errors import InputError
from kg_pipeline.io.tables.column_names import (
    INDEX_COLUMN_NAMES,
    is_full_word,
    is_plausible_column_name,
    normalize_column_name,
)

_NUMBERED_COLUMN_NAME = re.compile(r"(?:column|col|field|var|v|x|spalte|colonne|columna|列)?([0-9])")

RowKind = Literal["header", "data", "ambiguous"]


@dataclass(frozen=True)
class Header:
    """A row that names the columns.

    Attributes:
        column_indices: The index of the column of each role.
        is_certain: False if the row could also be data, because a name is unknown or a single letter.
    """

    column_indices: dict[str, int]
    is_certain: bool


@dataclass(frozen=True)
class ColumnSchema:
    """The columns of one kind of table. A column's role is the name under which it is read.

    A subclass can add the header rules of its kind of table, by overriding `required_roles`, `selectable_roles`,
    `match_partial_header`, `classify_uncertain_header` and `resolve_columns`.

    Attributes:
        aliases: The normalized header names of each role, in order of preference. The roles are in the order of the
            columns of a table without a header.
        header_keywords: Normalized names that alone show that a row is a header.
        optional_aliases: The header names of roles that are read only if a header or the selection names them.
        selection_option: The option with which a user selects these columns, for messages.
        selection: The user's column for each role: a header name, or an index from 0.
        has_sentences: Whether the cells are sentences, so that a space is never the delimiter, and a question mark
            suggests the end of a cell.
        role_synonyms: Maps other names that a selection may use to their roles.
    """

    aliases: Mapping[str, Sequence[str]]
    header_keywords: Sequence[str]
    optional_aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    selection_option: str = "--columns (columns= in Python)"
    selection: Mapping[str, str | int] = field(default_factory=dict)
    has_sentences: bool = False
    role_synonyms: Mapping[str, str] = field(default_factory=dict)

    warns_about_ignored_columns: ClassVar[bool] = False

    def __str__(self) -> str:
        return ", ".join(self.roles)

    @property
    def roles(self) -> list[str]:
        """The roles of the columns of a table without a header, from left to right."""
        return list(self.aliases)

    @property
    def required_roles(self) -> list[str]:
        """The roles that a selection must include."""
        return self.roles

    @property
    def selectable_roles(self) -> list[str]:
        """The roles that a selection may include."""
        return [*self.aliases, *self.optional_aliases]

    @property
    def selection_hint(self) -> str:
        """The remedy in an error message that a selection of columns resolves."""
        example = ",".join(f"{role}={number}" for number, role in enumerate(self.roles, 1))
        return f"select the columns by header name or number with {self.selection_option}, as in {example}"

    @property
    def has_named_selection(self) -> bool:
        """Whether the selection refers to a column by its header name."""
        return any(isinstance(column, str) for column in self.selection.values())

    def match_header(self, cells: Sequence[str]) -> Header | None:
        """Interpret a row as a header.

        Args:
            cells: The row.

        Returns:
            The header, or None if the row cannot be one.
        """
        if self.has_named_selection:
            selected_indices = self.locate_selection(cells)
            return None if selected_indices is None else Header(selected_indices, is_certain=True)
        names = [normalize_column_name(cell) for cell in cells]
        role_indices = _match_aliases(self.aliases, names)
        column_indices = role_indices | _match_aliases(self.optional_aliases, names)
        if len(role_indices) == len(self.aliases):
            return Header(column_indices, is_certain=all(is_full_word(names[index]) for index in role_indices.values()))
        unknown_indices = [index for index, name in enumerate(names) if name and index not in column_indices.values()]
        return self.match_partial_header(cells, column_indices, unknown_indices)

    def match_partial_header(
        self, cells: Sequence[str], column_indices: dict[str, int], unknown_indices: list[int]
    ) -> Header | None:
        """Interpret a row that names only some roles. The others take the unknown columns in order, if one each.

        Args:
            cells: The row.
            column_indices: The index of each role that the row names.
            unknown_indices: The indices of its other non-empty cells.

        Returns:
            The header, or None if the row cannot be one.
        """
        names = [normalize_column_name(cell) for cell in cells]
        missing_roles = [role for role in self.roles if role not in column_indices]
        if len(unknown_indices) > len(missing_roles):
            unknown_indices = [index for index in unknown_indices if names[index] not in INDEX_COLUMN_NAMES]
        if len(unknown_indices) != len(missing_roles):
            return None
        if not all(is_plausible_column_name(cells[index]) for index in unknown_indices):
            return None
        known_names = [names[column_indices[role]] for role in self.roles if role in column_indices]
        if known_names:
            full_words = [name for name in known_names if is_full_word(name)]
            is_header = len(full_words) > 1 or any(word in self.header_keywords for word in full_words)
        else:
            is_header = _are_numbered_names([names[index] for index in unknown_indices])
        if not is_header:
            return None
        column_indices = column_indices | dict(zip(missing_roles, unknown_indices, strict=True))
        return Header({role: column_indices[role] for role in self.roles} | column_indices, is_certain=False)

    def classify_uncertain_header(self, cells: Sequence[str], header: Header, values: Collection[str]) -> RowKind:
        """Decide whether a first row that could be a header or data is a header.

        Args:
            cells: The row.
            header: The result of `match_header` for it.
            values: The values of the header's columns in the other sampled rows.

        Returns:
            The kind of the row. It is ambiguous if one of its names also occurs as a value.
        """
        is_repeated = any(cells[index] in values for index in header.column_indices.values())
        return "ambiguous" if is_repeated else "header"

    def resolve_columns(
        self, location: str, cells: Sequence[str], rows: Sequence[Sequence[str]], column_indices: dict[str, int]
    ) -> dict[str, int]:
        """Validate the columns that a header suggests. A subclass may correct them by their values.

        Args:
            location: The file and line of the header, for messages.
            cells: The header's cells.
            rows: The first rows below it.
            column_indices: The index of each role, according to the names alone.

        Returns:
            The index of the column to read for each role.

        Raises:
            InputError: If a role was assigned a column of weights, or its header name occurs twice.
        """
        for role, index in column_indices.items():
            if normalize_column_name(cells[index]) == "weight" and not self.selection:
                raise InputError(
                    f"{location}: no column is the {role}, and {cells[index]!r} seems to be numeric. "
                    f"Add a column named {role}, or {self.selection_hint}."
                )
        self.validate_unique_names(location, cells, column_indices)
        return column_indices

    def validate_unique_names(self, location: str, cells: Sequence[str], column_indices: dict[str, int]) -> None:
        """Reject a header in which the name that identifies a role's column occurs twice.

        Args:
            location: The file and line of the header, for the message.
            cells: The header's cells. They are compared without surrounding whitespace.
            column_indices: The index of each role.

        Raises:
            InputError: If a role was matched or selected by a duplicate name.
        """
        names = [cell.strip() for cell in cells]
        for role, index in column_indices.items():
            name = names[index]
            if names.count(name) == 1:
                continue
            if role in self.selection:
                is_found_by_name = isinstance(self.selection[role], str)
            else:
                is_found_by_name = normalize_column_name(name) in {**self.aliases, **self.optional_aliases}.get(
                    role, ()
                )
            if is_found_by_name:
                raise InputError(
                    f"{location}: more than one column is named {name!r}. Rename one, or {self.selection_hint}."
                )

    def locate_selection(self, cells: Sequence[str]) -> dict[str, int] | None:
        """Find the selected columns in a row.

        Args:
            cells: The header, or any row if the selection is by index.

        Returns:
            The index of each selected role, or None if the row lacks one of the columns.
        """
        column_indices = {}
        for role, column in self.selection.items():
            index = column if isinstance(column, int) else _find_named_column(cells, column)
            if index is None or index >= len(cells):
                return None
            column_indices[role] = index
        return column_indices

    def find_missing_roles(self, cells: Sequence[str]) -> list[str]:
        """List the roles that an incomplete header does not name.

        Args:
            cells: A row that is not accepted as a header.

        Returns:
            The missing roles, or none unless the row resembles a header and has one of `header_keywords`.
        """
        names = [normalize_column_name(cell) for cell in cells]
        if set(names).isdisjoint(self.header_keywords) or not all(map(is_plausible_column_name, cells)):
            return []
        column_indices = _match_aliases(self.aliases, names)
        return [role for role in self.roles if role not in column_indices]


def _match_aliases(aliases: Mapping[str, Sequence[str]], names: list[str]) -> dict[str, int]:
    """Return the index in `names` of the best alias of each role that has one there."""
    column_indices = {}
    for role, role_aliases in aliases.items():
        best_alias = next((alias for alias in role_aliases if alias in names), None)
        if best_alias:
            column_indices[role] = names.index(best_alias)
    return column_indices


def _find_named_column(cells: Sequence[str], name: str) -> int | None:
    """Return the index of the cell that equals `name`, exactly or else after normalization."""
    if name in cells:
        return cells.index(name)
    names = [normalize_column_name(cell) for cell in cells]
    name = normalize_column_name(name)
    return names.index(name) if name and name in names else None


def _are_numbered_names(names: list[str]) -> bool:
    """Check for `0, 1, 2` or `Column1, Column2`, which programs write for unnamed columns."""
    matches = [_NUMBERED_COLUMN_NAME.fullmatch(name) for name in names]
    numbers = [int(match[1]) for match in matches if match]
    return numbers in (list(range(len(names))), list(range(1, len(names) + 1)))
