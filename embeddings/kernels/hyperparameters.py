"""The optimizer settings as the kernels read them."""

from typing import NamedTuple

ADAGRAD_EPSILON = 1e-10  # of every backend


class Hyperparameters(NamedTuple):
    """One epoch's settings. The floats are float32.

    Attributes:
        loss_id: A value of `losses.LOSS_IDS`.
        margin: The loss's margin.
        inverse_temperature: Multiplies the distances inside a softmax.
        num_negatives: The number of negatives for each triple.
        shared_negatives: Whether all triples of a batch have the same negatives.
        sampling_threshold: Negatives of lower weight are subsampled in the backward pass.
        use_adagrad: Whether the optimizer is row-wise Adagrad, and not SGD.
        learning_rate: The epoch's learning rate for the entities.
        translation_rate_multiplier: Its multiplier for the translations.
        projection_rate_multiplier: Its multiplier for the projections.
        use_constraints: Whether to apply the model's norm constraints.
    """

    loss_id: int
    margin: float
    inverse_temperature: float
    num_negatives: int
    shared_negatives: bool
    sampling_threshold: float
    use_adagrad: bool
    learning_rate: float
    translation_rate_multiplier: float
    projection_rate_multiplier: float
    use_constraints: bool
