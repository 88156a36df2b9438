"""A run whose training has completed survives an error in its final evaluation."""

from pathlib import Path
from unittest.mock import Mock

import pytest

import kg_pipeline as kg

INPUT_DIRECTORY = Path(__file__).parents[1] / "stored" / "release-0.2.0" / "inputs"
TEXT_INPUTS = {"questions": INPUT_DIRECTORY / "questions", "kb": INPUT_DIRECTORY / "graph"}
QG_SETTINGS = {"encoder": "none", "hidden": 16, "samples": 2}


@pytest.mark.parametrize(
    ("train", "arguments", "evaluation_function"),
    [
        (kg.train, {"data": "nations", "dim": 8}, "kge.workflow.rank_split"),
        (kg.train_qa, TEXT_INPUTS | {"dim": 8}, "qa.workflow.evaluate_examples"),
        (kg.train_qg, TEXT_INPUTS | QG_SETTINGS, "qg.workflow.evaluate_questions"),
    ],
    ids=["embeddings", "qa", "qg"],
)
def test_divergence_in_final_evaluation_keeps_new_run(train, arguments, evaluation_function, tmp_path, monkeypatch):
    output_directory = tmp_path / "run"
    with monkeypatch.context() as patch:
        patch.setattr(f"kg_pipeline.{evaluation_function}", Mock(side_effect=kg.DivergenceError("Diverged.")))
        with pytest.raises(kg.DivergenceError, match=r"Diverged\. .*run is kept"):
            train(**arguments, epochs=2, threads=1, out=output_directory)
    saved_history = (output_directory / "curve.csv").read_text()

    run = train(out=output_directory, resume=True)
    assert run.metrics
    assert (output_directory / "curve.csv").read_text() == saved_history  # equal durations: no epoch was repeated
