"""The executors that run jobs: in local worker processes, or on a Ray cluster."""

import os
import shlex
import sys
import time
from collections.abc import Collection
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import loky

from embeddings.utils.errors import InputError
from embeddings.utils.resources import get_available_memory, get_available_threads
from kg_pipeline.ablation.execution.gpus import build_gpu_environment, find_free_gpu
from kg_pipeline.ablation.execution.worker import build_thread_environment, exit_with_parent, run_job
from kg_pipeline.ablation.jobs.job import Job

_USABLE_MEMORY_FRACTION = 0.9  # of the available memory
_DISABLE_LEAK_CHECK = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}  # loky would mistake importing torch for a leak
# A worker is reused only within this time of its last job's start. After a longer job, process start-up is
# negligible, and a new process keeps that job's memory out of the next job's peak RSS.
_WORKER_REUSE_SECONDS = 30

JobFuture = Future[str | None]


class Executor(Protocol):
    """Runs jobs asynchronously."""

    def has_capacity(self, job: Job, running_jobs: Collection[Job]) -> bool:
        """Return whether a job can be submitted now.

        Args:
            job: The next job.
            running_jobs: The submitted jobs that have not finished.
        """

    def submit(self, job: Job, study_directory: Path) -> JobFuture:
        """Start a job.

        Args:
            job: A job whose dependencies are done.
            study_directory: The absolute path of the study's output directory.

        Returns:
            The future result of `run_job`. It holds an exception if the worker process failed.
        """

    def close(self) -> None:
        """Terminate the running jobs, and release the workers."""


class _WorkerConfig(NamedTuple):
    """The properties that a worker process cannot change after it has started."""

    environment: dict[str, str]
    is_embedding_stage: bool
    gpu_index: int | None


class _Worker(NamedTuple):
    process_pool: Any
    config: _WorkerConfig
    future: JobFuture
    job_start_time: float

    def is_reusable(self, config: _WorkerConfig) -> bool:
        """Return whether the worker may run a job that requires `config`."""
        return self.config == config and time.monotonic() < self.job_start_time + _WORKER_REUSE_SECONDS


class LocalExecutor:
    """Runs jobs in processes on this machine. Each worker is a separate pool, so a killed one fails only its job.

    Attributes:
        core_count: The limit on the total threads of the running jobs.
        memory_bytes: The limit on their total estimated memory.
    """

    def __init__(self, max_workers: int | None) -> None:
        """Measure the machine's resources.

        Args:
            max_workers: The maximum number of concurrent jobs. By default the number of cores.
        """
        self.core_count = get_available_threads()
        self.memory_bytes = _USABLE_MEMORY_FRACTION * get_available_memory()
        self._max_workers = max_workers or self.core_count
        self._workers: list[_Worker] = []

    def has_capacity(self, job: Job, running_jobs: Collection[Job]) -> bool:
        """Implement `Executor.has_capacity`. A job that exceeds the limits by itself runs alone."""
        if not running_jobs:
            return True
        concurrent_jobs = [job, *running_jobs]
        return (
            len(concurrent_jobs) <= self._max_workers
            and sum(concurrent.thread_count for concurrent in concurrent_jobs) <= self.core_count
            and sum(concurrent.memory_bytes for concurrent in concurrent_jobs) <= self.memory_bytes
            and (not job.uses_gpu or self._find_free_gpu(job) is not None)
        )

    def submit(self, job: Job, study_directory: Path) -> JobFuture:
        """Implement `Executor.submit`, with an idle worker if one is reusable."""
        idle_workers = [worker for worker in self._workers if worker.future.done()]
        gpu_index = self._find_free_gpu(job) if job.uses_gpu else None
        environment = (
            build_thread_environment(job.thread_count) | build_gpu_environment(job, gpu_index) | _DISABLE_LEAK_CHECK
        )
        config = _WorkerConfig(environment, job.is_embedding_stage, gpu_index)
        # A new worker starts only after the idle ones have exited and released their GPU memory.
        for worker in sorted(idle_workers, key=lambda worker: not worker.is_reusable(config)):
            self._workers.remove(worker)
            if worker.is_reusable(config):
                with suppress(loky.BrokenProcessPool):  # it was killed while idle, perhaps for its memory
                    return self._start_job(worker.process_pool, config, job, study_directory)
            worker.process_pool.shutdown()
        process_pool = loky.ProcessPoolExecutor(
            1, env=environment, initializer=exit_with_parent, initargs=[os.getpid()]
        )
        return self._start_job(process_pool, config, job, study_directory)

    def close(self) -> None:
        """Implement `Executor.close`."""
        for worker in self._workers:
            worker.process_pool.shutdown(kill_workers=not worker.future.done())

    def _find_free_gpu(self, job: Job) -> int | None:
        return find_free_gpu(job, {worker.config.gpu_index for worker in self._workers if not worker.future.done()})

    def _start_job(self, process_pool: Any, config: _WorkerConfig, job: Job, study_directory: Path) -> JobFuture:
        future = process_pool.submit(run_job, job, study_directory)
        self._workers.append(_Worker(process_pool, config, future, time.monotonic()))
        return future


