import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kg_pipeline.utils.text import normalize_text, split_words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" Zoë \t Saldaña\n", "zoe saldana"),
        ("New_York", "new york"),
        ("STRAẞE Straße", "strasse strasse"),
        ("Łódź Tromsø Đà Nẵng Ærø İzmir", "lodz tromso da nang aero izmir"),
        ("\uff23++ ﬁn", "c++ fin"),
        ("北京", "北京"),
    ],
)
def test_normalize_text_removes_case_accents_and_extra_whitespace(text, expected):
    assert normalize_text(pl.Series([text])).item() == expected


@given(st.text(st.characters(max_codepoint=0x4FF)))
def test_normalize_text_ignores_python_case_mappings(text):
    assert normalize_text(pl.Series([text, text.casefold(), text.upper()])).n_unique() == 1


def test_split_words_drops_punctuation_and_splits_chinese_characters():
    texts = pl.Series(["O'Brien, Jr.", "/a/b_c", "A股 北京", "हिन्दी भाषा", "!!!", None])
    expected = [["obrien", "jr"], ["a", "b", "c"], ["a", "股", "北", "京"], ["हिन्दी", "भाषा"], [], None]
    assert split_words(texts).to_list() == expected
