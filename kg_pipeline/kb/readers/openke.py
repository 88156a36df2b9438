"""OpenKE's format: triples of integer ids, and two files that label those ids."""

import logging

import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.io.input_file import InputFile
from kg_pipeline.io.text_files import read_nonblank_lines
from kg_pipeline.kb.readers.schemas import GraphTable
from kg_pipeline.utils.labels import normalize_labels

logger = logging.getLogger(__name__)


def read_openke_labels(file: InputFile) -> pl.DataFrame:
    """Read the labels of the entities or of the relations.

    Args:
        file: `entity2id.txt` or `relation2id.txt`.

    Returns:
        A frame of strings: `id`, `name`, and a unique `label`, which is `name#id` if several ids share the name.

    Raises:
        InputError: If the file is empty, a line is invalid, or the row count is wrong.
    """
    rows = _read_rows(file, r"(?<name>.+?)\s+(?<id>\d+)", "a label and its number")
    rows = rows.with_columns(normalize_labels(rows["name"]))
    is_homonym = pl.col("name").is_duplicated()
    rows = rows.with_columns(label=pl.when(is_homonym).then(pl.format("{}#{}", "name", "id")).otherwise("name"))
    homonyms = rows.filter(is_homonym)["label"]
    if len(homonyms):
        logger.warning(f"{file}: {len(homonyms):,} numbers share labels, and get ids such as '{homonyms[0]}'.")
    return rows


def read_openke_triples(file: InputFile, entities: pl.DataFrame, relations: pl.DataFrame) -> GraphTable:
    """Read one split, and replace its ids with labels.

    Args:
        file: A split such as `train2id.txt`.
        entities: The result of `read_openke_labels` for the entities.
        relations: The result of `read_openke_labels` for the relations.

    Returns:
        The triples, and the names of the entities that share one.

    Raises:
        InputError: If a line is invalid, the row count is wrong, or an id does not have exactly one label.
    """
    rows = _read_rows(file, r"(?<head>\d+)\s+(?<tail>\d+)\s+(?<relation>\d+)", "three numbers: head, tail, relation")
    rows = _replace_ids(file, rows, "head", entities, "entity2id")
    rows = _replace_ids(file, rows, "relation", relations, "relation2id")
    rows = _replace_ids(file, rows, "tail", entities, "entity2id")
    homonyms = entities.filter(pl.col("label") != pl.col("name")).select(id="label", name="name", rank=0)
    name_batches = [homonyms] if len(homonyms) else []
    return GraphTable(f"{file}, line", [rows], name_batches=name_batches)


def _read_rows(file: InputFile, pattern: str, description: str) -> pl.DataFrame:
    """Return `line` and the named groups of `pattern` for each line. The first line may be the row count."""
    blocks = list(read_nonblank_lines(file))
    if not blocks:
        raise InputError(f"{file} is empty. It needs lines of {description}.")
    lines = pl.concat(blocks).with_columns(pl.col("text").str.strip_chars())
    first_text = lines["text"][0]
    if first_text.isdecimal():
        lines = lines[1:]
        if int(first_text) != len(lines):
            raise InputError(
                f"{file}, line 1: declares {first_text} rows, but {len(lines)} follow. "
                "Restore the file, or correct the count."
            )
    rows = lines.select("line", pl.col("text").str.extract_groups(f"^{pattern}$").struct.unnest())
    invalid_lines = rows.filter(pl.nth(1).is_null())["line"]
    if len(invalid_lines):
        raise InputError(f"{file}, line {invalid_lines[0]}: expected {description}. Correct the line, or delete it.")
    return rows


def _replace_ids(file: InputFile, rows: pl.DataFrame, role: str, labels: pl.DataFrame, label_file: str) -> pl.DataFrame:
    """Replace the ids in the column `role` with their labels."""
    labels = labels.unique("id", keep="none")
    rows = rows.with_columns(pl.col(role).replace_strict(labels["id"], labels["label"], default=None))
    invalid_lines = rows.filter(pl.col(role).is_null())["line"]
    if len(invalid_lines):
        raise InputError(f"{file}, line {invalid_lines[0]}: the {role}'s number must be in {label_file} exactly once.")
    return rows
