"""Entity linking: the topic is the name whose masking makes a question most probable under a bigram model."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import dropwhile, groupby, pairwise
from typing import NamedTuple, Self

import polars as pl

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.questions.mentions import (
    NameMatch,
    Span,
    TokenizedText,
    Tokens,
    find_name_matches,
    rank_homonyms,
    tokenize_texts,
)
from kg_pipeline.questions.question import TOPIC_TOKEN
from kg_pipeline.utils.text import HAN_CHARACTER, normalize_text

MAX_HOMONYMS = 16  # the search starts from this many homonyms at most, those of highest degree
_MAX_COMPARED_TERMS = 256  # labels of homonyms that are compared with the question's text
_BOUNDARY_TOKEN = ""  # before and after every question
_UNSEEN_TOKEN_PROBABILITY = 1e-5


class Mention(NamedTuple):
    """A mention of a topic entity.

    Attributes:
        span: Its tokens in the question, or None if the question does not name the entity.
        entities: The homonyms that it can denote, most probable first.
    """

    span: Span | None
    entities: list[int]


class EntityLinker:
    """Links topics with a bigram model, with Witten-Bell smoothing, of training questions whose topics are masked.

    Args:
        bigram_counts: `bigram_counts[token][next_token]` is the count of that bigram in the distinct templates.
    """

    def __init__(self, bigram_counts: Mapping[str, Mapping[str, int]]) -> None:
        self.bigram_counts = bigram_counts
        self._unigram_counts = {token: sum(successors.values()) for token, successors in bigram_counts.items()}
        self._total_count = sum(self._unigram_counts.values()) + 1

    @classmethod
    def from_templates(cls, templates: Iterable[Tokens]) -> Self:
        """Return a linker with the bigram counts of some questions.

        Args:
            templates: The tokens of training questions. Duplicates count once.
        """
        bigram_counts: dict[str, Counter[str]] = defaultdict(Counter)
        for template in sorted(set(templates)):
            for token, next_token in _iter_bigrams(template):
                bigram_counts[token][next_token] += 1
        return cls(dict(bigram_counts))

    def link_topics(self, kb: KnowledgeBase, questions: Sequence[TokenizedText]) -> list[Mention | None]:
        """Link the topic of each question.

        Args:
            kb: The graph.
            questions: The tokenized questions.

        Returns:
            Each question's most probable mention among the plausible ones, or None if none is plausible.
        """
        ranked_matches = self._rank_name_matches(kb, questions)
        capitalized_tokens = _find_capitalized_tokens(questions)
        mentions = []
        for question, matches, capitalized in zip(questions, ranked_matches, capitalized_tokens, strict=True):
            plausible = (match for match in matches if self._is_plausible_topic(question, match.span, capitalized))
            best_match = next(plausible, None)
            mentions.append(_build_mention(kb, question, best_match) if best_match else None)
        return mentions

    def rank_mentions(self, kb: KnowledgeBase, questions: Sequence[TokenizedText], top_k: int) -> list[list[Mention]]:
        """Rank the possible topics of each question, without the plausibility test of `link_topics`.

        Args:
            kb: The graph.
            questions: The tokenized questions.
            top_k: The maximum number of mentions for each question.

        Returns:
            Each question's mentions, most probable first.
        """
        mentions = []
        for question, matches in zip(questions, self._rank_name_matches(kb, questions), strict=True):
            mentions.append([_build_mention(kb, question, match) for match in matches[:top_k]])
        return mentions

    def has_only_seen_bigrams(self, template: Tokens) -> bool:
        """Return whether every bigram of a question occurs in training.

        Args:
            template: The question's tokens, with the topic masked.
        """
        return all(next_token in self.bigram_counts.get(token, ()) for token, next_token in _iter_bigrams(template))

    def guess_unknown_name(self, question: TokenizedText) -> str:
        """Guess which words of a question are a name that the graph lacks.

        Args:
            question: The tokenized question.

        Returns:
            The last of the longest runs of unseen tokens, of capitalized ones if there are any. It may be empty.
        """
        unseen = self._find_unseen_tokens(question.tokens)
        (capitalized,) = _find_capitalized_tokens([question])
        name_tokens = (unseen & capitalized) or unseen
        runs = [list(run) for is_name, run in groupby(question.tokens, name_tokens.__contains__) if is_name]
        longest_run = max(reversed(runs), key=len, default=[])
        return " ".join(longest_run)

    def _find_unseen_tokens(self, tokens: Tokens) -> set[str]:
        return {token for token in tokens if token not in self.bigram_counts}

    def _rank_name_matches(self, kb: KnowledgeBase, questions: Sequence[TokenizedText]) -> list[list[NameMatch]]:
        """Return each question's name matches, by descending probability of the question with that match masked."""
        all_matches = find_name_matches(kb, questions)
        for question, matches in zip(questions, all_matches, strict=True):
            matches.sort(key=lambda match: -self._compute_log_probability(question.mask_span(match.span)))
        return all_matches

    def _compute_log_probability(self, template: Tokens) -> float:
        log_probability = 0.0
        for token, next_token in _iter_bigrams(template):
            probability = self._unigram_counts.get(next_token, 0) / self._total_count or _UNSEEN_TOKEN_PROBABILITY
            if successors := self.bigram_counts.get(token):
                smoothed_count = successors.get(next_token, 0) + len(successors) * probability
                probability = smoothed_count / (self._unigram_counts[token] + len(successors))
            log_probability += math.log(probability)
        return log_probability

    def _is_plausible_topic(self, question: TokenizedText, span: Span, capitalized: set[str]) -> bool:
        """Reject common words and parts of longer names: `city` and `Sudan` in `Which city is in South Sudan?`."""
        start, stop = span
        name = question.tokens[start:stop]
        unseen = self._find_unseen_tokens(question.tokens)
        if self._is_part_of_longer_name(question, span, unseen, capitalized):
            return False
        if capitalized.intersection(name):
            return True
        has_unseen_token = bool(unseen.intersection(name))
        may_be_capitalized = start == 0 and has_unseen_token  # the case of a first word is uninformative
        if unseen & capitalized and not may_be_capitalized:  # another word is more likely to be the name
            return False
        return has_unseen_token or self.has_only_seen_bigrams(question.mask_span(span))

    def _is_part_of_longer_name(
        self, question: TokenizedText, span: Span, unseen: set[str], capitalized: set[str]
    ) -> bool:
        """Whether an unseen token next to `span` appears to belong to the same name."""
        start, stop = span
        prefix = question.tokens[:start]
        name = question.tokens[start:stop]
        suffix = question.tokens[stop:]
        unseen_neighbors = unseen.intersection(prefix[-1:] + suffix[:1])
        if not unseen_neighbors:
            return False
        if not capitalized:
            # Without case, the evidence is that masking the neighbors too gives a template of seen bigrams.
            is_one_word = len(name) == 1 or all(map(HAN_CHARACTER.match, name))
            reversed_prefix = tuple(dropwhile(unseen_neighbors.__contains__, reversed(prefix)))
            suffix = tuple(dropwhile(unseen_neighbors.__contains__, suffix))
            return is_one_word and self.has_only_seen_bigrams((*reversed(reversed_prefix), TOPIC_TOKEN, *suffix))
        capitalized_neighbors = unseen_neighbors & capitalized
        if (
            capitalized_neighbors
            and len(name) > 1
            and prefix
            and not _is_hyphenated(question.text, prefix[-1], name[0])
        ):
            capitalized_neighbors.discard(prefix[-1])  # it may be a title, as in `Professor Marie Curie`
        return bool(capitalized_neighbors)


