"""The jobs that create a study's embeddings, which all of its tasks share."""

from collections.abc import Sequence
from pathlib import Path

from embeddings.capacity import GraphSize, estimate_host_bytes
from embeddings.settings import EmbeddingSettings
from embeddings.training import TrainingState, select_best_epoch, train_embeddings
from embeddings.triple_index import TripleIndex
from embeddings.utils.errors import InputError
from kg_pipeline.ablation.config.study_config import StudyConfig
from kg_pipeline.ablation.jobs.inputs import load_graph
from kg_pipeline.ablation.jobs.job import BYTES_PER_GB, Job, JobResult
from kg_pipeline.ablation.jobs.training import load_tuned_settings, summarize_training
from kg_pipeline.ablation.jobs.tuning import build_tuning_dependencies
from kg_pipeline.ablation.tasks.base import NO_EMBEDDINGS, EmbeddingVariant
from kg_pipeline.ablation.variants.grid import GridPoint
from kg_pipeline.ablation.variants.names import format_variant_name
from kg_pipeline.io.filesystem import remove_path
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kge.evaluation import get_evaluable_triples
from kg_pipeline.kge.random_baseline import save_random_baseline
from kg_pipeline.kge.run import EmbeddingRun
from kg_pipeline.kge.training import train

_DEFAULT_RANDOM_DIM = 250  # for a study that trains no embeddings
_WORKER_BASE_BYTES = 0.6 * BYTES_PER_GB
_TRAINING_MEMORY_FACTOR = 1.2
_BYTES_PER_WEIGHT = 4


def build_trained_variant(
    point: GridPoint, kb: KnowledgeBase, graph_job: Job, seeds: Sequence[int]
) -> EmbeddingVariant:
    """Build the training jobs of one grid point.

    Args:
        point: A grid point of `[embeddings]`.
        kb: The study's graph.
        graph_job: The input job that stores `kb`.
        seeds: The study's seeds.

    Raises:
        InputError: If the point is tuned and `kb` has no validation split.
    """
    if point.tuning and not kb.num_valid:
        raise InputError(f"Tuning requires validation triples, and {kb.name} has none to hold out. Remove trials.")
    largest_settings = _get_largest_settings(point)
    training_bytes = estimate_host_bytes(
        largest_settings, GraphSize(kb.num_entities, kb.num_relations, len(kb.triples))
    )
    job = Job(
        "embeddings",
        point.settings,
        {"graph": graph_job},
        function=_train_embedding_model,
        description=format_variant_name(point.factors),
        memory_bytes=_WORKER_BASE_BYTES + _TRAINING_MEMORY_FACTOR * training_bytes,
        is_embedding_stage=True,
    )
    tuning_dependencies = build_tuning_dependencies(job, point, _run_tuning_trial)
    jobs = {seed: job.with_seed(seed, **tuning_dependencies) for seed in seeds}
    return EmbeddingVariant(point.factors, jobs, largest_settings)


def build_control_variants(
    config: StudyConfig, points: Sequence[GridPoint], kb: KnowledgeBase, graph_job: Job
) -> list[EmbeddingVariant]:
    """Build the variants of the study's `controls`.

    Args:
        config: The study's configuration.
        points: The grid points of `[embeddings]`. Random embeddings have the largest `dim` among them.
        kb: The study's graph.
        graph_job: The input job that stores `kb`.
    """
    variants = []
    if "random" in config.controls:
        dim = max((point.settings["dim"] for point in points), default=_DEFAULT_RANDOM_DIM)
        job = Job(
            "random",
            {"dim": dim},
            {"graph": graph_job},
            function=_save_random_embeddings,
            description="random",
            memory_bytes=_WORKER_BASE_BYTES + _BYTES_PER_WEIGHT * dim * kb.num_entities,
            is_embedding_stage=True,
        )
        variants.append(EmbeddingVariant({"model": "random"}, {seed: job.with_seed(seed) for seed in config.seeds}))
    if "none" in config.controls:
        variants.append(NO_EMBEDDINGS)
    return variants


def _get_largest_settings(point: GridPoint) -> EmbeddingSettings:
    """Return the point's settings with the largest `dim` that tuning may select."""
    settings = EmbeddingSettings.select_fields(point.settings)
    if point.tuning and "dim" in point.tuning["space"]:
        dim_range = point.tuning["space"]["dim"]
        settings["dim"] = max(dim_range["choices"], default=dim_range["high"])
    return EmbeddingSettings.parse(settings)


def _train_embedding_model(job: Job, study_directory: Path) -> JobResult:
    """Train or resume the job's run."""
    settings = load_tuned_settings(job, study_directory)
    run = train(load_graph(job, study_directory), out=job.get_run_directory(study_directory), resume=True, **settings)
    return summarize_training(run)


def _run_tuning_trial(job: Job, study_directory: Path) -> JobResult:
    """Train in memory and return the validation MRR. `train` would rank the test split, which a trial must not see."""
    kb = load_graph(job, study_directory)
    settings = EmbeddingSettings.parse(EmbeddingSettings.select_fields(job.settings))
    training_index = TripleIndex(kb.train, kb.num_train_entities, kb.num_train_relations)
    *_, final_state = train_embeddings(settings, training_index, get_evaluable_triples(kb, "valid"), TrainingState())
    best_epoch = select_best_epoch(settings, final_state.history)
    return {"valid_score": final_state.history[best_epoch - 1].valid_mrr}


def _save_random_embeddings(job: Job, study_directory: Path) -> JobResult:
    run_directory = job.get_run_directory(study_directory)
    remove_path(run_directory)
    save_random_baseline(load_graph(job, study_directory), job.settings["dim"], job.settings["seed"], run_directory)
    return summarize_training(EmbeddingRun(run_directory))
