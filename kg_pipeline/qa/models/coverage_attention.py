"""The `reader` scorer: location-sensitive attention over the question, with coverage of the words already explained."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from embeddings.relation_ids import get_relation
from kg_pipeline.qa.models.base import RelationScorer, ScorerState
from kg_pipeline.qa.models.embedding_layers import RelationEmbedding, WordEmbedding
from kg_pipeline.qa.models.layers import MASKED_LOGIT, BiLSTM, gather_rows, max_pool
from kg_pipeline.qa.models.vocabulary import END_TOKEN, START_TOKEN, ScorerVocabulary
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.mentions import Tokens

_ATTENTION_DIM = 64
_NUM_LOCATION_FEATURES = 3  # the last alignment, the coverage, and the cumulative last alignment
_LOCATION_RADIUS = 4  # tokens on either side
_LOCATION_FEATURE_SCALE = 4
_ATTENTION_LOGIT_SCALE = 4
_ACTIVATION_SCALE = 2


class CoverageScorer(RelationScorer):
    """Scores a path as the sum of its relations' gains, so that a path is extended while some gain is positive.

        gain(r) = log sum_i attention(i) exp(key_i . r) + query . r + continuation_bias

    `attention` is a distribution over the question's tokens. It depends on the alignment of the last relation (the
    posterior over the tokens that explain it) and on the coverage (the sum of all alignments so far), but not on the
    hop number. So it generalizes to relation orders and path lengths that training did not have.

    Args:
        dim: The size of token and relation vectors.
        dropout: The dropout probability.
    """

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.scale = dim**-0.5
        self.dropout = nn.Dropout(dropout)
        self.attention_features = nn.Linear(dim, _ATTENTION_DIM)
        self.location_conv = nn.Conv1d(
            _NUM_LOCATION_FEATURES, _ATTENTION_DIM, kernel_size=2 * _LOCATION_RADIUS + 1, padding=_LOCATION_RADIUS
        )
        self.alignment_projection = nn.Linear(_ATTENTION_DIM, _ATTENTION_DIM)
        self.attention_head = nn.Linear(_ATTENTION_DIM, 2)  # a token's attention logit and continuation bias
        self.question_projection = nn.Linear(dim, dim)
        self.transition_projection = nn.Linear(dim, dim, bias=False)

    @abstractmethod
    def encode_tokens(self, questions: Sequence[Tokens]) -> tuple[Tensor, Tensor, Tensor]:
        """Encode each token in context. Position 0 must be a start token.

        Args:
            questions: The tokens of each question.

        Returns:
            Hidden states and keys for matching relations, both of shape (batch_size, length, dim), and a Boolean mask
            of shape (batch_size, length), which is False for padding.
        """

    def encode_questions(self, questions: Sequence[Tokens]) -> ScorerState:
        hidden_states, keys, mask = self.encode_tokens(questions)
        alignment = torch.zeros_like(mask, dtype=keys.dtype)
        alignment[:, 0] = 1
        question_vectors = self.question_projection(self.dropout(max_pool(hidden_states, mask)))
        state = {
            "keys": keys * self.scale,
            "attention_features": self.attention_features(hidden_states),
            "mask": mask,
            "question_vector": question_vectors,
            "query": question_vectors,
            "alignment": alignment,
            "coverage": torch.zeros_like(alignment),
            "path_score": alignment.new_zeros(len(mask)),
        }
        return self._update_attention(state)

    def score_candidates(self, state: ScorerState, relation_table: Tensor, candidates: Tensor) -> Tensor:
        scores, _ = self._score_relations(state, gather_rows(relation_table, candidates))
        return scores

    def advance_state(self, state: ScorerState, relation_table: Tensor, relation_indices: Tensor) -> ScorerState:
        relation_vectors = gather_rows(relation_table, relation_indices)
        scores, alignment_logits = self._score_relations(state, relation_vectors[:, None])
        alignment = alignment_logits[:, 0].softmax(dim=1)
        updates = {
            "alignment": alignment,
            "coverage": state["coverage"] + alignment,
            "path_score": scores[:, 0],
            "query": state["question_vector"] + self.transition_projection(relation_vectors),
        }
        return self._update_attention(state | updates)

    def _update_attention(self, state: ScorerState) -> ScorerState:
        """Return `state` with the attention and the continuation bias for the next hop."""
        alignment = state["alignment"]
        features = state["attention_features"]
        cumulative_alignment = alignment.cumsum(dim=1) * state["mask"]
        location_features = torch.stack([alignment, state["coverage"], cumulative_alignment], dim=1)
        hidden = features + self.location_conv(_LOCATION_FEATURE_SCALE * location_features).mT
        hidden = (hidden + self.alignment_projection(alignment[:, None] @ features)).relu()
        attention_logits, token_biases = (_ATTENTION_LOGIT_SCALE * self.attention_head(hidden)).unbind(dim=2)
        log_attention = attention_logits.masked_fill(~state["mask"], MASKED_LOGIT).log_softmax(dim=1)
        continuation_bias = (log_attention.exp() * token_biases).sum(dim=1)
        return state | {"log_attention": log_attention, "continuation_bias": continuation_bias}

    def _score_relations(self, state: ScorerState, relation_vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scores of (batch_size, num_candidates, dim) vectors, and their alignment logits for each token."""
        alignment_logits = relation_vectors @ state["keys"].mT + state["log_attention"][:, None]
        query_scores = (relation_vectors @ state["query"][..., None])[..., 0] * self.scale
        base_scores = (state["path_score"] + state["continuation_bias"])[:, None]
        return base_scores + alignment_logits.logsumexp(dim=2) + query_scores, alignment_logits


