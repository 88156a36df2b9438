"""Saving and loading the weights of torch modules."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from kg_pipeline.io.arrays import load_arrays, save_arrays
from kg_pipeline.io.errors import wrap_read_errors


def save_weights(model: nn.Module, path: Path) -> None:
    """Write a module's state dict as a safetensors file.

    Args:
        model: The module, on any device.
        path: The destination.
    """
    save_arrays(path, convert_to_arrays(model.state_dict()))


def load_weights(model: nn.Module, path: Path) -> None:
    """Load a safetensors file into a module, and put the module into evaluation mode.

    Args:
        model: The module to modify.
        path: A file that `save_weights` or a checkpoint wrote.

    Raises:
        CorruptFileError: If the file is unreadable, its names or shapes differ from the module's, or it holds NaN.
    """
    with wrap_read_errors(path):
        tensors = {name: torch.from_numpy(array) for name, array in load_arrays(path).items()}
        if _get_stored_shapes(tensors) != _get_stored_shapes(model.state_dict()):
            raise ValueError("it does not match its run's settings and vocabulary")
        if any(tensor.isnan().any() for tensor in tensors.values()):
            raise ValueError("some weights are NaN")
        model.load_state_dict(tensors)
    model.eval()


def convert_to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    """Convert tensors to NumPy arrays.

    Args:
        tensors: Tensors by name, on any device.

    Returns:
        Arrays by the same names. Those of CPU tensors share their memory.
    """
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def _get_stored_shapes(tensors: Mapping[str, Tensor]) -> dict[str, tuple[int, ...]]:
    """Return each tensor's shape as it is stored, where a scalar has shape (1,)."""
    return {name: tuple(tensor.shape) or (1,) for name, tensor in tensors.items()}
