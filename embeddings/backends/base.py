"""The interface of a backend: an implementation of training and ranking for some models and devices."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np

from embeddings.settings import ModelSettings, OptimizerSettings
from embeddings.triple_index import TripleIndex
from embeddings.utils.progress import ProgressCallback
from embeddings.weights import NamedArrays

if TYPE_CHECKING:
    from pykeen.models import ERModel


class Ranker(Protocol):
    """Compares the true target of a query with all other entities."""

    def compute_rank_counts(self, directed_triples: np.ndarray, filter_index: TripleIndex) -> Iterator[np.ndarray]:
        """Count the candidates of each query: the entities that are not among its true targets.

        Args:
            directed_triples: int32 (source, directed relation, target) rows of shape (num_queries, 3). Ranking is
                fastest if they are sorted by direction and relation.
            filter_index: The true triples.

        Yields:
            For consecutive chunks of the queries, counts of shape (chunk_size, 3): the candidates that score higher
            than the target, those that score at least as high, and all candidates.
        """


class Trainer(Protocol):
    """Updates a model's weights, one epoch at a time."""

    def train_epoch(self, epoch: int, learning_rate: float, on_progress: ProgressCallback) -> float:
        """Train on each triple once.

        Args:
            epoch: The epoch's number. With the seed, it determines all random draws.
            learning_rate: The rate after decay.
            on_progress: Receives the number of triples that were processed since its last call.

        Returns:
            The mean loss of a triple.
        """

    def sync_to_host(self) -> None:
        """Write the current weights and optimizer state to the arrays that the trainer was built with."""

    def build_ranker(self) -> Ranker:
        """Build a ranker that shares the trainer's weights, on the trainer's device."""


@dataclass
class ModelHandle:
    """One model in the two forms that backends take. The missing one is built lazily, as PyKEEN is slow to import.

    Attributes:
        source: The weight tables, or a PyKEEN model on `device`. PyKEEN rebinds a model's tables when it resets or
            reloads them, so the handle of such a model serves one epoch or one evaluation.
        settings: The score function of `weights`, or None if only a PyKEEN `source` defines it.
        device: The name of the torch device to compute on.
    """

    source: "NamedArrays | ERModel"
    settings: ModelSettings | None
    device: str

    @cached_property
    def weights(self) -> NamedArrays:
        """The weight tables in host memory. On the CPU, `pykeen_model` shares them."""
        if isinstance(self.source, dict):
            return self.source
        from embeddings.pykeen_tables import get_weights

        return get_weights(self.source)

    @cached_property
    def pykeen_model(self) -> "ERModel":
        """The PyKEEN model, on `device`."""
        if not isinstance(self.source, dict):
            return self.source
        from embeddings.model_conversion import build_model

        assert self.settings is not None
        return build_model(self.settings, self.source, self.device)


class Backend(ABC):
    """A factory of trainers and rankers. Import torch, Numba or Triton inside its methods, to keep start-up fast.

    Attributes:
        priority: Of the backends that support a model, the one with the highest priority is selected.
        uses_pykeen_model: Whether the backend takes the scores and constraints from `ModelHandle.pykeen_model`,
            and not from the settings.
    """

    priority: ClassVar[int]
    uses_pykeen_model: ClassVar[bool] = True

    @abstractmethod
    def supports_training(self, model: ModelHandle, settings: OptimizerSettings) -> bool:
        """Return whether the backend can train `model` on its device, with the loss and optimizer in `settings`."""

    @abstractmethod
    def supports_ranking(self, model: ModelHandle) -> bool:
        """Return whether the backend can rank with `model` on its device."""

    @abstractmethod
    def build_trainer(
        self, model: ModelHandle, settings: OptimizerSettings, train_index: TripleIndex, optimizer_state: NamedArrays
    ) -> Trainer:
        """Build a trainer for a supported model.

        Args:
            model: The model to update. `Trainer.sync_to_host` writes to its `weights`.
            settings: The loss, the negative sampling and the optimizer.
            train_index: The training triples.
            optimizer_state: Adagrad's accumulators for each weight table, which `sync_to_host` also writes to.
        """

    @abstractmethod
    def build_ranker(self, model: ModelHandle, thread_count: int) -> Ranker:
        """Build a ranker for a supported model.

        Args:
            model: The model to score with.
            thread_count: The number of CPU threads.
        """
