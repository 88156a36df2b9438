"""The backends' update rules as torch optimizers, which hold the state that PyKEEN saves in its checkpoints."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from embeddings.backends.torch_backend.trainer import precondition_with_adagrad

_ACCUMULATORS_KEY = "moments"  # stored in checkpoints


class RowwiseSGD(torch.optim.Optimizer):
    """SGD on embedding tables. The backends read its `lr` and state, and `step` serves epochs with dense gradients.

    Args:
        params: The trainable tables.
        lr: The learning rate before decay, for a loss that is summed over the batch.

    Attributes:
        rate_multipliers: For each table, the current multiplier of `lr`.
        gradient_scale: The factor from the gradient of PyKEEN's mean loss to that of the backends' summed loss.
    """

    def __init__(self, params: Iterable[Tensor], lr: float) -> None:
        super().__init__(params, {"lr": lr})
        self.rate_multipliers: dict[Tensor, float] = {}
        self.gradient_scale = 1.0

    def get_accumulators(self, table: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Return the sums of mean squared gradients of `table` on the CPU, creating zeros of `shape` if it has none."""
        state = self.state[table]
        state[_ACCUMULATORS_KEY] = state.get(_ACCUMULATORS_KEY, torch.zeros(shape)).to("cpu", torch.float32)
        return state[_ACCUMULATORS_KEY]

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update each table that has a gradient. PyKEEN passes no `closure`."""
        (group,) = self.param_groups
        for table in group["params"]:
            if table.grad is not None:
                direction = self._precondition_gradient(table, table.grad * self.gradient_scale)
                table.sub_(direction, alpha=group["lr"] * self.rate_multipliers[table])

    def _precondition_gradient(self, table: Tensor, gradient: Tensor) -> Tensor:
        return gradient


class RowwiseAdagrad(RowwiseSGD):
    """Adagrad with one accumulator for each vector, and for each row of a matrix."""

    def _precondition_gradient(self, table: Tensor, gradient: Tensor) -> Tensor:
        accumulators = self.state[table][_ACCUMULATORS_KEY].to(table.device)
        precondition_with_adagrad(gradient, accumulators)
        self.state[table][_ACCUMULATORS_KEY] = accumulators
        return gradient


OPTIMIZER_CLASSES = {"sgd": RowwiseSGD, "adagrad": RowwiseAdagrad}
