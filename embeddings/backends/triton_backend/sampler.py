"""Shuffling triples and drawing filtered negatives on the device, in batches of a fixed shape."""

from collections.abc import Iterator

import numpy as np
import torch

from embeddings.backends.torch_backend.autograd_trainer import PADDING_ID, StepBatches, group_batches_into_steps
from embeddings.backends.triton_backend.index import DeviceIndex
from embeddings.relation_ids import count_directed_relations, to_directed_relation
from embeddings.sampling import compute_inverse_probabilities, split_into_batches
from embeddings.settings import OptimizerSettings
from embeddings.triple_index import TripleIndex


class DeviceSampler:
    """Visits every triple once an epoch, in one direction. A batch has one directed relation, as on the CPU.

    `iter_steps` writes to fixed buffers and `gather_batches` reads only those, so a CUDA graph can replay it.
    Before the first epoch, the buffers hold only padding.

    Args:
        train_index: The training triples.
        settings: The seed, the batch size and the negative sampling.
        batches_per_step: The number of batches in an optimizer step.
        device: The device of the buffers.
    """

    def __init__(
        self, train_index: TripleIndex, settings: OptimizerSettings, batches_per_step: int, device: torch.device
    ) -> None:
        self._train_index = train_index
        self._settings = settings
        self._index = DeviceIndex(train_index, device)
        self._generator = torch.Generator(device)
        self._inverse_probabilities = torch.from_numpy(compute_inverse_probabilities(train_index, settings)).to(device)

        # (source, target, start, stop) rows, whose last two columns are the range of known targets.
        heads, relations, tails = self._index.triples.unbind(1)
        tail_ranges = self._index.find_target_ranges(heads, to_directed_relation(relations))
        head_ranges = self._index.find_target_ranges(tails, to_directed_relation(relations, inverse=True))
        forward = torch.column_stack([heads, tails, tail_ranges])
        inverse = torch.column_stack([tails, heads, head_ranges])
        self._examples = torch.cat([forward, inverse])

        self._epoch_order = torch.zeros(len(heads), dtype=torch.int64, device=device)
        self._spans = torch.zeros(batches_per_step, 3, dtype=torch.int64, device=device)
        self._batch_offsets = torch.arange(settings.batch_size, device=device)
        negatives_shape = (
            [settings.negatives] if settings.shared_negatives else [settings.batch_size, settings.negatives]
        )
        self._negatives = torch.zeros(batches_per_step, *negatives_shape, dtype=torch.int32, device=device)

    def iter_steps(self, epoch: int) -> Iterator[tuple[bool, int]]:
        """Load each step of an epoch into the buffers.

        Args:
            epoch: The epoch's number. With the seed, it determines all random draws.

        Yields:
            Whether the step's relations are inverse, and its number of triples.
        """
        rng = np.random.default_rng([self._settings.seed, epoch])
        self._generator.manual_seed(int(rng.integers(2**63)))
        bounds = self._shuffle_triples()
        spans = split_into_batches(bounds[:-1], bounds[1:], self._settings.batch_size, rng)
        steps = group_batches_into_steps(spans, len(self._spans))

        step_spans = np.zeros((len(steps), *self._spans.shape), np.int64)
        for padded_spans, (batch_indices, _) in zip(step_spans, steps, strict=True):
            padded_spans[: len(batch_indices)] = spans.take(batch_indices, axis=0)
        triple_counts = (step_spans[..., 2] - step_spans[..., 1]).sum(axis=1)
        device_spans = torch.from_numpy(step_spans).to(self._spans.device)
        for step_index, (_, is_inverse) in enumerate(steps):
            self._spans.copy_(device_spans[step_index])
            self._negatives.random_(self._train_index.num_entities, generator=self._generator)
            yield is_inverse, int(triple_counts[step_index])

    def gather_batches(self) -> StepBatches:
        """Return the batches of the step that `iter_steps` loaded last."""
        directed_relations, starts, stops = self._spans.unbind(1)
        indices = starts[:, None] + self._batch_offsets
        is_padding = indices >= stops[:, None]
        examples = self._examples[self._epoch_order[indices.masked_fill(is_padding, 0)]]
        is_empty_batch = is_padding[:, 0]
        is_unused_negative = is_padding[:, :1] if self._settings.shared_negatives else is_padding[..., None]
        return StepBatches(
            directed_relations=directed_relations.masked_fill(is_empty_batch, PADDING_ID),
            sources=examples[..., 0].masked_fill(is_padding, PADDING_ID),
            targets=examples[..., 1].masked_fill(is_padding, PADDING_ID),
            negatives=self._negatives.masked_fill(is_unused_negative, PADDING_ID),
            is_known=self._index.find_known_negatives(examples[..., 2:], self._negatives),
        )

    def _shuffle_triples(self) -> np.ndarray:
        """Draw each triple's direction and group the epoch by directed relation. Return the groups' bounds."""
        triple_count = len(self._epoch_order)
        device = self._epoch_order.device
        permutation = torch.randperm(triple_count, device=device, generator=self._generator)
        relations = self._index.triples[:, 1][permutation]
        draws = torch.rand(triple_count, device=device, generator=self._generator)
        is_inverse = draws < self._inverse_probabilities[relations]
        directed_relations, order = to_directed_relation(relations, is_inverse).sort(stable=True)
        self._epoch_order.copy_((permutation + triple_count * is_inverse)[order])
        group_count = count_directed_relations(self._train_index.num_relations)
        group_ids = torch.arange(group_count + 1, dtype=torch.int32, device=device)
        return torch.searchsorted(directed_relations, group_ids).cpu().numpy()