class RayExecutor:
    """Runs each job in a new process on a Ray cluster, which schedules it by its cores, memory and GPU."""

    def __init__(self, address: str, max_workers: int | None) -> None:
        """Connect to the cluster, unless this process is connected already.

        Args:
            address: `HOST:PORT`, `auto` for this machine's cluster, or `local` to start one.
            max_workers: The maximum number of concurrent jobs. By default Ray decides.

        Raises:
            InputError: If Ray is not installed, or the cluster cannot be reached.
        """
        self._runtime_environment: dict[str, Any] = {}
        if address == "local":
            # By default Ray would listen on the network, and send usage statistics.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            if os.name == "posix":
                # Ray passes the path to bash unquoted, and would retry forever if it contained a space.
                self._runtime_environment["py_executable"] = shlex.quote(sys.executable)
        try:
            import ray
        except ImportError:
            raise InputError("Ray is not installed. Install the extra: pip install 'kg-pipeline[ray]'.") from None
        self._ray = ray
        self._max_workers = max_workers
        self._object_refs: list[Any] = []
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            try:
                ray.init(address, include_dashboard=False, log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"Ray cannot be reached at {address} ({error}). Check the address.") from error

    def has_capacity(self, job: Job, running_jobs: Collection[Job]) -> bool:
        """Implement `Executor.has_capacity`."""
        return self._max_workers is None or len(running_jobs) < self._max_workers

    def submit(self, job: Job, study_directory: Path) -> JobFuture:
        """Implement `Executor.submit`. The request is capped at the largest node, or Ray would wait forever."""
        node_resources = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        largest_node = max(node_resources, key=lambda node: (job.uses_gpu and "GPU" in node, node.get("CPU", 0)))
        if job.uses_gpu and "GPU" not in largest_node:
            raise InputError(f'device = "{job.device}", but the Ray cluster has no GPU. Add a GPU node, or use "cpu".')
        remote_function = self._ray.remote(
            num_cpus=min(job.thread_count, largest_node.get("CPU", 1)),
            num_gpus=int(job.uses_gpu),
            memory=int(min(job.memory_bytes, largest_node.get("memory", 0))) or None,
            runtime_env=self._runtime_environment | {"env_vars": build_thread_environment(job.thread_count)},
            max_calls=1,
            max_retries=0,  # otherwise a job that runs out of memory would never be reported as failed
        )(run_job)
        object_ref = remote_function.remote(job, study_directory)
        self._object_refs.append(object_ref)
        return object_ref.future()

    def close(self) -> None:
        """Implement `Executor.close`."""
        for object_ref in self._object_refs:
            self._ray.cancel(object_ref, force=True)
        if self._owns_connection:
            self._ray.shutdown()
