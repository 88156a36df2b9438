"""GT-KBQG, its extensions, and the baselines of its paper.

Layers draw their initial weights, and the optimizer stores its state, in the order of construction. Reordering them
changes the result of a seed and invalidates stored checkpoints.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from kg_pipeline.qg.data.batch import NUM_CORE_NODES, NUM_SEGMENT_IDS, Batch, TextBatch
from kg_pipeline.qg.data.segments import MAX_SEGMENT_LENGTH, NUM_SEGMENTS
from kg_pipeline.qg.data.subwords import SubwordTokenizer
from kg_pipeline.qg.data.vocabulary import PAD_ID
from kg_pipeline.qg.models.decoders import AttentionGRU, Decoder, Memory, TransformerDecoder, ZeroShotGRU
from kg_pipeline.qg.models.graph_encoder import GraphTransformer, NodeEmbedding
from kg_pipeline.qg.models.spec import NetworkSpec
from kg_pipeline.qg.models.t5 import T5Decoder
from kg_pipeline.qg.models.text_encoder import BiGRU, InputEmbedding, pad_tokens

_T5_SEGMENT_SCALE = 100  # the norm of T5's token embeddings is far larger than an optimizer step
_TRANSFORMER_HEADS = 2
_TRANSFORMER_FEED_FORWARD_RATIO = 4


class Network(nn.Module):
    """The base class of the encoder-decoder networks.

    Args:
        spec: The settings, the vocabulary, and any vectors and pretrained models.

    Attributes:
        uses_types: Whether the input text includes entity types.
        uses_neighbors: Whether the input graph includes neighbors.
        decoder: Generates a question from the result of `encode`.
    """

    uses_types: ClassVar[bool] = False
    uses_neighbors: ClassVar[bool] = False
    decoder: Decoder

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()

    def encode(self, batch: Batch) -> Memory:
        """Run the encoders.

        Args:
            batch: The features of some triples.

        Returns:
            The decoder's memory, with a row for each triple.
        """
        raise NotImplementedError


class GTKBQG(Network):
    """Hu and Zhou 2020: a graph transformer over the triple's vectors, and BERT and a BiGRU over its text.

    The decoder attends to the states of both, and its initial state is ReLU(W[graph; text]) (equation 10).
    """

    uses_neighbors = True
    can_copy: ClassVar[bool] = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        settings = spec.settings
        graph_dim = settings.graph_dim if settings.uses_graph_encoder else 0
        self.input_embedding = InputEmbedding(spec)
        self.text_encoder = BiGRU(settings.word_dim, settings.hidden)
        if settings.uses_graph_encoder:
            self.node_embedding = NodeEmbedding(spec)
            self.graph_encoder = GraphTransformer(settings)
            self.node_projection = nn.Linear(graph_dim, settings.hidden)
        self.bridge_layer = nn.Linear(NUM_CORE_NODES * graph_dim + settings.hidden, settings.hidden)
        self.decoder = AttentionGRU(spec, self.can_copy)

    def encode(self, batch: Batch) -> Memory:
        inputs = self.input_embedding(batch.text, self.decoder.token_embedding)
        token_states, final_states = self.text_encoder(inputs, batch.text.segment_lengths.sum(1))
        if batch.graph is None:
            return _build_memory(batch.text, token_states, None, self.bridge_layer(final_states).relu())
        node_states = self.graph_encoder(self.node_embedding(batch.graph), batch.graph)
        projected_nodes = self.node_projection(node_states)
        summary = self.bridge_layer(torch.cat([node_states.flatten(1), final_states], 1)).relu()
        return _build_memory(batch.text, token_states, projected_nodes, summary)


class GTConsensus(GTKBQG):
    """GT-KBQG with entity types in its input text, and a copy mechanism over that text."""

    uses_types = True
    can_copy = True


class GTT5(Network):
    """A pretrained T5 that is fine-tuned on the triple's text. Its decoder also attends to the graph encoder."""

    uses_neighbors = True
    decoder: T5Decoder

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        settings = spec.settings
        assert spec.t5
        model_dim = spec.t5.model.config.d_model
        pretrained_ids = SubwordTokenizer(spec.t5.tokenizer).get_pretrained_ids(spec.vocabulary)
        self.decoder = T5Decoder(spec.t5.model, pretrained_ids, spec.vocabulary.target_vocab_size)
        self.text_encoder = spec.t5.model.encoder
        self.text_encoder.embed_tokens = None  # replaced by `decoder.token_embedding`
        self.segment_embedding = nn.Embedding(NUM_SEGMENT_IDS, model_dim)
        nn.init.zeros_(self.segment_embedding.weight)
        if settings.uses_graph_encoder:
            self.node_embedding = NodeEmbedding(spec)
            self.graph_encoder = GraphTransformer(settings)
            self.node_projection = nn.Linear(settings.graph_dim, model_dim, bias=False)
            nn.init.zeros_(self.node_projection.weight)  # initially, T5 gets only the input that it was pretrained on

    def encode(self, batch: Batch) -> Memory:
        text = batch.text
        token_vectors = self.decoder.token_embedding(text.token_ids)
        inputs = pad_tokens(token_vectors + _T5_SEGMENT_SCALE * self.segment_embedding(text.segment_ids), text.mask)
        token_states = self.text_encoder(inputs_embeds=inputs, attention_mask=text.mask).last_hidden_state[text.mask]
        source_ids = pad_tokens(text.token_ids[:, None], text.mask).squeeze(2)
        projected_nodes = None
        if batch.graph is not None:
            node_states = self.graph_encoder(self.node_embedding(batch.graph), batch.graph)
            projected_nodes = self.node_projection(node_states) / self.node_projection.in_features**0.5
            source_ids = functional.pad(source_ids, (0, NUM_CORE_NODES), value=PAD_ID)
        memory = _build_memory(text, token_states, projected_nodes, source_ids)
        return memory._replace(states=self.decoder.build_cross_attention_cache(memory.states))


