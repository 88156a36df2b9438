"""Exact filtered ranking that stores no score matrix."""

from collections.abc import Iterator

import numpy as np
import torch
import triton
import triton.language as tl
from pykeen.models import ERModel
from torch import Tensor

from embeddings.backends.torch_backend.tables import TorchTables, validate_scores
from embeddings.backends.triton_backend.index import DeviceIndex
from embeddings.backends.triton_backend.tiles import L1, NEGATED_DOT, SQUARED_L2, TileShape, compute_distance_tile
from embeddings.relation_ids import is_inverse
from embeddings.triple_index import TripleIndex
from embeddings.utils.devices import select_device

RANKING_TILE = TileShape(16, 128, 1)
FEW_QUERIES_TILE = TileShape(4, 128, 1)  # TransH and TransR rank each relation's queries separately
KNOWN_TARGETS_BLOCK_SIZE = 128
_MAX_QUERIES_PER_LAUNCH = 1 << 12
_MAX_PROJECTED_FLOATS = 1 << 25
_METRICS: dict[float | None, tl.constexpr] = {1: L1, 2: SQUARED_L2, None: NEGATED_DOT}  # by `TorchTables.norm`


@triton.jit(do_not_specialize=["query_count", "entity_count"])
def count_closer_kernel(
    queries: tl.tensor,
    candidates: tl.tensor,
    thresholds: tl.tensor,
    counts: tl.tensor,
    query_count: tl.tensor,
    entity_count: tl.tensor,
    candidate_stride: tl.tensor,
    width: tl.constexpr,
    metric: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_columns: tl.constexpr,
) -> None:
    """Add to counts[i, 0] the candidates closer than thresholds[i], and to counts[i, 1] those no farther.

    Args:
        queries: Vectors of shape (query_count, width).
        candidates: Transposed entity vectors of shape (width, candidate_stride), padded to whole tiles.
        thresholds: Each query's distance to its target.
        counts: The int32 output, of shape (query_count, 3).
        query_count: The number of queries.
        entity_count: The number of candidates without the padding.
        candidate_stride: The number of candidates with the padding.
        width: The number of features.
        metric: `L1`, `SQUARED_L2` or `NEGATED_DOT`.
        tile_rows: The number of queries of one program.
        tile_columns: The number of candidates of one program.
    """
    # Consecutive programs share a block of candidates, so that it is read from memory once.
    row_tile_count = tl.cdiv(query_count, tile_rows)
    rows = tl.program_id(0) % row_tile_count * tile_rows + tl.arange(0, tile_rows)
    columns = tl.program_id(0) // row_tile_count * tile_columns + tl.arange(0, tile_columns)[None, :]
    loaded_rows = tl.minimum(rows, query_count - 1)[:, None]
    distances = compute_distance_tile(
        queries + loaded_rows * width, candidates + columns, candidate_stride, width, metric
    )
    closer, not_farther = _count_within_threshold(distances, tl.load(thresholds + loaded_rows), columns < entity_count)
    tl.atomic_add(counts + 3 * rows, closer, (rows < query_count) & (closer > 0), sem="relaxed")
    tl.atomic_add(counts + 3 * rows + 1, not_farther, (rows < query_count) & (not_farther > 0), sem="relaxed")


@triton.jit(do_not_specialize=["entity_count"])
def subtract_known_kernel(
    queries: tl.tensor,
    candidates: tl.tensor,
    targets: tl.tensor,
    known_targets: tl.tensor,
    known_ranges: tl.tensor,
    thresholds: tl.tensor,
    counts: tl.tensor,
    entity_count: tl.tensor,
    candidate_stride: tl.tensor,
    width: tl.constexpr,
    metric: tl.constexpr,
    block_size: tl.constexpr,
) -> None:
    """Store a query's distance to its target, and initialize its counts so that they exclude all known targets.

    Args:
        queries: Vectors of shape (num_queries, width). There is one program for each.
        candidates: Transposed entity vectors of shape (width, candidate_stride).
        targets: Each query's target entity.
        known_targets: `DeviceIndex.targets`.
        known_ranges: Each query's (start, stop) in `known_targets`.
        thresholds: The output distances, of shape (num_queries,).
        counts: The int32 output counts, of shape (num_queries, 3), which `count_closer_kernel` adds to.
        entity_count: The number of candidates without the padding.
        candidate_stride: The number of candidates with the padding.
        width: The number of features.
        metric: `L1`, `SQUARED_L2` or `NEGATED_DOT`.
        block_size: The number of known targets in one iteration.
    """
    row = tl.program_id(0)
    query = queries + row * width + tl.zeros((1, 1), tl.int32)
    target = tl.load(targets + row)
    target_pointer = candidates + target + tl.zeros((1, 1), tl.int32)
    threshold = compute_distance_tile(query, target_pointer, candidate_stride, width, metric)
    closer_count = 0
    not_farther_count = 1  # the target itself
    excluded_count = 1
    start = tl.load(known_ranges + 2 * row)
    stop = tl.load(known_ranges + 2 * row + 1)
    while start < stop:
        indices = start + tl.arange(0, block_size)[None, :]
        ids = tl.load(known_targets + indices, indices < stop, target)
        distances = compute_distance_tile(query, candidates + ids, candidate_stride, width, metric)
        closer, not_farther = _count_within_threshold(distances, threshold, ids != target)
        closer_count += tl.sum(closer)
        not_farther_count += tl.sum(not_farther)
        excluded_count += tl.sum((ids != target).to(tl.int32))
        start += block_size
    tl.store(thresholds + row, tl.sum(threshold))
    tl.store(counts + 3 * row, -closer_count)
    tl.store(counts + 3 * row + 1, -not_farther_count)
    tl.store(counts + 3 * row + 2, entity_count - excluded_count)


