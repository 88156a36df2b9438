"""Scores of rows that are gathered from a PyKEEN model's tables, for the torch and Triton backends."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from pykeen.models import ERModel
from pykeen.nn.representation import Embedding
from torch import Tensor

from embeddings.model_conversion import find_interaction
from embeddings.pykeen_tables import get_embeddings, get_parameter, is_reciprocal
from embeddings.relation_ids import get_direction, get_relation
from embeddings.utils.errors import DivergenceError

DistanceFunction = Callable[[Tensor, Tensor, float], Tensor]

# On CUDA, cdist's backward allocates (groups, m, n, width) floats, and indexes them with 32 bits.
_MAX_CDIST_FLOATS = 1 << 27


def unflatten_rows(embedding: Embedding, rows: Tensor) -> Tensor:
    """View `rows` of shape (..., width) in the shape and the real or complex dtype of `embedding`'s values."""
    if embedding.is_complex:
        return torch.view_as_complex(rows.unflatten(-1, (*embedding.shape, 2)))
    return rows.unflatten(-1, embedding.shape)


def flatten_complex(vectors: Tensor) -> Tensor:
    """View complex `vectors` of shape (..., dim) as real ones of shape (..., 2 * dim). Real ones are unchanged."""
    return torch.view_as_real(vectors).flatten(-2) if vectors.is_complex() else vectors


def compute_distances(queries: Tensor, candidates: Tensor, p: float) -> Tensor:
    """Compute p-norm distances within each group.

    Args:
        queries: (groups, m, width) vectors.
        candidates: (groups, n, width) vectors, or (groups, m, n, width) if each query has separate candidates.
        p: The order of the norm.

    Returns:
        Distances of shape (groups, m, n).
    """
    if candidates.dim() == 4:
        return torch.linalg.vector_norm(queries[:, :, None] - candidates, p, dim=-1)
    has_large_backward = p != 2 and queries.requires_grad and queries.numel() * candidates.shape[1] > _MAX_CDIST_FLOATS
    if not has_large_backward or queries.shape[:2] == (1, 1):
        return torch.cdist(queries, candidates, p)
    if len(queries) > 1:
        halves = zip(queries.chunk(2), candidates.chunk(2), strict=True)
        return torch.cat([compute_distances(*half, p) for half in halves])
    return torch.cat([compute_distances(half, candidates, p) for half in queries.chunk(2, dim=1)], dim=1)


def validate_scores(scores: Tensor) -> None:
    """Raise `DivergenceError` if `scores` has a NaN, which would rank first because no candidate compares above it."""
    if scores.isnan().any():
        raise DivergenceError("The model has diverged: some scores are NaN. Lower learning_rate.")


