"""The interface between a study and its tasks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import polars as pl

from embeddings.settings import EmbeddingSettings
from kg_pipeline.ablation.jobs.inputs import StudyInputs
from kg_pipeline.ablation.jobs.job import Job
from kg_pipeline.ablation.jobs.variant_result import VariantResult
from kg_pipeline.ablation.variants.section_schema import SectionSchema, Values
from kg_pipeline.kb import KnowledgeBase


class TaskConfig(NamedTuple):
    """The part of a study's configuration that tasks read.

    Attributes:
        sections: The sections that the user specified, by name. Their keys are already validated.
        seeds: The study's random seeds.
        resources: The study's `threads` and `device`, which a section may override.
    """

    sections: Mapping[str, Values]
    seeds: tuple[int, ...]
    resources: Values


class EmbeddingVariant(NamedTuple):
    """One kind of embeddings in a study: a grid point of `[embeddings]`, or a control.

    Attributes:
        factors: Its `model`, and its value for each factor of `[embeddings]`.
        jobs: The job that creates the embeddings, by seed. Empty for `NO_EMBEDDINGS`.
        largest_settings: Its settings, with the largest `dim` that tuning may select. None for a control.
    """

    factors: Values
    jobs: Mapping[int, Job]
    largest_settings: EmbeddingSettings | None = None


NO_EMBEDDINGS = EmbeddingVariant({"model": "none"}, {})


class PlanContext(NamedTuple):
    """The data and jobs that all tasks of a study share.

    Attributes:
        kb: The study's graph, subsampled and split.
        graph_job: The input job that stores `kb`.
        inputs: The study's input jobs, to which a task adds its data.
        trained_variants: One variant for each grid point of `[embeddings]`.
        control_variants: The study's `controls`: random embeddings and `NO_EMBEDDINGS`.
    """

    kb: KnowledgeBase
    graph_job: Job
    inputs: StudyInputs
    trained_variants: Sequence[EmbeddingVariant]
    control_variants: Sequence[EmbeddingVariant]


@dataclass(frozen=True)
class PlannedResult:
    """The jobs behind one row of the results: one variant of a task with one seed.

    Attributes:
        factors: The variant's value for each factor. A task prefixes its factors with its name, as in `qa.beam`.
        seed: The random seed.
        evaluation_job: Returns the result of `item_scores.save_item_scores`. Its `model` dependency is the training
            job, which returns `parameters` and `train_seconds`, and whose run directory has a training history.
        auxiliary_jobs: Jobs that return further `metrics`, by role.
    """

    factors: Values
    seed: int
    evaluation_job: Job
    auxiliary_jobs: Mapping[str, Job] = field(default_factory=dict)

    @property
    def jobs_by_role(self) -> dict[str, Job]:
        """The jobs whose results `VariantResult` loads, and the inputs of the training job."""
        training_job = self.evaluation_job.dependencies["model"]
        return {"score": self.evaluation_job, "model": training_job, **self.auxiliary_jobs, **training_job.dependencies}


class AblationTask(ABC):
    """A task on which a study compares its variants.

    A subclass sets `name`, `title` and `metrics`, implements `plan_results`, and is passed to
    `registry.register_task`. An instance plans the task for one study, in the driver process. Its jobs carry their
    functions, so a worker must be able to import them but needs no registration. Reports use only the class.

    Attributes:
        name: The task's key in a study's configuration, and its value in the `task` column.
        title: The heading of its part of the report.
        metrics: The heading of each metric that can be tested, by key. All lie in [0, 1], and higher is better.
        auxiliary_metrics: The heading of each metric that is shown beside the tested one, by key.
        section_schema: The keys of the section `[name]`, which enables the task. If None, the task always runs.
        extra_section_schemas: The schemas of further sections that the task reads, by name.
        dataset_keys: The section's keys that specify a dataset. A study with no dataset and no graph uses the sample.
        item_noun: The plural noun for its test items.
        example_metric: The metric by which the report selects example items. By default the tested one.
        validation_column: The training history's column of validation scores.
        validation_label: The axis label of that column.
        group_titles: The title of each grouping that it passes to `save_item_scores`, by name.
        unreported_settings: The job settings that the report omits.
        config: The study's configuration.
        section: The task's section of it.
        metric: The metric that the study tests. By default the first of `metrics`.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    metrics: ClassVar[Mapping[str, str]]
    auxiliary_metrics: ClassVar[Mapping[str, str]] = {}
    section_schema: ClassVar[SectionSchema | None] = SectionSchema()
    extra_section_schemas: ClassVar[Mapping[str, SectionSchema]] = {}
    dataset_keys: ClassVar[tuple[str, ...]] = ()
    item_noun: ClassVar[str] = "items"
    example_metric: ClassVar[str | None] = None
    validation_column: ClassVar[str] = "valid"
    validation_label: ClassVar[str] = "Validation score"
    group_titles: ClassVar[Mapping[str, str]] = {}
    unreported_settings: ClassVar[tuple[str, ...]] = ("seed",)

    def __init__(self, config: TaskConfig) -> None:
        """Parse and validate the task's settings, without reading any data.

        Args:
            config: The study's configuration.

        Raises:
            InputError: If a value is invalid.
        """
        self.config = config
        self.section = config.sections.get(self.name, {})
        self.metric = next(iter(self.metrics))

    @classmethod
    def from_config(cls, config: TaskConfig) -> Self | None:
        """Return the task, or None if the study does not enable it.

        Args:
            config: The study's configuration.
        """
        is_enabled = cls.section_schema is None or cls.name in config.sections
        return cls(config) if is_enabled else None

    @property
    def grid_size(self) -> int:
        """The number of the task's variants for each embedding variant."""
        return 1

    def load_data(self) -> None:  # noqa: B027
        """Read the task's data, if it has any. This is called after all settings are validated."""

    def find_graph(self) -> Any:
        """Return the source of a graph that comes with the task's data, or None. It is the study's default graph."""
        return None

    @abstractmethod
    def plan_results(self, context: PlanContext) -> Iterator[PlannedResult]:
        """Build the task's jobs.

        Args:
            context: The study's graph and embeddings.

        Yields:
            One result for each variant and seed. Every variant must have all of the study's seeds, in order.
        """

    @classmethod
    def compute_clusters(cls, result: VariantResult) -> pl.DataFrame:
        """Group the test items whose scores are correlated, for the significance test. By default none are.

        Args:
            result: Any evaluated result of the task. The clusters must not depend on which.

        Returns:
            The `item` column, and a column of integer cluster ids for each kind of cluster.
        """
        return result.load_items()

    @classmethod
    def build_notes(cls, results: Sequence[VariantResult], graph_summary: Mapping[str, Any]) -> list[str]:
        """Return the sentences that the report prints with the task's comparison table.

        Args:
            results: All results of the task, including the failed ones.
            graph_summary: The manifest's `graph`.
        """
        return []
