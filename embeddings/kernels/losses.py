"""The loss of one triple against its negatives, and its derivatives, as functions of distances.

The *positive gradient* is dL/d(the triple's distance). A *negative weight* is -dL/d(a negative's distance).
"""

import math

import numpy as np

from embeddings.kernels.jit import f32, jit_inline
from embeddings.kernels.simd import (
    LANES,
    load_vector,
    maximum,
    minimum,
    multiply_add,
    multiply_by_sign,
    reduce_min,
    reduce_sum,
    store_block,
    zero_vector,
)

MARGIN, SELF_ADVERSARIAL, SOFTMAX = range(3)
LOSS_IDS = {"margin": MARGIN, "self-adversarial": SELF_ADVERSARIAL, "softmax": SOFTMAX}

MASKED_DISTANCE = f32(1e30)  # of padding, and of a negative that forms a training triple

_MAX_EXPONENT = 30
_NUM_SQUARINGS = 6
_EXPONENT_SCALE = 2.0**-_NUM_SQUARINGS
_MIN_LOGIT = f32(-15)  # below it, softplus / sigmoid is 1 in float32


@jit_inline
def _exp_vector(exponents: float) -> float:
    """Return exp of each lane, clipped to +-30, as a Taylor series to the 64th power. LLVM's exp is not vectorized."""
    reduced = minimum(_MAX_EXPONENT, maximum(-_MAX_EXPONENT, exponents)) * _EXPONENT_SCALE
    result = zero_vector() + 1 / 720
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        result = multiply_add(result, reduced, coefficient)
    for _ in range(_NUM_SQUARINGS):
        result = result * result
    return result


@jit_inline
def _softplus(logit: float) -> float:
    return max(logit, f32(0)) + math.log1p(math.exp(-abs(logit)))


@jit_inline
def compute_loss_per_weight(logit: float) -> float:
    """Compute a negative's self-adversarial loss over its weight, so that only sampled negatives need a logarithm.

    Args:
        logit: The margin minus the negative's distance.

    Returns:
        softplus(logit) / sigmoid(logit).
    """
    logit = max(logit, _MIN_LOGIT)
    return _softplus(logit) * (f32(1) + math.exp(-logit))


@jit_inline
def compute_loss_and_gradients(
    loss_id: int,
    margin: float,
    inverse_temperature: float,
    positive_distance: float,
    distances: np.ndarray,
    row: int,
    num_negatives: int,
    weights: np.ndarray,
) -> tuple[float, float]:
    """Compute one triple's loss and its derivatives.

    Args:
        loss_id: A value of `LOSS_IDS`.
        margin: The loss's margin.
        inverse_temperature: Multiplies the distances inside a softmax.
        positive_distance: The triple's distance.
        distances: The negatives' distances, of shape (batch_size, padded num_negatives).
        row: The triple's row in `distances`.
        num_negatives: The number of negatives, including masked ones.
        weights: Receives the negative weights. Shape (1, padded num_negatives).

    Returns:
        The loss and the positive gradient. The self-adversarial loss lacks its negatives' term: see
        `compute_loss_per_weight`.
    """
    columns = range(0, distances.shape[1], LANES)
    if loss_id == MARGIN:
        violation_sums = zero_vector()
        weight_sums = zero_vector()
        for column in columns:
            violations = maximum(0, (margin + positive_distance) - load_vector(distances, row, column))
            hinge_weights = multiply_by_sign(1 / num_negatives, violations)
            store_block(weights, 0, column, hinge_weights)
            violation_sums += violations
            weight_sums += hinge_weights
        return reduce_sum(violation_sums) / f32(num_negatives), reduce_sum(weight_sums)

    # Both other losses have a softmax. Subtracting the smallest distance keeps its exponentials in range.
    min_distances = zero_vector() + MASKED_DISTANCE
    for column in columns:
        min_distances = minimum(min_distances, load_vector(distances, row, column))
    min_distance = reduce_min(min_distances)
    if loss_id == SOFTMAX:
        min_distance = min(min_distance, positive_distance)
    exp_sums = zero_vector()
    for column in columns:
        exponentials = _exp_vector((min_distance - load_vector(distances, row, column)) * inverse_temperature)
        store_block(weights, 0, column, exponentials)
        exp_sums += exponentials
    negative_sum = reduce_sum(exp_sums)

    if loss_id == SOFTMAX:
        normalizer = negative_sum + math.exp((min_distance - positive_distance) * inverse_temperature)
        for column in columns:
            store_block(weights, 0, column, load_vector(weights, 0, column) * (inverse_temperature / normalizer))
        loss = math.log(normalizer) + (positive_distance - min_distance) * inverse_temperature
        return loss, inverse_temperature * negative_sum / normalizer

    scale = f32(1) / negative_sum
    for column in columns:
        probabilities = load_vector(weights, 0, column) * scale
        inverse_sigmoids = _exp_vector(load_vector(distances, row, column) - margin) + 1
        store_block(weights, 0, column, probabilities / inverse_sigmoids)
    return _softplus(positive_distance - margin), f32(1) / (f32(1) + math.exp(margin - positive_distance))
