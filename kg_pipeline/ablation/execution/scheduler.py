"""The scheduler, which submits each job once its dependencies are done and the executor has capacity."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from embeddings.utils.progress import create_progress_bar
from kg_pipeline.ablation.execution.executors import Executor, JobFuture
from kg_pipeline.ablation.jobs.job import Job
from kg_pipeline.runs.run_directory import RunDirectory

logger = logging.getLogger(__name__)

_MAX_STATUSES = 2  # beside the progress bar
_REFRESH_SECONDS = 1


def run_jobs(jobs: Sequence[Job], study_directory: Path, executor: Executor) -> dict[str, str]:
    """Run jobs until each has succeeded or failed, and show their progress.

    Args:
        jobs: The jobs to run, in topological order. Their other dependencies must be done.
        study_directory: The absolute path of the study's output directory.
        executor: Runs the jobs.

    Returns:
        The error message of each failed job, by name. A job whose dependency failed has that dependency's message.
    """
    pending_jobs = list(jobs)
    running_jobs: dict[JobFuture, Job] = {}
    unfinished_names = {job.name for job in jobs}
    failures = {}
    peak_bytes_by_stage: defaultdict[str, float] = defaultdict(float)
    warned_stages = set()

    def finish_job(job: Job, error: str | None) -> None:
        unfinished_names.remove(job.name)
        if error:
            failures[job.name] = error
        progress_bar.update()

    def submit_ready_jobs() -> None:
        """Submit the jobs whose dependencies succeeded, and fail those with a failed dependency."""
        for job in list(pending_jobs):
            dependency_names = [dependency.name for dependency in job.dependencies.values()]
            if not unfinished_names.isdisjoint(dependency_names):
                continue
            errors = [failures[name] for name in dependency_names if name in failures]
            sized_job = replace(job, memory_bytes=max(job.memory_bytes, peak_bytes_by_stage[job.stage]))
            if errors:
                finish_job(job, errors[0])
            elif executor.has_capacity(sized_job, running_jobs.values()):
                running_jobs[executor.submit(sized_job, study_directory)] = sized_job
            else:
                return  # keep the order, or small jobs could starve a large one
            pending_jobs.remove(job)

    def collect_job(future: JobFuture) -> None:
        """Record a finished job's peak memory, and log its error or warnings."""
        job = running_jobs.pop(future)
        error = _get_error_message(future)
        finish_job(job, error)
        if error:
            logger.warning(f"Failed: {job.stage} of {job.description}. {error}")
            return
        result = job.load_result(study_directory)
        peak_bytes_by_stage[job.stage] = max(peak_bytes_by_stage[job.stage], result["peak_memory"])
        if result["warnings"] and job.stage not in warned_stages:  # a stage's jobs mostly have the same warnings
            warned_stages.add(job.stage)
            logger.warning(f"{job.stage} of {job.description}: {' '.join(result['warnings'])}")

    with create_progress_bar("Running", len(jobs), "job") as progress_bar:
        while unfinished_names:
            submit_ready_jobs()
            statuses = [_format_status(job, study_directory) for job in islice(running_jobs.values(), _MAX_STATUSES)]
            progress_bar.set_postfix_str("; ".join(statuses), refresh=False)
            progress_bar.update(0)
            for future in wait(running_jobs, timeout=_REFRESH_SECONDS, return_when=FIRST_COMPLETED).done:
                collect_job(future)
    return failures


def _format_status(job: Job, study_directory: Path) -> str:
    """Return the progress bar's description of a running job."""
    status = f"{job.stage} {job.description}"
    with suppress(FileNotFoundError):  # the worker may be deleting its checkpoints
        checkpoint = RunDirectory(job.get_run_directory(study_directory)).find_last_checkpoint()
        if checkpoint:
            status += f", epoch {checkpoint.name}"
    return status


def _get_error_message(future: JobFuture) -> str | None:
    """Return why a finished job failed, or None if it succeeded."""
    error = future.exception()
    if error:
        return (
            f"The worker process returned no result ({type(error).__name__}). If memory ran out, lower --workers. "
            "For a custom task, check that workers can import its module."
        )
    return future.result()
