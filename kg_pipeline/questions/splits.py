"""Holding out validation and test questions."""

import logging
from collections.abc import Sequence

import numpy as np

from kg_pipeline.questions.question import Question, QuestionSplits

logger = logging.getLogger(__name__)

_NUM_FOLDS = 10  # each held-out split is one fold


def split_questions(questions: list[Question], held_out_splits: Sequence[str], in_file_order: bool) -> QuestionSplits:
    """Hold out a tenth of the questions for each split. The seed is fixed, so that all runs are comparable.

    Args:
        questions: At least one question.
        held_out_splits: The names of the splits to create.
        in_file_order: Hold out the last questions. Otherwise sample them, and keep duplicates in one split.

    Returns:
        The remaining `train` split and each held-out split, which is empty if there are too few questions.
    """
    ranks = np.arange(len(questions)) if in_file_order else _shuffle_distinct_questions(questions)
    distinct_count = ranks.max() + 1
    if distinct_count < _NUM_FOLDS:
        if held_out_splits:
            logger.warning(
                f"Nothing can be held out: that needs at least {_NUM_FOLDS} distinct questions, got {distinct_count}."
            )
        return {"train": questions} | {split: [] for split in held_out_splits}
    held_out_folds = range(_NUM_FOLDS - len(held_out_splits), _NUM_FOLDS)
    split_indices = np.digitize(ranks, [distinct_count * fold // _NUM_FOLDS for fold in held_out_folds])
    splits = {}
    for split_index, split in enumerate(["train", *held_out_splits]):
        splits[split] = [questions[index] for index in np.flatnonzero(split_indices == split_index)]
    return splits


def _shuffle_distinct_questions(questions: list[Question]) -> np.ndarray:
    """Return each question's rank in a random order, in which duplicates share a rank."""
    keys = [(question.text.casefold(), question.topic, question.candidate_paths) for question in questions]
    distinct_keys = dict.fromkeys(keys)
    permutation = np.random.default_rng(0).permutation(len(distinct_keys))
    ranks_by_key = dict(zip(distinct_keys, permutation.tolist(), strict=True))
    return np.array([ranks_by_key[key] for key in keys])
