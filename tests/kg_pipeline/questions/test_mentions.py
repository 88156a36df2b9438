import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg_pipeline.questions.mentions import find_mention_span, tokenize_texts
from kg_pipeline.utils.text import normalize_without_punctuation


@pytest.mark.parametrize(
    ("question", "name", "expected_template"),
    [
        ("What is France's capital?", "France", "what is <e> 's capital"),
        ("who is pierre_curie 's son ?", "Pierre Curie", "who is <e> 's son"),
        ("Who directed Schindler's List?", "Schindler's List", "who directed <e>"),
        ("who signed lilboosie", "Lil Boosie", "who signed <e>"),
        ("Where was Einstein born?", "Albert Einstein", "where was <e> born"),
        ("北京在哪里", "北京", "<e> 在 哪 里"),
        ("where was batman from", "Bruce Wayne", "where was batman from"),
        ("s e", "1_5", "s e"),
    ],
)
def test_find_mention_span_locates_exact_fuzzy_and_partial_names(question, name, expected_template):
    tokenized_question, tokenized_name = tokenize_texts([question, name])
    span = find_mention_span(tokenized_question, [tokenized_name.tokens])
    assert " ".join(tokenized_question.mask_span(span)) == expected_template


@given(st.text("abs é'.-北", max_size=20))
def test_tokens_match_the_keys_of_the_name_index(text):
    assert " ".join(tokenize_texts([text])[0].tokens) == normalize_without_punctuation(pl.Series([text])).item()
