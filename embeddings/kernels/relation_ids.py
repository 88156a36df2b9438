"""The functions of `embeddings.relation_ids`, compiled for the kernels."""

from embeddings import relation_ids
from embeddings.kernels.jit import jit_inline

count_directed_relations = jit_inline(relation_ids.count_directed_relations)
get_direction = jit_inline(relation_ids.get_direction)
get_relation = jit_inline(relation_ids.get_relation)
invert_relation = jit_inline(relation_ids.invert_relation)
to_directed_relation = jit_inline(relation_ids.to_directed_relation)
