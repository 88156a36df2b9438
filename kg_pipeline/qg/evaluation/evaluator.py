"""Evaluation of a generator against reference questions, beside the template baseline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from embeddings.utils.progress import create_progress_bar
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qg.data.examples import QGExamples
from kg_pipeline.qg.data.neighbors import get_degrees_or_zero
from kg_pipeline.qg.data.triples import NamedTriples
from kg_pipeline.qg.evaluation.diversity import DiversityMetrics
from kg_pipeline.qg.evaluation.meteor import compute_meteor
from kg_pipeline.qg.evaluation.metrics import (
    compute_bootstrap_sums,
    compute_confidence_interval,
    compute_scores,
    compute_sufficient_statistics,
)
from kg_pipeline.qg.evaluation.result import HEADLINE_METRICS, QGEvaluation
from kg_pipeline.qg.evaluation.tokenization import select_tokenization
from kg_pipeline.qg.generation.filters import TemplateFilter
from kg_pipeline.qg.generation.generator import QuestionGenerator
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.questions.relation_paths import decode_relation_path

# Exclusive upper bounds on the number of a topic's other triples. The keys are stored in metrics.json.
_DEGREE_GROUP_BOUNDS = {"topic has no other fact": 1, "topic has 1 to 9": 10, "topic has 10 or more": np.inf}


def generate_best_questions(generator: QuestionGenerator, examples: QGExamples, filtered: bool = False) -> list[str]:
    """Generate one question for the triple of each example.

    Args:
        generator: The model.
        examples: Examples of the generator's graph.
        filtered: Take the first question that passes the filters of `QGRun.generate`, instead of the model's best.

    Returns:
        The questions, with "" where none passes the filters.
    """
    triples = examples.triples
    if filtered:
        templates = _iter_first_accepted_templates(generator, triples)
    else:
        candidates = generator.generate_candidates(triples)
        templates = map(generator.select_best_template, candidates, triples.directed_relations.tolist())
    questions = []
    with create_progress_bar("Generating questions", len(triples), "triple") as progress_bar:
        for template, topic_name in zip(templates, triples.topic_names, strict=True):
            questions.append(generator.detokenizer.detokenize(template, topic_name) if template else "")
            progress_bar.update()
    return questions


def evaluate_questions(
    generator: QuestionGenerator, examples: QGExamples, hypotheses: Sequence[str], split: str, with_meteor: bool
) -> QGEvaluation:
    """Score questions against the references, and compare them with those of the template baseline.

    Args:
        generator: Provides the graph and the baseline.
        examples: The reference questions.
        hypotheses: One question for each example.
        split: The name of the question set.
        with_meteor: Whether to compute METEOR, which needs Java.

    Returns:
        The evaluation. It has no metrics if `examples` is empty.
    """
    skipped_counts = {reason: len(questions) for reason, questions in examples.skipped.items()}
    if not len(examples):
        return QGEvaluation(split, 0, skipped_counts)
    kb = generator.context.kb
    references = examples.texts
    baseline_questions = generate_best_questions(generator.to_template_baseline(), examples)
    tokenization = select_tokenization(references)
    model_statistics = compute_sufficient_statistics(hypotheses, references, tokenization)
    baseline_statistics = compute_sufficient_statistics(baseline_questions, references, tokenization)
    model_scores = compute_scores(compute_bootstrap_sums(model_statistics))
    baseline_scores = compute_scores(compute_bootstrap_sums(baseline_statistics))
    if with_meteor:
        model_scores["meteor"], baseline_scores["meteor"] = compute_meteor([hypotheses, baseline_questions], references)

    diversity = DiversityMetrics(examples, generator.context, _get_answer_sets(kb, examples.triples), tokenization)
    systems = {"model": hypotheses, "template": baseline_questions, "references": references}
    return QGEvaluation(
        split=split,
        questions=len(examples),
        left_out=skipped_counts,
        metrics={name: float(scores[0]) for name, scores in model_scores.items()},
        intervals={name: compute_confidence_interval(scores) for name, scores in model_scores.items()},
        template={name: float(scores[0]) for name, scores in baseline_scores.items()},
        lead_intervals={
            name: compute_confidence_interval(scores - baseline_scores[name]) for name, scores in model_scores.items()
        },
        variety={system: diversity.compute_metrics(questions) for system, questions in systems.items()},
        groups=_score_groups(generator, examples.triples, model_statistics, baseline_statistics),
        predictions=_build_prediction_table(kb, examples, systems),
        tokenization=tokenization,
    )


def _iter_first_accepted_templates(generator: QuestionGenerator, triples: NamedTriples) -> Iterator[Tokens]:
    """Yield a template for each triple, which is empty if none is accepted or the topic has no name."""
    template_filter = TemplateFilter(generator)
    for chunk in triples.iter_chunks():
        accepted = template_filter.iter_accepted_templates(chunk, _get_answer_sets(generator.context.kb, chunk))
        for templates, topic_name in zip(accepted, chunk.topic_names, strict=True):
            first = next(templates, None)
            yield first.template if first and topic_name else ()


def _get_answer_sets(kb: KnowledgeBase, triples: NamedTriples) -> list[np.ndarray]:
    """Return all answers in the graph for each triple, or else its annotated answer if that is a known entity."""
    answer_sets = []
    for topic, directed_relation, annotated_answer in triples.indices.tolist():
        answers = kb.adjacency.get_neighbors(topic, directed_relation) if topic >= 0 else np.empty(0)
        if not len(answers) and annotated_answer >= 0:
            answers = np.array([annotated_answer])
        answer_sets.append(np.asarray(answers, np.int32))
    return answer_sets


def _score_groups(
    generator: QuestionGenerator, triples: NamedTriples, model_statistics: np.ndarray, baseline_statistics: np.ndarray
) -> list[dict[str, Any]]:
    """Return a row of `QGEvaluation.groups` for each nonempty group."""
    other_triple_counts = get_degrees_or_zero(generator.context.kb.adjacency, triples.topics) - 1
    group_indices = np.digitize(other_triple_counts, list(_DEGREE_GROUP_BOUNDS.values()))
    masks = {name: group_indices == index for index, name in enumerate(_DEGREE_GROUP_BOUNDS)}
    has_examples = np.isin(triples.directed_relations, list(generator.table.template_counts))
    masks |= {"relation has examples": has_examples, "relation has none": ~has_examples}

    rows = []
    for name, mask in masks.items():
        if mask.any():
            row: dict[str, Any] = {"group": name, "questions": int(mask.sum())}
            for prefix, statistics in (("", model_statistics), ("template_", baseline_statistics)):
                scores = compute_scores(statistics[mask].sum(0))
                row |= {prefix + metric: float(scores[metric]) for metric in HEADLINE_METRICS}
            rows.append(row)
    return rows


def _build_prediction_table(
    kb: KnowledgeBase, examples: QGExamples, systems: Mapping[str, Sequence[str]]
) -> pl.DataFrame:
    """Return a row for each input question, with nulls for a skipped one."""
    triples = examples.triples
    scored_rows = pl.DataFrame(
        {
            "index": examples.question_indices,
            "line": [question.line for question in examples.questions],
            "topic_name": triples.topic_names,
            "relation": decode_relation_path(kb.relations["id"].to_list(), tuple(triples.directed_relations.tolist())),
            "answer_name": triples.answer_names,
            "reference": systems["references"],
            "question": systems["model"],
            "template": systems["template"],
        }
    )
    all_rows = pl.DataFrame({"index": range(examples.num_input_questions)})
    return all_rows.join(scored_rows, on="index", how="left", maintain_order="left").drop("index")
