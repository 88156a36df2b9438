"""Everything that a network is built from."""

from typing import TYPE_CHECKING, NamedTuple

from kg_pipeline.qg.data.graph_vectors import GraphVectors
from kg_pipeline.qg.data.vocabulary import Vocabulary
from kg_pipeline.qg.settings import QGSettings

if TYPE_CHECKING:  # transformers takes seconds to import, and only pretrained models need it
    from kg_pipeline.text_models.pretrained import PretrainedEncoder, PretrainedT5


class NetworkSpec(NamedTuple):
    """The settings, data and pretrained models that determine an architecture.

    Attributes:
        settings: The model name, the layer sizes and the dropout probability.
        vocabulary: The source and target tokens.
        num_relations: The number of relations in the training graph.
        vectors: The graph encoder's input vectors, if it has any.
        encoder: The frozen text encoder, if `settings.encoder` names one.
        t5: The pretrained model, if `settings.decoder` names one. The network shares its layers.
    """

    settings: QGSettings
    vocabulary: Vocabulary
    num_relations: int
    vectors: GraphVectors | None = None
    encoder: "PretrainedEncoder | None" = None
    t5: "PretrainedT5 | None" = None
