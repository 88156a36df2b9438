"""Training in plain torch, for the models and devices that have no kernels.

It draws the same batches as the Numba kernels, several to a step.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from embeddings.backends.torch_backend.autograd_trainer import (
    PADDING_ID,
    AutogradTrainer,
    StepBatches,
    group_batches_into_steps,
)
from embeddings.backends.torch_backend.ranker import TorchRanker
from embeddings.kernels.hyperparameters import ADAGRAD_EPSILON
from embeddings.kernels.sampling import BucketBatches, fill_batches
from embeddings.sampling import BatchSampler
from embeddings.utils.devices import use_torch_threads
from embeddings.utils.progress import ProgressCallback


def precondition_with_adagrad(gradient: Tensor, accumulators: Tensor) -> None:
    """Turn a gradient into row-wise Adagrad's update direction, in place.

    Args:
        gradient: Contiguous rows of shape (num_rows, row_size).
        accumulators: Shape (num_rows,), or (num_rows, vectors_per_row) if a row is a matrix. The mean square of each
            vector of `gradient` is added to them.
    """
    vectors = gradient.view(*accumulators.shape, -1)
    accumulators += vectors.square().mean(-1)
    vectors /= accumulators.sqrt()[..., None] + ADAGRAD_EPSILON


class TorchTrainer(AutogradTrainer):
    """A `Trainer` whose batches are drawn on the host."""

    def train_epoch(self, epoch: int, learning_rate: float, on_progress: ProgressCallback) -> float:
        """See `Trainer.train_epoch`."""
        self._learning_rate = learning_rate
        ((bucket,),) = BatchSampler(self._train_index, self._settings).iter_rounds(epoch)
        loss = torch.zeros((), dtype=torch.float64, device=self._model.device)
        with use_torch_threads(self._settings.threads):
            for batch_indices, is_inverse in group_batches_into_steps(bucket.spans, self._batches_per_step):
                batches = self._draw_batches(bucket, batch_indices)
                loss += self._apply_gradients(batches, is_inverse)
                self._apply_constraints(batches)
                on_progress(bucket.count_triples(batch_indices))
        return loss.item() / len(self._train_index.triples)

    def build_ranker(self) -> TorchRanker:
        """See `Trainer.build_ranker`."""
        return TorchRanker(self._pykeen_model, self._settings.threads)

    def _draw_batches(self, bucket: BucketBatches, batch_indices: np.ndarray) -> StepBatches:
        settings = self._settings
        spans = bucket.spans[batch_indices]
        shape = (len(spans), int(np.diff(spans[:, 1:]).max()))
        sources = np.full(shape, PADDING_ID, np.int32)
        targets = np.full(shape, PADDING_ID, np.int32)
        is_known = np.zeros((*shape, settings.negatives), bool)
        negatives_shape = (len(spans), settings.negatives) if settings.shared_negatives else is_known.shape
        negatives = np.empty(negatives_shape, np.int32)
        flat_negatives = negatives.reshape(len(spans), -1)
        fill_batches(bucket, batch_indices, self._train_index.adjacency, sources, targets, flat_negatives, is_known)
        if not settings.shared_negatives:
            negatives[sources == PADDING_ID] = PADDING_ID
        arrays = (spans[:, 0], sources, targets, negatives, is_known)
        return StepBatches._make(torch.from_numpy(array).to(self._model.device) for array in arrays)

    def _update_rows(
        self, name: str, ids: Tensor, gradients: Sequence[Tensor], rate_multiplier: float, average: bool
    ) -> None:
        table = self._model.tables[name]
        ids, inverse_indices, counts = ids.long().unique(return_inverse=True, return_counts=True)
        gradient = table.new_zeros(len(ids), table.shape[1])
        parts = [part.flatten(0, -2) for part in gradients]
        part_sizes = [len(part) for part in parts]
        for indices, part in zip(inverse_indices.split(part_sizes), parts, strict=True):
            if gradient.is_cuda:  # index_put_ is deterministic only on CUDA, and index_add_ only on the CPU
                gradient.index_put_((indices,), part, accumulate=True)
            else:
                gradient.index_add_(0, indices, part)
        if average:
            gradient /= counts[:, None]
        if ids[0] == PADDING_ID:
            ids = ids[1:]
            gradient = gradient[1:]
        if self._settings.optimizer == "adagrad":
            accumulators = self._optimizer_state[name][ids]
            precondition_with_adagrad(gradient, accumulators)
            self._optimizer_state[name][ids] = accumulators
        table[ids] = table[ids].sub_(gradient, alpha=self._learning_rate * rate_multiplier)
