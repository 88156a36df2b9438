"""The base class of UHop's published scorers, which compare a question with a whole sequence of relations."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor, nn

from kg_pipeline.qa.models.base import RelationScorer, ScorerState, select_state
from kg_pipeline.qa.models.embedding_layers import RelationEmbedding, WordEmbedding
from kg_pipeline.qa.models.layers import PADDING_ID
from kg_pipeline.qa.models.vocabulary import END_TOKEN, ScorerVocabulary
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.mentions import Tokens

_MAX_PAIRS_PER_CHUNK = 4_096


class PathScorer(RelationScorer):
    """Scores the path so far extended by the candidate or, with a dynamic question, the candidate alone.

    Args:
        settings: Provides `dim`, `dropout` and `dynamic`.
        vocabulary: The words and relations to embed.
        embed_whole_words: If False, words are embedded by their character trigrams only.
    """

    def __init__(self, settings: QASettings, vocabulary: ScorerVocabulary, embed_whole_words: bool = True) -> None:
        super().__init__()
        self.has_dynamic_question = settings.dynamic
        self.word_embedding = WordEmbedding(vocabulary, settings.dim, embed_whole_words)
        self.relation_embedding = RelationEmbedding(vocabulary, settings.dim, init_std=0.3)
        self.dropout = nn.Dropout(settings.dropout)
        self._relation_tokens = vocabulary.directed_relation_tokens

    @abstractmethod
    def encode_word_vectors(self, word_vectors: Tensor, mask: Tensor) -> ScorerState:
        """Encode embedded questions.

        Args:
            word_vectors: Vectors of shape (batch_size, length, dim).
            mask: Booleans of shape (batch_size, length), False for padding.

        Returns:
            The representation of each question.
        """

    @abstractmethod
    def encode_paths(self, paths: Tensor) -> ScorerState:
        """Encode relation paths of one length.

        Args:
            paths: Directed relation ids of shape (batch_size, num_hops).

        Returns:
            The representation of each path.
        """

    @abstractmethod
    def compute_similarity(self, questions: ScorerState, paths: ScorerState) -> Tensor:
        """Score each question against the path in the same row.

        Args:
            questions: Question representations.
            paths: As many path representations.

        Returns:
            Scores of shape (batch_size,).
        """

    @abstractmethod
    def update_questions(self, questions: ScorerState, paths: ScorerState) -> ScorerState:
        """Compute UHop's dynamic question representation: what remains to be answered after a hop.

        Args:
            questions: Question representations.
            paths: The representation of the relation that was followed for each.

        Returns:
            The entries of `questions` that change.
        """

    def encode_relations(self, directed_relations: Tensor) -> ScorerState:
        if self.has_dynamic_question:
            return self.encode_paths(directed_relations[:, None])
        return {"directed_relations": directed_relations}

    def encode_questions(self, questions: Sequence[Tokens]) -> ScorerState:
        word_vectors, mask = self.word_embedding([(*tokens, END_TOKEN) for tokens in questions])
        empty_paths = torch.empty(len(questions), 0, dtype=torch.int64, device=self.device)
        return self.encode_word_vectors(self.dropout(word_vectors), mask) | {"path": empty_paths}

    def score_candidates(self, state: ScorerState, relation_table: ScorerState, candidates: Tensor) -> Tensor:
        rows, columns = (candidates != PADDING_ID).nonzero(as_tuple=True)
        row_chunks = rows.split(_MAX_PAIRS_PER_CHUNK)
        candidate_chunks = candidates[rows, columns].split(_MAX_PAIRS_PER_CHUNK)
        score_chunks = []
        for row_chunk, candidate_chunk in zip(row_chunks, candidate_chunks, strict=True):
            score_chunks.append(self._score_pairs(select_state(state, row_chunk), relation_table, candidate_chunk))
        scores = torch.cat(score_chunks)
        return scores.new_zeros(candidates.shape).index_put((rows, columns), scores)

    def advance_state(self, state: ScorerState, relation_table: ScorerState, relation_indices: Tensor) -> ScorerState:
        if self.has_dynamic_question:
            return state | self.update_questions(state, select_state(relation_table, relation_indices))
        return state | {"path": _extend_paths(state, relation_table, relation_indices)}

    def _embed_path_words(self, paths: Tensor) -> tuple[Tensor, Tensor]:
        """Return the word vectors, after dropout, and the mask of each path's concatenated relation names."""
        texts = []
        for path in paths.tolist():
            relation_texts = [self._relation_tokens[directed_relation] for directed_relation in path]
            texts.append(tuple(chain.from_iterable(relation_texts)))
        word_vectors, mask = self.word_embedding(texts)
        return self.dropout(word_vectors), mask

    def _score_pairs(self, state: ScorerState, relation_table: ScorerState, relation_indices: Tensor) -> Tensor:
        """Score one candidate for each row of `state`, encoding each distinct path once."""
        if self.has_dynamic_question:
            return self.compute_similarity(state, select_state(relation_table, relation_indices))
        paths = _extend_paths(state, relation_table, relation_indices)
        distinct_paths, inverse_indices = paths.unique(dim=0, return_inverse=True)
        return self.compute_similarity(state, select_state(self.encode_paths(distinct_paths), inverse_indices))


def _extend_paths(state: ScorerState, relation_table: ScorerState, relation_indices: Tensor) -> Tensor:
    return torch.cat([state["path"], relation_table["directed_relations"][relation_indices, None]], dim=1)
