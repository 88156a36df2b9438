import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from embeddings import relation_ids
from embeddings.ranking import RELATION_CATEGORIES, categorize_relations
from embeddings.triple_index import TripleIndex

NUM_ENTITIES = 8
NUM_RELATIONS = 3
entity_ids = st.integers(0, NUM_ENTITIES - 1)
triple_lists = st.lists(st.tuples(entity_ids, st.integers(0, NUM_RELATIONS - 1), entity_ids), max_size=80)


@given(triple_lists)
def test_triple_index_stores_each_triple_once_in_both_directions(triples):
    index = TripleIndex(np.array(triples), NUM_ENTITIES, NUM_RELATIONS)
    expected_triples = sorted(set(triples), key=lambda triple: (triple[1], triple[0], triple[2]))
    assert [tuple(row) for row in index.triples] == expected_triples
    adjacency = index.adjacency
    for entity, relation in np.ndindex(NUM_ENTITIES, NUM_RELATIONS):
        tails = [tail for tail in range(NUM_ENTITIES) if (entity, relation, tail) in triples]
        heads = [head for head in range(NUM_ENTITIES) if (head, relation, entity) in triples]
        assert adjacency.get_neighbors(entity, 2 * relation).tolist() == tails
        assert adjacency.get_neighbors(entity, 2 * relation + 1).tolist() == heads
        assert [tail for tail in range(NUM_ENTITIES) if adjacency.has_edge(entity, 2 * relation, tail)] == tails


@given(st.integers(0, 2**20), st.booleans())
def test_directed_relation_ids_round_trip(relation, inverse):
    directed_relation = relation_ids.to_directed_relation(relation, inverse)
    assert divmod(directed_relation, 2) == (relation, inverse)  # the order of stored weight rows
    assert relation_ids.get_relation(directed_relation) == relation
    assert relation_ids.is_inverse(directed_relation) is inverse
    assert relation_ids.invert_relation(directed_relation) == relation_ids.to_directed_relation(relation, not inverse)


def test_categorize_relations_by_mean_cardinality():
    one_to_one = [(0, 0, 1), (2, 0, 3)]
    one_to_many = [(0, 1, 1), (0, 1, 2), (0, 1, 3)]
    many_to_one = [(1, 2, 0), (2, 2, 0)]
    many_to_many = [(0, 3, 2), (0, 3, 3), (1, 3, 2), (1, 3, 3)]
    index = TripleIndex(np.array(one_to_one + one_to_many + many_to_one + many_to_many), 4, 4)
    assert index.mean_cardinalities.tolist() == [[1, 1], [3, 1], [1, 2], [2, 2]]
    assert [RELATION_CATEGORIES[category] for category in categorize_relations(index)] == ["1-1", "1-N", "N-1", "N-N"]
