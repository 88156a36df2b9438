"""The words and relations that a scorer has embeddings for."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from embeddings.relation_ids import count_directed_relations, get_relation, is_inverse
from kg_pipeline.kb.relation_names import split_relation_phrases
from kg_pipeline.questions.mentions import Tokens, tokenize_text_groups

START_TOKEN = "<s>"
END_TOKEN = "</s>"
_FORWARD_TOKEN = "<forward>"
_INVERSE_TOKEN = "<backward>"


@dataclass(frozen=True, eq=False)
class ScorerVocabulary:
    """The inputs that determine the shapes of a scorer's embedding tables.

    Attributes:
        words: The sorted words of the training questions.
        relations: The id of each relation index.
        relation_vectors: Float32 graph embeddings of shape (num_relations, graph_dim), if the run has any.
    """

    words: list[str]
    relations: list[str]
    relation_vectors: np.ndarray | None = None

    @cached_property
    def relation_phrases(self) -> list[list[Tokens]]:
        """The tokens of each segment of each relation's id, such as Freebase's domain, type and property."""
        return tokenize_text_groups([split_relation_phrases(relation) for relation in self.relations])

    @cached_property
    def directed_relation_tokens(self) -> list[Tokens]:
        """The tokens of each directed relation: those of its id, and then one for its direction."""
        tokens = []
        for directed_relation in range(count_directed_relations(len(self.relations))):
            phrases = self.relation_phrases[get_relation(directed_relation)]
            direction_token = _INVERSE_TOKEN if is_inverse(directed_relation) else _FORWARD_TOKEN
            tokens.append((*chain.from_iterable(phrases), direction_token))
        return tokens
