"""Minimum Bayes risk (MBR) decoding with expected n-gram overlap, in linear time (DeNero et al. 2009)."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache

from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.questions.question import TOPIC_TOKEN

_MAX_NGRAM_ORDER = 4  # as in BLEU


def compute_expected_ngrams(weights: Mapping[Tokens, float], topic_length: int = 1) -> dict[str, float]:
    """Compute n-gram expectations under a distribution over templates.

    Args:
        weights: The unnormalized probability of each template.
        topic_length: The number of tokens that the topic placeholder stands for.

    Returns:
        The probability that each n-gram occurs in a question.
    """
    total_weight = sum(weights.values())
    probabilities = defaultdict[str, float](float)
    for template, weight in weights.items():
        for ngram in extract_ngrams(template, topic_length):
            probabilities[ngram] += weight / total_weight
    return dict(probabilities)


def compute_expected_overlap(candidate: Tokens, expected_ngrams: Mapping[str, float], topic_length: int = 1) -> float:
    """Compute the MBR utility of a template.

    Args:
        candidate: The template to score.
        expected_ngrams: A result of `compute_expected_ngrams`.
        topic_length: The same value as for `expected_ngrams`.

    Returns:
        The expected number of matching n-grams.
    """
    probabilities = map(expected_ngrams.get, extract_ngrams(candidate, topic_length))
    return sum(filter(None, probabilities))


def count_topic_tokens(topic_name: str) -> int:
    """Compute a `topic_length`. A longer name is in more n-grams, which gives the adjacent words more weight.

    Args:
        topic_name: The topic's surface name.

    Returns:
        Its word count, from 1 to 3. No n-gram spans a name of three words, so the count stops there.
    """
    return min(max(len(topic_name.split()), 1), _MAX_NGRAM_ORDER - 1)


@lru_cache(maxsize=1 << 15)
def extract_ngrams(template: Tokens, topic_length: int) -> list[str]:
    """List the n-grams of the question that a template yields, with its final question mark.

    Args:
        template: A tokenized question with a topic placeholder.
        topic_length: The number of tokens that the placeholder stands for.

    Returns:
        Space-separated n-grams. Each repetition gets a distinct suffix, which clips the matches as BLEU does.
    """
    topic_tokens = [f"<{index}>" for index in range(topic_length)]
    tokens = []
    for token in (*template, "?"):
        tokens += topic_tokens if token == TOPIC_TOKEN else [token]
    ngrams = []
    for order in range(1, _MAX_NGRAM_ORDER + 1):
        ngrams += [" ".join(tokens[start : start + order]) for start in range(len(tokens) - order + 1)]
    if len(set(tokens)) == len(tokens):
        return ngrams
    distinct_ngrams = []
    for ngram, count in Counter(ngrams).items():
        for repetition in range(count):
            distinct_ngrams.append(ngram + "\n" * repetition)
    return distinct_ngrams
