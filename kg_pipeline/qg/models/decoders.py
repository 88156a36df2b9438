"""Autoregressive decoders, with an optional copy mechanism."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kg_pipeline.qg.data.batch import NUM_CORE_NODES
from kg_pipeline.qg.data.examples import MAX_TEMPLATE_TOKENS
from kg_pipeline.qg.data.vocabulary import BOS_ID, PAD_ID, UNK_ID
from kg_pipeline.qg.models.spec import NetworkSpec

DecoderState = tuple[Tensor, ...]  # the first dimension of each tensor is the hypothesis
MASKED_LOGIT = -1e9
_TOKEN_EMBEDDING_STD = 0.5


class Memory(NamedTuple):
    """The encoder output that a decoder attends to. Text positions precede graph node positions.

    Attributes:
        states: Shape (batch_size, source_length, hidden_dim).
        mask: Shape (batch_size, source_length); False for padding.
        copy_ids: The output id that copying each position yields, or `PAD_ID`; shape (batch_size, source_length).
        summary: The decoder's initial hidden state, of shape (batch_size, hidden_dim).
    """

    states: Tensor
    mask: Tensor
    copy_ids: Tensor
    summary: Tensor


class Decoder(nn.Module):
    """The base class of decoders.

    The outputs are the target vocabulary and, with a copy mechanism, one more for each source position. Generating
    and copying share one softmax, as in CopyNet (Gu et al. 2016), so a token's probability is the sum of both.

    Args:
        target_vocab_size: The number of tokens that can be generated.
        can_copy: Whether the decoder has a copy mechanism.
    """

    token_embedding: nn.Embedding

    def __init__(self, target_vocab_size: int, can_copy: bool) -> None:
        super().__init__()
        self.target_vocab_size = target_vocab_size
        self.can_copy = can_copy

    def init_state(self, memory: Memory) -> DecoderState:
        """Start decoding.

        Args:
            memory: The encoder output.

        Returns:
            The state of one empty hypothesis for each triple.
        """
        raise NotImplementedError

    def forward(self, memory: Memory, state: DecoderState, previous_ids: Tensor) -> tuple[Tensor, DecoderState]:
        """Consume tokens.

        Args:
            memory: The memory of each hypothesis.
            state: The state after the earlier tokens.
            previous_ids: Output ids of shape (num_hypotheses, length).

        Returns:
            Hidden states of shape (num_hypotheses, length, hidden_dim), each of which predicts the next token, and
            the state after the last token.
        """
        raise NotImplementedError

    def compute_logits(self, memory: Memory, hidden_states: Tensor) -> Tensor:
        """Apply the output layer.

        Args:
            memory: The memory of each hypothesis.
            hidden_states: Shape (num_hypotheses, length, hidden_dim).

        Returns:
            Float32 logits of shape (num_hypotheses, length, num_outputs).
        """
        raise NotImplementedError

    def select_memory(self, memory: Memory, batch_indices: Tensor) -> Memory:
        """Expand the memory of a batch to its hypotheses.

        Args:
            memory: The encoder output.
            batch_indices: The triple of each hypothesis, ascending, of shape (num_hypotheses,).

        Returns:
            The memory of each hypothesis.
        """
        return Memory(*(tensor.index_select(0, batch_indices) for tensor in memory))

    def load_pretrained_embeddings(self, vectors: np.ndarray) -> None:
        """Initialize the token embedding with pretrained vectors, rescaled to match the random initialization.

        Args:
            vectors: Float32 rows of shape (vocab_size, word_dim). A token whose row is zero keeps its embedding.
        """
        has_vector = torch.from_numpy(vectors.any(1))
        weight = self.token_embedding.weight
        pretrained = torch.from_numpy(vectors)[has_vector].to(weight.device)
        weight.data[has_vector] = pretrained * _TOKEN_EMBEDDING_STD / pretrained.square().mean().sqrt()

    def compute_log_likelihoods(self, memory: Memory, targets: Tensor) -> Tensor:
        """Score reference sequences with teacher forcing.

        Args:
            memory: The encoder output.
            targets: Padded output ids of shape (batch_size, target_length).

        Returns:
            The log probability of each target token, or 0 for padding, of shape (batch_size, target_length).
        """
        previous_ids = functional.pad(targets[:, :-1], (1, 0), value=BOS_ID)
        hidden_states, _ = self(memory, self.init_state(memory), previous_ids)
        log_probabilities = self.compute_logits(memory, hidden_states).log_softmax(2)
        target_ids = targets[..., None]
        log_likelihoods = log_probabilities.gather(2, target_ids)
        if self.can_copy:
            is_copy_source = target_ids == memory.copy_ids[:, None]
            generation_terms = log_likelihoods.masked_fill(target_ids >= self.target_vocab_size, MASKED_LOGIT)
            copy_terms = log_probabilities[..., self.target_vocab_size :].masked_fill(~is_copy_source, MASKED_LOGIT)
            log_likelihoods = torch.cat([generation_terms, copy_terms], 2).logsumexp(2, keepdim=True)
        return log_likelihoods.squeeze(2).masked_fill(targets == PAD_ID, 0)

    def decode_step(self, memory: Memory, state: DecoderState, previous_ids: Tensor) -> tuple[Tensor, DecoderState]:
        """Predict one token.

        Args:
            memory: The memory of each hypothesis.
            state: The state before `previous_ids`.
            previous_ids: The last output id of each hypothesis, of shape (num_hypotheses,).

        Returns:
            Probabilities of shape (num_hypotheses, num_outputs), in which all ways to produce one token are summed
            under its output id, and the new state.
        """
        hidden_states, state = self(memory, state, previous_ids[:, None])
        probabilities = self.compute_logits(memory, hidden_states).squeeze(1).softmax(1)
        if self.can_copy:
            copy_probabilities = probabilities[:, self.target_vocab_size :].clone()
            probabilities[:, self.target_vocab_size :] = 0
            probabilities.scatter_add_(1, memory.copy_ids, copy_probabilities)
        return probabilities, state


class WordDecoder(Decoder):
    """The base class of decoders that train their own word embedding and output layer.

    Args:
        spec: Its vocabulary and `settings.word_dim` determine the word embedding.
        hidden_dim: The size of the hidden states and the memory.
        can_copy: Whether the decoder has a copy mechanism.
    """

    def __init__(self, spec: NetworkSpec, hidden_dim: int, can_copy: bool) -> None:
        super().__init__(spec.vocabulary.target_vocab_size, can_copy)
        self.token_embedding = nn.Embedding(len(spec.vocabulary.tokens), spec.settings.word_dim, padding_idx=PAD_ID)
        nn.init.normal_(self.token_embedding.weight, std=_TOKEN_EMBEDDING_STD)
        self.output_layer = nn.Linear(hidden_dim, self.target_vocab_size)
        self.copy_projection = nn.Linear(hidden_dim, hidden_dim) if can_copy else None

    def compute_logits(self, memory: Memory, hidden_states: Tensor) -> Tensor:
        if self.copy_projection is None:
            return self.output_layer(hidden_states).float()
        copy_logits = self.copy_projection(hidden_states) @ memory.states.mT
        copy_logits = copy_logits.masked_fill((memory.copy_ids == PAD_ID)[:, None], MASKED_LOGIT)
        return torch.cat([self.output_layer(hidden_states), copy_logits], 2).float()

    def _embed_outputs(self, output_ids: Tensor) -> Tensor:
        """Embed output ids. A copied token outside the target vocabulary gets the embedding of `UNK_ID`."""
        return self.token_embedding(output_ids.masked_fill(output_ids >= self.target_vocab_size, UNK_ID))


class AttentionGRU(WordDecoder):
    """GT-KBQG's equations 11 to 15: s = GRU([y; c], s), c = attention(s, memory), and the output is tanh(W[c; s]).

    Args:
        spec: `settings.hidden` is the size of the hidden states and the memory, and `settings.dropout` applies to
            the inputs and the outputs.
        can_copy: Whether the decoder has a copy mechanism.
    """

    def __init__(self, spec: NetworkSpec, can_copy: bool) -> None:
        word_dim = spec.settings.word_dim
        hidden_dim = spec.settings.hidden
        super().__init__(spec, hidden_dim, can_copy)
        self.gru_cell = nn.GRUCell(word_dim + hidden_dim, hidden_dim)
        self.attention_output = nn.Linear(2 * hidden_dim, hidden_dim)
        self.selective_read_projection = nn.Linear(hidden_dim, word_dim, bias=False) if can_copy else None
        self.dropout = nn.Dropout(spec.settings.dropout)

    def init_state(self, memory: Memory) -> DecoderState:
        """Return the GRU's hidden state and the attention context."""
        return memory.summary, torch.zeros_like(memory.summary)

    def forward(self, memory: Memory, state: DecoderState, previous_ids: Tensor) -> tuple[Tensor, DecoderState]:
        inputs = self._embed_outputs(previous_ids)
        if self.selective_read_projection is not None:
            # CopyNet's selective read: the mean memory state of the source positions that have the previous token.
            is_source = (previous_ids[..., None] == memory.copy_ids[:, None]).to(memory.states.dtype)
            read_weights = is_source / is_source.sum(2, keepdim=True).clamp(min=1)
            inputs = inputs + self.selective_read_projection(read_weights @ memory.states)
        hidden, context = state
        step_outputs = []
        for step_input in self.dropout(inputs).unbind(1):
            hidden = self.gru_cell(torch.cat([step_input, context], 1), hidden)
            attention_logits = (hidden[:, None] @ memory.states.mT).masked_fill(~memory.mask[:, None], MASKED_LOGIT)
            context = (self._normalize_attention(attention_logits) @ memory.states).squeeze(1)
            step_outputs.append(torch.cat([context, hidden], 1))
        return self.dropout(self.attention_output(torch.stack(step_outputs, 1)).tanh()), (hidden, context)

    def _normalize_attention(self, attention_logits: Tensor) -> Tensor:
        return attention_logits.softmax(2)


