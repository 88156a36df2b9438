"""The local executor on a machine with three mock GPUs."""

import os
from concurrent.futures import Future
from contextlib import closing

import loky
import pytest
import torch

from kg_pipeline.ablation.execution import executors
from kg_pipeline.ablation.jobs.job import Job


class MockProcessPool:
    """A pool whose futures stay pending until the test completes them."""

    def __init__(self, worker_count, env, **options):
        self.visible_devices = env.get("CUDA_VISIBLE_DEVICES")

    def submit(self, function, job, study_directory):
        future = Future()
        future.process_pool = self
        future.job = job
        return future

    def shutdown(self, kill_workers=False):
        self.is_shut_down = True


@pytest.fixture
def executor(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(executors, "get_available_threads", lambda: 8)
    with closing(executors.LocalExecutor(None)) as local_executor:
        yield local_executor


@pytest.fixture
def submit_jobs(executor, monkeypatch, tmp_path):
    """Return a function that submits a job for each device, if there is capacity, and returns their futures."""
    monkeypatch.setattr(loky, "ProcessPoolExecutor", MockProcessPool)
    futures = []

    def submit_for_devices(*devices):
        first_index = len(futures)
        for device in devices:
            job = Job("qa", {"device": device, "seed": len(futures)})
            running_jobs = [future.job for future in futures if not future.done()]
            if executor.has_capacity(job, running_jobs):
                futures.append(executor.submit(job, tmp_path))
                assert futures[-1].job.settings["device"] == device
        return futures[first_index:]

    return submit_for_devices


def get_visible_devices(futures):
    return [future.process_pool.visible_devices for future in futures]


def test_cuda_jobs_get_separate_gpus_and_cpu_jobs_still_run(submit_jobs):
    assert get_visible_devices(submit_jobs("cuda", "cuda", "cuda", "cuda", "cpu")) == ["0", "1", "2", None]


def test_executor_uses_only_gpus_visible_to_parent(submit_jobs, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5, GPU-8f6e,2")
    assert get_visible_devices(submit_jobs("cuda", "cuda", "cuda", "cuda")) == ["5", "GPU-8f6e", "2"]


def test_pinned_jobs_run_concurrently_only_on_different_gpus(submit_jobs):
    futures = submit_jobs("cuda:1", "cuda:0", "cuda:0")
    assert [future.job.settings["device"] for future in futures] == ["cuda:1", "cuda:0"]


def test_pinned_gpu_is_kept_and_not_shared(submit_jobs):
    futures = submit_jobs("cuda:1", "cuda", "cuda", "cuda")
    assert get_visible_devices(futures) == [None, "0", "2"]
    assert submit_jobs("cuda:0", "cuda:1", "cuda:2") == []
    futures[2].set_result(None)
    assert [future.job.settings["device"] for future in submit_jobs("cuda:0", "cuda:2")] == ["cuda:2"]
    assert futures[2].process_pool.is_shut_down  # otherwise it would keep its memory on GPU 2


def test_freed_gpu_is_reused_with_its_worker(submit_jobs):
    futures = submit_jobs("cuda", "cuda", "cuda")
    futures[1].set_result(None)
    (next_future,) = submit_jobs("cuda", "cuda")
    assert next_future.process_pool is futures[1].process_pool


def test_worker_process_receives_its_gpu(executor, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,6,7")
    monkeypatch.setattr(executors, "run_job", lambda job, study_directory: os.getenv("CUDA_VISIBLE_DEVICES"))
    assert executor.submit(Job("qa", {"device": "cuda"}), tmp_path).result() == "5"
