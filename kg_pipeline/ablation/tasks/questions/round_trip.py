"""Round-trip accuracy: the fraction of generated questions that a QA model answers as their source triples do."""

from pathlib import Path

import polars as pl

from kg_pipeline.ablation.jobs.inputs import subsample_questions
from kg_pipeline.ablation.jobs.job import ITEMS_FILE, Job, JobResult
from kg_pipeline.ablation.tasks.item_scores import PREDICTION_COLUMN, UNKNOWN_ID
from kg_pipeline.ablation.tasks.questions.training_jobs import GENERATED_QUESTIONS_FILE
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.questions.loading import read_questions
from kg_pipeline.questions.question import Question
from kg_pipeline.questions.relation_paths import decode_relation_path

METRIC = "round_trip"  # also the role of the job in a result

# The columns of a QG item table that identify the triple behind each question.
TOPIC_COLUMN = "topic"
DIRECTED_RELATION_COLUMN = "step"

_MAX_QUESTIONS = 2_000
_QUESTIONS_ROLE = "written"


def build_round_trip_job(qa_training_job: Job, questions_job: Job, description: str) -> Job:
    """Build a job that computes the round-trip accuracy.

    Args:
        qa_training_job: Trains the QA model that answers the questions.
        questions_job: A generation job, or the evaluation job of a QG model.
        description: The job's label.
    """
    return Job(
        "round-trip",
        {},
        {"model": qa_training_job, _QUESTIONS_ROLE: questions_job},
        function=_evaluate_round_trip,
        description=description,
        memory_bytes=qa_training_job.memory_bytes,
    )


def _evaluate_round_trip(job: Job, study_directory: Path) -> JobResult:
    """Compute the QA model's Hits@1 on a sample of the generated questions."""
    from kg_pipeline.qa.run import QARun  # imports torch

    run = QARun(job.dependencies["model"].get_run_directory(study_directory))
    assert run.kb
    questions_directory = job.dependencies[_QUESTIONS_ROLE].get_directory(study_directory)
    if (questions_directory / GENERATED_QUESTIONS_FILE).exists():
        splits = read_questions(questions_directory / GENERATED_QUESTIONS_FILE)
        questions = splits["test"] or splits["train"]
    else:
        questions = _load_predicted_questions(questions_directory / ITEMS_FILE, run.kb)
    if not questions:
        return {"metrics": {}, "items": 0}
    questions = subsample_questions(questions, _MAX_QUESTIONS, seed=0)
    return {"metrics": {METRIC: run.evaluate(questions).metrics["hits_at_1"]}, "items": len(questions)}


def _load_predicted_questions(items_path: Path, kb: KnowledgeBase) -> list[Question]:
    """Sample a QG item table, and label each predicted question with the answers that `kb` has for it."""
    items = pl.read_parquet(items_path, glob=False).filter(pl.col(TOPIC_COLUMN) != UNKNOWN_ID)
    items = items.sample(min(len(items), _MAX_QUESTIONS), seed=0)
    entity_ids = kb.entities["id"]
    questions = []
    for text, topic, directed_relation in items[PREDICTION_COLUMN, TOPIC_COLUMN, DIRECTED_RELATION_COLUMN].rows():
        answers = tuple(entity_ids[kb.adjacency.get_neighbors(topic, directed_relation)])
        if answers:
            path = decode_relation_path(kb.relations["id"], (directed_relation,))
            questions.append(Question(text, answers, entity_ids[topic], (path,)))
    return questions
