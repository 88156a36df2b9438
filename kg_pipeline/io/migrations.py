"""Migrations of files that earlier versions stored.

A reader passes what it has parsed through the migration for that file, and then handles only the current format.
A migration returns current content unchanged, does not modify its argument, and never rewrites the file.
"""

from collections.abc import Mapping
from typing import Any

import polars as pl


def migrate_checksum_declaration(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Mark a run, checkpoint or saved graph of version 0.2.0 or earlier as having no checksum file.

    Args:
        manifest: The content of `run.json`, `state.json` or `kb.json`.

    Returns:
        The manifest with `checksums`: the name of the mandatory checksum file, or None.
    """
    return {"checksums": None, **manifest}


def migrate_checkpoint_state(state: Mapping[str, Any], epoch: int) -> dict[str, Any]:
    """Make a checkpoint that records no best epoch refer to its own.

    Args:
        state: The content of the checkpoint's `state.json`.
        epoch: The checkpoint's epoch.

    Returns:
        The state with `keep`, the best epoch.
    """
    return {"keep": epoch, **state}


def migrate_relations_table(relations: pl.DataFrame) -> pl.DataFrame:
    """Add null names to the relations of a graph that was saved with ids only.

    Args:
        relations: The content of `relations.parquet`.

    Returns:
        The table with the string column `name`.
    """
    return _add_missing_column(relations, "name", None, pl.String())


def migrate_questions_table(questions: pl.DataFrame) -> pl.DataFrame:
    """Mark questions that were saved without their origin as not generated.

    Args:
        questions: The content of `questions/SPLIT.parquet`.

    Returns:
        The table with the Boolean column `is_generated`.
    """
    return _add_missing_column(questions, "is_generated", False, pl.Boolean())


def migrate_qa_results(results: Mapping[str, Any]) -> dict[str, Any]:
    """Mark a QA run that does not record the origin of its training questions as not trained on generated ones.

    Args:
        results: The content of the run's `metrics.json`.

    Returns:
        The results with `generated`.
    """
    return {"generated": False, **results}


def migrate_qg_test_summary(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Name the tokenization of a QG evaluation of version 0.2.0 or earlier, which had only the Latin one.

    Args:
        summary: The `test` entry of the run's `metrics.json`.

    Returns:
        The summary with `tokenization`.
    """
    return {"tokenization": "latin", **summary}


def migrate_qg_vocabulary(content: Mapping[str, Any]) -> dict[str, Any]:
    """Strip `_` from the detokenizer's surface forms. As a topic mask, it became part of adjacent unspaced words.

    Args:
        content: The content of a QG run's `words.json`.

    Returns:
        The content without leading or trailing underscores in the values of `spelling.forms`.
    """
    detokenizer = content["spelling"]
    surface_forms = {word: form.strip("_") for word, form in detokenizer["forms"].items()}
    return {**content, "spelling": {**detokenizer, "forms": surface_forms}}


def migrate_generation_progress(progress: Mapping[str, Any], partial_file_crc: int) -> dict[str, Any]:
    """Accept the partial output of an interrupted `qg generate` that recorded no checksum for it.

    Args:
        progress: The content of the `.progress` file.
        partial_file_crc: The CRC-32 of the first `progress["bytes"]` bytes of the `.partial` file.

    Returns:
        The progress with `crc`.
    """
    return {"crc": partial_file_crc, **progress}


def migrate_study_checksum(content: Mapping[str, Any]) -> dict[str, Any]:
    """Mark a study's manifest or job result that was stored without a checksum of its entries.

    Args:
        content: The content of the study's `run.json`, or of a job's `result.json`.

    Returns:
        The content with `checksum`, which is None if there is nothing to verify.
    """
    return {"checksum": None, **content}


def migrate_job_result(result: Mapping[str, Any]) -> dict[str, Any]:
    """Give a study job that recorded no file checksums an empty table of them.

    Args:
        result: The content of the job's `result.json`, after its `checksum` has been verified.

    Returns:
        The result with `files`.
    """
    return {"files": {}, **result}


def migrate_study_graph_summary(graph_summary: Mapping[str, Any]) -> dict[str, Any]:
    """Report no linked test triples for a study that did not count them.

    Args:
        graph_summary: The `graph` entry of the study's `run.json`, after its `checksum` has been verified.

    Returns:
        The summary with `test_linked`, the number of test triples whose entity pair also occurs in train.
    """
    return {"test_linked": 0, **graph_summary}


def _add_missing_column(table: pl.DataFrame, name: str, value: object, dtype: pl.DataType) -> pl.DataFrame:
    """Append a constant column, unless `table` has one of that name."""
    return table if name in table.columns else table.with_columns(pl.lit(value, dtype).alias(name))
