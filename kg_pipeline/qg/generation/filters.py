"""The rules that a template must satisfy to be included in generated data."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from embeddings.relation_ids import get_direction, invert_relation
from kg_pipeline.qg.data.triples import NamedTriples
from kg_pipeline.qg.generation.answer_leakage import leaks_answer, tokenize_answer_names
from kg_pipeline.qg.generation.generator import QuestionGenerator
from kg_pipeline.qg.rules import english
from kg_pipeline.questions.mentions import Tokens, tokenize_texts
from kg_pipeline.questions.question import TOPIC_TOKEN

# The values of the `made_by` column.
NETWORK_SOURCE = "network"
EXAMPLES_SOURCE = "examples"
RULES_SOURCE = "words"

# A network's novel templates are accepted only if it was trained on this many relations in the same direction.
MIN_RELATIONS_FOR_NOVEL_TEMPLATES = 100
# A token in the questions of this many relations is specific to none of them.
_MIN_GENERIC_RELATION_FRACTION = 0.2
_MIN_GENERIC_RELATION_COUNT = 10
# A token in fewer of a relation's examples may describe only the triple that it was written for.
_MIN_TOKEN_FRACTION = 0.05
_MIN_NAME_FRACTION = 0.5  # for tokens such as `Indian` or `1984`, which are true of few triples
_MIN_TOKEN_COUNT = 2
# Up to this many examples of a relation, only names and numbers can be too rare.
_MAX_EXAMPLES_WITHOUT_TOKEN_THRESHOLD = 5
# Above this many examples of a relation, a template that occurs once may be an annotation error.
_MAX_EXAMPLES_WITH_ACCEPTED_SINGLETONS = 20


class SourcedTemplate(NamedTuple):
    """A template and its origin.

    Attributes:
        template: The tokens.
        source: `NETWORK_SOURCE`, `EXAMPLES_SOURCE` or `RULES_SOURCE`.
    """

    template: Tokens
    source: str


class TemplateFilter:
    """Rejects templates that a network hallucinated, or that ask for another relation.

    Args:
        generator: The source of the templates and of the training statistics.
    """

    def __init__(self, generator: QuestionGenerator) -> None:
        self._generator = generator
        self._table = generator.table
        self._context = generator.context
        self._relation_counts_by_direction = Counter(map(get_direction, self._table.template_counts))
        self._relation_vocabularies: dict[int, tuple[set[str], set[str]]] = {}

    def iter_accepted_templates(
        self, triples: NamedTriples, answer_sets: Sequence[np.ndarray]
    ) -> Iterator[Iterator[SourcedTemplate]]:
        """Generate templates and filter them lazily.

        Args:
            triples: At least one triple of the generator's graph.
            answer_sets: For each triple, the entity indices of all answers to its question.

        Returns:
            For each triple, the accepted templates that leak no answer: those of the network, then those of the
            training examples, then those of the rules.
        """
        directed_relations = triples.directed_relations.tolist()
        decoded_indices = [index for index, relation in enumerate(directed_relations) if self._needs_decoding(relation)]
        decoded = self._generator.generate_candidates(triples.select_rows(decoded_indices))
        network_templates = dict(zip(decoded_indices, decoded, strict=True))
        topic_types = self._context.get_entity_types(triples.topics)
        answer_types = self._context.get_entity_types(triples.answers)
        topic_names = tokenize_texts(triples.topic_names)
        answer_names = tokenize_answer_names(self._context.kb, answer_sets)

        def iter_templates(index: int) -> Iterator[SourcedTemplate]:
            directed_relation = directed_relations[index]
            type_tokens = topic_types[index]
            if len(answer_sets[index]) == 1:  # several answers may differ in type
                type_tokens += answer_types[index]
            templates_by_source = {
                NETWORK_SOURCE: network_templates.get(index, []),
                EXAMPLES_SOURCE: self._generator.get_training_templates(directed_relation),
                RULES_SOURCE: self._context.get_rule_templates(directed_relation),
            }
            allow_novel = True
            for source, templates in templates_by_source.items():
                for template in templates:
                    is_acceptable = source == RULES_SOURCE or self.is_acceptable(
                        template, directed_relation, type_tokens, allow_novel
                    )
                    if is_acceptable and not leaks_answer(template, topic_names[index].tokens, answer_names[index]):
                        allow_novel = False  # lower-ranked novel templates are too often wrong
                        yield SourcedTemplate(template, source)

        return map(iter_templates, range(len(triples)))

    def is_acceptable(
        self, template: Tokens, directed_relation: int, type_tokens: Tokens, allow_novel: bool = True
    ) -> bool:
        """Check a template of the network or of the training examples.

        Args:
            template: Tokens with one topic placeholder.
            directed_relation: The relation that it should ask for.
            type_tokens: The entity types that it may mention.
            allow_novel: Whether to consider a template that the relation's examples do not attest.

        Returns:
            Whether the examples or the graph support each token, and the template asks for `directed_relation`.
        """
        frequent_tokens, name_stems = self._get_relation_vocabulary(directed_relation)
        graph_tokens = {*self._context.get_relation_tokens(directed_relation), *type_tokens}
        content_tokens = [token for token in template if token not in self._generic_tokens]

        def refers_to_relation(token: str) -> bool:
            return token in frequent_tokens or english.stem_word(token) in name_stems

        if not all(token in graph_tokens or refers_to_relation(token) for token in content_tokens):
            return False
        if self._is_attested(template, directed_relation):
            return True
        return (
            allow_novel
            and self._allows_novel_templates(directed_relation)
            and any(map(refers_to_relation, content_tokens))
            and self._matches_relation(template, directed_relation)
            and len(set(content_tokens)) == len(content_tokens)
            and self._has_attested_bigrams(template, graph_tokens)
        )

    def _needs_decoding(self, directed_relation: int) -> bool:
        """Return whether any template of the network could be accepted, so that decoding is worthwhile."""
        return bool(self._get_template_counts(directed_relation)) or self._allows_novel_templates(directed_relation)

    def _allows_novel_templates(self, directed_relation: int) -> bool:
        return self._relation_counts_by_direction[get_direction(directed_relation)] >= MIN_RELATIONS_FOR_NOVEL_TEMPLATES

    def _is_attested(self, template: Tokens, directed_relation: int) -> bool:
        example_count = self._table.example_counts[self._context.get_training_relation(directed_relation)]
        min_count = 1 if example_count <= _MAX_EXAMPLES_WITH_ACCEPTED_SINGLETONS else 2
        return self._get_template_counts(directed_relation).get(template, 0) >= min_count

    def _matches_relation(self, template: Tokens, directed_relation: int) -> bool:
        """Reject a template of the inverse relation. Without examples, also require the relation's whole name."""
        if template in self._get_template_counts(invert_relation(directed_relation)):
            return False
        if self._get_template_counts(directed_relation):
            return True
        _, name_stems = self._get_relation_vocabulary(directed_relation)
        has_whole_name = name_stems <= set(map(english.stem_word, template))
        return has_whole_name and not self._has_inverse_word_order(template, directed_relation)

    def _has_inverse_word_order(self, template: Tokens, directed_relation: int) -> bool:
        """Detect `what affects <e>`, which has the whole name of `affects` but asks for its head."""
        name = get_deduplication_key(self._context.get_relation_name(directed_relation))
        inverse_text = get_deduplication_key(self._context.get_rule_templates(invert_relation(directed_relation))[0])
        prefix_text = get_deduplication_key(template[: template.index(TOPIC_TOKEN)])
        return f"{name} {TOPIC_TOKEN}" in inverse_text and name in prefix_text

    def _has_attested_bigrams(self, template: Tokens, graph_tokens: set[str]) -> bool:
        """Return whether no bigram repeats, and each one occurs in training or has one of `graph_tokens`."""
        bigrams = _list_bigrams(template)
        if len(set(bigrams)) < len(bigrams):
            return False
        return all(bigram in self._training_bigrams or not graph_tokens.isdisjoint(bigram) for bigram in bigrams)

    def _get_template_counts(self, directed_relation: int) -> Mapping[Tokens, int]:
        return self._table.template_counts.get(self._context.get_training_relation(directed_relation), {})

    def _get_relation_vocabulary(self, directed_relation: int) -> tuple[set[str], set[str]]:
        """Return the frequent tokens of a relation's examples, and the stems of the content words of its name."""
        if directed_relation not in self._relation_vocabularies:
            name_tokens = set(self._context.get_relation_name(directed_relation)) - english.FUNCTION_WORDS
            name_stems = set(map(english.stem_word, name_tokens))
            self._relation_vocabularies[directed_relation] = self._find_frequent_tokens(directed_relation), name_stems
        return self._relation_vocabularies[directed_relation]

    def _find_frequent_tokens(self, directed_relation: int) -> set[str]:
        document_frequencies: Counter[str] = Counter()
        for template, count in self._get_template_counts(directed_relation).items():
            document_frequencies.update(dict.fromkeys(template, count))
        example_count = document_frequencies[TOPIC_TOKEN]
        min_name_count = max(_MIN_TOKEN_COUNT, _MIN_NAME_FRACTION * example_count)
        min_word_count = max(_MIN_TOKEN_COUNT, _MIN_TOKEN_FRACTION * example_count)
        if example_count <= _MAX_EXAMPLES_WITHOUT_TOKEN_THRESHOLD:
            min_word_count = 1
        frequent_tokens = set()
        for token, frequency in document_frequencies.items():
            min_count = min_name_count if self._generator.detokenizer.is_name_or_number(token) else min_word_count
            if frequency >= min_count:
                frequent_tokens.add(token)
        return frequent_tokens

    @cached_property
    def _generic_tokens(self) -> frozenset[str]:
        """Function words, the topic placeholder, and the tokens in the questions of many relations."""
        relation_counts: Counter[str] = Counter()
        for templates in self._table.template_counts.values():
            relation_counts.update(set(chain.from_iterable(templates)))
        min_count = max(_MIN_GENERIC_RELATION_FRACTION * len(self._table.template_counts), _MIN_GENERIC_RELATION_COUNT)
        widespread_tokens = {token for token, count in relation_counts.items() if count >= min_count}
        return english.FUNCTION_WORDS | {TOPIC_TOKEN} | widespread_tokens

    @cached_property
    def _training_bigrams(self) -> set[tuple[str, str]]:
        templates = set(chain.from_iterable(self._table.template_counts.values()))
        return set(chain.from_iterable(map(_list_bigrams, templates)))


def get_deduplication_key(template: Tokens) -> str:
    """Normalize a template, so that near duplicates compare equal.

    Args:
        template: Normalized tokens.

    Returns:
        The space-separated tokens without articles, tense and number.
    """
    return " ".join(
        "what" if token in ("which", "whats") else token.removesuffix("s")
        for token in template
        if token not in english.ARTICLES and token not in english.AUXILIARIES
    )


def _list_bigrams(template: Tokens) -> list[tuple[str, str]]:
    """Include the bigrams at the sentence boundaries, which are empty strings."""
    return list(pairwise(("", *template, "")))
