"""Ablation studies: grids of embeddings and downstream settings that are trained, compared and reported.

`study` and `loop` are the entry points. A study passes through `config`, `planning`, `execution`, `analysis` and
`report`. Those stages are independent of any one of the `tasks`, which are built from `variants` and `jobs`.
"""
