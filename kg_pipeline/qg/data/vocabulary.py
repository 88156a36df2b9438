"""The token vocabulary of a network."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Self

from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.questions.question import TOPIC_TOKEN

SPECIAL_TOKENS = ("<pad>", "<unk>", "<s>", "</s>", TOPIC_TOKEN)
PAD_ID, UNK_ID, BOS_ID, EOS_ID, TOPIC_ID = range(len(SPECIAL_TOKENS))
_MAX_SOURCE_TOKENS = 10_000


@dataclass(frozen=True)
class Vocabulary:
    """One id space for source and target tokens.

    Attributes:
        tokens: The special tokens, the other target tokens, then the source-only tokens.
        target_vocab_size: The length of the prefix of `tokens` that the decoder can generate. It can only copy
            the others.
    """

    tokens: list[str]
    target_vocab_size: int

    @classmethod
    def from_corpus(cls, templates: Iterable[Tokens], source_segments: Iterable[Tokens], max_size: int) -> Self:
        """Build a vocabulary by frequency.

        Args:
            templates: The tokenized training questions.
            source_segments: The tokenized input text. Only its tokens that occur more than once are included.
            max_size: The maximum number of target tokens, not counting `SPECIAL_TOKENS`.

        Returns:
            The vocabulary.
        """
        target_counts = Counter(chain.from_iterable(templates))
        del target_counts[TOPIC_TOKEN]
        target_tokens = [*SPECIAL_TOKENS, *(token for token, _ in target_counts.most_common(max_size))]
        source_counts = Counter(chain.from_iterable(source_segments)).most_common(_MAX_SOURCE_TOKENS)
        source_tokens = [token for token, count in source_counts if count > 1]
        return cls(list(dict.fromkeys(target_tokens + source_tokens)), len(target_tokens))
