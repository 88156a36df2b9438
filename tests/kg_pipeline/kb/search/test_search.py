import pickle
import random
import string
from dataclasses import replace
from itertools import product

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embeddings.utils.errors import InputError
from kg_pipeline.kb import load
from kg_pipeline.kb.search import ngram_index, term_index

NAMES = {
    "paris": "Paris",
    "paris-tx": "Paris",
    "hilton": "Paris Hilton",
    "barack": ["Barack Obama", "POTUS 44"],
    "malia": "Malia Obama",
    "fr": "France",
    "tx": "Texas",
    "us": "U.S.A.",
    "nyc": "New York City",
    "lodz": "Łódź",
    "gauss": "Carl Friedrich Gauß",
    "arnold": "Arnold Schwarzenegger",
    "beijing": "北京",
    "pku": "北京大学",
    "reversed": "京北大学",
    "qin": "秦",
    "cpp": "C++",
    "sharp": "C#",
    "band": "!!!",
    "/m/016ywr": "Jeremy Irons",
}
TRIPLES = [
    *((entity, "is_a", "thing") for entity in NAMES),
    ("paris", "located_in", "fr"),
    ("paris-tx", "located_in", "tx"),
    ("hilton", "visited", "paris"),
    ("barack", "child", "malia"),
    ("barack", "visited", "nyc"),
]


@pytest.fixture(scope="module")
def kb():
    return load(TRIPLES, names=NAMES)


def test_name_scan_matches_the_index(kb):
    texts = ["Paris", "paris", " Texas ", "TEXAS", "POTUS 44", "C#", "北京", "m.016ywr", "Atlantis", ""]
    first_lookups = [replace(kb).entity_lookup.find_all([text])[0] for text in texts]
    assert first_lookups == kb.entity_lookup.find_all(texts)


@pytest.mark.parametrize(
    ("text", "expected_id", "is_exact"),
    [
        ("barack", "barack", True),
        (" BARACK_OBAMA ", "barack", True),
        ("potus 44", "barack", True),
        ("carl friedrich gauss", "gauss", True),
        ("LODZ", "lodz", True),
        ("c#", "sharp", True),
        ("!!!", "band", True),
        ("秦", "qin", True),
        ("北京", "beijing", True),
        ("www.freebase.com/m/016ywr", "/m/016ywr", True),
        ("fb:m.016ywr", "/m/016ywr", True),
        ("usa", "us", False),
        ("newyorkcity", "nyc", False),
        ("Prais", "paris", False),
        ("Txeas", "tx", False),
        ("Obama, Barack", "barack", False),
        ("obama", "barack", False),
        ("obmaa", "barack", False),
        ("schwarz", "arnold", False),
        ("enegger", "arnold", False),
        ("Arnlod Shwarzeneger", "arnold", False),
        ("北京大", "pku", False),
        ("北京太学", "pku", False),
        ("京", "beijing", False),
    ],
)
def test_search_ranks_the_expected_entity_first(kb, text, expected_id, is_exact):
    results = kb.search(text)
    assert (results["id"][0], results["score"][0] == 1) == (expected_id, is_exact)
    assert kb.search(text, top=1)["id"].to_list() == [expected_id]


def test_search_returns_the_documented_rows(kb):
    assert kb.search("PARIS", top=2).rows() == [
        ("paris", "Paris", "paris", 1, 3, ["located_in France", "← visited Paris Hilton", "is_a thing"]),
        ("paris-tx", "Paris", "Paris", 1, 2, ["located_in Texas", "is_a thing"]),
    ]
    assert kb.search("paris")["id"].to_list() == ["paris", "paris-tx", "hilton"]
    assert kb.search("paris", exact=True)["id"].to_list() == ["paris", "paris-tx"]
    assert kb.search("prais", exact=True).is_empty()
    assert kb.search("potus").select("name", "matched").row(0) == ("Barack Obama", "POTUS 44")


@pytest.mark.parametrize("text", ["qqqq", "", " _ ", "?", "\udcff"])
def test_search_without_a_match_returns_an_empty_frame(kb, text):
    results = kb.search(text)
    assert results.is_empty()
    assert results.schema == kb.search("paris").schema


def test_search_validates_top_and_the_length_of_an_inexact_query(kb):
    with pytest.raises(InputError, match="at most 200 characters"):
        kb.search("paris " * 1000)
    with pytest.raises(InputError, match="at least 1"):
        kb.search("paris", top=0)
    long_id = "word " * 1000 + "end"
    assert load([(long_id, "r", "b")]).search(long_id)["id"].to_list() == [long_id]


def test_search_accepts_a_graph_without_words():
    assert load([("!", "r", "?")]).search("word").is_empty()


