"""The row-sparse autograd step that the torch and Triton trainers share: losses, penalties and constraints."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pykeen.models import ERModel
from torch import Tensor
from torch.nn.functional import softplus

from embeddings.backends.torch_backend.step_size import compute_step_size
from embeddings.backends.torch_backend.tables import (
    DistanceFunction,
    TorchTables,
    compute_distances,
    flatten_complex,
    unflatten_rows,
)
from embeddings.constraints import Constraints
from embeddings.models import InteractionModel
from embeddings.relation_ids import get_direction
from embeddings.settings import OptimizerSettings
from embeddings.triple_index import TripleIndex
from embeddings.weights import NamedArrays

PADDING_ID = -1

_MASKED_SCORE = -1e30


class StepBatches(NamedTuple):
    """The batches of one optimizer step, padded with `PADDING_ID` to a common size.

    Attributes:
        directed_relations: Each batch's directed relation, of shape (batches,).
        sources: Entity ids of shape (batches, triples).
        targets: Entity ids of the same shape.
        negatives: Entity ids of shape (batches, k) if a batch shares them, or else (batches, triples, k).
        is_known: Whether a negative forms a training triple, of shape (batches, triples, k).
    """

    directed_relations: Tensor
    sources: Tensor
    targets: Tensor
    negatives: Tensor
    is_known: Tensor

    def concatenate_entity_ids(self) -> Tensor:
        """Return all sources, then all targets, then all negatives."""
        return torch.cat([self.sources.flatten(), self.targets.flatten(), self.negatives.flatten()])


def compute_triple_losses(
    settings: OptimizerSettings, positive_scores: Tensor, negative_scores: Tensor, is_known: Tensor
) -> Tensor:
    """Compute the loss of each triple.

    Args:
        settings: The loss, its margin and its temperature.
        positive_scores: The triples' scores, of any shape (...).
        negative_scores: Their negatives' scores, of shape (..., k).
        is_known: Which negatives are excluded, of shape (..., k).

    Returns:
        Losses of shape (...).
    """
    negative_scores = torch.where(is_known, _MASKED_SCORE, negative_scores)
    if settings.loss == "margin":
        return (settings.margin - positive_scores[..., None] + negative_scores).relu().mean(-1)
    if settings.loss == "softmax":
        logits = torch.cat([positive_scores[..., None], negative_scores], -1) * settings.temperature
        return -logits.log_softmax(-1)[..., 0]
    adversarial_weights = (negative_scores.detach() * settings.temperature).softmax(-1)
    positive_losses = softplus(-settings.margin - positive_scores)
    negative_losses = (adversarial_weights * softplus(settings.margin + negative_scores)).sum(-1)
    return positive_losses + negative_losses


def group_batches_into_steps(spans: np.ndarray, batches_per_step: int) -> list[tuple[np.ndarray, bool]]:
    """Group batches so that all relations of a step have one direction.

    Args:
        spans: (directed relation, start, stop) for each batch, in random order.
        batches_per_step: The maximum size of a group.

    Returns:
        For each step, its indices in `spans` and whether its relations are inverse.
    """
    steps = []
    for is_inverse in (False, True):
        batch_indices = np.flatnonzero(get_direction(spans[:, 0]) == is_inverse)
        for start in range(0, len(batch_indices), batches_per_step):
            steps.append((batch_indices[start : start + batches_per_step], is_inverse))
    return sorted(steps, key=lambda step: step[0][0])


class AutogradTrainer(ABC):
    """Differentiates with respect to the gathered rows only. Subclasses draw the batches and update the rows.

    Args:
        model: The model to train, on its device.
        settings: The loss, the negative sampling and the optimizer.
        train_index: The training triples.
        weights: The host arrays of the model's tables, which `sync_to_host` writes to.
        optimizer_state: Adagrad's accumulators for each table, which it also writes to.
        distance_function: An implementation of `compute_distances`.
    """

    def __init__(
        self,
        model: ERModel,
        settings: OptimizerSettings,
        train_index: TripleIndex,
        weights: NamedArrays,
        optimizer_state: NamedArrays,
        distance_function: DistanceFunction = compute_distances,
    ) -> None:
        self._pykeen_model = model
        self._model = TorchTables(model, distance_function)
        self._settings = settings
        self._train_index = train_index
        self._constraints = self._model.interaction.constraints if self._model.interaction else Constraints()
        device = self._model.device
        self._optimizer_state = {name: torch.from_numpy(array).to(device) for name, array in optimizer_state.items()}
        self._host_and_device_tables = [(weights, self._model.tables), (optimizer_state, self._optimizer_state)]
        row_widths = [table.shape[1] for table in self._model.tables.values()]
        step_size = compute_step_size(settings, device.type, len(train_index.triples), row_widths)
        self._batches_per_step = step_size.batch_count

    def sync_to_host(self) -> None:
        """Copy the tables and the optimizer state to the host arrays. On the CPU they share their memory."""
        for arrays, tensors in self._host_and_device_tables:
            for name, tensor in tensors.items():
                torch.from_numpy(arrays[name]).view_as(tensor).copy_(tensor)

    @abstractmethod
    def _update_rows(
        self, name: str, ids: Tensor, gradients: Sequence[Tensor], rate_multiplier: float, average: bool
    ) -> None:
        """Take an optimizer step on table `name`. The rows of `gradients`, in order, correspond to `ids`."""

    def _apply_gradients(self, batches: StepBatches, is_inverse: bool) -> Tensor:
        """Update the rows that `batches` touch, and return the sum of their triples' losses."""
        model = self._model
        settings = self._settings
        entity_ids = batches.concatenate_entity_ids()
        relation_ids = model.get_relation_row_ids(batches.directed_relations)
        entity_rows = self._gather_entity_rows(entity_ids, batches)
        relation_rows = [
            self._gather_rows(name, relation_ids)[:, None].requires_grad_() for name in model.relation_table_names
        ]

        sources, targets, negatives = entity_rows
        target_sets = [targets[:, :, None], negatives]
        positive_scores, negative_scores = model.compute_scores(sources, relation_rows, target_sets, is_inverse)
        losses = compute_triple_losses(settings, positive_scores.squeeze(-1), negative_scores, batches.is_known)
        loss = (losses * (batches.sources != PADDING_ID)).sum()
        objective = sum(self._compute_penalties(batches, entity_rows, relation_rows), start=loss)
        gradients = torch.autograd.grad(objective, [*entity_rows, *relation_rows])
        entity_gradients = gradients[: len(entity_rows)]
        relation_gradients = gradients[len(entity_rows) :]

        self._update_rows("entities", entity_ids, entity_gradients, rate_multiplier=1, average=False)
        for name, gradient in zip(model.relation_table_names, relation_gradients, strict=True):
            # Batches that share a relation are averaged, as the Numba backend's threads are.
            self._update_rows(name, relation_ids, [gradient], settings.rate_multipliers[name], average=True)
        return loss.detach()

    def _gather_rows(self, name: str, ids: Tensor) -> Tensor:
        """Padding reads row 0. It has no part in the loss, and its gradient is discarded."""
        return self._model.tables[name].index_select(0, ids.clamp(min=0))

    def _gather_entity_rows(self, entity_ids: Tensor, batches: StepBatches) -> list[Tensor]:
        """Return the sources', targets' and negatives' rows as separate leaves, so that backward copies nothing."""
        shapes = [batches.sources.shape, batches.targets.shape, batches.negatives.shape]
        parts = self._gather_rows("entities", entity_ids).split([math.prod(shape) for shape in shapes])
        return [part.unflatten(0, shape).requires_grad_() for part, shape in zip(parts, shapes, strict=True)]

    def _compute_penalties(
        self, batches: StepBatches, entity_rows: Sequence[Tensor], relation_rows: Sequence[Tensor]
    ) -> list[Tensor]:
        """Return the terms of the soft constraint ||P(e)|| <= 1 and of N3, where the settings have them."""
        model = self._model
        penalties = []
        if self._settings.constraints and self._constraints.bounded_projected_entities:
            for ids, rows in zip((batches.sources, batches.targets, batches.negatives), entity_rows, strict=True):
                squared_norms = model.project_entities(rows, relation_rows).square().sum(-1)
                penalties.append(((squared_norms - 1).relu() * (ids != PADDING_ID)).sum() / 2)
        if self._settings.n3:
            factors = [("entities", entity_rows[0]), ("entities", entity_rows[1]), ("relations", relation_rows[0])]
            cubes = sum(model.represent_rows(name, rows).abs().pow(3).flatten(2).sum(-1) for name, rows in factors)
            penalties.append(self._settings.n3 * (cubes * (batches.sources != PADDING_ID)).sum())
        return penalties

    def _compute_constrained_rows(self, batches: StepBatches) -> list[tuple[Tensor, Tensor, Tensor]]:
        """Return (table, ids, rows) for each table with a constrainer: the new values of the rows in `batches`."""
        model = self._model
        updates = []
        for name, embedding in model.embeddings.items():
            if embedding.constrainer is None:
                continue
            if name == "entities":
                ids = batches.concatenate_entity_ids()
            else:
                ids = model.get_relation_row_ids(batches.directed_relations)
            ids = ids.clamp(min=0).sort().values
            values = unflatten_rows(embedding, self._gather_rows(name, ids))
            rows = flatten_complex(embedding.constrainer(values)).flatten(1)
            # A norm's rounding depends on its row's alignment, so all duplicates of an id write the first one's values.
            updates.append((model.tables[name], ids, rows.index_select(0, torch.searchsorted(ids, ids))))
        return updates

    def _apply_constraints(self, batches: StepBatches) -> None:
        for table, ids, rows in self._compute_constrained_rows(batches):
            table[ids] = rows
        if isinstance(self._pykeen_model, InteractionModel):
            self._pykeen_model.constrain_translations()
