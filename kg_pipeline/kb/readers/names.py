"""Names and aliases for entities, and names for relations whose ids are codes."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from kg_pipeline.io.input_file import ColumnSelection, InputFile
from kg_pipeline.io.tables.column_selection import select_columns
from kg_pipeline.io.tables.dialect import SAMPLE_LINES
from kg_pipeline.io.tables.frames import is_parquet
from kg_pipeline.io.tables.json_tables import to_sequence
from kg_pipeline.io.tables.table import Table, convert_cell, validate_label_lengths
from kg_pipeline.io.text_files import get_format_suffix, read_nonblank_lines
from kg_pipeline.kb import freebase
from kg_pipeline.kb.knowledge_base import KnowledgeBase
from kg_pipeline.kb.readers.formats import RECORD_SUFFIXES, detect_graph_format, read_graph_file, read_table_file
from kg_pipeline.kb.readers.in_memory import read_table_object
from kg_pipeline.kb.readers.schemas import NAME_BATCH_DTYPES, NAME_SCHEMA
from kg_pipeline.utils.labels import normalize_labels

logger = logging.getLogger(__name__)

_RELATION_CODE = r"(?:^|[/#:])[A-Za-z]{1,4}[-_ ]?\d+$"  # P19, RO_0002211. A plain number could be an entity's id
_FREEBASE_NAME_PROPERTY = r"\t\S*(?:type[./]object[./]\w*name|common[./]topic[./]alias)>?\t"


def read_name_files(files: Sequence[InputFile]) -> Iterator[pl.DataFrame]:
    """Read the names in files.

    Args:
        files: Tables of ids and names, Freebase name dumps, or graphs whose labels are the names.

    Yields:
        Frames with the columns of `NAME_BATCH_DTYPES`.
    """
    for file in files:
        graph_format = detect_graph_format(file)
        if graph_format:
            table = read_graph_file(file, graph_format, blank_node_scope="names/")
            for _ in table.batches:  # the names are collected while the triples are parsed
                pass
            yield from table.name_batches
        elif file.columns is None and _is_freebase_dump(file):
            yield from _read_freebase_dump(file)
        else:
            yield from _read_name_table(read_table_file(file, NAME_SCHEMA))


def read_name_object(source: Any, selection: ColumnSelection | None) -> Iterator[pl.DataFrame]:
    """Read the names in a Python object.

    Args:
        source: A mapping from id to a name or a list of names, a frame, or an iterable of (id, name).
        selection: The user's `id` and `name` columns.

    Returns:
        Frames with the columns of `NAME_BATCH_DTYPES`.
    """
    if isinstance(source, Mapping):
        rows = []
        for entity_id, names in source.items():
            rows += [(convert_cell(entity_id), convert_cell(name)) for name in to_sequence(names)]
        source = pl.DataFrame(rows, dict.fromkeys(NAME_SCHEMA.roles, pl.String), orient="row")
    return _read_name_table(read_table_object(source, select_columns(NAME_SCHEMA, selection)))


def apply_names(kb: KnowledgeBase, name_batches: Iterable[pl.DataFrame]) -> KnowledgeBase:
    """Replace all names of a graph.

    Args:
        kb: The graph, which is not modified.
        name_batches: Frames with the columns of `NAME_BATCH_DTYPES`. Empty names and unknown ids are ignored.

    Returns:
        A copy in which an entity's first name of the lowest rank is its name, and its other names are its aliases.
    """
    batches = [batch.select(NAME_BATCH_DTYPES.names()).cast(NAME_BATCH_DTYPES) for batch in name_batches]
    names = pl.concat([NAME_BATCH_DTYPES.to_frame(), *batches]).filter(pl.col("name") != "")
    names = names.with_columns(normalize_labels(names["name"]))
    normalized_ids = normalize_labels(names["id"])
    relations = _build_relation_frame(kb.relations["id"], names.with_columns(normalized_ids))

    canonical_ids = freebase.canonicalize_entities(normalized_ids)
    if canonical_ids.str.ends_with(".0").any():  # a column of integer ids that was written as floats
        canonical_ids = canonical_ids.str.replace(r"^(-?\d+)\.0$", "$1")
    is_exact_match = names["id"].is_in(kb.entities["id"].implode())
    names = names.with_columns(names["id"].zip_with(is_exact_match, canonical_ids))
    return replace(kb, entities=_build_entity_frame(kb.entities["id"], names), relations=relations)


def log_name_coverage(kb: KnowledgeBase) -> None:
    """Log how many entities and relations have a name, with a warning if none has.

    Args:
        kb: A graph to which the user's names were applied.
    """
    entity_count = kb.entities["name"].count()
    relation_count = kb.relations["name"].count()
    if entity_count:
        fraction = entity_count / kb.num_entities
        logger.info(f"{entity_count:,} of {kb.num_entities:,} entities have a name ({fraction:.0%}).")
        if kb.entities["name"].str.contains('^".*"$').all():
            logger.warning("Every name is in quotes. Only comma- and semicolon-delimited files are unquoted.")
    if relation_count:
        logger.info(f"{relation_count:,} of {kb.num_relations:,} relations have a name.")
    if not (entity_count or relation_count):
        logger.warning(
            f"No entity has a name. The names must belong to ids such as {kb.entities['id'][0]!r}, which come first "
            f"unless a header names the columns {NAME_SCHEMA}, or {NAME_SCHEMA.selection_option} selects them."
        )


def _build_entity_frame(entity_ids: pl.Series, names: pl.DataFrame) -> pl.DataFrame:
    """Return `id`, `name` and `aliases` for each of `entity_ids`, in their order."""
    entities = entity_ids.to_frame().with_row_index("index")
    grouped_names = (
        names.join(entities, "id", maintain_order="left")
        .drop("id")
        .sort("rank", maintain_order=True)
        .unique(["index", "name"], keep="first", maintain_order=True)
        .group_by("index")
        .agg(pl.col("name").first(), aliases=pl.col("name").slice(1))
    )
    entities = entities.join(grouped_names, "index", how="left", maintain_order="left").drop("index")
    return entities.with_columns(pl.col("aliases").fill_null([]))


def _build_relation_frame(relation_ids: pl.Series, names: pl.DataFrame) -> pl.DataFrame:
    """Return `id` and `name` for each of `relation_ids`, in their order.

    Only codes are named. An id of words needs no name, and may also be an entity's: `capital` is a relation and a book.
    """
    codes = relation_ids.filter(relation_ids.str.contains(_RELATION_CODE)).to_frame("relation")
    # Wikidata uses one IRI of a property in statements, and labels another.
    wikidata_id = pl.col("relation").str.replace(r"/prop/(?:direct/)?(P\d+)$", "/entity/$1")
    lookup = pl.concat([codes.with_columns(id="relation"), codes.with_columns(id=wikidata_id)])
    best_names = (
        names.join(lookup, "id", maintain_order="left")
        .filter(~pl.col("name").str.contains(_RELATION_CODE))
        .sort("rank", maintain_order=True)
        .unique("relation", keep="first")
        .select(id="relation", name="name")
    )
    return relation_ids.to_frame().join(best_names, "id", how="left", maintain_order="left")


def _read_name_table(table: Table) -> Iterator[pl.DataFrame]:
    for batch in table.batches:
        for role in NAME_SCHEMA.roles:
            validate_label_lengths(table.location_prefix, batch, role)
        yield batch.with_columns(rank=0)


def _is_freebase_dump(file: InputFile) -> bool:
    """Check for lines like `<fb:m.0a> TAB <fb:type.object.name> TAB "name"`."""
    if is_parquet(file) or get_format_suffix(file) in RECORD_SUFFIXES:
        return False
    block = next(read_nonblank_lines(file), None)
    return block is not None and block["text"].head(SAMPLE_LINES).str.contains(_FREEBASE_NAME_PROPERTY).any()


def _read_freebase_dump(file: InputFile) -> Iterator[pl.DataFrame]:
    """Read `FB5M.name.txt`, which ends each line with a tab and a period, and escapes a quote with two backslashes."""
    fields = pl.col("text").str.strip_chars().str.strip_suffix("\t.").str.splitn("\t", 3)
    unquoted_name = pl.col("name").str.strip_chars().str.replace(r'^"(.*)"(?:@[\w-]+)?$', "$1")
    skipped_lines = []
    for block in read_nonblank_lines(file):
        rows = block.select("line", fields.struct.rename_fields(["id", "relation", "name"]).struct.unnest())
        skipped_lines += rows.filter(pl.col("name").is_null())["line"].to_list()
        rows = rows.drop_nulls()
        validate_label_lengths(f"{file}, line", rows, "name")
        yield rows.select(
            id=pl.col("id").str.strip_chars(),
            name=unquoted_name.str.replace_all(r'\\\\?(")|\\(\\)', "$1$2"),
            rank=~pl.col("relation").str.contains(r"type[./]object[./]name"),  # 0 for a name, 1 for an alias
        )
    if skipped_lines:  # the file is published, so a user cannot be expected to correct it
        logger.warning(
            f"{file}, line {skipped_lines[0]}: expected an id, a relation and a name, separated by tabs; "
            f"{len(skipped_lines):,} such lines skipped."
        )
