"""The frozen entity and relation vectors that are the graph encoder's input."""

import numpy as np

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kge.run import EmbeddingRun
from kg_pipeline.text_models.inputs import find_embedding_indices
from kg_pipeline.utils.chunking import split_into_chunks

# Float16 tables in the order of the training graph: `entities` (num_entities, dim), `relations` (num_relations, dim).
GraphVectors = dict[str, np.ndarray]

_DEFAULT_RANDOM_DIM = 250
_BLOCK_ROWS = 1 << 16  # converting by blocks avoids a float32 copy of a large table


def build_trained_vectors(kb: KnowledgeBase, embedding_run: EmbeddingRun) -> GraphVectors:
    """Standardize trained embeddings, so that the inputs have the same scale for every embedding model.

    Args:
        kb: The graph whose entities and relations need vectors.
        embedding_run: The source of the embeddings, which are matched by id.

    Returns:
        The vectors. A label without an embedding gets zeros, which is the mean.

    Raises:
        InputError: If `embedding_run` has none of the relations or none of the entities.
    """
    relation_indices = find_embedding_indices(embedding_run, kb.relations["id"], "relations")
    entity_indices = find_embedding_indices(embedding_run, kb.entities["id"], "entities")
    return {
        "entities": _standardize_rows(embedding_run.entity_vectors, entity_indices),
        "relations": _standardize_rows(embedding_run.relation_vectors, relation_indices),
    }


def build_random_vectors(kb: KnowledgeBase, embedding_run: EmbeddingRun | None, seed: int) -> GraphVectors:
    """Draw the control for trained vectors, which identifies entities and carries no other information.

    Args:
        kb: The graph whose entities and relations need vectors.
        embedding_run: If not None, the vectors get the dimension of its entity embeddings.
        seed: The random seed.

    Returns:
        Standard normal vectors.
    """
    rng = np.random.default_rng(seed)
    dim = embedding_run.entity_vectors[0].size if embedding_run else _DEFAULT_RANDOM_DIM
    vectors = {
        "entities": np.empty((kb.num_entities, dim), np.float16),
        "relations": np.empty((kb.num_relations, dim), np.float16),
    }
    for table in vectors.values():
        for block in split_into_chunks(table, _BLOCK_ROWS):
            block[:] = rng.standard_normal(block.shape, np.float32)
    return vectors


def _standardize_rows(table: np.ndarray, row_indices: np.ndarray) -> np.ndarray:
    """Gather rows, with zeros for index -1. The mean and the standard deviation are estimated on a subsample."""
    table = table.reshape(len(table), -1)
    sample = table[:: len(table) // _BLOCK_ROWS + 1]
    mean = sample.mean(0)
    std = (sample - mean).std() or 1
    standardized = np.empty((len(row_indices), table.shape[1]), np.float16)
    for start in range(0, len(row_indices), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        standardized[block] = np.where(row_indices[block, None] < 0, 0, (table[row_indices[block]] - mean) / std)
    return standardized
