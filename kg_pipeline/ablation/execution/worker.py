"""Execution of one job in a worker process, on this machine or on a cluster."""

import logging
import os
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path

import psutil

from embeddings.utils.errors import InputError
from kg_pipeline.ablation.jobs.job import LOG_FILE, Job
from kg_pipeline.io.errors import CorruptFileError, format_os_error, wrap_disk_full_errors
from kg_pipeline.io.file_names import JOBS_DIRECTORY

_POLL_SECONDS = 0.1
_THREAD_LIMIT_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
)


def build_thread_environment(thread_count: int) -> dict[str, str]:
    """Return the environment variables that limit a worker's thread pools, which libraries size once, on import.

    Args:
        thread_count: The size of each pool.
    """
    return dict.fromkeys(_THREAD_LIMIT_VARIABLES, str(thread_count))


def run_job(job: Job, study_directory: Path) -> str | None:
    """Execute a job, and store its result with its duration, peak memory and warnings.

    Args:
        job: A job whose dependencies are done.
        study_directory: The absolute path of the study's output directory.

    Returns:
        None if the job succeeded, and otherwise an error message.
    """
    if not (study_directory / JOBS_DIRECTORY).is_dir():
        return f"A worker cannot access {study_directory}. Choose an --out on a file system that every node shares."
    job_directory = job.get_directory(study_directory)
    try:
        with wrap_disk_full_errors(job_directory), _redirect_errors(job_directory / LOG_FILE):
            job.delete_result(study_directory)
            with _collect_warnings() as warnings, _measure_costs() as costs:
                result = job.execute(study_directory)
            job.save_result(study_directory, {**result, **costs, "warnings": warnings})
    except CorruptFileError as error:
        return f"{error} To restart this job, delete {JOBS_DIRECTORY}/{job.name}."
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"{format_os_error(error)} Then run the same study again."
    except Exception as error:
        return f"{error!r}. See {JOBS_DIRECTORY}/{job.name}/{LOG_FILE}."
    return None


def exit_with_parent(parent_pid: int) -> None:
    """Make this worker ignore Ctrl-C and exit when the driver does. An orphan would keep its run directory locked.

    Args:
        parent_pid: The driver's process id.
    """

    def wait_for_parent() -> None:
        with suppress(psutil.NoSuchProcess):  # os.getppid() keeps returning a dead parent's id on Windows
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait_for_parent, daemon=True).start()


@contextmanager
def _redirect_errors(log_path: Path) -> Iterator[None]:
    """Write the block's stderr, and the traceback of its exception, to a file."""
    log_path.parent.mkdir(exist_ok=True)
    with log_path.open("w", encoding="utf-8") as log_file, redirect_stderr(log_file):
        try:
            yield
        except Exception:
            traceback.print_exc()
            raise


@contextmanager
def _collect_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the warnings that this package logs in the block."""
    messages: list[str] = []

    class MessageCollector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    package_logger = logging.getLogger("kg_pipeline")
    handler = MessageCollector(logging.WARNING)
    package_logger.addHandler(handler)
    try:
        yield messages
    finally:
        package_logger.removeHandler(handler)


@contextmanager
def _measure_costs() -> Iterator[dict[str, float]]:
    """Yield a dictionary that receives the block's duration in `seconds` and its `peak_memory` in bytes.

    The RSS is sampled, since the operating system's peak would include the worker's earlier jobs.
    """
    process = psutil.Process()
    costs = {"peak_memory": process.memory_info().rss}
    stop_event = threading.Event()

    def sample_memory() -> None:
        while not stop_event.wait(_POLL_SECONDS):
            costs["peak_memory"] = max(costs["peak_memory"], process.memory_info().rss)

    threading.Thread(target=sample_memory, daemon=True).start()
    start_time = time.perf_counter()
    try:
        yield costs
    finally:
        stop_event.set()
    costs["seconds"] = time.perf_counter() - start_time
