"""Conversion between words and the subwords of a pretrained decoder."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import Any

from kg_pipeline.qg.data.vocabulary import SPECIAL_TOKENS, Vocabulary
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.questions.question import TOPIC_TOKEN

_WORD_BOUNDARY = "\u2581"  # SentencePiece's prefix of a word's first subword
_ATTACHED_TOKENS = ("'s", ",", ":")  # follow the previous word without a space
_WORD_CACHE_SIZE = 1 << 16


class SubwordTokenizer:
    """An adapter from word tokens to a SentencePiece tokenizer.

    Args:
        tokenizer: The `transformers` tokenizer of a T5 model.
    """

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._split_word_cached = lru_cache(_WORD_CACHE_SIZE)(self._split_word)

    def split_words(self, words: Tokens) -> Tokens:
        """Tokenize words.

        Args:
            words: Normalized words. The topic placeholder stays one token.

        Returns:
            Their subwords, concatenated.
        """
        return tuple(chain.from_iterable(map(self._split_word_cached, words)))

    def join_subwords(self, subwords: Tokens) -> Tokens:
        """Invert `split_words`.

        Args:
            subwords: Subwords and special tokens.

        Returns:
            Lower-case words, without punctuation.
        """
        text = "".join(f" {subword} " if subword in SPECIAL_TOKENS else subword for subword in subwords)
        return tuple(re.findall(r"<\w+>|'s\b|\w+", text.lower()))

    def build_vocabulary(self, templates: Iterable[Tokens], max_size: int) -> Vocabulary:
        """Build a vocabulary of all pretrained subwords, in which only the frequent ones are target tokens.

        The decoder can still copy any subword of its input. The output layer then costs a tenth of the full one.

        Args:
            templates: The training questions, as words.
            max_size: The maximum number of target tokens, not counting `SPECIAL_TOKENS`.

        Returns:
            The vocabulary.
        """
        target_tokens = Vocabulary.from_corpus(map(self.split_words, templates), [], max_size).tokens
        tokens = dict.fromkeys(target_tokens + sorted(self._tokenizer.get_vocab()))
        return Vocabulary(list(tokens), len(target_tokens))

    def get_pretrained_ids(self, vocabulary: Vocabulary) -> list[int]:
        """Map a vocabulary to the pretrained model's.

        Args:
            vocabulary: A result of `build_vocabulary`.

        Returns:
            The pretrained id of each token. `<s>` maps to T5's padding token, and the topic placeholder to `X`.
        """
        tokenizer = self._tokenizer
        topic_id = tokenizer.convert_tokens_to_ids(tokenizer.tokenize("X")[-1])
        pad_id = tokenizer.pad_token_id
        special_ids = [pad_id, tokenizer.unk_token_id, pad_id, tokenizer.eos_token_id, topic_id]
        return special_ids + tokenizer.convert_tokens_to_ids(vocabulary.tokens[len(SPECIAL_TOKENS) :])

    def _split_word(self, word: str) -> list[str]:
        if word == TOPIC_TOKEN:
            return [word]
        subwords = self._tokenizer.tokenize(word)
        if word in _ATTACHED_TOKENS:
            return [subword for subword in subwords if subword != _WORD_BOUNDARY]
        return subwords
