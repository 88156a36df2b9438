"""The `transformer` scorer: coverage attention over the hidden states of a pretrained encoder."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from embeddings.relation_ids import get_relation
from embeddings.utils.progress import create_progress_bar
from kg_pipeline.qa.models.coverage_attention import CoverageScorer
from kg_pipeline.qa.models.embedding_layers import RelationEmbedding, WordEmbedding
from kg_pipeline.qa.models.vocabulary import ScorerVocabulary
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.questions.question import TOPIC_TOKEN
from kg_pipeline.text_models.pretrained import PretrainedEncoder

_NAME_BATCH_SIZE = 256
_TOPIC_PLACEHOLDER = "x"  # the pretrained tokenizer has no topic token


class TransformerCoverageScorer(CoverageScorer):
    """Fine-tunes a pretrained encoder on the questions. Relation names are encoded once, before fine-tuning.

    Args:
        settings: Provides `encoder`, `dropout` and `mixed_precision`.
        vocabulary: The relations to embed.
        encoder_directory: A saved configuration and tokenizer, or None to load the pretrained `settings.encoder`.
    """

    name_vectors: Tensor

    def __init__(self, settings: QASettings, vocabulary: ScorerVocabulary, encoder_directory: Path | None) -> None:
        if encoder_directory:
            encoder = PretrainedEncoder.from_saved_config(encoder_directory)
        else:
            encoder = PretrainedEncoder.from_pretrained(str(settings.encoder))
        super().__init__(encoder.dim, settings.dropout)
        self.encoder = encoder
        self.word_embedding = WordEmbedding(ScorerVocabulary([], vocabulary.relations), encoder.dim)
        self.relation_embedding = RelationEmbedding(vocabulary, encoder.dim, init_std=0)
        self.name_projection = nn.Linear(encoder.dim, encoder.dim)
        nn.init.eye_(self.name_projection.weight)
        self._use_mixed_precision = settings.mixed_precision
        self._relation_tokens = vocabulary.directed_relation_tokens
        self.register_buffer("name_vectors", torch.zeros(len(vocabulary.relations), encoder.dim))
        if not encoder_directory:
            self._init_name_vectors([", ".join(map(" ".join, phrases)) for phrases in vocabulary.relation_phrases])

    def encode_relations(self, directed_relations: Tensor) -> Tensor:
        texts = [self._relation_tokens[directed_relation] for directed_relation in directed_relations.tolist()]
        word_vectors, mask = self.word_embedding(texts)
        mean_word_vectors = word_vectors.sum(dim=1) / mask.sum(dim=1, keepdim=True)
        name_vectors = self.name_projection(self.name_vectors[get_relation(directed_relations)])
        return self.dropout(name_vectors + mean_word_vectors + self.relation_embedding(directed_relations))

    def encode_tokens(self, questions: Sequence[Tokens]) -> tuple[Tensor, Tensor, Tensor]:
        texts = [" ".join(tokens).replace(TOPIC_TOKEN, _TOPIC_PLACEHOLDER) or "?" for tokens in questions]
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._use_mixed_precision and self.training):
            hidden_states, mask = self.encoder(texts)
        hidden_states = _standardize_vectors(hidden_states.float())
        return hidden_states, hidden_states, mask

    @torch.no_grad()
    def _init_name_vectors(self, names: list[str]) -> None:
        """Mean-pool the encoder's states for each relation name, in batches of similar lengths."""
        self.encoder.eval()
        order = sorted(range(len(names)), key=lambda index: len(names[index]))
        with create_progress_bar("Encoding relations", len(names), "relation") as progress_bar:
            for batch in torch.tensor(order).split(_NAME_BATCH_SIZE):
                hidden_states, mask = self.encoder([names[index] for index in batch])
                self.name_vectors[batch] = (hidden_states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
                progress_bar.update(len(batch))
        self.name_vectors = _standardize_vectors(self.name_vectors - self.name_vectors.mean(dim=0))


def _standardize_vectors(vectors: Tensor) -> Tensor:
    """Apply layer normalization, because pretrained models differ in the scale of their hidden states."""
    return nn.functional.layer_norm(vectors, vectors.shape[-1:])
