"""Vector operations on both NumPy arrays and torch tensors, so that a model's formula is written once for the two.

Each library gets its fastest form. NumPy scores one relation at a time, and torch a batch of relations.
"""

from typing import Any, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)


def remove_component(vectors: Array, unit_vectors: Array) -> Array:
    """Compute v - (v . u) u.

    Args:
        vectors: v, of shape (..., dim).
        unit_vectors: u, whose shape broadcasts against that of `vectors`.

    Returns:
        The part of each vector that is orthogonal to u, of shape (..., dim).
    """
    dot_products: Any
    if isinstance(vectors, np.ndarray):
        dot_products = np.einsum("...d,...d", vectors, unit_vectors)[..., None]
    else:
        dot_products = (vectors * unit_vectors).sum(dim=-1, keepdim=True)
    return vectors - dot_products * unit_vectors


def multiply_by_matrix(vectors: Array, matrices: Array) -> Array:
    """Compute v M.

    Args:
        vectors: v, of shape (..., dim).
        matrices: M, of shape (dim, dim) in NumPy. In torch it has shape (..., dim, dim), and broadcasts.

    Returns:
        The products, of shape (..., dim).
    """
    if isinstance(vectors, np.ndarray):
        return vectors @ matrices
    import torch

    products: Any = torch.einsum("...d,...de->...e", vectors, matrices)
    return products
