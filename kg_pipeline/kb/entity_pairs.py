"""Entity pairs: the two entities of a triple, whatever its relation and direction. A self-loop's pair is (e, e)."""

import numpy as np

from kg_pipeline.utils.sorted_arrays import drop_sorted_duplicates, find_in_sorted


def compute_pair_keys(triples: np.ndarray, num_entities: int) -> np.ndarray:
    """Encode the entity pair of each triple as one integer.

    Args:
        triples: Integer (head, relation, tail) rows.
        num_entities: An upper bound on their entity ids.

    Returns:
        The int64 `low_id * num_entities + high_id` of each row.
    """
    keys = np.minimum(triples[:, 0], triples[:, 2]).astype(np.int64)
    keys *= num_entities
    keys += np.maximum(triples[:, 0], triples[:, 2])
    return keys


def count_pairs_per_entity(triples: np.ndarray, num_entities: int) -> np.ndarray:
    """Count the distinct pairs that contain each entity.

    Args:
        triples: Integer (head, relation, tail) rows.
        num_entities: An upper bound on their entity ids.

    Returns:
        Counts of shape (num_entities,).
    """
    keys = compute_pair_keys(triples, num_entities)
    keys.sort()
    keys = drop_sorted_duplicates(keys)
    counts = np.bincount(keys // num_entities, minlength=num_entities)
    keys = keys[keys % (num_entities + 1) != 0]  # a self-loop, whose key is such a multiple, is counted once
    counts += np.bincount(keys % num_entities, minlength=num_entities)
    return counts


def find_linked_indices(triples: np.ndarray, reference: np.ndarray, num_entities: int) -> np.ndarray:
    """Find the triples whose two entities are also linked in `reference`, by any relation in either direction.

    Args:
        triples: (head, relation, tail) rows to search. It may be a whole graph.
        reference: (head, relation, tail) rows. Their keys are sorted, so pass the smaller array here.
        num_entities: An upper bound on the entity ids of both.

    Returns:
        Ascending row indices into `triples`.
    """
    if not len(reference):
        return np.empty(0, np.intp)
    # In a sparse graph this mask discards nearly every row before any key is computed.
    is_referenced = np.zeros(num_entities, bool)
    is_referenced[reference[:, ::2]] = True
    indices = np.flatnonzero(is_referenced[triples[:, 0]] & is_referenced[triples[:, 2]])
    keys = compute_pair_keys(triples[indices], num_entities)
    reference_keys = np.sort(compute_pair_keys(reference, num_entities))
    return indices[find_in_sorted(keys, reference_keys) >= 0]
