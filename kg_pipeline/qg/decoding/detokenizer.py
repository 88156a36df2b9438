"""Detokenization and truecasing of templates, learned from the training questions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Self

import polars as pl

from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.questions.question import TOPIC_TOKEN
from kg_pipeline.utils.text import HAN_CHARACTER, WORD_PATTERN, normalize_text

_SEPARATORS = (" ", "'", "-", ", ")
_TOPIC_MASK = "\ufffc"  # not a word character, so that it never joins an adjacent particle or suffix
_UNSPACED_SCRIPT = re.compile(f"{HAN_CHARACTER.pattern}|[\u3005\u3041-\u30ff]")  # Han, its iteration mark, and kana
_IMPERATIVES = ("describe", "find", "give", "identify", "list", "name", "show", "tell")
_FULLWIDTH_QUESTION_MARK = "\uff1f"


@dataclass(frozen=True)
class Detokenizer:
    """Converts normalized tokens to a sentence.

    Attributes:
        surface_forms: The form of each token that has capitals or accents.
        separators: For two space-separated tokens, the text between them, unless that is a space.
    """

    surface_forms: dict[str, str] = field(default_factory=dict)
    separators: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_questions(cls, texts: Iterable[str], topic_names: Iterable[str], vocabulary: set[str]) -> Self:
        """Learn the most frequent surface forms and separators.

        Topic names and the case of a sentence's first word are ignored, because they do not generalize.

        Args:
            texts: The training questions.
            topic_names: The topic name of each question.
            vocabulary: The normalized tokens to learn forms for.

        Returns:
            The detokenizer.
        """
        masked_texts = pl.Series(list(map(_mask_topic, texts, topic_names)), dtype=pl.String)
        sentences = masked_texts.str.replace_all("\u2019", "'").str.normalize("NFC")
        # A span is a word or the text between two words.
        sentence_spans = sentences.str.extract_all(rf"{WORD_PATTERN}|[^\w']+|'").to_list()
        distinct_spans = pl.Series(list(set(chain.from_iterable(sentence_spans))), dtype=pl.String)
        normalized_spans = zip(distinct_spans, normalize_text(distinct_spans), strict=True)
        tokens_by_span = {span: token for span, token in normalized_spans if token in vocabulary}

        form_counts: dict[str, Counter[str]] = defaultdict(Counter)
        separator_counts: dict[str, Counter[str]] = defaultdict(Counter)
        for spans in sentence_spans:
            for index, span in enumerate(spans):
                if span not in tokens_by_span:
                    continue
                token = tokens_by_span[span]
                form_counts[token][span if index else span.lower()] += 1
                if index > 1 and spans[index - 2] in tokens_by_span and spans[index - 1] in _SEPARATORS:
                    separator_counts[f"{tokens_by_span[spans[index - 2]]} {token}"][spans[index - 1]] += 1
        return cls(
            {token: form for token, form in _select_most_frequent(form_counts).items() if form != token},
            {bigram: text for bigram, text in _select_most_frequent(separator_counts).items() if text != " "},
        )

    def is_name_or_number(self, token: str) -> bool:
        """Classify a token by its surface form.

        Args:
            token: A normalized token.

        Returns:
            True if it starts with a digit or is usually capitalized.
        """
        return token[0].isdigit() or self._get_surface_form(token)[0].isupper()

    def detokenize(self, template: Tokens, topic_name: str) -> str:
        """Fill in a template.

        Args:
            template: At least one normalized token.
            topic_name: Replaces the topic placeholder verbatim.

        Returns:
            A capitalized sentence with final punctuation.
        """
        words = [topic_name if token == TOPIC_TOKEN else self._get_surface_form(token) for token in template]
        if template[0] != TOPIC_TOKEN:
            words[0] = words[0][:1].upper() + words[0][1:]
        suffixes = [self._get_separator(*bigram) for bigram in pairwise(template)]
        suffixes.append(_select_final_punctuation(template))
        return "".join(word + suffix for word, suffix in zip(words, suffixes, strict=True))

    def _get_surface_form(self, token: str) -> str:
        return self.surface_forms.get(token, token)

    def _get_separator(self, left: str, right: str) -> str:
        is_unspaced = all(token == TOPIC_TOKEN or _UNSPACED_SCRIPT.search(token) for token in (left, right))
        return "" if right == "'s" or is_unspaced else self.separators.get(f"{left} {right}", " ")


def _mask_topic(text: str, topic_name: str) -> str:
    """Replace the last case-insensitive occurrence of `topic_name` with `_TOPIC_MASK`."""
    start = text.lower().rfind(topic_name.lower())
    return text if start < 0 else f"{text[:start]}{_TOPIC_MASK}{text[start + len(topic_name) :]}"


def _select_final_punctuation(template: Tokens) -> str:
    if template[0] in _IMPERATIVES:
        return "."
    return _FULLWIDTH_QUESTION_MARK if any(map(_UNSPACED_SCRIPT.search, template[-2:])) else "?"


def _select_most_frequent(counts_by_key: Mapping[str, Counter[str]]) -> dict[str, str]:
    return {key: counts.most_common(1)[0][0] for key, counts in sorted(counts_by_key.items())}
