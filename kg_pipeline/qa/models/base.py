"""The interface between the path search and its relation scorers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from kg_pipeline.questions.mentions import Tokens

ScorerState = dict[str, Tensor]  # the first dimension of each tensor is the batch of paths


class RelationScorer(nn.Module, ABC):
    """Scores the relations that can extend a path. A path is extended while one outscores its last relation.

    Questions and relations are encoded once. After that, a relation is an index into the relation table.
    """

    @abstractmethod
    def encode_relations(self, directed_relations: Tensor) -> Any:
        """Build the relation table.

        Args:
            directed_relations: Integer ids of shape (num_relations,).

        Returns:
            One entry for each id, in a form that only this scorer reads.
        """

    @abstractmethod
    def encode_questions(self, questions: Sequence[Tokens]) -> ScorerState:
        """Compute the state of an empty path for each question.

        Args:
            questions: The tokens of each question, with the topic masked.

        Returns:
            A state with one row for each question.
        """

    @abstractmethod
    def score_candidates(self, state: ScorerState, relation_table: Any, candidates: Tensor) -> Tensor:
        """Score each path extended by each of its candidate relations.

        Args:
            state: The state of a batch of paths.
            relation_table: The result of `encode_relations`.
            candidates: Indices into the table, or `PADDING_ID`, of shape (batch_size, num_candidates).

        Returns:
            Scores of shape (batch_size, num_candidates). Those of the padding are arbitrary.
        """

    @abstractmethod
    def advance_state(self, state: ScorerState, relation_table: Any, relation_indices: Tensor) -> ScorerState:
        """Extend each path by one relation.

        Args:
            state: The state of a batch of paths.
            relation_table: The result of `encode_relations`.
            relation_indices: Indices into the table, of shape (batch_size,).

        Returns:
            The state of the extended paths.
        """

    def init_state(self, questions: Sequence[Tokens]) -> ScorerState:
        """Apply `encode_questions`, encoding equal questions only once.

        Args:
            questions: The tokens of each question, with the topic masked.

        Returns:
            A state with one row for each question.
        """
        distinct_questions: dict[Tokens, int] = {}
        inverse_indices = [distinct_questions.setdefault(tokens, len(distinct_questions)) for tokens in questions]
        state = self.encode_questions(list(distinct_questions))
        return select_state(state, torch.tensor(inverse_indices, device=self.device))

    @property
    def device(self) -> torch.device:
        """The device of the parameters."""
        return next(self.parameters()).device


def select_state(state: ScorerState, indices: Tensor) -> ScorerState:
    """Select rows of every tensor of a state.

    Args:
        state: The state of a batch.
        indices: Row indices of shape (new_batch_size,), possibly repeated.

    Returns:
        The state of the new batch.
    """
    return {name: tensor.index_select(0, indices) for name, tensor in state.items()}
