import json
from pathlib import Path

import pytest

import kg_pipeline as kg

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"


@pytest.mark.parametrize(
    ("name", "class_name"),
    [("embeddings-1", "EmbeddingRun"), ("qa-1", "QARun"), ("qg-1", "QGRun"), ("study-1", "Study")],
)
def test_load_run_returns_public_class_of_each_kind(name, class_name):
    assert type(kg.load_run(STORED_DIRECTORY / name)) is getattr(kg, class_name)


def test_load_run_rejects_unknown_kind(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 1, "kind": "rules", "settings": {}, "data": {}}))
    with pytest.raises(kg.InputError, match="unknown kind 'rules'"):
        kg.load_run(tmp_path)
