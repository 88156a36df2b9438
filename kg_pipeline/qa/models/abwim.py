"""The attention-based word-level interaction model (Zhang et al., 2018)."""

import torch
from torch import Tensor, nn

from kg_pipeline.qa.models.base import ScorerState
from kg_pipeline.qa.models.layers import MASKED_LOGIT, BiLSTM, max_pool
from kg_pipeline.qa.models.vocabulary import ScorerVocabulary
from kg_pipeline.qa.models.whole_path import PathScorer
from kg_pipeline.qa.settings import QASettings

_KERNEL_SIZES = (1, 3, 5)
_FILTERS_PER_KERNEL_SIZE = 50


class ABWIM(PathScorer):
    """Aligns the question's words with the path's before pooling.

    Its layers are a shared BiLSTM, attention, convolutions and a linear output. The dynamic question is
    `W(Q - context) + b`.

    Args:
        settings: Provides `dim`, `dropout` and `dynamic`.
        vocabulary: The words and relations to embed.
    """

    def __init__(self, settings: QASettings, vocabulary: ScorerVocabulary) -> None:
        super().__init__(settings, vocabulary)
        dim = settings.dim
        self.lstm = BiLSTM(dim)
        self.attention_projection = nn.Linear(dim, dim, bias=False)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(2 * dim, _FILTERS_PER_KERNEL_SIZE, size, padding=size // 2) for size in _KERNEL_SIZES
        )
        self.output_layer = nn.Linear(_FILTERS_PER_KERNEL_SIZE * len(_KERNEL_SIZES), 1)
        self.question_update = nn.Linear(dim, dim)
        nn.init.eye_(self.attention_projection.weight)
        nn.init.eye_(self.question_update.weight)

    def encode_word_vectors(self, word_vectors: Tensor, mask: Tensor) -> ScorerState:
        return {"hidden_states": self.lstm(word_vectors, mask), "mask": mask}

    def encode_paths(self, paths: Tensor) -> ScorerState:
        word_vectors, word_mask = self._embed_path_words(paths)
        relation_vectors = self.dropout(self.relation_embedding(paths))
        mask = torch.cat([torch.ones_like(paths, dtype=torch.bool), word_mask], dim=1)
        hidden_states = self.lstm(torch.cat([relation_vectors, word_vectors], dim=1), mask)
        return {"hidden_states": hidden_states, "keys": self.attention_projection(hidden_states), "mask": mask}

    def compute_similarity(self, questions: ScorerState, paths: ScorerState) -> Tensor:
        mask = questions["mask"]
        context = self._compute_context(questions, paths)
        interactions = torch.cat([questions["hidden_states"], context], dim=2) * mask[..., None]
        features = [max_pool(convolution(interactions.mT).mT, mask) for convolution in self.convolutions]
        return self.output_layer(self.dropout(torch.cat(features, dim=1).relu()))[:, 0]

    def update_questions(self, questions: ScorerState, paths: ScorerState) -> ScorerState:
        context = self._compute_context(questions, paths)
        return {"hidden_states": self.question_update(questions["hidden_states"] - context)}

    def _compute_context(self, questions: ScorerState, paths: ScorerState) -> Tensor:
        """Return each question token's attention-weighted mean of the path's hidden states."""
        logits = questions["hidden_states"] @ paths["keys"].mT
        attention = logits.masked_fill(~paths["mask"][:, None], MASKED_LOGIT).softmax(dim=2)
        return attention @ paths["hidden_states"]