class TorchTables:
    """A model's weights as flat tables, and the scores of rows that are gathered from them.

    A `relation_rows` argument has (groups, 1, width) rows of each relation table. Without a projection, they may be
    (groups, m, width): one for each source.

    Args:
        model: A model whose weights are plain embeddings.
        distance_function: An implementation of `compute_distances`.

    Attributes:
        tables: Detached views of the parameters, of shape (num_rows, width), by table name.
        interaction_module: The model's PyKEEN interaction.
        interaction: The registered model with the same score function, if there is one. Such a score compares a query
            vector with a target vector, which avoids a (groups, m, n, width) tensor.
        norm: The order of the distance in that comparison, or None for a dot product.
    """

    def __init__(self, model: ERModel, distance_function: DistanceFunction = compute_distances) -> None:
        self.embeddings = get_embeddings(model)
        self.tables = {name: get_parameter(embedding).detach() for name, embedding in self.embeddings.items()}
        self.relation_table_names = list(self.tables)[1:]
        self.device = self.tables["entities"].device
        self.is_reciprocal = is_reciprocal(model)
        self.interaction_module = cast(Any, model.interaction)
        self.interaction = find_interaction(model)
        self.has_projection = self.interaction is not None and self.interaction.has_projection
        self.norm: float | None = None
        self._is_power_norm = False
        if self.interaction is not None and self.interaction.is_translational:
            self.norm = self.interaction_module.p
            self._is_power_norm = self.interaction_module.power_norm
        elif self.interaction is not None and self.interaction.is_distance:
            self.norm = 2
        self._compute_distances = distance_function

    def get_relation_row_ids(self, directed_relations: Tensor) -> Tensor:
        """Return the row of the relation tables for each id in `directed_relations`."""
        return directed_relations if self.is_reciprocal else get_relation(directed_relations)

    def represent_rows(self, table_name: str, rows: Tensor) -> Tensor:
        """Return the PyKEEN representations of `rows` from the table `table_name`: unflattened and normalized."""
        embedding = self.embeddings[table_name]
        values = unflatten_rows(embedding, rows)
        return values if embedding.normalizer is None else embedding.normalizer(values)

    def represent_entities(self, rows: Tensor) -> Tensor:
        """Return entity `rows` as real vectors, after the model's normalizer."""
        return flatten_complex(self.represent_rows("entities", rows))

    def split_into_groups(self, directed_triples: np.ndarray, max_size: int) -> Iterator[np.ndarray]:
        """Yield runs of at most `max_size` consecutive `directed_triples` that share a direction and a projection."""
        directed_relations = directed_triples[:, 1]
        group_keys = directed_relations if self.has_projection else get_direction(directed_relations)
        for group in np.split(directed_triples, np.flatnonzero(np.diff(group_keys)) + 1):
            yield from np.array_split(group, math.ceil(len(group) / max_size))

    def gather_group_relations(self, directed_relations: Tensor) -> list[Tensor]:
        """Return the `relation_rows` argument for the `directed_relations` of one group of `split_into_groups`."""
        if self.has_projection:
            directed_relations = directed_relations[:1]
        row_ids = self.get_relation_row_ids(directed_relations)
        return [self.tables[name][None, row_ids] for name in self.relation_table_names]

    def project_entities(self, vectors: Tensor, relation_rows: Sequence[Tensor]) -> Tensor:
        """Map (groups, ..., width) entity `vectors` to the space of each group's relation in `relation_rows`."""
        if self.interaction is None or not self.has_projection:
            return vectors
        projections = self.represent_rows("projections", relation_rows[1])
        return self.interaction.project_entities(vectors.flatten(1, -2), projections).view(vectors.shape)

    def compute_queries(self, sources: Tensor, relation_rows: Sequence[Tensor], is_inverse: bool) -> Tensor:
        """Compute the vectors to compare with the targets, for a model with a registered `interaction`.

        Args:
            sources: (groups, m, width) rows.
            relation_rows: Rows of each relation table.
            is_inverse: Whether the sources are tails.

        Returns:
            Real vectors of shape (groups, m, width).
        """
        assert self.interaction is not None
        vectors = self.project_entities(self.represent_rows("entities", sources), relation_rows)
        relations = self.represent_rows("relations", relation_rows[0])
        queries = self.interaction.apply_relation(vectors, relations, is_inverse and not self.is_reciprocal)
        return flatten_complex(queries)

    def compute_scores(
        self, sources: Tensor, relation_rows: Sequence[Tensor], target_sets: Sequence[Tensor], is_inverse: bool
    ) -> list[Tensor]:
        """Score every source against every target of its group.

        Args:
            sources: (groups, m, width) rows.
            relation_rows: Rows of each relation table.
            target_sets: Each is (groups, n, width) rows, or (groups, m, n, width) if each source has separate targets.
            is_inverse: Whether the sources are tails.

        Returns:
            (groups, m, n) scores for each of `target_sets`.
        """
        if self.interaction is None:
            return [self._call_module(sources, relation_rows, targets, is_inverse) for targets in target_sets]
        queries = self.compute_queries(sources, relation_rows, is_inverse)
        candidate_sets = [self.project_entities(self.represent_entities(rows), relation_rows) for rows in target_sets]
        return [self._compare_vectors(queries, candidates) for candidates in candidate_sets]

    def _compare_vectors(self, queries: Tensor, candidates: Tensor) -> Tensor:
        if self.norm is not None:
            distances = self._compute_distances(queries, candidates, self.norm)
            return -(distances**self.norm if self._is_power_norm else distances)
        if candidates.dim() == 4:
            return (queries[:, :, None] * candidates).sum(-1)
        return queries @ candidates.mT

    def _call_module(
        self, sources: Tensor, relation_rows: Sequence[Tensor], targets: Tensor, is_inverse: bool
    ) -> Tensor:
        """Score with PyKEEN's interaction, which broadcasts to (groups, m, n, width)."""
        sources = self.represent_rows("entities", sources)[:, :, None]
        targets = self.represent_rows("entities", targets if targets.dim() == 4 else targets[:, None])
        named_rows = zip(self.relation_table_names, relation_rows, strict=True)
        representations = tuple(self.represent_rows(name, rows)[:, :, None] for name, rows in named_rows)
        relations = representations[0] if len(representations) == 1 else representations
        if is_inverse and not self.is_reciprocal:
            return self.interaction_module(h=targets, r=relations, t=sources)
        return self.interaction_module(h=sources, r=relations, t=targets)
