"""Top-k selection."""

import numpy as np

from embeddings.utils.errors import validate_integer


def select_top_k(scores: np.ndarray, top_k: int, is_excluded: np.ndarray) -> np.ndarray:
    """Select the highest scores.

    Args:
        scores: Floats of shape (num_candidates,).
        top_k: The maximum number of results.
        is_excluded: A Boolean mask of the same shape, true for candidates that must not be selected.

    Returns:
        Indices in descending order of score, with ties in ascending order of index.

    Raises:
        InputError: If `top_k` is not a positive integer. The message calls it `top`, as the released methods do.
    """
    validate_integer("top", top_k, 1)
    indices = np.flatnonzero(~is_excluded)
    if top_k < len(indices):
        min_score = np.partition(scores[indices], -top_k)[-top_k]
        indices = indices[scores[indices] >= min_score]
    return indices[np.argsort(-scores[indices], kind="stable")[:top_k]]
