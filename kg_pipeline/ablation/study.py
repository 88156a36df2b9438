"""`ablate`, which plans and runs a study and writes its report, and `Study`, which it returns."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from importlib.metadata import version
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Literal, overload

import polars as pl

from embeddings.utils.errors import InputError, validate_integer
from kg_pipeline.ablation.analysis.results import RUN_KIND, StudyResults
from kg_pipeline.ablation.config.study_config import StudyConfig, is_study_file, load_study_file
from kg_pipeline.ablation.execution.executors import LocalExecutor, RayExecutor
from kg_pipeline.ablation.execution.scheduler import run_jobs
from kg_pipeline.ablation.jobs.job import ITEMS_FILE, Job, add_checksum
from kg_pipeline.ablation.planning.plan import StudyPlan
from kg_pipeline.ablation.report.sections import render_notebook_summary
from kg_pipeline.ablation.tasks.registry import get_task_classes
from kg_pipeline.ablation.variants.section_schema import add_error_context
from kg_pipeline.io.errors import CorruptFileError, add_recovery_hint
from kg_pipeline.io.file_names import GRAPH_DIRECTORY, HISTORY_FILE, HTML_REPORT_FILE, JOBS_DIRECTORY, MANIFEST_FILE
from kg_pipeline.io.filesystem import expand_user
from kg_pipeline.io.json_files import save_json
from kg_pipeline.runs.run_directory import FORMAT_VERSION, RunDirectory, sanitize_directory_name
from kg_pipeline.utils.forking import guard_class
from kg_pipeline.utils.formatting import render_iframe

logger = logging.getLogger(__name__)

OutputPath = str | PathLike[str] | None

_IFRAME_HEIGHT_PIXELS = 760
# Small models and few epochs keep it under a minute.
_SAMPLE_STUDY = {
    "graph": "sample",
    "embeddings": {"dim": 64},
    "qa": {"questions": "sample", "dim": 32, "epochs": 5, "learning_rate": 0.02},
}


@guard_class
class Study(StudyResults):
    """The results of `ablate`, as `StudyResults` describes them. In a notebook, it displays its report."""

    def _repr_html_(self) -> str:
        summary_html = render_notebook_summary(self)
        if not self.report.exists() or self.report.is_symlink():  # an untrusted symlink could expose any file
            return summary_html
        return render_iframe(self.report.read_text("utf-8", "replace"), "Report", _IFRAME_HEIGHT_PIXELS, summary_html)


@overload
def ablate(data: Any = None, *, dry_run: Literal[True], **design: Any) -> pl.DataFrame: ...
@overload
def ablate(data: Any = None, *, dry_run: Literal[False] = False, **design: Any) -> Study: ...
def ablate(
    data: Any = None,
    *,
    out: OutputPath = None,
    workers: int | None = None,
    ray: str | None = None,
    dry_run: bool = False,
    **design: Any,
) -> Study | pl.DataFrame:
    """Train a grid of variants with the same splits and seeds, compare them, and write a report.

    Completed jobs in the output directory are reused, so the same call resumes a study and a larger grid extends it.

    Args:
        data: A study file that ends in .toml, or a graph as `load` takes it. By default a small study of the sample.
        out: The output directory. By default runs/NAME-study.
        workers: The maximum number of concurrent jobs. By default as many as the cores and memory allow.
        ray: The address of a Ray cluster, "auto" for this machine's cluster, or "local" to start one.
        dry_run: List the jobs, and train and write nothing.
        design: The keys of a study file, which override the file's: such as `models`, `seeds`, `baseline`, and the
            tables `embeddings`, `qg` and `qa`. See docs/ablation.md.

    Returns:
        The study, or for a dry run a data frame with a row for each job.

    Raises:
        InputError: Before any training, for an invalid key, file or directory. A job that fails raises nothing.
    """
    plan = _build_plan(data, design)
    name = Path(data).stem if is_study_file(data) else plan.kb.name
    run_directory = select_output_directory(out, f"{name}-study")
    if dry_run:
        return list_jobs(plan, run_directory)
    return run_plan(plan, run_directory, f"A study of {plan.kb.name}", workers, ray)


def select_output_directory(output_path: OutputPath, default_name: str) -> RunDirectory:
    """Return a study's output directory, without creating it.

    Args:
        output_path: The user's `out`.
        default_name: The directory's name under runs/, if `output_path` is None.

    Raises:
        InputError: If the directory contains anything other than a study.
    """
    if output_path is None:
        output_path = Path("runs", sanitize_directory_name(default_name))
    run_directory = RunDirectory(output_path)
    _load_previous_manifest(run_directory)
    return run_directory


def list_jobs(plan: StudyPlan, run_directory: RunDirectory) -> pl.DataFrame:
    """Return the result of a dry run: the `stage`, `about`, `done` and `folder` of each job.

    Args:
        plan: The study's plan.
        run_directory: The study's output directory, which need not exist.
    """
    logger.info(f"The study's output directory would be {run_directory.path}")
    rows = [
        (job.stage, job.description, job.is_done(run_directory.path), f"{JOBS_DIRECTORY}/{job.name}")
        for job in plan.jobs
    ]
    return pl.DataFrame(rows, ["stage", "about", "done", "folder"], orient="row")


def run_plan(
    plan: StudyPlan,
    run_directory: RunDirectory,
    default_title: str,
    max_workers: int | None,
    ray_address: str | None = None,
) -> Study:
    """Run the jobs that are not done, and update the manifest and the report if they are out of date.

    Args:
        plan: The study's plan.
        run_directory: The result of `select_output_directory`.
        default_title: The report's heading, unless the study has a `title`.
        max_workers: The maximum number of concurrent jobs, or None for no limit but the resources.
        ray_address: The Ray cluster on which to run the jobs. By default they run in local processes.

    Returns:
        The study, in which failed jobs appear as failed rows.
    """
    if max_workers is not None:
        validate_integer("workers", max_workers, 1)
    study_directory = run_directory.path
    recovery_hint = "Completed jobs are kept: run the same study again to resume."
    with run_directory.acquire_lock(), add_recovery_hint(recovery_hint):
        previous_manifest = _load_previous_manifest(run_directory)
        if not previous_manifest:
            save_json(study_directory / MANIFEST_FILE, {"format": FORMAT_VERSION, "kind": RUN_KIND})
        plan.inputs.save_missing(study_directory)

        pending_jobs = [job for job in plan.jobs if not job.is_done(study_directory)]
        logger.info(f"{len(pending_jobs):,} of {len(plan.jobs):,} jobs are left to run, in {study_directory}")
        failures = {}
        if pending_jobs:
            _verify_dependencies(pending_jobs, study_directory)
            executor = RayExecutor(ray_address, max_workers) if ray_address else LocalExecutor(max_workers)
            with closing(executor):
                failures = run_jobs(pending_jobs, study_directory.resolve(), executor)

        manifest = add_checksum(_build_manifest(plan, plan.config.title or default_title, failures))
        if pending_jobs or manifest != previous_manifest:
            (study_directory / HTML_REPORT_FILE).unlink(missing_ok=True)
            save_json(study_directory / MANIFEST_FILE, manifest)
        study = Study(study_directory)
        if not study.report.exists():
            from kg_pipeline.ablation.report.files import save_report  # matplotlib is slow to import

            for job in plan.jobs:
                if job.name not in failures:
                    job.verify_files(study_directory, (ITEMS_FILE, HISTORY_FILE))
            save_report(study)
    return study


def _build_plan(data: Any, overrides: Mapping[str, Any]) -> StudyPlan:
    if is_study_file(data):
        file_values = load_study_file(expand_user(data))
        with add_error_context(data):
            return StudyPlan(StudyConfig.from_layers(file_values, overrides))
    if isinstance(data, str | PathLike):
        is_yaml_file = Path(data).suffix.lower() in (".yaml", ".yml")
        if is_yaml_file or RunDirectory(data).is_started:
            raise InputError(
                f"{data} is neither a graph nor a TOML study file. Pass one of those, and an output directory as --out."
            )
    has_graph_override = overrides.get("graph") is not None
    if data is not None and has_graph_override:
        raise InputError("The graph is specified both as `data` and as `graph`. Remove one of the two.")
    uses_sample = data is None and not has_graph_override and not _has_task_data(overrides)
    return StudyPlan(StudyConfig.from_layers(_SAMPLE_STUDY if uses_sample else {"graph": data}, overrides))


def _has_task_data(overrides: Mapping[str, Any]) -> bool:
    """Return whether a task's section specifies a dataset, or is abbreviated to one."""
    for task_class in get_task_classes():
        section = overrides.get(task_class.name)
        if section is not None and (not isinstance(section, Mapping) or section.keys() & task_class.dataset_keys):
            return True
    return False


