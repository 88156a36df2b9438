"""The key of each layer in `weights.safetensors`, by class and attribute name. Stored keys must never change."""

from torch import nn

from kg_pipeline.qa.models.abwim import ABWIM
from kg_pipeline.qa.models.base import RelationScorer
from kg_pipeline.qa.models.coverage_attention import CoverageScorer, RecurrentCoverageScorer
from kg_pipeline.qa.models.embedding_layers import RelationEmbedding, WordEmbedding
from kg_pipeline.qa.models.irn import IRN
from kg_pipeline.qa.models.layers import BiLSTM, ConvolutionalEncoder
from kg_pipeline.qa.models.siamese import BiCNN, HRBiLSTM
from kg_pipeline.qa.models.whole_path import PathScorer

STORED_NAMES: dict[type[nn.Module], dict[str, str]] = {
    BiLSTM: {"forward_lstm": "rightward", "backward_lstm": "leftward"},
    ConvolutionalEncoder: {"convolution": "windows"},
    WordEmbedding: {"embedding_bag": "table"},
    RelationEmbedding: {"embedding": "own", "graph_projection": "project"},
    RelationScorer: {"word_embedding": "words", "relation_embedding": "steps"},
    CoverageScorer: {
        "attention_features": "cue",
        "location_conv": "trail",
        "alignment_projection": "after",
        "attention_head": "look",
        "question_projection": "gist",
        "transition_projection": "sequel",
        # The transformer subclass has these two. Naming that class here would import transformers for every scorer.
        "name_projection": "rename",
        "name_vectors": "names",
    },
    RecurrentCoverageScorer: {"lstm": "context", "key_projection": "key"},
    IRN: {"terminal_embedding": "terminal", "question_projection": "into_question", "state_projection": "into_state"},
    PathScorer: {"question_update": "update"},
    ABWIM: {
        "lstm": "context",
        "attention_projection": "affinity",
        "convolutions": "windows",
        "output_layer": "verdict",
    },
    HRBiLSTM: {"lower_lstm": "lower", "upper_lstm": "upper"},
    BiCNN: {"question_cnn": "question_side", "path_cnn": "path_side"},
}
