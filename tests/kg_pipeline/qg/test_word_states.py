from unittest.mock import Mock

import pytest
import torch

from kg_pipeline.io import cache
from kg_pipeline.qg.data import word_states
from kg_pipeline.text_models.pretrained import PretrainedEncoder


def test_compute_word_states_averages_subwords_within_each_phrase(tiny_bert_path):
    encoder = PretrainedEncoder.from_pretrained(tiny_bert_path).eval()

    @torch.no_grad()
    def encode_subwords(text):
        states, _ = encoder([text])
        return states[0, 1:-1]  # without [CLS] and [SEP]

    possessive_states = encode_subwords("x 's")
    expected = [
        encode_subwords("who is the boss"),
        encode_subwords("home"),
        possessive_states[:1],
        possessive_states[1:].mean(0, keepdim=True),
    ]
    actual = word_states.compute_word_states(encoder, [("who", "is", "the", "boss"), (), ("home",), ("x", "'s")])
    assert actual == pytest.approx(torch.cat(expected).numpy(), abs=5e-3)


def test_word_states_are_cached_across_epochs_and_runs(train_tiny_model, tiny_bert_path, monkeypatch):
    compute_spy = Mock(wraps=word_states.compute_word_states)
    monkeypatch.setattr(cache, "MIN_INPUT_BYTES", 0)
    monkeypatch.setattr(word_states, "compute_word_states", compute_spy)
    first_weights = (train_tiny_model(encoder=tiny_bert_path).path / "weights.safetensors").read_bytes()
    second_weights = (train_tiny_model(encoder=tiny_bert_path).path / "weights.safetensors").read_bytes()
    assert first_weights == second_weights
    assert compute_spy.call_count == 2  # the training and validation splits
