"""Ranking with the fused kernels on a pool of CPU threads."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from embeddings.kernels.ranking import accumulate_rank_counts, allocate_ranking_workspace, compute_queries
from embeddings.kernels.tables import EmbeddingTables
from embeddings.triple_index import TripleIndex

_MAX_TRIPLES_PER_TASK = 256  # their queries stay in the CPU cache while the entities stream through it


class NumbaRanker:
    """The Numba backend's `Ranker`.

    Args:
        tables: The model.
        thread_count: The number of threads.
    """

    def __init__(self, tables: EmbeddingTables, thread_count: int) -> None:
        self._tables = tables
        self._thread_count = thread_count

    def compute_rank_counts(self, directed_triples: np.ndarray, filter_index: TripleIndex) -> Iterator[np.ndarray]:
        """See `Ranker.compute_rank_counts`."""
        tasks_per_thread = math.ceil(len(directed_triples) / (self._thread_count * _MAX_TRIPLES_PER_TASK))
        chunks = np.array_split(directed_triples, self._thread_count * tasks_per_thread)
        known_ranges = [filter_index.get_neighbor_ranges(chunk) for chunk in chunks]
        executor = ThreadPoolExecutor(self._thread_count)
        try:
            yield from executor.map(partial(self._rank_chunk, filter_index.adjacency.neighbors), chunks, known_ranges)
        finally:
            executor.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the whole queue

    def _rank_chunk(
        self, known_targets: np.ndarray, directed_triples: np.ndarray, known_ranges: np.ndarray
    ) -> np.ndarray:
        workspace = allocate_ranking_workspace(self._tables, len(directed_triples))
        counts = np.zeros((len(directed_triples), 3), np.int64)
        compute_queries(self._tables, directed_triples, workspace)
        accumulate_rank_counts(self._tables, directed_triples, known_targets, known_ranges, workspace, counts)
        return counts
