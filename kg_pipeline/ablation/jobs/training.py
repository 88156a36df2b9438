"""Helpers for the functions of training jobs."""

from pathlib import Path
from typing import Any

from kg_pipeline.ablation.jobs.job import Job, JobResult
from kg_pipeline.ablation.variants.section_schema import Values
from kg_pipeline.io.arrays import load_arrays
from kg_pipeline.io.file_names import WEIGHTS_FILE


def load_tuned_settings(job: Job, study_directory: Path) -> Values:
    """Return a job's settings, updated with the best trial of its `tuning` dependency if it has one.

    Args:
        job: A training job.
        study_directory: The study's output directory.
    """
    settings = dict(job.settings)
    if "tuning" in job.dependencies:
        settings.update(job.dependencies["tuning"].load_result(study_directory)["best"])
    return settings


def summarize_training(run: Any) -> JobResult:
    """Return a training job's result: its number of `parameters`, its `train_seconds` and its `valid_score`.

    Args:
        run: A finished `EmbeddingRun`, `QARun` or `QGRun`.
    """
    weights = load_arrays(run.path / WEIGHTS_FILE)
    return {
        "parameters": sum(array.size for array in weights.values()),
        "train_seconds": run.results.get("train_seconds"),
        "valid_score": run.results.get("valid_score"),
    }
