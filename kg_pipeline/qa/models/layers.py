"""Sequence layers and tensor operations that several scorers share."""

import torch
from torch import Tensor, nn

PADDING_ID = -1
MASKED_LOGIT = -1e9  # below any real score, but finite, so that gradients are not NaN


def gather_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Compute `table[indices]` with a fast and deterministic gradient.

    Args:
        table: A tensor of shape (num_rows, ...).
        indices: Row indices of any shape. `PADDING_ID` selects row 0.

    Returns:
        A tensor of shape (*indices.shape, ...).
    """
    return table.index_select(0, indices.clamp(min=0).flatten()).unflatten(0, indices.shape)


def max_pool(sequences: Tensor, mask: Tensor) -> Tensor:
    """Take the maximum over the positions of each sequence.

    Args:
        sequences: Vectors of shape (batch_size, length, dim).
        mask: Booleans of shape (batch_size, length), False for padding.

    Returns:
        Vectors of shape (batch_size, dim).
    """
    return sequences.masked_fill(~mask[..., None], MASKED_LOGIT).max(dim=1).values


class BiLSTM(nn.Module):
    """A bidirectional LSTM whose outputs do not depend on padding.

    Packed sequences give the same result, but bypass the CPU's fused LSTM and take several times as long.

    Args:
        dim: The even size of both inputs and outputs. Each direction has half of the outputs.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.forward_lstm = nn.LSTM(dim, dim // 2, batch_first=True)
        self.backward_lstm = nn.LSTM(dim, dim // 2, batch_first=True)

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Encode right-padded sequences.

        Args:
            inputs: Vectors of shape (batch_size, length, dim).
            mask: Booleans of shape (batch_size, length), False for padding.

        Returns:
            Hidden states of shape (batch_size, length, dim).
        """
        flat_indices = torch.arange(mask.numel(), device=mask.device).view_as(mask)
        first_indices = flat_indices[:, :1]
        last_indices = first_indices + mask.sum(dim=1, keepdim=True) - 1
        reversed_indices = torch.where(mask, first_indices + last_indices - flat_indices, flat_indices)
        reversed_states, _ = self.backward_lstm(gather_rows(inputs.flatten(0, 1), reversed_indices))
        forward_states, _ = self.forward_lstm(inputs)
        backward_states = gather_rows(reversed_states.flatten(0, 1), reversed_indices)
        return torch.cat([forward_states, backward_states], dim=2)


class ConvolutionalEncoder(nn.Module):
    """A convolution over three tokens, max-pooling and a dense layer.

    Args:
        dim: The size of both inputs and outputs.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(dim, 2 * dim, kernel_size=3, padding=1)
        self.dense = nn.Linear(2 * dim, dim)

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        """Encode each sequence as one vector.

        Args:
            inputs: Vectors of shape (batch_size, length, dim), zero for padding.
            mask: Booleans of shape (batch_size, length), False for padding.

        Returns:
            Vectors of shape (batch_size, dim).
        """
        pooled = max_pool(self.convolution(inputs.mT).mT, mask).tanh()
        return self.dense(pooled).tanh()
