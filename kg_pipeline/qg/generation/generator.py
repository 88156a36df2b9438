"""Ranked question templates for triples, from any kind of model."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import TYPE_CHECKING, Self

import numpy as np

from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.data.triples import NamedTriples
from kg_pipeline.qg.data.vocabulary import SPECIAL_TOKENS
from kg_pipeline.qg.decoding.detokenizer import Detokenizer
from kg_pipeline.qg.decoding.mbr import compute_expected_ngrams, compute_expected_overlap, count_topic_tokens
from kg_pipeline.qg.generation.template_table import TemplateTable
from kg_pipeline.qg.settings import RULE_BASED_MODEL, TEMPLATE_MODEL, QGSettings
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.questions.question import TOPIC_TOKEN

if TYPE_CHECKING:  # torch takes seconds to import, and the `template` and `words` models do not need it
    from kg_pipeline.qg.generation.neural_model import NeuralModel

TemplateScores = dict[Tokens, float]

DEFAULT_WORD_BONUSES = {"likeliest": 0.3, "beam": -1.3, "consensus": -0.55}
_MAX_TABLE_WEIGHT = 0.6  # of the training examples in the MBR utility
_TABLE_PSEUDO_COUNT = 3  # the number of examples at which they get half of that weight
_FORBIDDEN_TOKENS = frozenset(SPECIAL_TOKENS) - {TOPIC_TOKEN}


@dataclass(frozen=True, eq=False)
class QuestionGenerator:
    """The three sources of templates: a network, the training examples, and rules.

    Attributes:
        settings: The run's settings, with any search overrides.
        context: The graph that questions are generated for. It also provides the rule templates.
        table: The training templates.
        detokenizer: Converts templates to sentences.
        model: The network, or None for the `template` and `words` models.
        word_bonuses: The word insertion reward of each search method.
    """

    settings: QGSettings
    context: GraphContext
    table: TemplateTable
    detokenizer: Detokenizer
    model: "NeuralModel | None" = None
    word_bonuses: dict[str, float] = field(default_factory=DEFAULT_WORD_BONUSES.copy)

    def generate_candidates(self, triples: NamedTriples) -> Iterator[list[Tokens]]:
        """Decode and rank the network's templates.

        Args:
            triples: Triples of `context.kb`.

        Yields:
            The templates of each triple, best first. Without a network, each list is empty.
        """
        word_bonus = self.settings.word_bonus
        if word_bonus is None:
            word_bonus = self.word_bonuses[self.settings.search]
        for template_scores in self.score_candidates(triples):
            yield rank_templates(template_scores, word_bonus)

    def score_candidates(self, triples: NamedTriples) -> Iterator[TemplateScores]:
        """Decode the network's templates, and score them as `settings.search` specifies.

        Args:
            triples: Triples of `context.kb`.

        Yields:
            The templates of each triple, with their scores before the word bonus.
        """
        if self.model is None:
            yield from repeat({}, len(triples))
            return
        for chunk in triples.iter_chunks():
            decoded = self.model.decode_templates(chunk, self.context, self.settings)
            if self.settings.search == "consensus":
                yield from map(self._score_samples, decoded, chunk.directed_relations.tolist(), chunk.topic_names)
            elif self.settings.search == "beam":
                yield from map(_score_beam, decoded)
            else:
                yield from decoded

    def get_training_templates(self, directed_relation: int) -> list[Tokens]:
        """Look up a relation in the template table.

        Args:
            directed_relation: A directed relation id of `context.kb`.

        Returns:
            Its best training templates, best first. The rule-based model uses none.
        """
        if self.settings.model == RULE_BASED_MODEL:
            return []
        return self.table.get_ranked_templates(self.context.get_training_relation(directed_relation))

    def select_best_template(self, candidates: list[Tokens], directed_relation: int) -> Tokens:
        """Select one template, without filtering.

        Args:
            candidates: The network's templates for a triple, best first.
            directed_relation: The triple's relation.

        Returns:
            The first candidate, or else the best training template, or else the best rule template.
        """
        templates = candidates or self.get_training_templates(directed_relation)
        return (templates or self.context.get_rule_templates(directed_relation))[0]

    def to_template_baseline(self) -> Self:
        """Return the `template` model of the same training examples."""
        return replace(self, settings=self.settings.model_copy(update={"model": TEMPLATE_MODEL}), model=None)

    def _score_samples(self, frequencies: TemplateScores, directed_relation: int, topic_name: str) -> TemplateScores:
        """Compute MBR utilities against a mixture of the network's samples and the relation's training examples."""
        training_relation = self.context.get_training_relation(directed_relation)
        topic_length = count_topic_tokens(topic_name)
        sample_ngrams = compute_expected_ngrams(frequencies, topic_length)
        candidates = [*filter(_is_valid_template, frequencies), *self.table.get_ranked_templates(training_relation)]
        utilities = {
            template: compute_expected_overlap(template, sample_ngrams, topic_length) for template in candidates
        }
        if example_count := self.table.example_counts[training_relation]:
            table_ngrams = self.table.get_expected_ngrams(training_relation, topic_length)
            table_weight = _MAX_TABLE_WEIGHT * example_count / (example_count + _TABLE_PSEUDO_COUNT)
            for template, utility in utilities.items():
                table_utility = compute_expected_overlap(template, table_ngrams, topic_length)
                utilities[template] += table_weight * (table_utility - utility)
        return utilities


def rank_templates(template_scores: TemplateScores, word_bonus: float) -> list[Tokens]:
    """Sort templates by their length-adjusted scores.

    Args:
        template_scores: An item of `QuestionGenerator.score_candidates`.
        word_bonus: Added to a template's score for each of its tokens.

    Returns:
        The templates, best first.
    """
    return sorted(
        template_scores, key=lambda template: template_scores[template] + word_bonus * len(template), reverse=True
    )


def _is_valid_template(template: Tokens) -> bool:
    return template.count(TOPIC_TOKEN) == 1 and _FORBIDDEN_TOKENS.isdisjoint(template)


def _score_beam(log_probabilities: TemplateScores) -> TemplateScores:
    """Compute MBR utilities against the beam itself, after correcting its bias toward short templates."""
    if len(log_probabilities) < 2:
        return log_probabilities
    word_bonus = DEFAULT_WORD_BONUSES["likeliest"]
    logits = np.array([score + word_bonus * len(template) for template, score in log_probabilities.items()])
    weights = dict(zip(log_probabilities, np.exp(logits - logits.max()).tolist(), strict=True))
    expected_ngrams = compute_expected_ngrams(weights)
    return {template: compute_expected_overlap(template, expected_ngrams) for template in weights}
