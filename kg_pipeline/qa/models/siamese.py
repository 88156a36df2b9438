"""Scorers that take the cosine similarity of a question vector and a path vector."""

import torch
from torch import Tensor, nn

from kg_pipeline.qa.models.base import ScorerState
from kg_pipeline.qa.models.layers import BiLSTM, ConvolutionalEncoder, max_pool
from kg_pipeline.qa.models.vocabulary import ScorerVocabulary
from kg_pipeline.qa.models.whole_path import PathScorer
from kg_pipeline.qa.settings import QASettings


class SiameseScorer(PathScorer):
    """Represents a question `q` and a path `p` by one vector each. The dynamic question is `W[q; p] + b`.

    Args:
        settings: Provides `dim`, `dropout` and `dynamic`.
        vocabulary: The words and relations to embed.
        embed_whole_words: If False, words are embedded by their character trigrams only.
    """

    def __init__(self, settings: QASettings, vocabulary: ScorerVocabulary, embed_whole_words: bool) -> None:
        super().__init__(settings, vocabulary, embed_whole_words)
        self.question_update = nn.Linear(2 * settings.dim, settings.dim)

    def compute_similarity(self, questions: ScorerState, paths: ScorerState) -> Tensor:
        return torch.cosine_similarity(questions["vector"], paths["vector"])

    def update_questions(self, questions: ScorerState, paths: ScorerState) -> ScorerState:
        return {"vector": self.question_update(torch.cat([questions["vector"], paths["vector"]], dim=1))}


class HRBiLSTM(SiameseScorer):
    """The hierarchical residual BiLSTM (Yu et al., ACL 2017).

    The question passes through two BiLSTMs with a residual connection. The path is encoded both as a sequence of
    relations and as a sequence of words.

    Args:
        settings: Provides `dim`, `dropout` and `dynamic`.
        vocabulary: The words and relations to embed.
    """

    def __init__(self, settings: QASettings, vocabulary: ScorerVocabulary) -> None:
        super().__init__(settings, vocabulary, embed_whole_words=True)
        self.lower_lstm = BiLSTM(settings.dim)
        self.upper_lstm = BiLSTM(settings.dim)

    def encode_word_vectors(self, word_vectors: Tensor, mask: Tensor) -> ScorerState:
        lower_states = self.lower_lstm(word_vectors, mask)
        upper_states = self.upper_lstm(self.dropout(lower_states), mask)
        return {"vector": max_pool(lower_states + upper_states, mask)}

    def encode_paths(self, paths: Tensor) -> ScorerState:
        word_vectors, word_mask = self._embed_path_words(paths)
        relation_mask = torch.ones_like(paths, dtype=torch.bool)
        relation_states = self.lower_lstm(self.dropout(self.relation_embedding(paths)), relation_mask)
        word_states = self.lower_lstm(word_vectors, word_mask)
        hidden_states = torch.cat([relation_states, word_states], dim=1)
        return {"vector": max_pool(hidden_states, torch.cat([relation_mask, word_mask], dim=1))}


class BiCNN(SiameseScorer):
    """Two convolutional encoders over character trigrams (Yih et al., ACL 2015).

    Args:
        settings: Provides `dim`, `dropout` and `dynamic`.
        vocabulary: The words and relations to embed.
    """

    def __init__(self, settings: QASettings, vocabulary: ScorerVocabulary) -> None:
        super().__init__(settings, vocabulary, embed_whole_words=False)
        self.question_cnn = ConvolutionalEncoder(settings.dim)
        self.path_cnn = ConvolutionalEncoder(settings.dim)
        # The published model has no relation embeddings, so only the projected graph embeddings contribute.
        self.relation_embedding.embedding.requires_grad_(False)
        self.relation_embedding.embedding.weight.zero_()

    def encode_word_vectors(self, word_vectors: Tensor, mask: Tensor) -> ScorerState:
        return {"vector": self.question_cnn(word_vectors, mask)}

    def encode_paths(self, paths: Tensor) -> ScorerState:
        word_vectors, mask = self._embed_path_words(paths)
        return {"vector": self.path_cnn(word_vectors, mask) + self.relation_embedding(paths).sum(dim=1)}
