"""Question generation: a question for each test triple, compared with the reference question."""

import logging
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.ablation.jobs.inputs import load_questions
from kg_pipeline.ablation.jobs.job import Job, JobResult
from kg_pipeline.ablation.jobs.variant_result import VariantResult
from kg_pipeline.ablation.tasks import item_scores
from kg_pipeline.ablation.tasks.base import EmbeddingVariant, PlanContext
from kg_pipeline.ablation.tasks.questions import round_trip
from kg_pipeline.ablation.tasks.questions.question_task import (
    QuestionTask,
    build_question_schema,
    find_changed_settings,
    group_questions,
)
from kg_pipeline.ablation.tasks.questions.training_jobs import (
    ALL_REAL_QUESTIONS,
    build_training_job,
    to_qg_arguments,
)
from kg_pipeline.ablation.variants.grid import GridPoint
from kg_pipeline.ablation.variants.section_schema import Values
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.qg.data.examples import build_qg_examples, describe_skip_reason
from kg_pipeline.qg.evaluation.evaluator import generate_best_questions
from kg_pipeline.qg.evaluation.metrics import compute_scores, compute_sufficient_statistics
from kg_pipeline.qg.evaluation.tokenization import select_tokenization
from kg_pipeline.qg.run import QGRun
from kg_pipeline.qg.settings import QGSettings
from kg_pipeline.questions.relation_paths import decode_relation_path

logger = logging.getLogger(__name__)

_DEFAULT_TOKENIZATION = "latin"
_MIN_STATISTIC = 1e-9  # avoids division by zero when the only item is left out


class QuestionGenerationTask(QuestionTask):
    """The task of the section `[qg]`."""

    name = "qg"
    title = "Question generation"
    metrics: ClassVar = {"bleu_4": "BLEU-4", "rouge_l": "ROUGE-L"}
    search_settings = ("beam", "samples", "word_bonus")
    section_schema = build_question_schema(
        settings=tuple(QGSettings.model_fields),
        untunable_settings=("model", "preset", "graph_encoder", *search_settings),
        other_keys=("round_trip",),
    )
    example_metric = "rouge_l"  # the BLEU of a single question is not meaningful
    validation_label = "Validation 1 / perplexity"

    @classmethod
    def compute_clusters(cls, result: VariantResult) -> pl.DataFrame:
        """Cluster the test questions by their directed `relation`."""
        column = round_trip.DIRECTED_RELATION_COLUMN
        return result.load_items(column).rename({column: "relation"})

    def _validate_section(self) -> None:
        if not isinstance(self.section.get("round_trip", True), bool):
            raise InputError(f"round_trip must be true or false, got {self.section['round_trip']!r}.")
        super()._validate_section()

    def _uses_embeddings(self, settings: Values) -> bool:
        return QGSettings.resolve(QGSettings.select_fields(settings)).uses_graph_encoder

    @cached_property
    def _metric_settings(self) -> Values:
        tokenization = select_tokenization([question.text for question in self.splits["test"]])
        return {} if tokenization == _DEFAULT_TOKENIZATION else {"tokenization": tokenization}

    def _resolve_model_settings(self, overrides: Values, search_overrides: Values) -> tuple[Values, Values]:
        settings = QGSettings.resolve(overrides)
        # Overriding `beam` selects beam search, unless `search` is passed with it.
        explicit_search = {"search": "consensus"} if search_overrides and overrides.get("search") == "consensus" else {}
        search_settings = settings.with_search_overrides(search_overrides | explicit_search)
        return to_qg_arguments(settings), find_changed_settings(settings, search_settings) | explicit_search

    def _build_round_trip_job(
        self, context: PlanContext, point: GridPoint, variant: EmbeddingVariant, evaluation_job: Job
    ) -> Job | None:
        """Answer the predicted questions of all variants with one default QA model, trained on the real questions."""
        if not self.section.get("round_trip", True):
            return None
        settings = dict(QASettings.resolve({"threads": 1})) | ALL_REAL_QUESTIONS
        dependencies = {"questions": self._training_questions_job}
        qa_training_job = build_training_job("qa", context, settings, dependencies, "round-trip QA model")
        return round_trip.build_round_trip_job(qa_training_job, evaluation_job, evaluation_job.description)

    @staticmethod
    def _evaluate_model(job: Job, study_directory: Path) -> JobResult:
        search_overrides = dict(job.settings)
        search_overrides.pop("tokenization", None)  # it only names the job: the metrics select it from the references
        run = QGRun(job.dependencies["model"].get_run_directory(study_directory), search_overrides.pop("device"))
        questions = load_questions(job, study_directory, "test")
        examples = build_qg_examples(questions, run.kb)
        if not len(examples):
            raise InputError(
                f"No test question corresponds to a single triple of {run.kb.name}. "
                "Check that the questions are about this graph."
            )
        for reason, indices in examples.skipped.items():
            logger.warning(
                f"Skipped {len(indices):,} of {len(questions):,} test questions because {describe_skip_reason(reason)}."
            )
        hypotheses = generate_best_questions(run.get_generator(search_overrides), examples)
        statistics = compute_sufficient_statistics(hypotheses, examples.texts)

        triples = examples.triples
        topic_entities, directed_relations, _ = triples.indices.T
        relation_names = item_scores.format_relation_names(run.kb)
        relation_labels = decode_relation_path(relation_names, tuple(directed_relations.tolist()))
        labeled_triples = zip(triples.topic_names, relation_labels, triples.answer_names, strict=True)
        items = pl.DataFrame(
            {
                "item": examples.question_indices,
                item_scores.INPUT_COLUMN: [" → ".join(labels) for labels in labeled_triples],
                item_scores.REFERENCE_COLUMN: examples.texts,
                item_scores.PREDICTION_COLUMN: hypotheses,
                round_trip.TOPIC_COLUMN: topic_entities,
                round_trip.DIRECTED_RELATION_COLUMN: directed_relations,
                **_compute_pseudo_values(statistics),
            }
        )
        return item_scores.save_item_scores(
            job.get_directory(study_directory),
            items,
            lambda rows: _compute_corpus_metrics(statistics[rows]),
            group_questions(run.kb, topic_entities, directed_relations),
        )


def _compute_corpus_metrics(statistics: np.ndarray) -> dict[str, float]:
    """Compute the metrics from sufficient statistics of shape (num_questions, num_statistics)."""
    scores = compute_scores(statistics.sum(0))
    return {metric: float(scores[metric]) for metric in QuestionGenerationTask.metrics}


def _compute_pseudo_values(statistics: np.ndarray) -> dict[str, np.ndarray]:
    """Return each question's jackknife pseudo-values. They replace item scores, since BLEU is not a mean of those."""
    question_count = len(statistics)
    totals = statistics.sum(0)
    corpus_scores = compute_scores(totals)
    leave_one_out_scores = compute_scores(np.maximum(totals - statistics, _MIN_STATISTIC))
    return {
        metric: question_count * corpus_scores[metric] - (question_count - 1) * leave_one_out_scores[metric]
        for metric in QuestionGenerationTask.metrics
    }
