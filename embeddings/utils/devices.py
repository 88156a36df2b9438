"""Selection of torch's device, precision and thread count."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from embeddings.utils.errors import InputError


def resolve_device(name: str) -> torch.device:
    """Parse a device name.

    Args:
        name: cpu, cuda or cuda:N.

    Raises:
        InputError: If `name` has another form, or this machine has no such GPU.
    """
    if name == "cpu":
        return torch.device(name)
    device_type, _, index = name.partition(":")
    index = index or "0"
    if device_type != "cuda" or not index.isdigit():
        raise InputError(f"Unknown device {name!r}. Choose cpu, cuda or cuda:N.")
    gpu_count = torch.cuda.device_count()
    if int(index) >= gpu_count:
        raise InputError(f"Device {name} is missing: torch {torch.__version__} finds {gpu_count} GPUs. Use cpu.")
    return torch.device(name)


def get_free_gpu_memory(name: str) -> int:
    """Return the bytes that torch can still allocate on the GPU `name`, including those that it has cached."""
    device = resolve_device(name)
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return free_bytes + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def select_device(device: torch.device) -> AbstractContextManager[object]:
    """Make `device` the current GPU: Triton and CUDA graphs launch there, whatever device their tensors are on."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


@contextmanager
def disable_tf32() -> Iterator[None]:
    """Use float32 in cuDNN. Its default, TF32, has a 10-bit mantissa, so its results differ from the CPU's."""
    operators: tuple[Any, ...] = (torch.backends.cudnn.conv, torch.backends.cudnn.rnn)  # type: ignore[attr-defined, unused-ignore]
    previous_precisions = [operator.fp32_precision for operator in operators]
    for operator in operators:
        operator.fp32_precision = "ieee"
    try:
        yield
    finally:
        for operator, precision in zip(operators, previous_precisions, strict=True):
            operator.fp32_precision = precision


@contextmanager
def use_torch_threads(thread_count: int) -> Iterator[None]:
    """Set torch's number of intra-op threads to `thread_count`, and restore it on exit."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