@triton.jit
def _count_within_threshold(
    distances: tl.tensor, thresholds: tl.tensor, mask: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Count in each row the unmasked distances that are below the row's threshold, and those not above it."""
    closer = tl.sum((mask & (distances < thresholds)).to(tl.int32), 1)
    not_farther = tl.sum((mask & (distances <= thresholds)).to(tl.int32), 1)
    return closer, not_farther


class TritonRanker:
    """A `Ranker` that counts candidates tile by tile.

    Args:
        model: A model on a GPU, for which `supports_model` holds.
    """

    def __init__(self, model: ERModel) -> None:
        self._model = TorchTables(model)
        self._entities = self._model.tables["entities"]
        validate_scores(self._entities.sum())

    @staticmethod
    def supports_model(model: ERModel) -> bool:
        """Return whether `model` scores by an L1 distance, an L2 distance or a dot product."""
        tables = TorchTables(model)
        return tables.interaction is not None and tables.norm in _METRICS

    def compute_rank_counts(self, directed_triples: np.ndarray, filter_index: TripleIndex) -> Iterator[np.ndarray]:
        """See `Ranker.compute_rank_counts`."""
        model = self._model
        with select_device(model.device):
            index = DeviceIndex(filter_index, model.device)
            entity_features = self._transpose_and_pad(model.represent_entities(self._entities))
            for group in model.split_into_groups(directed_triples, _MAX_QUERIES_PER_LAUNCH):
                yield self._compute_group_counts(group, index, entity_features)

    def _compute_group_counts(
        self, directed_triples: np.ndarray, index: DeviceIndex, entity_features: Tensor
    ) -> np.ndarray:
        model = self._model
        sources, directed_relations, targets = torch.tensor(directed_triples, device=model.device).unbind(1)
        relation_rows = model.gather_group_relations(directed_relations)
        is_inverse_group = bool(is_inverse(directed_triples[0, 1]))
        queries = model.compute_queries(self._entities[None, sources], relation_rows, is_inverse_group)[0].contiguous()
        candidates = self._project_features(entity_features, relation_rows) if model.has_projection else entity_features

        query_count, width = queries.shape
        entity_count = len(self._entities)
        thresholds = queries.new_empty(query_count)
        counts = queries.new_empty(query_count, 3, dtype=torch.int32)
        shared_arguments = (entity_count, candidates.stride(0), width, _METRICS[model.norm])
        subtract_known_kernel[(query_count,)](
            queries,
            candidates,
            targets.contiguous(),
            index.targets,
            index.find_target_ranges(sources, directed_relations),
            thresholds,
            counts,
            *shared_arguments,
            KNOWN_TARGETS_BLOCK_SIZE,
        )
        tile = FEW_QUERIES_TILE if 2 * query_count < RANKING_TILE.row_count else RANKING_TILE
        tile_count = triton.cdiv(query_count, tile.row_count) * triton.cdiv(entity_count, tile.column_count)
        count_closer_kernel[(tile_count,)](
            queries,
            candidates,
            thresholds,
            counts,
            query_count,
            *shared_arguments,
            tile.row_count,
            tile.column_count,
            num_warps=tile.warp_count,
        )
        validate_scores(thresholds)
        return counts.cpu().numpy()

    def _project_features(self, entity_features: Tensor, relation_rows: list[Tensor]) -> Tensor:
        """Project all entities for one relation, in blocks that bound the memory of the temporaries."""
        projected = torch.empty_like(entity_features)
        block_size = max(1, _MAX_PROJECTED_FLOATS // len(entity_features))
        for block, output in zip(entity_features.T.split(block_size), projected.T.split(block_size), strict=True):
            output.copy_(self._model.project_entities(block[None], relation_rows)[0])
        return projected

    @staticmethod
    def _transpose_and_pad(vectors: Tensor) -> Tensor:
        """Return (width, padded count): each feature is contiguous, and whole tiles are loaded without a mask."""
        alignment = max(RANKING_TILE.column_count, FEW_QUERIES_TILE.column_count)
        features = vectors.new_zeros(vectors.shape[1], triton.cdiv(len(vectors), alignment) * alignment)
        features[:, : len(vectors)] = vectors.T
        return features
