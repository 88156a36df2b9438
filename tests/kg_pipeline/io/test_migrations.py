import json
from pathlib import Path

import polars as pl
import pytest

from kg_pipeline.io import migrations

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"


def load_stored_json(pattern):
    return json.loads(next(STORED_DIRECTORY.glob(pattern)).read_bytes())


@pytest.mark.parametrize(
    ("migrate", "content", "key", "expected"),
    [
        (migrations.migrate_checksum_declaration, load_stored_json("embeddings-1/run.json"), "checksums", None),
        (
            lambda state: migrations.migrate_checkpoint_state(state, 3),
            load_stored_json("stopped-1/run/checkpoints/3/state.json"),
            "keep",
            3,
        ),
        (migrations.migrate_qa_results, load_stored_json("qa-1/metrics.json"), "generated", False),
        (migrations.migrate_qg_test_summary, load_stored_json("qg-1/metrics.json")["test"], "tokenization", "latin"),
        (
            lambda progress: migrations.migrate_generation_progress(progress, 7),
            load_stored_json("stopped-1/questions.jsonl.progress"),
            "crc",
            7,
        ),
        (migrations.migrate_study_checksum, load_stored_json("study-1/run.json"), "checksum", None),
        (migrations.migrate_job_result, load_stored_json("study-1/cells/*/result.json"), "files", {}),
        (migrations.migrate_study_graph_summary, load_stored_json("study-1/run.json")["graph"], "test_linked", 0),
    ],
)
def test_migration_adds_missing_key_and_preserves_existing_value(migrate, content, key, expected):
    assert migrate(content) == content | {key: expected}
    assert key not in content
    current_content = content | {key: "stored value"}
    assert migrate(current_content) == current_content


@pytest.mark.parametrize(
    ("migrate", "file", "column", "dtype", "expected"),
    [
        (migrations.migrate_relations_table, "graph/relations.parquet", "name", pl.String, None),
        (migrations.migrate_questions_table, "questions/train.parquet", "is_generated", pl.Boolean, False),
    ],
)
def test_migration_adds_missing_column_and_preserves_existing_one(migrate, file, column, dtype, expected):
    old_table = pl.read_parquet(STORED_DIRECTORY / "qa-1" / file)
    migrated_table = migrate(old_table)
    assert migrated_table.drop(column).equals(old_table)
    assert migrated_table[column].to_list() == [expected] * len(old_table)
    assert migrated_table.schema[column] == dtype
    assert migrate(old_table.clear()).is_empty()
    current_table = old_table.with_columns(pl.lit(True).cast(dtype).alias(column))
    assert migrate(current_table).equals(current_table)


def test_migrate_qg_vocabulary_strips_topic_mask_from_surface_forms():
    content = {"templates": {}, "spelling": {"forms": {"は": "_は", "nato": "NATO"}, "joints": {"a b": "-"}}}
    expected = {"templates": {}, "spelling": {"forms": {"は": "は", "nato": "NATO"}, "joints": {"a b": "-"}}}
    assert migrations.migrate_qg_vocabulary(content) == expected
    assert content["spelling"]["forms"]["は"] == "_は"
