"""Compile every Triton kernel ahead of time, with the default preset's sizes. It needs no GPU.

test_triton_backend.py runs this in a separate process, as a process that interprets kernels cannot compile them.
"""

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from embeddings.backends.triton_backend import distances, index, optimizer, ranker, tiles

CONSTANTS = {
    "left_count": 64,
    "right_count": 128,
    "weight_left_stride": 128,
    "weight_right_stride": 1,
    "width": 250,
    "padded_width": 256,
    "negative_count": 128,
    "queries_per_negative": 64,
    "use_adagrad": True,
    "average": True,
    "vectors_per_row": 1,
    "metric": tiles.L1.value,
}
TILES = {
    distances.pairwise_l1_kernel: distances.PAIRWISE_TILE,
    distances.pairwise_l1_gradient_kernel: distances.GRADIENT_TILE,
    ranker.count_closer_kernel: ranker.RANKING_TILE,
}
BLOCK_SIZES = {
    index.find_known_kernel: index.FILTER_BLOCK_SIZE,
    optimizer.update_rows_kernel: optimizer.DUPLICATES_PER_ITERATION,
    ranker.subtract_known_kernel: ranker.KNOWN_TARGETS_BLOCK_SIZE,
}
ARGUMENT_TYPES = {  # all others are float32 pointers
    **dict.fromkeys(
        ["targets", "ranges", "negatives", "sorted_ids", "counts", "known_targets", "known_ranges"], "*i32"
    ),
    **dict.fromkeys(["element_count", "id_count", "query_count", "entity_count", "candidate_stride"], "i32"),
    "is_known": "*i1",
    "sort_order": "*i64",
    "rate_multiplier": "fp32",
    "gradient_parts": ("*fp32", "*fp32"),
    "row_counts": ("i32", "i32"),
}


def compile_kernel(kernel, compute_capability):
    tile = TILES.get(kernel, tiles.TileShape(1, 1, 1))
    values = CONSTANTS | {"tile_rows": tile.row_count, "tile_columns": tile.column_count}
    values["block_size"] = BLOCK_SIZES.get(kernel)
    constants = {parameter.name: values[parameter.name] for parameter in kernel.params if parameter.is_constexpr}
    signature = {name: ARGUMENT_TYPES.get(name, "*fp32") for name in kernel.arg_names}
    source = ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants)
    return triton.compile(source, GPUTarget("cuda", compute_capability, 32), {"num_warps": tile.warp_count})


def find_kernels():
    kernels = []
    for module in (distances, index, optimizer, ranker):
        kernels += [member for name, member in vars(module).items() if name.endswith("_kernel")]
    return kernels


if __name__ == "__main__":
    kernels = find_kernels()
    assert set(kernels) > {*TILES, *BLOCK_SIZES}
    for kernel in kernels:
        for compute_capability in (80, 90):
            compiled = compile_kernel(kernel, compute_capability)
            assert f".target sm_{compute_capability}" in compiled.asm["ptx"]
            assert compiled.asm["cubin"]
