"""How questions are split into tokens for the metrics. The references select one tokenization for both sides."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal

import regex

Tokenization = Literal["latin", "multilingual"]

# English corpora quote a few names in other scripts, and must keep the tokenization of published scores.
_MIN_NON_LATIN_SHARE = 0.25
_NON_LATIN_LETTER = regex.compile(r"[\p{L}--\p{Latin}--\p{Common}]", regex.V1)

# Line_Break=SA covers Thai, Lao, Khmer, Myanmar and the Tai scripts. U+30FC is kana's prolonged sound mark.
_UNSPACED_SCRIPTS = r"[\p{Line_Break=SA}\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Bopomofo}\p{Yi}\p{Javanese}\p{Bali}]"
_UNSPACED_LETTER = rf"[{_UNSPACED_SCRIPTS}&&[\p{{L}}\p{{Nl}}]]"
_MARKS = r"[\p{M}\p{Join_Control}]*"
_UNSPACED_CHARACTER = regex.compile(f"{_UNSPACED_LETTER}{_MARKS}", regex.V1)
_WORD = regex.compile(rf"(?:[\p{{L}}\p{{N}}_]{_MARKS})+", regex.V1)


def select_tokenization(references: Sequence[str]) -> Tokenization:
    """Select the tokenization of a corpus.

    Args:
        references: All its reference questions.

    Returns:
        `multilingual` if at least a quarter of them have a non-Latin letter, and otherwise `latin`.
    """
    non_latin_count = sum(_NON_LATIN_LETTER.search(reference) is not None for reference in references)
    return "multilingual" if non_latin_count >= _MIN_NON_LATIN_SHARE * max(len(references), 1) else "latin"


def split_unspaced(words: Iterable[str]) -> tuple[str, ...]:
    """Split scripts without spaces into characters.

    Args:
        words: Tokens in any scripts.

    Returns:
        The tokens, with each letter of such a script and its combining marks as a separate one.
    """
    return tuple(_UNSPACED_CHARACTER.sub(r" \g<0> ", " ".join(words)).split())


def tokenize_question(text: str, tokenization: Tokenization) -> list[str]:
    """Split a question into tokens.

    Args:
        text: A generated or reference question.
        tokenization: The result of `select_tokenization` for all references of the corpus.

    Returns:
        The lower-cased tokens without punctuation, and one final `?`.
    """
    if tokenization == "latin":
        return [*re.findall(r"\w+", text.lower()), "?"]
    words = _WORD.findall(unicodedata.normalize("NFKC", text).lower())
    return [*split_unspaced(words), "?"]
