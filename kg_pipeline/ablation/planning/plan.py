"""From a study's configuration to its job graph. Every error that can be detected without training is raised here."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.ablation.config.embedding_grid import build_embedding_points
from kg_pipeline.ablation.config.study_config import StudyConfig
from kg_pipeline.ablation.jobs.inputs import StudyInputs, subsample_triples
from kg_pipeline.ablation.jobs.job import Job, sort_topologically
from kg_pipeline.ablation.planning.embedding_jobs import build_control_variants, build_trained_variant
from kg_pipeline.ablation.tasks.base import AblationTask, PlanContext, PlannedResult, TaskConfig
from kg_pipeline.ablation.tasks.registry import get_task_classes
from kg_pipeline.ablation.variants.baselines import select_baselines
from kg_pipeline.ablation.variants.grid import validate_job_count
from kg_pipeline.kb import load

_MAX_CONTROL_COUNT = 2


class StudyPlan:
    """The jobs of a study, and the results that they will produce.

    Attributes:
        config: The study's configuration.
        kb: The study's graph, subsampled and split.
        inputs: The input jobs.
        planned_results: The results of each task that has any, by task name.
        jobs: The jobs that workers run, each after its dependencies, and those of the embeddings first.
        comparisons: The `metric` and the `baseline` of each task's significance tests, by task name.
    """

    def __init__(self, config: StudyConfig) -> None:
        """Validate all settings, read the data and build the jobs. Nothing is written.

        Args:
            config: The study's configuration.

        Raises:
            InputError: For an invalid setting, unreadable data, or a study with nothing to evaluate.
        """
        self.config = config
        self.inputs = StudyInputs()

        # Validate the settings first, since reading the data can be slow.
        build_embedding_points(config)
        task_config = TaskConfig(config.sections, config.seeds, config.resources)
        tasks = list(filter(None, (task_class.from_config(task_config) for task_class in get_task_classes())))

        for task in tasks:
            task.load_data()
        full_kb = load(self._select_graph_source(tasks), names=config.names)
        self.kb = subsample_triples(full_kb, config.keep_facts).split(seed=0)

        self.planned_results = self._plan_results(tasks)
        self.jobs = self._collect_jobs()
        self.comparisons = self._plan_comparisons(tasks)

    def _select_graph_source(self, tasks: Sequence[AblationTask]) -> Any:
        if self.config.graph is not None:
            return self.config.graph
        for task in tasks:
            source = task.find_graph()
            if source is not None:
                return source
        raise InputError('The study has no graph. Pass DATA, or set graph = "triples.tsv" in its file.')

    def _plan_results(self, tasks: Sequence[AblationTask]) -> dict[str, list[PlannedResult]]:
        graph_job = self.inputs.add_graph(self.kb)
        points = build_embedding_points(self.config, self.kb)
        task_grid_size = sum(task.grid_size for task in tasks)
        validate_job_count(len(self.config.seeds) * (len(points) + _MAX_CONTROL_COUNT) * task_grid_size)
        context = PlanContext(
            self.kb,
            graph_job,
            self.inputs,
            trained_variants=[build_trained_variant(point, self.kb, graph_job, self.config.seeds) for point in points],
            control_variants=build_control_variants(self.config, points, self.kb, graph_job),
        )
        planned_results = {task.name: list(task.plan_results(context)) for task in tasks}
        if not any(planned_results.values()):
            raise InputError(
                "There is nothing to evaluate. Specify models and a graph with triples to hold out, or questions."
            )
        return {task_name: results for task_name, results in planned_results.items() if results}

    def _collect_jobs(self) -> list[Job]:
        result_jobs: list[Job] = []
        for result in chain.from_iterable(self.planned_results.values()):
            result_jobs += result.jobs_by_role.values()
        jobs = [job for job in sort_topologically(result_jobs) if job not in self.inputs]
        return sorted(jobs, key=lambda job: not job.is_embedding_stage)

    def _plan_comparisons(self, tasks: Sequence[AblationTask]) -> dict[str, dict[str, str]]:
        variants_by_task = {}
        for task_name, results in self.planned_results.items():
            variants_by_task[task_name] = [result.factors for result in results]
        baselines = select_baselines(variants_by_task, self.config.baseline)
        return {
            task.name: {"metric": task.metric, "baseline": baselines[task.name]}
            for task in tasks
            if task.name in baselines
        }
