"""Tokenization of questions, and detection of entity mentions in them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import polars as pl
from rapidfuzz import fuzz

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.questions.question import TOPIC_TOKEN
from kg_pipeline.utils.labels import normalize_labels
from kg_pipeline.utils.text import tokenize_text

Tokens = tuple[str, ...]
Span = tuple[int, int]  # token indices: start and exclusive stop

_MIN_FUZZY_SIMILARITY = 75  # out of 100
_MIN_FUZZY_MATCH_LENGTH = 4  # characters
_MAX_NAME_TOKENS = 20
_POSSESSIVE_TOKEN = "'s"
_PUNCTUATION = re.compile(r"[^\w\s?]")


class TokenizedText(NamedTuple):
    """A text as the models read it.

    Attributes:
        tokens: The normalized words, without punctuation.
        bracket_span: The tokens between the first `[` and the last `]`, if the text has both.
        text: The text as it was typed, if `tokenize_texts` produced this.
    """

    tokens: Tokens
    bracket_span: Span | None
    text: str = ""

    def get_span_text(self, span: Span) -> str:
        """Return the tokens in `span`, joined by spaces.

        Args:
            span: A range of token indices.
        """
        start, stop = span
        return " ".join(self.tokens[start:stop])

    def mask_span(self, span: Span | None) -> Tokens:
        """Return the tokens with a mention replaced by one `TOPIC_TOKEN`.

        Args:
            span: The mention. If None, the tokens are returned unchanged.
        """
        if span is None:
            return self.tokens
        start, stop = span
        return (*self.tokens[:start], TOPIC_TOKEN, *self.tokens[stop:])


class NameMatch(NamedTuple):
    """A span of a question that equals an entity's id, name or alias.

    Attributes:
        span: The matching tokens.
        key_index: The matching key of `kb.entity_terms.unpunctuated_index`.
    """

    span: Span
    key_index: int


def tokenize_texts(texts: Iterable[str]) -> list[TokenizedText]:
    """Normalize and tokenize texts in one batch.

    Args:
        texts: Questions or labels. Lone surrogates, as in undecodable command-line arguments, are dropped.

    Returns:
        One result for each text.
    """
    texts = list(texts)
    encodable_texts = [text.encode(errors="replace").decode() for text in texts]
    normalized_texts = normalize_labels(pl.Series(encodable_texts, dtype=pl.String))
    return list(map(_build_tokenized_text, texts, tokenize_text(normalized_texts).to_list()))


def tokenize_text_groups(groups: Sequence[Sequence[str]]) -> list[list[Tokens]]:
    """Tokenize lists of texts in one batch.

    Args:
        groups: Lists of any lengths.

    Returns:
        The tokens of each text, grouped as in `groups`.
    """
    tokens = (tokenized.tokens for tokenized in tokenize_texts(chain.from_iterable(groups)))
    return [list(islice(tokens, len(group))) for group in groups]


def find_bracketed_names(text: str) -> list[str]:
    """Find the possible topic names in a question such as `who wrote [Dune]`.

    Args:
        text: The question.

    Returns:
        The text between the outermost brackets, because names can contain brackets; then that of each innermost pair.
    """
    if "[" not in text:
        return []
    return re.findall(r"\[(.+)\]", text) + re.findall(r"\[([^][]+)\]", text)


def get_surface_forms(kb: KnowledgeBase, entities: Iterable[int]) -> dict[int, list[Tokens]]:
    """Tokenize the labels by which a question can mention entities.

    Args:
        kb: The graph.
        entities: Entity indices, possibly repeated.

    Returns:
        The tokens of the name, the aliases and the id, by entity index.
    """
    indices = sorted(set(entities))
    labels = []
    for entity_id, name, aliases in kb.entities[indices].iter_rows():
        labels.append([name or entity_id, *(aliases or ()), entity_id])
    return dict(zip(indices, tokenize_text_groups(labels), strict=True))


def find_name_matches(kb: KnowledgeBase, questions: Sequence[TokenizedText]) -> list[list[NameMatch]]:
    """Find every span that equals an entity's id, name or alias. Punctuation is ignored, so `ac dc` matches AC/DC.

    Args:
        kb: The graph. Its name index is built only if there are questions.
        questions: The texts to search.

    Returns:
        The matches in each question, by start and then by length.
    """
    if not questions:
        return []
    locations = []
    span_texts = []
    for question_index, question in enumerate(questions):
        for span in _iter_spans(question.tokens, _MAX_NAME_TOKENS):
            locations.append((question_index, span))
            span_texts.append(question.get_span_text(span))
    key_indices = kb.entity_terms.unpunctuated_index.find_keys(pl.Series(span_texts, dtype=pl.String))
    matches: list[list[NameMatch]] = [[] for _ in questions]
    for (question_index, span), key_index in zip(locations, key_indices.tolist(), strict=True):
        if key_index >= 0:
            matches[question_index].append(NameMatch(span, key_index))
    return matches


def rank_homonyms(kb: KnowledgeBase, text: str, match: NameMatch, max_terms: int | None = None) -> list[int]:
    """Rank the entities that a matched name can denote.

    A question may omit a name's punctuation, but punctuation that it has is significant: `C++` does not denote `C`.

    Args:
        kb: The graph.
        text: The question as it was typed.
        match: A result of `find_name_matches` for that question.
        max_terms: If not None, only this many ids, names and aliases are compared, those of highest degree.

    Returns:
        Entity indices: first those whose label occurs verbatim in `text`, and then by descending degree.
    """
    term_index = kb.entity_terms
    terms, _ = term_index.unpunctuated_index.get_terms(np.array([match.key_index]))
    entities = term_index.label_indices[terms].astype(np.int64)
    if len(entities) == 1:  # the common case, and ranking costs far more than the look-up
        return entities.tolist()
    order = np.lexsort((entities, -kb.adjacency.get_degrees(entities)))[:max_terms]
    candidates = list(zip(entities[order].tolist(), term_index.texts.gather(terms[order]), strict=True))
    punctuated_candidates = [
        (entity, label) for entity, label in candidates if _PUNCTUATION.search(label) and label.lower() in text.lower()
    ]
    candidates = punctuated_candidates or candidates
    verbatim_entities = [entity for entity, label in candidates if label in text]
    return list(dict.fromkeys(verbatim_entities + [entity for entity, _ in candidates]))


def find_mention_span(question: TokenizedText, surface_forms: Sequence[Tokens]) -> Span | None:
    """Locate the mention of a known entity.

    Args:
        question: The text to search.
        surface_forms: The entity's tokenized labels.

    Returns:
        The span of an exact match, or else of the best fuzzy or partial match, or None.
    """
    if question.bracket_span and question.tokens[slice(*question.bracket_span)] in surface_forms:
        return question.bracket_span
    return _find_exact_span(question.tokens, surface_forms) or _find_fuzzy_span(question.tokens, surface_forms)


def _build_tokenized_text(text: str, raw_tokens: list[str]) -> TokenizedText:
    tokens = _remove_punctuation(raw_tokens)
    if "[" not in raw_tokens or "]" not in raw_tokens:
        return TokenizedText(tokens, None, text)
    opening_index = raw_tokens.index("[")
    closing_index = len(raw_tokens) - 1 - raw_tokens[::-1].index("]")
    start = len(_remove_punctuation(raw_tokens[:opening_index]))
    stop = len(_remove_punctuation(raw_tokens[:closing_index]))
    return TokenizedText(tokens, (start, max(start, stop)), text)


def _remove_punctuation(raw_tokens: list[str]) -> Tokens:
    return tuple(token for token in raw_tokens if len(token) > 1 or token.isalnum())


def _find_exact_span(tokens: Tokens, surface_forms: Sequence[Tokens]) -> Span | None:
    """Find the last occurrence of the longest form that occurs. In `what album is album on`, the first is no name."""
    for form in sorted(filter(None, surface_forms), key=len, reverse=True):
        for start in reversed(range(len(tokens))):
            if tokens[start] == form[0] and tokens[start : start + len(form)] == form:
                return start, start + len(form)
    return None


def _find_fuzzy_span(tokens: Tokens, surface_forms: Sequence[Tokens]) -> Span | None:
    """Find the most similar span among those that are close to a form, or are its first tokens or its last one."""
    best_similarity = 0.0
    best_span = None
    for form in surface_forms:
        form_text = "".join(form)
        if len(form_text) < _MIN_FUZZY_MATCH_LENGTH:
            continue
        for start, stop in _iter_spans(tokens, len(form) + 1):
            span_tokens = tokens[start:stop]
            if span_tokens[-1] == _POSSESSIVE_TOKEN:
                continue
            span_text = "".join(span_tokens)
            similarity = fuzz.ratio(span_text, form_text)
            is_partial_name = span_tokens in (form[: len(span_tokens)], form[-1:])
            is_partial_match = is_partial_name and len(span_text) >= _MIN_FUZZY_MATCH_LENGTH
            if similarity > best_similarity and (similarity >= _MIN_FUZZY_SIMILARITY or is_partial_match):
                best_similarity = similarity
                best_span = (start, stop)
    return best_span


def _iter_spans(tokens: Tokens, max_length: int) -> Iterator[Span]:
    """Yield every span of at most `max_length` tokens that could be a name."""
    for start, token in enumerate(tokens):
        if token not in (_POSSESSIVE_TOKEN, TOPIC_TOKEN):
            for stop in range(start + 1, min(start + max_length, len(tokens)) + 1):
                yield start, stop
