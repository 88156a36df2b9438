"""Batched beam search and stratified ancestral sampling."""

import numpy as np
import torch
from torch import Tensor

from kg_pipeline.qg.data.examples import MAX_TEMPLATE_TOKENS
from kg_pipeline.qg.data.vocabulary import BOS_ID, EOS_ID, TOPIC_ID
from kg_pipeline.qg.models.decoders import Decoder, Memory

# For each triple of a batch, pairs of output ids (without `BOS_ID` and `EOS_ID`) and a score.
SearchResults = list[list[tuple[list[int], float]]]

_MAX_DECODING_STEPS = MAX_TEMPLATE_TOKENS + 1  # the last one generates `EOS_ID`


class _Hypotheses:
    """The active hypotheses of a batch, sorted by triple, and the finished ones."""

    def __init__(self, decoder: Decoder, memory: Memory) -> None:
        self._decoder = decoder
        self._memory = memory
        self._state = decoder.init_state(memory)
        self.batch_indices = torch.arange(len(memory.mask), device=memory.mask.device)
        self.output_ids = torch.full_like(self.batch_indices, BOS_ID)[:, None]
        self.finished: SearchResults = [[] for _ in self.batch_indices]

    def decode_step(self) -> Tensor:
        """Advance the decoder, and return next-token probabilities of shape (num_hypotheses, num_outputs)."""
        memory = self._decoder.select_memory(self._memory, self.batch_indices)
        probabilities, self._state = self._decoder.decode_step(memory, self._state, self.output_ids[:, -1])
        return probabilities

    def record_finished(self, indices: Tensor, scores: Tensor) -> None:
        """Add the hypotheses at `indices` to `finished`, with their `scores`."""
        batch_indices = self.batch_indices[indices].tolist()
        sequences = self.output_ids[indices, 1:].tolist()
        for batch_index, sequence, score in zip(batch_indices, sequences, scores.tolist(), strict=True):
            self.finished[batch_index].append((sequence, score))

    def append_tokens(self, parent_indices: Tensor, next_ids: Tensor) -> None:
        """Replace the active hypotheses with those at `parent_indices`, each extended by one of `next_ids`."""
        self.batch_indices = self.batch_indices[parent_indices]
        self._state = tuple(tensor[parent_indices] for tensor in self._state)
        self.output_ids = torch.cat([self.output_ids[parent_indices], next_ids[:, None]], 1)


