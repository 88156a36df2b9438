"""Reproducible use of torch's global random number generators."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def fork_seeded_rng(rng: np.random.Generator) -> Iterator[None]:
    """Seed torch's generators for the block, and restore the caller's state after it.

    Args:
        rng: The generator from which the seed is drawn.
    """
    seed = int(rng.integers(2**63))
    gpu_count = torch.cuda.device_count() if torch.cuda.is_initialized() else 0  # a CPU run must not initialize CUDA
    with torch.random.fork_rng(range(gpu_count)):
        torch.default_generator.manual_seed(seed)
        for gpu_index in range(gpu_count):
            torch.cuda.default_generators[gpu_index].manual_seed(seed)
        yield
