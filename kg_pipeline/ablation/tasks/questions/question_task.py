"""The base class of the tasks that train a model on questions: question answering and question generation."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from embeddings import ranking
from embeddings.backends.registry import validate_device
from embeddings.relation_ids import get_relation, is_inverse
from embeddings.settings import BaseSettings
from embeddings.triple_index import TripleIndex
from embeddings.utils.errors import InputError, build_choice_error, validate_integer
from kg_pipeline.ablation.jobs.job import Job, JobResult
from kg_pipeline.ablation.jobs.tuning import build_tuning_dependencies
from kg_pipeline.ablation.jobs.variant_result import VariantResult
from kg_pipeline.ablation.tasks import item_scores
from kg_pipeline.ablation.tasks.base import (
    NO_EMBEDDINGS,
    AblationTask,
    EmbeddingVariant,
    PlanContext,
    PlannedResult,
    TaskConfig,
)
from kg_pipeline.ablation.tasks.item_scores import UNKNOWN_ID
from kg_pipeline.ablation.tasks.questions import round_trip
from kg_pipeline.ablation.tasks.questions.training_jobs import BOTH, GENERATED, REAL, SIZE_SETTINGS, build_training_job
from kg_pipeline.ablation.variants.grid import Grid, GridPoint
from kg_pipeline.ablation.variants.names import format_variant_name
from kg_pipeline.ablation.variants.section_schema import PRETRAINED_SETTINGS, SectionSchema, Values, add_error_context
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.questions.loading import find_bundled_graph, read_question_list, read_questions
from kg_pipeline.questions.question import QuestionSplits

_SEARCH_OVERRIDES_KEY = "search_overrides"  # in a grid point's settings; no job has it
_INVERSE_CATEGORIES = np.array([0, 2, 1, 3])  # the inverse of a 1-N relation is N-1, and vice versa


def build_question_schema(
    settings: Sequence[str], untunable_settings: Sequence[str], other_keys: Sequence[str] = ()
) -> SectionSchema:
    """Return a question task's schema, with the keys that all question tasks have.

    Args:
        settings: The settings of the task's model.
        untunable_settings: Those that accept no search range.
        other_keys: The task's keys that are neither settings nor data.
    """
    return SectionSchema(
        settings=(*settings, *SIZE_SETTINGS),
        untunable_settings=(*untunable_settings, *SIZE_SETTINGS, *PRETRAINED_SETTINGS, "threads", "device"),
        data_keys=("questions", "valid", "test"),
        other_keys=("metric", "trials", *other_keys),
        shorthand_key="questions",
    )


class QuestionTask(AblationTask):
    """Trains a model for each grid point, embedding variant and seed, and evaluates it on test questions.

    Attributes:
        search_settings: The settings that apply only at evaluation, so that their values share one trained model.
        points: The grid points of the task's section.
        splits: The real questions, after `load_data`.
    """

    auxiliary_metrics: ClassVar = {round_trip.METRIC: "Round trip"}
    section_schema: ClassVar[SectionSchema]
    dataset_keys = ("questions", "test")
    item_noun = "questions"
    group_titles: ClassVar = {"category": item_scores.CATEGORY_TITLE, "degree": "By the degree of the topic entity"}
    search_settings: ClassVar[tuple[str, ...]]
    splits: QuestionSplits

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        with add_error_context(f"[{self.name}]"):
            grid = Grid.from_section(config.resources | self.section, self.section_schema)
            if self.section.get("metric", self.metric) not in self.metrics:
                raise build_choice_error("metric", self.section["metric"], self.metrics)
            self._validate_section()
            self.points = grid.build_points(self._resolve_point_settings, len(config.seeds))

    @property
    def grid_size(self) -> int:
        return len(self.points)

    def load_data(self) -> None:
        """Read the questions, and select the metric to test among those that the test questions support."""
        if self._has_real_questions:
            self.splits = read_questions(
                self.section["questions"], valid=self.section.get("valid"), test=self.section.get("test")
            )
            if not self.splits["test"]:
                raise InputError(f"[{self.name}]: too few questions for a test split. Add questions, or specify test.")
        else:
            self.splits = {"train": [], "valid": [], "test": read_question_list(self.section["test"])}
        supported_metrics = self._list_supported_metrics()
        self.metric = self.section.get("metric", supported_metrics[0])
        if self.metric not in supported_metrics:
            raise InputError(
                f"[{self.name}]: the test questions lack the labels for metric = {self.metric!r}. "
                f"Choose from {', '.join(supported_metrics)}."
            )

    def find_graph(self) -> Any:
        sources = [self.section[key] for key in self.dataset_keys if self.section.get(key) is not None]
        return next(filter(None, map(find_bundled_graph, sources)), None)

    def plan_results(self, context: PlanContext) -> Iterator[PlannedResult]:
        # The test questions are a separate input, so that changing them retrains no model.
        self._training_questions_job = context.inputs.add_questions(
            train=self.splits["train"], valid=self.splits["valid"]
        )
        test_questions_job = context.inputs.add_questions(test=self.splits["test"])
        variants = [*context.trained_variants, *context.control_variants]
        for point in self.points:
            for variant in variants if self._uses_embeddings(point.settings) else [NO_EMBEDDINGS]:
                factors = self._build_factors(point, variant, compares_embeddings=variants != [NO_EMBEDDINGS])
                for seed in self.config.seeds:
                    training_job = replace(
                        self._build_training_job(context, point, variant, seed),
                        description=f"{format_variant_name(factors)}, seed {seed}",
                    )
                    evaluation_job = self._build_evaluation_job(point, training_job, test_questions_job)
                    round_trip_job = self._build_round_trip_job(context, point, variant, evaluation_job)
                    auxiliary_jobs = {round_trip.METRIC: round_trip_job} if round_trip_job else {}
                    yield PlannedResult(factors, seed, evaluation_job, auxiliary_jobs)

    @classmethod
    def build_notes(cls, results: Sequence[VariantResult], graph_summary: Mapping[str, Any]) -> list[str]:
        """Define the round-trip accuracy, if any result has it."""
        for result in results:
            round_trip_result = result.job_results.get(round_trip.METRIC)
            if round_trip_result:
                uses_same_model = round_trip_result["needs"]["model"] == result.job_directories["model"].name
                model = "the evaluated QA model itself" if uses_same_model else "a QA model trained on real questions"
                return [f"Round trip is the fraction of the generated questions that {model} answers correctly."]
        return []

    @abstractmethod
    def _resolve_model_settings(self, overrides: Values, search_overrides: Values) -> tuple[Values, Values]:
        """Return the arguments of the training call, and the search settings that evaluation must override."""

    @staticmethod
    @abstractmethod
    def _evaluate_model(job: Job, study_directory: Path) -> JobResult:
        """Run an evaluation job. The method is static, so that the job is pickled without the task's data."""

    @abstractmethod
    def _build_round_trip_job(
        self, context: PlanContext, point: GridPoint, variant: EmbeddingVariant, evaluation_job: Job
    ) -> Job | None:
        """Build the job that computes the round-trip accuracy of a result, if it has one."""

    def _validate_section(self) -> None:
        """Raise `InputError` if the section's data sources or other keys are invalid."""
        if not self._has_real_questions:
            raise InputError(f'There are no questions. Pass --{self.name} FILE, or set questions = "FILE".')

    def _build_data_jobs(self, context: PlanContext, settings: Values, seed: int) -> dict[str, Job]:
        """Return the jobs that provide a model's training questions, by role."""
        return {"questions": self._training_questions_job}

    def _list_supported_metrics(self) -> list[str]:
        """Return the metrics that the labels of the test questions support."""
        return list(self.metrics)

    def _uses_embeddings(self, settings: Values) -> bool:
        """Return whether a model with these settings reads the embeddings."""
        return True

    @property
    def _metric_settings(self) -> Values:
        """Values that determine the metrics, and are therefore hashed into an evaluation job's name."""
        return {}

    @property
    def _has_real_questions(self) -> bool:
        return self.section.get("questions") is not None

    def _resolve_point_settings(self, values: Values) -> Values:
        """Return the training call's arguments, with the sample sizes, `training` and the search overrides."""
        overrides = {name: value for name, value in values.items() if value is not None}
        overrides.pop(_SEARCH_OVERRIDES_KEY, None)  # tuning passes resolved settings again
        training = str(overrides.pop("training", REAL if self._has_real_questions else GENERATED)).lower()
        if training not in (REAL, GENERATED, BOTH):
            raise build_choice_error("training", training, (REAL, GENERATED, BOTH))
        if training != GENERATED and not self._has_real_questions:
            raise InputError(f'training = "{training}" requires real training questions. Set questions = "FILE".')
        sizes: Values = dict.fromkeys(SIZE_SETTINGS)
        for name in SIZE_SETTINGS:
            if name in overrides:
                sizes[name] = validate_integer(name, overrides.pop(name), 1)
        search_overrides = {name: overrides.pop(name) for name in self.search_settings if name in overrides}
        arguments, search_overrides = self._resolve_model_settings(overrides, search_overrides)
        validate_device(arguments["device"])
        return arguments | sizes | {"training": training, _SEARCH_OVERRIDES_KEY: search_overrides}

    def _build_factors(self, point: GridPoint, variant: EmbeddingVariant, compares_embeddings: bool) -> Values:
        """Combine the factors of the embeddings and of the task."""
        task_factors = dict(point.factors)
        if point.settings["training"] != REAL:
            task_factors["training"] = point.settings["training"]
        embedding_factors = variant.factors if compares_embeddings or not task_factors else {}
        return embedding_factors | {f"{self.name}.{name}": value for name, value in task_factors.items()}

    def _build_training_job(self, context: PlanContext, point: GridPoint, variant: EmbeddingVariant, seed: int) -> Job:
        """Build one seed's training job. Tuning uses the embeddings and the generated questions of the first seed."""
        if point.tuning and point.settings["training"] != GENERATED and not self.splits["valid"]:
            raise InputError(f"[{self.name}]: tuning requires validation questions. Specify valid, or remove trials.")
        settings = dict(point.settings)
        del settings[_SEARCH_OVERRIDES_KEY]
        if settings["training"] == GENERATED:
            settings.update(dict.fromkeys(SIZE_SETTINGS))  # they limit only the real questions
        description = format_variant_name(variant.factors | point.factors)

        def build_untuned_job(data_seed: int) -> Job:
            dependencies = self._build_data_jobs(context, point.settings, data_seed)
            if variant.jobs:
                dependencies["embeddings"] = variant.jobs[data_seed]
            return build_training_job(self.name, context, settings, dependencies, description)

        tuning_dependencies = build_tuning_dependencies(build_untuned_job(self.config.seeds[0]), point)
        return build_untuned_job(seed).with_seed(seed, **tuning_dependencies)

    def _build_evaluation_job(self, point: GridPoint, training_job: Job, test_questions_job: Job) -> Job:
        resources = {"threads": training_job.thread_count, "device": training_job.device}
        return Job(
            f"{self.name}-test",
            point.settings[_SEARCH_OVERRIDES_KEY] | resources | self._metric_settings,
            {"model": training_job, "questions": test_questions_job},
            function=self._evaluate_model,
            description=training_job.description,
            memory_bytes=training_job.memory_bytes,
        )