def beam_search(decoder: Decoder, memory: Memory, beam_size: int) -> SearchResults:
    """Find the most probable sequences that have exactly one topic placeholder and no unknown token.

    Args:
        decoder: The decoder.
        memory: The encoder output for a batch of triples.
        beam_size: The number of hypotheses for each triple. 1 is greedy decoding.

    Returns:
        The finished sequences of each triple, with their log probabilities.
    """
    hypotheses = _Hypotheses(decoder, memory)
    batch_size = len(memory.mask)
    scores = torch.zeros(batch_size, device=memory.mask.device)
    beam_slots = torch.zeros_like(hypotheses.batch_indices)
    best_finished_scores = torch.full_like(scores, -torch.inf)
    finished_counts = torch.zeros_like(beam_slots)
    for _ in range(_MAX_DECODING_STEPS):
        probabilities = hypotheses.decode_step()
        has_topic = (hypotheses.output_ids == TOPIC_ID).any(1)
        probabilities[:, :EOS_ID] = 0  # <pad>, <unk> and <s>
        probabilities[:, EOS_ID] *= has_topic
        probabilities[:, TOPIC_ID] *= ~has_topic
        expansion_count = min(beam_size, probabilities.shape[1])
        top_probabilities, top_ids = probabilities.topk(expansion_count)

        # Scatter the hypotheses into a dense (batch_size, beam_size) layout, to select the best of each triple.
        expansion_scores = scores.new_full((batch_size, beam_size, expansion_count), -torch.inf)
        expansion_scores[hypotheses.batch_indices, beam_slots] = scores[:, None] + top_probabilities.log()
        hypothesis_indices = beam_slots.new_zeros(batch_size, beam_size)
        hypothesis_indices[hypotheses.batch_indices, beam_slots] = torch.arange(len(scores), device=scores.device)
        beam_scores, expansion_indices = expansion_scores.flatten(1).topk(beam_size)
        parent_indices = hypothesis_indices.gather(1, expansion_indices // expansion_count)
        next_ids = top_ids[parent_indices, expansion_indices % expansion_count]

        is_finished = beam_scores.isfinite() & (next_ids == EOS_ID)
        hypotheses.record_finished(parent_indices[is_finished], beam_scores[is_finished])
        best_finished_scores = best_finished_scores.maximum(beam_scores.masked_fill(~is_finished, -torch.inf).amax(1))
        finished_counts += is_finished.sum(1)
        needs_expansion = (finished_counts < beam_size)[:, None] | (beam_scores > best_finished_scores[:, None])
        is_active = beam_scores.isfinite() & ~is_finished & needs_expansion
        if not is_active.any():
            break
        hypotheses.append_tokens(parent_indices[is_active], next_ids[is_active])
        scores = beam_scores[is_active]
        beam_slots = is_active.nonzero()[:, 1]
    return hypotheses.finished


def sample_sequences(decoder: Decoder, memory: Memory, num_samples: int) -> SearchResults:
    """Sample sequences from the decoder's distribution.

    Samples with the same prefix share one hypothesis, and choose their next tokens at evenly spaced quantiles. That
    takes less computation and has less variance than independent sampling. The quantile offsets are fixed, so a
    triple gets the same samples in any batch.

    Args:
        decoder: The decoder.
        memory: The encoder output for a batch of triples.
        num_samples: The number of samples for each triple.

    Returns:
        The distinct finished sequences of each triple, with their relative frequencies.
    """
    hypotheses = _Hypotheses(decoder, memory)
    device = memory.mask.device
    offsets = np.random.default_rng(0).random((_MAX_DECODING_STEPS, num_samples))
    # Both have an entry for each unfinished sample, sorted by hypothesis.
    hypothesis_indices = hypotheses.batch_indices.repeat_interleave(num_samples)
    sample_indices = torch.arange(num_samples, device=device).repeat(len(memory.mask))
    for step_offsets in torch.tensor(offsets, dtype=torch.float32, device=device):
        cdf = hypotheses.decode_step().cumsum_(1)
        group_sizes = hypothesis_indices.bincount()
        group_starts = (group_sizes.cumsum(0) - group_sizes)[hypothesis_indices]
        ranks = torch.arange(len(hypothesis_indices), device=device) - group_starts
        quantiles = (ranks + step_offsets[sample_indices[group_starts]]) / group_sizes[hypothesis_indices]
        sampled_ids = _search_sorted_rows(cdf, hypothesis_indices, quantiles * cdf[hypothesis_indices, -1])

        num_outputs = cdf.shape[1]
        expansions, counts = (hypothesis_indices * num_outputs + sampled_ids).unique_consecutive(return_counts=True)
        parent_indices = expansions // num_outputs
        next_ids = expansions % num_outputs
        is_finished = next_ids == EOS_ID
        hypotheses.record_finished(parent_indices[is_finished], counts[is_finished] / num_samples)
        if is_finished.all():
            break
        hypotheses.append_tokens(parent_indices[~is_finished], next_ids[~is_finished])
        hypothesis_indices = torch.repeat_interleave(counts[~is_finished])
        sample_indices = sample_indices[sampled_ids != EOS_ID]
    return hypotheses.finished


def _search_sorted_rows(sorted_rows: Tensor, row_indices: Tensor, values: Tensor) -> Tensor:
    """Find the first entry above each value in its row. `torch.searchsorted` would need a row copy for each value."""
    columns = torch.zeros_like(row_indices)
    last_column = sorted_rows.shape[1] - 1
    for bit in reversed(range(last_column.bit_length())):
        candidates = (columns + (1 << bit)).clamp(max=last_column)
        columns = candidates.where(sorted_rows[row_indices, candidates - 1] <= values, columns)
    return columns
