"""The columns of triple tables and name tables."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from kg_pipeline.io.tables.column_names import INDEX_COLUMN_NAMES, build_aliases, is_full_word, normalize_column_name
from kg_pipeline.io.tables.column_schema import ColumnSchema, Header, RowKind
from kg_pipeline.io.tables.table import Table
from kg_pipeline.kb.readers.edge_lists import EDGE_ROLES, resolve_edge_columns

# Of an id's rows, the first of the lowest rank is its name, and the others are its aliases.
NAME_BATCH_DTYPES = pl.Schema({"id": pl.String, "name": pl.String, "rank": pl.UInt8})

_ALIAS_SUFFIXES = ("", "entity", "node", "label", "id", "nodeid", "name", "type")


@dataclass(frozen=True)
class GraphTable(Table):
    """The triples of a source that also contains names.

    Attributes:
        name_batches: Frames with the columns of `NAME_BATCH_DTYPES`. They are complete once `batches` is exhausted.
    """

    name_batches: Sequence[pl.DataFrame] = ()


class TripleSchema(ColumnSchema):
    """The columns of triples, or of an edge list, which may lack the relation and may have `EDGE_ROLES`."""

    warns_about_ignored_columns = True

    @property
    def required_roles(self) -> list[str]:
        return ["head", "tail"]

    @property
    def selectable_roles(self) -> list[str]:
        return [*self.roles, *EDGE_ROLES]

    def match_partial_header(
        self, cells: Sequence[str], column_indices: dict[str, int], unknown_indices: list[int]
    ) -> Header | None:
        """Also accept the header of an edge list with no relation column."""
        if column_indices.keys() == {"head", "tail"}:
            names = [normalize_column_name(cell) for cell in cells]
            has_full_words = all(is_full_word(names[index]) for index in column_indices.values())
            if has_full_words and all(names[index] in INDEX_COLUMN_NAMES for index in unknown_indices):
                return Header(column_indices, is_certain=True)
        return super().match_partial_header(cells, column_indices, unknown_indices)

    def classify_uncertain_header(self, cells: Sequence[str], header: Header, values: Collection[str]) -> RowKind:
        """Also recognize `e1, r, e2` as data among other such ids."""
        if not self._has_serial_ids(cells, header, values):
            return super().classify_uncertain_header(cells, header, values)
        relation = cells[header.column_indices["relation"]]
        return "data" if not values or relation in values else "ambiguous"

    def resolve_columns(
        self, location: str, cells: Sequence[str], rows: Sequence[Sequence[str]], column_indices: dict[str, int]
    ) -> dict[str, int]:
        """Also detect the columns of `EDGE_ROLES`, unless the user selected the columns."""
        if not self.selection:
            column_indices = resolve_edge_columns(location, cells, rows, column_indices, self)
        return super().resolve_columns(location, cells, rows, column_indices)

    def _has_serial_ids(self, cells: Sequence[str], header: Header, values: Collection[str]) -> bool:
        """Check whether `cells` are like `e1, r, e2`, and `values` is empty or has another such id, like `e3`."""
        triple = {role: cells[index] for role, index in header.column_indices.items()}
        if "relation" not in triple:
            return False
        relation_name = normalize_column_name(triple["relation"])
        if len(relation_name) > 1 and relation_name in self.aliases["relation"]:
            return False
        head_match = re.fullmatch(r"(\D+)\d", triple["head"])
        if head_match is None:
            return False
        id_pattern = re.compile(re.escape(head_match[1]) + r"\d+")
        if not id_pattern.fullmatch(triple["tail"]) or id_pattern.fullmatch(relation_name):
            return False  # `Column1, Column2, Column3` is a header
        return not values or any(map(id_pattern.fullmatch, values))


TRIPLE_SCHEMA = TripleSchema(
    aliases={
        # `subject` precedes `source`, which can also be a column of provenance.
        "head": [
            *build_aliases("head subject source src from start", _ALIAS_SUFFIXES),
            *build_aliases("subj entity1 node1 e1 h s 头实体 主语 实体1 頭實體 主語"),
            *build_aliases("subjekt sujet sujeto sujeito soggetto"),
        ],
        "relation": [
            *build_aliases("relation predicate relationship rel property edge", _ALIAS_SUFFIXES),
            *build_aliases("pred type label r p 关系 谓语 關係 謂語 述語 prädikat prédicat predicado predicato"),
            *build_aliases("beziehung relación relação relazione interaction"),
        ],
        "tail": [
            *build_aliases("tail object target destination dst to end", _ALIAS_SUFFIXES),
            *build_aliases("obj entity2 node2 e2 t o 尾实体 宾语 实体2 尾實體 賓語 目的語 objekt objet objeto oggetto"),
        ],
    },
    header_keywords=build_aliases("relation predicate relationship relationtype edgetype 关系"),
)
NAME_SCHEMA = ColumnSchema(
    aliases={
        "id": build_aliases("id entityid mid qid nodeid identifier entity node key uri 编号 編號 identifiant kennung"),
        "name": build_aliases("name entityname label title text alias 名称 名稱 名字 名前 nom nombre nome bezeichnung"),
    },
    header_keywords=("id", "name"),
    selection_option="--name-columns (name_columns= in Python)",
)