class CopyNet(GTKBQG):
    """Wang et al. 2018: the same BiGRU and decoder with a copy mechanism, without BERT and the graph encoder."""

    can_copy = True


class EncDec(Network):
    """Serban et al. 2016: attention over the projected vectors of subject, relation and object, without text."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        settings = spec.settings
        self.node_embedding = NodeEmbedding(spec)
        self.node_projection = nn.Sequential(
            nn.LayerNorm(settings.graph_dim), nn.Linear(settings.graph_dim, settings.hidden)
        )
        self.bridge_layer = nn.Linear(NUM_CORE_NODES * settings.hidden, settings.hidden)
        self.decoder = AttentionGRU(spec, can_copy=False)

    def encode(self, batch: Batch) -> Memory:
        assert batch.graph
        core_nodes = batch.graph.core_nodes
        node_states = self.node_projection(self.node_embedding(batch.graph)[core_nodes])
        return Memory(
            states=node_states,
            mask=torch.ones_like(core_nodes, dtype=torch.bool),
            copy_ids=torch.full_like(core_nodes, PAD_ID),
            summary=self.bridge_layer(node_states.flatten(1)).tanh(),
        )


class ZeroShot(EncDec):
    """ElSahar et al. 2018: Enc-Dec with separately encoded textual contexts, and copy actions over them."""

    uses_types = True

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        self.input_embedding = InputEmbedding(spec)
        self.text_encoder = BiGRU(spec.settings.word_dim, spec.settings.hidden)
        self.decoder = ZeroShotGRU(spec, can_copy=True)

    def encode(self, batch: Batch) -> Memory:
        node_memory = super().encode(batch)
        inputs = self.input_embedding(batch.text, self.decoder.token_embedding)
        segment_lengths = batch.text.segment_lengths
        token_states, _ = self.text_encoder(inputs, segment_lengths[segment_lengths > 0])
        return _build_memory(batch.text, token_states, node_memory.states, node_memory.summary)


class Transformer(Network):
    """Vaswani et al. 2017, over the triple's text."""

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        settings = spec.settings
        dim = settings.hidden // 2  # gives about as many parameters as the GRU networks have
        layer_arguments = (dim, _TRANSFORMER_HEADS, _TRANSFORMER_FEED_FORWARD_RATIO * dim, settings.dropout)
        encoder_layer = nn.TransformerEncoderLayer(*layer_arguments, batch_first=True, norm_first=True)
        decoder_layer = nn.TransformerDecoderLayer(*layer_arguments, batch_first=True, norm_first=True)
        self.input_embedding = InputEmbedding(spec)
        self.input_projection = nn.Linear(settings.word_dim, dim)
        self.position_embedding = nn.Embedding(NUM_SEGMENTS * MAX_SEGMENT_LENGTH, dim)
        self.encoder_layers = nn.TransformerEncoder(
            encoder_layer, settings.blocks, nn.LayerNorm(dim), enable_nested_tensor=False
        )
        decoder_layers = nn.TransformerDecoder(decoder_layer, settings.blocks, nn.LayerNorm(dim))
        self.decoder = TransformerDecoder(spec, dim, decoder_layers)

    def encode(self, batch: Batch) -> Memory:
        mask = batch.text.mask
        token_vectors = self.input_projection(self.input_embedding(batch.text, self.decoder.token_embedding))
        inputs = pad_tokens(token_vectors, mask) + self.position_embedding.weight[: mask.shape[1]]
        states = self.encoder_layers(inputs, src_key_padding_mask=~mask)
        return Memory(states, mask, batch.text.copy_ids, summary=states[:, 0])


NETWORKS: dict[str, type[Network]] = {
    "gt-consensus": GTConsensus,
    "gt-t5": GTT5,
    "gt-kbqg": GTKBQG,
    "copynet": CopyNet,
    "enc-dec": EncDec,
    "transformer": Transformer,
    "zero-shot": ZeroShot,
}


def _build_memory(text: TextBatch, token_states: Tensor, node_states: Tensor | None, summary: Tensor) -> Memory:
    """Pad the token states, and append the core node states, which cannot be copied."""
    states = pad_tokens(token_states, text.mask)
    if node_states is None:
        return Memory(states, text.mask, text.copy_ids, summary)
    mask = functional.pad(text.mask, (0, NUM_CORE_NODES), value=True)
    copy_ids = functional.pad(text.copy_ids, (0, NUM_CORE_NODES), value=PAD_ID)
    return Memory(torch.cat([states, node_states], 1), mask, copy_ids, summary)
