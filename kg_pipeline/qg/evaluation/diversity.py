"""Automatic counterparts of the human judgments of similarity and variety in GT-KBQG's paper."""

from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from kg_pipeline.qg.data.examples import QGExamples
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.data.neighbors import sample_neighbors
from kg_pipeline.qg.data.triples import NamedTriples, get_surface_names
from kg_pipeline.qg.evaluation.metrics import compute_scores, compute_sufficient_statistics
from kg_pipeline.qg.evaluation.tokenization import Tokenization, split_unspaced, tokenize_question
from kg_pipeline.qg.generation.answer_leakage import leaks_answer, tokenize_answer_names
from kg_pipeline.qg.rules import english
from kg_pipeline.questions.mentions import TokenizedText, Tokens, find_mention_span, tokenize_texts
from kg_pipeline.questions.question import TOPIC_TOKEN

_MAX_NEIGHBORS = 16


class DiversityMetrics:
    """Computes the `variety` entries of an evaluation, which docs/qg.md defines.

    Args:
        examples: The reference questions.
        context: Their graph.
        answer_sets: For each example, the entity indices of all its answers.
        tokenization: The tokenization that the references select.
    """

    def __init__(
        self, examples: QGExamples, context: GraphContext, answer_sets: Sequence[np.ndarray], tokenization: Tokenization
    ) -> None:
        self._tokenization = tokenization
        self._split_tokens: Callable[[Tokens], Tokens] = split_unspaced if tokenization == "multilingual" else tuple
        self._directed_relations = examples.triples.directed_relations
        self._references = list(map(self._tokenize_without_articles, examples.texts))
        self._topic_names = [self._split_tokens(name.tokens) for name in tokenize_texts(examples.triples.topic_names)]
        self._answer_names = tokenize_answer_names(context.kb, answer_sets, self._split_tokens)
        self._descriptive_words = _collect_descriptive_words(examples.triples, context)

    def compute_metrics(self, questions: Sequence[str]) -> dict[str, float | None]:
        """Measure one system. Topics are masked first, because their names differ whatever the system does.

        Args:
            questions: One question for each example.

        Returns:
            A fraction for each metric. `self_bleu` is None if no relation has two examples.
        """
        templates = list(map(self._mask_topic, tokenize_texts(questions), self._topic_names))
        is_near_identical = [
            self._tokenize_without_articles(question) == reference
            for question, reference in zip(questions, self._references, strict=True)
        ]
        return {
            "near_identical": fmean(is_near_identical),
            "distinct_1": _compute_distinct_ngram_ratio(templates, 1),
            "distinct_2": _compute_distinct_ngram_ratio(templates, 2),
            "self_bleu": self._compute_self_bleu(templates),
            "described": fmean(map(self._has_description, templates, self._descriptive_words)),
            "gives_away": fmean(map(leaks_answer, templates, self._topic_names, self._answer_names)),
        }

    def _compute_self_bleu(self, templates: Sequence[Tokens]) -> float | None:
        """Return the BLEU-4 of each template against the next one of the same directed relation."""
        order = np.argsort(self._directed_relations, kind="stable")
        is_pair = np.diff(self._directed_relations[order]) == 0
        if not is_pair.any():
            return None
        texts = [" ".join(template).replace(TOPIC_TOKEN, "_") for template in templates]
        hypotheses = [texts[index] for index in order[:-1][is_pair]]
        references = [texts[index] for index in order[1:][is_pair]]
        statistics = compute_sufficient_statistics(hypotheses, references, self._tokenization)
        return float(compute_scores(statistics.sum(0))["bleu_4"])

    def _tokenize_without_articles(self, text: str) -> list[str]:
        return [token for token in tokenize_question(text, self._tokenization) if token not in english.ARTICLES]

    def _mask_topic(self, question: TokenizedText, topic_name: Tokens) -> Tokens:
        tokens = self._split_tokens(question.tokens)
        if tokens != question.tokens:
            question = TokenizedText(tokens, bracket_span=None)
        return question.mask_span(find_mention_span(question, [topic_name]))

    def _has_description(self, template: Tokens, descriptive_words: set[str]) -> bool:
        """Return whether `template` has all tokens of one of `descriptive_words`, consecutively."""
        text = f" {' '.join(template)} "
        return any(f" {' '.join(self._split_tokens((word,)))} " in text for word in descriptive_words)


def _compute_distinct_ngram_ratio(templates: Sequence[Tokens], order: int) -> float:
    ngrams = []
    for template in templates:
        ngrams += [template[start : start + order] for start in range(len(template) - order + 1)]
    return len(set(ngrams)) / max(len(ngrams), 1)


def _collect_descriptive_words(triples: NamedTriples, context: GraphContext) -> list[set[str]]:
    """Return the content words of each triple's entity types and neighbor names that its relation does not have."""
    type_pairs = zip(context.get_entity_types(triples.topics), context.get_entity_types(triples.answers), strict=True)
    word_sets = [{*topic_type, *answer_type} for topic_type, answer_type in type_pairs]
    neighbors = sample_neighbors(context.kb.adjacency, triples.indices, _MAX_NEIGHBORS)
    entities, inverse_indices = np.unique(neighbors.entities, return_inverse=True)
    names = tokenize_texts(get_surface_names(context.kb, entities))
    for triple_index, name_index in zip(neighbors.triple_indices.tolist(), inverse_indices.tolist(), strict=True):
        word_sets[triple_index].update(names[name_index].tokens)
    return [
        words.difference(english.FUNCTION_WORDS, context.get_relation_tokens(directed_relation))
        for words, directed_relation in zip(word_sets, triples.directed_relations.tolist(), strict=True)
    ]
