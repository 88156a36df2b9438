"""The known targets of each (source, directed relation) query, on the device."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from embeddings.relation_ids import to_directed_relation
from embeddings.triple_index import TripleIndex

FILTER_BLOCK_SIZE = 512


@triton.jit
def find_known_kernel(
    targets: tl.tensor,
    ranges: tl.tensor,
    negatives: tl.tensor,
    is_known: tl.tensor,
    element_count: tl.tensor,
    negative_count: tl.constexpr,
    queries_per_negative: tl.constexpr,
    block_size: tl.constexpr,
) -> None:
    """Binary-search each negative in its query's range of `targets`.

    Args:
        targets: Entity ids, sorted within each range.
        ranges: A non-empty (start, stop) for each query.
        negatives: Rows of `negative_count` entity ids.
        is_known: The output, of shape (num_queries, negative_count).
        element_count: The size of `is_known`.
        negative_count: The number of negatives of a query.
        queries_per_negative: The number of consecutive queries that share a row of `negatives`.
        block_size: The number of outputs of one program.
    """
    elements = tl.program_id(0).to(tl.int64) * block_size + tl.arange(0, block_size)
    elements = tl.minimum(elements, element_count - 1)
    queries = elements // negative_count
    values = tl.load(negatives + queries // queries_per_negative * negative_count + elements % negative_count)
    starts = tl.load(ranges + 2 * queries)
    lengths = tl.load(ranges + 2 * queries + 1) - starts
    max_length = tl.max(lengths)
    while max_length > 1:
        halves = lengths // 2
        starts = tl.where(tl.load(targets + starts + halves) <= values, starts + halves, starts)
        lengths -= halves
        max_length -= max_length // 2
    tl.store(is_known + elements, tl.load(targets + starts) == values)


class DeviceIndex:
    """Every triple in both directions, sorted by directed relation, source and target.

    It is sorted on the device in milliseconds, where the host's `Adjacency` takes seconds for a large graph.

    Args:
        triple_index: The triples.
        device: The device to copy them to.

    Attributes:
        triples: int32 (head, relation, tail) rows, in the order of the `TripleIndex`.
        targets: int32 targets of shape (2 * num_triples,).
    """

    def __init__(self, triple_index: TripleIndex, device: torch.device) -> None:
        self._num_entities = triple_index.num_entities
        self.triples = torch.tensor(triple_index.triples, device=device)
        heads, relations, tails = self.triples.unbind(1)
        forward_keys = self._pack_keys(heads, to_directed_relation(relations))
        inverse_keys = self._pack_keys(tails, to_directed_relation(relations, inverse=True))
        # The triples are sorted by relation, head and tail, so a stable sort leaves each key's targets in order.
        self._keys, order = torch.cat([forward_keys, inverse_keys]).sort(stable=True)
        self.targets = torch.cat([tails, heads])[order]

    def find_target_ranges(self, sources: Tensor, directed_relations: Tensor) -> Tensor:
        """Look up the known targets of many queries.

        Args:
            sources: Entity ids of shape (num_queries,).
            directed_relations: Ids of the same shape.

        Returns:
            The int32 (start, stop) of each query's slice of `targets`, of shape (num_queries, 2).
        """
        keys = self._pack_keys(sources, directed_relations)
        return torch.searchsorted(self._keys, torch.stack([keys, keys + 1], dim=1), out_int32=True)

    def find_known_negatives(self, ranges: Tensor, negatives: Tensor) -> Tensor:
        """Find the negatives that form a true triple.

        Args:
            ranges: Non-empty target ranges of shape (groups, queries, 2).
            negatives: Entity ids of shape (groups, k) if a group shares them, or else (groups, queries, k).

        Returns:
            A Boolean mask of shape (groups, queries, k).
        """
        group_count, query_count, _ = ranges.shape
        negative_count = negatives.shape[-1]
        is_known = ranges.new_empty(group_count, query_count, negative_count, dtype=torch.bool)
        find_known_kernel[(triton.cdiv(is_known.numel(), FILTER_BLOCK_SIZE),)](
            self.targets,
            ranges.contiguous(),
            negatives.contiguous(),
            is_known,
            is_known.numel(),
            negative_count,
            query_count if negatives.dim() == 2 else 1,
            FILTER_BLOCK_SIZE,
        )
        return is_known

    def _pack_keys(self, sources: Tensor, directed_relations: Tensor) -> Tensor:
        return directed_relations.long() * self._num_entities + sources
