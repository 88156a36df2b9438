"""The nodes of a study's job graph. The stored files call a job a cell.

A job's directory is named by a hash of everything that determines its result, so a rerun finds the completed jobs.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from kg_pipeline.io.checksums import compute_sha256
from kg_pipeline.io.errors import CorruptFileError, wrap_read_errors
from kg_pipeline.io.file_names import JOB_RESULT_FILE, JOBS_DIRECTORY
from kg_pipeline.io.filesystem import fsync_path
from kg_pipeline.io.json_files import save_json
from kg_pipeline.io.migrations import migrate_job_result, migrate_study_checksum

RUN_DIRECTORY = "run"
LOG_FILE = "log.txt"
ITEMS_FILE = "items.parquet"
RERUN_HINT = "Run the same study again"
BYTES_PER_GB = 1e9

_DIGEST_LENGTH = 16

JobResult = dict[str, Any]
JobFunction = Callable[["Job", Path], JobResult]


@dataclass(frozen=True, eq=False)
class Job:
    """One unit of work, such as a training run, an evaluation or a hyperparameter search.

    Only `stage`, `settings` and `dependencies` are hashed into `name`.

    Attributes:
        stage: The kind of work, and the prefix of `name`: letters, digits, hyphens and underscores.
        settings: The JSON-serializable parameters of the work.
        dependencies: The jobs whose outputs this one reads, by role, such as `graph` or `model`.
        function: Does the work, given the job and the study directory, and returns a JSON-serializable result. It is
            pickled with the job, so the worker imports its module. None for an input, which the driver writes.
        description: The job's label in progress output and dry runs.
        memory_bytes: An estimate of the worker's peak memory.
        is_embedding_stage: Whether the job only trains or evaluates embeddings. Such jobs are scheduled first, in
            workers that run no other job, since an imported torch would count toward their peak memory.
    """

    stage: str
    settings: Mapping[str, Any]
    dependencies: Mapping[str, "Job"] = field(default_factory=dict)
    function: JobFunction | None = None
    description: str = ""
    memory_bytes: float = 0
    is_embedding_stage: bool = False

    @cached_property
    def name(self) -> str:
        """The name of the job's directory."""
        normalized_settings = json.loads(json.dumps(self.settings), parse_int=float)  # 1 and 1.0 must hash alike
        return f"{self.stage}-{_compute_digest([normalized_settings, self._dependency_names])}"

    @property
    def thread_count(self) -> int:
        """The number of CPU threads that the job uses."""
        return self.settings.get("threads", 1)

    @property
    def device(self) -> str:
        """The job's device: `cpu`, `cuda` or `cuda:N`."""
        return self.settings.get("device", "cpu")

    @property
    def uses_gpu(self) -> bool:
        """Whether the job needs a GPU."""
        return self.device != "cpu"

    def with_seed(self, seed: int, **extra_dependencies: "Job") -> Self:
        """Return a copy with `seed` in its settings and description.

        Args:
            seed: One of the study's seeds.
            extra_dependencies: Dependencies to add, by role.
        """
        return replace(
            self,
            settings={**self.settings, "seed": seed},
            dependencies={**self.dependencies, **extra_dependencies},
            description=f"{self.description}, seed {seed}",
        )

    def get_directory(self, study_directory: Path) -> Path:
        """Return the job's directory.

        Args:
            study_directory: The study's output directory.
        """
        return study_directory / JOBS_DIRECTORY / self.name

    def get_run_directory(self, study_directory: Path) -> Path:
        """Return the directory of the model that the job trains or copies.

        Args:
            study_directory: The study's output directory.
        """
        return self.get_directory(study_directory) / RUN_DIRECTORY

    def execute(self, study_directory: Path) -> JobResult:
        """Call the job's function in this process, and return its result without storing it.

        Args:
            study_directory: The study's output directory, in which the job's dependencies are done.
        """
        if self.function is None:
            raise TypeError(f"Job {self.name} has no function to execute.")
        return self.function(self, study_directory)

    def is_done(self, study_directory: Path) -> bool:
        """Return whether the job has a valid result. A job with a corrupt result runs again from its other files.

        Args:
            study_directory: The study's output directory.
        """
        try:
            return bool(self.load_result(study_directory))
        except CorruptFileError:
            return False

    def load_result(self, study_directory: Path) -> JobResult:
        """Return the job's stored result, as `load_job_result` does.

        Args:
            study_directory: The study's output directory.
        """
        return load_job_result(self.get_directory(study_directory))

    def save_result(self, study_directory: Path, result: Mapping[str, Any]) -> None:
        """Mark the job as done by storing its result with the checksums of its output files.

        Args:
            study_directory: The study's output directory.
            result: The JSON-serializable entries to store.
        """
        directory = self.get_directory(study_directory)
        checksums = {}
        for path in sorted(directory.rglob("[!.]*")):
            if path.is_file() and path not in (directory / LOG_FILE, directory / JOB_RESULT_FILE):
                fsync_path(path)  # otherwise a power failure could keep the result and lose the file
                checksums[path.relative_to(directory).as_posix()] = compute_sha256(path)
        content = {
            "stage": self.stage,
            "about": self.description,
            "settings": self.settings,
            "needs": self._dependency_names,
            **result,
            "files": checksums,
        }
        save_json(directory / JOB_RESULT_FILE, add_checksum(content))

    def delete_result(self, study_directory: Path) -> None:
        """Delete a corrupt result before the job runs again. While it exists, the job's files cannot be replaced.

        Args:
            study_directory: The study's output directory.
        """
        (self.get_directory(study_directory) / JOB_RESULT_FILE).unlink(missing_ok=True)

    def verify_files(self, study_directory: Path, file_names: Collection[str] = ()) -> None:
        """Verify the output files of the completed job, as `verify_job_files` does.

        Args:
            study_directory: The study's output directory.
            file_names: The base names of the files to verify. By default all files.
        """
        verify_job_files(self.get_directory(study_directory), self.load_result(study_directory), file_names)

    @property
    def _dependency_names(self) -> dict[str, str]:
        return {role: job.name for role, job in self.dependencies.items()}


