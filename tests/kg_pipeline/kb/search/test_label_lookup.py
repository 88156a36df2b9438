import numpy as np
import polars as pl
import pytest

from embeddings.utils.errors import InputError
from kg_pipeline.kb import KnowledgeBase, load

FREEBASE_TRIPLES = [("/m/0a", "/people/person/place_of_birth", "/m/0b"), ("/m/0c", "/a/b/c", "/m/0d")]


@pytest.fixture(scope="module")
def kb():
    names = {"1": "Paris", "2": ["Paris", "Paris, Texas"], "3": ["Zoë Saldaña", "1"], "4": "US", "5": "us"}
    return load(load([("1", "born_in", "2"), ("3", "lives_in", "4"), ("5", "lives_in", "New_York")]), names=names)


@pytest.mark.parametrize(
    ("text", "expected_id"),
    [
        ("1", "1"),
        ("Paris, Texas", "2"),
        (" zoe saldana", "3"),
        ("US", "4"),
        ("us", "5"),
        ("new york", "New_York"),
    ],
)
def test_entity_index_resolves_ids_names_and_aliases(kb, text, expected_id):
    assert kb.entities["id"][kb.entity_index(text)] == expected_id


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Paris", r"could be 1 \(Paris: born_in Paris\) or 2 \(Paris: ← born_in Paris\)"),
        ("Us", r"could be 4 \(US: ← lives_in Zoë Saldaña\) or 5 \(us: lives_in New_York\)"),
        ("Zoe Saldanna", r"Did you mean 3 \(Zoë Saldaña\)\?"),
        ("texas", r"Did you mean 2 \(Paris\)\?"),
        ("qqq", "and no similar one"),
    ],
)
def test_entity_index_error_lists_candidates(kb, text, message):
    with pytest.raises(InputError, match=message):
        kb.entity_index(text)


def test_relation_index_normalizes_and_suggests(kb):
    assert kb.relation_index("Lives In") == 1
    with pytest.raises(InputError, match=r"no relation 'birth'\. Did you mean /people/person/place_of_birth"):
        load(FREEBASE_TRIPLES).relation_index("birth")


def test_ambiguity_error_lists_homonyms_by_degree_on_one_line():
    triples = []
    for entity in range(12):
        triples += [(f"e{entity}", "has", f"thing\n{index}") for index in range(entity + 1)]
    kb = load(triples, names={f"e{entity}": "Two\nLines" for entity in range(12)})
    with pytest.raises(InputError, match=r"could be e11 \(Two Lines: has .* or e10 .* and 2 more") as error:
        kb.entity_index("two lines")
    assert "\n" not in str(error.value)


def test_entity_index_distinguishes_punctuation():
    kb = load([("a", "r", "b"), ("b", "r", "c")], names={"a": "C++", "b": "C#", "c": "!!!"})
    assert [kb.entity_index(text) for text in ("c++", "c#", "C", "!!!")] == [0, 1, 2, 2]


def test_entity_index_prefers_a_name_to_an_alias():
    kb = load([("a", "r", "b")], names={"a": ["Gotham", "New York"], "b": "New York"})
    assert kb.entity_index("New York") == kb.entity_index("NEW YORK") == 1


@pytest.mark.parametrize("text", ["", " ", "\udcff", "x" * 100_000], ids=["empty", "blank", "undecodable", "long"])
def test_entity_index_error_is_short_for_malformed_text(kb, text):
    with pytest.raises(InputError, match="There is no entity") as error:
        kb.entity_index(text)
    assert len(str(error.value)) < 300


def test_entity_index_resolves_every_id_without_building_an_index(cache_directory):
    entities = pl.DataFrame({"id": ["m", "é", "Z", "a", "😀", "\uffee", "b"]})
    entities = entities.with_columns(name=pl.lit(None, pl.String), aliases=pl.lit([], pl.List(pl.String)))
    train, valid, test = np.array([[[0, 0, 1], [4, 0, 5]], [[2, 0, 3], [0, 0, 6]], [[1, 0, 0], [5, 0, 4]]], np.int32)
    kb = KnowledgeBase.from_splits("graph", entities, pl.DataFrame({"id": ["r"]}), [train, valid, test])
    assert [kb.entity_index(text) for text in kb.entities["id"]] == list(range(7))
    assert not cache_directory.exists()