def find_changed_settings(original: BaseSettings, updated: BaseSettings) -> Values:
    """Return the values of `updated` that differ from those of `original`.

    Args:
        original: A model's training settings.
        updated: The same settings with search overrides applied.
    """
    return {name: value for name, value in updated if value != getattr(original, name)}


def group_questions(
    kb: KnowledgeBase, topic_entities: np.ndarray, directed_relations: np.ndarray
) -> list[item_scores.Grouping]:
    """Group questions by the category of their relation, in its direction, and by the degree of their topic entity.

    Args:
        kb: The study's graph.
        topic_entities: Each question's entity index, or `UNKNOWN_ID`, of shape (num_questions,).
        directed_relations: The last directed relation of each question's path, or `UNKNOWN_ID`, of the same shape.
    """
    relation_categories = ranking.categorize_relations(TripleIndex(kb.triples, kb.num_entities, kb.num_relations))
    categories = relation_categories[get_relation(directed_relations)]
    categories = np.where(is_inverse(directed_relations), _INVERSE_CATEGORIES[categories], categories)
    categories = np.where(directed_relations == UNKNOWN_ID, item_scores.UNKNOWN_CATEGORY, categories)
    degrees = np.where(topic_entities == UNKNOWN_ID, 0, kb.adjacency.get_degrees(np.maximum(topic_entities, 0)))
    return item_scores.group_by_category_and_degree(categories, degrees)
