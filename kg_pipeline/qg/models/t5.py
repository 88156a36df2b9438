"""A pretrained T5 decoder in which all hypotheses of a triple share one cross-attention cache.

The public forward pass of `transformers` needs a copy of that cache for each hypothesis, which makes sampling slower
and nearly doubles its memory. This module therefore calls the library's sublayers directly. They are not a stable API,
so pyproject.toml bounds the version, and test_t5.py compares the logits with those of the public forward pass.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from kg_pipeline.qg.models.decoders import MASKED_LOGIT, Decoder, DecoderState, Memory


class T5Decoder(Decoder):
    """The decoder stack of a T5 model, with an output layer restricted to the target vocabulary and the source.

    Its `Memory.states` is the result of `build_cross_attention_cache`, and its `Memory.summary` has the source token
    ids, of shape (batch_size, source_length). The embedding and the output layer are frozen, so a subword that
    training never saw keeps its meaning, and can be copied from the source.

    Args:
        model: A `T5ForConditionalGeneration`.
        pretrained_ids: The model's id for each token of the vocabulary.
        target_vocab_size: The number of tokens that can be generated.
    """

    output_weight: Tensor

    def __init__(self, model: Any, pretrained_ids: list[int], target_vocab_size: int) -> None:
        super().__init__(target_vocab_size, can_copy=True)
        output_scale = model.config.d_model**-0.5 if model.config.scale_decoder_outputs else 1
        self.token_embedding = nn.Embedding.from_pretrained(model.shared.weight.detach()[pretrained_ids])
        self.register_buffer("output_weight", model.lm_head.weight.detach()[pretrained_ids] * output_scale)
        self.blocks = model.decoder.block
        self.norm = model.decoder.final_layer_norm
        self._num_heads = model.config.num_heads

    def build_cross_attention_cache(self, encoder_states: Tensor) -> Tensor:
        """Project the encoder output once for all decoding steps.

        Args:
            encoder_states: Shape (batch_size, source_length, d_model).

        Returns:
            The keys and values of each layer in turn, of shape
            (batch_size, 2 * num_layers, num_heads, source_length, head_dim).
        """
        cache = []
        for block in self.blocks:
            attention = block.layer[1].EncDecAttention
            cache.append(self._split_heads(attention.k(encoder_states)))
            cache.append(self._split_heads(attention.v(encoder_states)))
        return torch.stack(cache, 1)

    def init_state(self, memory: Memory) -> DecoderState:
        """Return the triple of each hypothesis, followed by the empty self-attention keys and values of each layer."""
        batch_indices = torch.arange(len(memory.mask), device=memory.mask.device)
        return batch_indices, *memory.states[:, :, :, :0].unbind(1)

    def select_memory(self, memory: Memory, batch_indices: Tensor) -> Memory:
        """Expand only the token ids. `states` and `mask` keep one row for each triple."""
        return memory._replace(copy_ids=memory.copy_ids[batch_indices], summary=memory.summary[batch_indices])

    def forward(self, memory: Memory, state: DecoderState, previous_ids: Tensor) -> tuple[Tensor, DecoderState]:
        batch_indices, *self_attention_cache = state
        copied_ids = memory.summary.gather(1, (previous_ids - self.target_vocab_size).clamp(min=0))
        hidden_states = self.token_embedding(previous_ids.where(previous_ids < self.target_vocab_size, copied_ids))
        position_bias = self._compute_causal_bias(self_attention_cache[0].shape[2], previous_ids.shape[1])
        # The position of each hypothesis among those of its triple.
        slots = torch.arange(len(batch_indices), device=batch_indices.device)
        slots -= torch.searchsorted(batch_indices, batch_indices)
        cross_attention_cache = memory.states.unbind(1)
        source_mask = memory.mask[:, None, None]

        for index, block in enumerate(self.blocks):
            self_attention_layer, cross_attention_layer, feed_forward_layer = block.layer
            cache_entries = slice(2 * index, 2 * index + 2)

            attention = self_attention_layer.SelfAttention
            inputs = self_attention_layer.layer_norm(hidden_states)
            past_keys, past_values = self_attention_cache[cache_entries]
            keys = torch.cat([past_keys, self._split_heads(attention.k(inputs))], 2)
            values = torch.cat([past_values, self._split_heads(attention.v(inputs))], 2)
            self_attention_cache[cache_entries] = [keys, values]
            context = self._compute_attention(attention.q(inputs), keys, values, position_bias)
            hidden_states = hidden_states + attention.o(context)

            # The hypotheses of a triple attend as one query sequence, so its keys and values need no copy.
            attention = cross_attention_layer.EncDecAttention
            queries = attention.q(cross_attention_layer.layer_norm(hidden_states))
            grouped_queries = queries.new_zeros(len(memory.mask), int(slots.max()) + 1, *queries.shape[1:])
            grouped_queries[batch_indices, slots] = queries
            keys, values = cross_attention_cache[cache_entries]
            grouped_context = self._compute_attention(grouped_queries.flatten(1, 2), keys, values, source_mask)
            context = grouped_context.reshape(grouped_queries.shape)[batch_indices, slots]
            hidden_states = feed_forward_layer(hidden_states + attention.o(context))
        return self.norm(hidden_states), (batch_indices, *self_attention_cache)

    def compute_logits(self, memory: Memory, hidden_states: Tensor) -> Tensor:
        # Each token needs exactly one logit, so only its first occurrence is copied, and no target token is.
        position_ids = self.target_vocab_size + torch.arange(memory.copy_ids.shape[1], device=hidden_states.device)
        copy_logits = hidden_states @ self.output_weight[memory.summary].mT
        copy_logits = copy_logits.masked_fill((memory.copy_ids != position_ids)[:, None], MASKED_LOGIT)
        generation_logits = functional.linear(hidden_states, self.output_weight[: self.target_vocab_size])
        return torch.cat([generation_logits, copy_logits], 2).float()

    def _compute_causal_bias(self, past_length: int, query_length: int) -> Tensor:
        """Return the relative position bias plus the causal mask, of shape (1, num_heads, query_length, length)."""
        length = past_length + query_length
        bias = self.blocks[0].layer[0].SelfAttention.compute_bias(length, length)
        causal_mask = bias.new_full((length, length), MASKED_LOGIT).triu(1)
        return (bias + causal_mask)[:, :, past_length:]

    def _split_heads(self, states: Tensor) -> Tensor:
        """Reshape (rows, length, num_heads * head_dim) to (rows, num_heads, length, head_dim)."""
        return states.unflatten(2, (self._num_heads, -1)).transpose(1, 2)

    def _compute_attention(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        """Apply T5's unscaled attention. Only `keys` and `values` are already split by head."""
        context = functional.scaled_dot_product_attention(self._split_heads(queries), keys, values, mask, scale=1)
        return context.transpose(1, 2).flatten(2)
