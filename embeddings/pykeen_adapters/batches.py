"""An epoch's triples, as an index for the backends or as PyKEEN's batches, and the loss of such a batch."""

from collections.abc import Iterator
from functools import cached_property

import torch
from pykeen.models import ERModel
from pykeen.triples import CoreTriplesFactory
from pykeen.triples.instances import BatchedSLCWAInstances, SLCWABatch
from torch import Tensor

from embeddings.backends.torch_backend.autograd_trainer import compute_triple_losses
from embeddings.pykeen_tables import is_reciprocal
from embeddings.relation_ids import get_relation, is_inverse
from embeddings.settings import OptimizerSettings
from embeddings.triple_index import TripleIndex, validate_ids


class EpochData:
    """A replacement for PyKEEN's data loader. The index and the batches are each built on first use.

    Args:
        model: The model whose ids the triples use.
        triples: Rows of (head, relation, tail), without inverse triples.
        settings: The source of the negative sampler's options.
        batch_size: The number of triples in each of PyKEEN's batches.
        drop_last: Whether to drop an incomplete last batch.
    """

    def __init__(
        self, model: ERModel, triples: Tensor, settings: OptimizerSettings, batch_size: int, drop_last: bool
    ) -> None:
        validate_ids(triples.numpy(), model.num_entities, model.num_real_relations)
        self._model = model
        self._triples = triples
        self._settings = settings
        self._batch_size = batch_size
        self.drop_last = drop_last

    @cached_property
    def train_index(self) -> TripleIndex:
        """The triples as the backends take them."""
        return TripleIndex(self._triples.numpy(), self._model.num_entities, self._model.num_real_relations)

    def __len__(self) -> int:
        triple_count = len(self._triples) * (2 if is_reciprocal(self._model) else 1)
        full_batch_count, remainder = divmod(triple_count, self._batch_size)
        return full_batch_count + (remainder > 0 and not self.drop_last)

    def __iter__(self) -> Iterator[SLCWABatch]:
        return iter(self._instances)

    @cached_property
    def _instances(self) -> BatchedSLCWAInstances:
        model = self._model
        sampler = "bernoulli" if self._settings.bernoulli else "basic"
        sampler_kwargs: dict[str, object] = {"num_negs_per_pos": self._settings.negatives, "filtered": True}
        if is_reciprocal(model):  # heads are predicted as the tails of inverse triples
            sampler = "basic"
            sampler_kwargs["corruption_scheme"] = ("tail",)
        # The model decides on inverse triples: a validation factory has none, and so has other relation ids.
        factory = CoreTriplesFactory(self._triples, model.num_entities, model.num_real_relations, is_reciprocal(model))
        return BatchedSLCWAInstances.from_triples_factory(
            factory,
            batch_size=self._batch_size,
            drop_last=self.drop_last,
            negative_sampler=sampler,
            negative_sampler_kwargs=sampler_kwargs,
        )


def compute_batch_losses(model: ERModel, settings: OptimizerSettings, batch: SLCWABatch, rows: slice) -> Tensor:
    """Compute the backends' loss through the model's own `score_hrt`.

    Args:
        model: The model to score with.
        settings: The loss and its parameters.
        batch: A batch of `EpochData`.
        rows: The sub-batch.

    Returns:
        The loss of each positive triple in `rows`.
    """
    is_known = ~batch["masks"][rows].to(model.device)
    positive_scores = _score_triples(model, batch["positives"][rows])
    negative_scores = _score_triples(model, batch["negatives"][rows])
    return compute_triple_losses(settings, positive_scores, negative_scores, is_known)


def _score_triples(model: ERModel, triples: Tensor) -> Tensor:
    rows = triples.reshape(-1, 3).to(model.device, copy=True)
    if getattr(model, "reciprocal", False):  # such a model takes ~r for PyKEEN's inverse of r
        relations = get_relation(rows[:, 1])
        rows[:, 1] = torch.where(is_inverse(rows[:, 1]), ~relations, relations)
    return model.score_hrt(rows).view(triples.shape[:-1])
