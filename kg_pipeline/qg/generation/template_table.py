"""The template table: the training templates of each directed relation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Self

from kg_pipeline.qg.decoding.mbr import compute_expected_ngrams, compute_expected_overlap, extract_ngrams
from kg_pipeline.questions.mentions import Tokens

_MAX_RANKED_TEMPLATES = 20


class TemplateTable:
    """Template frequencies, keyed by the directed relation ids of the training graph.

    Args:
        template_counts: The frequency of each template, for each directed relation that has examples.

    Attributes:
        template_counts: As in the arguments.
        example_counts: The number of examples of each directed relation.
        get_expected_ngrams: Maps a directed relation that has examples, and a `topic_length`, to the result of
            `compute_expected_ngrams` for its templates.
        get_ranked_templates: Maps a directed relation, or -1, to its best templates, best first, if it has any.
    """

    def __init__(self, template_counts: Mapping[int, Mapping[Tokens, int]]) -> None:
        self.template_counts = template_counts
        self.example_counts = Counter({relation: sum(counts.values()) for relation, counts in template_counts.items()})
        self.get_expected_ngrams = cache(self._compute_expected_ngrams)
        self.get_ranked_templates = cache(self._rank_templates)

    @classmethod
    def from_examples(cls, directed_relations: Iterable[int], templates: Iterable[Tokens]) -> Self:
        """Count the training templates.

        Args:
            directed_relations: The directed relation of each example.
            templates: The template of each example.

        Returns:
            The table.
        """
        template_counts: dict[int, Counter[Tokens]] = defaultdict(Counter)
        for directed_relation, template in zip(directed_relations, templates, strict=True):
            template_counts[directed_relation][template] += 1
        return cls(dict(template_counts))

    def _compute_expected_ngrams(self, directed_relation: int, topic_length: int) -> dict[str, float]:
        """Return the fraction of a relation's examples that have each n-gram. The relation must have examples."""
        return compute_expected_ngrams(self.template_counts[directed_relation], topic_length)

    def _rank_templates(self, directed_relation: int) -> list[Tokens]:
        """Return a relation's best templates, by their n-gram Dice overlap with all its examples."""
        if directed_relation not in self.template_counts:
            return []
        expected_ngrams = self.get_expected_ngrams(directed_relation, 1)
        expected_ngram_count = sum(expected_ngrams.values())

        def compute_dice_overlap(template: Tokens) -> float:
            ngram_count = len(extract_ngrams(template, 1))
            return compute_expected_overlap(template, expected_ngrams) / (ngram_count + expected_ngram_count)

        templates = sorted(self.template_counts[directed_relation], key=compute_dice_overlap, reverse=True)
        return templates[:_MAX_RANKED_TEMPLATES]
