"""The stored outputs of one task, variant and seed."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import polars as pl

from kg_pipeline.ablation.jobs.job import (
    BYTES_PER_GB,
    ITEMS_FILE,
    RERUN_HINT,
    RUN_DIRECTORY,
    JobResult,
    load_job_result,
    verify_job_files,
)
from kg_pipeline.ablation.variants.names import format_variant_name
from kg_pipeline.io.errors import wrap_read_errors
from kg_pipeline.io.file_names import GRAPH_DIRECTORY, HISTORY_FILE, JOBS_DIRECTORY
from kg_pipeline.kb import KnowledgeBase

COST_COLUMNS = ("parameters", "train_seconds", "embedding_seconds", "peak_gb")


@dataclass(frozen=True)
class VariantResult:
    """One row of a study's results.

    Its jobs are keyed by role: `score` is the evaluation, `model` the training, and the others are the evaluation's
    auxiliary jobs and the dependencies of the training, such as `embeddings` and `tuning`.

    Attributes:
        task_name: The name of the task.
        factors: The variant's value for each factor.
        seed: The random seed.
        job_directories: The directory of each job, by role.
        job_results: The stored result of each job that succeeded, by role.
        error: The message of the first job that failed, or None.
    """

    task_name: str
    factors: dict[str, Any]
    seed: int
    job_directories: dict[str, Path]
    job_results: dict[str, JobResult]
    error: str | None

    @classmethod
    def from_manifest_row(cls, row: Mapping[str, Any], study_directory: Path, failures: Mapping[str, str]) -> Self:
        """Load the results of a row's jobs.

        Args:
            row: An entry of the manifest's `rows`.
            study_directory: The study's output directory.
            failures: The error message of each failed job, by job name.
        """
        job_directories = {}
        job_results = {}
        error = None
        for role, job_name in row["cells"].items():
            job_directories[role] = _get_job_directory(study_directory / JOBS_DIRECTORY, job_name)
            if job_name in failures:
                error = error or failures[job_name]
            else:
                job_results[role] = load_job_result(job_directories[role])
        return cls(row["task"], row["factors"], row["seed"], job_directories, job_results, error)

    @property
    def variant_name(self) -> str:
        """The variant's name, such as `transe dim=64`."""
        return format_variant_name(self.factors)

    @property
    def is_evaluated(self) -> bool:
        """Whether the evaluation job succeeded."""
        return "score" in self.job_results

    @property
    def run_directory(self) -> Path | None:
        """The model's run directory, or None if its training failed."""
        return self.job_directories["model"] / RUN_DIRECTORY if "model" in self.job_results else None

    @cached_property
    def values(self) -> dict[str, Any]:
        """The available metrics and `COST_COLUMNS`, by name."""
        values = {}
        for job_result in self.job_results.values():
            values.update(job_result.get("metrics", {}))
        if "model" in self.job_results:
            model_result = self.job_results["model"]
            values["parameters"] = model_result["parameters"]
            values["train_seconds"] = model_result["train_seconds"]
            values["embedding_seconds"] = self.job_results.get("embeddings", {}).get("train_seconds")
            values["peak_gb"] = model_result["peak_memory"] / BYTES_PER_GB
        return {name: value for name, value in values.items() if value is not None}

    def load_items(self, *columns: str) -> pl.DataFrame:
        """Load the evaluation's table of test items.

        Args:
            columns: The columns to load in addition to `item`.

        Raises:
            CorruptFileError: If the file is missing or altered.
        """
        return self._load_table("score", Path(ITEMS_FILE), pl.read_parquet, columns=["item", *columns])

    def load_history(self, role: str = "model") -> pl.DataFrame:
        """Load a training history, which has a row for each epoch that ran, including pretraining.

        Args:
            role: `model` or `embeddings`.

        Raises:
            CorruptFileError: If the file is missing or altered.
        """
        return self._load_table(role, Path(RUN_DIRECTORY, HISTORY_FILE), pl.read_csv, infer_schema_length=None)

    def load_graph(self) -> KnowledgeBase:
        """Load the graph on which the model was trained."""
        return KnowledgeBase.open(self.get_dependency_directory("model", "graph") / GRAPH_DIRECTORY)

    def get_dependency_directory(self, role: str, dependency_role: str) -> Path:
        """Return the directory of a dependency of one of the row's jobs.

        Args:
            role: A job that succeeded, such as `model`.
            dependency_role: The role of its dependency, such as `graph`.
        """
        job_directory = self.job_directories[role]
        with wrap_read_errors(job_directory, RERUN_HINT):
            return _get_job_directory(job_directory.parent, self.job_results[role]["needs"][dependency_role])

    def _load_table(self, role: str, relative_path: Path, read_table: Callable[..., Any], **options: Any) -> Any:
        """Verify and read an output file of the job `role`."""
        job_directory = self.job_directories[role]
        verify_job_files(job_directory, self.job_results[role], [relative_path.name])
        with wrap_read_errors(job_directory / relative_path, f"Delete {job_directory}, and run the study again"):
            return read_table(job_directory / relative_path, glob=False, **options)


def compute_item_means(results: Iterable[VariantResult], metric: str) -> pl.DataFrame:
    """Average each test item's score over the seeds.

    Args:
        results: The evaluated seeds of one variant.
        metric: A column of their item tables.

    Returns:
        The columns `item` and `value`, without the items that have no score.
    """
    items = pl.concat(result.load_items(metric) for result in results).drop_nulls()
    return items.group_by("item", maintain_order=True).agg(value=pl.col(metric).mean())


def _get_job_directory(jobs_directory: Path, job_name: str) -> Path:
    if not re.fullmatch(r"[\w-]+", job_name):  # a name from an untrusted file could point outside the study
        raise ValueError(f"{job_name!r} is not a valid job name")
    return jobs_directory / job_name