def _iter_bigrams(tokens: Tokens) -> Iterator[tuple[str, str]]:
    return pairwise((_BOUNDARY_TOKEN, *tokens, _BOUNDARY_TOKEN))


def _build_mention(kb: KnowledgeBase, question: TokenizedText, match: NameMatch) -> Mention:
    return Mention(match.span, rank_homonyms(kb, question.text, match, _MAX_COMPARED_TERMS)[:MAX_HOMONYMS])


def _is_hyphenated(text: str, token: str, next_token: str) -> bool:
    return f"{token}-{next_token}" in normalize_text(pl.Series([text])).item()


def _find_capitalized_tokens(questions: Sequence[TokenizedText]) -> list[set[str]]:
    return [set(tokenized.tokens) for tokenized in tokenize_texts(map(_extract_capitalized_words, questions))]


def _extract_capitalized_words(question: TokenizedText) -> str:
    """Return the words whose capitals indicate a name. A text in upper case or in title case has none."""
    words = re.findall(r"\w+", question.text)
    if not any(word[0].islower() for word in words):
        return ""
    starts_with_name = len(words) > 1 and words[1][0].isupper()
    if not starts_with_name:
        words = words[1:]  # a first word is capitalized regardless
    return " ".join(word for word in words if word[0].isupper() and word != "I")
