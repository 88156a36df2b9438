"""Text normalization and tokenization, shared by search, entity linking and the text models."""

import re

import polars as pl

HAN_CHARACTER = re.compile("[\u4e00-\u9fff]")  # the Chinese characters in common use
WORD_PATTERN = r"'s\b|\p{Han}|[\w&&\P{Han}]+"  # a possessive, one Chinese character, or a run of other word characters

# Characters that Unicode does not decompose, and the final sigma, which lowercasing keeps distinct.
_TRANSLITERATIONS = {
    "ß": "ss",
    "ς": "σ",  # noqa: RUF001
    "æ": "ae",
    "œ": "oe",
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ð": "d",
    "þ": "th",
    "ħ": "h",
    "ı": "i",  # noqa: RUF001
    "’": "'",  # noqa: RUF001
}

_NORMALIZED = (
    pl.first()
    .str.normalize("NFKD")
    .str.to_lowercase()
    .str.replace_all(r"[\u0300-\u036f]", "")  # combining accents
    .str.replace_many(_TRANSLITERATIONS)
    .str.replace_all(r"[\s\x1c-\x1f_]+", " ")  # Python counts these four control characters as whitespace
    .str.strip_chars(" ")
)
_WORDS = _NORMALIZED.str.replace_all("'", "", literal=True).str.extract_all(r"\p{Han}|[\w&&\P{Han}]+")
_TOKENS = _NORMALIZED.str.extract_all(rf"<e>|{WORD_PATTERN}|\S")
_WITHOUT_PUNCTUATION = _NORMALIZED.str.extract_all(WORD_PATTERN).list.join(" ")


def normalize_text(texts: pl.Series) -> pl.Series:
    """Normalize case, accents, underscores and whitespace. Punctuation stays, so `C++` differs from `C#`.

    Args:
        texts: Strings or nulls.

    Returns:
        One lowercase string for each text.
    """
    return texts.to_frame().select(_NORMALIZED).to_series()


def normalize_without_punctuation(texts: pl.Series) -> pl.Series:
    """Normalize texts and drop their punctuation tokens: `St. Louis` becomes `st louis`.

    Args:
        texts: Strings or nulls.

    Returns:
        Each text's word tokens, joined by spaces.
    """
    return texts.to_frame().select(_WITHOUT_PUNCTUATION).to_series()


def split_words(texts: pl.Series) -> pl.Series:
    """Split texts into normalized words, without punctuation. Each Chinese character is a word.

    Args:
        texts: Strings or nulls.

    Returns:
        One list of strings for each text.
    """
    return texts.to_frame().select(_WORDS).to_series()


def tokenize_text(texts: pl.Series) -> pl.Series:
    """Split texts into normalized words, possessives and punctuation. The entity placeholder `<e>` is one token.

    Args:
        texts: Strings or nulls.

    Returns:
        One list of strings for each text.
    """
    return texts.to_frame().select(_TOKENS).to_series()
