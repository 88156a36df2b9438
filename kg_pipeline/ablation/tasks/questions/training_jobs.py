"""The jobs that train QA and QG models. Each task also trains the other's model, for the round trip or for data."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.ablation.jobs.inputs import load_graph, load_questions, subsample_questions
from kg_pipeline.ablation.jobs.job import BYTES_PER_GB, Job, JobResult
from kg_pipeline.ablation.jobs.training import load_tuned_settings, summarize_training
from kg_pipeline.ablation.tasks.base import PlanContext
from kg_pipeline.ablation.variants.section_schema import PRETRAINED_SETTINGS, Values
from kg_pipeline.io.filesystem import expand_user
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qg.settings import QGSettings
from kg_pipeline.qg.training import train_qg
from kg_pipeline.questions.loading import read_questions
from kg_pipeline.questions.question import QuestionSplits

# The values of the setting `training`: the questions that a model is trained on.
REAL = "real"
GENERATED = "generated"
BOTH = "both"

SIZE_SETTINGS = ("train_size", "valid_size")
ALL_REAL_QUESTIONS = {"train_size": None, "valid_size": None, "training": REAL}
GENERATED_QUESTIONS_FILE = "questions.jsonl"

_SMALL_MODEL_BYTES = BYTES_PER_GB
_ENCODER_MODEL_BYTES = 2 * BYTES_PER_GB
_LARGE_MODEL_BYTES = 7 * BYTES_PER_GB
_BYTES_PER_TRIPLE = 60
_BYTES_PER_ENTITY = 400
_BYTES_PER_EMBEDDING_VALUE = 8


def build_training_job(
    stage: str, context: PlanContext, settings: Values, dependencies: Mapping[str, Job], description: str
) -> Job:
    """Build a training job. A local pretrained model becomes an input, so its content is hashed rather than its path.

    Args:
        stage: `qa` to call `train_qa`, or `qg` to call `train_qg`.
        context: The study's graph and inputs.
        settings: The arguments of the training call, with `SIZE_SETTINGS` and `training`.
        dependencies: Any of `questions`, `generated` and `embeddings`. The graph is added.
        description: The job's label.
    """
    memory_bytes = _estimate_memory(context.kb, settings, dependencies.get("embeddings"))
    settings = dict(settings)
    dependencies = {"graph": context.graph_job, **dependencies}
    if stage == "qg" and "embeddings" in dependencies:
        settings["vectors"] = "trained"
    for name in PRETRAINED_SETTINGS:
        model = settings.get(name)
        if not model:
            continue
        if expand_user(model).is_dir():
            dependencies[name] = context.inputs.add_model_directory("pretrained", expand_user(model))
            settings[name] = "folder"  # a placeholder, which is hashed into the job's name
        elif model.startswith((".", "/", "~")):
            raise InputError(f"{name} = {model!r} is not a directory. Check the path of the pretrained model.")
    return Job(stage, settings, dependencies, _train_model, description, memory_bytes)


def to_qg_arguments(settings: QGSettings) -> Values:
    """Return the arguments with which `train_qg` reproduces `settings`.

    Args:
        settings: Resolved settings. No encoder becomes "none", since None would select the default encoder.
    """
    return dict(settings) | {"encoder": settings.encoder or "none"}


def _estimate_memory(kb: KnowledgeBase, settings: Values, embedding_job: Job | None) -> float:
    """Return a generous estimate in bytes. The scheduler raises it if a job of the same stage uses more."""
    if settings.get("decoder") or settings.get("preset") == "paper":
        model_bytes = _LARGE_MODEL_BYTES
    elif settings["encoder"] in (None, "none"):
        model_bytes = _SMALL_MODEL_BYTES
    else:
        model_bytes = _ENCODER_MODEL_BYTES
    embedding_dim = embedding_job.settings["dim"] if embedding_job else 0
    entity_bytes = _BYTES_PER_ENTITY + _BYTES_PER_EMBEDDING_VALUE * embedding_dim
    return model_bytes + _BYTES_PER_TRIPLE * len(kb.triples) + entity_bytes * kb.num_entities


def _train_model(job: Job, study_directory: Path) -> JobResult:
    """Train or resume the job's run. It gets no test question: a separate job evaluates it for each search setting."""
    train_function: Callable[..., Any] = train_qg
    if job.stage == "qa":
        from kg_pipeline.qa.training import train_qa  # imports torch

        train_function = train_qa
    arguments = load_tuned_settings(job, study_directory)
    for name in (*SIZE_SETTINGS, "training"):
        del arguments[name]
    for name in (*PRETRAINED_SETTINGS, "embeddings"):
        if name in job.dependencies:
            arguments[name] = str(job.dependencies[name].get_run_directory(study_directory))
    splits = _load_training_questions(job, study_directory)
    run = train_function(
        splits if splits["train"] else None,
        load_graph(job, study_directory),
        out=job.get_run_directory(study_directory),
        resume=True,
        **arguments,
    )
    return summarize_training(run)


def _load_training_questions(job: Job, study_directory: Path) -> QuestionSplits:
    """Combine the job's real and generated questions. Generated ones validate only if there are no real ones."""
    splits: QuestionSplits = {"train": [], "valid": [], "test": []}
    if "questions" in job.dependencies:
        for split in ("train", "valid"):
            questions = load_questions(job, study_directory, split)
            splits[split] = subsample_questions(questions, job.settings[f"{split}_size"], job.settings["seed"])
    if "generated" in job.dependencies:
        generation_directory = job.dependencies["generated"].get_directory(study_directory)
        generated_splits = read_questions(generation_directory / GENERATED_QUESTIONS_FILE)
        splits["train"] += generated_splits["train"]
        splits["valid"] = splits["valid"] or generated_splits["valid"]
    return splits
