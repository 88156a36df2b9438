"""Filtered ranking of triples among all entities, without a (num_queries, num_entities) matrix."""

from typing import NamedTuple

import numpy as np

from embeddings.kernels.jit import i64, jit_inline, jit_kernel
from embeddings.kernels.linalg import add_scaled, allocate_aligned, compute_distance, compute_pairwise
from embeddings.kernels.simd import copy_floats
from embeddings.kernels.tables import (
    EmbeddingTables,
    get_relation_row,
    get_translation_sign,
    load_relation,
    project_entities,
)

_BLOCK_SIZE = 64  # entities that stay in the CPU cache together


class RankingWorkspace(NamedTuple):
    """One thread's buffers.

    Attributes:
        relation: A relation buffer.
        entities: A block of entities, of shape (block size, dim).
        projected: P(entities).
        queries: Shape (num_triples, dim).
        target_distances: The distance from each query to its true target, of shape (num_triples,).
        distances: The distances from the queries to one block, of shape (num_triples, block size).
    """

    relation: np.ndarray
    entities: np.ndarray
    projected: np.ndarray
    queries: np.ndarray
    target_distances: np.ndarray
    distances: np.ndarray


def allocate_ranking_workspace(tables: EmbeddingTables, num_triples: int) -> RankingWorkspace:
    """Return the buffers for ranking `num_triples` triples with the model `tables`."""
    dim = tables.entities.shape[1]
    entities = allocate_aligned(_BLOCK_SIZE, dim)
    return RankingWorkspace(
        relation=tables.allocate_relation_buffer(),
        entities=entities,
        projected=tables.allocate_projected_buffer(entities),
        queries=allocate_aligned(num_triples, dim),
        target_distances=np.empty(num_triples, np.float32),
        distances=allocate_aligned(num_triples, _BLOCK_SIZE),
    )


@jit_inline
def _find_run_stop(directed_triples: np.ndarray, start: int, max_length: int) -> int:
    """Return the end of the run of rows from `start` that share a directed relation."""
    limit = min(len(directed_triples), start + max_length)
    stop = start + 1
    while stop < limit and directed_triples[stop, 1] == directed_triples[start, 1]:
        stop += 1
    return stop


@jit_kernel
def compute_queries(tables: EmbeddingTables, directed_triples: np.ndarray, workspace: RankingWorkspace) -> None:
    """Fill `workspace.queries` and `workspace.target_distances`.

    Args:
        tables: The model.
        directed_triples: int32 (source, directed relation, target) rows of shape (num_triples, 3).
        workspace: Buffers for that many triples.
    """
    dim = tables.entities.shape[1]
    start = 0
    while start < len(directed_triples):
        stop = _find_run_stop(directed_triples, start, _BLOCK_SIZE // 2)
        count = stop - start
        directed_relation = i64(directed_triples[start, 1])
        load_relation(tables, get_relation_row(tables, directed_relation), workspace.relation)
        for i in range(count):
            copy_floats(workspace.entities[i], tables.entities[directed_triples[start + i, 0]], dim)
            copy_floats(workspace.entities[count + i], tables.entities[directed_triples[start + i, 2]], dim)
        project_entities(tables, workspace.relation, workspace.entities[: 2 * count], workspace.projected)
        sign = get_translation_sign(tables, directed_relation)
        for i in range(count):
            add_scaled(workspace.queries, start + i, workspace.projected, i, sign, workspace.relation, 0)
            distance = compute_distance(tables.metric, workspace.queries, start + i, workspace.projected, count + i)
            workspace.target_distances[start + i] = distance
        start = stop


@jit_kernel
def accumulate_rank_counts(
    tables: EmbeddingTables,
    directed_triples: np.ndarray,
    known_targets: np.ndarray,
    known_ranges: np.ndarray,
    workspace: RankingWorkspace,
    counts: np.ndarray,
) -> None:
    """Compare each triple's target with all other entities, except its known targets.

    Args:
        tables: The model.
        directed_triples: int32 (source, directed relation, target) rows of shape (num_triples, 3).
        known_targets: The `neighbors` of the filter's adjacency.
        known_ranges: Each triple's start and stop in `known_targets`, of shape (num_triples, 2). The starts are
            overwritten.
        workspace: What `compute_queries` filled for these triples.
        counts: Zeros of shape (num_triples, 3). They receive the number of candidates that are closer than the target,
            the number that are not farther, and the total.
    """
    num_entities, dim = tables.entities.shape
    num_triples = len(directed_triples)
    for block_start in range(0, num_entities, _BLOCK_SIZE):
        block_size = min(_BLOCK_SIZE, num_entities - block_start)
        block_stop = block_start + block_size
        for j in range(block_size):
            copy_floats(workspace.entities[j], tables.entities[block_start + j], dim)

        start = 0
        while start < num_triples:
            stop = num_triples
            if tables.has_projection:
                stop = _find_run_stop(directed_triples, start, num_triples)
                load_relation(tables, get_relation_row(tables, i64(directed_triples[start, 1])), workspace.relation)
                project_entities(tables, workspace.relation, workspace.entities[:block_size], workspace.projected)
            candidates = workspace.projected[:block_size]
            compute_pairwise(tables.metric, workspace.queries[start:stop], candidates, workspace.distances[start:])
            start = stop

        for i in range(num_triples):
            # NaN fails every comparison below, which excludes the target and the known targets.
            distances = workspace.distances[i]
            if block_start <= directed_triples[i, 2] < block_stop:
                distances[directed_triples[i, 2] - block_start] = np.nan
            while known_ranges[i, 0] < known_ranges[i, 1] and known_targets[known_ranges[i, 0]] < block_stop:
                distances[known_targets[known_ranges[i, 0]] - block_start] = np.nan
                known_ranges[i, 0] += 1
            target_distance = workspace.target_distances[i]
            closer_count = np.int32(0)  # 32 bits, so that a SIMD vector holds as many counts as distances
            not_farther_count = np.int32(0)
            candidate_count = np.int32(0)
            for j in range(block_size):
                closer_count = np.int32(closer_count + (distances[j] < target_distance))
                not_farther_count = np.int32(not_farther_count + (distances[j] <= target_distance))
                candidate_count = np.int32(candidate_count + (distances[j] >= 0))
            counts[i, 0] += closer_count
            counts[i, 1] += not_farther_count
            counts[i, 2] += candidate_count
