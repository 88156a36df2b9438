"""Question answering: UHop, trained on real or generated questions and evaluated on real ones."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from embeddings.utils.errors import InputError
from kg_pipeline.ablation.jobs.inputs import load_questions
from kg_pipeline.ablation.jobs.job import Job, JobResult
from kg_pipeline.ablation.jobs.variant_result import VariantResult
from kg_pipeline.ablation.tasks import item_scores
from kg_pipeline.ablation.tasks.base import EmbeddingVariant, PlanContext, TaskConfig
from kg_pipeline.ablation.tasks.item_scores import UNKNOWN_ID
from kg_pipeline.ablation.tasks.questions import generated_questions
from kg_pipeline.ablation.tasks.questions.clusters import cluster_questions, find_relation_path
from kg_pipeline.ablation.tasks.questions.generated_questions import GenerationConfig
from kg_pipeline.ablation.tasks.questions.question_task import (
    QuestionTask,
    build_question_schema,
    find_changed_settings,
    group_questions,
)
from kg_pipeline.ablation.tasks.questions.round_trip import build_round_trip_job
from kg_pipeline.ablation.tasks.questions.training_jobs import GENERATED, REAL
from kg_pipeline.ablation.variants.grid import GridPoint
from kg_pipeline.ablation.variants.section_schema import Values
from kg_pipeline.io.file_names import QUESTIONS_DIRECTORY
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qa.data.examples import QAExample, build_qa_examples
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.question import load_split
from kg_pipeline.utils.formatting import format_truncated_list

logger = logging.getLogger(__name__)

_MAX_UNLINKED_FRACTION = 0.5  # of the test questions, above which evaluation warns


class QuestionAnsweringTask(QuestionTask):
    """The task of the sections `[qa]` and `[generate]`."""

    name = "qa"
    title = "Question answering"
    metrics: ClassVar = {"hits_at_1": "Hits@1", "path_accuracy": "Path accuracy", "f1": "F1"}
    search_settings = ("beam", "max_hops", "predict_missing")
    section_schema = build_question_schema(
        settings=(*QASettings.model_fields, "training"), untunable_settings=("scorer", "training", *search_settings)
    )
    extra_section_schemas: ClassVar = {generated_questions.SECTION_NAME: generated_questions.SECTION_SCHEMA}

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        self._generation = GenerationConfig(config)

    @classmethod
    def from_config(cls, config: TaskConfig) -> Self | None:
        """Return the task if the study has `[qa]`. An invalid `[generate]` is rejected either way."""
        task = super().from_config(config)
        if task is None:
            GenerationConfig(config)
        return task

    @classmethod
    def compute_clusters(cls, result: VariantResult) -> pl.DataFrame:
        """Cluster the test questions by `relation` and by `template`."""
        questions = load_split(result.get_dependency_directory("score", "questions") / QUESTIONS_DIRECTORY, "test")
        return cluster_questions(result.load_graph(), questions)

    @classmethod
    def build_notes(cls, results: Sequence[VariantResult], graph_summary: Mapping[str, Any]) -> list[str]:
        notes = super().build_notes(results, graph_summary)
        counts = [
            result.job_results["generated"]["questions"] for result in results if "generated" in result.job_results
        ]
        if counts:
            notes.insert(0, f"Up to {max(counts):,} questions were generated for each seed.")
        return notes

    def _validate_section(self) -> None:
        if self.section.get("test") is None:
            super()._validate_section()
        elif not self._has_real_questions and self.section.get("valid") is not None:
            raise InputError("Without real training questions, validation uses generated ones. Remove valid.")

    def _list_supported_metrics(self) -> list[str]:
        questions = self.splits["test"]
        has_paths = any(question.paths for question in questions)
        has_answers = any(question.answers or not question.paths for question in questions)
        is_supported = {"hits_at_1": has_answers, "path_accuracy": has_paths, "f1": has_answers}
        return [metric for metric in self.metrics if is_supported[metric]]

    def _resolve_model_settings(self, overrides: Values, search_overrides: Values) -> tuple[Values, Values]:
        settings = QASettings.resolve(overrides)
        return dict(settings), find_changed_settings(settings, settings.with_search_overrides(search_overrides))

    def _build_data_jobs(self, context: PlanContext, settings: Values, seed: int) -> dict[str, Job]:
        data_jobs = {}
        if settings["training"] != REAL:
            questions_job = self._training_questions_job if self.splits["train"] else None
            data_jobs["generated"] = self._generation.build_generation_job(context, questions_job, settings, seed)
        if settings["training"] != GENERATED:
            data_jobs["questions"] = self._training_questions_job
        return data_jobs

    def _build_round_trip_job(
        self, context: PlanContext, point: GridPoint, variant: EmbeddingVariant, evaluation_job: Job
    ) -> Job | None:
        """Answer the generated questions with the same variant trained on real questions, if there are any."""
        training_job = evaluation_job.dependencies["model"]
        if "generated" not in training_job.dependencies:
            return None
        generation_job = training_job.dependencies["generated"]
        if self.splits["train"]:
            real_point = point._replace(settings=point.settings | {"training": REAL})
            training_job = self._build_training_job(context, real_point, variant, training_job.settings["seed"])
        return build_round_trip_job(training_job, generation_job, evaluation_job.description)

    @staticmethod
    def _evaluate_model(job: Job, study_directory: Path) -> JobResult:
        from kg_pipeline.qa.run import QARun  # imports torch

        search_overrides = dict(job.settings)
        run = QARun(job.dependencies["model"].get_run_directory(study_directory), search_overrides.pop("device"))
        kb = run.kb
        assert kb
        questions = load_questions(job, study_directory, "test")
        predictions = run.evaluate(questions, **search_overrides).predictions
        unlinked_count = predictions["topic"].null_count()
        if unlinked_count > _MAX_UNLINKED_FRACTION * len(predictions):
            logger.warning(
                f"{unlinked_count:,} of {len(predictions):,} test questions mention no entity of the graph, and count "
                "as incorrect. If the graph's ids are not names, pass --names."
            )
        examples = build_qa_examples(questions, kb, kb.relations["id"].to_list())
        topic_entities = _get_topic_entities(kb, examples, predictions["topic"])
        last_relations = [
            _find_last_relation(kb, example, topic) for example, topic in zip(examples, topic_entities, strict=True)
        ]
        items = _build_item_table(kb, examples, predictions)
        return item_scores.save_item_scores(
            job.get_directory(study_directory),
            items,
            lambda rows: items[rows].select(*QuestionAnsweringTask.metrics).mean().row(0, named=True),
            group_questions(kb, topic_entities, np.array(last_relations)),
        )


def _get_topic_entities(kb: KnowledgeBase, examples: Sequence[QAExample], linked_ids: pl.Series) -> np.ndarray:
    """Return each question's gold topic entity. Without a gold mention, use the entity that the model linked."""
    linked_entities = kb.entity_terms.find_ids(linked_ids.fill_null("")).cast(pl.Int64).fill_null(UNKNOWN_ID)
    topic_entities = []
    for example, linked_entity in zip(examples, linked_entities, strict=True):
        if example.mention is None:
            topic_entities.append(linked_entity)
        else:
            topic_entities.append(next(iter(example.mention.entities), UNKNOWN_ID))
    return np.array(topic_entities)


