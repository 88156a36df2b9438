"""The tensors that a network takes as input.

A decoder's output ids extend the target vocabulary: id `target_vocab_size + i` copies source position i.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from torch import Tensor

from kg_pipeline.qg.data.segments import NUM_SEGMENTS

NUM_DIRECTIONS = 2
NUM_SEGMENT_IDS = NUM_DIRECTIONS * NUM_SEGMENTS
NUM_CORE_NODES = 3  # the topic, the relation and the answer


class NodeRole(IntEnum):
    """The role of a node in the subgraph of a triple."""

    TOPIC = 0
    ANSWER = 1
    TOPIC_NEIGHBOR = 2
    ANSWER_NEIGHBOR = 3
    RELATION = 4
    NEIGHBOR_RELATION = 5


class TextBatch(NamedTuple):
    """The input text of a batch. Per-token tensors are concatenated over the batch, without padding.

    Attributes:
        token_ids: Vocabulary ids of shape (num_tokens,).
        segment_ids: Shape (num_tokens,). The ids of an inverse relation's triple start at `NUM_SEGMENTS`.
        encoder_states: The frozen encoder's states of shape (num_tokens, encoder_dim), if there is one.
        segment_lengths: Shape (batch_size, NUM_SEGMENTS), on the CPU.
        mask: Shape (batch_size, source_length); False for padding.
        copy_ids: The output id that copying each position yields, of shape (batch_size, source_length).
    """

    token_ids: Tensor
    segment_ids: Tensor
    encoder_states: Tensor | None
    segment_lengths: Tensor
    mask: Tensor
    copy_ids: Tensor


class GraphBatch(NamedTuple):
    """The disjoint union of one Levi graph for each triple, in which relations are nodes too.

    The node order is: the topic and answer of each triple, their neighbors, the triples' relations, and the
    neighbors' relations.

    Attributes:
        entity_vectors: Shape (num_entity_nodes, dim), with dim 0 if the run has no vectors.
        relation_vectors: Shape (num_relation_nodes, dim), likewise.
        relation_ids: Shape (num_relation_nodes,): 1 + the directed relation in the training graph, or 0 if unknown.
        directions: Shape (num_relation_nodes,): 1 for an inverse relation, otherwise 0.
        roles: The `NodeRole` of each node, of shape (num_nodes,).
        edge_index: Source and target nodes, of shape (2, num_edges).
        core_nodes: The topic, relation and answer node of each triple, of shape (batch_size, 3).
    """

    entity_vectors: Tensor
    relation_vectors: Tensor
    relation_ids: Tensor
    directions: Tensor
    roles: Tensor
    edge_index: Tensor
    core_nodes: Tensor


class Batch(NamedTuple):
    """The input of a network.

    Attributes:
        text: The text of the triples.
        graph: Their subgraphs, if the network has a graph encoder.
        extended_source_ids: The padded source tokens of shape (batch_size, source_length), as ids of the extended
            vocabulary of `TripleFeatures`.
    """

    text: TextBatch
    graph: GraphBatch | None
    extended_source_ids: np.ndarray
