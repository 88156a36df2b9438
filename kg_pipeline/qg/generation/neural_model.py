"""A network together with its featurization, device and numerical precision."""

from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import torch

from embeddings.utils.devices import disable_tf32, resolve_device, use_torch_threads
from kg_pipeline.qg.data.features import FeatureConfig, TripleFeatures
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.data.subwords import SubwordTokenizer
from kg_pipeline.qg.data.triples import NamedTriples
from kg_pipeline.qg.data.word_states import compute_cached_word_states, compute_word_states
from kg_pipeline.qg.decoding.search import beam_search, sample_sequences
from kg_pipeline.qg.models.networks import NETWORKS
from kg_pipeline.qg.models.spec import NetworkSpec
from kg_pipeline.qg.models.stored_names import STORED_NAMES
from kg_pipeline.qg.settings import QGSettings
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.text_models.seeding import fork_seeded_rng
from kg_pipeline.text_models.stored_names import register_stored_names
from kg_pipeline.utils.chunking import split_into_chunks

_MAX_BATCH_HYPOTHESES = 2_048
_MAX_BATCH_TRIPLES = 512
_MIN_BFLOAT16_COMPUTE_CAPABILITY = 8


class NeuralModel:
    """Builds the network that `spec.settings.model` names, with seeded initial weights.

    Args:
        spec: What the network is built from.

    Attributes:
        network: The trainable module.
    """

    def __init__(self, spec: NetworkSpec) -> None:
        settings = spec.settings
        self._device = resolve_device(settings.device)
        self._uses_bfloat16 = settings.mixed_precision and _has_native_bfloat16(self._device)
        with fork_seeded_rng(np.random.default_rng(settings.seed)):
            self.network = NETWORKS[settings.model](spec).to(self._device)
        register_stored_names(self.network, STORED_NAMES)
        self._encoder = spec.encoder.eval().to(self._device) if spec.encoder else None

        max_neighbors = settings.neighbours if self.network.uses_neighbors else 0
        self._feature_config = FeatureConfig(
            vocabulary=spec.vocabulary,
            include_types=self.network.uses_types,
            can_copy=self.network.decoder.can_copy,
            max_neighbors=max_neighbors if settings.uses_graph_encoder else None,
            vectors=spec.vectors,
            device=self._device,
            subword_tokenizer=SubwordTokenizer(spec.t5.tokenizer) if spec.t5 else None,
        )

    def enable_autocast(self) -> AbstractContextManager[object]:
        """Return a context that enables bfloat16 if the settings request it and the device supports it."""
        return torch.autocast(self._device.type, torch.bfloat16, enabled=self._uses_bfloat16)

    def build_features(self, triples: NamedTriples, context: GraphContext, use_cache: bool = False) -> TripleFeatures:
        """Featurize triples for the network.

        Args:
            triples: Triples of `context.kb`.
            context: Their graph.
            use_cache: Whether the frozen encoder's states are cached on disk.

        Returns:
            The features.
        """
        compute_states = compute_cached_word_states if use_cache else compute_word_states
        encode_phrases = partial(compute_states, self._encoder) if self._encoder else None
        with self.enable_autocast():
            return TripleFeatures(triples, context, self._feature_config, encode_phrases)

    def decode_templates(
        self, triples: NamedTriples, context: GraphContext, settings: QGSettings
    ) -> list[dict[Tokens, float]]:
        """Generate templates by beam search or, if `settings.search` is `consensus`, by sampling.

        Args:
            triples: Triples of `context.kb`.
            context: Their graph.
            settings: The search settings and the thread count.

        Returns:
            For each triple, its templates with their log probabilities, or with their relative sample frequencies.
        """
        is_sampling = settings.search == "consensus"
        search = sample_sequences if is_sampling else beam_search
        num_hypotheses = settings.samples if is_sampling else settings.beam
        batch_size = min(_MAX_BATCH_HYPOTHESES // num_hypotheses, _MAX_BATCH_TRIPLES)
        # oneDNN caches a kernel for each batch shape, which fragments the heap without bound. Only bfloat16 needs it.
        onednn_flags = torch.backends.mkldnn.flags(enabled=self._uses_bfloat16, allow_tf32=None)
        scored_templates = []
        with use_torch_threads(settings.threads), torch.no_grad(), self.enable_autocast(), disable_tf32(), onednn_flags:
            features = self.build_features(triples, context)
            for triple_indices in split_into_chunks(np.arange(len(triples)), batch_size):
                batch = features.build_batch(triple_indices)
                results = search(self.network.decoder, self.network.encode(batch), num_hypotheses)
                for index, sequences in enumerate(results):
                    scores = {features.decode_template(batch, index, ids): score for ids, score in sequences}
                    scored_templates.append(scores)
        return scored_templates


def _has_native_bfloat16(device: torch.device) -> bool:
    """Exclude emulated bfloat16, which is many times slower than float32."""
    if device.type == "cuda":
        # `torch.cuda.is_bf16_supported` checks only the current GPU.
        return torch.cuda.get_device_capability(device)[0] >= _MIN_BFLOAT16_COMPUTE_CAPABILITY
    return any(is_supported for name, is_supported in torch.cpu.get_capabilities().items() if name.endswith("_bf16"))
