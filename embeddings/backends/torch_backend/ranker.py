"""Filtered ranking with any PyKEEN model on any device, one block of entities at a time."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from pykeen.models import ERModel
from torch import Tensor

from embeddings.backends.torch_backend.tables import TorchTables, validate_scores
from embeddings.relation_ids import is_inverse
from embeddings.triple_index import TripleIndex
from embeddings.utils.devices import use_torch_threads

_MAX_QUERIES_PER_GROUP = 256
_MAX_SCORES_PER_GROUP = 1 << 26
_ENTITIES_PER_BLOCK = {"cpu": 1 << 11, "cuda": 1 << 18}


class TorchRanker:
    """A `Ranker` that builds the score matrix of a group of queries.

    Args:
        model: The model to score with, on its device.
        thread_count: The number of CPU threads.
    """

    def __init__(self, model: ERModel, thread_count: int) -> None:
        self._model = TorchTables(model)
        self._model.interaction_module = copy.deepcopy(model.interaction).double()
        self._entities = self._model.tables["entities"]
        self._thread_count = thread_count

    def compute_rank_counts(self, directed_triples: np.ndarray, filter_index: TripleIndex) -> Iterator[np.ndarray]:
        """See `Ranker.compute_rank_counts`."""
        group_size = min(_MAX_QUERIES_PER_GROUP, 1 + _MAX_SCORES_PER_GROUP // len(self._entities))
        with use_torch_threads(self._thread_count):
            for group in self._model.split_into_groups(directed_triples, group_size):
                yield self._compute_group_counts(group, filter_index)

    def _compute_group_counts(self, directed_triples: np.ndarray, filter_index: TripleIndex) -> np.ndarray:
        blocks = self._entities.split(_ENTITIES_PER_BLOCK[self._model.device.type])
        scores = torch.cat([self._score_block(directed_triples, block) for block in blocks], dim=1)
        validate_scores(scores)

        # Excluded entities get a NaN score, for which every comparison is false.
        query_indices = np.arange(len(directed_triples))
        target_indices = (self._to_device(query_indices), self._to_device(directed_triples[:, 2]))
        target_scores = scores[target_indices][:, None]
        scores[target_indices] = torch.nan
        ranges = filter_index.get_neighbor_ranges(directed_triples)
        known_targets = np.concatenate([filter_index.adjacency.neighbors[start:stop] for start, stop in ranges])
        known_queries = np.repeat(query_indices, ranges[:, 1] - ranges[:, 0])
        scores[self._to_device(known_queries), self._to_device(known_targets)] = torch.nan

        counts = [(scores > target_scores).sum(1), (scores >= target_scores).sum(1), (~scores.isnan()).sum(1)]
        return torch.stack(counts, dim=1).cpu().numpy()

    def _score_block(self, directed_triples: np.ndarray, candidates: Tensor) -> Tensor:
        """Score in float64 and round at the end: in float32, a matrix product's rounding would break exact ties."""
        source_ids, directed_relations, _ = self._to_device(directed_triples).unbind(1)
        sources = self._entities[None, source_ids].double()
        relation_rows = [rows.double() for rows in self._model.gather_group_relations(directed_relations)]
        is_inverse_group = bool(is_inverse(directed_triples[0, 1]))
        (scores,) = self._model.compute_scores(sources, relation_rows, [candidates[None].double()], is_inverse_group)
        return scores[0].float()

    def _to_device(self, ids: np.ndarray) -> Tensor:
        return torch.tensor(ids, dtype=torch.long, device=self._model.device)
