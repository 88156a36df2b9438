"""How QA and QG runs store and report their questions and their graph."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.io.file_names import GRAPH_DIRECTORY, QUESTIONS_DIRECTORY, SKIPPED_FILE
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.questions.question import (
    Question,
    QuestionSplits,
    compute_splits_digest,
    format_question_locations,
    format_skipped_csv,
    save_splits,
)

logger = logging.getLogger(__name__)

SkippedQuestions = dict[str, list[Question]]  # by the reason for skipping them


def build_data_writers(
    splits: QuestionSplits, kb: KnowledgeBase | None, skipped: SkippedQuestions
) -> dict[str, Callable[[Path], object]]:
    """List the files of a new run that do not depend on its model.

    Args:
        splits: The questions by split name.
        kb: The graph, or None.
        skipped: The training questions that are not trained on.

    Returns:
        For each file or subdirectory, a function that writes it to a path.
    """
    writers: dict[str, Callable[[Path], object]] = {QUESTIONS_DIRECTORY: partial(save_splits, splits)}
    if kb:
        writers[GRAPH_DIRECTORY] = kb.save
    if skipped:
        writers[SKIPPED_FILE] = lambda path: path.write_bytes(format_skipped_csv(skipped))
    return writers


def describe_data(name: str, splits: QuestionSplits, kb: KnowledgeBase | None) -> dict[str, Any]:
    """Return the `data` entry of a manifest: the question set's `name`, and the digests of `splits` and `kb`."""
    return {"name": name, "questions": compute_splits_digest(splits), "graph": kb.fingerprint if kb else None}


def summarize_training_set(example_count: int, skipped: SkippedQuestions) -> dict[str, Any]:
    """Return the entries of a run's results for `example_count` training examples and the `skipped` questions."""
    return {"trained_on": example_count, "skipped": {reason: len(questions) for reason, questions in skipped.items()}}


def report_skipped_questions(skipped: SkippedQuestions, question_count: int, requires_examples: bool = True) -> None:
    """Log a warning for each reason for skipping training questions.

    Args:
        skipped: The training questions that are not trained on.
        question_count: The size of the training split, including those questions.
        requires_examples: Whether the model needs at least one training example.

    Raises:
        InputError: If `requires_examples` is True and every question was skipped.
    """
    descriptions = [
        f"{len(questions):,} because {reason} ({format_question_locations(questions)})"
        for reason, questions in skipped.items()
    ]
    if requires_examples and sum(map(len, skipped.values())) == question_count:
        raise InputError(
            f"No question can be trained on: {'; '.join(descriptions)}. Check that the questions are about this "
            "graph, and give --names if they do not mention entities by their ids."
        )
    for description in descriptions:
        logger.warning(f"Of {question_count:,} training questions, skipped {description}.")
