"""Featurization and batching of triples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, permutations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from embeddings.relation_ids import get_direction, get_relation
from kg_pipeline.qg.data.batch import NUM_CORE_NODES, Batch, GraphBatch, NodeRole, TextBatch
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.data.graph_vectors import GraphVectors
from kg_pipeline.qg.data.neighbors import ENTITY_COLUMNS, NeighborSample, sample_neighbors
from kg_pipeline.qg.data.segments import ANSWER_NAME_SEGMENT, NUM_SEGMENTS, build_segments
from kg_pipeline.qg.data.subwords import SubwordTokenizer
from kg_pipeline.qg.data.triples import NamedTriples
from kg_pipeline.qg.data.vocabulary import EOS_ID, PAD_ID, UNK_ID, Vocabulary
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.utils.ragged import gather_ragged_indices, pad_sequences

_EMPTY_PHRASE_ID = 0
_CLIQUE_SOURCES, _CLIQUE_TARGETS = np.array(list(permutations(range(NUM_CORE_NODES), 2))).T


@dataclass(frozen=True)
class FeatureConfig:
    """The inputs that a network needs.

    Attributes:
        vocabulary: The network's vocabulary.
        include_types: Whether the text includes entity types.
        can_copy: Whether the decoder has a copy mechanism.
        max_neighbors: The number of edges to sample for each entity, or None if there is no graph encoder.
        vectors: The graph encoder's input vectors, if it has any.
        device: The device of the batches.
        subword_tokenizer: Set if the vocabulary consists of a pretrained decoder's subwords.
    """

    vocabulary: Vocabulary
    include_types: bool
    can_copy: bool
    max_neighbors: int | None
    vectors: GraphVectors | None
    device: torch.device
    subword_tokenizer: SubwordTokenizer | None


class TripleFeatures:
    """Triples that are tokenized once and then served in batches. Each distinct phrase is stored once.

    The extended vocabulary is the network's vocabulary followed by the out-of-vocabulary tokens of these triples.

    Args:
        triples: Triples of `context.kb`.
        context: Their graph.
        config: The inputs that the network needs.
        encode_phrases: Returns a frozen encoder's states of shape (num_words, encoder_dim), if there is one.
    """

    def __init__(
        self,
        triples: NamedTriples,
        context: GraphContext,
        config: FeatureConfig,
        encode_phrases: Callable[[Sequence[Tokens]], np.ndarray] | None = None,
    ) -> None:
        self._directed_triples = triples.indices
        self._context = context
        self._config = config

        has_subwords = config.subword_tokenizer is not None
        segments = build_segments(triples, context, config.include_types, include_separators=has_subwords)
        ids_by_phrase: dict[Tokens, int] = {(): _EMPTY_PHRASE_ID}
        self._phrase_ids = np.stack([_assign_ids(segment, ids_by_phrase) for segment in segments], 1)
        phrases = list(ids_by_phrase)
        if has_subwords:
            phrases = [self._split_words((*phrase, ":")) if phrase else phrase for phrase in phrases]
        self._phrase_offsets = np.cumsum([0, *map(len, phrases)])

        self._extended_token_ids = {token: token_id for token_id, token in enumerate(config.vocabulary.tokens)}
        self._phrase_token_ids = _assign_ids(chain.from_iterable(phrases), self._extended_token_ids)
        self._extended_tokens = list(self._extended_token_ids)
        self._encoder_states = encode_phrases(phrases) if encode_phrases else None

    @property
    def source_lengths(self) -> np.ndarray:
        """The number of input tokens of each triple."""
        return np.diff(self._phrase_offsets)[self._phrase_ids].sum(1)

    def build_batch(
        self, triple_indices: np.ndarray, rng: np.random.Generator | None = None, input_dropout: float = 0
    ) -> Batch:
        """Collate the network's input.

        Input dropout trains the network to work without each feature, and to infer nothing from its absence.

        Args:
            triple_indices: The indices of the batch's triples, of shape (batch_size,).
            rng: Draws the dropout masks and the neighbors. If None, there is no dropout and no randomness.
            input_dropout: The probability with which each of a triple's answer name, relation id and graph vectors
                is dropped.

        Returns:
            The batch.
        """
        mask_shape = (3, len(triple_indices))
        dropout_masks = rng.random(mask_shape) < input_dropout if rng else np.zeros(mask_shape, bool)
        drops_answer_name, drops_relation_id, drops_vectors = dropout_masks
        directed_triples = self._directed_triples[triple_indices]
        phrase_ids = self._phrase_ids[triple_indices]
        phrase_ids[drops_answer_name, ANSWER_NAME_SEGMENT] = _EMPTY_PHRASE_ID
        text, extended_source_ids = self._build_text_batch(phrase_ids, get_direction(directed_triples[:, 1]))
        if self._config.max_neighbors is None:
            return Batch(text, None, extended_source_ids)
        neighbors = sample_neighbors(self._context.kb.adjacency, directed_triples, self._config.max_neighbors, rng)
        graph = self._build_graph_batch(directed_triples, neighbors, drops_relation_id, drops_vectors)
        return Batch(text, graph, extended_source_ids)

    def encode_template(self, template: Tokens) -> list[int]:
        """Convert a reference template to token ids.

        Args:
            template: The words of a question about one of the triples.

        Returns:
            Extended vocabulary ids, followed by `EOS_ID`.
        """
        return [*(self._extended_token_ids.get(token, UNK_ID) for token in self._split_words(template)), EOS_ID]

    def build_targets(self, batch: Batch, encoded_templates: Sequence[list[int]]) -> Tensor:
        """Convert reference templates to the decoder's output ids.

        Args:
            batch: The input.
            encoded_templates: A result of `encode_template` for each triple of `batch`.

        Returns:
            Padded output ids of shape (batch_size, target_length). A token outside the target vocabulary becomes a
            copy of its first occurrence in the source if that is possible, and otherwise `UNK_ID`.
        """
        token_ids = pad_sequences(encoded_templates, PAD_ID)
        target_vocab_size = self._config.vocabulary.target_vocab_size
        is_copy_source = (token_ids[:, :, None] == batch.extended_source_ids[:, None, :]) & self._config.can_copy
        fallback_ids = np.where(is_copy_source.any(2), target_vocab_size + is_copy_source.argmax(2), UNK_ID)
        return self._to_tensor(np.where(token_ids < target_vocab_size, token_ids, fallback_ids))

    def decode_template(self, batch: Batch, batch_index: int, output_ids: Sequence[int]) -> Tokens:
        """Convert a decoder's output to words.

        Args:
            batch: The input.
            batch_index: The index in `batch` of the triple that `output_ids` was decoded for.
            output_ids: Output ids without `BOS_ID` and `EOS_ID`.

        Returns:
            The template.
        """
        target_vocab_size = self._config.vocabulary.target_vocab_size
        source_ids = batch.extended_source_ids[batch_index]
        tokens = tuple(
            self._extended_tokens[output if output < target_vocab_size else source_ids[output - target_vocab_size]]
            for output in output_ids
        )
        subword_tokenizer = self._config.subword_tokenizer
        return subword_tokenizer.join_subwords(tokens) if subword_tokenizer else tokens

    def _split_words(self, words: Tokens) -> Tokens:
        """Return subwords if the vocabulary consists of them, and otherwise `words`."""
        subword_tokenizer = self._config.subword_tokenizer
        return subword_tokenizer.split_words(words) if subword_tokenizer else words

    def _build_text_batch(self, phrase_ids: np.ndarray, directions: np.ndarray) -> tuple[TextBatch, np.ndarray]:
        """Return `Batch.text` and `Batch.extended_source_ids` for phrase ids of shape (batch_size, NUM_SEGMENTS)."""
        vocabulary = self._config.vocabulary
        token_indices, phrase_lengths = gather_ragged_indices(self._phrase_offsets, phrase_ids.ravel())
        segment_ids = np.arange(NUM_SEGMENTS) + NUM_SEGMENTS * directions[:, None]
        segment_lengths = phrase_lengths.reshape(-1, NUM_SEGMENTS)
        source_lengths = segment_lengths.sum(1, keepdims=True)
        mask = np.arange(source_lengths.max()) < source_lengths

        token_ids = self._phrase_token_ids[token_indices]
        source_ids = np.full(mask.shape, PAD_ID)
        source_ids[mask] = token_ids
        first_positions = (source_ids[:, :, None] == source_ids[:, None, :]).argmax(2)
        is_target_token = source_ids < vocabulary.target_vocab_size
        copy_ids = np.where(is_target_token, source_ids, vocabulary.target_vocab_size + first_positions)

        encoder_states = None
        if self._encoder_states is not None:
            encoder_states = self._to_tensor(self._encoder_states[token_indices]).float()
        text = TextBatch(
            token_ids=self._to_tensor(np.where(token_ids < len(vocabulary.tokens), token_ids, UNK_ID)),
            segment_ids=self._to_tensor(np.repeat(segment_ids.ravel(), phrase_lengths)),
            encoder_states=encoder_states,
            segment_lengths=torch.from_numpy(segment_lengths),
            mask=self._to_tensor(mask),
            copy_ids=self._to_tensor(copy_ids),
        )
        return text, source_ids

    def _build_graph_batch(
        self,
        directed_triples: np.ndarray,
        neighbors: NeighborSample,
        drops_relation_id: np.ndarray,
        drops_vectors: np.ndarray,
    ) -> GraphBatch:
        """Look up the node features. Both dropout masks have shape (batch_size,)."""
        neighbor_drops_vectors = drops_vectors[neighbors.triple_indices]
        entities = np.concatenate([directed_triples[:, ENTITY_COLUMNS].ravel(), neighbors.entities])
        is_entity_dropped = np.concatenate([drops_vectors.repeat(len(ENTITY_COLUMNS)), neighbor_drops_vectors])
        training_entities = self._context.training_entity_indices[entities]
        training_entities[(entities < 0) | is_entity_dropped] = -1

        directed_relations = np.concatenate([directed_triples[:, 1], neighbors.directed_relations])
        training_relations = self._context.training_relation_ids[directed_relations]
        # An unseen graph has neither vectors nor known relation ids, so dropping the vectors drops the ids too.
        training_relations[np.concatenate([drops_vectors, neighbor_drops_vectors])] = -1
        relation_ids = training_relations + 1
        relation_ids[np.flatnonzero(drops_relation_id)] = 0

        roles, edge_index, core_nodes = _build_levi_graph(len(directed_triples), neighbors.source_nodes)
        return GraphBatch(
            entity_vectors=self._gather_vectors("entities", training_entities),
            relation_vectors=self._gather_vectors("relations", get_relation(training_relations)),
            relation_ids=self._to_tensor(relation_ids),
            directions=self._to_tensor(get_direction(directed_relations)),
            roles=self._to_tensor(roles),
            edge_index=self._to_tensor(edge_index),
            core_nodes=self._to_tensor(core_nodes),
        )

    def _gather_vectors(self, table_name: str, indices: np.ndarray) -> Tensor:
        """Return float32 rows of a vector table, with zeros for index -1."""
        if self._config.vectors is None:
            return self._to_tensor(np.zeros((len(indices), 0), np.float32))
        vectors = self._to_tensor(self._config.vectors[table_name][indices]).float()
        return vectors * self._to_tensor(indices[:, None] >= 0)

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._config.device)


def _assign_ids(keys: Iterable[Any], ids_by_key: dict[Any, int]) -> np.ndarray:
    """Return the id of each key, and add new keys to `ids_by_key`."""
    return np.array([ids_by_key.setdefault(key, len(ids_by_key)) for key in keys], np.int64)


def _build_levi_graph(batch_size: int, neighbor_sources: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `roles`, `edge_index` and `core_nodes` of a `GraphBatch`."""
    core_entity_roles = np.tile([NodeRole.TOPIC, NodeRole.ANSWER], batch_size)
    is_topic_neighbor = core_entity_roles[neighbor_sources] == NodeRole.TOPIC
    roles = np.concatenate(
        [
            core_entity_roles,
            np.where(is_topic_neighbor, NodeRole.TOPIC_NEIGHBOR, NodeRole.ANSWER_NEIGHBOR),
            np.full(batch_size, NodeRole.RELATION),
            np.full(len(neighbor_sources), NodeRole.NEIGHBOR_RELATION),
        ]
    )
    core_roles = (NodeRole.TOPIC, NodeRole.RELATION, NodeRole.ANSWER)
    core_nodes = np.stack([np.flatnonzero(roles == role) for role in core_roles], 1)
    neighbor_nodes = len(core_entity_roles) + np.arange(len(neighbor_sources))
    neighbor_relation_nodes = np.flatnonzero(roles == NodeRole.NEIGHBOR_RELATION)

    # The three nodes of each triple form a clique, because attention over a single incoming edge is constant.
    cliques = np.concatenate([core_nodes, np.stack([neighbor_sources, neighbor_relation_nodes, neighbor_nodes], 1)])
    self_loops = np.arange(len(roles))
    sources = np.concatenate([cliques[:, _CLIQUE_SOURCES].ravel(), self_loops])
    targets = np.concatenate([cliques[:, _CLIQUE_TARGETS].ravel(), self_loops])
    return roles, np.stack([sources, targets]), core_nodes
