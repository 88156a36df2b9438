"""Assignment of this machine's GPUs to jobs, one job per GPU."""

import os
from collections.abc import Collection

from kg_pipeline.ablation.jobs.job import Job


def find_free_gpu(job: Job, busy_indices: Collection[int | None]) -> int | None:
    """Select a GPU for a job that uses one.

    Args:
        job: With device `cuda` it accepts any visible GPU, and with `cuda:N` only GPU N.
        busy_indices: The GPUs of the running jobs.

    Returns:
        The index of a free GPU among those visible to this process, or None if the job must wait.
    """
    import torch  # validating the study's device has imported it already

    pinned_index = job.device.partition(":")[2]
    candidates = [int(pinned_index)] if pinned_index else range(torch.cuda.device_count())
    return next((index for index in candidates if index not in busy_indices), None)


def build_gpu_environment(job: Job, gpu_index: int | None) -> dict[str, str]:
    """Return the environment variables that make a worker's device `cuda` refer to the assigned GPU.

    Args:
        job: Its settings are not changed, since they are hashed into its name. A `cuda:N` job needs no variable.
        gpu_index: The result of `find_free_gpu`, or None for a CPU job.
    """
    if gpu_index is None or job.device != "cuda":
        return {}
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")  # indices or UUIDs
    device = visible_devices.split(",")[gpu_index].strip() if visible_devices else str(gpu_index)
    return {"CUDA_VISIBLE_DEVICES": device}
