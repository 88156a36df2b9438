import math
from itertools import product

import numpy as np
import pytest
import torch

from kg_pipeline.qg.data.vocabulary import BOS_ID, EOS_ID, TOPIC_ID, UNK_ID
from kg_pipeline.qg.decoding.search import beam_search, sample_sequences
from kg_pipeline.qg.models.decoders import Memory

OUTPUT_IDS = (UNK_ID, TOPIC_ID, 5, 6)
VOCAB_SIZE = 7
MAX_LENGTH = 3
BATCH_SIZE = 2


def build_memory(triple_indices):
    return Memory(states=triple_indices, mask=triple_indices, copy_ids=triple_indices, summary=triple_indices)


class MarkovDecoder:
    """A stub whose distribution depends on the triple, the position and the previous token, and can be enumerated."""

    def __init__(self, seed):
        self.transitions = torch.zeros(BATCH_SIZE, MAX_LENGTH + 1, VOCAB_SIZE, VOCAB_SIZE)
        next_ids = [EOS_ID, *OUTPUT_IDS]
        probabilities = np.random.default_rng(seed).dirichlet([1] * len(next_ids), (BATCH_SIZE, MAX_LENGTH, VOCAB_SIZE))
        self.transitions[:, :MAX_LENGTH, :, next_ids] = torch.tensor(probabilities, dtype=torch.float32)
        self.transitions[:, MAX_LENGTH, :, EOS_ID] = 1
        self.memory = build_memory(torch.arange(BATCH_SIZE))

    def init_state(self, memory):
        return (torch.zeros_like(memory.summary),)

    def select_memory(self, memory, batch_indices):
        return build_memory(memory.summary[batch_indices])

    def decode_step(self, memory, state, previous_ids):
        (positions,) = state
        return self.transitions[memory.summary, positions, previous_ids], (positions + 1,)

    def compute_sequence_probabilities(self, triple_index):
        probabilities = {}
        for length in range(MAX_LENGTH + 1):
            for sequence in product(OUTPUT_IDS, repeat=length):
                factors = self.transitions[triple_index, range(length + 1), [BOS_ID, *sequence], [*sequence, EOS_ID]]
                probabilities[sequence] = math.prod(factors.tolist())
        return probabilities


@pytest.mark.parametrize("seed", range(5))
def test_beam_search_with_wide_beam_enumerates_all_valid_sequences(seed):
    decoder = MarkovDecoder(seed)
    for triple_index, sequences in enumerate(beam_search(decoder, decoder.memory, 40)):
        expected = {
            sequence: probability
            for sequence, probability in decoder.compute_sequence_probabilities(triple_index).items()
            if sequence.count(TOPIC_ID) == 1 and UNK_ID not in sequence
        }
        actual = {tuple(sequence): math.exp(log_probability) for sequence, log_probability in sequences}
        assert actual == pytest.approx(expected, rel=1e-4)


def test_beam_search_of_size_one_takes_most_probable_allowed_token():
    decoder = MarkovDecoder(0)
    decoder.transitions[:, :MAX_LENGTH] = torch.tensor([0, 0.4, 0, 0.3, 0.2, 0.1, 0])
    assert beam_search(decoder, decoder.memory, 1) == [[([TOPIC_ID], pytest.approx(math.log(0.2 * 0.3)))]] * BATCH_SIZE


@pytest.mark.parametrize("seed", range(5))
def test_sample_sequences_has_low_variance_and_is_independent_of_batch(seed):
    decoder = MarkovDecoder(seed)
    num_samples = 500
    results = sample_sequences(decoder, decoder.memory, num_samples)
    for triple_index, sequences in enumerate(results):
        frequencies = {tuple(sequence): frequency for sequence, frequency in sequences}
        assert sum(frequencies.values()) == pytest.approx(1)
        for sequence, probability in decoder.compute_sequence_probabilities(triple_index).items():
            assert abs(frequencies.get(sequence, 0) - probability) < 3 / num_samples
    assert sample_sequences(decoder, build_memory(torch.tensor([1])), num_samples) == results[1:]