class RecurrentCoverageScorer(CoverageScorer):
    """A `CoverageScorer` over a BiLSTM.

    Questions and relations share their word embeddings, so a relation with no training example still matches its name.

    Args:
        settings: Provides `dim` and `dropout`.
        vocabulary: The words and relations to embed.
    """

    def __init__(self, settings: QASettings, vocabulary: ScorerVocabulary) -> None:
        super().__init__(settings.dim, settings.dropout)
        self.word_embedding = WordEmbedding(vocabulary, settings.dim)
        self.relation_embedding = RelationEmbedding(vocabulary, settings.dim, init_std=0)
        self.lstm = BiLSTM(settings.dim)
        self.key_projection = nn.Linear(settings.dim, settings.dim)
        self._relation_tokens = vocabulary.directed_relation_tokens
        self._last_phrases = [phrases[-1] or (END_TOKEN,) for phrases in vocabulary.relation_phrases]

    def encode_relations(self, directed_relations: Tensor) -> Tensor:
        texts = []
        for directed_relation in directed_relations.tolist():
            texts.append(self._relation_tokens[directed_relation])
            texts.append(self._last_phrases[get_relation(directed_relation)])
        word_vectors, mask = self.word_embedding(texts)
        text_vectors = word_vectors.sum(dim=1) / mask.sum(dim=1, keepdim=True).sqrt()
        name_vectors = text_vectors.unflatten(0, (-1, 2)).sum(dim=1)
        return self.dropout(name_vectors + self.relation_embedding(directed_relations))

    def encode_tokens(self, questions: Sequence[Tokens]) -> tuple[Tensor, Tensor, Tensor]:
        word_vectors, mask = self.word_embedding([(START_TOKEN, *tokens, END_TOKEN) for tokens in questions])
        word_vectors = self.dropout(word_vectors)
        lstm_states = _ACTIVATION_SCALE * self.lstm(word_vectors, mask)
        hidden_states = lstm_states + word_vectors
        keys = _ACTIVATION_SCALE * word_vectors + self.key_projection(self.dropout(lstm_states))
        return hidden_states, keys, mask