def _find_last_relation(kb: KnowledgeBase, example: QAExample, topic_entity: int) -> int:
    """Return the last directed relation of the question's path, or `UNKNOWN_ID`."""
    path = find_relation_path(kb, example, [] if topic_entity == UNKNOWN_ID else [topic_entity])
    return path[-1] if path else UNKNOWN_ID


def _build_item_table(kb: KnowledgeBase, examples: Sequence[QAExample], predictions: pl.DataFrame) -> pl.DataFrame:
    gold_answers = [
        format_truncated_list(kb.get_display_names(example.answer_entities) or example.question.answers)
        for example in examples
    ]
    top_answer = pl.coalesce(pl.col("answer_names").list.first(), pl.col("answers").list.first(), pl.lit("no answer"))
    path = pl.col("path").list.join(" → ")
    link_prediction_suffix = pl.when("predicted").then(pl.lit(", predicted")).otherwise(pl.lit(""))
    return predictions.with_row_index("item").select(
        "item",
        *QuestionAnsweringTask.metrics,
        pl.col("question").alias(item_scores.INPUT_COLUMN),
        pl.Series(item_scores.REFERENCE_COLUMN, gold_answers),
        pl.format("{} ({}{})", top_answer, path, link_prediction_suffix).alias(item_scores.PREDICTION_COLUMN),
    )
