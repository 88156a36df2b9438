"""The custom forward pass uses internals of `transformers`. Run these tests before raising its version bound."""

import numpy as np
import pytest
import torch

import kg_pipeline as kg
from embeddings.relation_ids import to_directed_relation
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.data.subwords import SubwordTokenizer
from kg_pipeline.qg.data.triples import NamedTriples
from kg_pipeline.qg.data.vocabulary import BOS_ID
from kg_pipeline.qg.generation.neural_model import NeuralModel
from kg_pipeline.qg.models.spec import NetworkSpec
from kg_pipeline.qg.settings import QGSettings
from kg_pipeline.text_models.pretrained import PretrainedT5

TRIPLES = [("Ann", "works_for", "Bob Roe"), ("Bob Roe", "home", "Far Far Away"), ("Ann", "home", "Rome")]


@pytest.mark.parametrize("tokens_per_call", [1, 3], ids=["incremental", "teacher_forcing"])
def test_t5_decoder_matches_public_forward_pass_for_several_hypotheses_per_triple(tiny_t5_path, tokens_per_call):
    kb = kg.load(TRIPLES)
    t5 = PretrainedT5.from_pretrained(tiny_t5_path)
    tokenizer = SubwordTokenizer(t5.tokenizer)
    vocabulary = tokenizer.build_vocabulary([("who", "is", "x")], 10)
    settings = QGSettings.resolve(
        {"model": "gt-t5", "decoder": tiny_t5_path, "graph_encoder": False, "mixed_precision": False}
    )
    model = NeuralModel(NetworkSpec(settings, vocabulary, kb.num_relations, t5=t5))
    decoder = model.network.eval().decoder
    heads, relations, tails = kb.triples.T
    triples = NamedTriples.from_graph(kb, np.stack([heads, to_directed_relation(relations), tails], 1))
    memory = model.network.encode(model.build_features(triples, GraphContext(kb)).build_batch(np.arange(len(triples))))

    batch_indices = torch.tensor([0, 0, 2])
    previous_ids = torch.tensor([[BOS_ID, 5, 6], [BOS_ID, 4, 7], [BOS_ID, 6, 6]])
    hypothesis_memory = decoder.select_memory(memory, batch_indices)
    state = tuple(tensor[batch_indices] for tensor in decoder.init_state(memory))
    logits = []
    for input_ids in previous_ids.split(tokens_per_call, 1):
        hidden_states, state = decoder(hypothesis_memory, state, input_ids)
        logits.append(decoder.compute_logits(hypothesis_memory, hidden_states))

    pretrained_ids = torch.tensor(tokenizer.get_pretrained_ids(vocabulary))
    reference_model = PretrainedT5.from_pretrained(tiny_t5_path).model.eval()
    expected_logits = reference_model(
        input_ids=pretrained_ids[memory.summary[batch_indices]],
        attention_mask=memory.mask[batch_indices],
        decoder_input_ids=pretrained_ids[previous_ids],
    ).logits
    target_ids = pretrained_ids[: vocabulary.target_vocab_size]
    assert torch.allclose(torch.cat(logits, 1)[..., : len(target_ids)], expected_logits[..., target_ids], atol=1e-4)


def test_subword_tokenizer_round_trips_placeholder_and_possessive(tiny_t5_path):
    tokenizer = SubwordTokenizer(PretrainedT5.from_pretrained(tiny_t5_path).tokenizer)
    template = ("who", "is", "<e>", "'s", "boss")
    assert tokenizer.join_subwords(tokenizer.split_words(template)) == template
