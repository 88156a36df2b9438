"""The size of an autograd trainer's optimizer step. Memory estimates use it too, so it does not import torch."""

from typing import NamedTuple

from embeddings.settings import OptimizerSettings

_MAX_TRIPLES_PER_STEP = {"cpu": 1 << 11, "cuda": 1 << 15}
_MAX_FLOATS_PER_STEP = 1 << 27
_MIN_STEPS_PER_EPOCH = 16


class StepSize(NamedTuple):
    """The number of batches in a step, and the number of floats that they gather and score."""

    batch_count: int
    float_count: int


def compute_step_size(
    settings: OptimizerSettings, device_type: str, num_triples: int, row_widths: list[int]
) -> StepSize:
    """Choose the largest step within the limits on triples, memory and steps per epoch.

    Args:
        settings: The batch size and the number of negatives.
        device_type: cpu or cuda.
        num_triples: The number of training triples.
        row_widths: The number of floats in a row of each weight table, starting with the entities.
    """
    entity_width, *relation_widths = row_widths
    max_triples = min(_MAX_TRIPLES_PER_STEP[device_type], num_triples // _MIN_STEPS_PER_EPOCH)
    score_count = settings.batch_size * settings.negatives
    floats_per_batch = settings.max_batch_entities * entity_width + sum(relation_widths) + score_count
    batch_count = max(1, min(max_triples // settings.batch_size, _MAX_FLOATS_PER_STEP // floats_per_batch))
    return StepSize(batch_count, batch_count * floats_per_batch)