def load_job_result(job_directory: Path) -> JobResult:
    """Load and verify a job's result.

    Args:
        job_directory: The directory of a completed job.

    Returns:
        The entries that `Job.save_result` stored.

    Raises:
        CorruptFileError: If the result is missing, unreadable or altered.
    """
    path = job_directory / JOB_RESULT_FILE
    with wrap_read_errors(path, RERUN_HINT):
        return migrate_job_result(verify_and_remove_checksum(json.loads(path.read_bytes())))


def verify_job_files(job_directory: Path, result: Mapping[str, Any], file_names: Collection[str] = ()) -> None:
    """Compare a job's output files with the checksums in its result.

    Args:
        job_directory: The directory of a completed job.
        result: The job's stored result.
        file_names: The base names of the files to verify. By default all files.

    Raises:
        CorruptFileError: If a file is missing or altered.
    """
    for relative_path, expected_checksum in result["files"].items():
        path = job_directory / relative_path
        if file_names and path.name not in file_names:
            continue
        with wrap_read_errors(path, f"Restore it, or delete {job_directory}, and run the study again"):
            if not path.is_file() or compute_sha256(path) != expected_checksum:
                raise ValueError("it has changed since its job finished")


def add_checksum(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return `content` as it will be read back from JSON, with a `checksum` of its other entries.

    Args:
        content: A job's result or a study's manifest.
    """
    stored_content = json.loads(json.dumps(content))
    return stored_content | {"checksum": _compute_digest(stored_content)}


def verify_and_remove_checksum(stored_content: Mapping[str, Any]) -> dict[str, Any]:
    """Return `stored_content` without its `checksum`.

    Args:
        stored_content: The output of `add_checksum`, read from JSON.

    Raises:
        ValueError: If the checksum does not match the other entries.
    """
    content = migrate_study_checksum(stored_content)
    expected_checksum = content.pop("checksum")
    if expected_checksum is not None and expected_checksum != _compute_digest(content):
        raise ValueError("it has changed since it was written")
    return content


def sort_topologically(jobs: Iterable[Job]) -> list[Job]:
    """Return `jobs` and their transitive dependencies without duplicates, each job after its dependencies.

    Args:
        jobs: The jobs whose results are required.
    """
    jobs_by_name: dict[str, Job] = {}

    def visit_job(job: Job) -> None:
        if job.name not in jobs_by_name:
            for dependency in job.dependencies.values():
                visit_job(dependency)
            jobs_by_name[job.name] = job

    for job in jobs:
        visit_job(job)
    return list(jobs_by_name.values())


def _compute_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:_DIGEST_LENGTH]