def _load_previous_manifest(run_directory: RunDirectory) -> dict[str, Any]:
    """Return the stored manifest, or raise `InputError` if the directory has another use.

    It is empty for a new study. It is also empty if a study's is missing or corrupt, since the plan determines it.
    """
    if any(run_directory.path.glob(f"{JOBS_DIRECTORY}/graph-*/{GRAPH_DIRECTORY}")):
        with suppress(CorruptFileError):
            return run_directory.load_manifest(RUN_KIND) if run_directory.is_started else {}
    elif run_directory.is_started:
        return run_directory.load_manifest(RUN_KIND)
    else:
        run_directory.validate_unused()
    return {}


def _verify_dependencies(pending_jobs: Sequence[Job], study_directory: Path) -> None:
    """Raise `CorruptFileError` if a stored file that a pending job will read has changed."""
    dependencies = chain.from_iterable(job.dependencies.values() for job in pending_jobs)
    for dependency in {job.name: job for job in dependencies}.values():
        if dependency.is_done(study_directory):
            dependency.verify_files(study_directory)


def _build_manifest(plan: StudyPlan, title: str, failures: Mapping[str, str]) -> dict[str, Any]:
    rows = []
    for task_name, results in plan.planned_results.items():
        for result in results:
            job_names = {role: job.name for role, job in result.jobs_by_role.items() if job not in plan.inputs}
            rows.append({"task": task_name, "factors": result.factors, "seed": result.seed, "cells": job_names})
    kb = plan.kb
    return {
        "format": FORMAT_VERSION,
        "kind": RUN_KIND,
        "title": title,
        "graph": {
            "name": kb.name,
            "entities": kb.num_entities,
            "relations": kb.num_relations,
            "facts": len(kb.triples),
            "test": kb.num_test,
            "test_linked": kb.count_linked_triples(kb.test),
            "keep_facts": plan.config.keep_facts,
            "fingerprint": kb.fingerprint,
        },
        "level": plan.config.level,
        "verdicts": plan.comparisons,
        "rows": rows,
        "failures": failures,
        "versions": {"kg-pipeline": version("kg-pipeline")},
    }
