"""Encoders of a triple's text."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from kg_pipeline.qg.data.batch import NUM_SEGMENT_IDS, TextBatch
from kg_pipeline.qg.models.spec import NetworkSpec

_SEGMENT_EMBEDDING_STD = 0.5


class InputEmbedding(nn.Module):
    """The sum of a token representation and a segment embedding.

    Args:
        spec: If it has a frozen `encoder`, that model's states are projected to represent the tokens. Otherwise the
            decoder's token embedding represents them. The output size `dim` is `settings.word_dim`.
    """

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        dim = spec.settings.word_dim
        self.state_projection = None
        if spec.encoder:
            self.state_projection = nn.Sequential(nn.LayerNorm(spec.encoder.dim), nn.Linear(spec.encoder.dim, dim))
        self.segment_embedding = nn.Embedding(NUM_SEGMENT_IDS, dim)
        nn.init.normal_(self.segment_embedding.weight, std=_SEGMENT_EMBEDDING_STD)
        self.dropout = nn.Dropout(spec.settings.dropout)

    def forward(self, text: TextBatch, token_embedding: nn.Embedding) -> Tensor:
        """Embed a batch.

        Args:
            text: The input text.
            token_embedding: The decoder's embedding.

        Returns:
            Vectors of shape (num_tokens, dim).
        """
        if self.state_projection:
            token_vectors = self.state_projection(text.encoder_states)
        else:
            token_vectors = token_embedding(text.token_ids)
        return self.dropout(token_vectors) + self.segment_embedding(text.segment_ids)


class BiGRU(nn.Module):
    """A bidirectional GRU (GT-KBQG, equations 8 and 9).

    Args:
        input_dim: The input size.
        hidden_dim: The output size of both directions together.
    """

    def __init__(self, input_dim: int, hidden_dim: int) -> None:
        super().__init__()
        self.gru = nn.GRU(input_dim, hidden_dim // 2, batch_first=True, bidirectional=True)

    def forward(self, inputs: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Encode concatenated sequences.

        Args:
            inputs: Vectors of shape (num_tokens, input_dim).
            lengths: Positive sequence lengths of shape (num_sequences,), on the CPU.

        Returns:
            Token states of shape (num_tokens, hidden_dim), and final states of shape (num_sequences, hidden_dim).
        """
        mask = (torch.arange(int(lengths.max())) < lengths[:, None]).to(inputs.device)
        with torch.autocast("cuda", enabled=False):  # cuDNN would use float16, in which small gradients underflow
            packed = pack_padded_sequence(pad_tokens(inputs, mask), lengths, batch_first=True, enforce_sorted=False)
            packed_states, final_states = self.gru(packed)
        padded_states, _ = pad_packed_sequence(packed_states, batch_first=True)
        return padded_states[mask], torch.cat(final_states.unbind(), 1)


def pad_tokens(token_vectors: Tensor, mask: Tensor) -> Tensor:
    """Convert concatenated sequences to a padded batch.

    Args:
        token_vectors: Shape (num_tokens, dim).
        mask: Shape (num_sequences, max_length), with `num_tokens` true entries.

    Returns:
        Zero-padded vectors of shape (num_sequences, max_length, dim).
    """
    return token_vectors.new_zeros(*mask.shape, token_vectors.shape[1]).index_put((mask,), token_vectors)
