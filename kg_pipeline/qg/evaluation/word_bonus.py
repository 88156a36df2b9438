"""Tuning of the word bonus (the word insertion reward), which controls the length of generated questions."""

import numpy as np

from embeddings.utils.progress import create_progress_bar
from kg_pipeline.qg.data.examples import QGExamples
from kg_pipeline.qg.evaluation.metrics import compute_scores, compute_sufficient_statistics
from kg_pipeline.qg.generation.generator import DEFAULT_WORD_BONUSES, QuestionGenerator, rank_templates

_BONUS_MULTIPLIERS = np.linspace(0.4, 1.6, 13)  # of the default bonus
_MIN_VALIDATION_QUESTIONS = 200
_MAX_VALIDATION_QUESTIONS = 3_000


def tune_word_bonuses(generator: QuestionGenerator, validation_examples: QGExamples) -> dict[str, float]:
    """Select the word bonus that maximizes BLEU-4 + ROUGE-L for the generator's search method.

    Args:
        generator: A trained generator.
        validation_examples: The reference questions.

    Returns:
        The bonus of each search method. Other methods keep their defaults. All do if there is no network, if the
        settings fix `word_bonus`, or if there are too few examples.
    """
    settings = generator.settings
    has_enough_examples = len(validation_examples) >= _MIN_VALIDATION_QUESTIONS
    if generator.model is None or settings.word_bonus is not None or not has_enough_examples:
        return DEFAULT_WORD_BONUSES
    examples = validation_examples.sample_subset(_MAX_VALIDATION_QUESTIONS)
    triples = examples.triples
    candidate_scores = []
    with create_progress_bar("Tuning the word bonus", len(triples), "triple") as progress_bar:
        for template_scores in generator.score_candidates(triples):
            candidate_scores.append(template_scores)
            progress_bar.update()

    bonuses = (DEFAULT_WORD_BONUSES[settings.search] * _BONUS_MULTIPLIERS).round(3).tolist()
    directed_relations = triples.directed_relations.tolist()
    hypotheses: list[str] = []
    for bonus in bonuses:
        candidates = [rank_templates(template_scores, bonus) for template_scores in candidate_scores]
        templates = map(generator.select_best_template, candidates, directed_relations)
        hypotheses += map(generator.detokenizer.detokenize, templates, triples.topic_names)
    references = examples.texts * len(bonuses)
    statistics = compute_sufficient_statistics(hypotheses, references).reshape(len(bonuses), len(triples), -1)
    scores = compute_scores(statistics.sum(1))
    best_index = (scores["bleu_4"] + scores["rouge_l"]).argmax()
    return DEFAULT_WORD_BONUSES | {settings.search: bonuses[best_index]}