def test_search_describes_homonyms_by_their_differences():
    triples = [(entity, f"/a/b/{relation}", "same") for entity, relation in product("xy", "abcde")]
    triples += [(f"fan{index}", "likes", "x") for index in range(1000)]
    triples += [("x", "/a/b/state", "Ohio"), ("y", "/a/b/state", "Utah")]
    results = load(triples, names={"x": "Springfield", "y": "Springfield"}).search("springfield")
    assert results.select("facts", "about").rows() == [
        (1006, ["state Ohio", "← likes fan0", "a same"]),
        (6, ["state Utah", "a same", "b same"]),
    ]


def test_search_ranks_many_partial_matches_by_degree(monkeypatch):
    monkeypatch.setattr(term_index, "MAX_SCORED_KEYS", 10)
    triples = [(f"John {index}", "r", "x") for index in range(100, 600)] + [("John 321", "r", "y")]
    assert load(triples).search("john")["id"][0] == "John 321"


def test_search_reads_the_postings_of_rare_words_first(monkeypatch):
    monkeypatch.setattr(ngram_index, "MAX_POSTINGS", 20)
    triples = [(f"the {index}", "r", "the rare one") for index in range(500)]
    assert load(triples).search("the rare")["id"][0] == "the rare one"


@pytest.fixture(scope="module")
def small_alphabet_kb():
    """A graph, indexed in several batches, in which many more names share a trigram than are scored."""
    rng = random.Random(0)
    names = ["".join(rng.choices("abcdef", k=rng.randint(4, 9))) for _ in range(20_000)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ngram_index, "BATCH_SIZE", 3000)
        patch.setattr(term_index, "BATCH_SIZE", 3000)
        kb = load([(name, "r", names[0]) for name in names])
        kb.search("warm")
    return kb


@settings(max_examples=50)
@given(st.data())
def test_search_retrieves_a_name_with_one_typo(small_alphabet_kb, data):
    name = small_alphabet_kb.entities["id"][data.draw(st.integers(0, small_alphabet_kb.num_entities - 1))]
    index = data.draw(st.integers(0, len(name) - 2))
    letter = data.draw(st.sampled_from(string.ascii_lowercase))
    first, second = name[index : index + 2]
    replacement = data.draw(st.sampled_from([first, second, second + first, letter + second, first + letter + second]))
    misspelled_name = name[:index] + replacement + name[index + 2 :]
    assert name in small_alphabet_kb.search(misspelled_name, top=300)["id"]


@settings(max_examples=50)
@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=5))
def test_search_matches_any_name_exactly(names):
    names_by_id = {f"e{index}": name for index, name in enumerate(names)}
    kb = load([(entity, "r", "e0") for entity in names_by_id], names=names_by_id)
    for entity, name in kb.entities.drop_nulls("name").select("id", "name").rows():
        results = kb.search(name)
        assert entity in results.filter(score=1)["id"]
        assert results["id"].is_unique().all()
        assert results.equals(results.sort("score", "facts", descending=True, maintain_order=True))


def test_exact_match_index_looks_up_a_batch(kb):
    index = kb.entity_terms
    keys = index.normalized_index.find_keys(pl.Series(["texas", "no such", "france"]))
    assert keys[1] == -1
    terms, _ = index.normalized_index.get_terms(keys[::2])
    assert kb.entities["id"][index.label_indices[terms]].to_list() == ["tx", "fr"]


def test_cached_indexes_are_reused_only_for_equal_names(cache_directory, monkeypatch):
    def search_ids(names, text):
        return load([("a", "r", "b")], names=names).search(text)["id"].to_list()

    assert search_ids({"a": "Paris"}, "Paris") == ["a"]
    assert search_ids({"b": "Paris"}, "Prais") == ["b"]
    assert search_ids({"b": ["Paris", "Lutetia"]}, "Lutetai") == ["b"]
    monkeypatch.delattr(ngram_index.NGramIndex, "from_texts")
    monkeypatch.delattr(term_index.ExactMatchIndex, "from_texts")
    assert search_ids({"a": "Paris"}, "Prais") == ["a"]


def test_exact_match_builds_no_ngram_index(cache_directory):
    kb = load(TRIPLES, names=NAMES)
    kb.entity_index("texas")
    kb.search("texas", top=1)
    assert {directory.name for directory in (cache_directory / "indexes").iterdir()} == {"facts", "spellings"}


def test_knowledge_base_pickles_after_a_search():
    kb = load(TRIPLES, names=NAMES)
    expected = kb.search("Prais")
    assert pickle.loads(pickle.dumps(kb)).search("Prais").equals(expected)
