"""The Interpretable Reasoning Network (Zhou et al., COLING 2018)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kg_pipeline.qa.models.base import RelationScorer, ScorerState
from kg_pipeline.qa.models.embedding_layers import RelationEmbedding, WordEmbedding
from kg_pipeline.qa.models.layers import gather_rows
from kg_pipeline.qa.models.vocabulary import END_TOKEN, ScorerVocabulary
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.mentions import Tokens


class IRN(RelationScorer):
    """Subtracts each relation of the path from the question's bag of words, and adds it to a reasoning state.

        logit(r) = (M_q r) . question + (M_s r) . state

    A relation's gain is its logit minus that of the terminal relation, so the search stops exactly when the terminal
    relation has the highest logit.

    Args:
        settings: Provides `dim` and `dropout`.
        vocabulary: The words and relations to embed.
    """

    def __init__(self, settings: QASettings, vocabulary: ScorerVocabulary) -> None:
        super().__init__()
        self.word_embedding = WordEmbedding(vocabulary, settings.dim)
        self.relation_embedding = RelationEmbedding(vocabulary, settings.dim, init_std=0.1)
        self.terminal_embedding = nn.Parameter(torch.zeros(settings.dim))
        self.question_projection = nn.Linear(settings.dim, settings.dim, bias=False)
        self.state_projection = nn.Linear(settings.dim, settings.dim, bias=False)
        self.dropout = nn.Dropout(settings.dropout)

    def encode_relations(self, directed_relations: Tensor) -> Tensor:
        return self._project_relations(self.relation_embedding(directed_relations))

    def encode_questions(self, questions: Sequence[Tokens]) -> ScorerState:
        word_vectors, _ = self.word_embedding([(*tokens, END_TOKEN) for tokens in questions])
        question_vectors = self.dropout(word_vectors).sum(dim=1)
        memory = torch.cat([question_vectors, torch.zeros_like(question_vectors)], dim=1)  # [question; state]
        return {"memory": memory, "path_score": memory.new_zeros(len(memory))}

    def score_candidates(self, state: ScorerState, relation_table: Tensor, candidates: Tensor) -> Tensor:
        differences = gather_rows(relation_table, candidates) - self._project_relations(self.terminal_embedding)
        gains = differences @ state["memory"][..., None]
        return state["path_score"][:, None] + gains[..., 0]

    def advance_state(self, state: ScorerState, relation_table: Tensor, relation_indices: Tensor) -> ScorerState:
        question_update, state_update = gather_rows(relation_table, relation_indices).chunk(2, dim=1)
        memory = state["memory"] + torch.cat([-question_update, state_update], dim=1)
        path_scores = self.score_candidates(state, relation_table, relation_indices[:, None])[:, 0]
        return {"memory": memory, "path_score": path_scores}

    def _project_relations(self, relation_vectors: Tensor) -> Tensor:
        """Return `[M_q r; M_s r]`."""
        return torch.cat([self.question_projection(relation_vectors), self.state_projection(relation_vectors)], dim=-1)
