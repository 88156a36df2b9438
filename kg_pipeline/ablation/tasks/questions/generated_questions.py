"""The `[generate]` section, which specifies the generated training questions of the closed loop."""

from pathlib import Path
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.ablation.jobs.inputs import load_graph
from kg_pipeline.ablation.jobs.job import BYTES_PER_GB, Job, JobResult
from kg_pipeline.ablation.tasks.base import PlanContext, TaskConfig
from kg_pipeline.ablation.tasks.questions.training_jobs import (
    ALL_REAL_QUESTIONS,
    GENERATED_QUESTIONS_FILE,
    SIZE_SETTINGS,
    build_training_job,
    to_qg_arguments,
)
from kg_pipeline.ablation.variants.grid import Grid
from kg_pipeline.ablation.variants.section_schema import SectionSchema, Values, add_error_context
from kg_pipeline.qg.generation.request import GenerationRequest
from kg_pipeline.qg.run import QGRun
from kg_pipeline.qg.settings import QGSettings
from kg_pipeline.runs.run_directory import RunDirectory

_REQUEST_DEFAULTS = {"num": 5, "per_relation": 100, "limit": 20_000, "max_answers": GenerationRequest.max_answers}
_RULE_BASED_MODEL = "words"
_GENERATOR_DESCRIPTION = "question generator"
_DEFAULT_MEMORY_BYTES = 2 * BYTES_PER_GB  # for a generator that the study does not train

SECTION_NAME = "generate"
_SETTINGS = (*_REQUEST_DEFAULTS, *QGSettings.model_fields)
SECTION_SCHEMA = SectionSchema(settings=_SETTINGS, untunable_settings=_SETTINGS, data_keys=("run",))


class GenerationConfig:
    """The parsed `[generate]` section, from which the generation jobs are built."""

    def __init__(self, config: TaskConfig) -> None:
        """Parse the section, which may be absent.

        Args:
            config: The study's configuration.

        Raises:
            InputError: For a list of values, an invalid value, a generator setting together with `run`, or a `run`
                that is not a finished QG run.
        """
        section = config.sections.get(SECTION_NAME, {})
        run = section.get("run")
        with add_error_context(f"[{SECTION_NAME}]"):
            grid = Grid.from_section(section, SECTION_SCHEMA)
            if grid.factors:
                raise InputError(f"{next(iter(grid.factors))} is a list, but this table has no factors. Use one value.")
            overrides = grid.fixed_settings
            request = {name: overrides.pop(name, default) for name, default in _REQUEST_DEFAULTS.items()}
            GenerationRequest(**request)  # validates the values
            if run is not None and overrides:
                raise InputError(f"{next(iter(overrides))} has no effect on a trained `run`. Remove one of the two.")
            settings = QGSettings.resolve({"model": _RULE_BASED_MODEL} | config.resources | overrides)
        self._request = request | {"threads": config.resources["threads"]}
        self._generator_settings = to_qg_arguments(settings) | ALL_REAL_QUESTIONS
        self._generator_directory = None if run is None else _validate_generator_run(run)

    def build_generation_job(
        self, context: PlanContext, questions_job: Job | None, qa_settings: Values, seed: int
    ) -> Job:
        """Build the job that writes `GENERATED_QUESTIONS_FILE`, with the job of its generator as a dependency.

        Args:
            context: The study's graph and inputs.
            questions_job: The real training questions of the QA task, or None if it has none.
            qa_settings: The QA model's settings. The generator trains only on the questions that this model may see.
            seed: The QA model's seed. A rule-based generator is shared by all seeds.

        Raises:
            InputError: If the generator must be trained and there are no real questions.
        """
        settings = self._generator_settings
        if self._generator_directory:
            generator_job = context.inputs.add_model_directory("writer", self._generator_directory)
        elif settings["model"] == _RULE_BASED_MODEL:
            generator_job = build_training_job("qg", context, settings, {}, _GENERATOR_DESCRIPTION)
        elif questions_job:
            settings = settings | {name: qa_settings[name] for name in SIZE_SETTINGS}
            dependencies = {"questions": questions_job}
            generator_job = build_training_job("qg", context, settings, dependencies, _GENERATOR_DESCRIPTION)
            generator_job = generator_job.with_seed(seed)
        else:
            raise InputError(
                f"[{SECTION_NAME}]: model = {settings['model']!r} requires training questions. Set questions in [qa]."
            )
        job = Job(
            "generate",
            self._request,
            {"graph": context.graph_job, "model": generator_job},
            function=_generate_questions,
            description="generated questions",
            memory_bytes=generator_job.memory_bytes or _DEFAULT_MEMORY_BYTES,
        )
        return job.with_seed(seed)


def _validate_generator_run(run: Any) -> Path:
    """Return the directory of `run`, which must be a finished `QGRun` or its path."""
    run_directory = RunDirectory(getattr(run, "path", run))
    run_directory.load_manifest("qg")
    if not run_directory.is_finished:
        raise InputError(f"{run_directory.path} has not finished training. Resume it first.")
    run_directory.validate_no_symlinks()
    return run_directory.path


def _generate_questions(job: Job, study_directory: Path) -> JobResult:
    run = QGRun(job.dependencies["model"].get_run_directory(study_directory))
    output_path = job.get_directory(study_directory) / GENERATED_QUESTIONS_FILE
    return run.generate_to(output_path, load_graph(job, study_directory), resume=True, overwrite=True, **job.settings)