class ZeroShotGRU(AttentionGRU):
    """Attends separately to the text and to the triple's vectors. A word of the text can only be copied."""

    def compute_logits(self, memory: Memory, hidden_states: Tensor) -> Tensor:
        source_ids = memory.copy_ids.masked_fill(memory.copy_ids >= self.target_vocab_size, PAD_ID)
        masked_ids = source_ids[:, None].expand(-1, hidden_states.shape[1], -1)
        return super().compute_logits(memory, hidden_states).scatter(2, masked_ids, MASKED_LOGIT)

    def _normalize_attention(self, attention_logits: Tensor) -> Tensor:
        text_logits, node_logits = attention_logits.tensor_split([-NUM_CORE_NODES], 2)
        return torch.cat([text_logits.softmax(2), node_logits.softmax(2)], 2)


class TransformerDecoder(WordDecoder):
    """A Transformer decoder with learned positions and no copy mechanism.

    Args:
        spec: Its vocabulary and `settings.word_dim` determine the word embedding.
        hidden_dim: The model dimension of `layers`.
        layers: The batch-first decoder stack.
    """

    def __init__(self, spec: NetworkSpec, hidden_dim: int, layers: nn.TransformerDecoder) -> None:
        super().__init__(spec, hidden_dim, can_copy=False)
        self.input_projection = nn.Linear(spec.settings.word_dim, hidden_dim)
        self.position_embedding = nn.Embedding(MAX_TEMPLATE_TOKENS + 1, hidden_dim)
        self.layers = layers

    def init_state(self, memory: Memory) -> DecoderState:
        """Return the tokens consumed so far, of shape (batch_size, 0)."""
        return (memory.copy_ids[:, :0],)

    def forward(self, memory: Memory, state: DecoderState, previous_ids: Tensor) -> tuple[Tensor, DecoderState]:
        prefix_ids = torch.cat([state[0], previous_ids], 1)
        length = prefix_ids.shape[1]
        inputs = self.input_projection(self._embed_outputs(prefix_ids)) + self.position_embedding.weight[:length]
        causal_mask = nn.Transformer.generate_square_subsequent_mask(length, prefix_ids.device)
        hidden_states = self.layers(
            inputs, memory.states, causal_mask, memory_key_padding_mask=~memory.mask, tgt_is_causal=True
        )
        return hidden_states[:, -previous_ids.shape[1] :], (prefix_ids,)
