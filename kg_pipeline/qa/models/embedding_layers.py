"""Embedding layers for words and directed relations."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from embeddings.relation_ids import count_directed_relations, get_relation, is_inverse
from kg_pipeline.qa.models.layers import PADDING_ID, gather_rows
from kg_pipeline.qa.models.vocabulary import END_TOKEN, START_TOKEN, ScorerVocabulary
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.utils.ragged import pad_sequences

_MAX_CACHED_WORDS = 1 << 17
_WORD_INIT_STD = 0.1
_WORD_EMBEDDING_SCALE = 3
_MIN_MEAN_NORM = 1e-12


class WordEmbedding(nn.Module):
    """Embeds a word as a weighted sum of its character trigrams' vectors, so that unseen words have a vector too.

    Args:
        vocabulary: The words and relations whose trigrams get a vector.
        dim: The embedding size.
        embed_whole_words: Whether to add a separate vector for each word of the vocabulary.
    """

    def __init__(self, vocabulary: ScorerVocabulary, dim: int, embed_whole_words: bool = True) -> None:
        super().__init__()
        relation_words = chain.from_iterable(vocabulary.directed_relation_tokens)
        words = sorted({START_TOKEN, END_TOKEN, *vocabulary.words, *relation_words})
        trigrams = sorted(set(chain.from_iterable(map(_extract_trigrams, words))))
        whole_words = words if embed_whole_words else []
        self._trigram_indices = {trigram: index for index, trigram in enumerate(trigrams)}
        self._word_indices = {word: index for index, word in enumerate(whole_words, len(trigrams))}
        self._get_features = lru_cache(_MAX_CACHED_WORDS)(self._compute_features)
        self.embedding_bag = nn.EmbeddingBag(len(trigrams) + len(whole_words), dim, mode="sum")
        nn.init.normal_(self.embedding_bag.weight, std=_WORD_INIT_STD)

    def forward(self, texts: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
        """Embed a batch of texts.

        Args:
            texts: The tokens of each text.

        Returns:
            Vectors of shape (batch_size, length, dim), which are zero for padding, and a Boolean mask of shape
            (batch_size, length), which is False for padding.
        """
        distinct_words: dict[str, int] = {}
        sequences = []
        for tokens in texts:
            sequences.append([distinct_words.setdefault(word, len(distinct_words)) for word in tokens])
        feature_indices, feature_weights = zip(*map(self._get_features, distinct_words), strict=True)
        offsets = np.cumsum([0, *map(len, feature_indices[:-1])])
        new_tensor = self.embedding_bag.weight.new_tensor
        word_vectors = self.embedding_bag(
            new_tensor(np.concatenate(feature_indices), dtype=torch.int64),
            new_tensor(offsets, dtype=torch.int64),
            new_tensor(np.concatenate(feature_weights)),
        )
        word_indices = new_tensor(pad_sequences(sequences, PADDING_ID), dtype=torch.int64)
        mask = word_indices != PADDING_ID
        return gather_rows(word_vectors, word_indices) * mask[..., None], mask

    def _compute_features(self, word: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a word's embedding indices and their weights. The whole word has the variance of all its trigrams."""
        known_trigrams = [trigram for trigram in _extract_trigrams(word) if trigram in self._trigram_indices]
        indices = [self._trigram_indices[trigram] for trigram in known_trigrams]
        weights = [len(word) ** -0.5] * len(indices)
        if word in self._word_indices:
            indices.append(self._word_indices[word])
            weights.append(1.0)
        return np.array(indices, np.int64), _WORD_EMBEDDING_SCALE * np.array(weights, np.float32)


class RelationEmbedding(nn.Module):
    """Embeds a directed relation as a learned vector, plus a projection of its graph embedding if there is one.

    Args:
        vocabulary: The relations and their graph embeddings.
        dim: The embedding size.
        init_std: The standard deviation of the initial vectors.
    """

    graph_vectors: Tensor

    def __init__(self, vocabulary: ScorerVocabulary, dim: int, init_std: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(count_directed_relations(len(vocabulary.relations)), dim)
        nn.init.normal_(self.embedding.weight, std=init_std)
        self.graph_projection = None
        if vocabulary.relation_vectors is not None:
            vectors = torch.tensor(vocabulary.relation_vectors)
            mean_norm = vectors.norm(dim=1).mean().clamp(min=_MIN_MEAN_NORM)
            self.register_buffer("graph_vectors", vectors / mean_norm, persistent=False)
            self.graph_projection = nn.Linear(vectors.shape[1], 2 * dim, bias=False)  # one half for each direction

    def forward(self, directed_relations: Tensor) -> Tensor:
        """Embed directed relations.

        Args:
            directed_relations: Integer ids of any shape.

        Returns:
            Vectors of shape (*directed_relations.shape, dim).
        """
        vectors = self.embedding(directed_relations)
        if self.graph_projection is None:
            return vectors
        projected = self.graph_projection(self.graph_vectors[get_relation(directed_relations)])
        forward_vectors, inverse_vectors = projected.chunk(2, dim=-1)
        return vectors + torch.where(is_inverse(directed_relations)[..., None], inverse_vectors, forward_vectors)


def _extract_trigrams(word: str) -> list[str]:
    padded_word = f"#{word}#"
    return [padded_word[start : start + 3] for start in range(len(word))]
