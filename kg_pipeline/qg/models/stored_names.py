"""The keys under which weights.safetensors stores the layers. They are part of the file format."""

from torch import nn

from kg_pipeline.qg.models.decoders import AttentionGRU, Decoder, TransformerDecoder, WordDecoder
from kg_pipeline.qg.models.graph_encoder import NodeEmbedding
from kg_pipeline.qg.models.networks import Network
from kg_pipeline.qg.models.t5 import T5Decoder
from kg_pipeline.qg.models.text_encoder import InputEmbedding

# For each class and its subclasses: attribute name to stored name.
STORED_NAMES: dict[type[nn.Module], dict[str, str]] = {
    Network: {
        "input_embedding": "inputs",
        "input_projection": "map",
        "position_embedding": "positions",
        "segment_embedding": "parts",
        "text_encoder": "text",
        "encoder_layers": "layers",
        "node_embedding": "nodes",
        "graph_encoder": "graph",
        "node_projection": "widen",
        "bridge_layer": "start",
    },
    InputEmbedding: {"state_projection": "map", "segment_embedding": "parts"},
    NodeEmbedding: {
        "vector_projections": "maps",
        "role_embedding": "roles",
        "direction_embedding": "directions",
        "relation_embedding": "steps",
        "neighbor_relation_embedding": "steps_around",
    },
    Decoder: {"token_embedding": "words"},
    WordDecoder: {"output_layer": "output", "copy_projection": "copy"},
    AttentionGRU: {"gru_cell": "cell", "attention_output": "combine", "selective_read_projection": "recall"},
    TransformerDecoder: {"input_projection": "map", "position_embedding": "positions"},
    T5Decoder: {"output_weight": "head"},
}
